import { configMaps, deployments } from '../../src/kube/resources.ts';
import { addWebhook, copyReadBy, pinningOptions } from '../../test/support/pinning.ts';
import { until } from '../../test/support/wait.ts';
import { createPodOf, createReplicaSet } from '../played-controllers.ts';
import { median, report } from '../report.ts';
import { nameOf, range, startRig } from '../rig.ts';

const [WORKLOADS, PODS] = [1000, 200];

/** Memory with pinning off and on, and what the webhook adds to the creation of a pod whose copies exist. */
export async function run(): Promise<void> {
  const rig = await startRig();
  const { cluster } = rig;
  const { client } = cluster;
  try {
    await rig.addWorkloads(range(WORKLOADS));
    await rig.startOperator();
    await rig.calm();
    const withoutPinning = rig.usage().peakMegabytes;
    await rig.stopOperator();

    const sets = [];
    for (const index of range(WORKLOADS)) {
      const deployment = await client.patch(deployments, nameOf(index), {
        metadata: { annotations: { 'knockon.dev/pin': 'configmaps' } },
      });
      sets.push(await createReplicaSet(client, deployment));
    }
    const timePods = async (isPinned) => {
      const times = [];
      for (const set of sets.slice(0, PODS)) {
        const startedAt = performance.now();
        const pod = await createPodOf(client, set);
        times.push(performance.now() - startedAt);
        if ((copyReadBy(pod) !== undefined) !== isPinned)
          throw new Error(`pinning should be ${isPinned} for ${pod.metadata.name}`);
      }
      return median(times);
    };
    await timePods(false);
    const direct = await timePods(false);

    const { address, args } = await pinningOptions('configmaps');
    await addWebhook(cluster, 'knockon', address, ...range(100).map((index) => nameOf(index).namespace));
    await rig.startOperator({ args });
    const labels = { matchExpressions: [{ key: 'knockon.dev/copy-for', operator: 'Exists' }] };
    await until(async () => (await client.list(configMaps, { labels })).length >= WORKLOADS, {
      interval: 3000,
      timeout: 600_000,
    });
    await rig.calm();
    await timePods(true);
    const pinned = await timePods(true);

    report([
      ['Median creation of a pod, with no webhook (ms)', direct],
      ['What the webhook adds (ms)', pinned - direct, 10],
      ['Peak resident memory with pinning off (MB)', withoutPinning],
      ['What pinning all 1,000 workloads adds (MB)', rig.usage().peakMegabytes - withoutPinning, 15],
    ]);
  } finally {
    await rig.stop();
  }
}
