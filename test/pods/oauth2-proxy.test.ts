import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer, get } from 'node:https';
import { join } from 'node:path';
import { OAuth2Server } from 'oauth2-mock-server';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parseManifests } from '../../src/kube/manifests.ts';
import { deployments, namespaces, pods, secrets } from '../../src/kube/resources.ts';
import { configMap, loginIn, secret } from '../cluster/oauth2-proxy/support.ts';
import { connectToNode, loadImage } from '../support/node.ts';
import { startOperator } from '../support/operator.ts';
import { findProgram, root } from '../support/programs.ts';
import { until } from '../support/wait.ts';
import { issue } from '../support/x509.ts';

const program = await findProgram('oauth2-proxy', 'oauth2-proxy=7.15.1');

/** This process, as the pods see it. */
const HERE = '10.244.0.1';
const image = 'local/oauth2-proxy:1';
const htpasswd = (password, user = 'sam') => `${user}:{SHA}${createHash('sha1').update(password).digest('base64')}\n`;

describe.skipIf(!program)('the real proxy', () => {
  const provider = new OAuth2Server();
  const backend = createServer(({ headers }, response) =>
    response.end(`hello ${headers['x-forwarded-email'] ?? headers['x-forwarded-user']}`),
  );
  const authority = issue({ ca: true });
  const { cert, key } = issue({ issuer: authority, hosts: [HERE] });
  /** The same provider, behind a certificate of a private CA. */
  const tlsProvider = createTlsServer({ cert, key }, provider.service.requestHandler);
  let cluster, operator, login, nextEmail, sentSecret, ada, grace;

  const config = (extra = '') => `
    provider = "oidc"
    oidc_issuer_url = "${provider.issuer.url}"
    client_id = "dashboard"
    upstreams = ["http://${HERE}:${backend.address().port}/"]
    cookie_secure = false
    ${extra}`;

  async function serving() {
    const isReady = ({ status }) => status.containerStatuses?.[0].ready;
    return (await login.pods()).filter(isReady);
  }

  const identities = async () =>
    (await serving()).map(({ metadata, status }) => [metadata.uid, status.containerStatuses[0].restartCount]);

  /** What each serving pod answers: its status, and the backend's words if it got that far. */
  async function answers(headers, path = '/') {
    const ask = async ({ status }) => {
      const response = await fetch(`http://${status.podIP}:4180${path}`, { headers, redirect: 'manual' });
      const body = await response.text();
      return response.ok ? body : response.status;
    };
    return Promise.all((await serving()).map(ask));
  }

  /** Follows the redirects of a login as a browser does, and gives the headers that the browser sends from then on. */
  async function logIn(email) {
    nextEmail = email;
    const [pod] = await serving();
    const cookies = new Map();
    const headers = () => ({ cookie: [...cookies.values()].join('; ') });
    let url = new URL(`http://${pod.status.podIP}:4180/oauth2/start?rd=/`);
    for (;;) {
      if (url.protocol === 'https:') {
        const [redirect] = await once(get(url, { ca: authority.cert, agent: false }), 'response');
        url = new URL(redirect.resume().headers.location);
      }
      const response = await fetch(url, { headers: headers(), redirect: 'manual' });
      const body = await response.text();
      for (const [pair] of response.headers.getSetCookie().map((line) => line.split(';')))
        cookies.set(pair.split('=')[0], pair);
      if (response.status === 302) url = new URL(response.headers.get('location'), url);
      else return (expect(body).toBe(`hello ${email}`), headers());
    }
  }

  const onBoth = (answer) => [answer, answer];

  async function rolledOut(count) {
    await until(async () => (await login.rollouts()) >= count);
    await login.ready();
    await until(async () => (await login.pods()).length === 2);
    expect(await login.rollouts()).toBe(count);
  }

  beforeAll(async () => {
    cluster = connectToNode();
    const loader = '/lib64/ld-linux-x86-64.so.2';
    loadImage(image, {
      programs: { '/bin/oauth2-proxy': program },
      files: { [loader]: loader },
      config: { Entrypoint: ['/bin/oauth2-proxy'] },
    });
    await once(backend.listen(0, HERE), 'listening');
    await provider.issuer.keys.generate('RS256');
    await provider.start(0, HERE);
    provider.issuer.url = `http://${HERE}:${provider.address().port}`;
    provider.service.on('beforeTokenSigning', (token, request) => {
      Object.assign(token.payload, { email: nextEmail, email_verified: true });
      const basic = request.headers.authorization?.replace('Basic ', '');
      sentSecret = basic ? atob(basic).split(':')[1] : request.body.client_secret;
    });

    const namespace = await cluster.namespace('oauth2', { 'pod-security.kubernetes.io/enforce': 'restricted' });
    login = loginIn(cluster, namespace);
    const args = ['--quiet-period=200ms'];
    operator = await startOperator(cluster, { controllers: ['oauth2-proxy'], namespaces: [namespace], args });
    const example = parseManifests(readFileSync(join(root, 'examples/oauth2-proxy/login.yaml'), 'utf8'));
    Object.assign(example.at(-1).spec, {
      image,
      config: config(),
      envFromExistingSecret: { secretRef: { name: 'env' } },
      htpasswd: { secretKeyRef: { name: 'passwords', key: 'users' } },
    });
    await login.apply(
      secret('env', { OAUTH2_PROXY_CLIENT_SECRET: 'overridden' }),
      secret('passwords', { users: htpasswd('old') }),
      example,
    );
    await login.ready();
  });

  afterAll(async () => {
    for (const name of [login?.namespace, operator?.namespace].filter(Boolean))
      await cluster.client.delete(namespaces, { name });
    await cluster?.stop();
    backend.close();
    tlsProvider.close().closeAllConnections();
    if (provider.listening) await provider.stop();
  });

  test('logs people in, on every pod behind its Service', async () => {
    expect(await answers({})).toEqual(onBoth(403));
    [ada, grace] = [await logIn('ada@example.com'), await logIn('grace@example.com')];
    expect(await answers(ada)).toEqual(onBoth('hello ada@example.com'));
    expect(sentSecret).toBe('from-your-provider');
    const endpoints = '-o=jsonpath={.items[*].ports[*].port} {.items[*].endpoints[*].conditions.ready}';
    await expect
      .poll(() => cluster.kubectl('get', '-n', login.namespace, 'endpointslices', endpoints))
      .toBe('4180 true true');
  });

  test('takes changed emails, passwords and client secret with no restart', async () => {
    const before = await identities();
    const sam = (password) => ({ authorization: `Basic ${btoa(`sam:${password}`)}` });
    expect(await answers(grace)).toEqual(onBoth('hello grace@example.com'));
    expect(await answers(sam('old'))).toEqual(onBoth('hello sam'));

    await login.apply(
      secret('login-client', { 'client-secret': 'rotated' }),
      secret('passwords', { users: htpasswd('new') }),
      configMap('login-users', { emails: 'ada@example.com\n' }),
    );
    await expect.poll(() => answers(grace)).toEqual(onBoth(403));
    await expect.poll(() => answers(sam('new'))).toEqual(onBoth('hello sam'));
    expect(await answers(sam('old'))).toEqual(onBoth(403));
    await expect.poll(() => logIn('ada@example.com').then(() => sentSecret)).toBe('rotated');

    await until(async () => (await login.notes('ConfigUpdated')).some((note) => note.includes('login-users')));
    expect(await identities()).toEqual(before);
    expect(await login.rollouts()).toBe(0);
  });

  test('takes a config edit in one rollout, which logs nobody out', async () => {
    expect(await answers({}, '/open')).toEqual(onBoth(403));
    await login.edit({ config: config('skip_auth_routes = ["^/open"]') });
    await rolledOut(1);
    expect(await answers({}, '/open')).toEqual(onBoth('hello undefined'));
    expect(await answers(ada)).toEqual(onBoth('hello ada@example.com'));
  });

  test('keeps logging people in while its config is broken', async () => {
    const before = await identities();
    await login.edit({ config: config('skip_auth_routes = [') });
    await login.says('InvalidConfig');
    await logIn('ada@example.com');

    await login.edit({ config: config('no_such_setting = true') });
    const message = await login.says('RolloutFailed');
    const [, command] = /run "kubectl (logs .*)"/.exec(message);
    await expect.poll(() => cluster.kubectl(...command.split(' '))).toContain('no_such_setting');
    await logIn('ada@example.com');
    expect(await identities()).toEqual(before);
    expect(await login.rollouts()).toBe(2);

    for (const { metadata } of await serving()) await cluster.client.delete(pods, metadata);
    await expect.poll(() => answers(ada)).toEqual(onBoth('hello ada@example.com'));
  });

  test('rolls exactly once when knockon is killed between the config and the Deployment', async () => {
    const killed = operator.killAfterWrite(({ path }) => path.includes('/secrets/login-config-'));
    const { generation } = (await login.get(deployments)).metadata;
    await login.edit({ config: config('skip_auth_routes = ["^/later"]') });
    await killed;
    expect((await login.configs()).join()).toContain('/later');
    expect((await login.get(deployments)).metadata.generation).toBe(generation);

    await operator.start();
    await rolledOut(3);
    expect(await answers({}, '/later')).toEqual(onBoth('hello undefined'));
    expect(await answers({}, '/open')).toEqual(onBoth(403));
  });

  test('logs everyone out when its cookie secret is deleted', async () => {
    await cluster.client.delete(secrets, { ...login.name, name: 'login-cookie' });
    await rolledOut(4);
    expect(await answers(ada)).toEqual(onBoth(403));
    expect(await answers(await logIn('ada@example.com'))).toEqual(onBoth('hello ada@example.com'));
  });

  test('ends the login of a user who is removed, and the password of the last one', async () => {
    const basic = (user) => ({ authorization: `Basic ${btoa(`${user}:new`)}` });
    async function signIn(username) {
      const [{ status }] = await serving();
      const body = new URLSearchParams({ username, password: 'new' });
      const url = `http://${status.podIP}:4180/oauth2/sign_in`;
      const { headers } = await fetch(url, { method: 'POST', body, redirect: 'manual' });
      return { cookie: headers.getSetCookie().at(-1).split(';')[0] };
    }
    await login.edit({ config: config(`cookie_secret = "${'c'.repeat(16)}"`) });
    await login.apply(secret('passwords', { users: htpasswd('new') + htpasswd('new', 'kim') }));
    await rolledOut(5);
    await expect.poll(() => answers(basic('kim'))).toEqual(onBoth('hello kim'));
    const kim = await signIn('kim');
    expect(await answers(kim)).toEqual(onBoth('hello kim'));

    await login.apply(secret('passwords', { users: htpasswd('new') }));
    await rolledOut(6);
    expect([await answers(kim), await answers(basic('kim'))]).toEqual([onBoth(403), onBoth(403)]);
    const sam = await signIn('sam');
    expect(await answers(sam)).toEqual(onBoth('hello sam'));

    await login.apply(secret('passwords', { users: '' }));
    await login.says('EmptyList');
    await expect.poll(() => answers(basic('sam'))).toEqual(onBoth(403));
    expect(await answers(sam)).toEqual(onBoth(403));
    await logIn('ada@example.com');
    expect(await login.rollouts()).toBe(7);
  });

  test('logs in through a provider with a private CA, with and without an alpha config', async () => {
    await once(tlsProvider.listen(0, HERE), 'listening');
    provider.issuer.url = `https://${HERE}:${tlsProvider.address().port}`;
    const example = readFileSync(join(root, 'examples/oauth2-proxy/private-ca.yaml'), 'utf8')
      .replace('https://id.example.com', provider.issuer.url)
      .replace('dashboard:8080', `${HERE}:${backend.address().port}`);
    const { spec } = parseManifests(example).at(-1);
    await login.apply(configMap('company-ca', { 'ca.crt': issue({ ca: true }).cert }));
    await login.edit({
      ...spec,
      config: `${spec.config}cookie_secure = false`,
      htpasswd: null,
      authenticatedEmails: null,
    });
    const [, command] = /run "kubectl (logs .*)"/.exec(await login.says('RolloutFailed'));
    await expect.poll(() => cluster.kubectl(...command.split(' '))).toContain('unknown authority');

    await login.apply(configMap('company-ca', { 'ca.crt': authority.cert }));
    await rolledOut(9);
    expect(await answers(await logIn('lin@example.com'))).toEqual(onBoth('hello lin@example.com'));
    await login.apply(secret('login-client', { 'client-secret': 'rotated-again' }));
    await expect.poll(() => logIn('lin@example.com').then(() => sentSecret)).toBe('rotated-again');

    const settings = 'email_domains = ["example.com"]\nprovider_ca_files = ["/etc/company-ca/ca.crt"]';
    await login.edit({ alphaConfig: null, config: config(settings) });
    await rolledOut(10);
    await logIn('lin@example.com');
  });
});
