import { podStatuses } from '../../src/controllers/workloads/observe/csi/mounts.ts';
import { pods } from '../../src/kube/resources.ts';
import type { TestCluster } from '../support/cluster.ts';
import { keepSyncing } from './controllers.ts';
import type { Kubelet } from './kubelet.ts';

const classOf = ({ spec }) => spec.volumes?.find(({ csi }) => csi)?.csi.volumeAttributes.secretProviderClass;

/** Plays the Secrets Store CSI driver. A pod gets its status before it starts, and rotates only when the test says so. */
export class CsiDriver {
  /** By namespace: what the store gives just now, as versions by id. */
  readonly stores = new Map<string, () => Record<string, string>>();
  readonly #cluster: TestCluster;
  readonly #mounted = new Set<string>();

  constructor(cluster: TestCluster, kubelet: Kubelet) {
    this.#cluster = cluster;
    const isUnmounted = (pod) => classOf(pod) !== undefined && !this.#mounted.has(pod.metadata.uid);
    kubelet.holdsBack = isUnmounted;
    keepSyncing(cluster, async () => {
      for (const pod of (await cluster.client.list(pods)).filter(isUnmounted)) await this.fetch(pod);
    });
  }

  async fetch(pod): Promise<void> {
    await writePodStatus(this.#cluster, pod, this.stores.get(pod.metadata.namespace)());
    this.#mounted.add(pod.metadata.uid);
  }
}

/** The first mount, a takeover by a namesake, or a rotation: the driver writes the same object for each. */
export async function writePodStatus({ client }: TestCluster, pod, versions: Record<string, string>): Promise<void> {
  const { name, namespace, uid } = pod.metadata;
  const objects = Object.entries(versions).map(([id, version]) => ({ id, version: version || undefined }));
  await client.apply(podStatuses, {
    apiVersion: podStatuses.apiVersion,
    kind: podStatuses.kind,
    metadata: {
      namespace,
      name: `${name}-${namespace}-${classOf(pod)}`,
      ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name, uid }],
    },
    status: { podName: name, secretProviderClassName: classOf(pod), mounted: true, objects },
  });
}
