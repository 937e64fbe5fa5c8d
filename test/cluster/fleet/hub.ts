import { installationName, installations } from '../../../src/controllers/fleet/pairs.ts';
import { fleetClusters, fleetRegistrations } from '../../../src/controllers/fleet/schema.ts';
import { findCondition } from '../../../src/engine/conditions.ts';
import { deployments } from '../../../src/kube/resources.ts';
import type { TestCluster } from '../../support/cluster.ts';

export const EXPORTED = { 'knockon.dev/export': 'true' };

export function kubeconfigOf({ access, ca }: TestCluster, server = access.server, user = { token: access.token }) {
  return JSON.stringify({
    'current-context': 'it',
    contexts: [{ name: 'it', context: { cluster: 'it', user: 'it' } }],
    clusters: [{ name: 'it', cluster: { server: server.origin, 'certificate-authority-data': btoa(ca) } }],
    users: [{ name: 'it', user }],
  });
}

export const secret = (name, stringData, labels = EXPORTED) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, labels },
  stringData,
});

export const configMap = (name, data, namespace?) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: namespace ? { name, namespace } : { name },
  data,
});

export const namespaceOf = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });

export const deployment = (name, namespace, container = {}) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name, namespace },
  spec: {
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: { containers: [{ name, image: 'app', ...container }] } },
  },
});

/** A ConfigMap with one key for each object. */
export const manifests = (name, ...objects) =>
  configMap(name, Object.fromEntries(objects.map((object, index) => [`${index}.json`, JSON.stringify(object)])));

const ours = (kind) => (name, spec, labels?) => ({
  apiVersion: 'knockon.dev/v1alpha1',
  kind,
  metadata: { name, labels },
  spec,
});
export const fleetCluster = ours('FleetCluster');
export const registration = ours('FleetRegistration');

/** Stands in for the Deployment controller and the kubelets: a rollout ends at once, and fails if its image is `bad`. */
export async function finishRollouts({ client }: TestCluster, namespace: string): Promise<void> {
  for (const { metadata, spec, status: before } of await client.list(deployments, { namespace })) {
    if (before.observedGeneration === metadata.generation) continue;
    const available = spec.template.spec.containers[0].image === 'bad' ? 0 : 1;
    const status = {
      observedGeneration: metadata.generation,
      replicas: 1,
      updatedReplicas: 1,
      readyReplicas: available,
      availableReplicas: available,
      conditions: available ? [] : [{ type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' }],
    };
    await client.patch(deployments, metadata, { status }, { subresource: 'status' });
  }
}

/** Reads and writes on the cluster where the fleet controller runs, in `namespace`. */
export function hubOn(cluster: TestCluster, namespace: string) {
  const { client } = cluster;
  const getRegistration = (name) => client.get(fleetRegistrations.resource, { name });
  return {
    apply: (...objects) => cluster.apply(objects, namespace),
    registration: getRegistration,
    cluster: (name) => client.get(fleetClusters.resource, { name }),
    installation: (owner, name) => client.get(installations, { name: installationName(owner, name) }),
    installations: async (owner) =>
      (await client.list(installations)).filter(({ spec }) => spec.registrationRef.name === owner),
    /** Those that are not zero. */
    async counts(name) {
      const { total, ...counts } = (await getRegistration(name)).status.clusters ?? {};
      return Object.fromEntries(Object.entries(counts).filter(([, count]) => count > 0));
    },
    editRegistration: (name, spec) => client.patch(fleetRegistrations.resource, { name }, { spec }),
    editCluster: (name, patch) => client.patch(fleetClusters.resource, { name }, patch),
    deleteRegistration: (name) => client.delete(fleetRegistrations.resource, { name }),
    deleteCluster: (name) => client.delete(fleetClusters.resource, { name }),
  };
}

/** `Reason: message` of the Ready condition. */
export async function readyOf(reading) {
  const ready = findCondition((await reading) ?? {}, 'Ready');
  return `${ready?.reason}: ${ready?.message}`;
}
