import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { proxyClasses } from '../../../src/controllers/proxy-groups/class-schema.ts';
import { proxyGroups } from '../../../src/controllers/proxy-groups/group-schema.ts';
import { parseManifests } from '../../../src/kube/manifests.ts';
import { configMaps, events, pods, roles, secrets, services, statefulSets } from '../../../src/kube/resources.ts';
import type { ControlServer } from '../../stand-ins/control-server.ts';
import { HeadscaleApi } from '../../stand-ins/headscale-api.ts';
import { TailscaleApi } from '../../stand-ins/tailscale-api.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { findProgram, knockon, root } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { TestGroup } from './test-group.ts';

const controllerManager = (await findProgram('kube-controller-manager')) !== undefined;
const cluster = await startCluster({ controllerManager });
afterAll(() => cluster.stop());
const operator = await startOperator(cluster, { controllers: ['proxy-groups'] });
const namespace = 'knockon-proxies';
const { client } = cluster;
const servers: ControlServer[] = [];
const both = [
  ['tailscale', TailscaleApi],
  ['headscale', HeadscaleApi],
] as const;

async function newGroup(name: string, Server = TailscaleApi) {
  const server = await new Server().start();
  servers.push(server);
  cluster.onStop(() => server.stop());
  return new TestGroup(operator, name, server);
}

const gone = (group) => until(async () => !(await group.read()));
const hold = (group, ordinal, finalizers) =>
  client.patch(pods, { namespace, name: `${group.name}-${ordinal}` }, { metadata: { finalizers } });
const target = (name, ...ports) => ({ name, ip: '100.64.9.9', ports: ports.map((port) => ({ port })) });
const written = (group, from, plural) =>
  group.writes
    .slice(from)
    .filter(({ path, status }) => path.includes(`/${plural}/`) && status < 300)
    .map(({ path }) => path.split('/').at(-1));

describe.concurrent.skipIf(!controllerManager)('a replica', () => {
  test.for(both)('joins a %s tailnet with one key, and leaves it again', async ([type, Server], { expect }) => {
    const group = await (await newGroup(`join${type}`, Server)).create({ tags: ['tag:Prod'], hostnamePrefix: 'edge' });
    const { server, name } = group;
    await group.reaches('ProxyGroupCreating');
    expect(await group.names(secrets)).toEqual([`${name}-0`, `${name}-0-config`, `${name}-1`, `${name}-1-config`]);
    expect(await group.config(1)).toEqual({
      Version: 'alpha0',
      Locked: false,
      Hostname: 'edge-1',
      acceptDNS: false,
      acceptRoutes: false,
      AuthKey: server.keys[1].key,
      ServerURL: type === 'headscale' ? server.url : undefined,
    });
    expect(server.keys[0].tags).toEqual([type === 'headscale' ? 'tag:prod' : 'tag:Prod']);
    expect(server.keys[0].expiresAt).toBeLessThanOrEqual(Date.now() + 3_600_000);
    expect((await group.condition('ProxyGroupAvailable')).status).toBe('False');

    await group.boot(0);
    await expect.poll(() => group.condition('ProxyGroupAvailable')).toMatchObject({ status: 'True' });
    expect((await group.condition('ProxyGroupReady')).status).toBe('False');
    expect(await group.config(0)).not.toHaveProperty('AuthKey');
    expect(await group.config(1)).toHaveProperty('AuthKey');
    const [{ id, machineKey }] = server.devices.values();
    expect((await group.read()).status.devices).toEqual([
      { replica: 0, id, machineKey, hostname: 'edge-0', tailnetIPs: ['100.64.0.1'], capabilityVersion: 142 },
    ]);

    await group.delete();
    await gone(group);
    expect(server.keys.map(({ used, revoked }) => [used, revoked])).toEqual([
      [true, false],
      [false, true],
    ]);
    expect(server.devices.size).toBe(0);
    expect(await group.names(secrets)).toEqual([]);
    expect(server.calls.filter(({ status }) => status !== 200)).toEqual([]);
  });

  test.for(both)('gets a new key from %s when it asks', async ([type, Server], { expect }) => {
    const group = await (await newGroup(`again${type}`, Server)).run({ replicas: 1 });
    await group.writeState(0, { reissue_authkey: '' });
    const key = await until(async () => (await group.config(0)).AuthKey);
    expect(group.server.devices.size).toBe(0);
    expect(group.server.keys.map((each) => each.key)).toEqual([expect.any(String), key]);

    // It withdraws the request before it has dropped its old identity.
    await group.writeState(0, { reissue_authkey: null });
    await client.delete(pods, { namespace, name: `${group.name}-0` });
    await group.reaches('ProxyGroupCreating');
    await group.boot(0);
    await group.reaches('ProxyGroupReady');
    await expect.poll(() => group.config(0)).not.toHaveProperty('AuthKey');
    expect(group.server.keys).toHaveLength(2);
  });

  test('counts as running on a Headscale with no base domain', async ({ expect }) => {
    const group = await newGroup('bare', HeadscaleApi);
    group.server.baseDomain = '';
    await group.run({ replicas: 1 });
    expect((await group.read()).status.devices).toMatchObject([{ hostname: 'bare-0' }]);
  });

  test('that crashes or cannot start is named, with the reason', async ({ expect }) => {
    const group = await (await newGroup('crash')).run();
    const setContainer = (ready, more) => {
      const containerStatuses = [{ name: 'tailscale', image: 'x', imageID: '', restartCount: 1, ready, ...more }];
      const status = { conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }], containerStatuses };
      return client.patch(pods, { namespace, name: 'crash-1' }, { status }, { subresource: 'status' });
    };
    const lastState = { terminated: { exitCode: 2, reason: 'Error' } };
    await setContainer(false, { state: { waiting: { reason: 'CrashLoopBackOff' } }, lastState });
    expect(await group.reaches('ReplicaFailing')).toMatch(
      /^pod crash-1 fails \(container tailscale: Error, exit code 2\)/,
    );
    await setContainer(true, { state: { running: {} }, lastState });
    await group.reaches('ProxyGroupReady');
    await setContainer(false, { state: { waiting: { reason: 'ErrImagePull' } } });
    expect(await group.reaches('ReplicaFailing')).toContain('ImagePullBackOff');
  });

  test('gets a new key when its own has expired unused', async ({ expect }) => {
    const group = await (await newGroup('expired')).create({ replicas: 1 });
    await group.reaches('ProxyGroupCreating');
    const annotations = { 'knockon.dev/auth-key': JSON.stringify({ id: group.server.keys[0].id, issuedAt: 0 }) };
    await client.patch(secrets, { namespace, name: 'expired-0-config' }, { metadata: { annotations } });
    await expect.poll(async () => (await group.config(0)).AuthKey === group.server.keys[1]?.key).toBe(true);
  });

  test("reaches only its group's state Secrets, and none at all with no replicas", async ({ expect }) => {
    const group = await (await newGroup('rights')).create();
    await group.reaches('ProxyGroupCreating');
    expect((await group.get(roles)).rules).toEqual([
      {
        apiGroups: [''],
        resources: ['secrets'],
        verbs: ['get', 'patch', 'update'],
        resourceNames: ['rights-0', 'rights-1'],
      },
    ]);
    await group.edit({ replicas: 0 });
    await expect.poll(async () => (await group.get(roles)).rules ?? []).toEqual([]);
    await group.reaches('ProxyGroupReady');
    expect(group.server.openKeys).toEqual([]);
  });
});

describe.concurrent.skipIf(!controllerManager)('a config change', () => {
  test('rewrites only what differs, nudges each pod twice and restarts none', async ({ expect }) => {
    const group = await (await newGroup('inplace')).run();
    const [template, from] = [await group.template(), group.writes.length];
    await group.edit({ hostnamePrefix: 'renamed' });
    await group.reaches('ProxyGroupReady');
    expect((await group.config(1)).Hostname).toBe('renamed-1');
    expect(written(group, from, 'secrets')).toEqual(['inplace-0-config', 'inplace-1-config']);
    expect(written(group, from, 'pods').sort()).toEqual(['inplace-0', 'inplace-0', 'inplace-1', 'inplace-1']);
    expect(written(group, from, 'configmaps')).toEqual([]);
    expect(await group.template()).toEqual(template);
    expect(template.metadata.annotations).toBeUndefined();
    expect(group.server.keys).toHaveLength(2);
    await expect.poll(group.events.bind(group)).toMatchObject([{ reason: 'Refreshed' }]);
  });

  test('leaves an old or unknown replica stale, with the fix, until its pod is replaced', async ({ expect }) => {
    const group = await (await newGroup('mixed')).create({ replicas: 3 });
    await group.boot(0);
    await group.boot(1, { capver: 109 });
    await group.boot(2, { capver: null, startedAt: new Date(Date.now() - 600_000) });
    await group.reaches('ProxyGroupReady');
    await group.edit({ ingress: [{ port: 80, forwardTo: 'web:80' }] });
    await group.reaches('ProxyGroupReady');

    await group.edit({ hostnamePrefix: 'renamed' });
    const message = await group.reaches('StaleConfig');
    expect(message).toMatch(/^mixed-1 \(capability version 109\), mixed-2 \(capability version unknown\) may/);
    expect(message).toMatch(/spec.onConfigChange to restart.*kubectl -n knockon-proxies delete pod mixed-1 mixed-2/);
    expect((await group.read()).status.devices.map(({ stale }) => stale)).toEqual([undefined, true, true]);
    await expect
      .poll(group.events.bind(group))
      .toContainEqual({ type: 'Warning', reason: 'StaleConfig', note: message });
    expect(await operator.metric('knockon_dependents', { kind: 'ProxyGroup', state: 'Stale' })).toBe(1);

    await cluster.kubectl('-n', namespace, 'delete', 'pod', 'mixed-1', 'mixed-2');
    for (const ordinal of [1, 2]) await group.boot(ordinal, { capver: 109 });
    await group.reaches('ProxyGroupReady');
    expect(await group.rollouts()).toBe(0);
  });

  test('rolls once under restart, and creation, login, scaling and switching do not', async ({ expect }) => {
    const old = { capver: 109 };
    const group = await (await newGroup('rolling')).run({ replicas: 1, onConfigChange: 'restart' }, old);
    const settle = async (spec) => {
      await group.edit(spec);
      await group.reaches('ProxyGroupReady');
    };
    await settle({ replicas: 0 });
    await group.edit({ replicas: 1 });
    await group.boot(0, old);
    for (const onConfigChange of ['refresh', 'restart']) await settle({ onConfigChange });
    expect(await group.rollouts()).toBe(0);

    await group.edit({ hostnamePrefix: 'renamed' });
    await group.boot(0, old);
    for (const onConfigChange of ['restart', 'refresh', 'restart']) await settle({ onConfigChange });
    expect(await group.rollouts()).toBe(1);
    await expect.poll(group.events.bind(group)).toContainEqual({
      type: 'Normal',
      reason: 'Restarted',
      note: 'secret/rolling-0-config (key Hostname) changed; rolling the replicas',
    });
    expect((await group.events()).filter(({ type }) => type === 'Warning')).toEqual([]);
  });

  test('to egress keeps the ports of other targets, and their Services', async ({ expect }) => {
    const group = await newGroup('out');
    await group.run({ type: 'egress', replicas: 1, egress: [target('a', 80), target('b', 443, 80)] });
    const from = group.writes.length;
    const dns = { name: 'c', fqdn: ' DNS.example.ts.net. ', ports: [{ port: 53, targetPort: 5353, protocol: 'UDP' }] };
    await group.edit({ egress: [dns, target('b', 80, 443)] });
    await group.reaches('Refreshing');
    await group.reportEgress(0);
    await group.reaches('ProxyGroupReady');

    const file = JSON.parse((await group.get(configMaps, '-egress-config')).data['egress-services']);
    expect(file['out-c']).toEqual({
      tailnetTarget: { ip: '', fqdn: 'dns.example.ts.net' },
      ports: [{ protocol: 'UDP', matchPort: 10_003, targetPort: 5353 }],
      healthCheckEndpoint: '',
    });
    expect((await group.get(services, '-c')).spec).toMatchObject({
      selector: (await group.template()).metadata.labels,
      ports: [{ port: 53, protocol: 'UDP', targetPort: 10_003 }],
    });
    expect(await group.names(services)).toEqual(['out-b', 'out-c']);
    expect(written(group, from, 'services')).toEqual(['out-a', 'out-c']);
    const podWrites = group.writes.slice(from).filter(({ path, status }) => path.includes('/pods/') && status < 300);
    expect(podWrites.filter(({ body }) => body.includes('knockon.dev/progress'))).toHaveLength(2);
    expect([await group.routed('b'), await group.routed('c')]).toEqual([['out-0'], ['out-0']]);
    expect(written(group, from, 'secrets')).toEqual([]);
    expect(await group.rollouts()).toBe(0);
  });

  test('that someone else made is undone, and a deleted config comes back with no new key', async ({ expect }) => {
    const group = await (await newGroup('drift')).run();
    const configs = [await group.config(0), await group.config(1)];
    await client.patch(secrets, { namespace, name: 'drift-0-config' }, { data: { 'cap-106.hujson': btoa('{}') } });
    await client.delete(secrets, { namespace, name: 'drift-1-config' });
    await expect.poll(async () => [await group.config(0), await group.config(1)]).toEqual(configs);
    expect(group.server.keys).toHaveLength(2);
  });
});

describe.concurrent.skipIf(!controllerManager)('an egress target', () => {
  const named = (fqdn) => ({ name: 'db', fqdn, ports: [{ port: 1 }, { port: 2 }] });

  test('gets traffic only through pods that report it, and not while they stop', async ({ expect }) => {
    const group = await (await newGroup('routes')).create({ type: 'egress', egress: [named('db.ts.net')] });
    await group.boot(0);
    await group.boot(1, { reports: false });
    await group.reportEgress(1, '10.0.0.99');
    await expect.poll(() => group.reaches('Refreshing')).toContain('waiting for routes-1 to report');
    expect(await group.routed('db')).toEqual(['routes-0']);
    await group.reportEgress(1);
    await group.reaches('ProxyGroupReady');
    expect(await group.routed('db')).toEqual(['routes-0', 'routes-1']);

    await group.edit({ proxyClass: 'absent' });
    await group.reaches('ProxyClassMissing');
    await hold(group, 0, ['test.example/slow']);
    await client.delete(pods, { namespace, name: 'routes-0' });
    await expect.poll(() => group.routed('db')).toEqual(['routes-1']);
    await hold(group, 0, []);
    await group.boot(0);
    await expect.poll(() => group.routed('db')).toEqual(['routes-0', 'routes-1']);
  });

  test('that does not resolve is named, and a change counts only when every replica reports it', async ({ expect }) => {
    const group = await (await newGroup('names')).run({ type: 'egress', egress: [target('a', 80)] });
    const refreshes = async () => (await group.events()).filter(({ reason }) => reason === 'Refreshed');
    await group.edit({ egress: [target('a', 80), named('gone.ts.net')] });
    await group.reaches('Refreshing');
    for (const ordinal of [0, 1]) await group.reportEgress(ordinal);
    await expect
      .poll(() => group.reaches('TargetUnresolved'))
      .toMatch(/^gone.ts.net \(Service names-db\) does not resolve on names-0, names-1; fix spec.egress/);
    expect([await group.routed('a'), await group.routed('db')]).toEqual([['names-0', 'names-1'], []]);

    await group.edit({ egress: [target('a', 80), named('db.ts.net')] });
    await group.reaches('Refreshing');
    await group.reportEgress(0);
    await expect.poll(() => group.reaches('Refreshing')).toContain('waiting for names-1 to report');
    expect(await refreshes()).toEqual([]);
    await group.reportEgress(1);
    await group.reaches('ProxyGroupReady');
    await expect.poll(refreshes).toHaveLength(1);
  });
});

describe.concurrent.skipIf(!controllerManager)('scaling and deleting', () => {
  test('change the template only on growing past a block of 8', async ({ expect }) => {
    const group = await (await newGroup('blocks')).create({ replicas: 1 });
    const rolloutsAt = async (replicas) => {
      await group.edit({ replicas });
      await until(async () => {
        const { metadata, spec, status } = await group.get(statefulSets);
        return spec.replicas === replicas && status.observedGeneration === metadata.generation;
      });
      return group.rollouts();
    };
    expect([await rolloutsAt(1), await rolloutsAt(8), await rolloutsAt(9), await rolloutsAt(2)]).toEqual([0, 0, 1, 1]);
  });

  test('stop the pod, then delete its device, then its Secrets', async ({ expect }) => {
    const group = await (await newGroup('order')).run();
    const [first] = await group.podUids();
    const seen = [];
    group.server.intercept = async ({ method }) => {
      if (method === 'DELETE') seen.push([await group.names(pods), (await group.names(secrets)).length]);
    };
    await hold(group, 1, ['test.example/slow']);
    await group.edit({ replicas: 1 });
    await until(async () => (await group.get(pods, '-1')).metadata.deletionTimestamp);
    await group.reaches('RemovingReplicas');
    expect((await group.get(roles)).rules[0].resourceNames).toContain('order-1');

    await hold(group, 1, []);
    await group.reaches('ProxyGroupReady');
    expect(seen).toEqual([[['order-0'], 4]]);
    expect(await group.names(secrets)).toEqual(['order-0', 'order-0-config']);
    expect(await group.podUids()).toEqual([first]);
    expect((await group.read()).status.devices).toMatchObject([{ replica: 0 }]);
  });

  test.for(both)('take a device that %s no longer has as deleted', async ([type, Server], { expect }) => {
    const group = await (await newGroup(`absent${type}`, Server)).run({ replicas: 1 });
    group.server.devices.clear();
    await group.delete();
    await gone(group);
    expect(group.server.calls.at(-1)).toMatchObject({ method: 'GET', status: 404 });
  });

  test('find the device when its Secret has gone first, as in a foreground deletion', async ({ expect }) => {
    const group = await (await newGroup('foreground')).run({ replicas: 1 });
    await hold(group, 0, ['test.example/slow']);
    await cluster.kubectl('delete', 'proxygroup', group.name, '--cascade=foreground', '--wait=false');
    await client.delete(secrets, { namespace, name: 'foreground-0' });
    await group.reaches('RemovingReplicas');
    expect(group.server.devices.size).toBe(1);
    await hold(group, 0, []);
    await until(async () => !(await group.read())?.metadata.finalizers.includes('knockon.dev/tailnet-devices'));
    expect(group.server.devices.size).toBe(0);
  });

  test('leave pods and devices when asked to orphan them', async ({ expect }) => {
    const group = await (await newGroup('orphan')).run({ replicas: 1 });
    await cluster.kubectl('delete', 'proxygroup', group.name, '--cascade=orphan', '--wait=false');
    await until(async () => !(await group.read())?.metadata.finalizers.includes('knockon.dev/tailnet-devices'));
    expect([group.server.devices.size, await group.names(pods)]).toEqual([1, ['orphan-0']]);
  });
});

describe.concurrent.skipIf(!controllerManager)('a control server', () => {
  test('that is down leaves running proxies alone, and holds a deletion', async ({ expect }) => {
    const group = await (await newGroup('down')).run({ replicas: 1 });
    const uids = await group.podUids();
    group.server.intercept = () => 'hang up';
    await group.edit({ replicas: 2, hostnamePrefix: 'renamed' });
    expect(await group.reaches('ControlServerUnavailable')).toContain(`cannot reach ${group.server.url}`);
    expect((await group.condition('ProxyGroupAvailable')).status).toBe('True');
    expect((await group.config(0)).Hostname).toBe('renamed-0');
    expect(await group.podUids()).toEqual(uids);

    await group.delete();
    await group.reaches('ControlServerUnavailable');
    expect(await group.names(secrets)).toContain('down-0');
    group.server.intercept = () => undefined;
    await gone(group);
    expect(group.server.devices.size).toBe(0);
  });

  test('is left alone for as long as it asks, whatever wakes the group', async ({ expect }) => {
    const group = await newGroup('limited', HeadscaleApi);
    group.server.intercept = () => ({ status: 429, headers: { 'retry-after': '3000' } });
    await group.create();
    for (const replicas of [2, 3, 4]) {
      await group.edit({ replicas });
      await group.reaches('ControlServerUnavailable');
    }
    expect(group.server.calls).toHaveLength(1);
  });

  test('gets rotated credentials, as people paste them', async ({ expect }) => {
    const group = await (await newGroup('rotated')).run({ replicas: 1 });
    group.server.rotate('api key');
    await group.edit({ replicas: 2 });
    expect(await group.reaches('CredentialsRejected')).toContain('spec.controlServer.credentialsSecret');
    await group.storeCredentials({ api_key: `\uFEFF${group.server.credentials.api_key}\r\n` });
    await group.boot(1);
    await group.reaches('ProxyGroupReady');
    expect(await group.rollouts()).toBe(0);
  });

  test('that refuses a tag names the field', async ({ expect }) => {
    const group = await (await newGroup('tags')).create({ tags: ['tag:theirs'] });
    expect(await group.reaches('ControlServerRefused')).toContain('spec.tags');
    expect(await group.names(pods)).toEqual([]);
    await group.edit({ tags: ['tag:k8s'] });
    await group.reaches('ProxyGroupCreating');
  });
});

describe.concurrent.skipIf(!controllerManager)('bad input', () => {
  test.for([
    [{ type: 'egress', egress: [{ ...target('a', 1), fqdn: 'a.b' }] }, /either ip or fqdn/],
    [{ type: 'egress', egress: [target('a', 1), target('a', 2)] }, /duplicate/i],
    [{ type: 'egress', egress: [target('a'.repeat(60), 1)] }, /at most 62 characters/],
    [{ egress: [target('a', 1)] }, /only a group of type egress/],
    [{ replicas: 65 }, /less than or equal to 64/],
    [{ tags: ['k8s'] }, /spec.tags/],
  ])('%j is refused at once', async ([spec, message], { expect }) => {
    await expect(cluster.apply((await newGroup('refused')).manifest(spec))).rejects.toThrow(message);
  });

  test('in an edit is refused or reported, and what runs stays', async ({ expect }) => {
    const group = await (await newGroup('edited')).run({ type: 'egress', replicas: 1, egress: [target('a', 80)] });
    await expect(group.edit({ type: 'ingress', egress: null })).rejects.toThrow(/type is immutable/);
    await expect(group.edit({ controlServer: { url: `${group.server.url}/b` } })).rejects.toThrow(/url are immutable/);
    const before = await group.get(configMaps, '-egress-config');
    await group.edit({ egress: [{ ...target('a', 80), ip: '100.64.0.256' }] });
    expect(await group.reaches('ProxyGroupInvalid')).toMatch(/spec.egress.0.ip: must be an IP address/);
    expect((await group.condition('ProxyGroupAvailable')).status).toBe('True');
    expect(await group.get(configMaps, '-egress-config')).toEqual(before);
    await group.delete();
    await gone(group);
    expect(group.server.devices.size).toBe(0);
  });

  test('in a class is reported until it is fixed', async ({ expect }) => {
    const group = await (await newGroup('classy')).create({ proxyClass: 'classy', replicas: 1 });
    const store = (pod) => group.storeClass({ tailscale: { acceptRoutes: true }, statefulSet: { pod } });
    await group.reaches('ProxyClassMissing');
    await store({ tailscaleContainer: { env: [{ name: 'TS_AUTHKEY', value: 'x' }] } });
    expect(await group.reaches('ProxyClassInvalid')).toContain('spec.statefulSet.pod.tailscaleContainer.env.0.name');
    await expect
      .poll(async () => (await client.get(proxyClasses.resource, group)).status.conditions)
      .toContainEqual(expect.objectContaining({ type: 'ProxyClassReady', status: 'False' }));
    await store({ affinity: { nodeAfinity: {} } });
    expect(await group.reaches('RequestRefused')).toMatch(/nodeAfinity.*ProxyClass/);

    const container = { image: 'mine:1', resources: { limits: { cpu: '0.5' } }, env: [{ name: 'A', value: 'b' }] };
    await store({ labels: { a: 'b' }, tolerations: [{ operator: 'Exists' }], tailscaleContainer: container });
    await group.reaches('ProxyGroupCreating');
    const { metadata, spec } = await group.template();
    expect([metadata.labels.a, spec.tolerations]).toEqual(['b', [{ operator: 'Exists' }]]);
    expect(spec.containers[0]).toMatchObject({ image: 'mine:1', resources: { limits: { cpu: '500m' } } });
    expect(spec.containers[0].env.at(-1)).toEqual({ name: 'A', value: 'b' });
    expect((await group.config(0)).acceptRoutes).toBe(true);
    expect(group.server.keys).toHaveLength(1);
  });

  test('in the credentials is reported until it is fixed', async ({ expect }) => {
    const group = await newGroup('nocreds');
    await cluster.apply(group.manifest());
    expect(await group.reaches('CredentialsInvalid')).toMatch(/Secret nocreds .* does not exist/);
    await group.storeCredentials();
    await group.reaches('ProxyGroupCreating');
  });

  test("that names a stranger's Secret neither takes it over, grants it nor deletes it", async ({ expect }) => {
    const [stranger] = await cluster.apply(
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'taken-1' } },
      namespace,
    );
    const group = await (await newGroup('taken')).create();
    expect(await group.reaches('NameTaken')).toContain('Secret knockon-proxies/taken-1');
    expect(await group.get(roles)).toBeUndefined();
    await group.delete();
    await gone(group);
    expect(await group.get(secrets, '-1')).toEqual(stranger);
    expect(group.server.openKeys).toEqual([]);
  });
});

describe.skipIf(!controllerManager)('one after another', () => {
  test.for([
    ['egress', TailscaleApi],
    ['ingress', HeadscaleApi],
  ])('the %s example works, and is the one in the manual', async ([type, Server]) => {
    const text = readFileSync(join(root, `examples/proxy-groups/${type}.yaml`), 'utf8');
    expect(readFileSync(join(root, 'docs/controllers/proxy-groups.md'), 'utf8')).toContain(text);
    const manifests = parseManifests(text);
    const { metadata, spec } = manifests.pop();
    const group = await newGroup(metadata.name, Server);
    await cluster.apply(manifests);
    await group.run(spec);
    expect(await group.names(services)).toEqual(type === 'egress' ? ['office-db'] : []);
  });

  test("the class for a private CA, which is the one in the manual, adds to knockon's volumes and mounts", async () => {
    const text = readFileSync(join(root, 'examples/proxy-groups/private-ca.yaml'), 'utf8');
    expect(readFileSync(join(root, 'docs/controllers/proxy-groups.md'), 'utf8')).toContain(text);
    await cluster.apply(text);
    const group = await (await newGroup('private-ca', HeadscaleApi)).run({ proxyClass: 'private-ca', replicas: 1 });
    const { volumes, containers } = (await group.template()).spec;
    expect([volumes.length, volumes.at(-1)]).toMatchObject([10, { name: 'ca', configMap: { name: 'headscale-ca' } }]);
    const mounts = containers[0].volumeMounts;
    expect([mounts.length, mounts.at(-1)]).toEqual([
      10,
      { name: 'ca', mountPath: '/etc/headscale-ca', readOnly: true },
    ]);

    const volumeMounts = [{ name: 'config-8', mountPath: '/etc//proxies/' }];
    await group.storeClass({
      statefulSet: { pod: { volumes: [{ name: 'config-8' }], tailscaleContainer: { volumeMounts } } },
    });
    expect(await group.reaches('ProxyClassInvalid')).toMatch(/volumes.0.name: knockon has.*mountPath: knockon mounts/);
  });

  test('ingress pods meet the restricted Pod Security Standard', async () => {
    const restricted = await cluster.namespace('strict', { 'pod-security.kubernetes.io/enforce': 'restricted' });
    await cluster.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'shop' } }, restricted);
    const { spec } = (await client.get(statefulSets, { namespace, name: 'shop' })).spec.template;
    const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'trial' }, spec };
    await expect(cluster.apply(pod, restricted)).resolves.toHaveLength(1);
  });

  test('a pause holds a change until it is lifted', async () => {
    const group = await (await newGroup('paused')).run({ replicas: 1 });
    const pause = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'knockon-pause' }, data: { all: 'now' } };
    const [stored] = await cluster.apply(pause, operator.namespace);
    await until(() => operator.metric('knockon_pauses'));
    await group.edit({ hostnamePrefix: 'renamed', replicas: 2 });
    expect(await group.reaches('Paused')).toContain('knockon resume');
    expect([(await group.config(0)).Hostname, group.server.keys.length]).toEqual(['paused-0', 1]);
    await client.delete(configMaps, stored.metadata);
    await group.boot(1);
    await group.reaches('ProxyGroupReady');
    expect((await group.config(0)).Hostname).toBe('renamed-0');
  });

  test('a pause does not keep traffic from a new pod, and a refusal to label it is reported', async () => {
    const group = await (await newGroup('relabel')).run({ type: 'egress', replicas: 1, egress: [target('a', 80)] });
    const pause = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'knockon-pause' }, data: { all: 'now' } };
    const [stored] = await cluster.apply(pause, operator.namespace);
    await until(() => operator.metric('knockon_pauses'));
    operator.proxy.intercept = ({ isWrite, path }) =>
      isWrite && path.endsWith('/pods/relabel-0') ? { respond: { status: 422 } } : undefined;
    await client.delete(pods, { namespace, name: 'relabel-0' });
    await group.boot(0);
    await group.reaches('RequestRefused');
    operator.proxy.intercept = () => undefined;
    await client.patch(pods, { namespace, name: 'relabel-0' }, { metadata: { labels: { touched: 'yes' } } });
    await expect.poll(() => group.routed('a')).toEqual(['relabel-0']);
    await client.delete(configMaps, stored.metadata);
    await group.reaches('ProxyGroupReady');
  });

  test('egress pods drain, but those of an earlier release only from their next rollout', async () => {
    const group = await (await newGroup('drain')).run({ type: 'egress', replicas: 1, egress: [target('a', 80)] });
    const hook = async () => (await group.template()).spec.containers[0].lifecycle?.preStop.httpGet.path;
    expect(await hook()).toBe('/internal-egress-services-preshutdown');

    await operator.stop();
    const removal = [{ op: 'remove', path: '/spec/template/spec/containers/0/lifecycle' }];
    await client.patch(statefulSets, { namespace, name: 'drain' }, removal);
    await group.boot(0);
    const before = [await group.template(), await group.podUids()];
    await operator.start();
    await group.edit({ hostnamePrefix: 'second' });
    await group.reaches('ProxyGroupReady');
    expect([await group.template(), await group.podUids()]).toEqual(before);

    const { generation } = (await group.get(statefulSets)).metadata;
    await group.edit({ hostnamePrefix: 'third', onConfigChange: 'restart' });
    await group.boot(0);
    await group.reaches('ProxyGroupReady');
    expect([await hook(), (await group.get(statefulSets)).metadata.generation]).toEqual([
      expect.any(String),
      generation + 1,
    ]);
  });

  test('a key whose Secret is refused is kept for the next try, and never quoted', async () => {
    const group = await newGroup('denied');
    operator.proxy.intercept = ({ isWrite, path, body }) =>
      isWrite && path.endsWith('/denied-0-config')
        ? { respond: { status: 403, body: JSON.stringify({ message: atob(JSON.parse(body).data['cap-106.hujson']) }) } }
        : undefined;
    await group.create({ replicas: 1 });
    expect(await group.reaches('RequestRefused')).toBe(
      'The API server refused knockon, which keeps trying: cannot write Secret knockon-proxies/denied-0-config: HTTP 403',
    );
    operator.proxy.intercept = () => undefined;
    await group.reaches('ProxyGroupCreating');
    expect(group.server.keys).toHaveLength(1);
  });

  test('a key that is lost with knockon, between minting and storing it, expires within the hour', async () => {
    const group = await newGroup('lost');
    const killed = new Promise((resolve) => {
      operator.proxy.intercept = async ({ isWrite, path }) => {
        if (!isWrite || !path.endsWith('/lost-0-config')) return undefined;
        operator.proxy.intercept = () => undefined;
        resolve(await operator.kill());
        return { respond: { status: 500 } };
      };
    });
    await group.create({ replicas: 1 });
    await killed;
    await operator.start();
    const stored = await until(async () => (await group.config(0)).AuthKey);
    expect(group.server.keys.map(({ key }) => key === stored)).toEqual([false, true]);
    expect(group.server.keys[0].expiresAt).toBeLessThanOrEqual(Date.now() + 3_600_000);
    await group.reaches('ProxyGroupCreating');
  });

  test('knockon who finds a group by its credentials, and knockon status reads its state', async () => {
    const ask = (...args) => cluster.run(process.execPath, [knockon, ...args]);
    expect(await ask('who', 'secret/office', '-n', operator.namespace)).toMatch(
      /proxygroup\/office.*nothing: the next call/,
    );
    expect(await ask('status', 'proxygroup/office')).toMatch(/office.*Current/);
  });

  test('groups are counted by type', async () => {
    const groups = await client.list(proxyGroups.resource);
    for (const type of ['egress', 'ingress']) {
      const count = async () =>
        (await client.list(proxyGroups.resource)).filter(({ spec }) => spec.type === type).length;
      expect(groups.some(({ spec }) => spec.type === type)).toBe(true);
      await expect
        .poll(async () => (await operator.metric('knockon_proxy_groups', { type })) - (await count()))
        .toBe(0);
    }
  });

  test('a restart writes nothing, and a lost key restarts nothing', async () => {
    await operator.idle();
    const from = operator.writes.length;
    await operator.restart();
    await operator.idle();
    expect(operator.writes.slice(from)).toEqual([]);

    const read = () => client.get(statefulSets, { namespace, name: 'rolling' });
    const before = await read();
    await operator.stop();
    await client.delete(secrets, { namespace: operator.namespace, name: 'knockon-key' });
    await operator.start();
    await expect.poll(async () => (await read()).metadata.annotations).not.toEqual(before.metadata.annotations);
    expect((await read()).spec).toEqual(before.spec);
  });

  test.for(both)('a device that is deleted on %s is reported, with a fix that works', async ([type, Server]) => {
    await operator.restart(['--resync-period=1s']);
    const group = await (await newGroup(`deleted${type}`, Server)).run();
    group.server.intercept = () => ({ status: 503 });
    await expect.poll(() => group.events()).toContainEqual(expect.objectContaining({ reason: 'DeviceCheckFailed' }));
    expect((await group.condition()).status).toBe('True');

    group.server.intercept = () => undefined;
    group.server.devices.delete([...group.server.devices.keys()][1]);
    const message = await group.reaches('DeviceMissing');
    expect((await group.condition('ProxyGroupAvailable')).message).toBe('1 of 2 replicas are running');
    await operator.restart();
    await operator.idle();
    expect((await group.read()).status.devices.map(({ missing }) => missing)).toEqual([undefined, true]);

    await cluster.kubectl(.../"kubectl (.*)"/.exec(message)[1].split(' '));
    await until(async () => (await group.config(1))?.AuthKey);
    await group.boot(1);
    await group.reaches('ProxyGroupReady');
    expect(group.server.devices.size).toBe(2);
  });

  test('a dry run calls no control server and writes nothing', async () => {
    const group = await (await newGroup('dry')).run({ replicas: 1 });
    await operator.stop();
    await group.writeState(0, { reissue_authkey: '' });
    const [writes, calls] = [operator.writes.length, group.server.calls.length];
    await operator.start(['--dry-run']);
    await until(() => operator.log.includes('would make an auth key for dry-0'));
    expect([operator.writes.length, group.server.calls.length]).toEqual([writes, calls]);
  });

  test('no credential, token or key has been shown', async () => {
    const objects = await Promise.all(
      [proxyGroups.resource, events, statefulSets, pods].map((each) => client.list(each)),
    );
    const metadata = (await client.list(secrets)).map((secret) => secret.metadata);
    const shown = JSON.stringify([objects, metadata]) + operator.log + (await operator.metrics());
    const known = servers.flatMap((server) => [...server.secrets]);
    expect(known.length).toBeGreaterThan(100);
    expect(known.filter((secret) => shown.includes(secret.slice(-24)) || shown.includes(btoa(secret)))).toEqual([]);
  });
});
