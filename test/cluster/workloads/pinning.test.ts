// The webhook is called by a real API server, and the stand-in kubelet starts each pod on whatever its spec then names.
import { claimPort } from '../../../src/local-cluster/ports.ts';
import { X509Certificate } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { afterAll, describe, test } from 'vitest';
import { selfSigned } from '../../../src/controllers/workloads/webhook/self-signed.ts';
import { webhookConfigurations, webhookNameFor } from '../../../src/controllers/workloads/webhook/names.ts';
import { configMaps, pods, replicaSets, secrets } from '../../../src/kube/resources.ts';
import { heldBy, Kubelet } from '../../stand-ins/kubelet.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { addWebhook, copyReadBy, pinningOptions } from '../../support/pinning.ts';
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

const old = (name = 'web') => configMap(name, { value: 'old' });
const pinned = (mode = 'restart', settings = {}, rest = {}) =>
  standInApp('web', mode, { settings: { pin: 'configmaps', ...settings }, spec: { replicas: 2 }, ...rest });
const rollsBack = (mode = 'restart', rest = {}) => pinned(mode, { 'on-failure': 'rollback' }, rest);

async function open({ onTestFinished }, args = []) {
  const { address, args: pinning } = await pinningOptions();
  const opened = await openPlayground(cluster, kubelet, { args: [...pinning, ...args] });
  const { play, operator, kubectl } = opened;
  onTestFinished(() => operator.stop());
  await addWebhook(cluster, operator.namespace, address, play.namespace);
  // A restart fills in the CA bundle at once, where the next check would take 5 s.
  await operator.restart();

  /** Replaces pods until the API server has called the webhook for one. */
  async function webhookAnswers() {
    await play.adopt(old('canary'), standInApp('canary', 'restart', { settings: { pin: 'configmaps' } }));
    await until(async () => {
      const [pod] = await podsOf(play, 'canary');
      await cluster.client.delete(pods, pod.metadata);
      return copyReadBy(await until(async () => (await podsOf(play, 'canary'))[0]));
    });
    await kubectl('delete', 'deploy/canary');
  }
  await webhookAnswers();
  return {
    ...opened,
    webhookAnswers,
    /** Deletes every pod, and returns the new ones once they all hold this. */
    async replacePods(value) {
      await kubectl('delete', 'pods', '-l', 'app=web');
      return holding(play, 'web', value);
    },
    copies: (resource = configMaps) =>
      cluster.client.list(resource, {
        namespace: play.namespace,
        labels: { matchLabels: { 'knockon.dev/copy-for': play.get('web').metadata.uid } },
      }),
  };
}

describe.concurrent('pinning', () => {
  test("keeps the old pods' content through a bad edit and an undo, and writes nothing of the user's", async (context) => {
    const { expect } = context;
    const { play, start, kubectl, knockon, statusOf, copies } = await open(context);
    await start(configMap('web', { value: 'old' }, { labels: { grafana_dashboard: '1' } }), pinned());
    const [first] = await holding(play, 'web', 'old');
    expect(await statusOf('deploy/web')).toMatchObject({ state: 'Current', pinnedPods: { pinned: 2, total: 2 } });
    expect((await copies()).find(({ metadata }) => metadata.name === copyReadBy(first)).metadata).toMatchObject({
      ownerReferences: [{ kind: 'Deployment' }],
      labels: expect.not.objectContaining({ grafana_dashboard: '1' }),
    });

    await play.setKeys('web', { value: 'bad' });
    await reaches(play, 'web', 'RolloutFailed');
    await cluster.client.delete(pods, first.metadata);
    await expect.poll(async () => (await podsOf(play, 'web')).map(heldBy).sort()).toEqual(['bad', 'old', 'old']);
    await kubectl('rollout', 'undo', 'deploy/web');
    await reaches(play, 'web', 'TakenBack');
    await holding(play, 'web', 'old');
    expect(play.get('web').spec.template.spec.volumes[0].configMap.name).toBe('web');
    expect((await knockon('graph')).stdout).not.toContain(copyReadBy(first));

    await play.setKeys('web', { value: 'new' });
    await holding(play, 'web', 'new');
    await reaches(play, 'web', 'Current');
    await kubectl('delete', 'deploy/web');
    await expect.poll(copies).toEqual([]);
  });

  test('makes a pause hold, lets ignored keys through, and makes image and config one rollout', async (context) => {
    const { expect } = context;
    const { play, start, knockon, replacePods, copies } = await open(context);
    const ignoring = { annotations: { 'knockon.dev/ignore-keys': 'cert' } };
    await start(configMap('web', { cert: 'c1', value: 'old' }, ignoring), pinned());
    await knockon('pause');
    await play.setKeys('web', { cert: 'c2', value: 'new' });
    await reaches(play, 'web', 'Paused');
    await expect.poll(async () => (await copies()).map(({ data }) => data.cert)).not.toContain('c1');
    await replacePods('c2,old');

    await play.setImage('web', 'app:2');
    await holding(play, 'web', 'c2,new');
    await knockon('resume');
    await reaches(play, 'web', 'Current');
    expect([play.rollouts('web'), play.restarts('web')]).toEqual([1, 0]);
  });

  test('restarts nothing on opting in or out, and never takes the bad edit for the old content', async (context) => {
    const { expect } = context;
    const { play, start, knockon, replacePods, copies } = await open(context);
    await start(old(), pinned('restart', { pin: undefined }));
    await play.patch('web', { metadata: { annotations: { 'knockon.dev/pin': 'ConfigMaps ' } } });
    await until(async () => (await copies()).length > 0);
    expect((await knockon('why', 'deploy/web')).stdout).toMatch(/0 of 2 pods are pinned.*replaced/);
    await knockon('pause');
    await play.setKeys('web', { value: 'bad' });
    await reaches(play, 'web', 'Paused');
    await replacePods('old');

    await play.setKeys('web', { value: 'old' });
    await play.patch('web', { metadata: { annotations: { 'knockon.dev/pin': null } } });
    await reaches(play, 'web', 'Current');
    await until(async () => (await replacePods('old')).every((pod) => !copyReadBy(pod)));
    expect(play.rollouts('web')).toBe(0);
  });

  test('fails open while knockon is down, and when a quota refuses a copy', async (context) => {
    const { expect } = context;
    const { play, operator, start, replacePods, statusOf, webhookAnswers } = await open(context);
    await start(old(), pinned());
    await operator.stop();
    expect((await replacePods('old')).map(copyReadBy)).toEqual([undefined, undefined]);
    await operator.start();
    await webhookAnswers();
    expect((await statusOf('deploy/web')).pinnedPods).toEqual({ pinned: 0, total: 2 });

    const [quota] = await play.apply({
      apiVersion: 'v1',
      kind: 'ResourceQuota',
      metadata: { name: 'few' },
      spec: { hard: { configmaps: '1' } },
    });
    const status = { hard: quota.spec.hard, used: { configmaps: '1' } };
    await cluster.kubectl(
      'patch',
      'quota/few',
      '-n',
      play.namespace,
      '--subresource=status',
      '--type=merge',
      '-p',
      JSON.stringify({ status }),
    );
    await until(() =>
      cluster.kubectl('create', 'cm', 'x', '-n', play.namespace, '--dry-run=server').then(
        () => false,
        () => true,
      ),
    );
    await nextSecond();
    await play.setKeys('web', { value: 'new' });
    expect((await holding(play, 'web', 'new')).map(copyReadBy)).toEqual([undefined, undefined]);
    expect((await play.event('web', 'NotPinned')).note).toContain('exceeded quota');
    await reaches(play, 'web', 'Current');
  });

  test('that the API server cannot reach raises a Warning', async (context) => {
    const { play, operator, start } = await open(context);
    await start(old(), pinned('restart', {}, { spec: { replicas: 1 } }));
    await cluster.client.patch(webhookConfigurations, { name: webhookNameFor(operator.namespace) }, [
      { op: 'replace', path: '/webhooks/0/clientConfig/url', value: `https://127.0.0.1:${await claimPort()}/` },
    ]);
    // The API server takes a moment to follow its configuration.
    let releases = 0;
    const warning = await until(async () => {
      await nextSecond();
      const template = { metadata: { annotations: { release: String(++releases) } } };
      const before = play.record('web').rolledOut?.template;
      await play.patch('web', { spec: { template } });
      await until(() => play.record('web').rolledOut?.template !== before);
      return (await play.events('web')).find(({ reason }) => reason === 'WebhookMissed');
    });
    context.expect(warning).toMatchObject({ type: 'Warning', note: context.expect.stringContaining('firewall') });
  });

  test('takes as long as the API server will wait', async (context) => {
    const { play, operator, start } = await open(context);
    // This request is on the way to a revision's first copy, and the chart's webhook would give up after 3 s.
    operator.proxy.intercept = ({ method, path }) =>
      method === 'GET' && path.includes('/replicasets/') ? { beforeReply: () => delay(3500) } : undefined;
    await start(old(), pinned('restart', {}, { spec: { replicas: 1 } }));
    context.expect((await podsOf(play, 'web')).map(copyReadBy)).toEqual([context.expect.any(String)]);
  });

  test('shares its work between the pods of a revision, and says so when that outlasts its timeout', async (context) => {
    const { expect } = context;
    const { play, operator, start } = await open(context);
    const names = Array.from({ length: 8 }, (_, index) => `part-${index}`);
    const container = { envFrom: names.map((name) => ({ configMapRef: { name } })) };
    await start(...names.map(old), old(), pinned('restart', {}, { container, spec: { replicas: 0 } }));
    const configuration = { name: webhookNameFor(operator.namespace) };
    await cluster.client.patch(webhookConfigurations, configuration, [
      { op: 'replace', path: '/webhooks/0/timeoutSeconds', value: 2 },
    ]);

    // The reconciler has the sources in memory, so from here on only a new revision's work reads them.
    const stalled = [];
    let isStalling = true;
    operator.proxy.intercept = ({ method, path }) =>
      method === 'GET' && path.includes('/configmaps/part-') && isStalling
        ? (stalled.push(path), { beforeReply: () => until(() => !isStalling, { timeout: 120_000 }) })
        : undefined;
    const template = { metadata: { annotations: { release: '2' } } };
    await play.patch('web', { spec: { replicas: 6, template } });
    await holding(play, 'web', Array(9).fill('old').join(' '));
    expect((await play.event('web', 'NotPinned')).note).toContain("within the webhook's timeout");
    expect(await operator.metric('knockon_pods_not_pinned_total')).toBeGreaterThanOrEqual(6);
    // Two at a time for the webhook, and one for the reconciler, however many pods ask.
    expect(stalled.length).toBeLessThanOrEqual(3);
    isStalling = false;
  });

  test('makes no copy for a dry run, or for a pod that names an owner it does not have', async (context) => {
    const { expect } = context;
    const { play, operator, copies } = await open(context);
    await play.adopt(
      old(),
      secret('private', { value: 's' }),
      pinned('restart', { pin: 'configmaps,secrets' }, { spec: { replicas: 0 } }),
    );
    const [set] = await until(async () => {
      const sets = await cluster.client.list(replicaSets, {
        namespace: play.namespace,
        labels: { matchLabels: { app: 'web' } },
      });
      return sets.length > 0 && sets;
    });
    await until(async () => (await copies()).length > 0);
    await operator.idle();
    const before = (await copies()).length;
    const pod = (uid) => ({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: {
        generateName: 'x-',
        namespace: play.namespace,
        ownerReferences: [
          { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: set.metadata.name, uid, controller: true },
        ],
      },
      spec: {
        ...set.spec.template.spec,
        containers: [{ name: 'app', image: 'app:1', ...uses.secret('private').container }],
      },
    });
    expect(copyReadBy(await cluster.client.create(pods, pod(crypto.randomUUID())))).toBeUndefined();
    const real = await cluster.client.create(pods, pod(set.metadata.uid), { dryRun: true });
    expect(real.spec.containers[0].envFrom).toEqual([{ secretRef: { name: 'private' } }]);
    expect([(await copies()).length, await copies(secrets)]).toEqual([before, []]);
  });

  test('without the label or the flag gives the command, and delivers as before', async ({ expect }) => {
    const { play, start } = await openPlayground(cluster, kubelet);
    await start(old(), rollsBack());
    await expect
      .poll(async () => (await play.events('web')).map(({ note }) => note).join())
      .toMatch(/pinning.enabled=true.*kubectl label namespace/);
    await play.setKeys('web', { value: 'new' });
    await holding(play, 'web', 'new');
  });

  test('renews a certificate that is about to end, and puts back a CA bundle that was wiped', async (context) => {
    const { operator, webhookAnswers } = await open(context);
    const name = { namespace: operator.namespace, name: 'knockon-webhook' };
    const { key, cert } = await selfSigned('127.0.0.1', new Date(0), new Date(Date.now() + 86_400_000));
    await cluster.client.patch(secrets, name, { stringData: { 'tls.key': key, 'tls.crt': cert } });
    const configuration = { name: webhookNameFor(operator.namespace) };
    await cluster.client.patch(webhookConfigurations, configuration, [
      { op: 'remove', path: '/webhooks/0/clientConfig/caBundle' },
    ]);
    await until(
      async () => (await cluster.client.get(webhookConfigurations, configuration)).webhooks[0].clientConfig.caBundle,
    );
    await webhookAnswers();
    const renewed = new X509Certificate(
      Buffer.from((await cluster.client.get(secrets, name)).data['tls.crt'], 'base64'),
    );
    context.expect(Date.parse(renewed.validTo) - Date.now()).toBeGreaterThan(300 * 86_400_000);
  });
});

describe.concurrent('a rollback', () => {
  test.for([
    ['Deployment', 'restart'],
    ['StatefulSet', 'restart'],
    ['Deployment', 'evict'],
    ['Deployment', BY_HTTP],
  ])('of a %s with %s happens once, holds for new pods, and ends with the fix', async ([kind, mode], context) => {
    const { expect } = context;
    const { play, operator, start, statusOf, replacePods } = await open(context);
    await start(old(), rollsBack(mode, { kind }));
    await play.setKeys('web', { value: 'bad' });
    const message = await reaches(play, 'web', 'RolledBack');
    expect(message).toContain('rolled back to the last good content of configmap/web');
    expect(message).not.toContain('is failing');
    await holding(play, 'web', 'old');
    await operator.idle();
    await replacePods('old');
    expect(await statusOf(`${kind}/web`)).toMatchObject({ state: 'Stale', reason: 'RolledBack' });
    expect(play.rollouts('web')).toBe(mode === 'restart' ? 2 : 0);

    await play.setKeys('web', { value: 'new' });
    await holding(play, 'web', 'new');
    await reaches(play, 'web', 'Current');
  });

  test.for(['restart', 'evict', BY_HTTP])(
    'with %s ends the same when the leader is killed after each write',
    async (mode, context) => {
      const { play, operator: standby, start, replacePods, webhookAnswers } = await open(context);
      // The replica that answers the webhook never gets the Lease.
      await standby.stop();
      standby.proxy.intercept = ({ isWrite, path }) =>
        isWrite && path.includes('/leases') ? { respond: { status: 503 } } : undefined;
      await standby.launch();
      const args = [...standby.options.args.slice(0, 2), ...(await pinningOptions()).args];
      const leader = await startOperator(cluster, { ...standby.options, namespace: standby.namespace, args });
      context.onTestFinished(() => leader.stop());
      await webhookAnswers();
      await start(old(), rollsBack(mode));

      const isOver = async () => {
        await reaches(play, 'web', 'RolledBack');
        await holding(play, 'web', 'old');
        return leader.idle().then(
          () => true,
          () => false,
        );
      };
      const killAfterNextWrite = () => leader.killAfterWrite(({ path }) => !path.includes('/events'));
      let [killed, kills] = [killAfterNextWrite(), 0];
      await play.setKeys('web', { value: 'bad' });
      while ((await Promise.race([killed, isOver()])) !== true) {
        await killed;
        [killed, kills] = [killAfterNextWrite(), kills + 1];
        await leader.launch();
        await until(() => leader.atWork || !leader.running);
      }
      leader.proxy.intercept = () => undefined;
      context.expect(kills).toBeGreaterThan(2);
      await replacePods('old');
      context
        .expect([play.condition('web').reason, play.rollouts('web')])
        .toEqual(['RolledBack', mode === 'restart' ? 2 : 0]);
    },
  );

  test("leaves the user's own rollout alone, and says so", async (context) => {
    const { play, start } = await open(context);
    await start(old(), pinned('restart', { 'on-failure': 'rollback', 'quiet-period': '1h' }));
    await play.setKeys('web', { value: 'bad' });
    await nextSecond();
    await play.setImage('web', 'app:2');
    await context.expect
      .poll(() => play.condition('web')?.message)
      .toContain('It is not rolled back, since you changed the pod template too');
    context.expect(play.rollouts('web')).toBe(1);
  });

  test('names a Secret that is not pinned, and keeps holding the others on the source', async (context) => {
    const { play, start, knockon } = await open(context, ['--max-concurrent-rollouts=1']);
    await start(
      old(),
      secret('db', { value: 's1' }),
      rollsBack('restart', uses.secret('db')),
      standInApp('second', 'restart', { source: 'web', settings: { after: 'deployment/web' } }),
    );
    await knockon('pause');
    await play.setSecret('db', { value: 's2' });
    await play.setKeys('web', { value: 'bad' });
    await until(() => play.record('web').pending?.causes.length === 2);
    await knockon('resume');
    context
      .expect(await reaches(play, 'web', 'RolledBack'))
      .toContain('The change to secret/db was not pinned, and so is not undone.');
    await play.patch('second', { metadata: { annotations: { 'knockon.dev/after': null } } });
    await reaches(play, 'second', 'OtherRolloutFailed');
    context.expect(play.rollouts('second')).toBe(0);
  });

  test("is in the history, with a diff and a command that puts the keys back, and no Secret's value", async (context) => {
    const { expect } = context;
    const { play, start, knockon, kubectl } = await open(context);
    await start(
      old(),
      secret('db', { value: 'first-password' }),
      pinned('restart', { 'on-failure': 'rollback', pin: 'configmaps, secrets' }, uses.secret('db')),
    );
    await play.setSecret('db', { value: 'second-password' });
    await until(() => play.record('web').delivery?.finishedAt);
    await nextSecond();
    await play.setKeys('web', { value: 'bad' });
    await reaches(play, 'web', 'RolledBack');
    const { stdout } = await knockon('history', 'deploy/web');
    expect(stdout).toMatch(
      /secret\/db \(key value\) +test +restart +Delivered\n.*configmap\/web \(key value\) +test +restart +RolledBack/,
    );
    expect(stdout).toMatch(/-old\n +\+bad/);
    expect(stdout + (await knockon('history', 'deploy/web', '-o', 'json')).stdout).not.toMatch(/password|cGFzc3dvcmQ/);

    await nextSecond();
    await kubectl('patch', 'configmap', 'web', '--type=merge', '-p', /-p '(.*)'/.exec(stdout)[1]);
    await reaches(play, 'web', 'Current');
    expect((await podsOf(play, 'web')).map(heldBy).join()).toMatch(/second-password/);
    expect(play.rollouts('web')).toBe(3);
    expect(await knockon('history', 'deploy/web')).toMatchObject({
      stdout: expect.not.stringContaining('To undo'),
      stderr: expect.stringContaining('pods failed on its earlier content'),
    });
  });

  test('and a restart are one change in the history, which offers no patch that Flux would put back', async (context) => {
    const { expect } = context;
    const { play, start, knockon, kubectl } = await open(context);
    const labels = { 'kustomize.toolkit.fluxcd.io/name': 'apps' };
    await start(configMap('web', { value: 'old' }, { labels }), rollsBack());
    await play.setKeys('web', { value: 'bad' });
    await reaches(play, 'web', 'RolledBack');
    const before = await podsOf(play, 'web');
    await kubectl('rollout', 'restart', 'deploy/web');
    await until(async () =>
      (await holding(play, 'web', 'old')).every(
        (pod) => !before.some(({ metadata }) => metadata.uid === pod.metadata.uid),
      ),
    );
    const { stdout, stderr } = await knockon('history', 'deploy/web', '-o', 'json');
    expect(JSON.parse(stdout), stderr).toMatchObject({
      deliveries: [{ action: 'restart', outcome: 'RolledBack' }],
      configMaps: [
        { name: 'web', changes: [{ keys: [{ key: 'value', diff: expect.stringMatching(/-old\n\+bad/) }] }] },
      ],
      notes: [expect.stringContaining('revert it where Flux takes it from')],
    });
    expect(JSON.parse(stdout).configMaps[0].undo).toBeUndefined();
  });

  test('of a workload that reads only a Secret is said not to happen, before and after a failure', async (context) => {
    const { expect } = context;
    const { play, start, statusOf } = await open(context);
    await start(secret('db', { value: 'old' }), rollsBack('restart', uses.volume({ secret: { secretName: 'db' } })));
    const { pinnedPods, warnings } = await statusOf('deploy/web');
    expect([pinnedPods, warnings]).toEqual([undefined, [expect.stringContaining('set knockon.dev/pin: secrets')]]);
    await play.setSecret('db', { value: 'bad' });
    expect(await reaches(play, 'web', 'RolloutFailed')).toContain('knockon.dev/pin does not cover secret/db');
  });
});

test('a soak keeps the place under the cap, with no pinning', async ({ expect }) => {
  const { play, start, statusOf } = await openPlayground(cluster, kubelet, {
    args: ['--max-concurrent-rollouts=1', '--soak=1h'],
  });
  await start(
    old(),
    standInApp('web', 'restart'),
    old('second'),
    standInApp('second', 'restart', { settings: { soak: '1s' } }),
  );
  await play.setKeys('web', { value: 'new' });
  await reaches(play, 'web', 'Soaking');
  await play.setKeys('second', { value: 'new' });
  await reaches(play, 'second', 'RolloutCap');
  expect(await statusOf('deploy/web')).toMatchObject({ state: 'Delivering', reason: 'Soaking' });
  await play.patch('web', { metadata: { annotations: { 'knockon.dev/soak': '1s' } } });
  await holding(play, 'second', 'new');
  await reaches(play, 'second', 'Current');
});
