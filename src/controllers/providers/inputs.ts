import type { View } from '../../engine/view.ts';
import { canonicalJson } from '../../kube/json.ts';
import { consumptionOf, describeMissing } from '../../sources/consumption.ts';
import type { SourceContent, SourceData } from '../../sources/content.ts';
import { countsKey, type Reference, sourceName } from '../../sources/reference.ts';
import type { SourceReader } from '../../sources/sources.ts';
import { Failure } from './failure.ts';
import type { Provider } from './provider.ts';
import {
  ADDITIONAL_MANIFESTS,
  CONFIG_SECRET,
  MANIFESTS_KEY,
  referencesOf,
  SELECTOR,
  selectRelease,
} from './references.ts';

/** All that a run consumes, read once at its start, so that an edit made meanwhile is not taken for installed. */
export interface Inputs {
  /** It starts with the key's id. Under another key it differs, and the run that follows finds nothing to change. */
  fingerprint: string;
  /** Says which required sources or keys are absent. */
  missing: string | undefined;
  variables: ReadonlyMap<string, string>;
  additionalManifests: string;
  /** For a selector: what it found. */
  selected: { version: string | undefined; configMaps: string[]; data: SourceData | undefined } | undefined;
}

export async function readInputs(
  sources: SourceReader,
  view: View,
  provider: Provider,
  providerNamespaces: readonly string[],
): Promise<Inputs> {
  const selected = selectRelease(provider, view);
  const references = referencesOf(provider, view);
  for (const reference of references) checkAllowed(reference, providerNamespaces);
  const contents = new Map<string, SourceContent | undefined>();
  for (const { source } of references) contents.set(sourceName(source), await sources.content(view, source));

  const contentOf = ({ source }: Pick<Reference, 'source'>): SourceContent | undefined =>
    contents.get(sourceName(source));
  const dataAt = (route: string): SourceData | undefined =>
    references.filter((reference) => reference.route === route).map(contentOf)[0]?.data;
  const digests = references.map((reference) => {
    const all = contentOf(reference)?.state.digests;
    return all && Object.fromEntries([...all].filter(([key]) => countsKey(reference, key)));
  });
  const digest = sources.key.digest('provider', canonicalJson([provider.spec, selected?.version, digests]));
  return {
    fingerprint: `${sources.key.id}:${digest}`,
    missing: describeMissing(consumptionOf(references, (source) => contentOf({ source })?.state, provider.namespace)),
    variables: new Map([...(dataAt(CONFIG_SECRET) ?? [])].map(([name, value]) => [name, value.toString()])),
    // The decoder drops a byte order mark, which YAML would not skip after the components.
    additionalManifests: new TextDecoder().decode(dataAt(ADDITIONAL_MANIFESTS)?.get(MANIFESTS_KEY)),
    selected: selected && { ...selected, data: dataAt(SELECTOR) },
  };
}

function checkAllowed({ source, route }: Reference, providerNamespaces: readonly string[]): void {
  if (providerNamespaces.includes(source.namespace)) return;
  throw new Failure(
    'NamespaceNotAllowed',
    `${route}.namespace: ${source.namespace} is not among knockon's --provider-namespaces; move the ${source.kind} to one that is`,
  );
}

/** A value can reach a message as part of an object's name or kind. This puts its variable back in its place. */
export function withoutVariableValues(message: string, variables: Inputs['variables']): string {
  const SHORTEST = 4;
  return [...variables]
    .map(([name, value]) => ({ name, value: value.trim() }))
    .filter(({ value }) => value.length >= SHORTEST)
    .sort((a, b) => b.value.length - a.value.length)
    .reduce((text, { name, value }) => text.replaceAll(value, () => `\${${name}}`), message);
}
