import { afterAll, describe, test } from 'vitest';
import { fleetRegistrations } from '../../../src/controllers/fleet/schema.ts';
import { configMaps, deployments, secrets } from '../../../src/kube/resources.ts';
import { serveOnLoopback } from '../../stand-ins/loopback-server.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { startOperator } from '../../support/operator.ts';
import { until } from '../../support/wait.ts';
import { configMap, deployment, finishRollouts, hubOn, manifests, readyOf, registration, secret } from './hub.ts';
import { fleetsOn, settings } from './one-server.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());
const { client } = cluster;
const receiver = await serveOnLoopback(() => ({}));
cluster.onStop(receiver.stop);
const operator = await startOperator(cluster, {
  controllers: ['fleet'],
  args: ['--quiet-period=0', '--resync-period=2s'],
  env: {
    KNOCKON_RECEIVERS: JSON.stringify([
      { name: 'team', type: 'json', outcomes: ['failed', 'rolled-back', 'delivered'] },
    ]),
  },
});
const hub = hubOn(cluster, operator.namespace);
await hub.apply(secret('knockon-receivers', { team: receiver.url }, {}));
const fleetOf = fleetsOn(cluster, hub);

const annotate = (name, annotations) =>
  client.patch(fleetRegistrations.resource, { name }, { metadata: { annotations } });
const outcomes = async (name) => (await hub.registration(name)).status.history.map(({ outcome }) => outcome);
const rollback = { onFailure: 'rollback', soak: '0' };

/** A fleet that runs version 1. The Deployment of the version `bad` fails. */
async function running(id, letters, spec) {
  const fleet = await fleetOf(id, letters);
  const release = (version, ...more) =>
    fleet.publish(settings(version), deployment('web', '${NS}', { image: version }), ...more);
  const counts = async () => {
    for (const letter of letters) await finishRollouts(cluster, `${id}-${letter}`);
    return fleet.counts();
  };
  await release('1');
  await fleet.register(spec);
  await until(async () => (await counts()).current === letters.length);
  return { ...fleet, release, counts };
}

describe.concurrent('what a cluster was given', () => {
  test('is put back when a change fails there, and the rest stay held, repaired, until a fix', async ({ expect }) => {
    const { release, counts, ready, values, get } = await running('back', 'abc', { rollout: rollback });
    await annotate('back', { 'knockon.dev/receiver': 'team' });
    await release('bad', configMap('added', {}, '${NS}'));
    await expect
      .poll(() => counts().then(ready))
      .toMatch(/^RolledBack: .*back-a \(it was rolled back, since Deployment back-a\/web: [^;]*\)$/);
    expect([await counts(), await values(), await get(configMaps, 'a', 'added')]).toEqual([
      { failed: 1, waiting: 2 },
      ['1', '1', '1'],
      undefined,
    ]);
    const generations = () =>
      Promise.all([...'abc'].map(async (each) => (await get(deployments, each, 'web')).metadata.generation));
    for (const letter of 'ac') await client.delete(configMaps, { namespace: `back-${letter}`, name: 'settings' });
    await expect.poll(values).toEqual(['1', '1', '1']);
    expect(await generations()).toEqual([3, 1, 1]);
    const told = () => receiver.requests.map(({ body }) => JSON.parse(body).title);
    await expect.poll(told).toContain(`Change to configmap/${operator.namespace}/back: 1 rolled back`);

    await release('2');
    await expect.poll(counts).toEqual({ current: 3 });
    expect([await values(), await outcomes('back')]).toEqual([
      ['2', '2', '2'],
      ['Delivered', 'RolledBack', 'Delivered'],
    ]);
    await expect.poll(() => told().at(-1)).toMatch(/back: 1 delivered$/);
  });

  test('is not put back for a failure that was there before the change, nor on a first install', async ({ expect }) => {
    const { publish, counts, ready, values } = await running('before', 'a', { rollout: rollback });
    const conditions = [{ type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' }];
    const status = { availableReplicas: 0, readyReplicas: 0, conditions };
    await client.patch(deployments, { namespace: 'before-a', name: 'web' }, { status }, { subresource: 'status' });
    await publish(settings('2'), deployment('web', '${NS}', { image: '1' }));
    await expect.poll(() => outcomes('before')).toEqual([expect.anything(), 'Failed']);
    expect([await counts(), await values(), await ready()]).toEqual([
      { failed: 1 },
      ['2'],
      expect.stringMatching(/^ClustersFailed/),
    ]);

    const first = await fleetOf('first', 'a');
    await first.publish(settings('1'), deployment('web', '${NS}', { image: 'bad' }));
    await first.register({ rollout: rollback });
    await expect.poll(() => finishRollouts(cluster, 'first-a').then(first.ready)).toMatch(/^ClustersFailed/);
    expect(await first.values()).toEqual(['1']);
  });

  test('is replaced at once on every cluster that a change broke', async ({ expect }) => {
    const { release, register, counts, values } = await running('broken', 'abc', {});
    await release('bad');
    await expect.poll(counts).toEqual({ failed: 3 });
    await register({ rollout: { maxUnavailable: 1, soak: '1h' } });
    await until(async () => (await hub.registration('broken')).status.observedGeneration === 2);
    await release('1');
    await expect.poll(values).toEqual(['1', '1', '1']);
  });

  test('is put back on request, and the content is tried again on request', async ({ expect }) => {
    const { release, counts, ready, values } = await running('asked', 'ab', {});
    const knockon = (verb) =>
      knockonCommand(cluster, [verb, 'fleetregistration/asked', '--operator-namespace', operator.namespace]);
    expect(await knockon('rollback')).toMatchObject({ code: 1, stderr: expect.stringContaining('no earlier content') });
    await release('2');
    await expect.poll(() => counts().then(() => outcomes('asked'))).toEqual(['Delivered', 'Delivered']);
    expect(await knockon('rollback')).toMatchObject({ code: 0, stdout: expect.stringContaining('is RolledBack') });
    await expect.poll(values).toEqual(['1', '1']);
    await expect.poll(ready).toMatch(/^RolledBack: .*knockon deliver/);
    expect(await knockon('deliver')).toMatchObject({ code: 0 });
    await expect.poll(values).toEqual(['2', '2']);
    await expect.poll(counts).toEqual({ current: 2 });
    expect((await knockon('history')).stdout).toMatch(
      /configmap\/asked +re-install +RolledBack\n.*knockon.dev\/deliver +re-install +Delivered\n$/,
    );
  });
});

describe.concurrent('dependsOn', () => {
  const dependent = (name, fleet, spec) => [
    manifests(name, configMap(name, {}, '${NS}')),
    registration(name, { ...fleet.spec, manifests: [{ configMap: name }], ...spec }),
  ];

  test('holds a registration on each cluster until the other is healthy there, and removes it first', async ({
    expect,
  }) => {
    const fleet = await fleetOf('base', 'ab');
    const { publish, register, get } = fleet;
    await hub.apply(...dependent('top', fleet, { dependsOn: ['base'], rollout: { maxUnavailable: 1 } }));
    await expect
      .poll(() => readyOf(hub.registration('top')))
      .toMatch(/^AwaitingDependency: .*base, which does not exist/);
    await publish(deployment('web', '${NS}'));
    await register();
    await until(() => get(deployments, 'b', 'web'));
    await finishRollouts(cluster, 'base-b');
    await expect.poll(() => hub.counts('top')).toEqual({ current: 1, waiting: 1 });
    expect(await get(configMaps, 'a', 'top')).toBeUndefined();
    await expect.poll(() => finishRollouts(cluster, 'base-a').then(() => hub.counts('top'))).toEqual({ current: 2 });

    await hub.deleteRegistration('base');
    await expect.poll(fleet.ready).toMatch(/^Removing: .*what depends on it has left this cluster: top/);
    await hub.deleteRegistration('top');
    await expect.poll(() => hub.registration('base')).toBeUndefined();
    const deleted = fleet.proxies.a.requests.filter(({ method }) => method === 'DELETE');
    expect(deleted.map(({ path }) => path.split('/').at(-1))).toEqual(['top', 'web']);
  });

  test('reports a cycle, which holds no removal', async ({ expect }) => {
    const fleet = await fleetOf('cycle', 'a');
    await hub.apply(...dependent('hen', fleet, { dependsOn: ['egg'] }), ...dependent('egg', fleet, {}));
    await expect.poll(() => hub.counts('hen')).toEqual({ current: 1 });
    await hub.editRegistration('egg', { dependsOn: ['hen'] });
    await expect.poll(() => readyOf(hub.registration('hen'))).toMatch(/^DependencyCycle: .*hen → egg → hen/);
    await hub.deleteCluster('cycle-a');
    await expect.poll(() => hub.cluster('cycle-a')).toBeUndefined();
  });
});

test('a rollback is finished after a kill, and a lost key does not try the content again', async ({ expect }) => {
  const { release, counts, ready, values, writes } = await running('killed', 'ab', { rollout: rollback });
  const killed = operator.killAfterWrite(
    ({ path, body }) => path.includes('/killed-') && body.includes('rolling back'),
  );
  await release('bad');
  await until(() => counts().then(() => !operator.running));
  await killed;
  await operator.start();
  await expect.poll(() => counts().then(ready)).toMatch(/^RolledBack: .*was rolled back.*deadline\)$/);
  expect(await values()).toEqual(['1', '1']);

  const [before, { taken }] = [writes().length, (await hub.installation('killed', 'killed-a')).status];
  await operator.stop();
  await client.delete(secrets, { namespace: operator.namespace, name: 'knockon-key' });
  await operator.start();
  await until(async () => (await hub.installation('killed', 'killed-a')).status.taken.key !== taken.key);
  await expect.poll(counts).toEqual({ failed: 1, waiting: 1 });
  await operator.idle();
  expect([writes().length, await outcomes('killed')]).toEqual([before, ['Delivered', 'RolledBack']]);
  expect(operator.log).not.toMatch(/\bERROR\b|"level":"error"/i);
});
