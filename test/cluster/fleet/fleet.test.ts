import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, test } from 'vitest';
import { installations } from '../../../src/controllers/fleet/pairs.ts';
import { configMaps, deployments, secrets } from '../../../src/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { until } from '../../support/wait.ts';
import {
  configMap,
  deployment,
  EXPORTED,
  finishRollouts,
  fleetCluster,
  hubOn,
  kubeconfigOf,
  manifests,
  readyOf,
  registration,
  secret,
} from './hub.ts';
import { fleetsOn, settings } from './one-server.ts';

const folder = mkdtempSync(join(tmpdir(), 'knockon-fleet-'));
const [certificateFile, keyFile] = ['admin.crt', 'admin.key'].map((name) => join(folder, name));
const request = 'req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /O=system:masters/CN=admin';
execFileSync('openssl', [...request.split(' '), '-out', certificateFile, '-keyout', keyFile], { stdio: 'ignore' });

const cluster = await startCluster({ apiServerFlags: [`--client-ca-file=${certificateFile}`] });
afterAll(() => cluster.stop().finally(() => rmSync(folder, { recursive: true })));
const { client } = cluster;
const operator = await startOperator(cluster, {
  controllers: ['fleet'],
  args: ['--quiet-period=0', '--resync-period=2s'],
});
const hub = hubOn(cluster, operator.namespace);

const fleetOf = fleetsOn(cluster, hub);

describe.concurrent('a registration', () => {
  test('copies byte for byte, substitutes, prunes and repairs', async ({ expect }) => {
    const { register, publish, counts, get, values } = await fleetOf('basic', 'ab');
    const bytes = Buffer.from([0, 255, 36, 123, 10]).toString('base64');
    await hub.apply(
      { ...secret('basic-tls'), type: 'kubernetes.io/tls', data: { 'tls.crt': bytes, 'tls.key': bytes } },
      { ...configMap('basic-files', { text: '${NOT} é\r\n' }), binaryData: { raw: bytes, plain: btoa('plain') } },
      secret('basic-variables', { NS: 'loses', COLOUR: 'red' }),
    );
    await publish(settings('${COLOUR} ${NS}'), configMap('extra', {}, '${NS}'));
    await register({
      configSecret: { name: 'basic-variables' },
      copy: [
        { kind: 'Secret', name: 'basic-tls', toNamespace: '${NS}' },
        { kind: 'ConfigMap', name: 'basic-files', toNamespace: '${NS}' },
      ],
    });
    await expect.poll(counts).toEqual({ current: 2 });
    expect(await values()).toEqual(['red basic-a', 'red basic-b']);
    expect(await get(secrets, 'a', 'basic-tls')).toMatchObject({
      type: 'kubernetes.io/tls',
      data: { 'tls.key': bytes },
    });
    expect(await get(configMaps, 'b', 'basic-files')).toMatchObject({
      data: { text: '${NOT} é\r\n' },
      binaryData: { raw: bytes, plain: btoa('plain') },
    });
    expect((await hub.installation('basic', 'basic-a')).metadata.labels).toMatchObject({
      'knockon.dev/registration-hash': expect.stringMatching(/^[0-9a-f]{16}$/),
      'knockon.dev/cluster-hash': expect.stringMatching(/^[0-9a-f]{16}$/),
    });

    await publish(settings('new'));
    await expect.poll(values).toEqual(['new', 'new']);
    await expect.poll(() => get(configMaps, 'a', 'extra')).toBeUndefined();
    await client.delete(configMaps, { namespace: 'basic-a', name: 'settings' });
    await client.patch(configMaps, { namespace: 'basic-b', name: 'settings' }, { data: { value: 'edited' } });
    await expect.poll(values).toEqual(['new', 'new']);
  });

  test('sends no Secret without the export label, and does not even fetch it', async ({ expect }) => {
    const { register, ready, writes, get } = await fleetOf('export', 'a');
    await hub.apply(secret('export-private', { a: 'b' }, {}));
    await register({ manifests: [], copy: [{ kind: 'Secret', name: 'export-private', toNamespace: '${NS}' }] });
    await expect.poll(ready).toMatch(/^NotExported: spec.copy\[0\].*knockon.dev\/export/);
    await register({ manifests: [], configSecret: { name: 'export-private' } });
    await expect.poll(ready).toMatch(/^NotExported: spec.configSecret/);
    expect(writes()).toEqual([]);
    expect(operator.proxy.requests.filter(({ path }) => path.endsWith('/export-private'))).toEqual([]);
    await expect
      .poll(() => cluster.events('default', 'export'))
      .toContainEqual(expect.objectContaining({ type: 'Warning', reason: 'NotExported' }));

    await register({ manifests: [], copy: [{ kind: 'Secret', name: 'export-private', toNamespace: '${NS}' }] });
    await hub.apply(secret('export-private', { a: 'b' }, EXPORTED));
    await expect.poll(() => get(secrets, 'a', 'export-private')).toBeDefined();
  });

  test('keeps what runs while a source is missing, and takes its return as no change', async ({ expect }) => {
    const { register, publish, counts, ready, writes } = await fleetOf('missing', 'a');
    await publish(settings('1'));
    await register();
    await expect.poll(counts).toEqual({ current: 1 });
    await client.delete(configMaps, { namespace: operator.namespace, name: 'missing' });
    await expect.poll(ready).toMatch(/^SourceMissing: spec.manifests\[0\]/);
    await publish(settings('1'));
    await expect.poll(counts).toEqual({ current: 1 });
    expect(writes()).toHaveLength(1);
  });

  test('changes nothing when its manifests become empty, unless it allows that', async ({ expect }) => {
    const { register, counts, ready, writes, values, get } = await fleetOf('empty', 'ab');
    const [main, extra] = [settings('1'), configMap('extra', {}, '${NS}')].map((object) => JSON.stringify(object));
    const publish = (data) => hub.apply(configMap('empty', data));
    const both = { manifests: [{ configMap: 'empty' }, { configMap: 'empty-other' }] };
    await hub.apply(manifests('empty-other', configMap('other', {}, '${NS}')));
    await publish({ main, extra, unused: '' });
    await register(both);
    await expect.poll(counts).toEqual({ current: 2 });
    const before = writes().length;

    for (const [data, spec, named] of [
      [{ main: '', extra }, both, 'ConfigMap empty, key main'],
      [{ main: '# nothing\n---\n' }, both, 'ConfigMap empty'],
      [{}, both, 'ConfigMap empty'],
      [{ main, extra }, { manifests: [] }, 'the spec'],
    ]) {
      await publish(data);
      await register(spec);
      await expect.poll(counts).toEqual({ failed: 2 });
      expect(await ready()).toContain(`empty-a (no objects come from ${named}, so nothing is changed`);
      await publish({ main, extra, unused: '' });
      await register(both);
      await expect.poll(counts).toEqual({ current: 2 });
    }
    expect(writes()).toHaveLength(before);
    await expect
      .poll(() => cluster.events('default', 'empty'))
      .toContainEqual(expect.objectContaining({ type: 'Warning', note: expect.stringContaining('spec.allowEmpty') }));

    await publish({ main, unused: '' });
    await expect.poll(() => get(configMaps, 'a', 'extra')).toBeUndefined();
    await publish({ main: '' });
    await expect.poll(() => readyOf(hub.installation('empty', 'empty-a'))).toMatch(/^EmptyBundle/);
    await register({ allowEmpty: true });
    await expect.poll(values).toEqual([undefined, undefined]);
    await expect.poll(counts).toEqual({ current: 2 });
  });

  test('by default tries every cluster, whatever the others do', async ({ expect }) => {
    const { register, publish, counts, ready, values, cut } = await fleetOf('all', 'abc');
    await hub.editCluster('all-c', { spec: { variables: { ONLY: 'c' } } });
    cut('b');
    await expect.poll(() => readyOf(hub.cluster('all-b'))).toMatch(/^Unreachable/);
    await publish(settings('${ONLY}'));
    await register();
    await expect.poll(counts).toEqual({ failed: 1, unreachable: 1, current: 1 });
    expect(await ready()).toMatch(/^ClustersFailed: .*all-a \(ConfigMap all, key 0.json: no value for .*ONLY/);
    expect(await values()).toEqual([undefined, undefined, 'c']);
  });

  test('halts for a cluster that is lost after taking a change, and for no other', async ({ expect }) => {
    const { register, publish, counts, values, cut, fix } = await fleetOf('lost', 'abc');
    await publish(settings('1'));
    await register({ rollout: { maxUnavailable: '34%' } });
    await expect.poll(counts).toEqual({ current: 3 });

    cut('a');
    await expect.poll(counts).toEqual({ current: 2, unreachable: 1 });
    await publish(settings('2'), deployment('web', '${NS}'));
    await expect.poll(values).toEqual(['1', '2', '1']);
    cut('b');
    await expect.poll(counts).toEqual({ waiting: 1, unreachable: 2 });
    fix('a');
    await expect.poll(counts).toEqual({ waiting: 2, unreachable: 1 });
    expect(await values()).toEqual(['1', '2', '1']);

    fix('b');
    const finishAll = () => Promise.all([...'abc'].map((letter) => finishRollouts(cluster, `lost-${letter}`)));
    await expect.poll(() => finishAll().then(counts)).toEqual({ current: 3 });
  });

  test('passes over clusters that hang, however many, and catches them up', async ({ expect }) => {
    const { register, publish, counts, values, proxies } = await fleetOf('hang', 'abc');
    const twins = Array.from({ length: 20 }, (_, index) => `hang-twin-${index}`);
    const twinSpec = { kubeconfigSecret: { name: 'hang-a' } };
    await hub.apply(...twins.map((name) => fleetCluster(name, twinSpec, { fleet: 'twins' })), manifests('twins'));
    await publish(settings('1'));
    await register({ rollout: { maxUnavailable: 1 } });
    await expect.poll(counts).toEqual({ current: 3 });

    // Probes still succeed, so only the lanes keep the twins from holding every worker.
    let release;
    const hangs = new Promise((resolve) => (release = resolve));
    proxies.a.intercept = ({ path }) => (path.endsWith('/stuck') ? hangs : undefined);
    await hub.apply(manifests('twins', configMap('stuck', {})));
    await hub.apply(
      registration('twins', {
        clusterSelector: { matchLabels: { fleet: 'twins' } },
        manifests: [{ configMap: 'twins' }],
      }),
    );
    await until(() => proxies.a.requests.filter(({ path }) => path.endsWith('/stuck')).length >= twins.length);
    expect(await hub.counts('twins')).not.toHaveProperty('unreachable');

    proxies.a.intercept = () => hangs;
    await publish(settings('2'));
    await expect.poll(values).toEqual(['1', '2', '2']);
    await expect.poll(counts).toEqual({ current: 2, unreachable: 1 });
    for (const name of twins) await hub.deleteCluster(name);
    release();
    await expect.poll(values).toEqual(['2', '2', '2']);
  });

  test('keeps a cluster in its place until it has stayed healthy for the soak', async ({ expect }) => {
    const { register, publish, counts, values } = await fleetOf('soak', 'ab');
    const soak = (time) => register({ rollout: { maxUnavailable: 1, soak: time } });
    const status = async (letter) => (await hub.installation('soak', `soak-${letter}`)).status;
    const setAvailable = (availableReplicas) =>
      client.patch(
        deployments,
        { namespace: 'soak-a', name: 'web' },
        { status: { availableReplicas } },
        { subresource: 'status' },
      );
    await expect(soak('soon')).rejects.toThrow('must be a duration');
    await publish(settings('1'), deployment('web', '${NS}'));
    await soak('1h');
    await expect.poll(values).toEqual(['1', undefined]);
    const first = await until(async () => (await finishRollouts(cluster, 'soak-a'), (await status('a')).soakingSince));
    expect(await readyOf(hub.installation('soak', 'soak-a'))).toMatch(/^Soaking: .*must stay so until/);
    await expect.poll(counts).toEqual({ updating: 1, waiting: 1 });

    await setAvailable(0);
    await expect.poll(() => status('a')).not.toHaveProperty('soakingSince');
    await setAvailable(1);
    const second = Date.parse(await until(async () => (await status('a')).soakingSince));
    expect(second).toBeGreaterThan(Date.parse(first));
    expect(await values()).toEqual(['1', undefined]);

    await soak('2s');
    await expect.poll(values).toEqual(['1', '1']);
    expect(Date.now()).toBeGreaterThanOrEqual(second + 2000);
    await expect.poll(() => finishRollouts(cluster, 'soak-b').then(counts)).toEqual({ current: 2 });
  });

  test('holds changes while it is suspended', async ({ expect }) => {
    const { register, publish, counts, ready, values } = await fleetOf('held', 'a');
    await publish(settings('1'));
    await register();
    await expect.poll(counts).toEqual({ current: 1 });
    await register({ suspend: true });
    await until(async () => (await hub.registration('held')).status.observedGeneration === 2);
    await publish(settings('2'));
    await expect.poll(ready).toMatch(/^Suspended/);
    await expect.poll(() => readyOf(hub.installation('held', 'held-a'))).toMatch(/^Suspended/);
    expect(await values()).toEqual(['1']);
    await register();
    await expect.poll(values).toEqual(['2']);
  });

  test.for([0, -1, '0%', '101%', '2', 'half'])(
    'with maxUnavailable %j is refused',
    async (maxUnavailable, { expect }) => {
      await expect(hub.apply(registration('refused', { rollout: { maxUnavailable } }))).rejects.toThrow('at least 1');
    },
  );
});

describe.concurrent('a cluster', () => {
  test('reports its version, and takes a new kubeconfig without re-installing', async ({ expect }) => {
    const { register, publish, counts, writes, proxies } = await fleetOf('rotate', 'a');
    await publish(settings('1'));
    await register();
    await expect.poll(counts).toEqual({ current: 1 });
    expect((await hub.cluster('rotate-a')).status.version).toMatch(/^v1\./);
    const { spec } = await hub.installation('rotate', 'rotate-a');
    const rotate = (user) => hub.apply(secret('rotate-a', { value: kubeconfigOf(cluster, proxies.a.url, user) }, {}));
    const ready = () => readyOf(hub.cluster('rotate-a'));

    await rotate({ token: 'expired' });
    await expect.poll(ready).toMatch(/^Unauthorized/);
    await rotate({ exec: { command: 'aws' } });
    await expect.poll(ready).toMatch(/^InvalidKubeconfig: spec.kubeconfigSecret: .*user.exec is refused/);
    await expect.poll(counts).toEqual({ unreachable: 1 });
    await rotate({ token: cluster.access.token });
    await expect.poll(counts).toEqual({ current: 1 });
    expect(writes()).toHaveLength(1);
    expect((await hub.installation('rotate', 'rotate-a')).spec).toEqual(spec);
  });

  test('is reached with a client certificate, as Cluster API writes them, but only if its own is trusted', async ({
    expect,
  }) => {
    const user = {
      'client-certificate-data': readFileSync(certificateFile, 'base64'),
      'client-key-data': readFileSync(keyFile, 'base64'),
    };
    const useCa = (ca) =>
      hub.apply(secret('certified', { admin: kubeconfigOf({ ...cluster, ca }, undefined, user) }, {}));
    await useCa(readFileSync(certificateFile, 'utf8'));
    await hub.apply(fleetCluster('certified', { kubeconfigSecret: { name: 'certified', key: 'admin' } }));
    await expect.poll(() => readyOf(hub.cluster('certified'))).toMatch(/^Unreachable: .*TLS verification failed/);
    await useCa(cluster.ca);
    await expect.poll(() => readyOf(hub.cluster('certified'))).toMatch(/^Reachable/);
  });

  test('is cleaned when it leaves the selector or is deleted, unless it is abandoned', async ({ expect }) => {
    const { register, publish, counts, values, cut } = await fleetOf('leave', 'abc');
    await publish(settings('1'));
    await register();
    await expect.poll(counts).toEqual({ current: 3 });
    cut('c');
    await expect.poll(counts).toEqual({ current: 2, unreachable: 1 });
    await hub.editCluster('leave-a', { metadata: { labels: { fleet: null } } });
    await expect.poll(values).toEqual([undefined, '1', '1']);
    await hub.deleteCluster('leave-b');
    await hub.deleteCluster('leave-c');
    await expect.poll(values).toEqual([undefined, undefined, '1']);
    await expect.poll(() => hub.cluster('leave-b')).toBeUndefined();
    await expect.poll(() => readyOf(hub.cluster('leave-c'))).toMatch(/^Removing: .*knockon.dev\/abandon=true/);

    await hub.editCluster('leave-c', { metadata: { annotations: { 'knockon.dev/abandon': 'true' } } });
    await expect.poll(() => hub.cluster('leave-c')).toBeUndefined();
    expect(await hub.installations('leave')).toEqual([]);
    expect(await values()).toEqual([undefined, undefined, '1']);
  });
});

describe.concurrent('an installation', () => {
  test('comes back when it is deleted, with its objects untouched, and a second one for its pair goes', async ({
    expect,
  }) => {
    const { register, publish, counts, values, writes } = await fleetOf('back', 'a');
    await publish(settings('1'));
    await register();
    await expect.poll(counts).toEqual({ current: 1 });
    const { apiVersion, kind, metadata, spec } = await hub.installation('back', 'back-a');
    await hub.apply({ apiVersion, kind, metadata: { name: 'back-duplicate' }, spec });
    await client.delete(installations, metadata);
    await until(async () => {
      const found = await hub.installation('back', 'back-a');
      return found.metadata.uid !== metadata.uid && found.status.phase === 'Current';
    });
    await expect.poll(() => hub.installations('back')).toHaveLength(1);
    expect([await values(), writes().length]).toEqual([['1'], 1]);
  });

  test('exists once for each pair of long or look-alike names', async ({ expect }) => {
    const long = `${'n'.repeat(59)}.${'n'.repeat(190)}`;
    const [owners, names] = [
      ['x', 'x-y', `${long}1`, `${long}2`],
      ['y-z', 'z', `${long}1`, `${long}2`],
    ];
    await hub.apply(
      secret('alike', { kubeconfig: kubeconfigOf(cluster) }, {}),
      ...names.map((name) => fleetCluster(name, { kubeconfigSecret: { name: 'alike' } }, { fleet: 'alike' })),
      ...owners.map((name) => registration(name, { clusterSelector: { matchLabels: { fleet: 'alike' } } })),
    );
    for (const owner of owners) {
      await expect.poll(() => hub.counts(owner)).toEqual({ current: 4 });
      expect((await hub.installations(owner)).map(({ spec }) => spec.clusterRef.name).sort()).toEqual(names.toSorted());
      await hub.deleteRegistration(owner);
      await expect.poll(() => hub.registration(owner)).toBeUndefined();
      expect(await hub.installations(owner)).toEqual([]);
    }
  });
});

test('a pause holds changes and removals until it is lifted', async ({ expect }) => {
  const { register, publish, counts, ready, values } = await fleetOf('pause', 'ab');
  await publish(settings('1'));
  await register();
  await expect.poll(counts).toEqual({ current: 2 });
  await hub.apply(configMap('knockon-pause', { all: '' }));
  await until(() => operator.metric('knockon_pauses'));
  await publish(settings('2'));
  await expect.poll(ready).toMatch(/^Paused/);
  await hub.deleteCluster('pause-b');
  await expect.poll(() => readyOf(hub.installation('pause', 'pause-b'))).toMatch(/^Paused/);
  expect(await values()).toEqual(['1', '1']);
  await client.delete(configMaps, { namespace: operator.namespace, name: 'knockon-pause' });
  await expect.poll(values).toEqual(['2', undefined]);
});

test('a change asks each cluster everything once, and writes to its installation three times', async ({ expect }) => {
  await operator.restart(['--quiet-period=0', '--resync-period=1h']);
  const { register, publish, counts, values, proxies } = await fleetOf('cost', 'ab');
  const deliver = async (value) => {
    await publish(settings(value));
    await expect.poll(values).toEqual([value, value]);
    await expect.poll(counts).toEqual({ current: 2 });
    await operator.idle();
  };
  await register();
  await deliver('1');
  const [onHub, onCluster] = [operator.writes.length, proxies.a.requests.length];
  await deliver('2');

  const nameOf = ({ method, path, query }) => `${query.has('dryRun') ? 'dry run' : method} ${path.split('/').at(-1)}`;
  const asked = proxies.a.requests.slice(onCluster).filter(({ path }) => path.includes('/cost-a/'));
  expect(asked.map(nameOf)).toEqual([
    'GET settings',
    'dry run settings',
    'PATCH settings',
    'GET deployments',
    'GET statefulsets',
    'GET daemonsets',
  ]);
  const { name } = (await hub.installation('cost', 'cost-a')).metadata;
  const written = operator.writes.slice(onHub).filter(({ path }) => path.includes(name));
  expect(written.map(nameOf)).toEqual([`PATCH ${name}`, 'PATCH status', 'PATCH status']);
});

test('a dry run changes, repairs and removes nothing, here or there', async ({ expect }) => {
  const [changed, drifted, deleted] = [
    await fleetOf('dry-change', 'a'),
    await fleetOf('dry-drift', 'a'),
    await fleetOf('dry-delete', 'a'),
  ];
  const all = [changed, drifted, deleted];
  for (const { publish, register, counts } of all) {
    await publish(settings('1'));
    await register();
    await expect.poll(counts).toEqual({ current: 1 });
  }
  await operator.restart(['--dry-run', '--quiet-period=0', '--resync-period=1s']);
  const writes = () => [operator.writes.length, ...all.map((fleet) => fleet.writes().length)];
  const before = writes();
  await changed.publish(settings('2'));
  await client.patch(configMaps, { namespace: 'dry-drift-a', name: 'settings' }, { data: { value: 'edited' } });
  await hub.deleteCluster('dry-delete-a');
  await client.delete(installations, (await hub.installation('dry-delete', 'dry-delete-a')).metadata);

  for (const action of ['re-install', 'repair'])
    await expect
      .poll(() => operator.metric('knockon_deliveries_total', { action, result: 'dry-run' }))
      .toBeGreaterThan(0);
  await expect.poll(() => operator.log).toMatch(/dry run: would .*dry-delete-a\W.*settings/);
  expect(await Promise.all(all.map(({ values }) => values()))).toEqual([['1'], ['edited'], ['1']]);
  expect(writes()).toEqual(before);
});

test('no error was unexpected, and no credential was logged', ({ expect }) => {
  expect(operator.log).not.toMatch(/\bERROR\b|"level":"error"/i);
  expect(operator.log).not.toContain(cluster.access.token);
});
