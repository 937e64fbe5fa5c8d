import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { namespaces, pods } from '../../src/kube/resources.ts';
import { loadKnockonImage } from '../support/knockon-image.ts';
import { connectToNode, loadImage } from '../support/node.ts';
import { copyReadBy } from '../support/pinning.ts';
import { root } from '../support/programs.ts';
import { app, ask, helm, installChart, loadAppImage, serving } from '../support/real-pods.ts';
import { podsOf, reaches } from '../support/stand-in-app.ts';
import { until } from '../support/wait.ts';
import { configMap, Playground, resources, secret, uses, workload } from '../support/workloads.ts';

const cluster = connectToNode();
loadKnockonImage();
loadAppImage('local/app:1');
loadImage('local/prometheus:1', {
  programs: { '/bin/prometheus': '/usr/bin/prometheus' },
  config: { Entrypoint: ['/bin/prometheus'], User: '65532' },
});

const VALUES = ['replicas=2', 'pinning.enabled=true', 'quietPeriod=1s', 'extraArgs={--kubelet-refresh-period=6s}'];
await installChart(cluster, 'knockon', ...VALUES);
afterAll(async () => {
  await helm(cluster, 'uninstall', 'knockon', '-n', 'knockon', '--wait');
  await cluster.stop();
});

async function open({ onTestFinished }) {
  const play = await Playground.open(cluster, { 'knockon.dev/pinning': 'enabled' });
  onTestFinished(() => cluster.client.delete(namespaces, { name: play.namespace }));
  return { play, kubectl: (...words) => cluster.kubectl('-n', play.namespace, ...words) };
}

/** Starts the app on value `old`. A DaemonSet has one pod here, and the other kinds have two. */
async function start(context, settings, { kind = 'Deployment', spec = {} } = {}) {
  const { play, kubectl } = await open(context);
  const count = kind === 'DaemonSet' ? 1 : 2;
  const annotations = { 'knockon.dev/on-change': 'restart', ...settings };
  const sized = kind === 'DaemonSet' ? spec : { replicas: count, ...spec };
  await play.adopt(configMap('app', { value: 'old' }), app('app', 'restart', { kind, annotations, spec: sized }));
  const before = await until(async () => {
    const served = await serving(play, 'app', 'old', count);
    // When all these tests start at once, the webhook may run out of time, and then it lets a pod in unpinned.
    const unpinned = (await podsOf(play, 'app')).filter((pod) => !copyReadBy(pod));
    for (const { metadata } of unpinned) await cluster.client.delete(pods, metadata);
    return unpinned.length === 0 && served;
  });
  return { play, kubectl, count, before };
}

describe.concurrent('with pinning', () => {
  test.for(['Deployment', 'StatefulSet', 'DaemonSet'])(
    "a %s's old pods come back, and an undo works",
    async (kind, context) => {
      // On one node, a DaemonSet's rollout would leave no old pod. OnDelete stands for a node that it has not reached.
      const isDaemonSet = kind === 'DaemonSet';
      const { play, kubectl, count, before } = await start(
        context,
        { 'knockon.dev/pin': 'configmaps' },
        { kind, spec: isDaemonSet ? { updateStrategy: { type: 'OnDelete' } } : {} },
      );
      await play.setKeys('app', { value: 'crash' });
      await reaches(play, 'app', isDaemonSet ? 'OnDelete' : 'RolloutFailed');

      const survivors = (await ask(play, 'app')).filter(({ uid }) => before.some((each) => each.uid === uid));
      const [first, second] = survivors;
      await fetch(`http://${first.address}:8080/exit`).catch(() => undefined);
      if (second)
        await cluster.client.delete(
          pods,
          (await podsOf(play, 'app')).find(({ metadata }) => metadata.uid === second.uid).metadata,
        );
      await until(
        async () => {
          const good = (await ask(play, 'app')).filter(({ ready, value }) => ready && value === 'old');
          return good.length === survivors.length && good.some(({ restarts }) => restarts === 1);
        },
        { interval: 500 },
      );

      if (isDaemonSet) {
        await kubectl('patch', 'daemonset/app', '-p', '{"spec":{"updateStrategy":{"type":"RollingUpdate"}}}');
        await reaches(play, 'app', 'RolloutFailed');
      }
      await kubectl('rollout', 'undo', `${kind}/app`);
      await reaches(play, 'app', 'TakenBack');
      // Kubernetes never replaces a StatefulSet's unready pod.
      if (kind === 'StatefulSet') await kubectl('delete', 'pod/app-1');
      await serving(play, 'app', 'old', count);
    },
  );

  test.for(['Deployment', 'StatefulSet', 'DaemonSet'])(
    'a %s whose new pods crash is rolled back within 90 s',
    async (kind, context) => {
      const spec = kind === 'Deployment' ? { strategy: { rollingUpdate: { maxUnavailable: 0 } } } : {};
      const { play, count } = await start(context, { 'knockon.dev/on-failure': 'rollback' }, { kind, spec });
      await until(() => kind !== 'Deployment' || play.get('app').status.readyReplicas === count);
      let fewestReady = count;
      const counting = setInterval(
        () => (fewestReady = Math.min(fewestReady, play.get('app').status.readyReplicas ?? 0)),
        10,
      );
      context.onTestFinished(() => clearInterval(counting));
      const changedAt = Date.now();
      await play.setKeys('app', { value: 'crash' });
      await reaches(play, 'app', 'RolledBack');
      await serving(play, 'app', 'old', count);
      context.expect(Date.now() - changedAt).toBeLessThan(90_000);
      if (kind === 'Deployment') context.expect(fewestReady).toBe(count);
      context.expect(play.rollouts('app')).toBe(2);
    },
  );

  test('Prometheus comes back on the good config after a bad one, and the fix goes through', async (context) => {
    const { play, kubectl } = await open(context);
    const config = (interval) => ({ 'prometheus.yml': `global:\n  scrape_interval: ${interval}\n` });
    const mounted = uses.volume({ configMap: { name: 'prometheus' } });
    await play.adopt(
      configMap('prometheus', config('21s')),
      workload('prometheus', {
        annotations: { 'knockon.dev/on-change': 'http://:9090/-/reload', 'knockon.dev/on-failure': 'rollback' },
        spec: { replicas: 2 },
        container: {
          image: 'local/prometheus:1',
          args: ['--config.file=/config/prometheus.yml', '--web.enable-lifecycle', '--storage.tsdb.path=/data'],
          readinessProbe: { httpGet: { port: 9090, path: '/-/ready' }, periodSeconds: 1, timeoutSeconds: 10 },
          volumeMounts: [...mounted.container.volumeMounts, { name: 'data', mountPath: '/data' }],
        },
        pod: { terminationGracePeriodSeconds: 1, volumes: [...mounted.pod.volumes, { name: 'data', emptyDir: {} }] },
      }),
    );
    const runsWith = (interval) =>
      until(
        async () => {
          const all = await podsOf(play, 'prometheus');
          const loaded = await Promise.all(
            all.map(async ({ status }) =>
              (
                await fetch(`http://${status.podIP}:9090/api/v1/status/config`, { signal: AbortSignal.timeout(3000) })
              ).text(),
            ),
          );
          return (
            play.get('prometheus').status.readyReplicas === 2 &&
            all.length === 2 &&
            loaded.every((text) => text.includes(`scrape_interval: ${interval}`))
          );
        },
        { interval: 500 },
      );
    await runsWith('21s');
    await play.setKeys('prometheus', config('soon'));
    context.expect(await reaches(play, 'prometheus', 'RolledBack')).toContain('HTTP 500');
    await kubectl('delete', 'pods', '--all');
    await runsWith('21s');
    await play.setKeys('prometheus', config('22s'));
    await runsWith('22s');
    await reaches(play, 'prometheus', 'Current');
  });
});

describe('then', () => {
  test('pods start while knockon is down, and an upgrade keeps the webhook working', async (context) => {
    const { play, kubectl } = await start(context, { 'knockon.dev/pin': 'configmaps' });
    await cluster.kubectl('scale', 'deploy/knockon', '-n', 'knockon', '--replicas=0');
    await until(async () => (await cluster.client.list(pods, { namespace: 'knockon' })).length === 0);
    await kubectl('delete', 'pods', '--all');
    await serving(play, 'app', 'old', 2);
    context.expect((await podsOf(play, 'app')).map(copyReadBy)).toEqual([undefined, undefined]);

    await cluster.kubectl('delete', 'deploy/knockon', '-n', 'knockon');
    await installChart(
      cluster,
      'knockon',
      'pinning.enabled=true',
      'quietPeriod=100ms',
      'maxConcurrentRollouts=1',
      'soak=30s',
    );
    await until(async () => {
      await kubectl('delete', 'pods', '--all');
      await serving(play, 'app', 'old', 2);
      return (await podsOf(play, 'app')).every(copyReadBy);
    });
  });

  test('a Secret on which pods die after 15 s harms one Deployment of four, with a cap of 1 and a soak', async (context) => {
    const { play } = await open(context);
    const names = ['a', 'b', 'c', 'd'];
    const pod = { volumes: [{ name: 'config', secret: { secretName: 'shared' } }] };
    await play.adopt(secret('shared', { value: 'old' }), ...names.map((name) => app(name, 'restart', { pod })));
    for (const name of names) await serving(play, name, 'old');
    await play.setSecret('shared', { value: 'late' });
    const reasons = () => names.map((name) => play.condition(name)?.reason).sort();
    await context.expect.poll(reasons).toEqual(['RolloutCap', 'RolloutCap', 'RolloutCap', 'Soaking']);
    // It is blamed at its third exit, after about a minute.
    await context.expect
      .poll(reasons, { timeout: 150_000 })
      .toEqual([...Array(3).fill('OtherRolloutFailed'), 'RolloutFailed']);
    context.expect(names.map((name) => play.rollouts(name)).sort()).toEqual([0, 0, 0, 1]);
  });
});

describe.concurrent('with the hook, Helm takes a bad release back', () => {
  const chart = mkdtempSync(join(tmpdir(), 'knockon-chart-'));
  beforeAll(() => installChart(cluster, 'knockon', ...VALUES));
  afterAll(() => rmSync(chart, { recursive: true }));
  cpSync(join(root, 'test/pods/app-chart'), chart, { recursive: true });
  cpSync(join(root, 'examples/gitops/helm-hook.yaml'), join(chart, 'templates/knockon.yaml'));

  test.for(['checksum=false,onFailure=hold', 'checksum=false,onFailure=rollback', 'checksum=true,onFailure=rollback'])(
    'with %s',
    { timeout: 400_000 },
    async (values, context) => {
      const { expect } = context;
      const { play, kubectl } = await open(context);
      await play.count(resources.Deployment);
      const hook = 'knockon.image=local/knockon:test,knockon.workloads={deployment/app}';
      const upgrade = (value, timeout) =>
        helm(
          cluster,
          'upgrade',
          '--install',
          'app',
          chart,
          '-n',
          play.namespace,
          '--wait',
          '--rollback-on-failure',
          '--set',
          `image=local/app:1,value=${value},${values},${hook},knockon.timeout=${timeout}`,
        );
      await upgrade('one', '2m');
      await upgrade('two', '2m');
      const [{ value }] = (await ask(play, 'app')).filter(({ ready }) => ready);
      expect([value, play.status('app').state]).toEqual(['two', 'Current']);

      const upgrading = upgrade('crash', '60s').catch(({ message }) => message);
      await reaches(play, 'app', values.includes('rollback') ? 'RolledBack' : 'RolloutFailed');
      expect(await upgrading).toContain('has been rolled back');
      expect(await kubectl('get', 'configmap/app', '-o', 'jsonpath={.data.value}')).toBe('two');
      await serving(play, 'app', 'two');
      await reaches(play, 'app', 'Current');
    },
  );
});
