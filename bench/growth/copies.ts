// The case with many pinned copies. It sets a site up, and gives a function that makes one run.
import { addWebhook, copyReadBy, pinningOptions } from '../../test/support/pinning.ts';
import { until } from '../../test/support/wait.ts';
import { configMap, optIn, workload } from '../../test/support/workloads.ts';
import { createPodOf, createReplicaSet } from '../played-controllers.ts';
import { range } from '../rig.ts';
import { openSite, PATIENCE } from './site.ts';

const [REVISIONS, PODS] = [10, 20];

/** One Deployment pins all the sources, and has a copy of each for ten revisions. A run creates pods of the last. */
export async function pinnedCopies(cluster, binary: string, count: number) {
  const sources = range(count).map((n) => configMap(`source-${n}`, { [`KEY_${n}`]: 'v' }));
  const app = workload('app', {
    annotations: { ...optIn, 'knockon.dev/pin': 'configmaps' },
    container: { envFrom: sources.map(({ metadata: { name } }) => ({ configMapRef: { name } })) },
    spec: { replicas: 0 },
  });
  const { address, args } = await pinningOptions('configmaps');
  const { play, operator, cpu } = await openSite(cluster, binary, [...sources, app], { args });
  await addWebhook(cluster, operator.namespace, address, play.namespace);

  const createPinnedPod = (set) => until(async () => copyReadBy(await createPodOf(cluster.client, set)), PATIENCE);
  let latest;
  for (const revision of range(REVISIONS)) {
    const image = `app:revision-${revision}`;
    await play.setImage('app', image);
    await until(() => play.get('app').spec.template.spec.containers[0].image === image);
    latest = await createReplicaSet(cluster.client, play.get('app'), `app-${revision}`);
    await createPinnedPod(latest);
  }
  await operator.idle();

  return async () => {
    const before = cpu();
    for (let made = 0; made < PODS; made++) await createPinnedPod(latest);
    await operator.idle();
    return { cpu: (cpu() - before) / PODS };
  };
}
