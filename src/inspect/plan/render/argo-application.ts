// Renders an Argo CD Application as its repo server does.
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { RE2JS } from 're2js';
import * as z from 'zod';
import { ExplainedError } from '../../../kube/errors.ts';
import type { JsonObject } from '../../../kube/json.ts';
import type { Manifest } from '../../../kube/objects.ts';
import { decode, isManifestFile, MANIFEST_ENDING, manifestsInOutput } from '../manifest-files.ts';
import { type Chart, isChart, localChart, remoteChart } from './charts.ts';
import { entriesOf, filesBelow, isFile, isFolder } from './files.ts';
import { parseValues, renderRelease } from './helm.ts';
import { kustomizationIn, readKustomization, renderEdited, withSettings } from './kustomize.ts';
import {
  isThisRepository,
  parseSpec,
  type Rendered,
  type Rendering,
  valuesSchema,
  withDefaultNamespace,
} from './rendering.ts';

const text = z.coerce.string();
const helmSchema = z.object({
  releaseName: z.string().optional(),
  namespace: z.string().optional(),
  kubeVersion: text.optional(),
  apiVersions: z.array(z.string()).default([]),
  valueFiles: z.array(z.string()).default([]),
  ignoreMissingValueFiles: z.boolean().optional(),
  values: z.string().default(''),
  valuesObject: valuesSchema.optional(),
  parameters: z
    .array(z.object({ name: z.string(), value: text.default(''), forceString: z.boolean().optional() }))
    .default([]),
  fileParameters: z.array(z.object({ name: z.string(), path: z.string() })).default([]),
});
const texts = z.record(z.string(), z.string()).optional();
const kustomizeSchema = z.object({
  namespace: z.string().optional(),
  namePrefix: z.string().optional(),
  nameSuffix: z.string().optional(),
  commonLabels: texts,
  labelWithoutSelector: z.boolean().optional(),
  labelIncludeTemplates: z.boolean().optional(),
  commonAnnotations: texts,
  components: z.array(z.string()).optional(),
  patches: z.array(valuesSchema).optional(),
  replicas: z.array(z.object({ name: z.string(), count: z.coerce.number() })).optional(),
  images: z.array(z.string()).default([]),
});
const sourceSchema = z.object({
  repoURL: z.string(),
  targetRevision: text.default('HEAD'),
  path: z.string().optional(),
  chart: z.string().optional(),
  ref: z.string().optional(),
  helm: helmSchema.prefault({}),
  kustomize: kustomizeSchema.prefault({}),
  directory: z
    .object({ recurse: z.boolean().optional(), include: z.string().optional(), exclude: z.string().optional() })
    .optional(),
  plugin: z.unknown().optional(),
});
const specSchema = z.object({
  destination: z.object({
    namespace: z.string().optional(),
    server: z.string().optional(),
    name: z.string().optional(),
  }),
  source: sourceSchema.optional(),
  sources: z.array(sourceSchema).default([]),
});
type Source = z.infer<typeof sourceSchema>;

interface Application {
  name: string;
  namespace: string | undefined;
  sources: Source[];
  rendering: Rendering;
}

export async function renderApplication(object: Manifest, rendering: Rendering): Promise<Rendered[]> {
  const { destination, source, sources } = parseSpec(specSchema, object);
  const cluster = destination.server ?? destination.name ?? '';
  if (rendering.side.againstCluster && !/^(https:\/\/kubernetes\.default\.svc|in-cluster$)/.test(cluster))
    throw new ExplainedError('it deploys to another cluster; use --from or --from-git');
  rendering.assumptions.push({ value: cluster, message: 'it moves to another cluster' });
  const all = sources.length > 0 ? sources : source ? [source] : [];
  const application = { name: object.metadata.name, namespace: destination.namespace, sources: all, rendering };
  const rendered: Rendered[] = [];
  for (const each of all) rendered.push(...(await renderSource(each, application)));
  return rendered.map((read) => withDefaultNamespace(read, destination.namespace));
}

async function renderSource(source: Source, application: Application): Promise<Rendered[]> {
  const { rendering } = application;
  const { repoURL, targetRevision, path } = source;
  if (source.chart !== undefined || repoURL.startsWith('oci://')) {
    const [, above = '', last = ''] = /^(.*)\/([^/]+)$/.exec(repoURL) ?? [];
    // A registry is written with no scheme.
    const repository = source.chart === undefined ? above : repoURL.includes('://') ? repoURL : `oci://${repoURL}`;
    const remote = {
      repository,
      name: source.chart ?? last,
      version: targetRevision === 'HEAD' ? undefined : targetRevision,
    };
    return renderChart(() => remoteChart(remote, rendering.side.workspace), undefined, source, application);
  }
  if (path === undefined) return [];

  const root = rootOf(source, rendering);
  const folder = rendering.pathBelow(root, path);
  if (!isFolder(folder)) rendering.giveUp(`its path "${path}" is not a folder`, folder);
  if (source.plugin) rendering.giveUp('it is rendered by a plugin, which plan does not run', folder);
  for (const name of readdirSync(folder).filter((each) => each.startsWith('.argocd-source'))) {
    const value = readFileSync(rendering.read(join(folder, name)), 'utf8');
    rendering.assumptions.push({ value, message: `${name} changes, and plan does not apply it` });
  }
  if (isChart(folder) && !source.directory)
    return renderChart(() => localChart(folder, rendering), folder, source, application);
  const own = source.directory ? undefined : kustomizationIn(folder);
  if (!own) return readDirectory(folder, source.directory, rendering);
  rendering.read(own);
  return renderEdited(root, folder, withSettings(readKustomization(folder) ?? {}, settingsOf(source)), rendering);
}

/** The folder that stands for a git source, which must be this repository, at a branch. */
function rootOf({ repoURL, targetRevision, path = '.' }: Source, rendering: Rendering): string {
  const { root } = rendering.repository;
  // It may be a mirror of this one, so a folder of the same name counts as its input.
  if (!isThisRepository(repoURL, rendering.repository))
    rendering.giveUp(
      'its source is another repository',
      /\w/.test(path) && !path.includes('..') ? join(root, path) : undefined,
    );
  if (/^(v?\d+\.[\d*x]|[0-9a-f]{7,40}$|refs\/tags\/|[<>=~^*])/.test(targetRevision))
    throw new ExplainedError('its source is pinned to another revision');
  rendering.assumptions.push({
    value: [repoURL, targetRevision],
    message: 'its repoURL or targetRevision changes, and plan reads only the files at hand',
  });
  return root;
}

/** The values are read before the chart, so that a change to them is reported also if the chart cannot be had. */
async function renderChart(
  findChart: () => Promise<Chart>,
  folder: string | undefined,
  { helm }: Source,
  { name, namespace = 'default', sources, rendering }: Application,
): Promise<Rendered[]> {
  const read = (file: string): string | undefined => {
    const [, ref, below = ''] = /^\$([^/]+)\/(.*)/.exec(file) ?? [];
    const other = ref === undefined ? undefined : sources.find((each) => each.ref === ref);
    const base = other
      ? rootOf({ ...other, path: below }, rendering)
      : file.startsWith('/')
        ? rendering.repository.root
        : folder;
    if (base === undefined || file.includes('://'))
      throw new ExplainedError(`its file "${file}" is not in this repository`);
    const path = join(base, other ? below : file);
    if (isFile(path)) return decode(readFileSync(rendering.read(path)));
    if (!helm.ignoreMissingValueFiles) throw new ExplainedError(`its file "${file}" does not exist`);
    return undefined;
  };
  const values = [
    ...helm.valueFiles.map((file) => parseValues(read(file) ?? '', file)),
    helm.valuesObject ?? parseValues(helm.values, 'its helm.values'),
  ];
  const flags = [
    ...helm.parameters.map(({ name, value, forceString }) => {
      // Argo CD escapes the commas of a value that is not a list.
      const escaped = /^\{.*\}$/s.test(value) ? value : value.replace(/(?<!\\),/g, '\\,');
      return `--set${forceString ? '-string' : ''}=${name}=${escaped}`;
    }),
    ...helm.fileParameters.map(({ name, path }) => `--set-literal=${name}=${read(path) ?? ''}`),
    ...(helm.kubeVersion ? [`--kube-version=${helm.kubeVersion}`] : []),
    ...helm.apiVersions.map((version) => `--api-versions=${version}`),
  ];
  const release = { name: helm.releaseName ?? name, namespace: helm.namespace ?? namespace, values, flags };
  return renderRelease({ ...release, chart: await findChart() }, rendering.side);
}

function settingsOf({ kustomize }: Source): JsonObject {
  const {
    images,
    commonLabels: pairs,
    labelWithoutSelector,
    labelIncludeTemplates: includeTemplates,
    ...same
  } = kustomize;
  return {
    ...same,
    labels: pairs && [{ pairs, includeSelectors: !labelWithoutSelector, includeTemplates }],
    images: images.map((image) => {
      const [, old, name, newTag, digest] = /^(?:([^=]+)=)?(.+?)(?::([^:/@]+))?(?:@(.+))?$/.exec(image) ?? [];
      return { name: old ?? name, ...(old && { newName: name }), ...((newTag ?? digest) && { newTag, digest }) };
    }),
  };
}

function readDirectory(folder: string, directory: Source['directory'], rendering: Rendering): Rendered[] {
  const { recurse, include, exclude } = directory ?? {};
  const files = (recurse ? filesBelow(folder) : entriesOf(folder).filter(isFile)).filter((file) => {
    const path = relative(folder, file);
    return (!include || matches(include, path)) && !(exclude && matches(exclude, path));
  });
  if (files.some((file) => file.endsWith('.jsonnet')))
    rendering.giveUp('it is Jsonnet, which plan does not render', folder);
  const contents = files.filter((file) => MANIFEST_ENDING.test(file)).map((file) => readFileSync(rendering.read(file)));
  return contents
    .filter(isManifestFile)
    .flatMap((bytes) => manifestsInOutput(bytes, rendering.side.workspace.documents));
}

/** In Argo CD's patterns, `*` matches a slash too. */
function matches(glob: string, path: string): boolean {
  const pattern = glob
    .replace(/[\\^$.+()|[\]]/g, '\\$&')
    .replace(/\*+/g, '.*')
    .replaceAll('?', '.')
    .replace(/\{([^{}]*)\}/g, (_, choices: string) => `(${choices.replaceAll(',', '|')})`);
  return RE2JS.matches(pattern, path);
}
