// Where a Flux Kustomization or HelmRelease takes its files and its variables from.
import { mkdir, rm, symlink } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import * as z from 'zod';
import { ExplainedError } from '../../../kube/errors.ts';
import { isJsonObject } from '../../../kube/json.ts';
import type { Manifest, ObjectName } from '../../../kube/objects.ts';
import { ciphertextsIn } from '../../producers/sops.ts';
import { filesBelow, isFile, isWithin, statOf } from './files.ts';
import { isThisRepository, parseSpec, type Rendering } from './rendering.ts';

export const SOURCE_GROUP = 'source.toolkit.fluxcd.io';
export const ARTIFACT_GENERATOR = 'ArtifactGenerator.source.extensions.fluxcd.io';

export const sourceRefSchema = z.object({ kind: z.string(), name: z.string(), namespace: z.string().optional() });
export type SourceRef = z.infer<typeof sourceRefSchema>;

export const dataRefSchema = z.object({
  kind: z.enum(['ConfigMap', 'Secret']),
  name: z.string(),
  optional: z.boolean().optional(),
});

const gitSchema = z.object({
  url: z.string(),
  ref: z.record(z.string(), z.unknown()).default({}),
  include: z.unknown().optional(),
});
const generatorSchema = z.object({
  sources: z.array(sourceRefSchema.extend({ alias: z.string() })),
  artifacts: z.array(
    z.object({ name: z.string(), copy: z.array(z.looseObject({ from: z.string(), to: z.string() })) }),
  ),
});

export function nameIn({ name, namespace }: Omit<SourceRef, 'kind'>, referrer: Manifest): ObjectName {
  return { name, namespace: namespace ?? referrer.metadata.namespace };
}

/** The folder that stands for a source's files. `path` is what is wanted below it. */
export async function folderOfSource(
  ref: SourceRef,
  referrer: Manifest,
  path: string,
  rendering: Rendering,
): Promise<string> {
  if (ref.kind === 'ExternalArtifact') return buildArtifact(nameIn(ref, referrer), rendering);
  const { root } = rendering.repository;
  const source = rendering.use(`${ref.kind}.${SOURCE_GROUP}`, nameIn(ref, referrer));
  // Most likely such a source is packed from this repository, but that cannot be known.
  const sameFolder =
    isWithin(root, join(root, path)) && relative(root, join(root, path)) ? join(root, path) : undefined;
  const giveUp = (why: string): never => rendering.giveUp(`its source, ${ref.kind} ${ref.name}, ${why}`, sameFolder);

  // Bootstrapping gives this name to the source of the repository itself, which is often not among the manifests.
  const isOwn = ref.name === 'flux-system';
  if (ref.kind !== 'GitRepository' && !isOwn) giveUp('is not read by plan');
  if (ref.kind !== 'GitRepository' || !source) return root;
  const { url, ref: revision, include } = parseSpec(gitSchema, source);
  if (!isOwn && !isThisRepository(url, rendering.repository)) giveUp('is another repository');
  if (revision.tag || revision.semver || revision.commit) giveUp('is pinned to another revision');
  rendering.assumptions.push({
    value: [url, revision, include],
    message: `the URL or branch of GitRepository ${ref.name} changes, and plan reads only the files at hand`,
  });
  return root;
}

/** Lays out links to the repository's files as an ArtifactGenerator copies them. */
async function buildArtifact({ name, namespace }: ObjectName, rendering: Rendering): Promise<string> {
  const generator = rendering.use(ARTIFACT_GENERATOR, { name, namespace });
  if (!generator) throw new ExplainedError(`no ArtifactGenerator among the manifests makes its source, ${name}`);
  const { sources, artifacts } = parseSpec(generatorSchema, generator);
  const folder = await rendering.side.workspace.newFolder();
  for (const { from, to, ...more } of artifacts.find((each) => each.name === name)?.copy ?? []) {
    const [, alias, path = '', all] = /^@([^/]+)\/(.*?)(\*\*)?$/.exec(from) ?? [];
    const ref = sources.find((each) => each.alias === alias && each.kind !== 'ExternalArtifact');
    if (!ref) throw new ExplainedError(`the source of the artifact ${name} is not read by plan`);
    const root = await folderOfSource(ref, generator, path, rendering);
    const [origin, target] = [join(root, path), join(folder, to.replace(/^@artifact\//, ''))];
    const isSimple = Object.keys(more).length === 0 && !/[*?[{]/.test(path) && (all ?? isFile(origin));
    if (!isSimple || !isWithin(root, origin) || !isWithin(folder, target))
      rendering.giveUp(
        `the artifact ${name} is made by more than copies of FOLDER/** and of single files`,
        rendering.pathBelow(root, dirname(`${path.replace(/[*?[{].*/, '')}x`)),
      );
    for (const file of filesBelow(origin)) {
      const link = all
        ? join(target, relative(origin, file))
        : to.endsWith('/')
          ? join(target, basename(file))
          : target;
      await mkdir(dirname(link), { recursive: true });
      if (statOf(link)) await rm(link);
      await symlink(file, link);
    }
  }
  return folder;
}

/**
 * The data of a ConfigMap or Secret among the manifests. Undefined if it is not there, or is encrypted. The rendering
 * then stands only while the reference does.
 */
export function dataOf(
  ref: z.infer<typeof dataRefSchema>,
  referrer: Manifest,
  rendering: Rendering,
): Map<string, string> | undefined {
  const source = rendering.find(ref.kind, nameIn(ref, referrer));
  if (!source || ciphertextsIn(source).size > 0) {
    if (!ref.optional)
      rendering.required.push({ kind: ref.kind, namespace: referrer.metadata.namespace ?? '', name: ref.name });
    rendering.assumptions.push({
      value: ref,
      message: `its use of ${nameOfRef(ref)} changes, and on one side the values of that are not among the manifests`,
    });
    return undefined;
  }
  rendering.objects.push(source);
  const entries = (map: unknown, encoding: BufferEncoding): [string, string][] =>
    Object.entries(isJsonObject(map) ? map : {}).map(([key, value]) => [
      key,
      Buffer.from(typeof value === 'string' ? value : (JSON.stringify(value ?? undefined) ?? ''), encoding).toString(),
    ]);
  return new Map([
    ...entries(source.data, ref.kind === 'Secret' ? 'base64' : 'utf8'),
    ...entries(source.stringData, 'utf8'),
  ]);
}

export function nameOfRef({ kind, name }: { kind: string; name: string }): string {
  return `${kind.toLowerCase()}/${name}`;
}
