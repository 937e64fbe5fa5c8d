import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { PAUSE_CONFIG_MAP } from '../../../src/delivery/pause.ts';
import { configMaps } from '../../../src/kube/resources.ts';
import { startCluster, type TestCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { haproxySpec, newSite, secretManifest } from '../../support/gateways.ts';
import { haproxyProgram, startHaproxy } from '../../support/haproxy.ts';
import { startOperator, type TestOperator } from '../../support/operator.ts';
import { until } from '../../support/wait.ts';
import { issue } from '../../support/x509.ts';

let cluster: TestCluster;
let operator: TestOperator;

const named = (...hosts) => issue({ hosts });

/** Serves `hosts` with Secret `tls`, for Ingress `web`. Another namespace has the older Ingress `old`, with no hosts. */
async function servingSite(hosts = ['a.test'], options = {}) {
  const [site, rival, haproxy] = await Promise.all([
    newSite(cluster),
    newSite(cluster),
    startHaproxy(cluster, options),
  ]);
  const { metadata } = await rival.ingress('old', {}, site.name);
  await until(() => Date.now() > Date.parse(metadata.creationTimestamp) + 1100);
  const first = named(...hosts);
  await site.secret('tls', first);
  await site.ingress('web', { tls: hosts });
  await site.target(haproxySpec(haproxy));
  await until(async () => (await site.settled()).certificates === 1);
  return {
    site,
    rival,
    haproxy,
    first,
    serves: (host, { fingerprint } = haproxy.fallback, client?) =>
      until(async () => (await haproxy.served(host, client)) === fingerprint),
    /** A problem is listed only once the proxy has been synced with it, so the certificate has outlasted that. */
    async survives(reason, host = 'a.test', pair = first) {
      const problem = await until(async () => (await site.status()).problems.find((each) => each.reason === reason));
      expect(await haproxy.served(host)).toBe(pair.fingerprint);
      return problem;
    },
  };
}

describe.skipIf(!haproxyProgram)('gateways, with a real HAProxy', () => {
  beforeAll(async () => {
    cluster = await startCluster();
    operator = await startOperator(cluster, { controllers: ['gateways'], args: ['--quiet-period=0s'] });
  });
  afterAll(() => cluster?.stop());

  describe.concurrent('a host', () => {
    it.each(['with', 'without'])('stays when an older Ingress elsewhere claims it %s a Secret', async (how) => {
      const { site, rival, serves, survives } = await servingSite();
      const theirs = named('a.test');
      if (how === 'with') await rival.secret('theirs', theirs);
      await rival.ingress('old', { theirs: ['a.test'] }, site.name);
      expect(await survives('HostConflict')).toMatchObject({ object: `Ingress ${rival.name}/old` });
      await rival.warning('old', 'HostConflict', /its namespace was first/);
      expect(await cluster.events(site.name, 'web')).toEqual([]);
      expect((await site.status()).owners).toMatchObject([{ namespace: site.name, name: 'web', hosts: ['a.test'] }]);

      await rival.secret('theirs', theirs);
      await site.deleteIngress('web');
      await serves('a.test', theirs);
    });

    it('stays through a spec that is not valid', async () => {
      const { site, rival, haproxy, survives } = await servingSite();
      await site.target({ ...haproxySpec(haproxy), addresses: ['127.0.0.1:99999'] });
      expect((await site.settled('InvalidSpec')).owners).toHaveLength(1);
      await rival.ingress('old', { theirs: ['a.test'] }, site.name);
      await site.target(haproxySpec(haproxy));
      await survives('HostConflict');
    });

    it.each([[['shop.wild.test']], [[]]])(
      "under another namespace's wildcard needs allowedHosts (listed: %j)",
      async (listed) => {
        const { site, rival, haproxy, serves, survives } = await servingSite(['*.wild.test']);
        const [own, theirs] = [named('own.wild.test'), named('shop.wild.test')];
        await rival.secret('theirs', theirs);
        await rival.ingress('old', { theirs: listed }, site.name);
        expect((await survives('HostNotAllowed', 'shop.wild.test')).message).toContain('spec.allowedHosts');
        await site.secret('own', own);
        await site.ingress('own', { own: ['own.wild.test'] });
        await serves('own.wild.test', own);

        const allowedHosts = [
          { namespace: site.name, hosts: ['*.wild.test'] },
          { namespace: rival.name, hosts: ['shop.wild.test'] },
        ];
        await site.target({ ...haproxySpec(haproxy), allowedHosts });
        await serves('shop.wild.test', theirs);
      },
    );

    it('stays when a wildcard comes later, and a copy of the wildcard is no conflict', async () => {
      const { site, rival, haproxy, serves, first } = await servingSite(['shop.wild.test']);
      const wildcard = named('*.wild.test');
      await rival.secret('theirs', wildcard);
      await rival.ingress('old', { theirs: ['*.wild.test'] }, site.name);
      await serves('other.wild.test', wildcard);
      await site.secret('copy', wildcard);
      await site.ingress('copy', { copy: ['copy.wild.test', 'sign.test'] });
      await until(async () => (await site.settled()).certificates === 3);
      expect(await haproxy.served('shop.wild.test')).toBe(first.fingerprint);
    });
  });

  describe.concurrent('a certificate that serves', () => {
    it('outlasts a renewal that lacks one of its hosts, until the host is dropped', async () => {
      const { site, haproxy, serves, survives, first } = await servingSite(['a.test', 'b.test']);
      const renewed = named('a.test', 'other.test');
      await site.secret('tls', renewed);
      expect((await survives('HostNotInCertificate', 'b.test')).message).toContain('not valid for b.test');
      await haproxy.restart();
      await serves('b.test', first);
      await site.ingress('web', { tls: ['a.test'] });
      await serves('a.test', renewed);
      const wildcard = named('*.TEST');
      await site.secret('tls', wildcard);
      await serves('a.test', wildcard);
      await site.settled();
    });

    it('gives way to such a renewal when it expires', async () => {
      const { site, serves } = await servingSite(['a.test', 'b.test']);
      const ending = issue({ hosts: ['a.test', 'b.test'], notAfter: Date.now() + 12_000 });
      await site.secret('tls', ending);
      await serves('a.test', ending);
      const renewed = named('a.test');
      await site.secret('tls', renewed);
      await serves('a.test', renewed);
    });

    it('under its own names outlasts a renewal with none of them, but follows one with some', async () => {
      const { site, serves, survives } = await servingSite(['a.test', 'b.test']);
      await site.ingress('web', { tls: [] });
      await until(async () => (await site.status()).owners[0].fromCertificate);
      await site.secret('tls', named('other.test'));
      await survives('HostNotInCertificate');
      await site.ingress('web', { unissued: [] });
      await survives('SecretMissing');
      const renewed = named('a.test');
      await site.secret('unissued', renewed);
      await serves('a.test', renewed);
      await serves('b.test');
    });

    it("outlasts a typo in its Ingress's class, which gains no host meanwhile", async () => {
      const { site, haproxy, serves, survives } = await servingSite();
      await site.ingress('web', { tls: ['a.test', 'b.test'] }, 'egde');
      expect((await survives('UnknownClass')).message).toContain('"egde" does not exist');
      await site.warning('web', 'UnknownClass');
      expect(await haproxy.served('b.test')).toBe(haproxy.fallback.fingerprint);
      const renewed = named('a.test');
      await site.secret('tls', renewed);
      await serves('a.test', renewed);
      await site.deleteIngress('web');
      await serves('a.test');
      await site.settled();
    });

    it("outlasts a typo in the target's class, and goes when the class is removed", async () => {
      const { site, haproxy, serves, survives, first } = await servingSite();
      await site.target({ ...haproxySpec(haproxy), ingressClassName: 'mistyped' });
      expect((await survives('UnknownClass')).message).toContain('spec.ingressClassName: nothing has the class');
      await site.settled('UnknownClass');
      await haproxy.restart();
      await serves('a.test', first);
      await site.target({ ...haproxySpec(haproxy), ingressClassName: undefined });
      await serves('a.test');
    });

    it('outlasts its Secret, also in a proxy that restarts, and goes with its last referrer', async () => {
      const { site, haproxy, serves, survives, first } = await servingSite();
      await site.deleteSecret('tls');
      await survives('SecretMissing');
      await haproxy.restart();
      await serves('a.test', first);
      await site.deleteIngress('web');
      await until(async () => (await haproxy.loaded()).length === 0);
    });

    it('serves until the Secret that replaces it is issued, for the host, and taken by the proxy', async () => {
      const { site, haproxy, serves, survives } = await servingSite(['a.test', 'b.test']);
      await site.ingress('web', { next: ['a.test', 'b.test'] });
      await survives('SecretMissing');
      const { stdout } = await knockonCommand(cluster, ['who', 'secret/tls', '-n', site.name]);
      expect(stdout).toContain('status.owners');
      await site.secret('next', { cert: '', key: '' });
      await survives('InvalidCertificate');
      await site.secret('next', named('other.test'));
      await survives('HostNotInCertificate');
      await site.secret('next', issue({ hosts: ['a.test', 'b.test'], rsaBits: 512 }));
      await survives('RefusedByProxy');
      await site.ingress('web', { next: ['a.test'] });
      await serves('b.test');
      await survives('RefusedByProxy');

      const next = named('a.test');
      await site.secret('next', next);
      await serves('a.test', next);
      await until(async () => (await haproxy.loaded()).length === 1);
      await site.settled();
    });
  });

  describe('knockon itself', () => {
    beforeAll(() => cluster.kubectl('delete', 'certificatetargets', '--all', '--wait=false'));

    it('keeps owners and certificates through slips made while it was killed, and then writes nothing', async () => {
      const { site, rival, haproxy, serves } = await servingSite();
      const pairs = { deleted: named('deleted.test'), moved: named('moved.test'), renewed: named('renewed.test') };
      for (const [name, pair] of Object.entries(pairs)) {
        await site.secret(name, pair);
        await site.ingress(name, { [name]: [`${name}.test`] });
        await serves(`${name}.test`, pair);
      }
      const hosts = ['a.test', 'deleted.test', 'moved.test', 'renewed.test'];
      const served = () => Promise.all(hosts.map((host) => haproxy.served(host)));
      const before = await served();

      await operator.kill();
      const lacking = named('other.test');
      await rival.secret('theirs', named(...hosts));
      await rival.ingress('old', { theirs: hosts }, site.name);
      await site.ingress('web', { tls: ['a.test'] }, 'egde');
      await site.deleteSecret('deleted');
      await site.ingress('moved', { unissued: ['moved.test'] });
      await site.secret('renewed', lacking);
      await operator.start();
      await until(async () => (await site.settled('SyncedWithProblems')).problemCount === 8);
      expect(await served()).toEqual(before);

      await operator.idle();
      const writes = operator.writes.length;
      await operator.restart();
      await until(() => operator.metric('knockon_certificate_expiry_timestamp_seconds', { target: site.name }));
      await operator.idle();
      expect(operator.writes.slice(writes)).toEqual([]);

      await haproxy.restart();
      await serves('renewed.test', lacking);
    });

    it.each(['all', 'namespace'])('refills a proxy during a pause (%s), with what it had before', async (scope) => {
      const { site, haproxy, serves, first } = await servingSite(['a.test', 'b.test'], { verifyClients: true });
      const [ca, laterCa, renewed] = [issue({ ca: true }), issue({ ca: true }), named('a.test', 'new.test')];
      const client = issue({ issuer: ca });
      const trust = (name, { cert }) => site.apply(secretManifest(name, { cert }, { 'knockon.dev/ca-cert': 'true' }));
      const { crtList, caFile } = haproxy;
      await trust('ca', ca);
      await site.target({ ...haproxySpec(haproxy), haproxy: { crtList, caFile }, caNamespaces: [site.name] });
      await serves('a.test', first, client);

      const metadata = { namespace: operator.namespace, name: PAUSE_CONFIG_MAP };
      const data = { [scope === 'all' ? 'all' : `namespace.${site.name}`]: 'now' };
      await cluster.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data });
      await until(() => operator.metric('knockon_pauses'));
      await trust('later', laterCa);
      await site.secret('tls', renewed);
      await site.ingress('web', { tls: ['a.test', 'new.test'] });
      await until(async () => (await site.settled('Paused')).owners.some(({ hosts }) => hosts.includes('new.test')));
      await haproxy.restart();
      await serves('b.test', first, client);
      await serves('a.test', first, client);
      await serves('new.test', haproxy.fallback, client);
      await expect(haproxy.served('a.test', issue({ issuer: laterCa }))).rejects.toThrow();

      await operator.restart();
      await until(async () => (await site.settled('Paused')).endpoints[0].state === 'Paused');
      expect(await haproxy.served('a.test', client)).toBe(first.fingerprint);
      await expect(haproxy.served('a.test', issue({ issuer: laterCa }))).rejects.toThrow();

      await cluster.client.delete(configMaps, metadata);
      await serves('new.test', renewed, issue({ issuer: laterCa }));
      await serves('b.test', haproxy.fallback, client);
      await site.settled();
    });
  });
});
