import type { Reference, SourceKind } from '../../sources/reference.ts';
import type { DependentKind } from '../controller.ts';
import type { Settings } from '../settings.ts';
import { type Cluster, fleetClusters, fleetRegistrations, type Registration, type RegistrationSpec } from './schema.ts';

/** Cluster API's key, then Gardener's. */
const KUBECONFIG_KEYS = ['value', 'kubeconfig'];

/** In the order of the spec: manifests, variables, copies. */
export function registrationReferences(spec: RegistrationSpec, namespace: string): Reference[] {
  const { manifests = [], configSecret, copy = [] } = spec;
  return [
    ...manifests.map(({ configMap }, index) => to('ConfigMap', namespace, configMap, `spec.manifests[${index}]`)),
    ...(configSecret ? [to('Secret', namespace, configSecret.name, 'spec.configSecret')] : []),
    ...copy.map(({ kind, name }, index) => to(kind, namespace, name, `spec.copy[${index}]`)),
  ];
}

/** Of its `keys`, the first that exists is read. */
export function kubeconfigReference(cluster: Cluster, namespace: string): Reference | undefined {
  const secret = fleetClusters.parseSpec(cluster).spec?.kubeconfigSecret;
  if (!secret) return undefined;
  const keys = secret.key ? [secret.key] : KUBECONFIG_KEYS;
  return { ...to('Secret', namespace, secret.name, 'spec.kubeconfigSecret'), keys, live: true };
}

export function dependents({ operatorNamespace }: Settings): DependentKind[] {
  const registrations: DependentKind<Registration> = {
    watch: fleetRegistrations.watch,
    references(registration) {
      const { spec } = fleetRegistrations.parseSpec(registration);
      return spec ? registrationReferences(spec, operatorNamespace) : [];
    },
    effect(registration) {
      const { suspend, rollout } = fleetRegistrations.parseSpec(registration).spec ?? {};
      if (suspend) return { action: 'none', why: 'spec.suspend is set' };
      const pace = rollout?.maxUnavailable === undefined ? 'all at once' : `${rollout.maxUnavailable} at a time`;
      return { action: 're-install', why: `what differs is applied to its clusters, ${pace}` };
    },
  };
  const clusters: DependentKind<Cluster> = {
    watch: fleetClusters.watch,
    references: (cluster) => [kubeconfigReference(cluster, operatorNamespace) ?? []].flat(),
    effect: () => ({ action: 'none', why: 'the new credentials are used, and nothing is re-installed' }),
  };
  return [registrations, clusters];
}

function to(kind: SourceKind, namespace: string, name: string, route: string): Reference {
  return { source: { kind, namespace, name }, optional: false, live: false, route };
}
