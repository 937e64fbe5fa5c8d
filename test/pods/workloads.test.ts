import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, test } from 'vitest';
import { parse } from 'yaml';
import { configMaps, namespaces, pods, replicaSets } from '../../src/kube/resources.ts';
import { runWorkerPools, workerPools } from '../stand-ins/controllers.ts';
import { knockonCommand } from '../support/command.ts';
import { loadKnockonImage } from '../support/knockon-image.ts';
import { connectToNode } from '../support/node.ts';
import { root } from '../support/programs.ts';
import {
  app,
  ask,
  helm,
  installChart,
  leaderPod,
  loadAppImage,
  loadNginxImage,
  serving,
} from '../support/real-pods.ts';
import { podsOf, reaches } from '../support/stand-in-app.ts';
import { until } from '../support/wait.ts';
import { configMap, optIn, Playground, resources, uses } from '../support/workloads.ts';

const cluster = connectToNode();
loadKnockonImage();
loadAppImage('local/app:1');
loadAppImage('local/app:2');
loadAppImage('local/app:no-kill', { withKill: false });
await loadNginxImage();
await runWorkerPools(cluster);

const VALUES = ['replicas=2', 'allowSignals=true', 'quietPeriod=1s', 'extraArgs={--kubelet-refresh-period=6s}'];
const workerPool = parse(readFileSync(join(root, 'examples/kinds/worker-pool.yaml'), 'utf8'));
await installChart(cluster, 'knockon', ...VALUES, { workloadKinds: [workerPool] });
afterAll(async () => {
  await helm(cluster, 'uninstall', 'knockon', '-n', 'knockon', '--wait');
  await cluster.stop();
});

/** Starts the app on value `old`, in a namespace that goes when the test ends. */
async function start({ onTestFinished }, onChange, parts = {}, replicas = 1) {
  const play = await Playground.open(cluster);
  onTestFinished(() => cluster.client.delete(namespaces, { name: play.namespace }));
  if (!onChange) return { play };
  await play.adopt(
    configMap('app', { value: 'old' }),
    app('app', onChange, { ...parts, spec: { replicas, ...parts.spec } }),
  );
  const before = await serving(play, 'app', 'old', replicas);
  return { play, before, finished: () => until(() => play.record('app').delivery?.finishedAt) };
}
const identities = (all) => all.map(({ uid, restarts }) => [uid, restarts]).sort();

describe.concurrent('on real pods', () => {
  test.for([
    ['refresh', { container: { env: [{ name: 'WATCH', value: '1' }] } }, 0],
    ['http://:web/reload', {}, 2],
    ['signal:SIGHUP', {}, 2],
  ])('%s delivers the new value with no container restart', async ([onChange, parts, calls], context) => {
    const { play, before, finished } = await start(context, onChange, parts, 2);
    await play.setKeys('app', { value: 'new' });
    await finished();
    const after = await serving(play, 'app', 'new', 2);
    context.expect(identities(after)).toEqual(identities(before));
    await context.expect.poll(async () => (await ask(play, 'app')).map((each) => each.calls)).toEqual([calls, calls]);
    context.expect(play.rollouts('app')).toBe(0);
  });

  test('a reload that cannot reach the process becomes a restart, and says why', async (context) => {
    const { play, finished } = await start(context, 'http://:8080/reload', {
      mount: { mountPath: '/config/value', subPath: 'value' },
    });
    await play.setKeys('app', { value: 'new' });
    await serving(play, 'app', 'new');
    await finished();
    context
      .expect((await play.event('app', 'Restarted')).note)
      .toContain('a reload cannot change the subPath of volume config');
    const { code, stdout } = await knockonCommand(cluster, ['status', '--wait', '-n', play.namespace]);
    context.expect([code, stdout]).toEqual([0, context.expect.stringMatching(/deployment\/app +Current/)]);
  });

  test('a config that the first pod rejects reaches no other and restarts none, and its fix goes through', async (context) => {
    const { play, before } = await start(context, 'http://:8080/reload', {}, 3);
    // A first pod whose kubelet is slow accepts its old files, so the reload is held until all have the bad ones.
    const setQuietPeriod = (value) =>
      play.patch('app', { metadata: { annotations: { 'knockon.dev/quiet-period': value } } });
    await setQuietPeriod('1h');
    await play.setKeys('app', { value: 'bad' });
    await until(
      async () => {
        await cluster.kubectl('annotate', 'pods', '--all', '--overwrite', '-n', play.namespace, `nudged=${Date.now()}`);
        const files = before.map(async ({ address }) => (await fetch(`http://${address}:8080/file`)).text());
        return (await Promise.all(files)).every((file) => file === 'bad');
      },
      { interval: 1000 },
    );
    await setQuietPeriod(null);
    context
      .expect(await play.event('app', 'ConfigRejected'))
      .toMatchObject({ type: 'Warning', note: context.expect.stringContaining('HTTP 500') });
    const counts = await until(async () => {
      const answers = (await ask(play, 'app')).map(({ calls }) => calls);
      return answers.includes(2) && !answers.includes(undefined) && answers;
    });
    context.expect(counts.sort()).toEqual([0, 0, 2]);
    await play.setKeys('app', { value: 'good' });
    context.expect(identities(await serving(play, 'app', 'good', 3))).toEqual(identities(before));
  });

  test('a change that needs a restart waits while the app rejects its files', async (context) => {
    const { play } = await start(context, 'http://:8080/reload', uses.all('env', { optional: true }));
    await play.setKeys('app', { value: 'bad' });
    await play.event('app', 'ConfigRejected');
    await play.apply(configMap('env', { a: '1' }));
    await until(() => play.record('app').pending);
    context.expect([play.condition('app').reason, play.rollouts('app')]).toEqual(['ConfigRejected', 0]);
    await play.setKeys('app', { value: 'good' });
    await serving(play, 'app', 'good');
    context.expect(play.rollouts('app')).toBe(1);
  });

  test('a pod that crashes is named within a minute, with its container and exit code', async (context) => {
    const { play } = await start(context, 'restart');
    await play.setKeys('app', { value: 'crash' });
    context.expect(await reaches(play, 'app', 'RolloutFailed')).toContain('container app exited with code 3 (Error)');
    const hold = play.condition('app');
    const crashed = (await podsOf(play, 'app')).find(({ metadata }) => hold.message.includes(metadata.name));
    context.expect(hold.since - Date.parse(crashed.status.startTime)).toBeLessThan(60_000);
    await play.setKeys('app', { value: 'new' });
    await serving(play, 'app', 'new');
    await reaches(play, 'app', 'Current');
  });

  test("a StatefulSet's unready pod is replaced once the source is fixed", async (context) => {
    const { play } = await start(context, 'restart', { kind: 'StatefulSet' });
    await play.setKeys('app', { value: 'unready' });
    await until(async () => (await ask(play, 'app'))[0].value === 'unready');
    await play.setKeys('app', { value: 'new' });
    await serving(play, 'app', 'new');
    await reaches(play, 'app', 'Current');
  });

  test('a re-created immutable source is not Current while the kubelet keeps it, and the advice works', async (context) => {
    const { play } = await start(context);
    await play.adopt({ ...configMap('app', { value: 'old' }), immutable: true }, app('app', 'refresh'));
    await serving(play, 'app', 'old');
    await cluster.client.delete(configMaps, { namespace: play.namespace, name: 'app' });
    await play.apply({ ...configMap('app', { value: 'new' }), immutable: true });
    context.expect(await reaches(play, 'app', 'ImmutableSource')).toContain('scale everything that uses it to 0');
    await serving(play, 'app', 'old');

    await play.patch('app', { spec: { replicas: 0 } });
    await reaches(play, 'app', 'Current');
    await play.patch('app', { spec: { replicas: 1 } });
    await serving(play, 'app', 'new');
  });

  test('a signal reloads real nginx, in an image that has a shell and no kill', async (context) => {
    const { play } = await start(context);
    const folders = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path /tmp;`);
    const config = (value) => ({
      'nginx.conf': `daemon off; pid /tmp/pid; error_log stderr; events {}
        http { access_log off; ${folders.join(' ')} server { listen 8080; return 200 '{"value":"${value}"}'; } }`,
    });
    const nginx = app('app', 'signal:SIGHUP', { container: { image: 'local/nginx:1' } });
    const pod = nginx.spec.template.spec;
    pod.volumes.push({ name: 'tmp', emptyDir: {} });
    pod.containers[0].volumeMounts.push({ name: 'tmp', mountPath: '/tmp' });
    await play.adopt(configMap('app', config('old')), nginx);
    const before = await serving(play, 'app', 'old');
    await play.setKeys('app', config('new'));
    await until(() => play.record('app').delivery?.finishedAt);
    context.expect(identities(await serving(play, 'app', 'new'))).toEqual(identities(before));
    context.expect((await play.events('app')).map(({ reason }) => reason)).toEqual(['Reloaded']);
  });

  test('a kind that is described in the chart values is restarted once for each change, and its crash is named', async (context) => {
    const { play } = await start(context);
    const { apiVersion, kind } = workerPools;
    const spec = { size: 2, template: app('app', 'restart').spec.template };
    await play.apply(configMap('app', { value: 'old' }), {
      apiVersion,
      kind,
      metadata: { name: 'app', annotations: optIn },
      spec,
    });
    const status = (...flags) => knockonCommand(cluster, ['status', 'workerpool/app', '-n', play.namespace, ...flags]);
    await serving(play, 'app', 'old', 2);
    await play.setKeys('app', { value: 'crash' });
    context.expect((await play.event('app', 'RolloutFailed')).note).toContain('exited with code 3');
    await play.setKeys('app', { value: 'new' });
    await serving(play, 'app', 'new', 2);
    context.expect((await status('--wait')).stdout).toMatch(/workerpool\/app +Current/);
    context.expect((await play.events('app')).filter(({ reason }) => reason === 'Restarted')).toHaveLength(2);
  });

  test('a signal to an image with no kill and no shell is Blocked', async (context) => {
    const { play } = await start(context, 'signal:SIGHUP', { container: { image: 'local/app:no-kill' } });
    await play.setKeys('app', { value: 'new' });
    context.expect(await reaches(play, 'app', 'ReloadRefused')).toContain('has no kill program');
  });

  test('a pod that does not answer is reported', async (context) => {
    const { play } = await start(context, 'http://:8081/reload');
    await play.setKeys('app', { value: 'new' });
    context.expect((await play.event('app', 'PodNotAnswering')).note).toContain('ECONNREFUSED');
    context.expect(play.rollouts('app')).toBe(0);
  });

  test('evict replaces the pods of an OnDelete set one at a time, once a budget allows it', async (context) => {
    const parts = {
      kind: 'StatefulSet',
      spec: { updateStrategy: { type: 'OnDelete' }, podManagementPolicy: 'Parallel' },
    };
    const { play, finished } = await start(context, 'evict', parts, 2);
    const budget = (minAvailable) => ({
      apiVersion: 'policy/v1',
      kind: 'PodDisruptionBudget',
      metadata: { name: 'app' },
      spec: { minAvailable, selector: { matchLabels: { app: 'app' } } },
    });
    await play.apply(budget(2));
    await play.setKeys('app', { value: 'new' });
    context.expect((await play.event('app', 'EvictionRefused')).note).toContain('can never be met');

    // This budget would allow both to go at once.
    await play.apply(budget(0));
    let fewestReady = 2;
    await until(
      () => (
        (fewestReady = Math.min(fewestReady, play.get('app').status.readyReplicas ?? 0)),
        play.record('app').delivery.finishedAt
      ),
      { interval: 10 },
    );
    await finished();
    await serving(play, 'app', 'new', 2);
    context.expect([fewestReady, play.rollouts('app')]).toEqual([1, 0]);
  });

  test('notify only reports, until someone restarts the workload', async (context) => {
    const { play, before } = await start(context, 'notify');
    await play.setKeys('app', { value: 'new' });
    context.expect((await play.event('app', 'Notify')).type).toBe('Warning');
    context.expect(await serving(play, 'app', 'old')).toEqual(before);
    await cluster.kubectl('rollout', 'restart', '-n', play.namespace, 'deployment/app');
    await serving(play, 'app', 'new');
    await until(() => !play.condition('app') && play.record('app').delivery.finishedAt);
    context.expect(play.rollouts('app')).toBe(1);
  });

  test('a helm upgrade of config and image makes one ReplicaSet, and one that changes nothing makes none', async (context) => {
    const { play } = await start(context);
    await play.count(resources.Deployment);
    const upgrade = (value, image) =>
      helm(
        cluster,
        'upgrade',
        '--install',
        'app',
        join(root, 'test/pods/app-chart'),
        '-n',
        play.namespace,
        '--set',
        `value=${value},image=${image}`,
      );
    const sets = async () =>
      (await cluster.client.list(replicaSets, { namespace: play.namespace, labels: { matchLabels: { app: 'app' } } }))
        .length;
    const delivered = (action) =>
      until(() => play.record('app').delivery?.action === action && play.record('app').delivery.finishedAt);
    await upgrade('one', 'local/app:1');
    await serving(play, 'app', 'one');
    await upgrade('two', 'local/app:1');
    await delivered('restart');
    context.expect(await sets()).toBe(2);

    // On a loaded machine Helm can take longer than the quiet period to get from the ConfigMap to the Deployment.
    const setQuietPeriod = (value) =>
      play.patch('app', { metadata: { annotations: { 'knockon.dev/quiet-period': value } } });
    await setQuietPeriod('1h');
    await upgrade('three', 'local/app:2');
    await delivered('rollout');
    await setQuietPeriod(null);
    await serving(play, 'app', 'three');
    await upgrade('three', 'local/app:2');
    await play.settle();
    context.expect(await sets()).toBe(3);
  });

  test('a pod still in its init container, under a template changed just before, does not keep the old subPath file', async (context) => {
    const mount = { mountPath: '/config/value', subPath: 'value' };
    const { play } = await start(context, 'restart', { mount });
    // It ends once the kubelet has refreshed the whole volume, which is well after it bound the subPath file.
    const waitForNew = {
      name: 'init',
      image: 'local/busybox:1',
      command: ['sh', '-c', 'until grep -q new /whole/value; do sleep 0.2; done'],
    };
    const volumeMounts = [
      { name: 'config', mountPath: '/whole' },
      { name: 'config', ...mount },
    ];
    await play.apply(app('app', 'restart', { mount, pod: { initContainers: [{ ...waitForNew, volumeMounts }] } }));
    const initialising = ({ status }) => status.initContainerStatuses?.[0].state.running;
    await until(async () => (await cluster.client.list(pods, { namespace: play.namespace })).some(initialising));
    await play.setKeys('app', { value: 'new' });
    await serving(play, 'app', 'new');
    context.expect(play.rollouts('app')).toBe(2);
  });
});

describe('when knockon itself is disturbed', () => {
  test("deleting the leader's pod in the middle of a delivery loses and repeats nothing", async (context) => {
    const { play, before, finished } = await start(context, 'http://:8080/reload', {}, 3);
    const leader = await leaderPod(cluster, 'knockon');
    await play.setKeys('app', { value: 'new' });
    await until(async () => (await ask(play, 'app')).some(({ calls }) => calls > 0));
    await cluster.client.delete(pods, leader.metadata);
    await finished();
    const after = await serving(play, 'app', 'new', 3);
    context.expect([after.map(({ calls }) => calls), identities(after)]).toEqual([[2, 2, 2], identities(before)]);
    context.expect((await play.events('app')).map(({ reason }) => reason)).toEqual(['Reloaded']);
    context.expect((await leaderPod(cluster, 'knockon')).metadata.uid).not.toBe(leader.metadata.uid);
  });

  test('uninstalling and reinstalling restarts nothing, also with Roles only', async (context) => {
    const { play, finished } = await start(context, 'restart');
    await play.setKeys('app', { value: 'new' });
    await finished();
    const before = await serving(play, 'app', 'new');
    await helm(cluster, 'uninstall', 'knockon', '-n', 'knockon', '--wait');
    await until(async () => (await cluster.client.list(pods, { namespace: 'knockon' })).length === 0);
    await installChart(cluster, 'knockon', 'quietPeriod=100ms', `namespaces={${play.namespace}}`);
    await play.settle();
    context.expect([await serving(play, 'app', 'new'), play.rollouts('app')]).toEqual([before, 1]);
    await helm(cluster, 'uninstall', 'knockon', '-n', 'knockon', '--wait');
  });

  test('a config that fails readiness stops at the cap, and its fix goes through', async (context) => {
    await installChart(cluster, 'knockon', 'quietPeriod=100ms', 'maxConcurrentRollouts=2', 'stages=false');
    const { play } = await start(context);
    const names = ['a', 'b', 'c', 'd'];
    await play.adopt(
      configMap('shared', { value: 'old' }),
      ...names.map((name) => app(name, 'restart', { source: 'shared', spec: { progressDeadlineSeconds: 10 } })),
    );
    for (const name of names) await serving(play, name, 'old');
    await play.setKeys('shared', { value: 'unready' });
    const reasons = () => names.map((name) => play.condition(name)?.reason).sort();
    await context.expect
      .poll(reasons)
      .toEqual(['OtherRolloutFailed', 'OtherRolloutFailed', 'RolloutFailed', 'RolloutFailed']);
    context.expect(names.map((name) => play.rollouts(name)).sort()).toEqual([0, 0, 1, 1]);

    await play.setKeys('shared', { value: 'fixed' });
    for (const name of names) await serving(play, name, 'fixed');
    context.expect(names.map((name) => play.rollouts(name)).sort()).toEqual([1, 1, 2, 2]);
  });
});
