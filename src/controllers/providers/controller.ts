import { allow } from '../../engine/rbac.ts';
import { fetchReferenced } from '../../sources/sources.ts';
import type { DependentKind } from '../controller.ts';
import { declareController } from '../declare.ts';
import { addDependentLoop } from '../dependent-loop.ts';
import type { Settings } from '../settings.ts';
import { keptDownloads } from './download/downloads.ts';
import { inputsOf } from './inputs.ts';
import { counts, providerOf } from './provider.ts';
import { providerDeployments, providerLoop } from './reconcile.ts';
import { referencesOf } from './references.ts';
import { type ProviderKind, providerKinds, type ProviderObject } from './schema.ts';
import { providerStatus } from './status.ts';

export const controller = declareController({
  kinds: providerKinds,
  watches: [providerDeployments, keptDownloads].map((watch) => ({
    watch,
    namespaces: (settings) => settings.providerNamespaces,
  })),
  // A provider may ship any kind of object, and roles that grant anything.
  rules: [
    allow('cluster', ['get', 'list', 'watch', 'create', 'patch', 'delete', 'bind', 'escalate'], {
      group: '*',
      plural: '*',
    }),
  ],
  dependents: (settings) => providerKinds.map((kind) => dependentKind(kind, settings)),
  setUp(runtime) {
    for (const kind of providerKinds)
      addDependentLoop(runtime, { ...providerLoop(kind, runtime), dependent: dependentKind(kind, runtime.settings) });
  },
});

function dependentKind(kind: ProviderKind, { providerNamespaces }: Settings): DependentKind<ProviderObject> {
  return {
    watch: kind.watch,
    references(object, view) {
      const { spec } = kind.parseSpec(object);
      if (!spec || object.metadata.deletionTimestamp || !counts(object, providerNamespaces)) return [];
      const references = referencesOf(providerOf(kind, object, spec), view);
      return references.filter(({ source }) => providerNamespaces.includes(source.namespace));
    },
    effect: () => ({ action: 're-install', why: 'only the objects that differ are written' }),
    removal: (before, after) =>
      after.object || !counts(before.object, providerNamespaces) ? undefined : { message: 'removes its components' },
    dependentStatus: (object) => providerStatus(kind).dependentStatus(object),
    async isBehind({ object, view, sources }) {
      const { spec } = kind.parseSpec(object);
      const installed = object.status?.fingerprint;
      if (!spec || !installed?.startsWith(`${sources.key.id}:`)) return undefined;
      const fetched = await fetchReferenced(sources, view, this.references(object, view));
      const { fingerprint } = inputsOf(
        providerOf(kind, object, spec),
        { view, key: sources.key, fetched },
        providerNamespaces,
      );
      return fingerprint !== installed;
    },
  };
}
