// What release 19ca37a left behind is replayed from released.json. With KNOCKON_RELEASE set to that release's
// dist/cli.js, the release itself runs instead, and what it leaves is compared with the file (`--update` saves it).
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { certificateTargets } from '../../../src/controllers/gateways/schema.ts';
import { findCondition } from '../../../src/engine/conditions.ts';
import { KongStandIn } from '../../stand-ins/kong.ts';
import { startCluster } from '../../support/cluster.ts';
import * as manifests from '../../support/gateways.ts';
import { haproxyProgram, startHaproxy } from '../../support/haproxy.ts';
import { installOperator } from '../../support/operator.ts';
import { root } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { issue } from '../../support/x509.ts';

const release = process.env.KNOCKON_RELEASE;
const recording = join(root, 'test/cluster/gateways/released.json');
const TYPES = ['haproxy', 'kong'];
const { resource } = certificateTargets;

/** By Secret and Ingress. `exact` is in another namespace than the wildcard, and younger. */
const HOSTS = {
  'shop/any': '*.wild.test',
  'shop/contested': 'contested.test',
  'shop/deleted': 'deleted.test',
  'shop/mistyped': 'mistyped.test',
  'shop/moved': 'moved.test',
  'shop/renewed': 'renewed.test',
  'tenant/exact': 'exact.wild.test',
};

describe.skipIf(!haproxyProgram)('targets that release 19ca37a served in plain text', () => {
  const ca = issue({ ca: true });
  const pairs = Object.fromEntries(Object.values(HOSTS).map((host) => [host, issue({ hosts: [host] })]));
  let cluster, operator, haproxy, kong;

  const target = (name) => cluster.client.get(resource, { name });
  const reaches = (name, reason) =>
    until(async () => {
      const object = await target(name);
      const ready = findCondition(object, 'Ready');
      return ready?.reason === reason && ready.observedGeneration === object.metadata.generation && object;
    });
  const ingress = (key, tls, className = 'edge') =>
    cluster.apply(manifests.ingressManifest(key.split('/')[1], className, tls), key.split('/')[0]);
  const secret = (key, pair) => cluster.apply(manifests.tlsSecretManifest(key.split('/')[1], pair), key.split('/')[0]);
  const applyTarget = (name, spec) =>
    cluster.apply(manifests.targetManifest(name, { ingressClassName: 'edge', ...spec }));
  const plainHaproxy = () => ({ ...manifests.haproxySpec(haproxy), addresses: [`proxy.test:${haproxy.adminPort}`] });
  const served = async (type, host) => (type === 'kong' ? kong.served(host) : haproxy.served(host.replace('*', 'x')));
  const ports = () => Object.entries({ HAPROXY_PORT: haproxy.adminPort, KONG_PORT: kong.port });

  async function leftByRelease() {
    const lines = await haproxy.command(`show ssl crt-list ${haproxy.crtList}`);
    const left = {
      crtList: lines.match(/^\/knockon.*/gm).map((line) => line.replace(/\w+\.pem/, 'DIGEST.pem')),
      kong: [...kong.certificates.values()].map(({ id, tags }) => {
        const snis = [...kong.snis.values()].filter(({ certificate }) => certificate.id === id);
        return { id, tags, snis: snis.map(({ name }) => name) };
      }),
      status: Object.fromEntries(await Promise.all(TYPES.map(async (name) => [name, (await target(name)).status]))),
    };
    const fixed = { lastTransitionTime: '2026-01-01T00:00:00Z', fingerprint: '0000000000000000' };
    const text = JSON.stringify(left, (key, value) => fixed[key] ?? value, 2);
    return `${ports().reduce((all, [name, port]) => all.replaceAll(`:${port}`, `:${name}`), text)}\n`;
  }

  async function replay() {
    const text = ports().reduce((all, [name, port]) => all.replaceAll(name, port), readFileSync(recording, 'utf8'));
    const left = JSON.parse(text);
    for (const line of left.crtList) {
      const [store, host] = line.split(' ');
      await haproxy.command(`new ssl cert ${store}; set ssl cert ${store} <<\n${pairs[host].cert}${pairs[host].key}`);
      await haproxy.command(`commit ssl cert ${store}; add ssl crt-list ${haproxy.crtList} <<\n${line}\n`);
    }
    for (const { id, tags, snis } of left.kong) {
      const { cert, key } = pairs[snis[0]];
      kong.call('PUT', `/certificates/${id}`, { cert, key, snis, tags });
    }
    for (const name of TYPES)
      await cluster.client.patch(resource, { name }, { status: left.status[name] }, { subresource: 'status' });
  }

  beforeAll(async () => {
    [cluster, kong] = await Promise.all([startCluster(), KongStandIn.start()]);
    const adminTls = { server: issue({ issuer: ca, hosts: ['proxy.test'] }), ca: ca.cert };
    haproxy = await startHaproxy(cluster, { adminTls });
    const env = manifests.RESOLVING_TEST_NAMES;
    operator = await installOperator(cluster, { controllers: ['gateways'], args: ['--quiet-period=0s'], env });
    for (const name of ['rival', 'shop', 'tenant'])
      await cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
    await ingress('rival/old', {});
    for (const [key, host] of Object.entries(HOSTS)) {
      await secret(key, pairs[host]);
      await ingress(key, { [key.split('/')[1]]: [host] });
    }
    await applyTarget('haproxy', plainHaproxy());
    await applyTarget('kong', { type: 'kong', addresses: [`proxy.test:${kong.port}`] });
  });
  afterAll(() => (kong?.stop(), cluster?.stop()));

  it('are left by the release as recorded', async () => {
    if (release) {
      operator.options.binary = release;
      await operator.start();
      for (const name of TYPES) await reaches(name, 'Synced');
      await operator.kill();
      operator.options.binary = undefined;
    } else await replay();
    await expect(await leftByRelease()).toMatchFileSnapshot(recording);
  });

  it('keep each host with the namespace and certificate that served it, whatever was edited meanwhile', async () => {
    await secret('rival/theirs', issue({ hosts: ['contested.test', 'new.wild.test'] }));
    await ingress('rival/old', { theirs: ['contested.test', 'new.wild.test'] });
    await cluster.kubectl('delete', 'secret', '-n', 'shop', 'deleted');
    await ingress('shop/mistyped', { mistyped: ['mistyped.test'] }, 'egde');
    await ingress('shop/moved', { unissued: ['moved.test'] });
    await secret('shop/renewed', issue({ hosts: ['other.test'] }));
    await operator.start();

    for (const type of TYPES) {
      const { status } = await reaches(type, 'SyncedWithProblems');
      expect(status.problems.map(({ object, reason }) => `${object} ${reason}`).sort()).toEqual([
        'Ingress rival/old HostConflict',
        'Ingress rival/old HostNotAllowed',
        'Ingress shop/deleted SecretMissing',
        'Ingress shop/mistyped UnknownClass',
        'Ingress shop/moved SecretMissing',
        'Ingress shop/renewed HostNotInCertificate',
      ]);
      const owners = status.owners.map(({ namespace, name, hosts }) => [`${namespace}/${name}`, hosts.join()]);
      expect(Object.fromEntries(owners)).toEqual(HOSTS);
      for (const [host, { fingerprint }] of Object.entries(pairs)) expect(await served(type, host)).toBe(fingerprint);
    }
  });

  it('go on in plain text, also after a restart, with one Warning', async () => {
    await operator.idle();
    await operator.restart();
    const renewed = issue({ hosts: ['contested.test'] });
    await secret('shop/contested', renewed);
    for (const type of TYPES) {
      await until(async () => (await served(type, 'contested.test')) === renewed.fingerprint);
      expect(findCondition(await target(type), 'Encrypted')).toMatchObject({ status: 'False' });
      const warnings = (await cluster.events('default', type)).filter(({ reason }) => reason === 'PlaintextInherited');
      expect(warnings).toMatchObject([{ type: 'Warning', note: expect.stringContaining('spec.allowPlaintext') }]);
    }
  });

  it('may go back to plain text after a failed try at TLS, but not once TLS has worked', async () => {
    const withTls = () =>
      applyTarget('haproxy', {
        type: 'haproxy',
        addresses: [`proxy.test:${haproxy.tlsPort}`],
        haproxy: { crtList: haproxy.crtList, tlsSecret: { namespace: 'shop', name: 'admin' } },
      });
    await withTls();
    await reaches('haproxy', 'CredentialsMissing');
    await applyTarget('haproxy', plainHaproxy());
    await reaches('haproxy', 'SyncedWithProblems');

    await cluster.apply(manifests.adminSecretManifest(issue({ issuer: ca }), ca.cert), 'shop');
    await withTls();
    expect(findCondition(await reaches('haproxy', 'SyncedWithProblems'), 'Encrypted')).toBeUndefined();
    await applyTarget('haproxy', plainHaproxy());
    await reaches('haproxy', 'PlaintextNotAllowed');
  });
});
