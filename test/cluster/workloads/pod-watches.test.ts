// Pods are followed by a watch while a delivery is open, and a watch that fails or lies changes no outcome.
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { PodFollower } from '../../../src/controllers/workloads/observe/pods/follower.ts';
import { PodWatches } from '../../../src/controllers/workloads/observe/pods/watches.ts';
import { systemClock } from '../../../src/kube/clock.ts';
import { pods } from '../../../src/kube/resources.ts';
import { Kubelet } from '../../stand-ins/kubelet.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import {
  countableApp,
  holding,
  nextSecond,
  openPlayground,
  podsOf,
  reaches,
  standInApp,
} from '../../support/stand-in-app.ts';
import { until } from '../../support/wait.ts';
import { configMap, Playground } from '../../support/workloads.ts';

const cluster = await startCluster({ controllerManager: true });
const kubelet = new Kubelet(cluster);
afterAll(() => cluster.stop());

const open = (options?) => openPlayground(cluster, kubelet, options);
const old = configMap('web', { value: 'old' });
const isOfPods = ({ path, method }) => method === 'GET' && path.endsWith('/pods');
const podLists = ({ proxy }) => proxy.requests.filter((each) => isOfPods(each) && !each.isWatch).length;
const podWatches = ({ proxy }) => proxy.openWatches.filter(isOfPods).map(({ path }) => path);
const onDelete = (replicas = 1) =>
  standInApp('web', 'restart', {
    kind: 'StatefulSet',
    spec: { replicas, podManagementPolicy: 'Parallel', updateStrategy: { type: 'OnDelete' } },
  });

describe.concurrent('in one namespace', () => {
  test('a refresh of many pods lists them a few times, and nudges each exactly twice', async ({ expect }) => {
    const { play, operator, start } = await open();
    await start(old, countableApp('web', 'refresh', 45));
    await play.setKeys('web', { value: 'new' });
    await until(() => play.record('web').delivery?.finishedAt);
    await holding(play, 'web', 'new');
    expect(operator.writes.filter(({ path }) => path.includes('/pods/'))).toHaveLength(90);
    expect(podLists(operator)).toBeLessThanOrEqual(4);
    await expect.poll(() => podWatches(operator)).toEqual([]);
  });

  test('a Stale workload is reconciled when a pod changes, with no list', async ({ expect }) => {
    const { play, operator, start } = await open();
    await start(old, onDelete(2));
    await play.setKeys('web', { value: 'new' });
    await reaches(play, 'web', 'OnDelete');
    await until(() => podWatches(operator).length === 1);
    await operator.idle();
    const [lists, passes] = [podLists(operator), await operator.metric('knockon_passes_total')];
    const [first] = await podsOf(play, 'web');
    await cluster.client.patch(pods, first.metadata, { metadata: { annotations: { touched: 'yes' } } });
    await expect.poll(() => operator.metric('knockon_passes_total')).toBeGreaterThan(passes);
    await operator.idle();
    expect(podLists(operator)).toBe(lists);

    await cluster.kubectl('-n', play.namespace, 'delete', 'pods', '--all');
    await reaches(play, 'web', 'Current');
    await expect.poll(() => podWatches(operator)).toEqual([]);
  });

  test.for([
    ['goes silent', { editLine: () => [] }],
    ['is too old', { respond: { status: 410 } }],
  ])('a watch that %s makes no false report', async ([, fault], { expect }) => {
    const { play, operator, start } = await open();
    operator.proxy.intercept = (request) => (isOfPods(request) && request.isWatch ? fault : undefined);
    await start(old, standInApp('web', 'restart', { spec: { replicas: 3 } }));
    await play.setKeys('web', { value: 'unready' });
    await until(() => operator.proxy.requests.some((request) => isOfPods(request) && request.isWatch));
    await nextSecond();
    await play.setKeys('web', { value: 'new' });
    await holding(play, 'web', 'new');
    await reaches(play, 'web', 'Current');
    expect((await play.events('web')).filter(({ type }) => type === 'Warning')).toEqual([]);
  });
});

test('deliveries in many namespaces share a watch of the cluster', async () => {
  const plays = await Promise.all(Array.from({ length: 13 }, () => Playground.open(cluster, { many: 'yes' })));
  const operator = await startOperator(cluster, { args: ['--quiet-period=0', '--namespace-selector=many=yes'] });
  const inEach = (work) => Promise.all(plays.map(work));
  await inEach(async (play) => {
    await play.adopt(old, onDelete());
    await holding(play, 'web', 'old');
  });
  await nextSecond();
  await inEach((play) => play.setKeys('web', { value: 'new' }));
  await inEach((play) => reaches(play, 'web', 'OnDelete'));
  await expect.poll(() => podWatches(operator).length).toBe(11);
  expect(podWatches(operator)).toContain('/api/v1/pods');

  await inEach(({ namespace }) => cluster.client.delete(pods, { namespace, name: 'web-0' }));
  await inEach((play) => reaches(play, 'web', 'Current'));
  await expect.poll(() => podWatches(operator)).toEqual([]);
});

test('a workload whose list is older than the shared watch is woken once, and then follows from a new list', async () => {
  const play = await Playground.open(cluster);
  const stopping = new AbortController();
  onTestFinished(() => stopping.abort());
  const watches = new PodWatches({
    client: cluster.client,
    clock: systemClock,
    log: console,
    stopping: stopping.signal,
    watchTimeout: 60_000,
  });
  const owner = (app) => ({ metadata: { namespace: play.namespace, uid: app }, selector: { matchLabels: { app } } });
  let wakes = 0;
  const [slow, quick] = [new PodFollower(watches, () => wakes++), new PodFollower(watches, () => undefined)];
  await slow.pods(owner('slow'));
  await play.apply(standInApp('quick', 'restart'));
  await until(async () => (await quick.pods(owner('quick'))).length === 1);
  quick.follow();

  // Every reconcile ends with this call, also one that had no need of the pods.
  for (let reconciles = 0; reconciles < 3; reconciles++) slow.follow();
  expect([wakes, slow.isFollowing]).toEqual([1, false]);
  await slow.pods(owner('slow'));
  slow.follow();
  expect([wakes, slow.isFollowing]).toEqual([1, true]);
});
