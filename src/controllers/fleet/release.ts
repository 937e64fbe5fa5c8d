import type { Input } from '../../bundles/emptiness.ts';
import { fillInManifests, fillInText, textsIn, variablesIn } from '../../bundles/fill-in.ts';
import { hookOf } from '../../bundles/helm-hooks.ts';
import { describeEntry, entryOf } from '../../bundles/inventory.ts';
import { parseInSteps, RenderError } from '../../bundles/render.ts';
import { canonicalJson, type JsonObject } from '../../kube/json.ts';
import { isDnsLabel, type Manifest } from '../../kube/objects.ts';
import type { SourceData } from '../../sources/content.ts';
import type { DigestKey } from '../../sources/key.ts';
import { type Chart, type ChartRequest, mergeValues, originDigest, ownValues, valuesIn } from './charts/chart.ts';
import { type CopySource, copyOf } from './copies.ts';
import type { Revision } from './schema.ts';

export interface Ingredients {
  /** The registration's name, which the hashes cover so that nobody can test a guess with a registration of their own. */
  name: string;
  manifests: { configMap: string; substitute?: boolean | undefined; data: SourceData }[];
  variables: SourceData;
  copies: CopySource[];
  charts?: Chart[];
  targetNamespace?: string | undefined;
  /** The value of the annotation that asks for a delivery. */
  request?: string | undefined;
}

export interface Rendering {
  objects: Manifest[];
  /** What Helm has yet to render. */
  charts: ChartRequest[];
  /** For the objects that name none. */
  namespace: string | undefined;
  /** Those of the objects that come from `spec.copy`. */
  copies: Manifest[];
  /** Each ConfigMap of manifests and, unless it is empty as a whole, each of its keys. */
  inputs: Input[];
  /** For people: the Helm hooks that were left out. */
  hooks: string[];
}

/** How text becomes objects. */
export interface TextRules {
  manifests(text: string, variables: ReadonlyMap<string, string>): Promise<Manifest[]>;
  text(text: string, variables: ReadonlyMap<string, string>): string;
  isLeftOut(object: Manifest): boolean;
}

const AS_WRITTEN: TextRules = {
  manifests: fillInManifests,
  text: fillInText,
  isLeftOut: (object) => hookOf(object) === 'other',
};

type Variables = Readonly<Record<string, string>>;

/** Clusters that agree on the variables share a rendering. Keeping every cluster's would cost too much memory. */
const RENDERINGS_KEPT = 4;

/** A registration's content at one moment. */
export class Release {
  readonly #key: DigestKey;
  readonly #ingredients: Ingredients;
  /** The names of the variables that it mentions, sorted. Others affect nothing. */
  readonly #used: string[];
  readonly #hash: string;
  readonly #renderings = new Map<string, Promise<Rendering>>();

  /** Throws a `RenderError` if a variable is written wrongly. */
  constructor(key: DigestKey, ingredients: Ingredients) {
    const { name, manifests, variables, copies, charts = [], targetNamespace, request } = ingredients;
    const texts = textsOf(manifests);
    const templates = [
      ...texts.filter(({ substitute }) => substitute),
      ...copies.map(({ toNamespace }) => ({ place: 'spec.copy', text: toNamespace })),
      ...charts
        .filter(({ substitute }) => substitute)
        .flatMap(({ field, valueFiles, values }) => [
          ...valueFiles,
          ...textsIn(values).map((text) => ({ place: `${field}.values`, text })),
        ]),
      { place: 'spec.targetNamespace', text: targetNamespace ?? '' },
    ];
    const used = templates.flatMap(({ place, text }) => at(place, () => variablesIn(text)));
    this.#key = key;
    this.#ingredients = ingredients;
    this.#used = [...new Set(used)].sort();
    const copied = copies.map(({ kind, name, toNamespace, type = '', binaryKeys, data }) =>
      key.digest(kind, name, toNamespace, type, binaryKeys.toSorted().join(), ...sorted(data).flat()),
    );
    // A setting counts only when it is set. Otherwise each new one would change every stored hash, and start a rollout.
    const settings = [
      ...(targetNamespace === undefined ? [] : [`targetNamespace ${targetNamespace}`]),
      ...texts.flatMap(({ substitute }, index) => (substitute ? [] : `verbatim ${index}`)),
      ...charts.map(({ origin, releaseName, skipHooks, substitute, valueFiles, values }) =>
        canonicalJson([
          originDigest(origin),
          releaseName,
          skipHooks,
          substitute,
          valueFiles.map(({ text }) => text),
          values,
        ]),
      ),
      ...(request === undefined ? [] : [`request ${request}`]),
    ];
    this.#hash = key.digest(
      'fleet registration',
      name,
      key.digest(...texts.map(({ text }) => text)),
      key.digest(...sorted(variables).flatMap((entry) => (this.#used.includes(entry[0]) ? entry : []))),
      ...copied.sort(),
      ...settings,
    );
  }

  /** The same for all clusters. */
  get revision(): Pick<Revision, 'key' | 'registrationHash'> {
    return { key: this.#key.id, registrationHash: this.#hash };
  }

  /** A chart may render otherwise for another minor version of Kubernetes, so with one that counts too. */
  revisionFor(clusterVariables: Variables = {}, clusterVersion = ''): Revision {
    const minor = this.#ingredients.charts?.length ? [clusterVersion.split('.', 2).join('.')] : [];
    const clusterHash = this.#key.digest('fleet cluster', ...this.#usedOf(clusterVariables).flat(), ...minor);
    return { ...this.revision, clusterHash };
  }

  /** Rejects with a `RenderError`. The objects are shared, so do not change them. */
  renderFor(clusterVariables: Variables = {}): Promise<Rendering> {
    const used = JSON.stringify(this.#usedOf(clusterVariables));
    const rendering = this.#renderings.get(used) ?? this.renderBy(AS_WRITTEN, clusterVariables);
    if (this.#renderings.size < RENDERINGS_KEPT) this.#renderings.set(used, rendering);
    return rendering;
  }

  async renderBy(rules: TextRules, clusterVariables: Variables = {}): Promise<Rendering> {
    const { manifests, variables: shared, targetNamespace } = this.#ingredients;
    const variables = new Map([
      ...[...shared].flatMap(([name, value]): [string, string][] =>
        this.#used.includes(name) ? [[name, value.toString()]] : [],
      ),
      ...this.#usedOf(clusterVariables),
    ]);
    const namespace = targetNamespace && at('spec.targetNamespace', () => rules.text(targetNamespace, variables));
    if (namespace !== undefined && !isDnsLabel(namespace))
      throw new RenderError('spec.targetNamespace: it is not the name of a namespace');
    const copies = this.#ingredients.copies.map((copy) =>
      at('spec.copy', () => copyOf(copy, rules.text(copy.toNamespace, variables))),
    );
    const rendered: Manifest[][] = [];
    const inputs: Input[] = [];
    for (const source of manifests) {
      const keys: Input[] = [];
      for (const { place, text, substitute } of textsOf([source])) {
        const parsing = substitute ? rules.manifests(text, variables) : parseInSteps(text);
        const objects = await parsing.catch((error: unknown) => failAt(place, error));
        rendered.push(objects);
        keys.push({ name: place, isEmpty: objects.length === 0 });
      }
      const isEmpty = keys.every((key) => key.isEmpty);
      inputs.push({ name: `ConfigMap ${source.configMap}`, isEmpty }, ...(isEmpty ? [] : keys));
    }
    const charts: ChartRequest[] = [];
    for (const chart of this.#ingredients.charts ?? []) {
      const { values, files } = await valuesFor(chart, variables);
      charts.push({ ...chart, values, namespace: namespace ?? 'default' });
      inputs.push(...files);
    }
    const all = rendered.flat();
    const hooks = all.filter((object) => rules.isLeftOut(object)).map((hook) => describeEntry(entryOf(hook)));
    const objects = [...copies, ...all.filter((object) => !rules.isLeftOut(object))];
    return { objects, charts, namespace, copies, inputs, hooks };
  }

  #usedOf(variables: Variables): [string, string][] {
    return this.#used.flatMap((name) => (Object.hasOwn(variables, name) ? [[name, variables[name] ?? '']] : []));
  }
}

async function valuesFor(
  chart: Chart,
  variables: ReadonlyMap<string, string>,
): Promise<{ values: JsonObject; files: Input[] }> {
  const files: Input[] = [];
  let values: JsonObject = {};
  for (const { place, text } of chart.valueFiles) {
    const found = await valuesIn(text, chart.substitute ? variables : undefined).catch((error: unknown) =>
      failAt(place, error),
    );
    files.push({ name: place, isEmpty: !found, holds: 'values' });
    values = mergeValues(values, found ?? {});
  }
  return {
    values: mergeValues(
      values,
      at(`${chart.field}.values`, () => ownValues(chart, variables)),
    ),
    files,
  };
}

function textsOf(manifests: Ingredients['manifests']): { place: string; text: string; substitute: boolean }[] {
  return manifests.flatMap(({ configMap, substitute = true, data }) =>
    sorted(data).map(([key, value]) => ({
      place: `ConfigMap ${configMap}, key ${key}`,
      text: value.toString(),
      substitute,
    })),
  );
}

function sorted(data: SourceData): [string, Buffer][] {
  return [...data].sort(([a], [b]) => (a < b ? -1 : 1));
}

function at<T>(place: string, attempt: () => T): T {
  try {
    return attempt();
  } catch (error) {
    return failAt(place, error);
  }
}

function failAt(place: string, error: unknown): never {
  throw error instanceof RenderError ? new RenderError(`${place}: ${error.message}`) : error;
}
