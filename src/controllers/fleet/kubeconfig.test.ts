import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatYaml } from '../../kube/manifests.ts';
import { KubeconfigError, parseKubeconfig } from './kubeconfig.ts';

const kubeconfig = (cluster = {}, user = {}, rest = {}) =>
  formatYaml({
    'current-context': 'prod',
    contexts: [{ name: 'prod', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster: { server: 'https://paris.test:6443', ...cluster } }],
    users: [
      { name: 'other', user: { exec: { command: 'never-chosen' } } },
      { name: 'u', user: { token: 'hunter2', ...user } },
    ],
    ...rest,
  });

test('takes the server and the token of the current context, and always verifies TLS', () => {
  const { server, identity } = parseKubeconfig(kubeconfig({ 'tls-server-name': 'kubernetes' }));
  expect(server.origin).toBe('https://paris.test:6443');
  expect(identity).toEqual({
    headers: { authorization: 'Bearer hunter2' },
    tls: { servername: 'kubernetes', rejectUnauthorized: true },
  });
});

test.for([
  ['a BOM and CRLF', `\uFEFF${kubeconfig().replaceAll('\n', '\r\n')}`],
  ['a token that ends in a line feed', kubeconfig({}, { token: 'hunter2\n' })],
  ['one context that is not named as current', kubeconfig({}, {}, { 'current-context': '' })],
  ['fields that are off or empty', kubeconfig({ 'insecure-skip-tls-verify': false, extensions: [] }, { exec: null })],
])('reads a file with %s', ([, text]) => {
  expect(parseKubeconfig(text).identity).toEqual(parseKubeconfig(kubeconfig()).identity);
});

test.for([
  ['user.exec is refused', {}, { exec: { command: 'hunter2' } }],
  ['user.auth-provider is refused', {}, { 'auth-provider': { name: 'oidc' } }],
  ['user.tokenFile is refused', {}, { tokenFile: 'hunter2' }],
  ['user.token-file is refused', {}, { 'token-file': 'hunter2' }],
  ['user.client-key is refused', {}, { 'client-key': 'hunter2' }],
  ['user.client-certificate is refused', {}, { 'client-certificate': 'hunter2' }],
  ['user.as is refused', {}, { as: 'admin' }],
  ['user.password is refused', {}, { password: 'hunter2' }],
  ['a field of the user is refused', {}, { 'token:hunter2': 'x' }],
  ['cluster.certificate-authority is refused', { 'certificate-authority': 'hunter2' }, {}],
  ['cluster.proxy-url is refused', { 'proxy-url': 'http://hunter2.test' }, {}],
  ['cluster.insecure-skip-tls-verify is refused', { 'insecure-skip-tls-verify': true }, {}],
  ['cluster.server must be an https', { server: 'http://paris.test' }, {}],
  ['cluster.server must be an https', { server: 'https://me:hunter2@paris.test' }, {}],
  ['certificate-authority-data must be a PEM', { 'certificate-authority-data': btoa('hunter2') }, {}],
  ['matching PEM pair', {}, { 'client-certificate-data': btoa('a'), 'client-key-data': btoa('hunter2') }],
  ['user.token must be one word', {}, { token: 'hunter2\r\nx: y' }],
  ['needs a token', {}, { token: '' }],
])('says "%s", and quotes no value', ([expected, cluster, user]) => {
  expect(() => parseKubeconfig(kubeconfig(cluster, user))).toThrow(expected);
  expect(() => parseKubeconfig(kubeconfig(cluster, user))).not.toThrow('hunter2');
});

test('fails on damaged files only with its own error, which quotes no value', () => {
  const text = kubeconfig();
  const spliced = fc
    .tuple(fc.nat(text.length), fc.nat(20), fc.string({ maxLength: 4 }))
    .map(([at, length, added]) => text.slice(0, at) + added + text.slice(at + length));
  const reshaped = fc.tuple(fc.constantFrom('contexts', 'clusters', 'users', 'current-context'), fc.jsonValue());
  const damaged = fc.oneof(
    spliced,
    reshaped.map(([field, value]) => kubeconfig({}, {}, { [field]: value })),
  );
  fc.assert(
    fc.property(damaged, (file) => {
      try {
        parseKubeconfig(file);
      } catch (error) {
        expect(error).toBeInstanceOf(KubeconfigError);
        expect(error.message).not.toContain('hunter2');
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});
