import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { afterAll, describe, test } from 'vitest';
import { rollouts } from '../../../src/controllers/workloads/kinds/argo-rollout.ts';
import { RECORD } from '../../../src/delivery/record.ts';
import { configMaps, cronJobs, jobs, namespaces } from '../../../src/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { sharedData } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { configMap, optIn, Playground, secret, uses, workload } from '../../support/workloads.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());

async function open(args: string[] = [], options = {}) {
  const play = await Playground.open(cluster);
  return {
    play,
    operator: await startOperator(cluster, {
      namespaces: [play.namespace],
      args: ['--quiet-period=100ms', ...args],
      ...options,
    }),
  };
}
const auto = { 'reloader.stakater.com/auto': 'true' };
const wave = { 'wave.pusher.com/update-on-config-change': 'true' };

describe.concurrent('in place of Reloader or Wave', () => {
  test('workloads with their markers are adopted with no rollout, and are stale only if a marker says so', async ({
    expect,
  }) => {
    const { play } = await open();
    // The hashes are the peers' own, for data a=1, b=2 and for ConfigMap "app" with a=1.
    const reloaderHash = 'f83e99e324ba68ccc373a58ef1eb42f8ab88646a';
    const waveHash = '69a1cb80469e6c844470a894636ae073f9de9f182c33e21e6479f6b1f2de2e4a';
    const marked = (suffix, [ofReloader, ofWave]) => [
      workload(`env-${suffix}`, {
        annotations: auto,
        container: { ...uses.all('my.app').container, env: [{ name: 'STAKATER_MY_APP_CONFIGMAP', value: ofReloader }] },
      }),
      workload(`annotation-${suffix}`, {
        annotations: auto,
        podAnnotations: {
          'reloader.stakater.com/last-reloaded-from': JSON.stringify({
            type: 'CONFIGMAP',
            name: 'my.app',
            hash: ofReloader,
          }),
        },
        ...uses.all('my.app'),
      }),
      workload(`wave-${suffix}`, {
        annotations: wave,
        podAnnotations: { 'wave.pusher.com/config-hash': ofWave },
        ...uses.all('app'),
      }),
    ];
    const [fresh, missed] = [
      marked('fresh', [reloaderHash, waveHash]),
      marked('missed', ['0'.repeat(40), '0'.repeat(64)]),
    ];
    await play.adopt(configMap('my.app', { a: '1', b: '2' }), configMap('app', { a: '1' }), ...fresh, ...missed);
    await play.settle();
    const dependentStatus = (group) =>
      group.map(({ metadata: { name } }) => [play.rollouts(name), play.condition(name)?.reason]);
    expect(dependentStatus(fresh)).toEqual(fresh.map(() => [0, undefined]));
    expect(dependentStatus(missed)).toEqual(missed.map(() => [0, 'ChangedBeforeAdoption']));

    await play.setKeys('my.app', { a: '2' });
    await play.setKeys('app', { a: '2' });
    await expect
      .poll(() => dependentStatus([...fresh, ...missed]))
      .toEqual([...fresh, ...missed].map(() => [1, undefined]));
    expect(play.get('env-fresh').spec.template.spec.containers[0].env).toEqual([
      { name: 'STAKATER_MY_APP_CONFIGMAP', value: reloaderHash },
    ]);
    expect(play.get('wave-fresh').spec.template.metadata.annotations['wave.pusher.com/config-hash']).toBe(waveHash);
  });

  test('auto and search are exact to the key, a named source counts whole, and a pattern sees new sources', async ({
    expect,
  }) => {
    const { play } = await open();
    const key = uses.key('app', 'used');
    await play.adopt(
      configMap('app', { used: '1', other: '1' }, { annotations: { 'reloader.stakater.com/match': 'true' } }),
      workload('auto', { annotations: auto, ...key }),
      workload('search', { annotations: { 'reloader.stakater.com/search': 'true' }, ...key }),
      workload('named', { annotations: { 'configmap.reloader.stakater.com/reload': 'app' }, ...key }),
      workload('pattern', { annotations: { 'secret.reloader.stakater.com/reload': 'db-.*, (unclosed' } }),
      workload('paused', { annotations: { ...auto, 'deployment.reloader.stakater.com/pause-period': '1h' }, ...key }),
      workload('csi', { annotations: { 'secretproviderclass.reloader.stakater.com/auto': 'true' } }),
    );
    await play.setKeys('app', { other: '2' });
    await play.apply(secret('db-main', { a: '1' }));
    await play.settle();
    expect(['auto', 'search', 'named', 'pattern'].map((name) => play.rollouts(name))).toEqual([0, 0, 1, 1]);
    await play.setKeys('app', { used: '2' });
    await expect.poll(() => ['auto', 'search', 'named'].map((name) => play.rollouts(name))).toEqual([1, 1, 2]);

    await play.event('paused', 'QuietPeriod');
    expect([play.get('paused').spec.paused, play.rollouts('paused')]).toEqual([undefined, 0]);
    expect((await play.event('pattern', 'AnnotationSkipped')).note).toContain('(unclosed');
    expect((await play.event('csi', 'AnnotationSkipped')).note).toContain('--enable-csi-integration');
  });

  test('an optional source that search found is compared when it is re-created', async ({ expect }) => {
    const { play } = await open();
    const source = (a) => configMap('app', { a }, { annotations: { 'reloader.stakater.com/match': 'true' } });
    const annotations = { 'reloader.stakater.com/search': 'true', 'knockon.dev/window': '0 0 29 2 * 1m' };
    await play.adopt(source('1'), workload('web', { annotations, ...uses.all('app', { optional: true }) }));
    await cluster.client.delete(configMaps, { namespace: play.namespace, name: 'app' });
    await play.settle();
    await play.apply(source('2'));
    // Or the window may open while knockon still takes the source for deleted, which is a change of its own.
    await play.settle();
    await play.patch('web', { metadata: { annotations: { 'knockon.dev/window': null } } });
    await expect.poll(() => play.rollouts('web')).toBe(1);
  });

  test('--compat none leaves their workloads to them', async ({ expect }) => {
    const { play } = await open(['--compat=none']);
    await play.apply(
      configMap('app'),
      workload('reloader', { annotations: auto, ...uses.all('app') }),
      workload('wave', { annotations: wave, ...uses.all('app') }),
    );
    await play.settle();
    expect([play.record('reloader'), play.record('wave')]).toEqual([undefined, undefined]);
  });

  test.for([
    [true, 1],
    [false, 0],
  ])(
    "with --allow-cross-namespace %s, another namespace's source gives %i rollouts",
    async ([allowed, count], { expect }) => {
      const [play, other] = [await Playground.open(cluster), await Playground.open(cluster)];
      await startOperator(cluster, {
        namespaces: [play.namespace, other.namespace],
        args: ['--quiet-period=100ms', `--${allowed ? 'allow-cross-namespace' : 'enable-ha'}`],
      });
      await other.apply(configMap('shared', { a: '1' }));
      await other.settle();
      await play.adopt(
        workload('web', { annotations: { ...wave, 'wave.pusher.com/extra-configmaps': `${other.namespace}/shared` } }),
      );
      await other.setKeys('shared', { a: '2' });
      await other.settle();
      expect(play.rollouts('web')).toBe(count);
      if (!allowed) expect((await play.event('web', 'AnnotationSkipped')).note).toContain('--allow-cross-namespace');
    },
  );

  test("Reloader's flags for scope work, and a kind that is switched off is never requested", async ({ expect }) => {
    const team = { team: 'scoped' };
    const [inside, ignored, unlabelled] = [
      await Playground.open(cluster, team),
      await Playground.open(cluster, team),
      await Playground.open(cluster),
    ];
    const args = [
      ...[
        '--quiet-period=100ms',
        '--auto-reload-all',
        '--namespace-selector=team:scoped',
        `--namespaces-to-ignore=${ignored.namespace}`,
        '--resource-label-selector=reload:*',
      ],
      ...[
        '--resources-to-ignore=Secrets',
        '--ignored-workload-types=jobs,cronjobs',
        '--is-Argo-Rollouts=false',
        '--reload-on-create=true',
      ],
    ];
    const operator = await startOperator(cluster, { args });
    for (const play of [unlabelled, ignored, inside]) {
      await play.apply(
        configMap('labelled', { a: '1' }, { labels: { reload: 'yes' } }),
        configMap('plain', { a: '1' }),
      );
      await play.apply(
        workload('plain', { annotations: {}, ...uses.all('plain') }),
        workload('web', { annotations: {}, ...uses.both('labelled') }),
      );
    }
    await until(
      () => inside.hasRecorded('web', 'configmap/labelled') && inside.hasRecorded('plain', 'configmap/plain'),
    );
    for (const play of [unlabelled, ignored, inside])
      for (const name of ['plain', 'labelled']) await play.setKeys(name, { a: '2' });
    await until(() => inside.rollouts('web') === 1);
    await operator.idle();
    expect([inside.rollouts('plain'), ignored.record('web'), unlabelled.record('web')]).toEqual([
      0,
      undefined,
      undefined,
    ]);
    const requested = operator.proxy.requests
      .map(({ path }) => path)
      .filter((path) => !path.includes(`/${operator.namespace}/`));
    expect(requested.filter((path) => /secrets|jobs|rollouts|configmaps\/plain/.test(path))).toEqual([]);
    expect(operator.log).toContain('--reload-on-create has no effect');

    await cluster.client.patch(namespaces, { name: unlabelled.namespace }, { metadata: { labels: team } });
    await until(() => unlabelled.record('web'));
    expect(unlabelled.rollouts('web')).toBe(0);
  });

  test('its webhook and its counter keep working, and a webhook that hangs delays nothing', async ({
    expect,
    onTestFinished,
  }) => {
    const bodies = [];
    const webhook = createServer(async (request) =>
      bodies.push(JSON.parse(String(Buffer.concat(await request.toArray())))),
    );
    await once(webhook.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void webhook.close().closeAllConnections());
    const env = {
      ALERT_ON_RELOAD: 'true',
      ALERT_SINK: ' Slack ',
      ALERT_ADDITIONAL_INFO: 'prod',
      ALERT_WEBHOOK_URL: `http://127.0.0.1:${webhook.address().port}/hook`,
    };
    const { play, operator } = await open([], { env });
    await play.settle();
    await expect.poll(() => operator.metric('reloader_reload_executed_total', { success: 'true' })).toBe(2);
    await expect
      .poll(() => bodies[0])
      .toEqual({
        attachments: [
          {
            color: 'good',
            author_name: 'Reloader',
            text: expect.stringMatching(/^prod : .*\*sentinel-1\* of type \*CONFIGMAP\*/),
          },
        ],
      });
  });

  test('its webhook goes through ALERT_WEBHOOK_PROXY, and a failure is logged without its path', async ({
    expect,
    onTestFinished,
  }) => {
    const tunnels = [];
    const proxy = createServer().on('connect', ({ url }, socket) => {
      tunnels.push(url);
      socket.on('error', () => undefined).end('HTTP/1.1 502 Bad Gateway\r\n\r\n');
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void proxy.close());
    const env = {
      ALERT_ON_RELOAD: 'true',
      ALERT_WEBHOOK_URL: 'https://127.0.0.1:1/credential',
      ALERT_WEBHOOK_PROXY: `http://127.0.0.1:${proxy.address().port}`,
    };
    const { play, operator } = await open([], { env });
    await play.settle();
    await expect.poll(() => operator.log).toMatch(/the alert webhook failed: .*the proxy answers 502/);
    expect([tunnels[0], operator.log.includes('credential')]).toEqual(['127.0.0.1:1', false]);
  });

  test('a CronJob is launched and a Job re-run once for each change, and only if annotated', async ({ expect }) => {
    const { play, operator } = await open(['--auto-reload-all']);
    const template = {
      spec: { restartPolicy: 'Never', containers: [{ name: 'job', image: 'job', ...uses.all('app').container }] },
    };
    const job = (name, annotations) => ({
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { name, annotations },
      spec: { template: { ...template, metadata: { annotations } } },
    });
    const cronJob = (name, annotations, suspend = false) => ({
      apiVersion: 'batch/v1',
      kind: 'CronJob',
      metadata: { name, annotations },
      spec: { schedule: '@yearly', suspend, jobTemplate: { spec: { template } } },
    });
    const managed = [
      job('job', auto),
      cronJob('cron', auto),
      cronJob('suspended', auto, true),
      cronJob('named', { 'configmap.reloader.stakater.com/reload': 'app' }, true),
    ];
    await play.apply(configMap('app', { a: '1' }), job('plain-job'), cronJob('plain-cron'), ...managed);
    for (const { kind, metadata } of managed) {
      await until(
        async () =>
          (await cluster.client.get(kind === 'Job' ? jobs : cronJobs, { ...metadata, namespace: play.namespace }))
            .metadata.annotations[RECORD],
      );
    }
    const launched = async () =>
      (await cluster.client.list(jobs, { namespace: play.namespace }))
        .flatMap(({ metadata }) => metadata.ownerReferences?.[0].name ?? [])
        .sort();

    const completeJobs = async () => {
      const time = '2026-01-01T00:00:00Z';
      const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({ type, status: 'True' }));
      const status = { startTime: time, completionTime: time, succeeded: 1, conditions };
      for (const { metadata } of await cluster.client.list(jobs, { namespace: play.namespace }))
        await cluster.client.patch(jobs, metadata, { status }, { subresource: 'status' });
    };

    await completeJobs();
    const killed = operator.killAfterWrite(({ method, path }) => method === 'POST' && path.endsWith('/jobs'));
    await play.setKeys('app', { a: '2' });
    await killed;
    await operator.start();
    await play.settle();
    expect(await launched()).toEqual(['cron', 'job', 'named']);
    await completeJobs();
    await play.setKeys('app', { a: '1' });
    await play.settle();
    expect(await launched()).toEqual(['cron', 'cron', 'job', 'job', 'named', 'named']);
  });

  const crd = sharedData('argo/rollout-crd.yaml');
  test.skipIf(!crd)(
    'Argo Rollouts are noticed when their CRD appears, with workloadRef and evictions',
    async ({ expect }) => {
      const { play } = await open();
      await cluster.apply(readFileSync(crd, 'utf8'));
      await play.count(rollouts);
      const rollout = (name, annotations, spec = {}) => ({
        ...workload(name, { kind: 'Rollout', annotations, ...uses.all('app'), spec }),
        apiVersion: rollouts.apiVersion,
      });
      await play.apply(
        configMap('app', { a: '1' }),
        workload('borrowed', { annotations: auto, ...uses.all('app'), spec: { replicas: 0 } }),
        rollout('own', auto),
        rollout('malformed', auto, {
          template: workload('malformed', {
            container: uses.volume({}).container,
            pod: { volumes: { name: 'config' } },
          }).spec.template,
        }),
        rollout('canary', { ...auto, 'reloader.stakater.com/rollout-strategy': 'restart' }),
        rollout('aborted', optIn),
        rollout('by-replica-set', optIn, {
          template: undefined,
          workloadRef: { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'borrowed' },
        }),
        rollout('by-ref', optIn, {
          template: undefined,
          selector: undefined,
          workloadRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'borrowed' },
        }),
      );
      await until(() => ['own', 'canary', 'by-ref', 'aborted'].every((name) => play.record(name)));
      await play.patch('aborted', { status: { abort: true, phase: 'Degraded' } }, { subresource: 'status' });
      await play.settle();
      await play.setKeys('app', { a: '2' });
      await play.settle();
      expect(['own', 'canary', 'by-ref', 'borrowed'].map((name) => play.rollouts(name))).toEqual([1, 0, 0, 1]);
      expect([play.record('canary').delivery.action, play.get('canary').spec.restartAt]).toEqual(['evict', undefined]);
      expect(play.record('by-ref').delivery).toMatchObject({ action: 'restart', id: play.fingerprint('borrowed') });
      expect(play.record('by-ref').delivery.phase).toBe('Progressing');
      expect((await play.event('malformed', 'InvalidTemplate')).type).toBe('Warning');
      expect((await play.event('by-replica-set', 'InvalidTemplate')).note).toContain('can follow only a Deployment');
      expect(play.get('by-replica-set').spec.template).toBeUndefined();

      expect([play.condition('aborted').reason, play.rollouts('aborted')]).toEqual(['RolloutAborted', 0]);
      await play.patch('aborted', { status: { abort: false, phase: 'Healthy' } }, { subresource: 'status' });
      await expect.poll(() => play.rollouts('aborted')).toBe(1);
    },
  );
});
