// Cases with many pods. There is no controller manager, so the driver makes the pods, and they stay as they are.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { pods } from '../../src/kube/resources.ts';
import { writePodStatus } from '../../test/stand-ins/csi-driver.ts';
import { sharedData } from '../../test/support/programs.ts';
import { nextSecond, podsOf, reasonOf, standInApp } from '../../test/support/stand-in-app.ts';
import { until } from '../../test/support/wait.ts';
import { configMap, uses } from '../../test/support/workloads.ts';
import { inParallel, range } from '../rig.ts';
import { openSite, PATIENCE } from './site.ts';

/** With these, a pod is about 9 KB. */
const env = range(50).map((n) => ({ name: `SETTING_${n}`, value: 'x'.repeat(50) }));
/** No period at which pods are polled is longer. */
const WINDOW_SECONDS = 30;

async function siteWithPods(
  cluster,
  binary: string,
  onChange: string,
  workloads: number,
  replicas: number,
  { pod = {}, args = [] } = {},
) {
  const spec = { replicas, updateStrategy: { type: 'OnDelete' } };
  const sets = range(workloads).map((n) =>
    standInApp(`app-${n}`, onChange, { kind: 'StatefulSet', source: 'shared', container: { env }, pod, spec }),
  );
  const site = await openSite(cluster, binary, [configMap('shared'), ...sets], { args });
  const { namespace } = site.play;
  await cluster.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } }, namespace);
  const members = site.names.flatMap((name) =>
    range(replicas).map((ordinal) => ({ set: site.play.get(name), ordinal })),
  );
  await inParallel(members, 8, async ({ set, ordinal }) => {
    const [{ name, uid }, { template }] = [set.metadata, set.spec];
    const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name, uid, controller: true }];
    const metadata = { namespace, name: `${name}-${ordinal}`, labels: template.metadata.labels, ownerReferences };
    await cluster.client.create(pods, {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata,
      spec: { ...template.spec, nodeName: 'node' },
    });
    const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
    await cluster.client.patch(pods, metadata, { status }, { subresource: 'status' });
  });
  await nextSecond();
  return site;
}

export async function refresh(cluster, binary: string, replicas: number) {
  const { play, operator, change } = await siteWithPods(cluster, binary, 'refresh', 1, replicas);
  return async () => {
    const [bytes, last] = [operator.proxy.bytesRead, play.record('app-0').delivery?.finishedAt ?? 0];
    await change('shared');
    await until(() => play.record('app-0').delivery?.finishedAt > last, PATIENCE);
    await operator.idle();
    return { megabytes: (operator.proxy.bytesRead - bytes) / 1e6 };
  };
}

export async function blockedEviction(cluster, binary: string, replicas: number) {
  const { play, operator, change } = await siteWithPods(cluster, binary, 'evict', 1, replicas);
  const spec = { maxUnavailable: 1, selector: { matchLabels: { app: 'app-0' } } };
  await play.apply({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: 'app' }, spec });
  await change('shared');
  await until(() => reasonOf(play, 'app-0') === 'DisruptionBudget', PATIENCE);
  return async () => ({ megabytes: (60 * (await rateOf(() => operator.proxy.bytesRead))) / 1e6 });
}

export async function staleAtRest(cluster, binary: string, count: number) {
  const { play, operator, names, change } = await siteWithPods(cluster, binary, 'restart', count, 2);
  await change('shared');
  await until(() => names.every((name) => reasonOf(play, name) === 'OnDelete'), PATIENCE);
  await operator.idle();
  const lists = () =>
    operator.proxy.requests.filter(({ query, status }) => query.has('limit') && status === 200).length;
  return async () => ({ lists: await rateOf(lists) });
}

async function siteOnClass(cluster, binary: string, workloads: number, replicas: number) {
  const crds = sharedData('csi');
  for (const file of readdirSync(crds).filter((name) => name.endsWith('.yaml')))
    await cluster.apply(readFileSync(join(crds, file), 'utf8'));
  const csi = { driver: 'secrets-store.csi.k8s.io', volumeAttributes: { secretProviderClass: 'vault' } };
  const options = { pod: uses.volume({ csi }).pod, args: ['--enable-csi-integration'] };
  return siteWithPods(cluster, binary, 'refresh', workloads, replicas, options);
}

export async function newPodOnClass(cluster, binary: string, workloads: number) {
  const { play, operator, names } = await siteOnClass(cluster, binary, workloads, 1);
  const firstPods = (await Promise.all(names.map((name) => podsOf(play, name)))).flat();
  for (const pod of firstPods) await writePodStatus(cluster, pod, { db: 'v1' });
  await until(() => names.every((name) => play.record(name).classes?.['secretproviderclass/vault'].length), PATIENCE);
  await operator.idle();
  const lists = () =>
    operator.proxy.requests.filter(({ query, status }) => query.has('limit') && status === 200).length;
  let ordinal = 0;
  return async () => {
    const before = lists();
    const { namespace, labels, ownerReferences } = firstPods[0].metadata;
    const metadata = { namespace, name: `app-0-${++ordinal}`, labels, ownerReferences };
    const pod = await cluster.client.create(pods, { apiVersion: 'v1', kind: 'Pod', metadata, spec: firstPods[0].spec });
    await writePodStatus(cluster, pod, { db: 'v1' });
    await until(() => lists() > before, PATIENCE);
    await operator.idle();
    return { lists: lists() - before };
  };
}

/** A new version in the secret store reaches the pods one after another, as the CSI driver rotates each. */
export async function rotation(cluster, binary: string, replicas: number) {
  const { play, operator, cpu } = await siteOnClass(cluster, binary, 1, replicas);
  const all = await podsOf(play, 'app-0');
  let version = 0;
  const rotateAll = async () => {
    version++;
    for (const pod of all) await writePodStatus(cluster, pod, { db: `v${version}` });
  };
  await rotateAll();
  await until(() => play.record('app-0').classes?.['secretproviderclass/vault'].length > 0, PATIENCE);
  await operator.idle();
  return async () => {
    await nextSecond();
    const before = {
      bytes: operator.proxy.bytesRead,
      cpu: cpu(),
      last: play.record('app-0').delivery?.finishedAt ?? 0,
    };
    await rotateAll();
    await until(() => play.record('app-0').delivery?.finishedAt > before.last, PATIENCE);
    await operator.idle();
    return { megabytes: (operator.proxy.bytesRead - before.bytes) / 1e6, cpu: (cpu() - before.cpu) / replicas };
  };
}

/** How much it grows in a second. */
async function rateOf(count: () => number): Promise<number> {
  const before = count();
  await delay(WINDOW_SECONDS * 1000);
  return (count() - before) / WINDOW_SECONDS;
}
