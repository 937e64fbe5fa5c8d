// A chart entry of a registration, checked, and with its values for one cluster. Nothing here does any I/O.
import { createHash } from 'node:crypto';
import parseVersion from 'semver/functions/parse.js';
import { fillInValue, fillInYaml } from '../../../bundles/fill-in.ts';
import { RenderError } from '../../../bundles/render.ts';
import { canonicalJson, isJsonObject, type JsonObject } from '../../../kube/json.ts';
import { ManifestError, parseDocuments } from '../../../kube/manifests.ts';
import { isObjectName } from '../../../kube/objects.ts';
import type { ChartSpec } from './schema.ts';

export interface RemoteChart {
  /** An HTTP address in either case, with a final slash. */
  repository: string;
  isOci: boolean;
  chart: string;
  version: string;
  digest: string | undefined;
}

export interface Chart {
  /** Like `spec.manifests[0].helm`. */
  field: string;
  /** Where it is downloaded from, or else its package. */
  origin: RemoteChart | Buffer;
  pullSecret: string | undefined;
  releaseName: string;
  skipHooks: boolean;
  substitute: boolean;
  /** In the order of `valuesFrom`. */
  valueFiles: { place: string; text: string }[];
  values: JsonObject;
}

/** All that Helm is given, but for the cluster's versions. */
export interface ChartRequest extends Pick<
  Chart,
  'field' | 'origin' | 'pullSecret' | 'releaseName' | 'skipHooks' | 'values'
> {
  namespace: string;
}

const LONGEST_RELEASE_NAME = 53;

/** Throws a `RenderError` that begins with a field of the entry. */
export function remoteChartOf(spec: ChartSpec): RemoteChart {
  const { repository = '', chart = '', plainHttp } = spec;
  const [version = '', digest = spec.digest?.trim()] = (spec.version ?? '').trim().split('@');
  const isOci = /^\s*oci:/i.test(repository);
  const address = repository
    .trim()
    .replace(/^oci:/i, plainHttp ? 'http:' : 'https:')
    .replace(/\/*$/, '/');
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash)
    throw new RenderError(
      'repository: write it as oci://HOST/PATH or https://HOST/PATH, with credentials in pullSecret',
    );
  if (url.protocol === 'http:' && !plainHttp) throw new RenderError('repository: use https, or set plainHttp: true');
  if (!/^\w[\w.-]*$/.test(chart)) throw new RenderError('chart: give only its name, and put any path in repository');
  if (!parseVersion(version)) throw new RenderError('version: it must be exact, such as 1.2.3');
  if (digest !== undefined && !/^sha256:[0-9a-f]{64}$/.test(digest))
    throw new RenderError('digest: write it as sha256: and 64 hex digits');
  if (spec.digest && spec.digest.trim() !== digest) throw new RenderError('digest: it differs from the one in version');
  return { repository: url.href, isOci, chart, version, digest };
}

export function checkedReleaseName(name: string): string {
  if (name.length <= LONGEST_RELEASE_NAME && isObjectName(name)) return name;
  throw new RenderError(
    `releaseName: set one of at most ${LONGEST_RELEASE_NAME} lower-case letters, digits and hyphens`,
  );
}

/** The same wherever the chart's entry stands in the spec, and whatever the credentials. */
export function originDigest(origin: Chart['origin']): string {
  return sha256(Buffer.isBuffer(origin) ? origin : canonicalJson(origin));
}

export function inputDigest({ origin, releaseName, skipHooks, values, namespace }: ChartRequest): string {
  return sha256(canonicalJson([originDigest(origin), releaseName, skipHooks, namespace, values]));
}

/** The values that a file holds. Undefined if it holds none. Throws a `RenderError`. */
export async function valuesIn(
  text: string,
  variables: ReadonlyMap<string, string> | undefined,
): Promise<JsonObject | undefined> {
  const parse = (yaml: string): unknown[] => {
    try {
      return [...parseDocuments(yaml)].flatMap(({ value }) => (value === null || value === undefined ? [] : [value]));
    } catch (error) {
      throw error instanceof ManifestError ? new RenderError(error.message) : error;
    }
  };
  const documents = variables ? await fillInYaml(text, variables, parse) : parse(text);
  if (documents.every(isJsonObject)) return documents.length > 0 ? documents.reduce(mergeValues) : undefined;
  throw new RenderError('it must be a map of values in YAML; if it is not meant to be, name another key');
}

export function ownValues({ values, substitute }: Chart, variables: ReadonlyMap<string, string>): JsonObject {
  return substitute ? (fillInValue(values, variables) as JsonObject) : values;
}

/** As Helm merges several files: maps key by key, and all else whole. A null stays, to remove the chart's default. */
export function mergeValues(base: JsonObject, over: JsonObject): JsonObject {
  const merged = new Map(Object.entries(base));
  for (const [name, value] of Object.entries(over)) {
    const before = merged.get(name);
    merged.set(name, isJsonObject(before) && isJsonObject(value) ? mergeValues(before, value) : value);
  }
  return Object.fromEntries(merged);
}

export function sha256(content: string | Buffer): string {
  return createHash('sha256').update(content).digest('hex');
}
