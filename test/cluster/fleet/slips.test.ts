import { afterAll, describe, test } from 'vitest';
import { installations } from '../../../src/controllers/fleet/pairs.ts';
import { RECORD } from '../../../src/delivery/record.ts';
import { configMaps, defineResource, deployments, jobs, leases, secrets } from '../../../src/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { startOperator } from '../../support/operator.ts';
import { until } from '../../support/wait.ts';
import {
  configMap,
  deployment,
  finishRollouts,
  fleetCluster,
  hubOn,
  manifests,
  readyOf,
  registration,
  secret,
} from './hub.ts';
import { fleetsOn, settings } from './one-server.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());
const { client } = cluster;
const operator = await startOperator(cluster, {
  controllers: ['fleet'],
  args: ['--quiet-period=0', '--resync-period=2s'],
});
const hub = hubOn(cluster, operator.namespace);
const fleetOf = fleetsOn(cluster, hub);

const claims = defineResource('v1', 'PersistentVolumeClaim', 'persistentvolumeclaims');
const claim = {
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name: 'data', namespace: '${NS}' },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
};
const hook = (name, events) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name, namespace: '${NS}', annotations: { 'helm.sh/hook': events } },
  spec: { suspend: true, template: { spec: { restartPolicy: 'Never', containers: [{ name, image: 'job' }] } } },
});
const notes = async (name, reason) =>
  (await cluster.events('default', name)).filter((event) => event.reason === reason).map(({ note }) => note);
const deletes = ({ writes }) => writes().filter(({ method }) => method === 'DELETE');
const ownerOf = async (reading) => (await reading).metadata.annotations['knockon.dev/bundle'];

async function installed(id, letters, spec = {}, objects = [settings('1'), claim]) {
  const fleet = await fleetOf(id, letters);
  await fleet.publish(...objects);
  await fleet.register(spec);
  await until(async () => {
    for (const letter of letters) await finishRollouts(cluster, `${id}-${letter}`);
    return (await fleet.counts()).current === letters.length;
  });
  return fleet;
}

describe.concurrent('removal', () => {
  test('is held when the selector matches nothing, until that is fixed or allowed', async ({ expect }) => {
    const { register, ready, counts, writes, values, get } = await installed('typo', 'ab');
    const mistyped = { clusterSelector: { matchLabels: { fleet: 'tpyo' } } };
    const before = writes().length;
    await register(mistyped);
    await expect.poll(ready).toMatch(/^EmptySelection: spec.clusterSelector/);
    await expect.poll(() => notes('typo', 'EmptySelection')).toHaveLength(1);
    const wait = [
      'status',
      'fleetregistration/typo',
      '--wait',
      '--timeout=1s',
      '--operator-namespace',
      operator.namespace,
    ];
    expect(await knockonCommand(cluster, wait)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('EmptySelection'),
    });
    await client.delete(installations, (await hub.installation('typo', 'typo-a')).metadata);
    await expect.poll(() => readyOf(hub.installation('typo', 'typo-a'))).toMatch(/^EmptySelection/);
    await register();
    await expect.poll(counts).toEqual({ current: 2 });
    expect(writes()).toHaveLength(before);

    await register({ ...mistyped, allowEmpty: true });
    await expect.poll(() => hub.installations('typo')).toEqual([]);
    expect(await values()).toEqual([undefined, undefined]);
    expect((await get(claims, 'a', 'data')).metadata.deletionTimestamp).toBeUndefined();
    await expect
      .poll(() => notes('typo', 'Removed'))
      .toContain('On cluster typo-a, deleted ConfigMap typo-a/settings, and kept PersistentVolumeClaim typo-a/data');
  });

  test('waits for suspend, for its turn and for the soak, and can be called off', async ({ expect }) => {
    const { register, ready, counts, values } = await installed('paced', 'abc');
    const rollout = { maxUnavailable: 1, soak: '1h' };
    await hub.editCluster('paced-c', { metadata: { labels: { only: 'paced' } } });
    const narrowed = { rollout, clusterSelector: { matchLabels: { only: 'paced' } } };
    await register({ ...narrowed, suspend: true });
    await expect.poll(ready).toMatch(/^Suspended/);
    await expect.poll(() => readyOf(hub.installation('paced', 'paced-a'))).toMatch(/^Suspended/);
    expect(await values()).toEqual(['1', '1', '1']);

    await register(narrowed);
    await expect.poll(ready).toMatch(/^Removing: .*paced-a \(its objects are removed.*paced-b \(its removal waits/);
    expect(await values()).toEqual([undefined, '1', '1']);
    await register();
    await expect.poll(counts).toEqual({ current: 3 });
    expect(await values()).toEqual(['1', '1', '1']);
  });

  test('of a deleted registration is paced too', async ({ expect }) => {
    const { ready, values } = await installed('deleted', 'abc');
    await hub.editRegistration('deleted', { suspend: true, rollout: { maxUnavailable: 1, soak: '1h' } });
    await hub.deleteRegistration('deleted');
    await expect.poll(ready).toMatch(/^Removing: .*spec.suspend is set/);
    expect(await values()).toEqual(['1', '1', '1']);
    await hub.editRegistration('deleted', { suspend: false });
    await expect.poll(ready).toMatch(/the next cluster waits until/);
    expect(await values()).toEqual([undefined, '1', '1']);
    await hub.editRegistration('deleted', { rollout: { soak: '200ms' } });
    await expect.poll(() => hub.registration('deleted')).toBeUndefined();
    expect(await values()).toEqual([undefined, undefined, undefined]);
  });

  test('of a key keeps its claim, which comes back with the key', async ({ expect }) => {
    const fleet = await installed('key', 'a');
    await fleet.publish(settings('1'));
    await expect.poll(() => ownerOf(fleet.get(claims, 'a', 'data'))).toBe('');
    await fleet.publish(settings('1'), claim);
    await expect.poll(() => ownerOf(fleet.get(claims, 'a', 'data'))).toMatch(/^FleetInstallation\/key-/);
    expect(deletes(fleet)).toEqual([]);
  });
});

describe.concurrent('an object is handed over, and never deleted', () => {
  const owners = ({ get }, letters) =>
    Promise.all([...letters].map((each) => ownerOf(get(configMaps, each, 'settings'))));

  test('when its registration is renamed', async ({ expect }) => {
    const rollout = { maxUnavailable: 1 };
    const fleet = await installed('old', 'ab', { rollout });
    await hub.apply(registration('new', { ...fleet.spec, rollout }));
    await hub.deleteRegistration('old');
    await expect.poll(() => hub.registration('old')).toBeUndefined();
    await expect.poll(() => hub.counts('new')).toEqual({ current: 2 });
    expect((await owners(fleet, 'ab')).join()).toMatch(/^FleetInstallation\/new-.*,FleetInstallation\/new-/);
    expect(deletes(fleet)).toEqual([]);
  });

  test('when its cluster is renamed', async ({ expect }) => {
    const fleet = await installed('moved', 'a');
    await hub.apply(fleetCluster('moved-anew', (await hub.cluster('moved-a')).spec, { fleet: 'moved' }));
    await hub.deleteCluster('moved-a');
    await expect.poll(() => hub.cluster('moved-a')).toBeUndefined();
    await expect.poll(() => owners(fleet, 'a')).toEqual([expect.stringContaining('moved-anew')]);
    expect(deletes(fleet)).toEqual([]);
  });

  test('when it moves to a registration that has not had its turn, and back', async ({ expect }) => {
    const [stays, other] = ['stays', 'other'].map((name) => configMap(name, {}, '${NS}'));
    const fleet = await installed('from', 'a', {}, [stays, settings('1')]);
    const to = (suspend) => registration('to', { ...fleet.spec, manifests: [{ configMap: 'to' }], suspend });
    await hub.apply(manifests('to', other, settings('1')), to(true));
    await expect.poll(() => readyOf(hub.registration('to'))).toMatch(/^Suspended/);
    await fleet.publish(stays);
    await expect.poll(() => owners(fleet, 'a')).toEqual(['']);
    await hub.apply(to(false));
    await expect.poll(() => hub.counts('to')).toEqual({ current: 1 });

    // Each now wants what the other has.
    await fleet.publish(other, settings('1'), stays);
    await expect.poll(fleet.ready).toMatch(/belongs to FleetInstallation\/to-/);
    await hub.apply(manifests('to', stays));
    await fleet.publish(other, settings('1'));
    await expect.poll(() => Promise.all([fleet.counts(), hub.counts('to')])).toEqual([{ current: 1 }, { current: 1 }]);
    await expect.poll(() => ownerOf(fleet.get(configMaps, 'a', 'stays'))).toContain('/to-');
    expect(deletes(fleet)).toEqual([]);
  });
});

describe.concurrent("what a target's knockon says", () => {
  const reads = { envFrom: [{ configMapRef: { name: 'settings' } }] };
  const report = (namespace, name, hold?, more = {}) => {
    const delivery = {
      action: 'http',
      causes: [{ source: 'configmap/settings' }],
      id: 'a',
      seenAt: 1,
      changedAt: 1,
      startedAt: 1,
      stalled: true,
      failed: true,
      ...more,
    };
    const failure = hold && { delivery, hold: { state: 'Stale', reason: hold, message: 'It went wrong.', since: 1 } };
    const record = JSON.stringify({ v: 1, key: 'k', sources: { 'configmap/settings': { digest: 'a' } }, ...failure });
    return client.patch(deployments, { namespace, name }, { metadata: { annotations: { [RECORD]: record } } });
  };

  test.for([
    ['ConfigRejected', 'in the bundle', {}],
    ['RolledBack', 'in the bundle', { rolledBackAt: 2 }],
    ['PodFailing', 'that only reads its ConfigMap', {}],
  ])('%s of a workload %s stops the rest', async ([reason, where, more], { expect }) => {
    const id = reason.toLowerCase();
    const bundled = where === 'in the bundle' ? [deployment('web', '${NS}', reads)] : [];
    const { publish, register, counts, ready, values } = await installed(id, 'abc', {}, [settings('1'), ...bundled]);
    if (bundled.length === 0) await cluster.apply(deployment('web', `${id}-a`, reads));
    await cluster.apply(deployment('unrelated', `${id}-a`));
    await report(`${id}-a`, 'unrelated', 'RolloutFailed');
    await report(`${id}-a`, 'web');
    await register({ rollout: { maxUnavailable: 1, soak: '1h' } });
    await until(async () => (await hub.registration(id)).status.observedGeneration === 2);
    await publish(settings('bad'), ...bundled);
    await expect.poll(values).toEqual(['bad', '1', '1']);
    await report(`${id}-a`, 'web', reason, more);
    await expect.poll(counts).toEqual({ failed: 1, waiting: 2 });
    await register({ rollout: { maxUnavailable: 2 } });
    await until(async () => (await hub.registration(id)).status.observedGeneration === 3);
    expect(await ready()).toContain(`(Deployment ${id}-a/web: the knockon on that cluster reports Stale (${reason}))`);
    expect(await counts()).toEqual({ failed: 1, waiting: 2 });

    await publish(settings('2'), ...bundled);
    await report(`${id}-a`, 'web');
    await finishRollouts(cluster, `${id}-a`);
    await expect.poll(counts).toEqual({ current: 3 });
  });
});

describe.concurrent('text', () => {
  const script = 'rm -rf "/data/${SHARD#shard-}"; echo $$';

  test('arrives as written, in the target namespace, and without the hooks of other events', async ({ expect }) => {
    const { register, counts, get } = await fleetOf('text', 'a');
    const yaml = (name, data) => `apiVersion: v1\nkind: ConfigMap\nmetadata: { name: ${name} }\ndata:\n  ${data}\n`;
    const hooks = [
      hook('wipe', 'pre-delete, post-rollback'),
      hook('test', 'test'),
      hook('migrate', 'pre-install,pre-delete'),
    ];
    await hub.apply(
      secret('text', { VALUE: 'abc #def' }),
      configMap('text', {
        ...manifests('', ...hooks).data,
        a: yaml('a', `value: \${VALUE}\n  script: |-\n    ${script}`),
      }),
      configMap('verbatim', { b: yaml('b', 'value: ${VALUE} $${HOME} ${HOME}') }),
    );
    const spec = {
      configSecret: { name: 'text' },
      manifests: [{ configMap: 'text' }, { configMap: 'verbatim', substitute: false }],
    };
    await register({ ...spec, targetNamespace: '${NS}-made' });
    await expect.poll(counts).toEqual({ current: 1 });
    expect((await get(configMaps, 'a-made', 'a')).data).toEqual({ value: 'abc #def', script });
    expect((await get(configMaps, 'a-made', 'b')).data).toEqual({ value: '${VALUE} $${HOME} ${HOME}' });
    expect((await client.list(jobs, { namespace: 'text-a' })).map(({ metadata }) => metadata.name)).toEqual([
      'migrate',
    ]);
    await expect
      .poll(() => notes('text', 'HooksLeftOut'))
      .toEqual([expect.stringContaining('Job text-a/wipe; Job text-a/test')]);

    await register({ ...spec, targetNamespace: '${NS}-mdae' });
    await expect
      .poll(() => readyOf(hub.installation('text', 'text-a')))
      .toMatch(/^Refused: .*namespace does not exist/);
    expect(await get(configMaps, 'a-made', 'a')).toBeDefined();
  });
});

test.concurrent('a copy is not emptied, unless the registration allows it', async ({ expect }) => {
  const publish = (values) =>
    hub.apply({
      ...secret('copied'),
      data: Object.fromEntries(Object.entries(values).map(([key, value]) => [key, btoa(value)])),
    });
  const copy = [{ kind: 'Secret', name: 'copied', toNamespace: '${NS}' }];
  const full = { user: 'a', password: 'b', unused: '' };
  await publish(full);
  const { register, ready, counts, writes, get } = await installed('copy', 'a', { copy });
  const before = writes().length;
  await publish({});
  await expect.poll(ready).toMatch(/Secret copied is empty, so nothing is changed/);
  await publish({ ...full, password: '\n' });
  await expect.poll(ready).toMatch(/Secret copied has nothing under password/);
  await publish(full);
  await expect.poll(counts).toEqual({ current: 1 });
  expect(writes()).toHaveLength(before);

  await publish({ password: 'c' });
  await expect.poll(async () => (await get(secrets, 'a', 'copied')).data).toEqual({ password: btoa('c') });
  await publish({});
  await register({ copy, allowEmpty: true });
  await expect.poll(async () => (await get(secrets, 'a', 'copied')).data).toBeUndefined();
});

test('text that an earlier knockon altered is reported, and corrected only by the next change', async ({ expect }) => {
  const objects = [settings('echo $$'), hook('wipe', 'pre-delete')];
  const { publish, ready, values, writes, get } = await installed('earlier', 'a', {}, objects);
  await operator.stop();
  // What release 19ca37a leaves for these manifests.
  const { metadata, status } = await hub.installation('earlier', 'earlier-a');
  const asInstalled = (object) => {
    const annotations = { ...object.metadata.annotations, 'knockon.dev/bundle': `FleetInstallation/${metadata.name}` };
    return { ...object, metadata: { ...object.metadata, namespace: 'earlier-a', annotations } };
  };
  const asKnockon = client.with({ fieldManager: 'knockon' });
  await asKnockon.apply(configMaps, asInstalled(settings('echo $')));
  const { uid } = (await asKnockon.apply(jobs, asInstalled(objects[1]))).metadata;
  const inventory = [
    ...status.inventory,
    { apiVersion: 'batch/v1', kind: 'Job', namespace: 'earlier-a', name: 'wipe', uid },
  ];
  await client.patch(installations, metadata, { status: { asWritten: null, inventory } }, { subresource: 'status' });
  const before = writes().length;

  await operator.start();
  await expect.poll(ready).toMatch(/^Current: .*the next change corrects text/);
  await expect
    .poll(() => notes('earlier', 'CorrectionPending'))
    .toEqual([expect.stringContaining('ConfigMap earlier-a/settings; Job earlier-a/wipe')]);
  await operator.stop();
  await client.delete(secrets, { namespace: operator.namespace, name: 'knockon-key' });
  await operator.start();
  await until(async () => (await hub.installation('earlier', 'earlier-a')).status.taken.key !== status.taken.key);
  expect(writes()).toHaveLength(before);

  await client.delete(jobs, { namespace: 'earlier-a', name: 'wipe' });
  await client.delete(configMaps, { namespace: 'earlier-a', name: 'settings' });
  await expect.poll(values).toEqual(['echo $']);
  await publish(...objects, configMap('added', {}, '${NS}'));
  await expect.poll(values).toEqual(['echo $$']);
  await expect.poll(ready).toBe('Current: 1 of 1 clusters are current');
  expect(await get(jobs, 'a', 'wipe')).toBeUndefined();
});

test('--cascade=orphan orphans and no other way of deleting does, also while knockon is down', async ({ expect }) => {
  const [byRegistration, byCluster, foreground] = await Promise.all([
    installed('orphan', 'a'),
    installed('orphan-cluster', 'a'),
    installed('foreground', 'a'),
  ]);
  await operator.stop();
  cluster.plane.startControllerManager();
  const remove = (name, how) => cluster.kubectl('delete', name, `--cascade=${how}`, '--wait=false');
  await remove('fleetregistration/orphan', 'orphan');
  await remove('fleetcluster/orphan-cluster-a', 'orphan');
  await remove('fleetregistration/foreground', 'foreground');
  const deleted = () =>
    Promise.all([hub.registration('orphan'), hub.cluster('orphan-cluster-a'), hub.registration('foreground')]);
  const uids = (await deleted()).map(({ metadata }) => metadata.uid);
  // The garbage collector has taken off its own finalizers.
  await until(async () => (await deleted()).every(({ metadata }) => metadata.finalizers.length === 1));

  await operator.start();
  await expect.poll(deleted).toEqual([undefined, undefined, undefined]);
  for (const { get } of [byRegistration, byCluster]) expect(await ownerOf(get(configMaps, 'a', 'settings'))).toBe('');
  expect(await foreground.values()).toEqual([undefined]);
  const markers = await client.list(leases, { namespace: operator.namespace });
  expect(markers.filter(({ metadata }) => uids.some((uid) => metadata.name.endsWith(uid)))).toEqual([]);
  expect(operator.log).not.toMatch(/\bERROR\b|"level":"error"/i);
});
