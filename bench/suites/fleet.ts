import { fleetRegistrations } from '../../src/controllers/fleet/schema.ts';
import {
  configMap,
  fleetCluster,
  hubOn,
  kubeconfigOf,
  manifests,
  namespaceOf,
  registration,
  secret,
} from '../../test/cluster/fleet/hub.ts';
import { startCluster, type TestCluster } from '../../test/support/cluster.ts';
import { startOperator } from '../../test/support/operator.ts';
import { until } from '../../test/support/wait.ts';
import { buildsOf, compare, type Comparison, type Options } from '../compare.ts';
import { report } from '../report.ts';
import { range } from '../rig.ts';
import { usageOf } from '../usage.ts';

const REGISTRATIONS = 20;

/** `--only` takes numbers of pairs. Each size must cost no more for each pair than the first. */
export async function run(options: Options): Promise<void> {
  let first: { pairs: number; figures: Comparison['ours'] } | undefined;
  for (const pairs of (options.only ?? '400,4000').split(',').map(Number)) {
    const { ours, row, shareOfRelease } = await measure(options, pairs / REGISTRATIONS);
    const linear = (name: string) => first && (first.figures[name] * pairs) / first.pairs;
    report([
      row('install', `${pairs} pairs: first install (s)`, linear('install')),
      row('change', 'One change to all (s)', linear('change')),
      row('cpu', "knockon's CPU for that change (s)", linear('cpu')),
      ...(first ? [row('cpu', '… against half of the release', shareOfRelease(0.5, 'cpu'))] : []),
      row('requests', 'Requests for each pair'),
      row('megabytes', 'Peak memory (MB)', linear('megabytes')),
    ]);
    first ??= { pairs, figures: ours };
  }
}

/** Each build has a hub of its own. */
async function measure(options: Options, clusters: number): Promise<Comparison> {
  const builds = buildsOf(options);
  const hubs = await Promise.all(builds.map(() => startCluster()));
  try {
    const measures = [];
    for (const [index, binary] of builds.entries()) measures.push(await install(hubs[index], binary, clusters));
    return await compare(options.runs, measures);
  } finally {
    await Promise.all(hubs.map((hub) => hub.stop()));
  }
}

/**
 * Every FleetCluster is a namespace of the hub's own server. Every registration puts one ConfigMap in each. Gives a
 * function that changes them all once. The first change is a little cheaper than the rest, since there is no content
 * older than the last good one for it to delete.
 */
async function install(cluster: TestCluster, binary: string, clusters: number) {
  // One build's periodic check must not fall into the other's run.
  const args = ['--quiet-period=0', '--resync-period=24h', '--log-level=info'];
  // The tests' proxy would take a good share of the cores.
  const env = { KUBERNETES_SERVICE_PORT: cluster.access.server.port };
  const operator = await startOperator(cluster, { controllers: ['fleet'], args, env, binary });
  const hub = hubOn(cluster, operator.namespace);
  await hub.apply(
    secret('kubeconfig', { value: kubeconfigOf(cluster) }, {}),
    secret('variables', { VERSION: '1' }),
    ...range(REGISTRATIONS).map((each) => manifests(`r${each}`, configMap(`r${each}`, { v: '${VERSION}' }, '${NS}'))),
    ...range(clusters).flatMap((each) => [
      namespaceOf(`c${each}`),
      fleetCluster(`c${each}`, { kubeconfigSecret: { name: 'kubeconfig' }, variables: { NS: `c${each}` } }),
    ]),
  );
  await operator.idle();

  const pairs = REGISTRATIONS * clusters;
  let version = 0;
  // The registrations come first, since knockon would pay for each look at its metrics.
  const isDelivered = async () =>
    (await cluster.client.list(fleetRegistrations.resource)).every(
      ({ status }) => status.clusters?.current === clusters,
    ) && (await operator.metric('knockon_deliveries_total', { result: 'success' })) >= version * pairs;
  const fanOut = async (change: () => Promise<unknown>) => {
    version++;
    const before = { requests: await requestsTo(cluster), cpu: usageOf(operator.process.pid).cpu };
    const startedAt = performance.now();
    await change();
    await until(isDelivered, { timeout: 900_000, interval: 500 });
    const seconds = (performance.now() - startedAt) / 1000;
    await operator.idle();
    const { cpu, peakMegabytes } = usageOf(operator.process.pid);
    const requests = ((await requestsTo(cluster)) - before.requests) / pairs;
    return { change: seconds, cpu: (cpu - before.cpu) / 1000, megabytes: peakMegabytes, requests };
  };
  const specOf = (name) => ({ manifests: [{ configMap: name }], configSecret: { name: 'variables' } });
  const first = await fanOut(() =>
    hub.apply(...range(REGISTRATIONS).map((each) => registration(`r${each}`, specOf(`r${each}`)))),
  );
  return async () => ({
    ...(await fanOut(() => hub.apply(secret('variables', { VERSION: String(version) })))),
    install: first.change,
  });
}

/** By the server's own count, on the kinds that a change touches. That leaves out probes, the Lease and our polls. */
async function requestsTo(cluster: TestCluster): Promise<number> {
  const lines = (await cluster.kubectl('get', '--raw', '/metrics')).match(/^apiserver_request_total\{.*/gm);
  return lines
    .filter((line) => /resource="(fleetinstallations|secrets|configmaps|events|\w+sets|deployments)"/.test(line))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}
