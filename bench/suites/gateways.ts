import { startCluster, type TestCluster } from '../../test/support/cluster.ts';
import { adminSecretManifest, haproxySpec, newSite } from '../../test/support/gateways.ts';
import { startHaproxy } from '../../test/support/haproxy.ts';
import { startOperator } from '../../test/support/operator.ts';
import { until } from '../../test/support/wait.ts';
import { issue } from '../../test/support/x509.ts';
import { buildsOf, compare, type Options } from '../compare.ts';
import { median, report } from '../report.ts';
import { inParallel } from '../rig.ts';
import { usageOf } from '../usage.ts';

const RENEWALS = 11;
const AT_ONCE = 8;
const CASES = [
  { name: '100', count: 100, tls: false },
  { name: '1000', count: 1000, tls: false },
  { name: 'tls', count: 1000, tls: true },
];

/** Times, by TLS handshakes with a real HAProxy, the first fill, a renewal, and the refill after a restart. */
export async function run(options: Options): Promise<void> {
  for (const { name, count, tls } of CASES) {
    if (options.only && !options.only.split(',').includes(name)) continue;
    console.log(`Measuring ${count} certificates${tls ? ' over TLS' : ''}\n`);
    const clusters = [];
    try {
      const measures = [];
      for (const binary of buildsOf(tls ? { runs: options.runs } : options)) {
        clusters.push(await startCluster());
        measures.push(await fillOnce(clusters.at(-1), binary, count, tls));
      }
      const { row, shareOfRelease } = await compare(options.runs, measures);
      report([
        row('fill', `${count} certificates${tls ? ' over TLS' : ''}: first fill (s)`),
        row('renewal', 'Renewal to handshake, median (s)', 0.5),
        row('refill', 'Refill after a restart (s)', 5),
        ...(count === 1000 && !tls
          ? [row('refill', '… against three quarters of the release', shareOfRelease(0.75, 'refill'))]
          : []),
        row('cpu', "knockon's CPU for the refill (s)"),
        row('proxyCpu', "HAProxy's CPU for the refill (s)"),
      ]);
    } finally {
      for (const cluster of clusters) await cluster.stop();
    }
  }
}

/** Gives a function that makes one run of renewals and a refill. */
async function fillOnce(cluster: TestCluster, binary: string, count: number, tls: boolean) {
  const args = ['--quiet-period=0s', '--log-level=info'];
  // The tests' proxy would take a good share of the cores.
  const env = { KUBERNETES_SERVICE_PORT: cluster.access.server.port };
  const operator = await startOperator(cluster, { controllers: ['gateways'], args, env, binary });
  const ca = issue({ ca: true });
  const adminTls = tls ? { server: issue({ issuer: ca, hosts: ['localhost'] }), ca: ca.cert } : undefined;
  const [site, haproxy] = await Promise.all([newSite(cluster), startHaproxy(cluster, { adminTls })]);
  await site.apply(adminSecretManifest(issue({ issuer: ca }), ca.cert));
  const overTls = {
    addresses: [`localhost:${haproxy.tlsPort}`],
    haproxy: { crtList: haproxy.crtList, tlsSecret: { namespace: site.name, name: 'admin' } },
  };
  // Padded, so that the order of pushing, by age and then name, is the order of this list.
  const entries = Array.from({ length: count }, (_, n) => `n${String(n).padStart(4, '0')}`).map((name) => ({
    name,
    pair: issue({ hosts: [`${name}.test`] }),
  }));
  await inParallel(entries, AT_ONCE, ({ name, pair }) => site.secret(name, pair));
  // One by one, so that their ages are in this order too.
  for (const { name } of entries) await site.ingress(name, { [name]: [`${name}.test`] });
  const isServed = async ({ name, pair }) => (await haproxy.served(`${name}.test`)) === pair.fingerprint;
  const timeToFill = async (begin: () => Promise<unknown>) => {
    const cpuBefore = usageOf(operator.process.pid).cpu;
    const seconds = await timed(async () => {
      await begin();
      await until(() => isServed(entries.at(-1)), { interval: 100, timeout: 300_000 });
    });
    const cpu = (usageOf(operator.process.pid).cpu - cpuBefore) / 1000;
    const proxyCpu = usageOf(haproxy.process.pid).cpu / 1000;
    await inParallel(entries, AT_ONCE, async (entry) => {
      if (!(await isServed(entry))) throw new Error(`${entry.name} was not served with the last`);
    });
    await site.settled();
    return { seconds, cpu, proxyCpu };
  };

  const fill = await timeToFill(() => site.target({ ...haproxySpec(haproxy), ...(tls && overTls) }));
  return async () => {
    const renewals = [];
    for (const entry of entries.slice(0, RENEWALS)) {
      entry.pair = issue({ hosts: [`${entry.name}.test`] });
      renewals.push(
        await timed(async () => {
          await site.secret(entry.name, entry.pair);
          // Each look is a handshake, which takes from the cores that knockon and HAProxy need.
          await until(() => isServed(entry), { interval: 20 });
        }),
      );
    }
    const { seconds, cpu, proxyCpu } = await timeToFill(() => haproxy.restart());
    return { fill: fill.seconds, renewal: median(renewals), refill: seconds, cpu, proxyCpu };
  };
}

async function timed(work: () => Promise<void>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return (performance.now() - startedAt) / 1000;
}
