import { VERSION_LABEL } from '../../../src/controllers/providers/release.ts';
import { providerKinds } from '../../../src/controllers/providers/schema.ts';
import { deployments } from '../../../src/kube/resources.ts';
import type { TestCluster } from '../../support/cluster.ts';

export const resourceOf = (kind: string) => providerKinds.find(({ resource }) => resource.kind === kind).resource;

/** Lists every minor version of 1.x. Those before `firstCurrent` follow the older contract. */
export function metadata(firstCurrent = 0): string {
  const releaseSeries = Array.from({ length: 20 }, (_, minor) => {
    return { major: 1, minor, contract: minor < firstCurrent ? 'v1beta1' : 'v1beta2' };
  });
  return JSON.stringify({ apiVersion: 'clusterctl.cluster.x-k8s.io/v1alpha3', releaseSeries });
}

/** The components of a provider that has one of each thing that matters. */
export function components(name: string, version: string, extra = ''): string {
  return `
apiVersion: v1
kind: Namespace
metadata: { name: shipped }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: things.${name}.example.com }
spec:
  group: ${name}.example.com
  scope: Namespaced
  names: { kind: Thing, plural: things }
  versions: [{ name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }]
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: { service: { name: ${name}, namespace: shipped } }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: ${name} }
aggregationRule: { clusterRoleSelectors: [{ matchLabels: { aggregate-to: ${name} } }] }
rules: []
---
apiVersion: v1
kind: Secret
metadata: { name: ${name}-credentials, namespace: shipped }
stringData:
  password: "\${PASSWORD:=none}"
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: ${name}, namespace: shipped }
spec:
  replicas: 1
  selector: { matchLabels: { app: ${name} } }
  template:
    metadata: { labels: { app: ${name} } }
    spec:
      containers:
        - name: manager
          image: example.com/${name}:${version}
          args:
            - --feature-gates=MachinePool=\${EXP_MACHINE_POOL:=true}
---
${extra}`;
}

export function releaseConfigMap(name: string, version: string, extra = '') {
  return {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: `${name}-${version}`, labels: { release: name, [VERSION_LABEL]: version } },
    data: { metadata: metadata(), components: components(name, version, extra) },
  };
}

export function provider(kind: string, name: string, spec: object = {}) {
  const fetchConfig = { selector: { matchLabels: { release: name } } };
  return { apiVersion: 'knockon.dev/v1alpha1', kind, metadata: { name }, spec: { fetchConfig, ...spec } };
}

/** No pod runs here, so this says of each Deployment what its controller would. */
export async function rollOut({ client }: TestCluster, namespace: string, only?: string): Promise<void> {
  for (const { metadata, spec, status } of await client.list(deployments, { namespace })) {
    if (status.observedGeneration === metadata.generation || (only && metadata.name !== only)) continue;
    const { replicas } = spec;
    const counts = { replicas, updatedReplicas: replicas, readyReplicas: replicas, availableReplicas: replicas };
    const patch = { status: { observedGeneration: metadata.generation, ...counts } };
    await client.patch(deployments, metadata, patch, { subresource: 'status' });
  }
}

export function conditionOf(object, type = 'Ready') {
  return object.status.conditions?.find(
    (each) => each.type === type && each.observedGeneration === object.metadata.generation,
  );
}
