// Each kubeconfig is given to the real kubectl and to knockon, and the API server says who each of them is.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { systemClock } from '../../../src/kube/clock.ts';
import { findCredentials, findOperatorCredentials } from '../../../src/kube/find-credentials.ts';
import { Transport } from '../../../src/kube/transport.ts';
import { claimPort } from '../../../src/local-cluster/ports.ts';
import { spawnTied, stopProcess } from '../../../src/local-cluster/processes.ts';
import { startForwardProxy } from '../../stand-ins/forward-proxy.ts';
import { startCluster } from '../../support/cluster.ts';
import { installOperator } from '../../support/operator.ts';
import { controlPlanePrograms, findProgram, knockon } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { issue } from '../../support/x509.ts';

const scratch = mkdtempSync(join(tmpdir(), 'kubeconfigs-'));
const authority = issue({ ca: true });
const carol = issue({ subject: 'carol', issuer: authority });
writeFileSync(join(scratch, 'clients.crt'), authority.cert);
/** Under this name the API server has a certificate from an intermediate CA, whose root nobody is given. */
const RANCHER = 'rancher.test';
const intermediate = issue({ ca: true, issuer: authority });
const serving = issue({ hosts: [RANCHER], issuer: intermediate });
for (const part of ['cert', 'key']) writeFileSync(join(scratch, part), serving[part]);
const cluster = await startCluster({
  apiServerFlags: [
    `--client-ca-file=${join(scratch, 'clients.crt')}`,
    `--tls-sni-cert-key=${join(scratch, 'cert')},${join(scratch, 'key')}:${RANCHER}`,
  ],
});
afterAll(async () => {
  await cluster.stop();
  rmSync(scratch, { recursive: true });
});

const kubectl = join(controlPlanePrograms, 'kubectl');
const script = await findProgram('script');
const { token, server } = cluster.access;
await cluster.kubectl('create', 'serviceaccount', 'robot');
const jwt = (await cluster.kubectl('create', 'token', 'robot')).trim();
const ROBOT = 'system:serviceaccount:default:robot';
const base64 = (text) => Buffer.from(text).toString('base64');
const verified = { server: server.origin, 'certificate-authority-data': base64(cluster.ca) };
/** Reaches the same server, but is not loopback, which the proxy variables never apply to. */
const remote = { server: `https://0.0.0.0:${server.port}`, 'tls-server-name': 'kubernetes' };

/** Writes a kubeconfig and its files in a folder of their own, and returns the environment that names it. */
function setUp({ cluster: fields = {}, user = { token }, files = {}, env = {}, edit = (config) => config }) {
  const folder = mkdtempSync(join(scratch, 'case-'));
  const config = edit({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'it',
    contexts: [{ name: 'it', context: { cluster: 'it', user: user ? 'it' : undefined } }],
    clusters: [{ name: 'it', cluster: { ...verified, ...fields } }],
    users: user ? [{ name: 'it', user }] : [],
  });
  const text = typeof config === 'string' ? config : stringify(config, { version: '1.1' });
  for (const [name, content] of Object.entries({ config: text, ...files })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content, { mode: 0o700 });
  }
  return { PATH: `${folder}/on-path:${process.env.PATH}`, HOME: folder, KUBECONFIG: join(folder, 'config'), ...env };
}

function run(program, args, env, input = '') {
  return new Promise((resolve) => {
    const child = execFile(program, args, { env }, (_error, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    );
    child.stdin.on('error', () => undefined).end(input);
  });
}

const runKnockon = (env) => run(process.execPath, [knockon, 'status'], env);

const REVIEW = {
  method: 'POST',
  path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
  body: { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' },
};

/** The user that the server sees, or `{ error }`. */
async function askKubectl(env) {
  const args = ['create', '--raw', REVIEW.path, '-f', '-'];
  const { code, stdout, stderr } = await run(kubectl, args, env, JSON.stringify(REVIEW.body));
  return code === 0 ? JSON.parse(stdout).status.userInfo : { error: stderr };
}

async function connect(env, clock = systemClock) {
  const transport = new Transport(await findCredentials({}, env, clock), { clock });
  onTestFinished(() => transport.close());
  return transport;
}

const askKnockon = (env) =>
  connect(env)
    .then((transport) => transport.json(REVIEW))
    .then(
      ({ status }) => status.userInfo,
      (error) => ({ error: error.message }),
    );

async function expectBothToBe(username, env) {
  const oracle = await askKubectl(env);
  expect(oracle).toMatchObject({ username });
  expect(await askKnockon(env)).toEqual(oracle);
}

const V1 = 'client.authentication.k8s.io/v1';
const credential = (status) => JSON.stringify({ apiVersion: V1, kind: 'ExecCredential', status });
const printing = (status) => `printf %s '${credential(status)}'`;
/** A user whose plugin is this shell script. */
const plugin = (body, fields = {}, file = 'bin/login') => ({
  user: { exec: { apiVersion: V1, command: './bin/login', interactiveMode: 'IfAvailable', ...fields } },
  files: { [file]: `#!/bin/sh\n${body}\n` },
});
const withUser = (given, fields) => ({ ...given, user: { ...given.user, ...fields } });
const carolData = { 'client-certificate-data': base64(carol.cert), 'client-key-data': base64(carol.key) };
const oidc = (idToken) => ({
  'auth-provider': {
    name: 'oidc',
    config: { 'idp-issuer-url': server.origin, 'client-id': 'kubectl', 'id-token': idToken },
  },
});

describe('knockon is the same user as kubectl', () => {
  const broken = (config) => ({
    ...config,
    clusters: [{ name: 'old', cluster: { 'certificate-authority': 'gone' } }, ...config.clusters],
    users: [{ name: 'old', user: { tokenFile: 'gone', exec: {} } }, ...config.users],
    contexts: [{ name: 'old', context: {} }, ...config.contexts],
  });
  test.for([
    ['a token', 'admin', {}],
    ['a file that ends in ---', 'admin', { edit: (config) => `${stringify(config)}---\n` }],
    ['a token file, which wins', ROBOT, { user: { token, tokenFile: 'jwt' }, files: { jwt: `${jwt}\n` } }],
    ['a client certificate', 'carol', { user: carolData }],
    [
      'files beside the kubeconfig',
      'carol',
      {
        cluster: { 'certificate-authority-data': undefined, 'certificate-authority': 'tls/ca' },
        user: { 'client-certificate': 'tls/crt', 'client-key': 'tls/key' },
        files: { 'tls/ca': cluster.ca, 'tls/crt': carol.cert, 'tls/key': carol.key },
      },
    ],
    ['no check', 'admin', { cluster: { 'certificate-authority-data': undefined, 'insecure-skip-tls-verify': true } }],
    ['broken entries that are not in use', 'admin', { edit: broken }],
    ['a BOM and CRLF', 'admin', { edit: (config) => `\uFEFF${stringify(config).replaceAll('\n', '\r\n')}` }],
    [
      'impersonation',
      'zoë',
      {
        user: {
          token,
          as: 'zoë',
          'as-uid': '42',
          'as-groups': ['dev', 'cn=ops,dc=example'],
          'as-user-extra': { 'example.com/scopes': ['a', 'b'] },
        },
      },
    ],
    ['impersonation of a user alone', 'ann', { user: { token, as: 'ann' } }],
    ['the oidc auth-provider', ROBOT, { user: oidc(jwt) }],
    ['a plugin beside the kubeconfig', 'admin', plugin(printing({ token }))],
    ['a plugin on the PATH', 'admin', plugin(printing({ token }), { command: 'log-in' }, 'on-path/log-in')],
    [
      "a plugin's arguments and variables",
      'admin',
      plugin(`[ "$1|$2|$X" = 'a b|$c|d' ] && ${printing({ token })}`, {
        args: ['a b', '$c'],
        env: [{ name: 'X', value: 'd' }],
      }),
    ],
    [
      "a plugin's certificate",
      'carol',
      plugin(printing({ clientCertificateData: carol.cert, clientKeyData: carol.key })),
    ],
    ['a token, which spares the plugin', 'admin', withUser(plugin('exit 1'), { token })],
    ['a certificate, which spares the plugin', 'carol', withUser(plugin('exit 1'), carolData)],
  ])('with %s', ([, username, given]) => expectBothToBe(username, setUp(given)));

  test('with a file in UTF-16, as PowerShell writes it', async () => {
    const env = setUp({});
    const text = readFileSync(env.KUBECONFIG, 'utf8').replaceAll('\n', '\r\n');
    writeFileSync(env.KUBECONFIG, `\uFEFF${text}`, 'utf16le');
    await expectBothToBe('admin', env);
  });

  test('with several files, of which the first to define a name wins', async () => {
    const first = setUp({ user: { tokenFile: 'jwt' }, files: { jwt }, edit: ({ users }) => ({ users }) });
    const second = setUp({});
    await expectBothToBe(ROBOT, { ...second, KUBECONFIG: `/nonexistent:${first.KUBECONFIG}:${second.KUBECONFIG}` });
  });

  test('with no user: both trust the CA, and are anonymous', async () => {
    const env = setUp({ user: null });
    // Given no user, kubectl would prompt for these. The server ignores them.
    const oracle = await run(kubectl, ['get', '--raw=/api', '--username=x', '--password=x'], env);
    expect(oracle.stderr).toContain('User "system:anonymous"');
    expect((await askKnockon(env)).error).toContain('User "system:anonymous"');
  });

  test('through kubectl proxy, with no plugin run', async () => {
    const port = await claimPort();
    const child = spawnTied(kubectl, ['proxy', `--port=${port}`, '--accept-hosts=.*'], { env: setUp({}) });
    onTestFinished(() => stopProcess(child));
    await until(async () => (await askKubectl(setUp({ cluster: { server: `http://127.0.0.1:${port}` } }))).username);
    for (const address of [`http://127.0.0.1:${port}`, `127.0.0.1:${port}`])
      await expectBothToBe('admin', setUp({ ...plugin('exit 1'), cluster: { server: address } }));
    await expectBothToBe('admin', setUp({ user: { token: jwt }, cluster: { server: `http://127.0.0.1:${port}` } }));
    // Unlike kubectl, knockon can be asked to send the token.
    const insecure = { server: `http://127.0.0.1:${port}`, 'insecure-skip-tls-verify': true };
    expect(await askKnockon(setUp({ user: { token: jwt }, cluster: insecure }))).toMatchObject({ username: ROBOT });

    const proxy = await proxyOf('http');
    const env = setUp({ cluster: { server: `http://0.0.0.0:${port}` }, env: { HTTP_PROXY: proxy.url } });
    await expectBothToBe('admin', env);
    expect(proxy.asked).toEqual([`0.0.0.0:${port}`, `0.0.0.0:${port}`]);
  });
});

describe('both refuse', () => {
  const expired = `e30.${Buffer.from('{"exp":1}').toString('base64url')}.x`;
  test.for([
    ['groups with no user', { user: { token, 'as-groups': ['dev'] } }, /set "as" too/],
    ['a field of the wrong type', { user: { token, as: 'a', 'as-groups': 'dev' } }, /user\.as-groups is missing or/],
    ['another CA', { cluster: { 'certificate-authority-data': base64(authority.cert) } }, /certificate/],
    ['a missing file', { user: { tokenFile: 'gone' } }, /no such file.*gone/],
    ['an expired id-token', { user: oidc(expired) }, /has expired; run "kubectl/],
    ['an unknown auth-provider', { user: { 'auth-provider': { name: 'x' } } }, /"x" is not supported/],
    ['a proxy of another kind', { cluster: { 'proxy-url': 'ftp://a:hunter2@127.0.0.1' } }, /proxy-url must be/],
    ['a plugin that fails', plugin('exit 3'), /login failed with exit code 3/],
    ['a plugin that prints something else', plugin('echo hunter2'), /printed no ExecCredential/],
    ['a plugin that needs a terminal', plugin(printing({ token }), { interactiveMode: 'Always' }), /needs a terminal/],
  ])('%s', async ([, given, message]) => {
    const env = setUp(given);
    expect(await askKubectl(env)).toHaveProperty('error');
    const { error } = await askKnockon(env);
    expect(error).toMatch(message);
    expect(error).not.toContain('hunter2');
  });
});

describe('knockon also takes what kubectl does not, or no longer does', () => {
  const provider = (name, config) => ({ user: { 'auth-provider': { name, config } } });
  const command = {
    'cmd-path': 'echo',
    'cmd-args': `'{"credential":{"access_token":"${token}"}}'`,
    'token-key': '{.credential.access_token}',
    'expiry-key': '{.credential.token_expiry}',
  };
  const tokenFile = join(scratch, 'token');
  writeFileSync(tokenFile, token);
  test.for([
    ['gcp with a token', provider('gcp', { 'access-token': token, expiry: '2999-01-01T00:00:00Z' })],
    ['gcp with a command', provider('gcp', { 'access-token': 'old', expiry: '2001-01-01T00:00:00Z', ...command })],
    ['azure with a token', provider('azure', { 'access-token': token, 'expires-on': '99999999999' })],
    ['azure with a command', provider('azure', { 'access-token': 'old', 'expires-on': '1', ...command })],
    ["an auth-provider's file", provider('tokenFile', { tokenFile })],
    ["an auth-provider's plugin", provider('exec', { exec: { command: 'echo', args: [credential({ token })] } })],
    ['token-file', { user: { 'token-file': tokenFile } }],
    ['a CA and no check', { cluster: { 'insecure-skip-tls-verify': true } }],
  ])('%s', async ([, given]) => {
    expect(await askKnockon(setUp(given))).toMatchObject({ username: 'admin' });
  });
});

async function proxyOf(scheme) {
  const tls = { cert: readFileSync(cluster.access.certificateFile), key: readFileSync(cluster.access.keyFile) };
  const proxy = await startForwardProxy(scheme, tls);
  onTestFinished(proxy.stop);
  return proxy;
}

describe('a CA that is an intermediate', () => {
  const trusting = ({ cert }) => ({ 'tls-server-name': RANCHER, 'certificate-authority-data': base64(cert) });

  test('is trusted by both, also through a proxy', async () => {
    await expectBothToBe('admin', setUp({ cluster: trusting(intermediate) }));
    const { url } = await proxyOf('http');
    await expectBothToBe('admin', setUp({ cluster: { ...trusting(intermediate), 'proxy-url': url } }));
  });

  test('does not vouch for what its sibling signed', async () => {
    const env = setUp({ cluster: trusting(issue({ ca: true, issuer: authority })) });
    expect((await askKubectl(env)).error).toContain('unknown authority');
    expect((await askKnockon(env)).error).toContain('certificate');
  });
});

test("in a pod, a command takes ~/.kube/config before the pod's service account, and an operator does not", async () => {
  const files = { token: jwt, 'ca.crt': cluster.ca, namespace: 'default' };
  const { HOME, KUBECONFIG } = setUp({ files });
  const pod = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: server.port };
  const env = { ...pod, HOME, KNOCKON_SERVICE_ACCOUNT_DIR: HOME };
  expect(await askKnockon(env)).toMatchObject({ username: ROBOT });
  mkdirSync(join(HOME, '.kube'));
  writeFileSync(join(HOME, '.kube/config'), readFileSync(KUBECONFIG));
  await expectBothToBe('admin', env);
  const { headers } = await (await findOperatorCredentials({}, env, systemClock)).identity();
  expect(headers.authorization).toBe(`Bearer ${jwt}`);
});

describe("a kuberc's policy for plugins", () => {
  const allowing = (...entries) => ({ credentialPluginPolicy: 'Allowlist', credentialPluginAllowlist: entries });
  const body = `touch "$HOME/ran"; ${printing({ token })}`;
  const onPath = plugin(body, { command: 'login-tool' }, 'on-path/login-tool');
  const denyAll = { credentialPluginPolicy: 'DenyAll' };

  function withKuberc(preference, given = onPath, env = {}) {
    const kuberc = stringify({ apiVersion: 'kubectl.config.k8s.io/v1beta1', kind: 'Preference', ...preference });
    return setUp({ ...given, files: { ...given.files, '.kube/kuberc': kuberc }, env });
  }

  test.for([
    ['no policy', {}],
    ['AllowAll', { credentialPluginPolicy: 'AllowAll' }],
    ['its name on the list', allowing({ name: 'login-tool' })],
    ['its command on the list', allowing({ command: 'other' }, { command: 'login-tool' })],
    ['KUBERC=off', denyAll, { KUBERC: 'off' }],
  ])('runs it with %s', async ([, preference, env]) => {
    expect(await askKnockon(withKuberc(preference, onPath, env))).toMatchObject({ username: 'admin' });
  });

  const gcp = { user: { 'auth-provider': { name: 'gcp', config: { 'cmd-path': 'login-tool' } } }, files: onPath.files };
  test.for([
    ['DenyAll', denyAll, onPath, 'DenyAll'],
    ['a list that lacks it', allowing({ command: 'sh' }), onPath, 'does not have it'],
    [
      'a namesake in another folder',
      allowing({ command: 'sh' }),
      plugin(body, { command: './bin/sh' }, 'bin/sh'),
      'does not have it',
    ],
    ['a list and no policy', { credentialPluginAllowlist: [{ command: 'sh' }] }, onPath, 'not in force'],
    ['a misspelt policy', { credentialPluginPolicy: 'denyall' }, onPath, 'not a readable kuberc'],
    ['a cmd-path', denyAll, gcp, 'DenyAll'],
  ])('does not run it with %s', async ([, preference, given, message]) => {
    const env = withKuberc(preference, given);
    expect((await askKnockon(env)).error).toContain(message);
    expect(existsSync(join(env.HOME, 'ran'))).toBe(false);
  });
});

describe('proxies', () => {
  const named = { ...remote, server: `https://localhost:${server.port}` };
  const withLogin = (url, password) => url.replace('//', `//me:${password}@`);
  test.for([
    ['proxy-url', 'http', (url) => ({ cluster: { 'proxy-url': url } }), '127.0.0.1'],
    [
      'proxy-url with a login',
      'http',
      (url) => ({ cluster: { 'proxy-url': withLogin(url, 'a%40b') } }),
      'me:a@b@127.0.0.1',
    ],
    ['an https:// proxy-url', 'https', (url) => ({ cluster: { 'proxy-url': url } }), '127.0.0.1'],
    ['a SOCKS proxy-url', 'socks5', (url) => ({ cluster: { ...named, 'proxy-url': url } }), 'localhost'],
    [
      'proxy-url despite NO_PROXY',
      'http',
      (url) => ({ cluster: { 'proxy-url': url }, env: { NO_PROXY: '*' } }),
      '127.0.0.1',
    ],
    ['HTTPS_PROXY', 'http', (url) => ({ cluster: remote, env: { HTTPS_PROXY: url } }), '0.0.0.0'],
    [
      'https_proxy with no scheme',
      'http',
      (url) => ({ cluster: remote, env: { https_proxy: url.slice(7) } }),
      '0.0.0.0',
    ],
    ['a SOCKS HTTPS_PROXY', 'socks5', (url) => ({ cluster: remote, env: { HTTPS_PROXY: url } }), '0.0.0.0'],
    [
      'HTTPS_PROXY for a command in a pod',
      'http',
      (url) => ({ cluster: remote, env: { HTTPS_PROXY: url, KUBERNETES_SERVICE_HOST: '127.0.0.1' } }),
      '0.0.0.0',
    ],
    ['NO_PROXY', 'http', (url) => ({ cluster: remote, env: { HTTPS_PROXY: url, NO_PROXY: 'a.test,0.0.0.0/8' } })],
    ['HTTP_PROXY alone', 'http', (url) => ({ cluster: remote, env: { HTTP_PROXY: url } })],
    ['HTTPS_PROXY and loopback', 'http', (url) => ({ env: { HTTPS_PROXY: url } })],
  ])('both take the same route with %s', async ([, scheme, given, host]) => {
    const proxy = await proxyOf(scheme);
    await expectBothToBe('admin', setUp(given(proxy.url)));
    expect(proxy.asked).toEqual(host ? [`${host}:${server.port}`, `${host}:${server.port}`] : []);
  });

  test.for(['http', 'socks5'])(
    "through %s, both check the certificate against the server's address",
    async (scheme) => {
      const { url } = await proxyOf(scheme);
      const env = setUp({ cluster: { server: remote.server, 'proxy-url': url } });
      expect((await askKubectl(env)).error).toMatch(/not 0\.0\.0\.0/);
      expect((await askKnockon(env)).error).toMatch(/0\.0\.0\.0 is not in the cert's list/);
    },
  );

  test('a refusal names the setting, and not its password', async () => {
    const { url } = await proxyOf('http');
    const env = setUp({ cluster: remote, env: { HTTPS_PROXY: withLogin(url, 'wrong') } });
    expect(await askKubectl(env)).toHaveProperty('error');
    expect(await runKnockon(env)).toMatchObject({
      code: 1,
      stderr: `knockon: cannot reach the API server at ${remote.server}: the proxy answers 407 (through the proxy in HTTPS_PROXY)\n`,
    });
  });

  test('the built command works through SOCKS', async () => {
    const proxy = await proxyOf('socks5');
    expect(await runKnockon(setUp({ cluster: { 'proxy-url': proxy.url } }))).toMatchObject({ code: 0 });
    expect(proxy.asked).not.toEqual([]);
  });

  test('an operator in a pod goes direct, with its service account and with a kubeconfig', async () => {
    const proxy = await proxyOf('http');
    const env = { HTTPS_PROXY: proxy.url, KUBERNETES_SERVICE_HOST: '0.0.0.0', KUBERNETES_SERVICE_PORT: server.port };
    const operator = await installOperator(cluster, { env });
    await operator.start(['--kubeconfig', setUp({ cluster: remote }).KUBECONFIG]);
    await stopProcess(operator.process);
    // The certificate lacks this address, so a complaint about that shows that the server was reached.
    await operator.launch();
    await until(() => !operator.running && /not in the cert's list/.test(operator.log));
    expect(proxy.asked).toEqual([]);
  });
});

describe('plugins', () => {
  const runs = ({ HOME }) => readFileSync(join(HOME, 'runs'), 'utf8').trim().split(/\n+/);

  test.for([false, true])(
    'get the same KUBERNETES_EXEC_INFO, with provideClusterInfo %s',
    async (provideClusterInfo) => {
      const env = setUp({
        ...plugin(`printenv KUBERNETES_EXEC_INFO >> ~/runs; ${printing({ token })}`, { provideClusterInfo }),
        cluster: {
          'tls-server-name': 'kubernetes',
          extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'shop', retries: 3 } }],
        },
      });
      await expectBothToBe('admin', env);
      const [oracle, ours] = runs(env).map((line) => JSON.parse(line));
      expect(ours).toEqual(oracle);
    },
  );

  test('show their standard error, and an install hint', async () => {
    const talking = setUp(plugin(`echo 'Enter the code ABCD' >&2; ${printing({ token })}`));
    const missing = setUp(
      plugin('', { command: 'no-such-plugin', installHint: 'Install it with:\n  brew install it' }),
    );
    for (const ask of [(env) => run(kubectl, ['get', '--raw=/api'], env), runKnockon]) {
      expect(await ask(talking)).toMatchObject({ code: 0, stderr: expect.stringContaining('Enter the code ABCD') });
      expect(await ask(missing)).toMatchObject({ code: 1, stderr: expect.stringContaining(':\n  brew install it') });
    }
  });

  test.skipIf(!script).for([
    ['IfAvailable', 'typed true'],
    ['Never', ' false'],
  ])('read a terminal as kubectl lets them, with interactiveMode %s', async ([interactiveMode, expected]) => {
    const record = `read answer; echo "$answer" $(printenv KUBERNETES_EXEC_INFO | grep -Eo 'true|false') > ~/runs`;
    for (const command of [`${kubectl} get --raw=/api`, `${process.execPath} ${knockon} status`]) {
      const env = setUp(plugin(`${record}; ${printing({ token })}`, { interactiveMode }));
      const args =
        process.platform === 'darwin' ? ['-q', '/dev/null', ...command.split(' ')] : ['-qec', command, '/dev/null'];
      expect(await run(script, args, env, expected.startsWith('typed') ? 'typed\n' : '')).toMatchObject({ code: 0 });
      expect(readFileSync(join(env.HOME, 'runs'), 'utf8')).toBe(`${expected}\n`);
    }
  });

  test('run once more after a 401, however many requests got it', async () => {
    const revokedFirst = `[ -e ~/runs ] && ${printing({ token })} || ${printing({ token: 'revoked' })}; echo ran >> ~/runs`;
    const [theirs, ours] = [setUp(plugin(revokedFirst)), setUp(plugin(revokedFirst))];
    await askKubectl(theirs);
    const transport = await connect(ours);
    const replies = await Promise.all(Array.from({ length: 10 }, () => transport.json(REVIEW)));
    expect(replies.map(({ status }) => status.userInfo.username)).toEqual(Array(10).fill('admin'));
    expect([runs(theirs).length, runs(ours).length]).toEqual([2, 2]);
  });

  test.for([
    ['an hour', new Date(Date.now() + 3_600_000).toISOString(), 2],
    ['ever', undefined, 1],
  ])('are not run again while a token for %s lasts', async ([, expirationTimestamp, afterTwoHours]) => {
    const env = setUp(plugin(`echo ran >> ~/runs; ${printing({ token, expirationTimestamp })}`));
    let ahead = 0;
    const clock = { ...systemClock, now: () => Date.now() + ahead, elapsed: () => performance.now() + ahead };
    const transport = await connect(env, clock);
    const counts = [];
    for (const minutes of [0, 30, 120]) {
      ahead = minutes * 60_000;
      await transport.json(REVIEW);
      counts.push(runs(env).length);
    }
    expect(counts).toEqual([1, 1, afterTwoHours]);
  });
});
