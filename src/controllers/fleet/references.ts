import type { Reference, SourceKind } from '../../sources/reference.ts';
import type { ChartSpec } from './charts/schema.ts';
import { type Cluster, fleetClusters, type RegistrationSpec } from './schema.ts';

/** Cluster API's key, then Gardener's. */
const KUBECONFIG_KEYS = ['value', 'kubeconfig'];

/** The sources of its content, in the order of the spec: manifests, variables, copies. */
export function registrationReferences(spec: RegistrationSpec, namespace: string): Reference[] {
  const { manifests = [], configSecret, copy = [] } = spec;
  return [
    ...manifests.flatMap(({ configMap = '', helm }, index) => {
      const route = `spec.manifests[${index}]`;
      return helm ? chartReferences(helm, namespace, `${route}.helm`) : to('ConfigMap', namespace, configMap, route);
    }),
    ...(configSecret ? [to('Secret', namespace, configSecret.name, 'spec.configSecret')] : []),
    ...copy.map(({ kind, name }, index) => to(kind, namespace, name, `spec.copy[${index}]`)),
  ];
}

/** These never leave the hub, and are read only for a download. */
export function pullSecretReferences({ manifests = [] }: RegistrationSpec, namespace: string): Reference[] {
  return manifests.flatMap(({ helm }, index) =>
    helm?.pullSecret
      ? { ...to('Secret', namespace, helm.pullSecret, `spec.manifests[${index}].helm.pullSecret`), live: true }
      : [],
  );
}

function chartReferences({ configMap, valuesFrom = [] }: ChartSpec, namespace: string, field: string): Reference[] {
  const values = valuesFrom.map(({ secret, configMap = '', key }, index) => {
    const keys = key === undefined ? undefined : [key];
    const source = to(secret ? 'Secret' : 'ConfigMap', namespace, secret ?? configMap, `${field}.valuesFrom[${index}]`);
    return { ...source, keys, requiredKeys: keys };
  });
  return [...(configMap ? [to('ConfigMap', namespace, configMap, `${field}.configMap`)] : []), ...values];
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
