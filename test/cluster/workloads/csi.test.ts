// The Secrets Store CSI driver's real CRDs. The driver is played.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, test } from 'vitest';
import { RECORD } from '../../../src/delivery/record.ts';
import { pods } from '../../../src/kube/resources.ts';
import { CsiDriver } from '../../stand-ins/csi-driver.ts';
import { Kubelet } from '../../stand-ins/kubelet.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { startOperator } from '../../support/operator.ts';
import { sharedData } from '../../support/programs.ts';
import { BY_HTTP, countableApp, holding, nextSecond, podsOf, reaches, standInApp } from '../../support/stand-in-app.ts';
import { joinTeam, READ_WORKLOADS, stallWatches } from '../../support/team.ts';
import { until } from '../../support/wait.ts';
import { Playground, secret, uses } from '../../support/workloads.ts';

const crds = sharedData('csi');
const CLASS = 'secretproviderclass/vault';
const csi = { driver: 'secrets-store.csi.k8s.io', readOnly: true, volumeAttributes: { secretProviderClass: 'vault' } };
const app = (name = 'web', onChange = 'restart', { replicas = 2, ...rest } = {}) =>
  standInApp(name, onChange, { pod: uses.volume({ csi }).pod, spec: { replicas }, ...rest });

describe.skipIf(!crds).concurrent('a SecretProviderClass', async () => {
  if (!crds) return;
  const cluster = await startCluster({ controllerManager: true });
  afterAll(() => cluster.stop());
  for (const file of readdirSync(crds).filter((name) => name.endsWith('.yaml')))
    await cluster.apply(readFileSync(join(crds, file), 'utf8'));
  const kubelet = new Kubelet(cluster);
  const driver = new CsiDriver(cluster, kubelet);
  const args = ['--quiet-period=100ms', '--enable-csi-integration'];
  const shared = await startOperator(cluster, { args: [...args, '--namespace-selector="operator=shared"'] });

  /** With `ownArgs`, the namespace gets an operator of its own. */
  async function start(
    manifests,
    { store = () => ({ db: 'v1', api: 'v1' }), secretObjects = undefined, ownArgs = undefined } = {},
  ) {
    const play = await Playground.open(cluster, ownArgs ? {} : { operator: 'shared' });
    const operator = ownArgs ? await startOperator(cluster, { namespaces: [play.namespace], args: ownArgs }) : shared;
    driver.stores.set(play.namespace, store);
    const spec = { provider: 'vault', parameters: { objects: '' }, secretObjects };
    await play.adopt(
      { apiVersion: 'secrets-store.csi.x-k8s.io/v1', kind: 'SecretProviderClass', metadata: { name: 'vault' }, spec },
      ...manifests,
    );
    for (const { metadata, spec } of manifests.filter(({ spec }) => spec))
      await until(() => play.get(metadata.name).status.readyReplicas === spec.replicas);
    await nextSecond();
    return {
      play,
      operator,
      knockon: async (...words) =>
        (await knockonCommand(cluster, [...words, '-n', play.namespace, '--operator-namespace', operator.namespace]))
          .stdout,
      setStore: (db) => driver.stores.set(play.namespace, () => ({ db, api: 'v1' })),
      rotateOne: async (name = 'web') => driver.fetch((await podsOf(play, name))[0]),
      finished: (name = 'web') => until(() => play.record(name).delivery?.finishedAt),
    };
  }

  test('that rotates makes one rollout, of the workload whose pod rotated', async ({ expect }) => {
    const { play, setStore, finished, knockon } = await start([app('web', 'restart', { replicas: 3 }), app('other')]);
    const [first, ...late] = await podsOf(play, 'web');
    setStore('v2');
    await driver.fetch(first);
    await until(() => play.restarts('web') === 1);
    for (const pod of late) await driver.fetch(pod);
    await finished();
    await play.settle();
    expect([play.restarts('web'), play.restarts('other')]).toEqual([1, 0]);
    expect((await play.events('web')).map(({ note }) => note)).toEqual([`${CLASS} (key db) changed: restarting`]);
    expect(JSON.stringify(play.record('web'))).not.toContain('v2');

    expect(await knockon('why', 'deploy/web')).toMatch(/State: +Current[^]*secretproviderclass\/vault.*volume config/);
    expect(await knockon('who', 'spc/vault')).toMatch(/deployment\/other .*restart\n.*deployment\/web .*restart/);
    expect(JSON.parse(await knockon('graph', '-o', 'json')).sources).toContainEqual(
      expect.objectContaining({ kind: 'SecretProviderClass', missing: false }),
    );
  });

  test('that rotates while knockon is down is caught, and a namesake pod is no rotation', async ({ expect }) => {
    const set = app('db', 'restart', { kind: 'StatefulSet', replicas: 1 });
    const { play, operator, setStore, rotateOne, finished, knockon } = await start([app(), set], { ownArgs: args });
    await until(() => play.record('web').classes && play.record('db').classes);
    await operator.stop();
    setStore('v2');
    await rotateOne();
    const [old] = await podsOf(play, 'db');
    await cluster.client.delete(pods, old.metadata);
    await until(async () =>
      (await podsOf(play, 'db')).some(
        ({ metadata, status }) => metadata.uid !== old.metadata.uid && status.phase === 'Running',
      ),
    );
    expect(await knockon('status')).toMatch(/deployment\/web +Stale[^]*statefulset\/db +Current/);
    expect(await knockon('status', 'deploy/web')).toMatch(/deployment\/web +Stale/);
    await operator.start();
    await finished();
    await operator.restart();
    await play.settle();
    expect([play.restarts('web'), play.restarts('db')]).toEqual([1, 0]);
  });

  test('that rotates before its first versions could be stored is delivered', async ({ expect }) => {
    const { play, operator, setStore, rotateOne, finished } = await start([], { ownArgs: args });
    await play.adopt(app('web', 'restart', { replicas: 0 }));
    const refusedRecords = new Set();
    operator.proxy.intercept = ({ isWrite, path, body }) => {
      if (!isWrite || !path.includes('/deployments/web')) return undefined;
      refusedRecords.add(JSON.parse(body).metadata.annotations[RECORD]);
      return { respond: { status: 409 } };
    };
    await play.patch('web', { spec: { replicas: 1 } });
    await until(() => play.get('web').status.readyReplicas === 1 && refusedRecords.size === 1);
    await nextSecond();
    setStore('v2');
    await rotateOne();
    await until(() => refusedRecords.size > 1);
    operator.proxy.intercept = () => undefined;
    await finished();
    expect([play.restarts('web'), play.record('web').delivery.causes]).toEqual([1, [{ source: CLASS, keys: ['db'] }]]);
  });

  const secretObjects = [{ secretName: 'synced', type: 'Opaque', data: [{ objectName: 'db', key: 'DB' }] }];
  const withSecret = () => [
    secret('synced', { DB: 'old' }),
    app('web', 'restart', { container: uses.secret('synced').container }),
  ];

  test('waits for its synced Secret, and both are one change', async ({ expect }) => {
    const { play, setStore, rotateOne, finished } = await start(withSecret(), { secretObjects });
    setStore('v2');
    await rotateOne();
    expect(await reaches(play, 'web', 'SyncedSecret')).toContain('not yet written it to secret/synced');
    await play.setSecret('synced', { DB: 'new' });
    await finished();
    await holding(play, 'web', 'new');
    await play.settle();
    expect(play.restarts('web')).toBe(1);
  });

  test('is no second change when its synced Secret came first', async ({ expect }) => {
    const { play, setStore, finished } = await start(withSecret(), { secretObjects });
    const old = await podsOf(play, 'web');
    await nextSecond();
    setStore('v2');
    await play.setSecret('synced', { DB: 'new' });
    await until(() => play.restarts('web') === 1);
    for (const pod of old) await driver.fetch(pod);
    await finished();
    await play.settle();
    expect(play.restarts('web')).toBe(1);
  });

  test('in a hot mode has each pod called once, when its own files have moved', async ({ expect }) => {
    const { play, setStore, finished } = await start([app('web', BY_HTTP)]);
    const [a, b] = await podsOf(play, 'web');
    const called = () =>
      kubelet.calls.filter((call) => call.startsWith(play.namespace)).map((call) => call.split('/')[1]);
    setStore('v2');
    await driver.fetch(b);
    await until(() => called().length > 0);
    await play.settle();
    expect([called(), play.condition('web').message]).toEqual([
      [b.metadata.name],
      expect.stringContaining(`not rotated the files of pod ${a.metadata.name}`),
    ]);
    await driver.fetch(a);
    await finished();
    expect([called(), play.restarts('web')]).toEqual([[b.metadata.name, a.metadata.name], 0]);
  });

  test('costs one look at a new pod, however many workloads share it', async ({ expect }) => {
    const names = ['web', 'b', 'c', 'd'];
    const sets = names.map((name) => app(name, 'restart', { replicas: 1, kind: 'StatefulSet' }));
    const { play, operator } = await start(sets, { ownArgs: args });
    await until(() => names.every((name) => play.record(name).rolledOut && play.record(name).classes[CLASS].length));
    await operator.idle();
    const before = operator.proxy.requests.length;
    const asked = () =>
      operator.proxy.requests
        .slice(before)
        .filter(({ path, query }) => path.endsWith('/pods') && !query.has('watch'))
        .map(({ query }) => query.get('labelSelector') ?? query.get('fieldSelector'));
    await play.patch('web', { spec: { replicas: 2 } });
    await until(() => asked().includes('app=web') && asked().includes('metadata.name=web-1'));
    await operator.idle();
    expect(asked().filter((selector) => selector !== 'app=web')).toEqual(['metadata.name=web-1']);
  });

  test('that rotates in many pods lists them a few times, and those of a bystander not at all', async ({ expect }) => {
    const apps = [countableApp('web', 'refresh', 12, { pod: uses.volume({ csi }).pod }), app('bystander')];
    const { play, operator, setStore, finished } = await start(apps, { ownArgs: args });
    await operator.idle();
    const before = operator.proxy.requests.length;
    setStore('v2');
    for (const pod of await podsOf(play, 'web')) {
      await driver.fetch(pod);
      await until(() => play.record('web').delivery);
      await operator.idle();
    }
    await finished();
    const listed = operator.proxy.requests
      .slice(before)
      .filter(({ path, isWatch }) => path.endsWith('/pods') && !isWatch)
      .map(({ query }) => query.get('labelSelector'));
    expect(new Set(listed)).toEqual(new Set(['app=web']));
    expect(listed.length).toBeLessThanOrEqual(6);
  });

  test('with empty versions gets a Warning, and their return is no change', async ({ expect }) => {
    const { play, setStore, rotateOne } = await start([app()], { store: () => ({ db: '', api: 'v1' }) });
    expect(await play.event('web', 'NotFollowed')).toMatchObject({
      type: 'Warning',
      note: expect.stringContaining('for db: its provider gives no version'),
    });
    for (const version of ['v1', '']) {
      setStore(version);
      await rotateOne();
      await play.settle();
    }
    expect(play.restarts('web')).toBe(0);
  });

  test('with a new version at each read gets a Warning and no loop, and its other objects are still followed', async ({
    expect,
  }) => {
    let [reads, api] = [0, 'v1'];
    const { play, rotateOne, finished } = await start([app()], { store: () => ({ db: `minted-${++reads}`, api }) });
    await rotateOne();
    await finished();
    for (const pod of [...(await podsOf(play, 'web')), ...(await podsOf(play, 'web'))]) await driver.fetch(pod);
    expect((await play.event('web', 'NotFollowed')).note).toContain('for db: the version keeps changing');
    await play.settle();
    expect(play.restarts('web')).toBe(1);
    api = 'v2';
    await rotateOne();
    await until(() => play.restarts('web') === 2);
    expect(play.record('web').delivery.causes).toEqual([{ source: CLASS, keys: ['api'] }]);
  });

  test("goes by Reloader's annotations", async ({ expect }) => {
    const R = 'reloader.stakater.com';
    const by = (name, annotations, rest = {}) => app(name, 'restart', { replicas: 1, annotations, ...rest });
    const apps = [
      by('auto', { [`${R}/auto`]: 'true' }),
      by('typed', { [`secretproviderclass.${R}/auto`]: 'true' }),
      by('named', { [`secretproviderclass.${R}/reload`]: 'va.*' }, { pod: uses.volume({ emptyDir: {} }).pod }),
      by('excluded', { [`${R}/auto`]: 'true', [`secretproviderclasses.exclude.${R}/reload`]: 'vault' }),
      by('secrets', { [`secret.${R}/auto`]: 'true' }),
    ];
    const { play, setStore, rotateOne } = await start(apps);
    setStore('v2');
    for (const name of ['auto', 'typed', 'excluded', 'secrets']) await rotateOne(name);
    await play.settle();
    await expect.poll(() => apps.map(({ metadata }) => play.restarts(metadata.name))).toEqual([1, 1, 1, 0, 0]);
  });

  test('is said not to be followed without the flag', async ({ expect }) => {
    const { play, operator, knockon } = await start([app()], { ownArgs: [] });
    expect((await play.event('web', 'NotFollowed')).note).toContain('--enable-csi-integration');
    expect(await knockon('why', 'deploy/web')).toContain(`${CLASS} is not followed`);
    const team = await joinTeam(play, operator, [READ_WORKLOADS]);
    expect((await team.run('status', 'deploy/web', '--wait')).code).toBe(0);
    const requests = [...operator.proxy.requests, ...team.proxy.requests];
    expect(requests.filter(({ path }) => path.includes('secrets-store'))).toEqual([]);
  });

  test('that has rotated is never Current for a team with no key', async ({ expect }) => {
    const { play, operator, setStore, rotateOne } = await start([app()], { ownArgs: args });
    const { run, states, renewed } = await joinTeam(play, operator);
    const withoutStatuses = await joinTeam(play, operator, [READ_WORKLOADS], 'narrow');
    expect((await run('status', 'deploy/web', '--wait')).code).toBe(0);
    expect(await withoutStatuses.states('status', 'deploy/web')).toEqual({ web: 'Unknown Unchecked' });

    const release = stallWatches(operator);
    setStore('v2');
    await rotateOne();
    await renewed();
    expect(await states('status', 'deploy/web')).toEqual({ web: 'Unknown NotSeenYet' });
    release();
    expect([(await run('status', '--wait')).code, play.restarts('web')]).toEqual([0, 1]);
  });
});
