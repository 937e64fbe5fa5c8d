import { afterAll, describe, test } from 'vitest';
import { pods, secrets } from '../../../src/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { findProgram } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { configMap, Playground, uses, workload } from '../../support/workloads.ts';

const hasControllers = (await findProgram('kube-controller-manager')) && (await findProgram('kubectl'));

// Kubernetes' own controllers make the revisions and the pods here. No pod runs, so the old ones stay.
describe.concurrent.skipIf(!hasControllers)("with Kubernetes' own controllers", async () => {
  if (!hasControllers) return;
  const cluster = await startCluster({ controllerManager: true });
  afterAll(() => cluster.stop());
  await cluster.apply({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'node' } });

  async function open(parts) {
    const play = await Playground.open(cluster);
    const operator = await startOperator(cluster, { namespaces: [play.namespace], args: ['--quiet-period=100ms'] });
    const pod = { tolerations: [{ operator: 'Exists' }] };
    await play.adopt(configMap('app', { a: '1' }), workload('web', { ...uses.all('app'), pod, ...parts }));
    const ownPods = () =>
      cluster.client.list(pods, { namespace: play.namespace, labels: { matchLabels: { app: 'web' } } });
    await until(async () => (await ownPods()).length > 0);
    const observed = () =>
      until(() => play.get('web').status.observedGeneration === play.get('web').metadata.generation);
    const kubectl = (...args) => cluster.kubectl('-n', play.namespace, ...args);
    return { play, operator, ownPods, observed, kubectl };
  }

  test.for([
    ['Deployment', 'running'],
    ['StatefulSet', 'running'],
    ['DaemonSet', 'running'],
    ['Deployment', 'down'],
    ['StatefulSet', 'down'],
  ])(
    'an undone delivery to a %s is not repeated until the source changes again, with knockon %s',
    async ([kind, knockon], { expect }) => {
      const { play, operator, observed, kubectl } = await open({ kind });
      await observed();
      await play.setKeys('app', { a: '2' });
      await until(() => play.rollouts('web') === 1);
      await observed();
      if (knockon === 'down') await operator.stop();
      await kubectl('rollout', 'undo', `${kind}/web`);
      if (knockon === 'down') await operator.start();
      // A DaemonSet replaces an unready pod at once, so after the undo it may have no pod that lacks the change.
      await until(() => kind === 'DaemonSet' || play.record('web').delivery?.phase === 'Undone');
      await until(() => play.record('web').fingerprint === undefined);
      await operator.restart();
      await play.settle();
      expect([play.rollouts('web'), play.fingerprint('web')]).toEqual([2, undefined]);
      if (kind === 'Deployment')
        expect(await play.event('web', 'TakenBack')).toMatchObject({
          type: 'Warning',
          note: expect.stringContaining('on-change: evict'),
        });

      await play.setKeys('app', { a: '3' });
      await expect.poll(() => play.rollouts('web')).toBe(3);
    },
  );

  test('a record that kubectl replace wiped is restored, with the change that it was owed', async ({ expect }) => {
    // The replacement wipes this quiet period too.
    const { play, observed } = await open({
      annotations: { 'knockon.dev/on-change': 'restart', 'knockon.dev/quiet-period': '1h' },
    });
    const { spec } = play.get('web');
    await play.setKeys('app', { a: '2' });
    await until(() => play.record('web').pending);
    // kubectl fails if anyone writes between its read and its write.
    await observed();
    await until(() => play.get('web').status.replicas === 1);
    await cluster.run(
      await findProgram('kubectl'),
      ['-n', play.namespace, 'replace', '-f', '-'],
      JSON.stringify({ ...workload('web'), spec }),
    );
    await expect.poll(() => play.rollouts('web')).toBe(1);
  });

  test.for([
    ['config', 'image', 1],
    ['image', 'config', 2],
  ])(
    'while knockon is down the %s changes and then the %s: %i rollouts',
    async ([first, second, rollouts], { expect }) => {
      const { play, operator, ownPods } = await open({});
      await operator.stop();
      const change = {
        config: () => play.setKeys('app', { a: '2' }),
        image: () => play.setImage('web', 'app:2').then(() => until(async () => (await ownPods()).length === 2)),
      };
      await change[first]();
      // Creation times are whole seconds.
      const thisSecond = Math.floor(Date.now() / 1000);
      await until(() => Math.floor(Date.now() / 1000) > thisSecond);
      await change[second]();
      await operator.start();
      await play.settle();
      expect(play.rollouts('web')).toBe(rollouts);
    },
  );

  test.for([
    ['RolloutPaused', { spec: {} }, { paused: true }],
    ['OnDelete', { kind: 'StatefulSet' }, { updateStrategy: { type: 'OnDelete', rollingUpdate: null } }],
    ['RolloutFailed', {}, { progressDeadlineSeconds: 1 }],
  ])('a delivery that pods do not get is reported as stale: %s', async ([reason, parts, spec], { expect }) => {
    const { play, operator } = await open(parts);
    await play.patch('web', { spec });
    await play.setKeys('app', { a: '2' });
    expect(await play.event('web', reason)).toMatchObject({
      type: 'Warning',
      note: expect.stringContaining('configmap/app (key a)'),
    });
    await expect.poll(() => operator.metric('knockon_dependents', { state: 'Stale', reason })).toBe(1);
  });

  test('a partition is reported as stale', async ({ expect }) => {
    const { play, ownPods } = await open({
      kind: 'StatefulSet',
      spec: { updateStrategy: { rollingUpdate: { partition: 1 } } },
    });
    const [{ metadata }] = await ownPods();
    await cluster.client.patch(
      pods,
      metadata,
      { status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] } },
      { subresource: 'status' },
    );
    await play.setKeys('app', { a: '2' });
    expect((await play.event('web', 'Partitioned')).type).toBe('Warning');
  });

  test.for([
    ['no pod', 0],
    ['a pod', 1],
  ])(
    'a change that is reverted during a wait in which %s was made gives %i rollouts',
    async ([, rollouts], { expect }) => {
      const annotations = { 'knockon.dev/on-change': 'restart', 'knockon.dev/window': '0 0 29 2 * 1m' };
      const { play, ownPods } = await open({ annotations });
      const createdAt = Date.parse((await ownPods())[0].metadata.creationTimestamp);
      await until(() => Date.now() > createdAt + 1000);
      await play.setKeys('app', { a: '2' });
      await play.event('web', 'Window');
      if (rollouts > 0)
        await play
          .patch('web', { spec: { replicas: 2 } })
          .then(() => until(async () => (await ownPods()).length === 2));
      await play.setKeys('app', { a: '1' });
      await play.settle();
      await play.patch('web', { metadata: { annotations: { 'knockon.dev/window': null } } });
      await until(() => !play.record('web').pending);
      expect(play.rollouts('web')).toBe(rollouts);
    },
  );

  test.for([
    ['http://:8080/reload', { hostNetwork: true }, 'A hostNetwork pod is never called'],
    ['signal:SIGHUP', { shareProcessNamespace: true }, 'PID 1 is not the app'],
  ])('%s is refused on a pod with %j, which stays untouched', async ([onChange, spec, why], { expect }) => {
    const { container, pod } = uses.volume({ configMap: { name: 'app' } });
    const annotations = { 'knockon.dev/on-change': onChange };
    const { play, operator } = await open({ annotations, container, pod: { ...pod, ...spec } });
    await play.setKeys('app', { a: '2' });
    expect(await play.event('web', 'ReloadRefused')).toMatchObject({
      type: 'Warning',
      note: expect.stringContaining(why),
    });
    expect([play.rollouts('web'), operator.writes.filter(({ path }) => path.includes('/pods/'))]).toEqual([0, []]);
  });

  test('a delivery that is owed stays owed when the key is lost', async ({ expect }) => {
    const { play, operator } = await open({
      annotations: { 'knockon.dev/on-change': 'restart', 'knockon.dev/window': '0 0 29 2 * 1m' },
    });
    await play.setKeys('app', { a: '2' });
    await play.event('web', 'Window');
    const { key } = play.record('web');
    await operator.stop();
    await cluster.client.delete(secrets, { namespace: operator.namespace, name: 'knockon-key' });
    await operator.start();
    await until(() => play.record('web').key !== key);
    await play.patch('web', { metadata: { annotations: { 'knockon.dev/window': null } } });
    await expect.poll(() => play.rollouts('web')).toBe(1);
  });
});
