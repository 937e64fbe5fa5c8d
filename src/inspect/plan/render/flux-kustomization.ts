// Builds a Flux Kustomization as kustomize-controller does.
import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import * as z from 'zod';
import { parseTemplate, type Part } from '../../../bundles/substitute-syntax.ts';
import { substitute } from '../../../bundles/substitute.ts';
import { ExplainedError } from '../../../kube/errors.ts';
import type { JsonObject } from '../../../kube/json.ts';
import { formatYaml, type Located, parseManifests } from '../../../kube/manifests.ts';
import type { Manifest } from '../../../kube/objects.ts';
import { isManifestFile } from '../manifest-files.ts';
import { filesBelow, isFolder } from './files.ts';
import { dataOf, dataRefSchema, folderOfSource, nameOfRef, sourceRefSchema } from './flux-sources.ts';
import { kustomizationIn, readKustomization, renderEdited, withSettings } from './kustomize.ts';
import { parseSpec, type Rendering } from './rendering.ts';

const texts = z.record(z.string(), z.string());

export const patchesSchema = z.array(z.object({ patch: z.string(), target: texts.optional() })).optional();
export const imagesSchema = z.array(texts).optional();
export const commonMetadataSchema = z.object({ labels: texts.optional(), annotations: texts.optional() }).optional();

const specSchema = z.object({
  sourceRef: sourceRefSchema,
  path: z.string().default('.'),
  targetNamespace: z.string().optional(),
  namePrefix: z.string().optional(),
  nameSuffix: z.string().optional(),
  components: z.array(z.string()).default([]),
  ignoreMissingComponents: z.boolean().optional(),
  patches: patchesSchema,
  images: imagesSchema,
  commonMetadata: commonMetadataSchema,
  postBuild: z.object({ substitute: texts.default({}), substituteFrom: z.array(dataRefSchema).default([]) }).optional(),
});
type Spec = z.infer<typeof specSchema>;

const SUBSTITUTE = 'kustomize.toolkit.fluxcd.io/substitute';

export async function renderFluxKustomization(object: Manifest, rendering: Rendering): Promise<Located[]> {
  const spec = parseSpec(specSchema, object);
  const { path, targetNamespace, namePrefix, nameSuffix, patches, images } = spec;
  const postBuild = spec.postBuild && substitution(spec.postBuild, object, rendering);
  const root = await folderOfSource(spec.sourceRef, object, path, rendering);
  const folder = rendering.pathBelow(root, path);
  if (!isFolder(folder)) rendering.giveUp(`its path "${path}" is not a folder`, folder);

  const components = spec.components.filter((each) => !spec.ignoreMissingComponents || isFolder(join(folder, each)));
  const settings = { namespace: targetNamespace, namePrefix, nameSuffix, components, patches, images };
  const own = kustomizationIn(folder);
  if (own) rendering.read(own);
  // kustomize refuses a kustomization with nothing in it, and takes an empty list for something.
  const kustomization = withSettings({ resources: [], ...(readKustomization(folder) ?? generated(folder)) }, settings);
  const built = await renderEdited(root, folder, kustomization, rendering);
  return built.map((read) => withCommonMetadata(postBuild ? postBuild(read) : read, spec.commonMetadata));
}

/** For a folder without one: all YAML below it, and each folder that has a kustomization as a whole. */
function generated(folder: string): JsonObject {
  const resources = filesBelow(folder, (below) => kustomizationIn(below) !== undefined).filter(
    (path) => isFolder(path) || (/\.ya?ml$/.test(path) && isManifestFile(readFileSync(path))),
  );
  return { resources: resources.map((path) => `./${relative(folder, path)}`) };
}

function substitution(
  { substitute: inline, substituteFrom }: NonNullable<Spec['postBuild']>,
  object: Manifest,
  rendering: Rendering,
): ((read: Located) => Located) | undefined {
  const found = substituteFrom.map((ref) => ({ ref, data: dataOf(ref, object, rendering) }));
  const given = [...found.flatMap(({ data }) => [...(data ?? [])]), ...Object.entries(inline)];
  const variables = new Map(given.map(([name, value]) => [name, value.replaceAll('\n', '')]));
  const unseen = found.filter(({ data }) => !data).map(({ ref }) => nameOfRef(ref));
  if (variables.size + unseen.length === 0) return undefined;

  return (read) => {
    const { labels, annotations } = read.manifest.metadata;
    if ([labels?.[SUBSTITUTE], annotations?.[SUBSTITUTE]].includes('disabled')) return read;
    if (!JSON.stringify(read.manifest).includes('$')) return read;
    const text = formatYaml(read.manifest);
    try {
      const values = new Map<string, string>();
      for (const { name, operator } of expressionsIn(parseTemplate(text))) {
        const isUnseen = !variables.has(name) && unseen.length > 0;
        if (isUnseen) for (const source of unseen) rendering.lacking.add(source);
        // The same made-up value on both sides leaves the comparison true.
        const madeUp = isUnseen && operator !== '=' ? name.toLowerCase().replace(/[^a-z0-9]+/g, '-') : '';
        values.set(name, variables.get(name) ?? (values.get(name) || madeUp));
      }
      const [manifest] = parseManifests(substitute(text, values));
      return { ...read, manifest: manifest ?? read.manifest };
    } catch (error) {
      if (!(error instanceof ExplainedError)) throw error;
      const { kind, metadata } = read.manifest;
      throw new ExplainedError(
        `its variables cannot be put into ${kind} ${metadata.name}; run "flux build" to see why`,
      );
    }
  };
}

function expressionsIn(parts: readonly Part[]): Exclude<Part, string>[] {
  return parts.flatMap((part) => (typeof part === 'string' ? [] : [part, ...expressionsIn(part.operands)]));
}

export function withCommonMetadata<T extends Located>(read: T, common: z.infer<typeof commonMetadataSchema>): T {
  if (!common) return read;
  const metadata = { ...read.manifest.metadata };
  for (const field of ['labels', 'annotations'] as const)
    if (common[field]) metadata[field] = { ...metadata[field], ...common[field] };
  return { ...read, manifest: { ...read.manifest, metadata } };
}
