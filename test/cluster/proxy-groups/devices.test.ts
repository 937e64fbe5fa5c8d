// What knockon may do to a device on the control server, and to whose.
import { afterAll, describe, test } from 'vitest';
import { pods, secrets } from '../../../src/kube/resources.ts';
import { HeadscaleApi } from '../../stand-ins/headscale-api.ts';
import { TailscaleApi } from '../../stand-ins/tailscale-api.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { findProgram } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { newMachineKey, TestGroup } from './test-group.ts';

const controllerManager = (await findProgram('kube-controller-manager')) !== undefined;
const cluster = await startCluster({ controllerManager });
afterAll(() => cluster.stop());
const operator = await startOperator(cluster, { controllers: ['proxy-groups'], args: ['--resync-period=2s'] });
const { client } = cluster;
const namespace = 'knockon-proxies';

async function newGroup(name: string, Server = HeadscaleApi) {
  const server = await new Server().start();
  cluster.onStop(() => server.stop());
  return new TestGroup(operator, name, server);
}

const released = (group) =>
  until(async () => !(await group.read())?.metadata.finalizers?.includes('knockon.dev/tailnet-devices'));
const tagsOn = ({ server }) => [...server.devices.values()].map(({ tags }) => tags);

/** The first to join the new database gets id 1, and the address that the replica had. */
function rebuildWith({ server }, device = { hostname: 'laptop', tags: [] }) {
  server.rebuild();
  return structuredClone(server.addDevice({ ...device, machineKey: newMachineKey().public }));
}

async function rejoin(group) {
  await group.writeState(0, { reissue_authkey: '' });
  await until(async () => (await group.config(0)).AuthKey);
  await group.writeState(0, { reissue_authkey: null });
  await client.delete(pods, { namespace, name: `${group.name}-0` });
  await group.boot(0);
  await until(async () => !(await group.config(0)).AuthKey);
  await group.reaches('ProxyGroupReady');
}

describe.concurrent.skipIf(!controllerManager)("after the control server's database is rebuilt", () => {
  test.for([
    ['deleting', (group) => group.delete().then(() => released(group))],
    ['scaling', (group) => group.edit({ replicas: 0 }).then(() => group.reaches('ProxyGroupReady'))],
    ['rejoining', rejoin],
    [
      'foreground',
      async (group) => {
        const hold = (finalizers) =>
          client.patch(pods, { namespace, name: 'foreground-0' }, { metadata: { finalizers } });
        await hold(['test.example/slow']);
        await cluster.kubectl('delete', 'proxygroup', group.name, '--cascade=foreground', '--wait=false');
        await client.delete(secrets, { namespace, name: 'foreground-0' });
        await hold([]);
        await released(group);
      },
    ],
  ])("%s leaves alone a stranger's device with the replica's id, name and tags", async ([name, act], { expect }) => {
    const group = await (await newGroup(name)).run({ replicas: 1 });
    const stranger = rebuildWith(group, { hostname: `${name}-0`, tags: ['tag:k8s'] });
    await act(group);
    expect(group.server.devices.get('1')).toEqual(stranger);
    await expect.poll(() => group.events()).toContainEqual(expect.objectContaining({ reason: 'DeviceNotOurs' }));
  });

  test('the replica is reported as missing, and the laptop is not tagged', async ({ expect }) => {
    const group = await (await newGroup('laptop')).run({ replicas: 1 });
    rebuildWith(group);
    await group.edit({ tags: ['tag:other'] });
    await group.reaches('DeviceMissing');
    expect(tagsOn(group)).toEqual([[]]);
  });

  test('a replica that joins again with its old id is ready, and holds no key', async ({ expect }) => {
    const group = await (await newGroup('same')).run({ replicas: 1 });
    group.server.rebuild();
    await group.reaches('DeviceMissing');
    await rejoin(group);
    expect([[...group.server.devices.keys()], group.server.openKeys]).toEqual([['1'], []]);
  });

  test("a stranger's auth key with the id of ours is not revoked", async ({ expect }) => {
    const group = await (await newGroup('keys')).create({ replicas: 1 });
    await group.reaches('ProxyGroupCreating');
    group.server.rebuild();
    group.server.issue('1', 'hskey-auth-someone-else-0123456789', [], Infinity);
    await group.delete();
    await released(group);
    expect(group.server.openKeys).toHaveLength(1);
  });
});

describe.concurrent.skipIf(!controllerManager)('an edit to tags', () => {
  const wide = { tags: ['tag:k8s', 'tag:Prod'] };

  test.for([
    ['tailscale', TailscaleApi],
    ['headscale', HeadscaleApi],
  ])('reaches each device on %s, also one that joins with an earlier key', async ([name, Server], { expect }) => {
    const group = await (await newGroup(name, Server)).create(wide);
    await group.boot(0);
    await until(() => group.config(1));
    await group.edit({ tags: ['tag:k8s'] });
    await expect.poll(() => group.reaches('ProxyGroupCreating')).toContain(`spec.tags has not reached ${name}-1`);
    await group.boot(1);
    await group.reaches('ProxyGroupReady');
    expect(tagsOn(group)).toEqual([['tag:k8s'], ['tag:k8s']]);
    expect([await group.rollouts(), group.writes.filter(({ path }) => path.includes('/pods/'))]).toEqual([0, []]);
  });

  test('that the server refuses is said not to have arrived, and holds up no removal', async ({ expect }) => {
    const group = await (await newGroup('refused', TailscaleApi)).run(wide);
    await group.edit({ tags: ['tag:theirs'] });
    expect(await group.reaches('ControlServerRefused')).toMatch(
      /own every tag in spec.tags; spec.tags has not reached refused-0, refused-1$/,
    );
    await group.edit({ replicas: 1 });
    await expect.poll(() => tagsOn(group)).toEqual([wide.tags]);
    await group.edit({ tags: ['tag:k8s'] });
    await group.reaches('ProxyGroupReady');
    expect(tagsOn(group)).toEqual([['tag:k8s']]);
  });

  test('that an earlier release did not deliver is reported', async ({ expect }) => {
    const group = await (await newGroup('earlier')).run({ replicas: 1 });
    group.server.devices.get('1').tags = ['tag:k8s', 'tag:admin'];
    expect(await group.reaches('ExtraTags')).toMatch(/^earlier-0 has tag:admin, which spec.tags lacks/);
    group.server.devices.get('1').tags = ['tag:k8s'];
    await group.reaches('ProxyGroupReady');
  });
});
