import type { Reference, SourceKind } from '../../sources/reference.ts';
import { type Cluster, fleetClusters, type RegistrationSpec } from './schema.ts';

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

function to(kind: SourceKind, namespace: string, name: string, route: string): Reference {
  return { source: { kind, namespace, name }, optional: false, live: false, route };
}
