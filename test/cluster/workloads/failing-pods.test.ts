// What knockon says is checked against what the pods hold, and its advice is followed.
import { afterAll, describe, test } from 'vitest';
import { jobs, pods } from '../../../src/kube/resources.ts';
import { Kubelet } from '../../stand-ins/kubelet.ts';
import { startCluster } from '../../support/cluster.ts';
import {
  BY_HTTP,
  holding,
  nextSecond,
  openPlayground,
  podsOf,
  reaches,
  standInApp,
} from '../../support/stand-in-app.ts';
import { until } from '../../support/wait.ts';
import { configMap, secret, uses } from '../../support/workloads.ts';

const cluster = await startCluster({ controllerManager: true });
const kubelet = new Kubelet(cluster);
afterAll(() => cluster.stop());

const open = (options?) => openPlayground(cluster, kubelet, options);
const old = (name = 'web') => configMap(name, { value: 'old' });
const two = { spec: { replicas: 2 } };
const answers = new Map();
kubelet.answer = ({ metadata }) => answers.get(metadata.namespace);

describe.concurrent('pods that fail', () => {
  test.for(['restart', 'evict'])('in a %s are named, and the fix gets through', async (mode, { expect }) => {
    const { play, operator, start, statusOf } = await open();
    await start(old(), standInApp('web', mode, two));
    await play.setKeys('web', { value: 'bad' });
    expect(await reaches(play, 'web', 'RolloutFailed')).toMatch(
      /^Pod web-\S+ failed after .*: container app exited with code 1 \(Error\)/,
    );
    expect(await statusOf('deploy/web')).toMatchObject({ state: 'Stale', reason: 'RolloutFailed' });
    await expect.poll(() => operator.metric('knockon_dependents', { state: 'Stale' })).toBe(1);

    await play.setKeys('web', { value: 'new' });
    await holding(play, 'web', 'new');
    await reaches(play, 'web', 'Current');
  });

  test('on a config that the app had rejected are not Current, though they are new', async ({ expect }) => {
    const { play, start, knockon, kubectl } = await open();
    await start(old(), standInApp('web', BY_HTTP, two));
    await play.setKeys('web', { value: 'bad' });
    await reaches(play, 'web', 'ConfigRejected');
    await kubectl('delete', 'pods', '--all');
    await until(() => play.condition('web')?.message.includes('exited with code 1'));
    expect((await knockon('status', '--wait', '--timeout=1s')).code).toBe(1);
  });

  test('just after a refresh has finished take Current away again', async ({ expect }) => {
    const { play, start, kubectl, knockon } = await open();
    await start(old(), standInApp('web', 'refresh'));
    await play.setKeys('web', { value: 'bad' });
    await until(() => play.record('web').delivery?.finishedAt);
    expect((await knockon('why', 'deploy/web')).stdout).toContain('cannot tell whether the app has read them');
    await kubectl('delete', 'pods', '--all');
    await reaches(play, 'web', 'PodFailing');
  });

  test("a StatefulSet's unready pod is replaced once the source is fixed", async () => {
    const { play, start } = await open();
    await start(old(), standInApp('web', 'restart', { kind: 'StatefulSet', ...two }));
    await play.setKeys('web', { value: 'unready' });
    await until(async () => (await podsOf(play, 'web')).some(({ status }) => status.message?.includes('unready')));
    await nextSecond();
    await play.setKeys('web', { value: 'new' });
    await holding(play, 'web', 'new');
    await reaches(play, 'web', 'Current');
  });

  test('hold the others on the source by name, until the printed command releases them', async ({ expect }) => {
    const { play, start, knockon } = await open({ args: ['--max-concurrent-rollouts=1'] });
    await start(
      old('shared'),
      standInApp('first', 'restart', { source: 'shared' }),
      standInApp('second', 'restart', { source: 'shared', settings: { 'quiet-period': '1h' } }),
    );
    await play.setKeys('shared', { value: 'bad' });
    await reaches(play, 'first', 'RolloutFailed');
    await play.patch('second', { metadata: { annotations: { 'knockon.dev/quiet-period': null } } });
    const message = await reaches(play, 'second', 'OtherRolloutFailed');
    expect(message).toContain('the rollout of deployment/first failed');

    const { stdout } = await knockon(.../"knockon (.*) -n \S+"/.exec(message)[1].split(' '));
    expect(stdout).toMatch(/Resuming releases:[^]*second/);
    await expect.poll(() => play.restarts('second')).toBe(1);
  });
});

describe.concurrent('what is owed', () => {
  test('after an undo is nothing, once the source is what the pods hold', async ({ expect }) => {
    const { play, start, kubectl } = await open();
    await start(old(), standInApp('web', 'restart', two));
    const before = (await podsOf(play, 'web')).map(({ metadata }) => metadata.uid);
    await play.setKeys('web', { value: 'bad' });
    await reaches(play, 'web', 'RolloutFailed');
    await kubectl('rollout', 'undo', 'deploy/web');
    await reaches(play, 'web', 'TakenBack');
    await play.setKeys('web', { value: 'old' });
    await reaches(play, 'web', 'Current');
    expect((await holding(play, 'web', 'old')).map(({ metadata }) => metadata.uid)).toEqual(before);
  });

  test('includes a pod that started on an edit that was reverted during a wait', async ({ expect }) => {
    const { play, operator, start, knockon } = await open();
    await start(old(), old('other'), standInApp('web', 'restart', { ...uses.all('other'), ...two }));
    await knockon('pause');
    await play.setKeys('other', { value: 'edit' });
    await reaches(play, 'web', 'Paused');
    await play.setKeys('web', { value: 'edit' });
    await until(() => play.record('web').pending.causes.length === 2);
    await play.setKeys('other', { value: 'old' });
    await nextSecond();
    await cluster.client.delete(pods, (await podsOf(play, 'web'))[0].metadata);
    await until(async () => (await podsOf(play, 'web')).some(({ status }) => status.message?.includes('edit')));
    await nextSecond();
    await play.setKeys('web', { value: 'old' });
    await until(() => play.record('web').pending.history['configmap/web'].length === 2);
    await operator.restart();
    await knockon('resume');
    await holding(play, 'web', 'old old');
    expect(play.restarts('web')).toBe(1);
  });

  test('to an OnDelete set is delivered when evict is added, as its message advises', async ({ expect }) => {
    const { play, start } = await open();
    const spec = { replicas: 2, updateStrategy: { type: 'OnDelete' } };
    await start(old(), standInApp('web', 'restart', { kind: 'StatefulSet', spec }));
    await play.setKeys('web', { value: 'new' });
    expect(await reaches(play, 'web', 'OnDelete')).toContain('on-change: evict');
    await play.patch('web', { metadata: { annotations: { 'knockon.dev/on-change': 'evict' } } });
    await holding(play, 'web', 'new');
    await reaches(play, 'web', 'Current');
  });
});

describe.concurrent("the app's answer", () => {
  test('401 is Blocked, and does not hold back a rotated Secret', async ({ expect }) => {
    const { play, start, statusOf } = await open();
    answers.set(play.namespace, 401);
    await start(old(), secret('db', { password: 'old' }), standInApp('web', BY_HTTP, uses.secret('db')));
    await play.setKeys('web', { value: 'new' });
    expect(await reaches(play, 'web', 'ReloadRefused')).toContain('HTTP 401');
    expect((await statusOf('deploy/web')).state).toBe('Blocked');
    await play.setSecret('db', { password: 'new' });
    await holding(play, 'web', 'new new');
    await reaches(play, 'web', 'Current');
  });

  test('to a signal is not known, and knockon says so', async ({ expect }) => {
    const { play, start, knockon } = await open();
    await start(old(), standInApp('web', 'signal:SIGHUP'));
    await play.setKeys('web', { value: 'bad' });
    await until(() => play.record('web').delivery?.finishedAt);
    expect((await knockon('why', 'deploy/web')).stdout).toContain('cannot tell whether the app reloaded');
  });

  test('cannot be had without the right to exec, which is Blocked', async ({ expect }) => {
    const { play, operator, start } = await open({
      rules: (all) => all.filter(({ feature }) => feature !== 'signals'),
    });
    operator.proxy.exec = undefined;
    await start(old(), standInApp('web', 'signal:SIGHUP'));
    await play.setKeys('web', { value: 'new' });
    expect(await reaches(play, 'web', 'ReloadRefused')).toContain('allowSignals');
  });
});

test.concurrent("a Job's copy waits for a run that is going, and outlives the original's TTL", async ({ expect }) => {
  const { play } = await open();
  const { namespace } = play;
  await play.count(jobs);
  const { metadata, spec } = standInApp('web', 'restart', { pod: { restartPolicy: 'Never' } });
  const job = { apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { template: spec.template } };
  job.spec.ttlSecondsAfterFinished = 5;
  await play.apply(old(), job);
  const running = () => until(async () => (await podsOf(play, 'web')).find(({ status }) => status.phase === 'Running'));
  const first = await running();
  await until(() => play.hasRecorded('web', 'configmap/web'));

  await play.setKeys('web', { value: 'new' });
  await reaches(play, 'web', 'EarlierDelivery');
  expect(await cluster.client.list(jobs, { namespace })).toHaveLength(1);
  await kubelet.finish(first, 'Succeeded');
  await until(async () => !(await cluster.client.get(jobs, { namespace, name: 'web' })));
  await until(async () => !(await cluster.client.get(pods, first.metadata)));
  expect((await running()).status.message).toBe('["new"]');
});

describe.concurrent('a reload call with a login', () => {
  const requestsIn = ({ namespace }) =>
    new Set(
      kubelet.requests
        .filter((each) => each.startsWith(`${namespace} `))
        .map((each) => each.slice(namespace.length + 1)),
    );
  const mounting = uses.volume({
    projected: { sources: [{ configMap: { name: 'web' } }, { secret: { name: 'admin' } }] },
  });

  test.for([
    [{ 'reload-token': 'secret/admin:key' }, 'Bearer s3cret'],
    [{ 'reload-user': 'ops', 'reload-password': 'secret/admin:key' }, `Basic ${btoa('ops:s3cret')}`],
  ])('sends %j, and a change to that key restarts', async ([settings, header], { expect }) => {
    const { play, operator, start } = await open();
    await start(
      old(),
      secret('admin', { key: 's3cret\n' }),
      standInApp('web', `PUT ${BY_HTTP}`, { settings, ...mounting }),
    );
    await play.setKeys('web', { value: 'new' });
    await until(() => play.record('web').delivery?.finishedAt);
    expect([requestsIn(play), play.restarts('web')]).toEqual([new Set([`PUT ${header}`]), 0]);
    await play.setSecret('admin', { key: 'other' });
    expect((await play.event('web', 'Restarted')).note).toContain('login of the reload call');
    expect(operator.log).not.toContain('s3cret');
  });

  test('never sends a Secret that only "also" names', async ({ expect }) => {
    const { play, start } = await open();
    const settings = { 'reload-token': 'secret/admin:key', also: 'secret/admin' };
    await start(old(), secret('admin', { key: 's3cret' }), standInApp('web', BY_HTTP, { settings }));
    await play.setKeys('web', { value: 'new' });
    expect(await reaches(play, 'web', 'ReloadRefused')).toContain(
      'the pod does not use the key "key" of secret/admin itself',
    );
    expect(requestsIn(play).size).toBe(0);
  });
});
