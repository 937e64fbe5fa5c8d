import { afterAll, describe, expect, test } from 'vitest';
import { certificateTargets } from '../../src/controllers/gateways/schema.ts';
import { secrets } from '../../src/kube/resources.ts';
import { startCluster } from '../support/cluster.ts';
import { haproxySpec, newSite, secretManifest } from '../support/gateways.ts';
import { tap } from '../support/haproxy-tap.ts';
import { haproxyProgram, startHaproxy } from '../support/haproxy.ts';
import { startOperator } from '../support/operator.ts';
import { until } from '../support/wait.ts';
import { issue } from '../support/x509.ts';
import { testUnderFaults } from './under-faults.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());

const operatorOptions = { controllers: ['gateways' as const], args: ['--quiet-period=0s'] };
const deleteTarget = ({ name }) => cluster.client.delete(certificateTargets.resource, { name });

describe.skipIf(!haproxyProgram)('with a real HAProxy', () => {
  testUnderFaults('gateways', cluster, {
    expected: {
      served: { 'a.test': 'renewed', 'b.test': 'renewed', 'c.test': 'late', 'd.test': 'fallback' },
      loaded: 2,
      problems: ['InvalidCertificate'],
    },
    async prepare(marker) {
      const [site, haproxy] = await Promise.all([newSite(cluster), startHaproxy(cluster, { verifyClients: true })]);
      const { crtList, caFile, fallback } = haproxy;
      const pairs = { first: issue(), renewed: issue(), late: issue(), dropped: issue(), fallback };
      const ca = issue({ ca: true });
      const client = issue({ issuer: ca });
      const write = (name, { cert, key }) =>
        site.secret(name, { cert: `${marker()}\n${cert}`, key: `${key}${marker()}` });
      const served = async (host) => {
        const fingerprint = await haproxy.served(host, client);
        return Object.keys(pairs).find((name) => pairs[name].fingerprint === fingerprint);
      };
      const reached = (host, name, reasons) => async () => {
        const { problems, endpoints } = await site.status();
        const told = problems.map(({ reason }) => reason).join() === reasons && endpoints[0].state === 'Synced';
        return told && (await served(host)) === name;
      };
      return {
        operator: operatorOptions,
        recreatable: ['ca', 'dropped'].map((name) => ({ resource: secrets, namespace: site.name, name })),
        secrets: Object.values(pairs).flatMap(({ cert, key }) => [cert, key.split('\n')[2], cert.split('\n')[2]]),
        steps: [
          {
            async act() {
              await site.apply(secretManifest('ca', { cert: ca.cert + marker() }, { 'knockon.dev/ca-cert': 'true' }));
              await write('shared', pairs.first);
              await write('dropped', pairs.dropped);
              await site.ingress('one', { shared: ['a.test'], late: ['c.test'] });
              await site.ingress('two', { shared: ['b.test'], dropped: ['d.test'] });
              await site.target({ ...haproxySpec(haproxy), haproxy: { crtList, caFile }, caNamespaces: [site.name] });
            },
            settled: reached('d.test', 'dropped', 'SecretMissing'),
          },
          { act: () => write('late', pairs.late), settled: reached('c.test', 'late', '') },
          { act: () => write('shared', pairs.renewed), settled: reached('a.test', 'renewed', '') },
          {
            act: () => write('late', { cert: marker(), key: marker() }),
            settled: reached('c.test', 'late', 'InvalidCertificate'),
          },
          {
            act: () => site.ingress('two', { shared: ['b.test'] }),
            settled: async () =>
              (await reached('d.test', 'fallback', 'InvalidCertificate')()) && (await site.status()).certificates === 2,
          },
        ],
        async observe() {
          const hosts = ['a.test', 'b.test', 'c.test', 'd.test'];
          return {
            served: Object.fromEntries(await Promise.all(hosts.map(async (host) => [host, await served(host)]))),
            loaded: (await haproxy.loaded()).length,
            problems: (await site.status()).problems.map(({ reason }) => reason),
          };
        },
        cleanUp: () => Promise.all([deleteTarget(site), haproxy.stop()]),
      };
    },
  });

  /** A renewal is five requests: open, commit, bind, unbind and remove. */
  test.for(['dying', 'losing the reply'])(
    'gateways ends a renewal the same after %s at each write to HAProxy',
    async (fault) => {
      const [site, haproxy] = await Promise.all([newSite(cluster), startHaproxy(cluster, { strictSni: true })]);
      const operator = await startOperator(cluster, operatorOptions);
      let writesLeft = Infinity;
      let struck: Promise<unknown> | undefined;
      const { address } = await tap(cluster, haproxy, () => {
        if (--writesLeft !== 0) return undefined;
        return (struck = fault === 'dying' ? operator.kill() : Promise.resolve('lose'));
      });
      let before = issue();
      await site.secret('tls', before);
      await site.ingress('web', { tls: ['a.test'] });
      await site.target({ ...haproxySpec(haproxy), addresses: [address] });
      await until(async () => (await site.settled()).certificates === 1);

      for (const write of [1, 2, 3, 4, 5]) {
        const renewed = issue();
        [writesLeft, struck] = [write, undefined];
        await site.secret('tls', renewed);
        await until(() => struck !== undefined);
        await struck;
        expect([before.fingerprint, renewed.fingerprint]).toContain(await haproxy.served('a.test'));
        if (!operator.running) await operator.start();
        await until(
          async () => (await haproxy.served('a.test')) === renewed.fingerprint && (await haproxy.loaded()).length === 1,
        );
        expect(await haproxy.command('show ssl cert')).not.toContain('transaction');
        expect((await haproxy.command(`show ssl crt-list ${haproxy.crtList}`)).match(/a\.test/g)).toHaveLength(1);
        before = renewed;
      }
      await operator.stop();
      await deleteTarget(site);
    },
  );
});
