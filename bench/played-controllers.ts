// The benchmarks run no controller manager and no kubelet, so the driver plays their parts.
import { setTimeout as delay } from 'node:timers/promises';
import { deployments, pods, replicaSets } from '../src/kube/resources.ts';

const ownedBy = (kind: string, { metadata: { name, uid } }) => [
  { apiVersion: 'apps/v1', kind, name, uid, controller: true },
];

/** The ReplicaSet of a Deployment's present template. */
export function createReplicaSet(client, deployment, name: string = deployment.metadata.name) {
  const { selector, template } = deployment.spec;
  const metadata = {
    name,
    namespace: deployment.metadata.namespace,
    labels: selector.matchLabels,
    ownerReferences: ownedBy('Deployment', deployment),
  };
  const spec = { selector, template };
  return client.create(replicaSets, { apiVersion: 'apps/v1', kind: 'ReplicaSet', metadata, spec });
}

export function createPodOf(client, set) {
  const { template } = set.spec;
  const { namespace } = set.metadata;
  const metadata = {
    ...template.metadata,
    generateName: 'pod-',
    namespace,
    ownerReferences: ownedBy('ReplicaSet', set),
  };
  return client.create(pods, { apiVersion: 'v1', kind: 'Pod', metadata, spec: template.spec });
}

/** A real app takes longer, which costs an operator nothing more. */
const POD_STARTS_IN = 300;

/**
 * Rolls a Deployment of one replica out to its present template, with the writes that its controller and a kubelet
 * make. Returns the new pod.
 */
export async function playRollout(client, name, oldPod?) {
  const deployment = await client.get(deployments, name);
  const { generation } = deployment.metadata;
  const old = oldPod ? 1 : 0;
  const report = (replicas: number, updatedReplicas: number, ready: number, reason: string) => {
    const status = {
      observedGeneration: generation,
      replicas,
      updatedReplicas,
      readyReplicas: ready,
      availableReplicas: ready,
      conditions: [{ type: 'Progressing', status: 'True', reason }],
    };
    return client.patch(deployments, name, { status }, { subresource: 'status', metadataOnly: true });
  };
  const setStatus = (pod, status) => client.patch(pods, pod.metadata, { status }, { subresource: 'status' });

  const set = await createReplicaSet(client, deployment, `${name.name}-${generation}`);
  await report(old, 0, old, 'NewReplicaSetCreated');
  const pod = await createPodOf(client, set);
  await report(old + 1, 1, old, 'ReplicaSetUpdated');
  await setStatus(pod, { phase: 'Pending', conditions: [{ type: 'Ready', status: 'False' }] });
  await delay(POD_STARTS_IN);
  const now = new Date().toISOString().replace(/\.\d+/, '');
  await setStatus(pod, {
    phase: 'Running',
    conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: now }],
    containerStatuses: [
      {
        name: 'app',
        image: 'app:1',
        imageID: '',
        ready: true,
        restartCount: 0,
        state: { running: { startedAt: now } },
      },
    ],
  });
  if (oldPod) {
    await report(2, 1, 2, 'ReplicaSetUpdated');
    await client.delete(pods, oldPod.metadata);
    await client.delete(replicaSets, { ...name, name: oldPod.metadata.ownerReferences[0].name });
  }
  await report(1, 1, 1, 'NewReplicaSetAvailable');
  return pod;
}
