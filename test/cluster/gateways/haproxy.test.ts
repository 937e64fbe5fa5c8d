import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { PAUSE_CONFIG_MAP } from '../../../src/delivery/pause.ts';
import { configMaps } from '../../../src/kube/resources.ts';
import { startCluster, type TestCluster } from '../../support/cluster.ts';
import { haproxySpec, ingressClassManifest, ingressManifest, newSite, secretManifest } from '../../support/gateways.ts';
import { type HaproxyOptions, haproxyProgram, startHaproxy } from '../../support/haproxy.ts';
import { startOperator, type TestOperator } from '../../support/operator.ts';
import { asLaterVersions, listen, tap } from '../../support/haproxy-tap.ts';
import { until } from '../../support/wait.ts';
import { DAY, issue } from '../../support/x509.ts';

let cluster: TestCluster;
let operator: TestOperator;

const EXPIRY = 'knockon_certificate_expiry_timestamp_seconds';
const CA_LABEL = { 'knockon.dev/ca-cert': 'true' };

const manyNames = (count) => Array.from({ length: count }, (_, index) => `${String(index).padStart(31, 'n')}.test`);

async function siteWithProxy(options?: HaproxyOptions, spec: object = {}) {
  const [site, haproxy] = await Promise.all([newSite(cluster), startHaproxy(cluster, options)]);
  await site.target({ ...haproxySpec(haproxy), ...spec });
  const serves = (host, { fingerprint }, client?) =>
    until(async () => (await haproxy.served(host, client)) === fingerprint);
  return { site, haproxy, serves };
}

/** A site that serves `a.test` with Secret `tls`, for Ingress `web`. */
async function servingSite(options?: HaproxyOptions) {
  const { site, haproxy, serves } = await siteWithProxy(options);
  const first = issue();
  await site.secret('tls', first);
  await site.ingress('web', { tls: ['a.test'] });
  await serves('a.test', first);
  return { site, haproxy, serves, first };
}

describe.skipIf(!haproxyProgram)('gateways, with a real HAProxy', () => {
  beforeAll(async () => {
    cluster = await startCluster();
    operator = await startOperator(cluster, { controllers: ['gateways'], args: ['--quiet-period=0s'] });
  });
  afterAll(() => cluster?.stop());

  describe.concurrent('one knockon for many targets', () => {
    it('adds, renews, shares between two Ingresses, drops one and drops both', async () => {
      const { site, haproxy, serves } = await servingSite();
      const renewed = issue({ rsaBits: 2048, notAfter: Date.UTC(2044, 0) });
      await site.secret('tls', renewed);
      await serves('a.test', renewed);
      await site.ingress('other', { tls: ['b.test', '*.wild.test'] });
      await serves('x.wild.test', renewed);
      await until(async () => (await haproxy.loaded()).length === 1);
      await until(async () => (await site.settled()).certificates > 0);
      expect(await site.settled()).toMatchObject({
        certificates: 1,
        problemCount: 0,
        endpoints: [{ address: haproxy.address, state: 'Synced', certificates: 1 }],
      });
      await until(async () => (await operator.metric(EXPIRY, { target: site.name })) === Date.UTC(2044, 0) / 1000);

      await site.deleteIngress('web');
      await serves('a.test', haproxy.fallback);
      expect(await haproxy.served('b.test')).toBe(renewed.fingerprint);
      await site.deleteIngress('other');
      await serves('b.test', haproxy.fallback);
      await until(async () => (await haproxy.loaded()).length === 0);
    });

    it('fails no connection in 40 renewals under load', async () => {
      const { site, haproxy, serves } = await servingSite({ strictSni: true });
      let renewing = true;
      const seen = new Set<string>();
      const failures = [];
      const load = Array.from({ length: 2 }, async () => {
        while (renewing)
          await haproxy.served('a.test').then(
            (print) => seen.add(print),
            (error) => failures.push(error),
          );
      });
      for (let round = 0; round < 40; round++) {
        const renewed = issue();
        await site.secret('tls', renewed);
        await until(() => seen.has(renewed.fingerprint), { interval: 5 });
      }
      renewing = false;
      await Promise.all(load);
      expect(failures).toEqual([]);
      await serves('a.test', { fingerprint: [...seen].at(-1) });
    });

    it('refills a proxy that is restarted or reloaded, with the last good certificate', async () => {
      const { site, haproxy, serves, first } = await servingSite();
      await site.secret('tls', { cert: issue().cert, key: first.key });
      expect(await site.warning('web', 'InvalidCertificate')).toContain('tls.key does not match');
      await haproxy.stop();
      expect((await site.settled('EndpointUnreachable')).endpoints[0].message).toContain(haproxy.address);
      await haproxy.restart();
      await serves('a.test', first);
      await haproxy.reload();
      await serves('a.test', first);
      await site.settled('SyncedWithProblems');
    });

    it('keeps the last good certificate through renewals that are empty, expired, too large or too weak', async () => {
      const { site, haproxy, serves, first } = await servingSite();
      const big = issue();
      for (const [pair, reason, about] of [
        [{ cert: '', key: '' }, 'InvalidCertificate', /tls.crt is missing or empty/],
        [issue({ notBefore: Date.now() - 2 * DAY, notAfter: Date.now() - DAY }), 'InvalidCertificate', /expired at/],
        [{ ...big, cert: big.cert.repeat(50) }, 'RefusedByProxy', /raise tune.bufsize/],
        [issue({ rsaBits: 512 }), 'RefusedByProxy', /unable to load SSL certificate/],
      ] as const) {
        await site.secret('tls', pair);
        await site.warning('web', reason, about);
        expect(await haproxy.served('a.test')).toBe(first.fingerprint);
      }
      const fixed = issue();
      await site.secret('tls', fixed);
      await serves('a.test', fixed);
      await site.settled();
      expect(await haproxy.loaded()).toHaveLength(1);
    });

    it('sends no certificate that would crash HAProxy, and only one if the target overstates its buffer', async () => {
      const { site, haproxy, serves, first } = await servingSite();
      const later = await asLaterVersions(cluster, haproxy);
      const target = (bufsize?) =>
        site.target({ type: 'haproxy', addresses: [later.address], haproxy: { crtList: haproxy.crtList, bufsize } });
      const [fits, long] = [issue({ hosts: manyNames(290) }), issue({ hosts: manyNames(320) })];
      expect([fits, long].map(({ cert, key }) => Math.floor((cert + key).length / 1000))).toEqual([15, 17]);
      await target();
      await site.settled();
      await site.secret('fits', fits);
      await site.secret('long', long);
      await site.ingress('tenant', { long: ['long.test'], fits: ['fits.test'] });
      await site.warning('tenant', 'RefusedByProxy', /long cannot be sent: it takes 17\d+ bytes.*spec.haproxy.bufsize/);
      await serves('fits.test', fits);
      expect(later.crashes).toBe(0);

      await target(65_536);
      await site.warning('tenant', 'RefusedByProxy', /did not answer a large request/);
      await serves('a.test', first);
      const renewed = issue();
      await site.secret('tls', renewed);
      await serves('a.test', renewed);
      await site.settled('SyncedWithProblems');
      expect(later.crashes).toBe(1);
    });

    it('loads a certificate with 900 names into a larger buffer, and warns if the target stops saying so', async () => {
      const config = (text) => text.replace('global', 'global\n  tune.bufsize 65536');
      const { site, haproxy, serves } = await siteWithProxy({ config });
      const { address } = await asLaterVersions(cluster, haproxy, 65_536);
      const target = (bufsize?) =>
        site.target({ type: 'haproxy', addresses: [address], haproxy: { crtList: haproxy.crtList, bufsize } });
      const pair = issue({ hosts: manyNames(900) });
      await target(65_536);
      await site.settled();
      await site.secret('tls', pair);
      await site.ingress('web', { tls: ['a.test'] });
      await serves('a.test', pair);
      await site.settled();

      await target();
      await site.warning('web', 'RefusedByProxy', /cannot be sent/);
      expect(await haproxy.served('a.test')).toBe(pair.fingerprint);
    });

    it('leaves out a CA that would make the file too large, and goes on with the others', async () => {
      const { site, haproxy, serves } = await siteWithProxy({ verifyClients: true });
      const { crtList, caFile, fallback } = haproxy;
      const later = await asLaterVersions(cluster, haproxy);
      const [big, small] = [issue({ ca: true, hosts: manyNames(320) }), issue({ ca: true })];
      await site.apply(secretManifest('big', { cert: big.cert }, CA_LABEL));
      await site.apply(secretManifest('small', { cert: small.cert }, CA_LABEL));
      await site.target({
        type: 'haproxy',
        addresses: [later.address],
        haproxy: { crtList, caFile },
        caNamespaces: [site.name],
      });
      await site.warning('big', 'RefusedByProxy', /spec.haproxy.bufsize/);
      await serves('a.test', fallback, issue({ issuer: small }));
      expect(later.crashes).toBe(0);
    });

    it('loads the other Secrets of a referrer that points to a missing one, and then the late one', async () => {
      const { site, haproxy, serves } = await servingSite();
      const [present, late] = [issue(), issue()];
      await site.secret('present', present);
      await site.ingress('web', { late: ['a.test'], present: ['b.test'] });
      await serves('b.test', present);
      await site.warning('web', 'SecretMissing');
      await site.secret('late', late);
      await serves('a.test', late);
      await until(async () => (await haproxy.loaded()).length === 2);
    });

    it('keeps a Secret that passes from one referrer to the next at the same moment', async () => {
      const { site, haproxy, serves, first } = await servingSite();
      for (let round = 0, last = 'web'; round < 10; last = `web-${round++}`)
        await Promise.all([site.deleteIngress(last), site.ingress(`web-${round}`, { tls: [`${round}.test`] })]);
      await serves('9.test', first);
      await serves('8.test', haproxy.fallback);
      expect(await haproxy.served('9.test')).toBe(first.fingerprint);
    });

    it('follows the class: its field, its annotation, and the default class', async () => {
      const { site, haproxy, serves, first } = await servingSite();
      await site.apply(ingressClassManifest('another'));
      await site.ingress('web', { tls: ['a.test'] }, 'another');
      await serves('a.test', haproxy.fallback);

      const annotated = ingressManifest('annotated', undefined, { tls: ['b.test'] });
      annotated.metadata.annotations = { 'kubernetes.io/ingress.class': site.name };
      await site.apply(ingressManifest('classless', undefined, { tls: ['c.test'] }));
      await site.apply(annotated);
      await serves('b.test', first);
      expect(await haproxy.served('c.test')).toBe(haproxy.fallback.fingerprint);
      await site.apply(ingressClassManifest(site.name, { 'ingressclass.kubernetes.io/is-default-class': 'true' }));
      await serves('c.test', first);
    });

    it('gives a host to the older referrer, even while its Secret is missing, and tells the loser', async () => {
      const { site, haproxy, serves } = await siteWithProxy();
      const [older, younger] = [issue(), issue()];
      const { metadata } = await site.ingress('z-older', { older: ['a.test'] });
      await until(() => Date.now() > Date.parse(metadata.creationTimestamp) + 1100);
      await site.secret('younger', younger);
      await site.ingress('a-younger', { younger: ['a.test', 'b.test'] });
      await serves('b.test', younger);
      expect(await haproxy.served('a.test')).toBe(haproxy.fallback.fingerprint);
      expect(await site.warning('a-younger', 'HostConflict')).toContain(
        `the older Ingress ${site.name}/z-older claims a.test`,
      );
      await site.secret('older', older);
      await serves('a.test', older);
      await site.deleteIngress('z-older');
      await serves('a.test', younger);
    });

    it('sees no conflict between two copies of one certificate, until they differ', async () => {
      const { site, serves, first } = await servingSite();
      await site.secret('copy', first);
      await site.ingress('younger', { copy: ['a.test', 'b.test'] });
      await serves('b.test', first);
      await until(async () => (await site.settled()).certificates === 2);
      expect(await cluster.events(site.name, 'younger')).toEqual([]);
      await site.secret('copy', issue());
      await site.warning('younger', 'HostConflict');
      await serves('a.test', first);
    });

    it('lets a namespace claim only its allowed hosts, also by the names in its certificate', async () => {
      const { site, haproxy, serves } = await servingSite();
      await site.target({ ...haproxySpec(haproxy), allowedHosts: [{ namespace: site.name, hosts: ['*.Shop.test'] }] });
      await serves('a.test', haproxy.fallback);
      const named = issue({ hosts: ['www.shop.test', 'bank.test'] });
      await site.secret('named', named);
      await site.ingress('hostless', { named: [] });
      await serves('www.shop.test', named);
      expect(await haproxy.served('bank.test')).toBe(haproxy.fallback.fingerprint);
      expect(await site.warning('hostless', 'HostNotAllowed')).toContain('bank.test');
    });

    it('runs no command that is hidden in PEM text or in a host name', async () => {
      const { site, haproxy, serves } = await siteWithProxy();
      const command = 'new ssl cert /planted.pem';
      const hosts = [`x.test\n\n${command}\n`, `y.test;${command}`, '[verify none] z.test', '!a.test', 'a.test'];
      const pair = issue({ hosts, subject: `x\n\n${command}` });
      await site.secret('tls', {
        cert: `\n\n${command}\n${pair.cert}\n\n${command}\n`,
        key: `;${command}\n\n${pair.key}`,
      });
      await site.ingress('web', { tls: [] });
      await serves('a.test', pair);
      await site.warning('web', 'InvalidHost');
      expect(await haproxy.command('show ssl cert')).not.toContain('planted');
      expect(await haproxy.command(`show ssl crt-list ${haproxy.crtList}`)).toMatch(/\/knockon\/\S+ a\.test\n\n$/);
      await expect(site.target({ ...haproxySpec(haproxy), haproxy: { crtList: `x;${command}` } })).rejects.toThrow(
        'crtList',
      );
    });

    it("aborts a leftover transaction, and leaves others' certificates alone", async () => {
      const { site, haproxy, serves } = await servingSite();
      const [theirs, renewed] = [issue(), issue()];
      await haproxy.command(`new ssl cert /theirs.pem; set ssl cert /theirs.pem <<\n${theirs.cert}${theirs.key}`);
      await haproxy.command(
        `commit ssl cert /theirs.pem; add ssl crt-list ${haproxy.crtList} <<\n/theirs.pem theirs.test\n`,
      );
      await haproxy.command(`set ssl cert /theirs.pem <<\n${theirs.cert}${theirs.key}`);
      await site.secret('tls', renewed);
      await serves('a.test', renewed);
      expect(await haproxy.command('commit ssl cert /theirs.pem')).toContain('No ongoing transaction');

      await site.ingress('web', { tls: ['theirs.test'] });
      expect(await site.warning('web', 'RefusedByProxy')).toContain('serves theirs.test');
      await site.deleteIngress('web');
      await until(async () => (await haproxy.loaded()).length === 0);
      expect(await haproxy.served('theirs.test')).toBe(theirs.fingerprint);
    });

    it('serves each host with its own key when two targets fill one proxy at once', async () => {
      const [haproxy, ...sites] = await Promise.all([startHaproxy(cluster), newSite(cluster), newSite(cluster)]);
      const wanted = sites.flatMap((site) => [0, 1, 2, 3, 4, 5].map((n) => ({ site, n, pair: issue() })));
      for (const { site, n, pair } of wanted) {
        await site.secret(`tls-${n}`, pair);
        await site.ingress(`web-${n}`, { [`tls-${n}`]: [`${n}.${site.name}.test`] });
      }
      await Promise.all(sites.map((site) => site.target(haproxySpec(haproxy))));
      for (const site of sites) await until(async () => (await site.settled()).certificates === 6);
      for (const { site, n, pair } of wanted)
        expect(await haproxy.served(`${n}.${site.name}.test`)).toBe(pair.fingerprint);
      for (const { name } of sites) expect(operator.log).not.toMatch(new RegExp(`could not.*${name}`));
    });

    it('admits a client by a labelled CA of a listed namespace, with no referrer, until the label goes', async () => {
      const { site, haproxy, serves } = await siteWithProxy({ verifyClients: true });
      const outsider = await newSite(cluster);
      const [ca, rogue, pair] = [issue({ ca: true }), issue({ ca: true }), issue()];
      const [client, intruder] = [issue({ issuer: ca }), issue({ issuer: rogue })];
      const values = { 'ca.crt': ca.cert, 'tls.crt': pair.cert, 'tls.key': pair.key };
      await outsider.apply(secretManifest('ca', { 'ca.crt': rogue.cert }, CA_LABEL));
      await site.apply(secretManifest('leaf', { 'ca.crt': pair.cert }, CA_LABEL));
      await site.apply(secretManifest('ca', values, { 'konghq.com/ca-cert': 'true' }));
      await site.ingress('web', { ca: ['a.test'] });
      const { crtList, caFile } = haproxy;
      await site.target({ ...haproxySpec(haproxy), haproxy: { crtList, caFile }, caNamespaces: [site.name] });
      await serves('a.test', pair, client);
      await expect(haproxy.served('a.test', intruder)).rejects.toThrow();
      expect(await site.warning('leaf', 'InvalidCA')).toContain('is not a CA');

      await site.deleteIngress('web');
      await serves('a.test', haproxy.fallback, client);
      await site.apply(secretManifest('ca', values));
      await until(() =>
        haproxy.served('a.test', client).then(
          () => false,
          (error) => /alert|RESET/.test(error.message),
        ),
      );
      expect(await haproxy.command(`show ssl ca-file ${caFile}`)).toContain('knockon trusts no CA');
    });

    it('goes on with one endpoint while another hangs', async () => {
      const { site, haproxy, serves } = await servingSite();
      let hanging = 0;
      const silent = await listen(cluster, (socket) => {
        hanging++;
        socket.resume().once('close', () => hanging--);
      });
      await site.target({ ...haproxySpec(haproxy), addresses: [silent, haproxy.address] });
      await until(() => hanging > 0);
      const renewed = issue();
      await site.secret('tls', renewed);
      await serves('a.test', renewed);
      const endpoints = await until(async () => {
        const { endpoints } = await site.settled('EndpointUnreachable');
        return endpoints.some(({ address, state }) => address === haproxy.address && state === 'Synced') && endpoints;
      });
      expect(endpoints).toContainEqual(
        expect.objectContaining({ address: silent, message: expect.stringContaining('no answer') }),
      );
      await site.target(haproxySpec(haproxy));
    });

    it('names the fix for a wrong crt-list, a socket below admin level, a bad port and a missing Service', async () => {
      const { site, haproxy } = await siteWithProxy({}, { haproxy: { crtList: '/nowhere' } });
      expect((await site.settled('EndpointFailed')).endpoints[0].message).toContain('spec.haproxy.crtList');
      await site.target(haproxySpec(await startHaproxy(cluster, { level: 'operator' })));
      expect((await site.settled('EndpointFailed')).endpoints[0].message).toContain('level admin');
      await site.target({ ...haproxySpec(haproxy), addresses: ['127.0.0.1:99999'] });
      expect((await site.settled('InvalidSpec')).conditions[0].message).toContain('spec.addresses.0');
      await site.target({
        ...haproxySpec(haproxy),
        addresses: undefined,
        allowPlaintext: true,
        service: { namespace: site.name, name: 'none', port: 1 },
      });
      expect((await site.settled('NoEndpoints')).conditions[0].message).toContain('does not exist');
      await expect(site.target({ type: 'haproxy', addresses: [haproxy.address] })).rejects.toThrow(
        'haproxy is required',
      );
    });
  });

  describe('knockon itself', () => {
    beforeAll(() => cluster.kubectl('delete', 'certificatetargets', '--all', '--wait=false'));

    it('fetches no unreferenced Secret, forgets one with its last referrer, and only polls at rest', async () => {
      const { site, haproxy } = await servingSite();
      const { address, sent, changes } = await tap(cluster, haproxy);
      await site.secret('unused', issue());
      await site.target({ ...haproxySpec(haproxy), addresses: [address] });
      await site.settled();
      const from = sent.length;
      await until(() => sent.length >= from + 2);
      expect(new Set(sent.slice(from))).toEqual(new Set(['show info\n']));
      expect(changes()).toEqual([]);
      expect(await operator.metric('knockon_sources_held')).toBe(1);
      await site.deleteIngress('web');
      await until(async () => (await operator.metric('knockon_sources_held')) === 0);
      expect(operator.proxy.requests.filter(({ path }) => path.endsWith('/secrets/unused'))).toEqual([]);
    });

    it('after a restart keeps the last good certificate, and writes nothing anywhere', async () => {
      const { site, haproxy, serves, first } = await servingSite();
      const { address, sent, changes } = await tap(cluster, haproxy);
      const hostless = issue({ hosts: ['b.test'], notAfter: Date.now() + 2 * DAY });
      await site.secret('hostless', hostless);
      await site.secret('good', issue());
      await site.ingress('more', { hostless: [], good: ['c.test'] });
      await serves('b.test', hostless);
      await site.target({ ...haproxySpec(haproxy), addresses: [address] });
      for (const name of ['tls', 'hostless']) await site.secret(name, { cert: 'broken', key: 'broken' });
      await until(async () => (await site.settled('SyncedWithProblems')).problemCount === 2);
      await operator.idle();
      const expiry = await operator.metric(EXPIRY, { target: site.name });

      await operator.stop();
      const [writes, changed] = [operator.writes.length, changes().length];
      await operator.start();
      await until(async () => (await operator.metric(EXPIRY, { target: site.name })) === expiry);
      const from = sent.length;
      await until(() => sent.length > from);
      await operator.idle();
      expect(operator.writes.slice(writes)).toEqual([]);
      expect(changes().slice(changed)).toEqual([]);
      expect(await haproxy.served('a.test')).toBe(first.fingerprint);
      expect(await haproxy.served('b.test')).toBe(hostless.fingerprint);
    });

    it('after a restart still trusts a CA whose Secret has broken, but not one withdrawn meanwhile', async () => {
      const { site, haproxy, serves } = await siteWithProxy({ verifyClients: true });
      const { crtList, caFile, fallback } = haproxy;
      const [stays, goes] = [issue({ ca: true }), issue({ ca: true })];
      const caSecret = (name, cert) => site.apply(secretManifest(name, { cert }, CA_LABEL));
      await caSecret('stays', stays.cert);
      await caSecret('goes', goes.cert);
      await site.target({ ...haproxySpec(haproxy), haproxy: { crtList, caFile }, caNamespaces: [site.name] });
      await serves('a.test', fallback, issue({ issuer: goes }));
      await site.settled();

      await operator.stop();
      await caSecret('stays', 'broken');
      await operator.start();
      await site.settled('SyncedWithProblems');
      expect(await haproxy.served('a.test', issue({ issuer: stays }))).toBe(fallback.fingerprint);
      await site.deleteSecret('goes');
      await until(async () => (await haproxy.command(`show ssl ca-file ${caFile}`)).includes('trusts no CA'));
      await expect(haproxy.served('a.test', issue({ issuer: goes }))).rejects.toThrow();
      expect(await haproxy.command('show ssl ca-file')).not.toContain('/goes/');
    });

    it('while one Secret cannot be fetched, keeps it, says so, and still evicts and loads the others', async () => {
      const { site, haproxy, serves, first } = await servingSite();
      const [other, renewed, added] = [issue(), issue(), issue()];
      await site.secret('other', other);
      await site.ingress('other', { other: ['b.test'] });
      await serves('b.test', other);
      operator.proxy.intercept = ({ path }) =>
        path.endsWith(`${site.name}/secrets/tls`) ? { respond: { status: 500 } } : undefined;
      await site.secret('tls', renewed);
      await site.settled('SecretUnreadable');
      await site.secret('added', added);
      await site.ingress('other', { added: ['c.test'] });
      await serves('c.test', added);
      await serves('b.test', haproxy.fallback);
      expect(await haproxy.served('a.test')).toBe(first.fingerprint);
      operator.proxy.intercept = () => undefined;
      await serves('a.test', renewed);
    });

    it('deletes nothing before every watch has synced', async () => {
      const { haproxy, site, first } = await servingSite();
      await site.settled();
      await operator.stop();
      let refusals = 0;
      operator.proxy.intercept = ({ path }) =>
        path.endsWith('/ingresses') && ++refusals ? { respond: { status: 500 } } : undefined;
      await operator.launch();
      await until(() => refusals >= 3);
      expect(await haproxy.served('a.test')).toBe(first.fingerprint);
      operator.proxy.intercept = () => undefined;
      await until(async () => (await operator.metric(EXPIRY, { target: site.name })) > 0);
      expect(await haproxy.served('a.test')).toBe(first.fingerprint);
    });

    it.each(['all', 'namespace'])('holds a renewal while deliveries are paused (%s)', async (scope) => {
      const { site, haproxy, serves, first } = await servingSite();
      const metadata = { namespace: operator.namespace, name: PAUSE_CONFIG_MAP };
      const data = { [scope === 'all' ? 'all' : `namespace.${site.name}`]: 'now' };
      await cluster.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data });
      await until(() => operator.metric('knockon_pauses'));
      const renewed = issue();
      await site.secret('tls', renewed);
      await site.settled('Paused');
      expect(await haproxy.served('a.test')).toBe(first.fingerprint);
      await cluster.client.delete(configMaps, metadata);
      await serves('a.test', renewed);
      await site.settled();
    });

    it('pushes nothing in a dry run', async () => {
      const { site, haproxy, first } = await servingSite();
      await operator.restart(['--dry-run', '--quiet-period=0s']);
      await site.secret('tls', issue());
      await until(() => operator.log.includes(`dry run: would load Secret ${site.name}/tls`));
      expect(await haproxy.served('a.test')).toBe(first.fingerprint);
    });
  });
});
