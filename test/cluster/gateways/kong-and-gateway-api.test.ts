import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { certificateTargets } from '../../../src/controllers/gateways/schema.ts';
import { conditionHolds } from '../../../src/engine/conditions.ts';
import { namespaces } from '../../../src/kube/resources.ts';
import { KongStandIn, type KongOptions } from '../../stand-ins/kong.ts';
import { startCluster, type TestCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { haproxySpec, ingressManifest, newSite, secretManifest, tlsSecretManifest } from '../../support/gateways.ts';
import { haproxyProgram, startHaproxy } from '../../support/haproxy.ts';
import { startOperator, type TestOperator } from '../../support/operator.ts';
import { root, sharedData } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { issue } from '../../support/x509.ts';

let cluster: TestCluster;
let operator: TestOperator;

beforeAll(async () => {
  cluster = await startCluster();
  operator = await startOperator(cluster, { controllers: ['gateways'], args: ['--quiet-period=100ms'] });
});
afterAll(() => cluster?.stop());

async function startKong(options?: KongOptions) {
  const kong = await KongStandIn.start(options);
  cluster.onStop(() => kong.stop());
  return kong;
}

async function siteWithKong(options?: KongOptions) {
  const [site, kong] = await Promise.all([newSite(cluster), startKong(options)]);
  const spec = { type: 'kong', addresses: [`127.0.0.1:${kong.port}`], caNamespaces: [site.name] };
  await site.target(spec);
  const serves = (host, pair?) => until(() => kong.served(host) === pair?.fingerprint);
  return { site, kong, spec, serves };
}

it.each(['target.yaml', 'kong.yaml'])('shows the example %s in the manual as it is tested', (name) => {
  const read = (path) => readFileSync(join(root, path), 'utf8');
  expect(read('docs/controllers/gateways.md')).toContain(read(`examples/gateways/${name}`));
});

describe.concurrent('gateways, with a stand-in for Kong', () => {
  it('runs the example over TLS with a token, which may come late and change', async () => {
    const ca = issue({ ca: true });
    const { cert, key } = issue({ issuer: ca, hosts: ['localhost'] });
    const kong = await startKong({ token: 'right-token', tls: { cert, key } });
    const example = readFileSync(join(root, 'examples/gateways/kong.yaml'), 'utf8');
    const pair = issue();
    await cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kong' } });
    await cluster.apply(example.replace('kong-admin.kong.svc:8444', `localhost:${kong.port}`));
    await cluster.apply([
      tlsSecretManifest('shop', pair),
      ingressManifest('shop', 'kong', { shop: ['shop.example.com'] }),
    ]);
    const target = () => cluster.client.get(certificateTargets.resource, { name: 'kong' });
    const says = (words) => until(async () => (await target()).status.conditions[0].message.includes(words));
    const credentials = (token, { cert }) => cluster.apply(secretManifest('admin', { token, 'ca.crt': cert }), 'kong');

    await says('spec.kong.tokenSecret: Secret kong/admin does not exist');
    await credentials('right-token', issue({ ca: true }));
    await says('unable to get local issuer certificate');
    expect(kong.requests).toEqual([]);
    await credentials('wrong-token', ca);
    await says('Kong answers 401');
    await credentials('right-token\r\n', ca);
    await until(async () => conditionHolds(await target(), 'Ready'));
    expect(kong.served('shop.example.com')).toBe(pair.fingerprint);
    expect(operator.log).not.toMatch(/right-token|wrong-token/);
  });

  it('pages, writes only what changed, keeps SNIs through a renewal, and refills an emptied database', async () => {
    const { site, kong, serves } = await siteWithKong();
    const pairs = [0, 1, 2, 3, 4].map(() => issue());
    for (const [n, pair] of pairs.entries()) await site.secret(`tls-${n}`, pair);
    await site.ingress('web', Object.fromEntries(pairs.map((_, n) => [`tls-${n}`, [`${n}.test`, `*.${n}.test`]])));
    await until(async () => (await site.settled()).certificates === 5);
    expect(kong.writes).toHaveLength(5);

    const renewed = issue();
    await site.secret('tls-4', renewed);
    await serves('4.test', renewed);
    await until(() => kong.requests.at(-1).path.startsWith('/snis/'));
    expect(kong.served('*.4.test')).toBe(renewed.fingerprint);
    expect(kong.writes).toHaveLength(6);
    expect(kong.requests.filter(({ status }) => status >= 400)).toEqual([]);

    kong.certificates.clear();
    kong.snis.clear();
    await serves('4.test', renewed);
  });

  it('moves a host between certificates with no gap, and drops a host and a certificate', async () => {
    const { site, kong, serves } = await siteWithKong();
    const [one, two] = [issue(), issue()];
    await site.secret('one', one);
    await site.secret('two', two);
    await site.ingress('web', { one: ['a.test', 'b.test', 'c.test'] });
    await serves('a.test', one);
    const seen = new Set();
    kong.afterWrite = () => seen.add(kong.served('a.test'));
    await site.ingress('web', { one: ['b.test'], two: ['a.test'] });
    await serves('c.test', undefined);
    await site.ingress('web', { two: ['a.test', 'b.test'] });
    await until(() => kong.certificates.size === 1);
    expect([...seen]).toEqual([one.fingerprint, two.fingerprint]);
    expect(kong.served('b.test')).toBe(two.fingerprint);
  });

  it('keeps a host through a deleted Secret, one that is not issued, one for another name and one that Kong refuses', async () => {
    const { site, kong, serves } = await siteWithKong();
    const [first, next] = [issue({ hosts: ['a.test', 'b.test'] }), issue({ hosts: ['a.test'] })];
    await site.secret('tls', first);
    await site.ingress('web', { tls: ['a.test', 'b.test'] });
    await serves('b.test', first);
    const seen = new Set([first.fingerprint]);
    kong.afterWrite = () => seen.add(kong.served('a.test'));
    await site.deleteSecret('tls');
    await site.ingress('web', { next: ['a.test'], tls: ['b.test'] });
    await site.warning('web', 'SecretMissing', /next/);
    await site.secret('next', issue({ hosts: ['other.test'] }));
    await site.warning('web', 'HostNotInCertificate');
    kong.intercept = (method) => (method === 'PUT' ? [400] : undefined);
    await site.secret('next', next);
    await site.ingress('web', { next: ['a.test'] });
    await site.warning('web', 'RefusedByProxy');
    await serves('b.test', undefined);
    kong.intercept = () => undefined;
    await serves('a.test', next);
    await until(() => kong.certificates.size === 1);
    expect([...seen]).toEqual([first.fingerprint, next.fingerprint]);
  });

  it("takes no SNI from another owner, and deletes nothing of another's", async () => {
    const { site, kong, serves } = await siteWithKong();
    const [theirs, ours] = [issue(), issue()];
    kong.call('PUT', `/certificates/${randomUUID()}`, {
      cert: theirs.cert,
      key: theirs.key,
      snis: ['a.test'],
      tags: ['deck'],
    });
    kong.call('PUT', `/ca_certificates/${randomUUID()}`, { cert: issue({ ca: true }).cert });
    await site.secret('tls', ours);
    await site.ingress('web', { tls: ['a.test', 'b.test'] });
    await serves('b.test', ours);
    expect(await site.warning('web', 'RefusedByProxy')).toContain('serves a.test');
    expect(kong.served('a.test')).toBe(theirs.fingerprint);
    kong.call('DELETE', '/snis/a.test');
    await serves('a.test', ours);
    await site.deleteIngress('web');
    await serves('b.test', undefined);
    expect([kong.certificates.size, kong.authorities.size]).toEqual([1, 1]);
  });

  it('tries a failed eviction again, and never quotes what Kong echoes', async () => {
    const { site, kong, serves } = await siteWithKong();
    const [first, renewed] = [issue(), issue()];
    await site.secret('tls', first);
    await site.ingress('web', { tls: ['a.test'] });
    await serves('a.test', first);
    kong.intercept = (method, _path, body) => {
      if (method === 'PUT')
        return [400, { code: 2, name: 'schema violation', message: body.key, fields: { key: body.key } }];
      return method === 'DELETE' ? [500] : undefined;
    };
    await site.secret('tls', renewed);
    expect(await site.warning('web', 'RefusedByProxy')).toContain('Kong answers 400, schema violation (key)');
    expect(operator.log + JSON.stringify(await site.status())).not.toContain(renewed.key.split('\n')[2]);
    expect(kong.served('a.test')).toBe(first.fingerprint);

    await site.deleteIngress('web');
    await site.settled('EndpointUnreachable');
    kong.intercept = () => undefined;
    await until(() => kong.certificates.size === 0);
  });

  it('loads a labelled CA under the id that it asks for, and says when Kong will not let it go', async () => {
    const { site, kong } = await siteWithKong();
    const [ca, id] = [issue({ ca: true }), randomUUID()];
    await site.apply(secretManifest('ca', { cert: ca.cert, id }, { 'konghq.com/ca-cert': 'true' }));
    await until(() => kong.authorities.get(id)?.cert === ca.cert);
    kong.inUse.add(id);
    await site.deleteSecret('ca');
    expect((await site.settled('RefusedByProxy')).problems[0].message).toContain('referenced by others');
    kong.inUse.clear();
    await until(() => kong.authorities.size === 0);
  });

  it('refuses DB-less Kong by name, and sends it nothing', async () => {
    const { site, kong } = await siteWithKong({ dbLess: true });
    await site.secret('tls', issue());
    await site.ingress('web', { tls: ['a.test'] });
    const status = await until(async () => (await site.settled('DbLessKong')).certificates === 1 && site.status());
    expect(status.endpoints).toMatchObject([{ state: 'Unsupported', message: expect.stringContaining('DB-less') }]);
    expect(kong.writes).toEqual([]);
  });
});

const crds = sharedData('gateway-api');

describe.skipIf(!crds || !haproxyProgram)('gateways, with the Gateway API', () => {
  const gateway = (gatewayClassName: string, hostname: string | undefined, certificateRefs: object[]) => ({
    apiVersion: 'gateway.networking.k8s.io/v1',
    kind: 'Gateway',
    metadata: { name: 'edge' },
    spec: {
      gatewayClassName,
      listeners: [{ name: 'https', protocol: 'HTTPS', port: 443, hostname, tls: { certificateRefs } }],
    },
  });

  beforeAll(async () => {
    for (const file of ['gatewayclasses.yaml', 'gateways.yaml', 'referencegrants.yaml'])
      await cluster.apply(readFileSync(join(crds, file), 'utf8'));
  });

  it.concurrent('notices its CRDs, and crosses namespaces only while a ReferenceGrant allows it', async () => {
    const [site, vault, haproxy] = await Promise.all([newSite(cluster), newSite(cluster), startHaproxy(cluster)]);
    const serves = ({ fingerprint }) => until(async () => (await haproxy.served('a.test')) === fingerprint);
    const grant = (name?: string) =>
      vault.apply({
        apiVersion: 'gateway.networking.k8s.io/v1beta1',
        kind: 'ReferenceGrant',
        metadata: { name: 'grant' },
        spec: {
          from: [{ group: 'gateway.networking.k8s.io', kind: 'Gateway', namespace: site.name }],
          to: [{ group: '', kind: 'Secret', name }],
        },
      });
    const pair = issue();
    await vault.secret('tls', pair);
    await site.target(haproxySpec(haproxy));
    await site.apply(gateway(site.name, 'a.test', [{ namespace: vault.name, name: 'tls' }]));
    await site.warning('edge', 'RefNotPermitted');
    expect(await haproxy.loaded()).toEqual([]);
    expect(operator.proxy.requests.filter(({ path }) => path.includes(`${vault.name}/secrets`))).toEqual([]);

    await grant('tls');
    await serves(pair);
    await grant('another');
    await serves(haproxy.fallback);
    await grant();
    await serves(pair);

    await site.apply(gateway(site.name, 'a.test', [{ namespace: 'ungranted', name: 'tls' }]));
    await site.warning('edge', 'RefNotPermitted', /ungranted/);
    expect(await haproxy.served('a.test')).toBe(pair.fingerprint);
    await grant('another');
    await serves(haproxy.fallback);
    await grant();

    await site.apply(gateway(site.name, 'a.test', [{ namespace: vault.name, name: 'tls' }]));
    await serves(pair);
    await site.apply(gateway('another-class', 'a.test', [{ namespace: vault.name, name: 'tls' }]));
    await site.warning('edge', 'UnknownClass');
    expect(await haproxy.served('a.test')).toBe(pair.fingerprint);
    await cluster.apply({
      apiVersion: 'gateway.networking.k8s.io/v1',
      kind: 'GatewayClass',
      metadata: { name: 'another-class' },
      spec: { controllerName: 'example.com/routes' },
    });
    await serves(haproxy.fallback);
  });

  it.concurrent(
    "serves a listener with no hostname under its certificate's names, and as Kong's catch-all",
    async () => {
      const { site, kong, serves } = await siteWithKong();
      const pair = issue({ hosts: ['A.test'] });
      await site.secret('tls', pair);
      await site.apply(gateway(site.name, undefined, [{ name: 'tls' }, { kind: 'ConfigMap', name: 'other' }]));
      await serves('*', pair);
      expect(kong.served('a.test')).toBe(pair.fingerprint);
      expect(await site.warning('edge', 'InvalidCertificateRef')).toContain('certificateRefs[1]');
    },
  );
});

describe.skipIf(!crds || !haproxyProgram)('gateways, with ListenerSets', () => {
  const GROUP = 'gateway.networking.k8s.io';
  const manifest = (kind, name, spec) => ({ apiVersion: `${GROUP}/v1`, kind, metadata: { name }, spec });
  const listener = (hostname, ref) => ({
    name: hostname,
    hostname,
    protocol: 'HTTPS',
    port: 443,
    tls: { certificateRefs: [ref] },
  });

  beforeAll(async () => {
    for (const file of ['gateways.yaml', 'listenersets.yaml', 'referencegrants.yaml'])
      await cluster.kubectl('apply', '--server-side', '--force-conflicts', '-f', join(crds, 'v1.6', file));
    await cluster.kubectl('wait', '--for=condition=Established', `crd/listenersets.${GROUP}`);
    // For a moment, a watch from before the upgrade still prunes Gateways by the old schema.
    await operator.restart();
  });

  async function setUp() {
    const [site, tenant, haproxy] = await Promise.all([newSite(cluster), newSite(cluster), startHaproxy(cluster)]);
    const [own, theirs] = [issue(), issue()];
    await site.secret('tls', own);
    await tenant.secret('tls', theirs);
    await site.target(haproxySpec(haproxy));
    const listeners = [listener('own.test', { name: 'tls' })];
    const parentRef = { namespace: site.name, name: 'edge' };
    return {
      site,
      tenant,
      own,
      theirs,
      serves: (host, { fingerprint } = haproxy.fallback) =>
        until(async () => (await haproxy.served(host)) === fingerprint),
      gateway: (namespaces, more = {}) =>
        site.apply(
          manifest('Gateway', 'edge', {
            gatewayClassName: site.name,
            listeners,
            allowedListeners: { namespaces },
            ...more,
          }),
        ),
      set: (...listeners) => tenant.apply(manifest('ListenerSet', 'set', { parentRef, listeners })),
    };
  }

  it.concurrent('serves one only while its Gateway admits its namespace, and never before the Gateway', async () => {
    const { site, tenant, own, theirs, serves, gateway, set } = await setUp();
    const { metadata } = await set(listener('set.test', { name: 'tls' }), listener('own.test', { name: 'tls' }));
    await until(() => Date.now() > Date.parse(metadata.creationTimestamp) + 1100);
    await gateway(undefined);
    expect(await tenant.warning('set', 'ListenerSetNotAllowed')).toContain('spec.allowedListeners');
    expect(operator.proxy.requests.filter(({ path }) => path.includes(`${tenant.name}/secrets`))).toEqual([]);

    await gateway({ from: 'All' });
    await serves('set.test', theirs);
    await tenant.warning('set', 'HostConflict', /the parent Gateway .* claims own.test/);
    await serves('own.test', own);
    const { stdout } = await knockonCommand(cluster, ['who', 'secret/tls', '-n', tenant.name]);
    expect(stdout).toMatch(new RegExp(`listenerset/set.*CertificateTarget ${site.name}`));
    await gateway({ from: 'Same' });
    await serves('set.test');

    const label = (team) => cluster.client.patch(namespaces, tenant, { metadata: { labels: { team } } });
    await label('a');
    await gateway({ from: 'Selector', selector: { matchLabels: { team: 'a' } } });
    await serves('set.test', theirs);
    await label('b');
    await serves('set.test');
  });

  it.concurrent('needs a ReferenceGrant for its own kind to reach into another namespace', async () => {
    const { site, tenant, own, serves, gateway, set } = await setUp();
    const grant = (kind) =>
      site.apply(
        manifest('ReferenceGrant', 'grant', {
          from: [{ group: GROUP, kind, namespace: tenant.name }],
          to: [{ group: '', kind: 'Secret' }],
        }),
      );
    await grant('Gateway');
    await gateway({ from: 'All' });
    await set(listener('set.test', { namespace: site.name, name: 'tls' }));
    await tenant.warning('set', 'RefNotPermitted', /from the ListenerSets of/);
    await grant('ListenerSet');
    await serves('set.test', own);
    await grant('Gateway');
    await serves('set.test');
  });

  it.concurrent('warns of each certificate reference that it does not serve', async () => {
    const { site, own, serves, gateway } = await setUp();
    const validation = { caCertificateRefs: [{ group: '', kind: 'ConfigMap', name: 'ca' }] };
    const frontend = { default: {}, perPort: [{ port: 443, tls: { validation } }] };
    await gateway(undefined, { tls: { frontend, backend: { clientCertificateRef: { name: 'tls' } } } });
    await site.warning('edge', 'UnsupportedCertificateRef', /^spec.tls.frontend: .*clients are not checked/);
    await site.warning('edge', 'UnsupportedCertificateRef', /^spec.tls.backend/);
    await serves('own.test', own);
  });
});
