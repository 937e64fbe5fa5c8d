import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { KongStandIn } from '../../stand-ins/kong.ts';
import { startCluster, type TestCluster } from '../../support/cluster.ts';
import { adminSecretManifest, newSite, RESOLVING_TEST_NAMES, secretManifest } from '../../support/gateways.ts';
import { tap } from '../../support/haproxy-tap.ts';
import { haproxyProgram, startHaproxy } from '../../support/haproxy.ts';
import { startOperator } from '../../support/operator.ts';
import { root } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { issue } from '../../support/x509.ts';

let cluster: TestCluster;

const ca = issue({ ca: true });
const [server, client] = [issue({ issuer: ca, hosts: ['proxy.test'] }), issue({ issuer: ca })];

async function siteWithIngress() {
  const [site, pair] = [await newSite(cluster), issue()];
  await site.secret('tls', pair);
  await site.ingress('web', { tls: ['a.test'] });
  const says = (reason, words) =>
    until(async () => expect((await site.settled(reason)).conditions[0].message).toMatch(words) ?? true);
  return { site, pair, says };
}

async function siteWithTls() {
  const { site, pair, says } = await siteWithIngress();
  const haproxy = await startHaproxy(cluster, { adminTls: { server, ca: ca.cert } });
  const target = (address = `proxy.test:${haproxy.tlsPort}`) =>
    site.target({
      type: 'haproxy',
      addresses: [address],
      haproxy: { crtList: haproxy.crtList, tlsSecret: { namespace: site.name, name: 'admin' } },
    });
  return { site, pair, says, haproxy, target };
}

describe.skipIf(!haproxyProgram).concurrent('keys on their way to a proxy', () => {
  beforeAll(async () => {
    cluster = await startCluster();
    await startOperator(cluster, { controllers: ['gateways'], args: ['--quiet-period=0s'], env: RESOLVING_TEST_NAMES });
  });
  afterAll(() => cluster?.stop());

  it("are protected in the example by the manual's lines, which these tests use", () => {
    const read = (path) => readFileSync(join(root, path), 'utf8');
    for (const line of /```text\n(global\n[^`]+)```/.exec(read('docs/controllers/gateways.md'))[1].split('\n'))
      expect(read('examples/gateways/haproxy.yaml')).toContain(line);
  });

  it('reach HAProxy over TLS, for a fill, a renewal and a refill', async () => {
    const { site, pair, haproxy, target } = await siteWithTls();
    const serves = ({ fingerprint }) => until(async () => (await haproxy.served('a.test')) === fingerprint);
    await site.apply(adminSecretManifest(client, issue({ ca: true }).cert + ca.cert));
    await target();
    await serves(pair);
    const renewed = issue({ rsaBits: 2048 });
    await site.secret('tls', renewed);
    await serves(renewed);
    await haproxy.restart();
    await serves(renewed);
    expect(await site.settled()).toMatchObject({ plaintextInherited: false });
  });

  it('are not sent until both certificates are right, and each fault is named', async () => {
    const { site, says, haproxy, target } = await siteWithTls();
    await target();
    await says('CredentialsMissing', /spec.haproxy.tlsSecret: Secret \S+ does not exist/);
    await site.secret('admin', client);
    await says('CredentialsMissing', /has no key ca.crt/);
    await site.apply(adminSecretManifest({ ...client, key: server.key }, ca.cert));
    await says('InvalidCredentials', /tls.key does not match/);
    await site.apply(adminSecretManifest(client, 'text'));
    await says('InvalidCredentials', /ca.crt holds no PEM certificate/);
    await site.apply(adminSecretManifest(client, issue({ ca: true }).cert));
    await says('EndpointFailed', /signed by ca.crt/);
    await site.apply(adminSecretManifest(issue(), ca.cert));
    await says('EndpointFailed', /refuses the client certificate/);
    await target(`other.test:${haproxy.tlsPort}`);
    await site.apply(adminSecretManifest(client, ca.cert));
    await says('EndpointFailed', /other.test.*must have that name/);
    await target(haproxy.address);
    await says('EndpointFailed', /does not speak TLS/);
    await site.target({
      type: 'haproxy',
      addresses: [`127.0.0.1:${haproxy.tlsPort}`],
      haproxy: { crtList: haproxy.crtList },
    });
    await says('EndpointUnreachable', /is spec.haproxy.tlsSecret set/);
    expect(await haproxy.loaded()).toEqual([]);
    await target();
    await site.settled();
  });

  it('go to HAProxy in clear only while the target allows it', async () => {
    const { site, pair, says } = await siteWithIngress();
    const haproxy = await startHaproxy(cluster);
    const { address, sent } = await tap(cluster, haproxy);
    const addresses = [address.replace('127.0.0.1', 'proxy.test')];
    const spec = { type: 'haproxy', addresses, haproxy: { crtList: haproxy.crtList } };
    await site.target(spec);
    await says('PlaintextNotAllowed', /spec.haproxy.tlsSecret.*spec.allowPlaintext: true/);
    await site.target({ ...spec, gatewayClassName: 'edited' });
    await site.settled('PlaintextNotAllowed');
    expect(sent).toEqual([]);

    await site.target({ ...spec, allowPlaintext: true });
    await site.settled();
    await site.target(spec);
    await site.settled('PlaintextNotAllowed');
    expect(await haproxy.served('a.test')).toBe(pair.fingerprint);
  });

  it('go to Kong over HTTPS by default, and with the token in clear only if the target allows it', async () => {
    const { site, pair, says } = await siteWithIngress();
    const kong = await KongStandIn.start({ token: 'token' });
    cluster.onStop(() => kong.stop());
    await site.apply(secretManifest('admin', { token: 'token' }));
    const spec = { type: 'kong', kong: { tokenSecret: { namespace: site.name, name: 'admin' } } };
    await site.target({ ...spec, addresses: [`http://proxy.test:${kong.port}`] });
    await says('PlaintextNotAllowed', /use HTTPS.*spec.allowPlaintext: true/);
    await site.target({ ...spec, addresses: [`proxy.test:${kong.port}`] });
    await says('EndpointFailed', /does not speak HTTPS.*spec.allowPlaintext: true/);
    expect(kong.requests).toEqual([]);
    await site.target({ ...spec, addresses: [`proxy.test:${kong.port}`], allowPlaintext: true });
    await until(() => kong.served('a.test') === pair.fingerprint);
  });
});
