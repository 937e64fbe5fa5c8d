// Renders a Flux HelmRelease as helm-controller does.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import * as z from 'zod';
import { ExplainedError } from '../../../kube/errors.ts';
import type { JsonObject } from '../../../kube/json.ts';
import type { Manifest } from '../../../kube/objects.ts';
import { decode } from '../manifest-files.ts';
import { type Chart, localChart, remoteChart } from './charts.ts';
import { commonMetadataSchema, imagesSchema, patchesSchema, withCommonMetadata } from './flux-kustomization.ts';
import {
  dataOf,
  dataRefSchema,
  folderOfSource,
  nameIn,
  nameOfRef,
  SOURCE_GROUP,
  type SourceRef,
  sourceRefSchema,
} from './flux-sources.ts';
import { mergeValues, parseValues, renderRelease } from './helm.ts';
import { parseSpec, type Rendered, type Rendering, valuesSchema } from './rendering.ts';

const chartSpecSchema = z.object({
  chart: z.string(),
  version: z.coerce.string().optional(),
  sourceRef: sourceRefSchema,
  valuesFiles: z.array(z.string()).default([]),
});
const specSchema = z.object({
  chart: z.object({ spec: chartSpecSchema }).optional(),
  chartRef: sourceRefSchema.optional(),
  releaseName: z.string().optional(),
  targetNamespace: z.string().optional(),
  values: valuesSchema.default({}),
  valuesFrom: z
    .array(
      dataRefSchema.extend({
        valuesKey: z.string().default('values.yaml'),
        targetPath: z.string().optional(),
        literal: z.boolean().optional(),
      }),
    )
    .default([]),
  postRenderers: z
    .array(z.object({ kustomize: z.object({ patches: patchesSchema, images: imagesSchema }) }))
    .default([]),
  commonMetadata: commonMetadataSchema,
});
type Spec = z.infer<typeof specSchema>;

const repositorySchema = z.object({
  url: z.string(),
  insecure: z.boolean().optional(),
  ref: z.record(z.string(), z.coerce.string()).default({}),
});

const LONGEST_RELEASE_NAME = 53;

export async function renderHelmRelease(object: Manifest, rendering: Rendering): Promise<Rendered[]> {
  const spec = parseSpec(specSchema, object);
  const { values, flags } = valuesOf(spec, object, rendering);
  const { chart, defaults = [] } = await chartOf(spec, object, rendering);
  const release = {
    name: releaseNameOf(spec, object),
    namespace: spec.targetNamespace ?? object.metadata.namespace ?? 'default',
    chart,
    values: [...defaults, values],
    flags,
    postRenderers: spec.postRenderers.map(({ kustomize }) => kustomize),
  };
  return (await renderRelease(release, rendering.side)).map((read) => withCommonMetadata(read, spec.commonMetadata));
}

function releaseNameOf({ releaseName, targetNamespace }: Spec, { metadata }: Manifest): string {
  const name = releaseName ?? (targetNamespace ? `${targetNamespace}-${metadata.name}` : metadata.name);
  if (name.length <= LONGEST_RELEASE_NAME) return name;
  return `${name.slice(0, 40)}-${createHash('sha256').update(name).digest('hex').slice(0, 12)}`;
}

/** The release's own values win over those from sources, and a value with a `targetPath` wins over both. */
function valuesOf(spec: Spec, object: Manifest, rendering: Rendering): { values: JsonObject; flags: string[] } {
  let values: JsonObject = {};
  const flags: string[] = [];
  for (const ref of spec.valuesFrom) {
    const { valuesKey, targetPath, optional, literal } = ref;
    const data = dataOf(ref, object, rendering);
    if (!data) rendering.lacking.add(nameOfRef(ref));
    const text = data ? data.get(valuesKey) : targetPath && 'unknown';
    if (data && text === undefined && !optional) throw new ExplainedError(`${nameOfRef(ref)} has no key ${valuesKey}`);
    if (text === undefined) continue;
    const quoted = /^(['"])(.*)\1$/s.exec(text)?.[2];
    if (!targetPath) values = mergeValues(values, parseValues(text, `key ${valuesKey} of ${nameOfRef(ref)}`));
    else if (literal) flags.push(`--set-literal=${targetPath}=${text}`);
    else flags.push(quoted === undefined ? `--set=${targetPath}=${text}` : `--set-string=${targetPath}=${quoted}`);
  }
  return { values: mergeValues(values, spec.values), flags };
}

interface FoundChart {
  chart: Chart;
  /** From `valuesFiles`. */
  defaults?: JsonObject[];
}

async function chartOf({ chart, chartRef }: Spec, object: Manifest, rendering: Rendering): Promise<FoundChart> {
  if (!chartRef) return chart ? chartBySpec(chart.spec, object, rendering) : rendering.giveUp('it names no chart');
  if (chartRef.kind === 'ExternalArtifact')
    return { chart: await localChart(await folderOfSource(chartRef, object, '.', rendering), rendering) };
  const source = useSource(chartRef, object, rendering);
  if (chartRef.kind === 'HelmChart') return chartBySpec(parseSpec(chartSpecSchema, source), source, rendering);
  const { url, ref, insecure: plainHttp } = parseSpec(repositorySchema, source);
  const [, repository = '', name = ''] = /^(.*)\/([^/]+)$/.exec(url) ?? [];
  // A tag has `_` where a version has `+`.
  const version = ref.digest ?? ref.semver ?? ref.tag?.replace('_', '+');
  return { chart: await remoteChart({ repository, name, version, plainHttp }, rendering.side.workspace) };
}

async function chartBySpec(
  { chart: name, version, sourceRef, valuesFiles }: z.infer<typeof chartSpecSchema>,
  referrer: Manifest,
  rendering: Rendering,
): Promise<FoundChart> {
  if (sourceRef.kind === 'HelmRepository') {
    const { url: repository, insecure: plainHttp } = parseSpec(
      repositorySchema,
      useSource(sourceRef, referrer, rendering),
    );
    if (valuesFiles.length > 0) throw new ExplainedError('plan does not read the valuesFiles of a downloaded chart');
    return { chart: await remoteChart({ repository, name, version, plainHttp }, rendering.side.workspace) };
  }
  const root = await folderOfSource(sourceRef, referrer, name, rendering);
  const chart = await localChart(rendering.pathBelow(root, name), rendering);
  const read = (path: string): JsonObject =>
    parseValues(decode(readFileSync(rendering.read(rendering.pathBelow(root, path)))), path);
  return { chart, defaults: valuesFiles.map(read) };
}

function useSource(ref: SourceRef, referrer: Manifest, rendering: Rendering): Manifest {
  return (
    rendering.use(`${ref.kind}.${SOURCE_GROUP}`, nameIn(ref, referrer)) ??
    rendering.giveUp(`its source, ${ref.kind} ${ref.name}, is not among the manifests`)
  );
}
