import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, test } from 'vitest';
import { oauth2Proxies } from '../../../src/controllers/oauth2-proxy/schema.ts';
import { PAUSE_CONFIG_MAP, pauseKey } from '../../../src/delivery/pause.ts';
import { PROGRESS } from '../../../src/delivery/pod-progress.ts';
import { configMaps, deployments, pods, secrets, services } from '../../../src/kube/resources.ts';
import { KEY_SECRET } from '../../../src/sources/key.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { startOperator } from '../../support/operator.ts';
import { findProgram, root } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { configMap, loginIn, proxy, secret, standInForKubelet } from './support.ts';

const controllerManager = (await findProgram('kube-controller-manager')) !== undefined;
const cluster = await startCluster({ controllerManager });
afterAll(() => cluster.stop());
const { client } = cluster;

/** Namespaces in which new pods stay pending. */
const slow = new Set<string>();
const crashed = {
  phase: 'Running',
  containerStatuses: [
    {
      name: 'oauth2-proxy',
      image: 'crashes',
      imageID: '',
      ready: false,
      restartCount: 1,
      state: { waiting: { reason: 'CrashLoopBackOff' } },
      lastState: { terminated: { exitCode: 1, message: 'MARKER' } },
    },
  ],
};
standInForKubelet(cluster, ({ metadata, spec }) =>
  slow.has(metadata.namespace) ? null : spec.containers[0].image === 'crashes' ? crashed : undefined,
);
const operator = await startOperator(cluster, { controllers: ['oauth2-proxy'], args: ['--quiet-period=0s'] });

const COOKIE = 'MARKER-0123456789abcdef012345678';
const example = readFileSync(join(root, 'examples/oauth2-proxy/login.yaml'), 'utf8');
const envFromExistingSecret = { secretRef: { name: 'env' } };
const from = (name, key) => ({ secretKeyRef: { name, key } });

const theirService = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'login' }, spec: { ports: [{ port: 1 }] } };

async function given(...manifests) {
  const login = loginIn(cluster, await cluster.namespace());
  await login.apply(manifests);
  return login;
}

async function running(...manifests) {
  const login = await given(...manifests);
  await login.ready();
  return login;
}

/** Waits until the change that is announced as the `count`th has rolled out. */
async function updated(login, count) {
  await until(async () => (await login.notes('ConfigUpdated')).length >= count);
  await login.ready();
}

describe.concurrent.skipIf(!controllerManager)('a proxy', () => {
  test('runs the example of its manual, under the restricted Pod Security profile', async ({ expect }) => {
    expect(readFileSync(join(root, 'docs/controllers/oauth2-proxy.md'), 'utf8')).toContain(example);
    const namespace = await cluster.namespace('test', { 'pod-security.kubernetes.io/enforce': 'restricted' });
    const login = loginIn(cluster, namespace);
    await cluster.apply(example, namespace);
    await cluster.kubectl('wait', '-n', namespace, 'oauth2proxy/login', '--for=condition=Available', '--timeout=150s');
    const { metadata, spec } = await login.get();
    for (const object of [await login.configSecret(), await login.get(deployments), await login.get(services)])
      expect(object.metadata.ownerReferences).toMatchObject([{ uid: metadata.uid }]);
    expect([await login.configs(), await login.get(configMaps)]).toEqual([[spec.config], undefined]);
    await expect
      .poll(() => cluster.kubectl('get', '-n', namespace, 'oauth2proxies'))
      .toMatch(/READY +REASON +SIZE +SERVING +AGE\nlogin +True +RolledOut +2 +2 /);
    expect(await login.rollouts()).toBe(0);
    expect(await cluster.events(namespace, 'login')).toEqual([]);
  });

  test('is refused by the API server if it can never work', async ({ expect }) => {
    await expect(given(proxy({}, 'a.b'))).rejects.toThrow('also names a Service');
    await expect(given(proxy({ size: -1 }))).rejects.toThrow('spec.size');
    await expect(given(proxy({ authenticatedEmails: {} }))).rejects.toThrow('exactly one');
    await expect(given(proxy({ envFromExistingSecret: { secretRef: { name: '' } } }))).rejects.toThrow(
      'secretRef.name',
    );
  });

  test('rolls once for a config change, and is Reconciling until that is done', async ({ expect }) => {
    const login = await running(proxy({ config: 'a = 1' }));
    const conditions = async () =>
      Object.fromEntries((await login.get()).status.conditions.map((c) => [c.type, `${c.status} ${c.reason}`]));
    slow.add(login.namespace);
    await login.edit({ config: 'a = 2' });
    await login.says('Reconciling');
    expect(await conditions()).toEqual({
      Ready: 'False Reconciling',
      Available: 'False Reconciling',
      Reconciling: 'True Reconciling',
    });
    await expect.poll(login.configs).toEqual(['a = 1', 'a = 2']);
    slow.delete(login.namespace);
    await updated(login, 1);
    expect(await conditions()).toEqual({ Ready: 'True RolledOut', Available: 'True RolledOut' });

    const { template } = (await login.get(deployments)).spec;
    await expect.poll(login.configs).toEqual(['a = 2']);
    await login.edit({ size: 2 });
    await login.ready();
    expect((await login.get(deployments)).spec).toMatchObject({ replicas: 2, template });
    expect(await login.rollouts()).toBe(1);
    expect(await cluster.events(login.namespace, 'login')).toEqual([
      {
        type: 'Normal',
        reason: 'ConfigUpdated',
        note: 'Rolling the pods for a change to spec.config',
      },
    ]);
  });

  test('rolls for the env Secret and the cookie secret, but not for an unread key', async ({ expect }) => {
    const login = await running(
      secret('env', { OAUTH2_PROXY_CLIENT_ID: 'a' }),
      secret('cookie', { value: COOKIE }),
      proxy({ envFromExistingSecret, cookieSecret: from('cookie', 'value') }),
    );
    await login.apply(secret('cookie', { value: COOKIE, unread: 'x' }), secret('env', { OAUTH2_PROXY_CLIENT_ID: 'b' }));
    await updated(login, 1);
    await login.apply(secret('cookie', { value: COOKIE.slice(0, 16) }));
    await updated(login, 2);
    expect(await login.notes('ConfigUpdated')).toEqual([
      'Rolling the pods for a change to secret/env (key OAUTH2_PROXY_CLIENT_ID)',
      'Rolling the pods for a change to secret/cookie (key value)',
    ]);
    await expect.poll(login.rollouts).toBe(2);
    expect(await client.get(secrets, { ...login.name, name: 'login-cookie' })).toBeUndefined();
  });

  test('takes any image, placement and config in one rollout', async ({ expect }) => {
    const login = await running(proxy({}));
    const placement = { nodeSelector: { zone: 'a' }, tolerations: [{ operator: 'Exists' }] };
    const image = 'localhost:5000/untagged';
    await login.edit({ config: 'a = 1', image, resources: { requests: { cpu: 0.5 } }, ...placement });
    await updated(login, 1);
    const [container] = (await login.get(deployments)).spec.template.spec.containers;
    expect(container).toMatchObject({ image, resources: { requests: { cpu: '500m' } } });
    expect(container.envFrom).toBeUndefined();
    expect((await login.get(deployments)).spec.template.spec).toMatchObject(placement);
    expect(await login.rollouts()).toBe(1);
  });

  test('takes labels, annotations and a ServiceAccount, and gives them up again', async ({ expect }) => {
    const extras = { podLabels: { team: 'a' }, podAnnotations: { note: 'b' }, serviceAccountName: 'login' };
    const login = await running(proxy(extras));
    const [{ metadata, spec }] = await login.pods();
    expect(metadata).toMatchObject({ labels: extras.podLabels, annotations: extras.podAnnotations });
    expect([spec.serviceAccountName, spec.automountServiceAccountToken]).toEqual(['login', undefined]);

    await login.edit({ podLabels: null, podAnnotations: null, serviceAccountName: null });
    await updated(login, 1);
    const { template } = (await login.get(deployments)).spec;
    expect([template.metadata.labels.team, template.metadata.annotations, template.spec.serviceAccountName]).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
  });

  test('is scaled through its scale subresource', async ({ expect }) => {
    const login = await running(proxy({}));
    await cluster.kubectl('scale', '-n', login.namespace, 'oauth2proxy/login', '--replicas=2');
    const path = `/apis/knockon.dev/v1alpha1/namespaces/${login.namespace}/oauth2proxies/login/scale`;
    const scale = async () => (await client.transport.json({ method: 'GET', path })).status;
    await expect.poll(scale).toMatchObject({ replicas: 2 });
    const selected = await cluster.kubectl(
      'get',
      'pods',
      '-n',
      login.namespace,
      '-l',
      (await scale()).selector,
      '-o=name',
    );
    expect([selected.trim().split('\n').length, await login.rollouts()]).toEqual([2, 0]);
  });

  test('follows the source of an extra volume, and names a slip in one', async ({ expect }) => {
    const text = readFileSync(join(root, 'examples/oauth2-proxy/private-ca.yaml'), 'utf8');
    expect(readFileSync(join(root, 'docs/controllers/oauth2-proxy.md'), 'utf8')).toContain(text);
    const login = await given(secret('login-client', { 'client-secret': 'MARKER' }));
    await cluster.apply(text, login.namespace);
    await login.ready();
    const { stdout } = await knockonCommand(cluster, ['who', 'configmap/company-ca', '-n', login.namespace]);
    expect(stdout).toMatch(/oauth2proxy\/login.*restart/);
    await login.apply(configMap('company-ca', { 'ca.crt': 'renewed' }));
    await updated(login, 1);
    await login.edit({ extraVolumes: [{ name: 'ca', configmap: { name: 'company-ca' } }] });
    expect(await login.says('RequestRefused')).toContain('configmap');
    expect([await login.notes('ConfigUpdated'), await login.rollouts()]).toEqual([
      ['Rolling the pods for a change to configmap/company-ca (key ca.crt)'],
      1,
    ]);
    await client.delete(oauth2Proxies.resource, login.name);
  });

  test('generates a cookie secret once, and keeps it', async ({ expect }) => {
    const login = await running(proxy({}));
    const generated = async () => (await client.get(secrets, { ...login.name, name: 'login-cookie' })).data;
    const first = await generated();
    await login.edit({ config: `cookie_secret = "${COOKIE}"` });
    await updated(login, 1);
    expect((await login.get()).status.generatedCookieSecret).toBeUndefined();
    await login.edit({ config: '' });
    await updated(login, 2);
    expect((await login.get()).status.generatedCookieSecret).toBe('login-cookie');
    expect(await generated()).toEqual(first);

    await client.delete(secrets, { ...login.name, name: 'login-cookie' });
    await updated(login, 3);
    expect(await generated()).not.toEqual(first);
  });

  test('nudges its own pods twice for a changed file, even while its config is broken', async ({ expect }) => {
    const login = await running(
      secret('env', { client: 'MARKER-a', htpasswd: 'sam:{SHA}MARKER-a' }),
      proxy({ envFromExistingSecret, clientSecret: from('env', 'client'), htpasswd: from('env', 'htpasswd') }),
    );
    const [own] = await login.pods();
    const labels = (await login.get(deployments)).spec.selector.matchLabels;
    const spec = { containers: [{ name: 'a', image: 'a' }] };
    await login.apply({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'lookalike', labels }, spec });
    const nudges = () => operator.writes.filter(({ path }) => path.includes(`/${login.namespace}/pods/`));

    await login.apply(secret('env', { client: 'MARKER-b', htpasswd: 'sam:{SHA}MARKER-a' }));
    await expect
      .poll(() => login.notes('ConfigUpdated'))
      .toEqual(["Refreshed the pods' files for a change to secret/env (key client)"]);
    await login.ready();
    expect(nudges().map(({ path }) => path.split('/').at(-1))).toEqual([own.metadata.name, own.metadata.name]);
    expect(new Set(nudges().map(({ body }) => body)).size).toBe(2);

    await login.edit({ config: '=' });
    await login.says('InvalidConfig');
    await login.apply(secret('env', { client: 'MARKER-b', htpasswd: 'sam:{SHA}MARKER-b' }));
    await expect.poll(() => nudges().length).toBe(4);
    expect(await login.rollouts()).toBe(0);
  });

  test('rolls when an immutable source of a file is replaced', async ({ expect }) => {
    const users = (hash) => secret('users', { htpasswd: `sam:{SHA}${hash}` }, { immutable: true });
    const login = await running(users('a'), proxy({ htpasswd: from('users', 'htpasswd') }));
    await client.delete(secrets, { ...login.name, name: 'users' });
    await login.apply(users('b'));
    await updated(login, 1);
    expect(await login.notes('ConfigUpdated')).toEqual([
      'Rolling the pods for a change to secret/users (key htpasswd)',
    ]);
  });

  test('gives up a cookie secret when a user is removed, even while its config is broken', async ({ expect }) => {
    const users = (...names) => secret('users', { list: names.map((name) => `${name}:{SHA}MARKER`).join('\n') });
    const login = await running(
      users('ann', 'bob'),
      secret('cookie', { value: COOKIE }),
      proxy({ htpasswd: from('users', 'list'), cookieSecret: from('cookie', 'value') }),
    );
    const seen = [COOKIE];
    async function hasNewCookieAfter(rollouts) {
      await until(async () => (await login.rollouts()) >= rollouts);
      const [{ valueFrom }] = (await login.get(deployments)).spec.template.spec.containers[0].env;
      const { data } = await client.get(secrets, { ...login.name, name: valueFrom.secretKeyRef.name });
      const value = atob(data[valueFrom.secretKeyRef.key]);
      expect([seen.includes(value), await login.rollouts()]).toEqual([false, rollouts]);
      seen.push(value);
    }

    await login.apply(users('ann', 'bob', 'cy'));
    await updated(login, 1);
    await login.apply(users('ann', 'bob'));
    await hasNewCookieAfter(1);
    await login.ready();

    await login.apply(secret('cookie', { value: COOKIE.slice(0, 16) }));
    await hasNewCookieAfter(2);
    expect(seen.at(-1)).toBe(COOKIE.slice(0, 16));
    await login.ready();

    slow.add(login.namespace);
    await login.edit({ config: '=' });
    await login.apply(users('ann'));
    await hasNewCookieAfter(3);
    await expect.poll(() => login.says('InvalidConfig')).toContain('can still get in');
    slow.delete(login.namespace);
    await expect.poll(() => login.says('InvalidConfig')).not.toContain('can still get in');

    await login.edit({ config: '', htpasswd: null });
    await hasNewCookieAfter(4);
    await login.ready();
  });

  test('refuses a list beside "*", and reports a list that has become empty', async ({ expect }) => {
    const authenticatedEmails = { configMapKeyRef: { name: 'users', key: 'emails' } };
    const login = await given(
      configMap('users', { emails: 'a@example.com' }),
      proxy({ authenticatedEmails, config: 'email_domains = ["*"]' }),
    );
    expect(await login.says('InvalidConfig')).toContain('email_domains has "*"');
    expect(await login.get(deployments)).toBeUndefined();
    await login.edit({ config: '' });
    await login.ready();
    await login.apply(configMap('users', { emails: '' }));
    expect(await login.says('EmptyList')).toContain('nobody can log in');
    await expect.poll(() => login.notes('ConfigUpdated')).toEqual([expect.stringContaining('configmap/users')]);
  });

  test('has its objects repaired, and keeps the labels and annotations of others', async ({ expect }) => {
    const login = await running(proxy({ config: 'a = 1' }));
    const theirs = { labels: { team: 'a' }, annotations: { note: 'b' } };
    const shape = async () => {
      const { data, metadata } = await login.configSecret();
      return { data, labels: metadata.labels, owners: metadata.ownerReferences };
    };
    const { name, namespace } = (await login.configSecret()).metadata;
    await client.patch(secrets, { name, namespace }, { metadata: theirs });
    const before = await shape();
    for (const edit of [
      { metadata: { labels: { 'app.kubernetes.io/name': 'other', 'knockon.dev/controller': null } } },
      { metadata: { ownerReferences: null } },
    ]) {
      await client.patch(secrets, { name, namespace }, edit);
      await expect.poll(shape).toEqual(before);
    }
    expect((await login.configSecret()).metadata).toMatchObject(theirs);
    await expect(client.patch(secrets, { name, namespace }, { stringData: { a: 'b' } })).rejects.toThrow('immutable');

    await client.patch(services, login.name, { metadata: theirs, spec: { type: 'NodePort', selector: { a: 'b' } } });
    await expect.poll(async () => (await login.get(services)).spec.type).toBe('ClusterIP');
    expect((await login.get(services)).spec.selector.a).toBeUndefined();
    await cluster.kubectl('scale', '-n', login.namespace, 'deployment/login', '--replicas=3');
    await expect.poll(async () => (await login.get(deployments)).spec.replicas).toBe(1);
    await client.delete(secrets, { name, namespace });
    await expect.poll(async () => (await login.configSecret())?.data).toEqual(before.data);
    await login.ready();
    expect(await login.rollouts()).toBe(0);

    await client.delete(deployments, login.name);
    await login.edit({ config: 'a = 3' });
    await login.ready();
    expect((await login.get(deployments)).status.availableReplicas).toBe(1);
  });

  test("leaves a stranger's object alone, and makes nothing until it is gone", async ({ expect }) => {
    const login = await given(theirService);
    const before = await login.get(services);
    await login.apply(proxy({}));
    expect(await login.says('NotOurs')).toContain(`Service ${login.namespace}/login exists`);
    expect(await login.get(services)).toEqual(before);
    expect(await client.list(deployments, login.name)).toEqual([]);
    await client.delete(services, login.name);
    await login.ready();
  });

  test('names the cause of bad input, and changes nothing that runs', async ({ expect }) => {
    const good = {
      config: 'a = 1',
      envFromExistingSecret: null,
      cookieSecret: null,
      clientSecret: null,
      htpasswd: null,
    };
    const login = await running(
      secret('bad', { OAUTH2_PROXY_COOKIE_SECRET: 'MARKER', line: 'MARKER\n' }),
      proxy({ config: good.config }),
    );
    const versions = async () => [await login.configs(), (await login.get(deployments)).metadata.generation];
    const before = await versions();
    const cases = [
      [{ config: 'a = 2\r\nclient_secret = MARKER' }, 'InvalidConfig', 'at line 2, column 17'],
      [{ envFromExistingSecret }, 'MissingSource', 'spec.envFromExistingSecret: secret/env does not exist'],
      [{ clientSecret: from('bad', 'absent') }, 'MissingSource', 'spec.clientSecret: secret/bad has no key absent'],
      [{ clientSecret: from('bad', 'line') }, 'InvalidValue', 'ends in a line break'],
      [{ htpasswd: from('bad', 'line') }, 'InvalidValue', 'key line of secret/bad cannot be read at line 1'],
      [{ cookieSecret: from('bad', 'line') }, 'InvalidValue', 'is 7 bytes long, counting the line break'],
      [{ envFromExistingSecret: { secretRef: { name: 'bad' } } }, 'InvalidValue', 'is 6 bytes long'],
    ];
    for (const [edit, reason, cause] of cases) {
      await login.edit({ ...good, config: 'a = 2', ...edit });
      expect(await login.says(reason)).toContain(cause);
    }
    await login.edit(good);
    await login.ready();
    expect(await versions()).toEqual(before);
    await expect
      .poll(async () => (await cluster.events(login.namespace, 'login')).map(({ type, reason }) => `${type} ${reason}`))
      .toEqual(cases.map(([, reason]) => `Warning ${reason}`));
  });

  test('reports placement that the API server refuses, and announces no change', async ({ expect }) => {
    const login = await running(proxy({}));
    await login.edit({ config: 'a = 1', affinity: { nodeAfinity: {} } });
    expect(await login.says('RequestRefused')).toContain('nodeAfinity');
    await login.edit({ affinity: null, tolerations: [{ operator: 'Sometimes' }] });
    expect(await login.says('RequestRefused')).toContain('tolerations[0].operator');
    expect(await login.notes('ConfigUpdated')).toEqual([]);
    await login.edit({ tolerations: null });
    await updated(login, 1);
    expect(await login.rollouts()).toBe(1);
  });

  test('reports new pods that crash, and keeps the old', async ({ expect }) => {
    const login = await running(proxy({}));
    const [old] = await login.pods();
    await login.edit({ image: 'crashes' });
    expect(await login.says('RolloutFailed')).toMatch(/exits with status 1.*kubectl logs -n \S+ login-/);
    expect((await client.get(pods, old.metadata)).metadata.deletionTimestamp).toBeUndefined();
    expect((await login.get()).status.readyReplicas).toBe(1);
  });

  test('waits while deliveries are paused', async ({ expect }) => {
    const login = await running(
      configMap('users', { emails: 'a' }),
      proxy({ authenticatedEmails: { configMapKeyRef: { name: 'users', key: 'emails' } } }),
    );
    await cluster.apply(configMap(PAUSE_CONFIG_MAP, { [pauseKey(login.namespace)]: '' }), operator.namespace);
    await until(() => operator.metric('knockon_pauses'));
    await login.apply(configMap('users', { emails: 'b' }));
    expect(await login.says('Paused')).toContain('A refresh is due for configmap/users');
    await login.edit({ config: 'a = 1' });
    expect(await login.says('Paused')).toContain('A restart is due for spec.config');
    expect(await login.configs()).toEqual(['']);
    expect((await login.pods())[0].metadata.annotations?.[PROGRESS]).toBeUndefined();
    await client.delete(configMaps, { namespace: operator.namespace, name: PAUSE_CONFIG_MAP });
    await updated(login, 2);
    expect(await login.rollouts()).toBe(1);
  });
});

describe.skipIf(!controllerManager)('knockon', () => {
  const allProxies = () => client.list(oauth2Proxies.resource);
  /** The Deployment of a proxy that an earlier test deleted may be collected at any time. */
  const templates = async () => {
    const owners = (await allProxies()).map(({ metadata }) => metadata.uid);
    const owned = (await client.list(deployments)).filter(({ metadata }) =>
      owners.includes(metadata.ownerReferences?.[0].uid),
    );
    return owned.map(({ spec }) => spec.template);
  };

  test('has told no secret', async ({ expect }) => {
    const told = [
      operator.log,
      await operator.metrics(),
      JSON.stringify((await allProxies()).map(({ status }) => status)),
      ...operator.writes.filter(({ path }) => !path.includes('/secrets')).map(({ body }) => body),
    ];
    expect(told.filter((text) => text.includes('MARKER'))).toEqual([]);
  });

  test('writes nothing after a restart, and restarts nothing after losing its key', async ({ expect }) => {
    await operator.idle({ timers: true });
    const [writes, before] = [operator.writes.length, await templates()];
    await operator.restart();
    await operator.idle();
    expect(operator.writes.slice(writes)).toEqual([]);

    await operator.stop();
    await client.delete(secrets, { namespace: operator.namespace, name: KEY_SECRET });
    await operator.start();
    await operator.idle();
    expect(await templates()).toEqual(before);
    expect(operator.writes.slice(writes).filter(({ path }) => /\/(pods|events)/.test(path))).toEqual([]);
  });

  test('delivers a config that changed while it was down and its key was lost', async ({ expect }) => {
    const login = await running(proxy({ config: 'a = 1' }));
    await operator.stop();
    await client.delete(secrets, { namespace: operator.namespace, name: KEY_SECRET });
    await login.edit({ config: 'a = 2' });
    await operator.start();
    await updated(login, 1);
    expect(await login.rollouts()).toBe(1);
  });

  test('does not take a failed read for an answer', async ({ expect }) => {
    const login = await given(theirService);
    let failures = 0;
    operator.proxy.intercept = ({ method, path }) =>
      method === 'GET' && path.endsWith(`${login.namespace}/services/login`) && failures++ < 3
        ? { respond: { status: 500, body: 'etcd is away' } }
        : undefined;
    await login.apply(proxy({}));
    await login.says('NotOurs');
    expect(failures).toBeGreaterThan(3);
    expect((await login.get(services)).spec.ports).toMatchObject([{ port: 1 }]);
  });

  test('only says what it would restart in a dry run', async ({ expect }) => {
    const login = await running(proxy({}));
    await operator.restart(['--dry-run']);
    const writes = operator.writes.length;
    await login.edit({ config: 'a = 1' });
    await until(() => operator.log.includes(`would restart OAuth2Proxy ${login.namespace}/login for spec.config`));
    expect(operator.writes.slice(writes)).toEqual([]);
    await operator.restart();
  });

  test('makes one rollout of changes that come within the quiet period', async ({ expect }) => {
    const login = await running(secret('env', { A: 'a' }), proxy({ envFromExistingSecret }));
    await operator.restart(['--quiet-period=1h']);
    await login.apply(secret('env', { A: 'b' }));
    await login.says('Reconciling');
    await login.edit({ config: 'a = 1' });
    expect(await login.says('Reconciling')).toContain('spec.config, secret/env (key A)');
    await operator.restart(['--quiet-period=300ms']);
    await updated(login, 1);
    expect(await login.rollouts()).toBe(1);
  });
});
