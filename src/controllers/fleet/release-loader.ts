import { RenderError } from '../../bundles/render.ts';
import type { View } from '../../engine/view.ts';
import { canonicalJson } from '../../kube/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { SourceContent } from '../../sources/content.ts';
import { KEY_SECRET } from '../../sources/key.ts';
import { sourceMetadata } from '../../sources/metadata.ts';
import { countsKey, type Reference, type SourceKind, sourceName } from '../../sources/reference.ts';
import type { SourceReader } from '../../sources/sources.ts';
import type { RemoteChart } from './charts/chart.ts';
import { chartsOf } from './charts/ingredients.ts';
import { registrationReferences } from './references.ts';
import { type Ingredients, Release } from './release.ts';
import { DELIVER, requestsOn } from './requests.ts';
import { fleetRegistrations, type Registration, type RegistrationSpec } from './schema.ts';

const EXPORT_LABEL = 'knockon.dev/export';

/** Why a registration cannot be rolled out at all. */
export interface LoadFailure {
  reason: 'InvalidSpec' | 'SourceMissing' | 'NotExported' | 'InvalidManifests';
  message: string;
}

export type LoadResult =
  | {
      spec: RegistrationSpec;
      release: Release;
      /** When a change to one of its sources was last seen. */
      changedAt: number;
      /** A keyed digest of each source, by its name, and of the spec. */
      inputs: Record<string, string>;
      /** The charts that are downloaded. */
      downloads: RemoteChart[];
      problem?: undefined;
    }
  | { spec?: RegistrationSpec; release?: undefined; problem: LoadFailure };

/** Builds each registration's release once for each version of its spec and sources, however many clusters ask. */
export class ReleaseLoader {
  readonly #sources: SourceReader;
  readonly #namespace: string;
  readonly #built = new Map<string, { versions: string; loaded: LoadResult }>();

  /** `namespace` is knockon's own. */
  constructor(sources: SourceReader, namespace: string) {
    this.#sources = sources;
    this.#namespace = namespace;
  }

  async load(view: View, registration: Registration): Promise<LoadResult> {
    const { name, uid, generation } = registration.metadata;
    const { spec, problem: invalid } = fleetRegistrations.parseSpec(registration);
    if (!spec) return { problem: { reason: 'InvalidSpec', message: invalid } };

    const contents = new Map<string, SourceContent>();
    const problems: LoadFailure[] = [];
    for (const reference of registrationReferences(spec, this.#namespace)) {
      const found = await this.#read(view, reference);
      if ('reason' in found) problems.push(found);
      else contents.set(`${reference.source.kind}/${reference.source.name}`, found);
    }
    if (problems[0])
      return { spec, problem: { ...problems[0], message: problems.map(({ message }) => message).join('; ') } };

    const request = requestsOn(registration)[DELIVER];
    const versions = [
      request,
      uid,
      generation,
      ...[...contents.values()].map(({ metadata }) => metadata.resourceVersion),
    ].join();
    const built = this.#built.get(name);
    if (built?.versions === versions) return built.loaded;
    const loaded = this.#build(name, spec, contents, request);
    this.#built.set(name, { versions, loaded });
    return loaded;
  }

  forget(name: string): void {
    this.#built.delete(name);
  }

  async #read(view: View, { source, route }: Reference): Promise<SourceContent | LoadFailure> {
    const named = `${route}: ${source.kind} ${source.namespace}/${source.name}`;
    const mayLeave = ({ metadata }: KubeObject): boolean =>
      source.kind !== 'Secret' || (metadata.labels?.[EXPORT_LABEL] === 'true' && source.name !== KEY_SECRET);
    // A Secret without the label is not even fetched. What is fetched may be newer, so it is checked again.
    const known = view.get(sourceMetadata[source.kind], source);
    const content = known && mayLeave(known) ? await this.#sources.content(view, source) : undefined;
    if (content && mayLeave(content)) return content;
    if (!known || mayLeave(content ?? known)) return { reason: 'SourceMissing', message: `${named} does not exist` };
    const fix =
      source.name === KEY_SECRET
        ? "is knockon's key, which never leaves this cluster"
        : `may be sent to other clusters only with the label ${EXPORT_LABEL}: "true"`;
    return { reason: 'NotExported', message: `${named} ${fix}` };
  }

  #build(name: string, spec: RegistrationSpec, contents: Map<string, SourceContent>, request?: string): LoadResult {
    const contentOf = (kind: SourceKind, source: string): SourceContent =>
      contents.get(`${kind}/${source}`) as SourceContent;
    const copies: Ingredients['copies'] = [];
    for (const copy of spec.copy ?? []) {
      const content = contentOf(copy.kind, copy.name);
      copies.push({ ...copy, ...content.shape, data: content.data });
    }
    const manifests = (spec.manifests ?? []).flatMap(({ configMap, substitute }) =>
      configMap ? { configMap, substitute, data: contentOf('ConfigMap', configMap).data } : [],
    );
    const variables = spec.configSecret ? contentOf('Secret', spec.configSecret.name).data : new Map<string, Buffer>();
    const changedAt = Math.max(0, ...[...contents.values()].map(({ state }) => state.seenAt ?? 0));
    const { key } = this.#sources;
    const { targetNamespace } = spec;
    const inputs: Record<string, string> = {
      spec: key.digest(
        'fleet spec',
        name,
        canonicalJson([spec.manifests, spec.copy, spec.configSecret, targetNamespace]),
      ),
    };
    if (request) inputs[DELIVER] = key.digest('fleet request', request);
    for (const reference of registrationReferences(spec, this.#namespace)) {
      const { source } = reference;
      const digests = [...contentOf(source.kind, source.name).state.digests].filter(([each]) =>
        countsKey(reference, each),
      );
      const shown = sourceName(source, this.#namespace);
      inputs[shown] = key.digest(inputs[shown] ?? '', ...digests.sort().flat());
    }
    try {
      const charts = chartsOf(name, spec, (kind, source) => contentOf(kind, source).data);
      const release = new Release(key, { name, manifests, variables, copies, charts, targetNamespace, request });
      const downloads = charts.flatMap(({ origin }) => (Buffer.isBuffer(origin) ? [] : origin));
      return { spec, release, changedAt, inputs, downloads };
    } catch (error) {
      if (!(error instanceof RenderError)) throw error;
      return { spec, problem: { reason: 'InvalidManifests', message: error.message } };
    }
  }
}
