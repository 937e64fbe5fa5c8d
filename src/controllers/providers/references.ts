import type { View } from '../../engine/view.ts';
import { matchesSelector } from '../../kube/selectors.ts';
import { type SourceMetadata, sourceMetadata } from '../../sources/metadata.ts';
import type { Reference, SourceKind } from '../../sources/reference.ts';
import type { Provider } from './provider.ts';
import { VERSION_LABEL } from './release.ts';
import { newestFirst, sameVersion } from './versions.ts';

export const CONFIG_SECRET = 'spec.configSecret';
export const ADDITIONAL_MANIFESTS = 'spec.additionalManifests';
export const SELECTOR = 'spec.fetchConfig.selector';
export const MANIFESTS_KEY = 'manifests';

/** Every source that the provider names, wherever it is. Of its releases, only the one in use counts. */
export function referencesOf(provider: Provider, view: View): Reference[] {
  const refer = (
    route: string,
    kind: SourceKind,
    named: { name: string; namespace?: string | undefined } | undefined,
    keys?: string[],
  ): Reference[] => {
    if (!named) return [];
    const source = { kind, name: named.name, namespace: named.namespace || provider.namespace };
    return [{ source, keys, requiredKeys: keys, optional: false, live: false, route }];
  };
  const releases = selectRelease(provider, view)?.configMaps ?? [];
  return [
    ...refer(CONFIG_SECRET, 'Secret', provider.spec.configSecret),
    ...refer(ADDITIONAL_MANIFESTS, 'ConfigMap', provider.spec.additionalManifests, [MANIFESTS_KEY]),
    ...releases.flatMap((name) => refer(SELECTOR, 'ConfigMap', { name }, ['components', 'metadata'])),
  ];
}

/** The version to install, and the ConfigMaps that hold it, which should be one. Absent without a selector. */
export function selectRelease(
  { namespace, spec, object }: Provider,
  view: View,
): { version: string | undefined; configMaps: string[] } | undefined {
  const selector = spec.fetchConfig?.selector;
  if (!selector) return undefined;
  const matching = view.list(sourceMetadata.ConfigMap, {
    namespace,
    where: ({ metadata }) => matchesSelector(selector, metadata.labels),
  });
  const version = spec.version || (object.status?.resolvedVersion ?? newestFirst(matching.map(versionOf))[0]);
  const holding = matching.filter((configMap) => sameVersion(versionOf(configMap), version));
  return { version, configMaps: holding.map(({ metadata }) => metadata.name).sort() };
}

function versionOf({ metadata }: SourceMetadata): string {
  return metadata.labels?.[VERSION_LABEL] ?? metadata.name;
}
