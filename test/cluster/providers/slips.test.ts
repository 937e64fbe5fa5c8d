import { afterAll, describe, expect, test } from 'vitest';
import { defineResource, deployments } from '../../../src/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { until } from '../../support/wait.ts';
import { conditionOf, provider, releaseConfigMap, resourceOf, rollOut } from './small-provider.ts';

const namespace = 'capi-system';
const cluster = await startCluster();
afterAll(() => cluster.stop());
const { client } = cluster;
const operator = await startOperator(cluster, { controllers: ['providers'], providerNamespaces: [namespace] });
const apply = (...objects) => cluster.apply(objects, namespace);
const claims = defineResource('v1', 'PersistentVolumeClaim', 'persistentvolumeclaims');

function subject(name, kind = 'AddonProvider') {
  const key = { name, namespace };
  const get = () => client.get(resourceOf(kind), key);
  const reaches = (reason) =>
    until(async () => {
      if (reason === 'Available') await rollOut(cluster, namespace, name);
      const ready = conditionOf(await get());
      expect(ready).toMatchObject({ reason });
      return ready.message;
    });
  return {
    key,
    get,
    reaches,
    deployment: () => client.get(deployments, key),
    publish(version, edit = (text) => text) {
      const release = releaseConfigMap(name, version);
      return apply({ ...release, data: { ...release.data, components: edit(release.data.components) } });
    },
    async set(version, reason, more = {}) {
      await apply(provider(kind, name, { version, ...more }));
      return reaches(reason);
    },
    /** Leaves the status as release 19ca37a wrote it. */
    async asReleased() {
      const status = { shipped: null, availableVersions: null, strategicFrom: null };
      await client.patch(resourceOf(kind), key, { status }, { subresource: 'status' });
    },
  };
}

const cutShort = (text) => text.slice(0, text.indexOf('apiVersion: apps/v1'));

const core = subject('cluster-api', 'CoreProvider');
await core.publish('v1.0.0');
await core.set('v1.0.0', 'Available');

describe.concurrent('a provider', () => {
  test('stays whole when its release, or the next, is cut short', async () => {
    const addon = subject('cut');
    await addon.publish('v1.0.0');
    await addon.set('v1.0.0', 'Available');
    await addon.publish('v1.0.0', cutShort);
    expect(await addon.reaches('IncompleteRelease')).toMatch(/\(Deployment\), so nothing is changed/);
    await addon.publish('v1.1.0', cutShort);
    await addon.set('v1.1.0', 'IncompleteRelease');
    expect((await addon.deployment()).metadata.generation).toBe(1);
    await addon.set('v1.1.0', 'Available', { allowEmpty: true });
    expect(await addon.deployment()).toBeUndefined();
  });

  test('goes back after an upgrade whose pods never start, but no further', async () => {
    const addon = subject('back');
    for (const version of ['v1.1.0', 'v1.11.0', 'v1.12.0']) await addon.publish(version);
    await addon.set('v1.11.0', 'Available');
    const change = async (version) => {
      await addon.set(version, 'StoppingOldVersion');
      await client.patch(deployments, addon.key, { status: null }, { subresource: 'status' });
      await addon.reaches('WaitingForComponents');
    };
    await change('v1.12.0');
    expect(await addon.set('v1.1.0', 'UnsupportedProviderDowngradeReason')).toContain('no further than v1.11.0');
    await addon.set('v1.11.0', 'Available');
    expect((await addon.deployment()).spec).toMatchObject({
      replicas: 1,
      template: { spec: { containers: [{ image: 'example.com/back:v1.11.0' }] } },
    });
  });

  test('does not go back once a stored version has moved', async () => {
    const addon = subject('stored');
    const v2 = '{ name: v2, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }';
    await addon.publish('v1.0.0');
    await addon.publish('v1.1.0', (text) =>
      text.replace('storage: true', 'storage: false').replace('versions: [', `$&${v2}, `),
    );
    await addon.set('v1.0.0', 'Available');
    await addon.set('v1.1.0', 'Available');
    expect(await addon.set('v1.0.0', 'UnsupportedProviderDowngradeReason')).toContain(
      'things.stored.example.com at v2',
    );
  });

  test('leaves its claim when it is deleted', async () => {
    const addon = subject('claims');
    const spec = '{ accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }';
    await addon.publish(
      'v1.0.0',
      (text) => `${text}{ apiVersion: v1, kind: PersistentVolumeClaim, metadata: { name: claims }, spec: ${spec} }`,
    );
    await addon.set('v1.0.0', 'Available');
    await cluster.kubectl('delete', '-n', namespace, 'addonprovider/claims');
    expect(await addon.deployment()).toBeUndefined();
    expect((await client.get(claims, addon.key)).metadata.deletionTimestamp).toBeUndefined();
  });
});

test('a status from release 19ca37a is guarded in the same way, and has the way back', async () => {
  const [cut, stuck] = [subject('earlier-cut'), subject('earlier-stuck')];
  for (const each of [cut, stuck]) {
    await each.publish('v1.1.0');
    await each.set('v1.1.0', each === cut ? 'Available' : 'WaitingForComponents');
  }
  await operator.stop();
  await Promise.all([cut.asReleased(), stuck.asReleased(), cut.publish('v1.1.0', cutShort), stuck.publish('v1.0.0')]);
  await operator.start();
  await cut.reaches('IncompleteRelease');
  await cut.set('v1.0.0', 'UnsupportedProviderDowngradeReason');
  await stuck.set('v1.0.0', 'Available');
});

test('a patch that names an image keeps the rest of the container, but not before the spec of an earlier knockon is edited', async () => {
  const addon = subject('patched');
  const patch = 'spec: { template: { spec: { containers: [{ name: manager, image: mirror }] } } }';
  const patches = [{ target: { kind: 'Deployment' }, patch }];
  const container = async () => (await addon.deployment()).spec.template.spec.containers[0];
  await addon.publish('v1.0.0');
  await addon.set('v1.0.0', 'Available', { patches });
  expect(await container()).toMatchObject({ image: 'mirror', args: ['--feature-gates=MachinePool=true'] });

  await operator.stop();
  await addon.asReleased();
  await client.patch(deployments, addon.key, [{ op: 'remove', path: '/spec/template/spec/containers/0/args' }]);
  await operator.start();
  await expect
    .poll(() => cluster.events(namespace, 'patched'))
    .toContainEqual(expect.objectContaining({ reason: 'CorrectionPending' }));
  await until(async () => (await addon.get()).status.strategicFrom);
  expect((await container()).args).toBeUndefined();
  await addon.set('v1.0.0', 'Available', { patches, allowEmpty: false });
  expect((await container()).args).toHaveLength(1);
});

test('--cascade=orphan leaves a provider running, also if knockon is down, and a new object takes it over', async () => {
  const before = await core.deployment();
  await operator.stop();
  cluster.plane.startControllerManager();
  await cluster.kubectl('delete', '-n', namespace, 'coreprovider/cluster-api', '--cascade=orphan', '--wait=false');
  await until(async () => !(await core.get()).metadata.finalizers.includes('orphan'));
  await operator.start();
  await expect.poll(core.get).toBeUndefined();
  expect((await core.deployment()).metadata).toMatchObject({
    uid: before.metadata.uid,
    annotations: { 'knockon.dev/bundle': '' },
  });
  await apply(provider('CoreProvider', 'cluster-api', { version: 'v1.0.0' }));
  await until(async () => (await core.deployment()).metadata.annotations['knockon.dev/bundle']);
  expect((await core.deployment()).spec).toEqual(before.spec);
});
