// Renders a release with the user's own helm.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ExplainedError } from '../../../kube/errors.ts';
import { canonicalJson, isJsonObject, type JsonObject } from '../../../kube/json.ts';
import { type Located, parseDocument } from '../../../kube/manifests.ts';
import { changedFields } from '../changed-fields.ts';
import { manifestsInOutput } from '../manifest-files.ts';
import { keyOfObject } from '../objects.ts';
import { type Chart, NO_HELM } from './charts.ts';
import { transform } from './kustomize.ts';
import { type Rendered, type Side, withDefaultNamespace } from './rendering.ts';
import type { Workspace } from './workspace.ts';

export interface Release {
  name: string;
  namespace: string;
  chart: Chart;
  /** As from `--values`: a later one is merged over an earlier. */
  values?: JsonObject[];
  /** Flags like `--set=a.b=1`. */
  flags?: string[];
  /** The settings of kustomizations that the result is run through. */
  postRenderers?: JsonObject[];
}

export function renderRelease(release: Release, { workspace, isLater }: Side): Promise<Rendered[]> {
  return workspace.once(`helm ${canonicalJson({ ...release, chart: release.chart.digest })}`, async () => {
    const chart = await release.chart.prepare();
    const first = await template(release, chart, workspace);
    if (!isLater) return first;
    // A random password, or a certificate that the chart makes, shows as a difference between two renderings.
    const second = new Map(
      (await template(release, chart, workspace)).map(({ manifest }) => [keyOfObject(manifest), manifest]),
    );
    return first.map((read) => ({
      ...read,
      unstable: changedFields(read.manifest, second.get(keyOfObject(read.manifest))),
    }));
  });
}

async function template(release: Release, chart: string, workspace: Workspace): Promise<Located[]> {
  const { name, namespace, values = [], flags = [], postRenderers = [] } = release;
  const folder = await workspace.newFolder();
  const files = values.map((_, index) => join(folder, `${index}.json`));
  await Promise.all(files.map((file, index) => writeFile(file, JSON.stringify(values[index]))));
  // A chart's schema may refer to others on the network.
  const args = [
    '--skip-tests',
    '--skip-schema-validation',
    `--namespace=${namespace}`,
    ...files.map((file) => `--values=${file}`),
    ...flags,
  ];
  const failure = `helm cannot render the chart ${release.chart.name}; run "helm template" on it, with its values, to see why`;
  const output = await workspace.run('helm', ['template', ...args, '--', name, chart], failure);
  if (!output) throw new ExplainedError(NO_HELM);
  let manifests = manifestsInOutput(output, workspace.documents);
  for (const settings of postRenderers) manifests = await transform(manifests, settings, workspace);
  return manifests.map((read) => withDefaultNamespace(read, namespace));
}

/** `what` names the text in an error. */
export function parseValues(text: string, what: string): JsonObject {
  try {
    const values = parseDocument(text) ?? {};
    if (isJsonObject(values)) return values;
  } catch {
    // One message serves for bad YAML and for a bad shape.
  }
  throw new ExplainedError(`${what} is not a YAML map of values`);
}

export function mergeValues(base: JsonObject, over: JsonObject): JsonObject {
  const merged = new Map(Object.entries(base));
  for (const [name, value] of Object.entries(over)) {
    const own = merged.get(name);
    merged.set(name, isJsonObject(own) && isJsonObject(value) ? mergeValues(own, value) : value);
  }
  return Object.fromEntries(merged);
}
