// `knockon status secret/db`, as an app team and as an administrator.
import { afterAll, test } from 'vitest';
import { pods } from '../../../src/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { nextSecond } from '../../support/stand-in-app.ts';
import { joinTeam, READ_WORKLOADS, stallWatches } from '../../support/team.ts';
import { until } from '../../support/wait.ts';
import { configMap, optIn, Playground, secret, uses, workload } from '../../support/workloads.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());

async function open(...others: Playground[]) {
  const play = await Playground.open(cluster);
  const namespaces = [play, ...others].map(({ namespace }) => namespace);
  const operator = await startOperator(cluster, { args: ['--quiet-period=0s', '--allow-cross-namespace'], namespaces });
  return { play, operator, ...(await joinTeam(play, operator)) };
}

const changes = ({ dependents }) => Object.fromEntries(dependents.map(({ name, change }) => [name, change]));

test('--wait follows one rotation: never early, past other sources, and ending at a failure', async ({ expect }) => {
  const { play, operator, run, json, asAdmin } = await open();
  const notified = { annotations: { 'knockon.dev/on-change': 'notify' } };
  await play.adopt(
    secret('db', { password: 'one', user: 'app' }),
    configMap('db', { a: '1' }),
    workload('api', uses.secret('db')),
    workload('unrelated', { ...uses.all('db'), ...notified }),
    workload('report', {
      ...notified,
      container: {
        envFrom: [{ configMapRef: { name: 'db' } }],
        env: [{ name: 'USER', valueFrom: { secretKeyRef: { name: 'db', key: 'user' } } }],
      },
    }),
  );
  await play.setKeys('db', { a: '2' });
  await until(() => play.status('report').reason === 'Notify');
  expect(await run('status', 'secrets', 'db', '--wait')).toMatchObject({ code: 0, stderr: '' });

  const release = stallWatches(operator);
  await play.setSecret('db', { password: 'two' });
  for (const as of [run, asAdmin]) {
    const { code, stdout } = await as('status', 'secret/db', '--wait', '--timeout=0s', '-o', 'json');
    expect([code, changes(JSON.parse(stdout))]).toEqual([1, { api: 'unknown', report: 'unknown' }]);
  }
  release();
  await until(() => play.rollouts('api') === 1);
  await expect
    .poll(async () => changes(await json('status', 'secret/db')))
    .toEqual({ api: 'delivering', report: 'delivered' });

  await play.setRollout('api', 'failed');
  const failed = await run('status', 'secret/db', '--wait', '--timeout=1h');
  expect([failed.code, failed.stderr]).toEqual([1, expect.stringContaining('stuck at deployment/api (RolloutFailed)')]);

  // The failure that is still in the record is that of the content before.
  const releaseAgain = stallWatches(operator);
  await play.setSecret('db', { password: 'three' });
  expect((await run('status', 'secret/db', '--wait', '--timeout=0s')).stderr).toContain('gave up after');
  releaseAgain();
  await until(() => play.rollouts('api') === 2);
  await play.setRollout('api', 'done');
  const done = await run('status', 'secret/db', '--wait');
  expect(done.code).toBe(0);
  expect(done.stdout).toMatch(/api +delivered +Current[^]*report +delivered +Stale +Notify[^]*: 2 delivered\.\n$/);
});

test('a workload that has not opted in holds --wait while it has older pods', async ({ expect }) => {
  const { play, run } = await open();
  const [, ...owners] = await play.apply(
    secret('db', { password: 'one' }),
    workload('forgotten', { ...uses.secret('db'), kind: 'DaemonSet', annotations: {} }),
    workload('opted-out', {
      ...uses.secret('db'),
      kind: 'DaemonSet',
      annotations: { 'knockon.dev/on-change': 'never' },
    }),
  );
  const podOf = ({ metadata: { name, uid } }) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, ownerReferences: [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name, uid, controller: true }] },
    spec: { containers: [{ name: 'app', image: 'app:1' }] },
  });
  await play.apply(...owners.map(podOf));
  await play.setSecret('db', { password: 'two' });
  const held = await run('status', 'secret/db', '--wait', '--timeout=0s');
  expect(held.stdout).toMatch(/forgotten +unknown .*It has not opted in\. 1 of 1 pods are older/);
  expect([held.code, held.stderr]).toEqual([
    1,
    expect.stringMatching(/waiting for daemonset\/forgotten \(it has not opted in\)\n/),
  ]);

  await nextSecond();
  await cluster.client.delete(pods, { namespace: play.namespace, name: 'forgotten' });
  await play.apply(podOf(owners[0]));
  const passed = await run('status', 'secret/db', '--wait');
  expect([passed.code, passed.stderr]).toEqual([
    0,
    expect.stringMatching(/^Note: daemonset\/opted-out may lack the change/),
  ]);
});

test('it covers other namespaces, and refuses what it cannot answer', async ({ expect }) => {
  const other = await Playground.open(cluster);
  const { play, operator, run, asAdmin } = await open(other);
  await play.adopt(secret('ca'), workload('web', uses.secret('ca')));
  await other.adopt(secret('ca'), workload('twin', uses.secret('ca')));
  await other.apply(
    workload('remote', { annotations: { ...optIn, 'knockon.dev/also': `secret/${play.namespace}/ca` } }),
  );
  const names = async (...words) =>
    Object.keys(changes(JSON.parse((await asAdmin('status', ...words, '-o', 'json')).stdout))).sort();
  expect(await names('secret/ca')).toEqual(['remote', 'web']);
  expect(await names('secret/ca', '-A')).toEqual(['remote', 'twin', 'web']);

  const resources = READ_WORKLOADS.resources.filter((each) => each !== 'secrets');
  const viewer = await joinTeam(play, operator, [{ ...READ_WORKLOADS, resources }], 'viewer');
  expect(changes(await viewer.json('status', 'secret/ca'))).toEqual({ web: 'unknown' });
  for (const [{ code, stderr }, message] of [
    [await viewer.run('status', 'secret/ca', '--wait'), 'you may not list Secrets'],
    [await run('status', 'cm/ca', '--wait'), `found no configmap/ca in namespace ${play.namespace}`],
    [await run('status', 'deploy/web', 'secret/ca'), 'name one source by itself'],
    [await run('status', 'secret'), 'write secret/NAME'],
  ])
    expect([code, stderr]).toEqual([1, expect.stringContaining(message)]);
});

test('it says which stage is running, and ends when that stage fails', async ({ expect }) => {
  const { play, run, json } = await open();
  const names = ['a', 'b', 'c'];
  await play.adopt(configMap('app', { a: '1' }), ...names.map((name) => workload(name, uses.all('app'))));
  for (const name of names) await play.setRollout(name, 'done');
  expect((await run('status', 'cm/app', '--wait')).code).toBe(0);
  await play.setKeys('app', { a: '2' });
  await expect
    .poll(async () => (await run('status', 'cm/app')).stdout)
    .toMatch(/: 1 delivering, 2 waiting\. Stage 1 is running\.\n$/);

  const first = names.find((name) => play.rollouts(name) === 1);
  await play.setRollout(first, 'failed');
  expect((await run('status', 'cm/app', '--wait')).stderr).toContain(`stuck at deployment/${first} (RolloutFailed)`);
  expect(changes(await json('status', 'cm/app'))[first]).toBe('stuck');
});
