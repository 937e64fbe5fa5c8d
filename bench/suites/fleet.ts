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
import { startCluster } from '../../test/support/cluster.ts';
import { startOperator } from '../../test/support/operator.ts';
import { until } from '../../test/support/wait.ts';
import { range } from '../rig.ts';
import { usageOf } from '../usage.ts';

const REGISTRATIONS = 20;
const FLEET_SIZES = [20, 200];

/** Every FleetCluster is a namespace of the hub's own server. Every registration puts one ConfigMap in each. */
async function measure(clusters: number) {
  const cluster = await startCluster();
  try {
    const operator = await startOperator(cluster, { controllers: ['fleet'], args: ['--quiet-period=0'] });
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

    const allCurrent = async () => {
      const all = await cluster.client.list(fleetRegistrations.resource);
      return all.every(({ status }) => status.clusters?.current === clusters);
    };
    const fanOut = async (round: number, change: () => Promise<unknown>) => {
      const startedAt = performance.now();
      await change();
      await until(
        async () => {
          operator.proxy.requests.length = 0;
          const delivered = await operator.metric('knockon_deliveries_total', { result: 'success' });
          return delivered >= round * REGISTRATIONS * clusters && allCurrent();
        },
        { timeout: 900_000, interval: 250 },
      );
      return (performance.now() - startedAt) / 1000;
    };
    const specOf = (name) => ({ manifests: [{ configMap: name }], configSecret: { name: 'variables' } });
    const install = await fanOut(1, () =>
      hub.apply(...range(REGISTRATIONS).map((each) => registration(`r${each}`, specOf(`r${each}`)))),
    );
    const change = await fanOut(2, () => hub.apply(secret('variables', { VERSION: '2' })));
    const { cpu, peakMegabytes: peak } = usageOf(operator.process.pid);
    return { pairs: REGISTRATIONS * clusters, install, change, cpu: cpu / 1000, peak };
  } finally {
    await cluster.stop();
  }
}

export async function run(): Promise<void> {
  const small = await measure(FLEET_SIZES[0]);
  const large = await measure(FLEET_SIZES[1]);
  const limit = large.pairs / small.pairs;
  const rows = {
    install: 'First install (s)',
    change: 'One change to all (s)',
    cpu: "knockon's CPU (s)",
    peak: 'Peak memory (MB)',
  };
  const sizes = FLEET_SIZES.map((clusters) => `${REGISTRATIONS} × ${clusters}`).join(' | ');
  console.log(`| Registrations × clusters | ${sizes} | Growth | Target: at most ${limit}× |\n|---|---|---|---|---|`);
  for (const [field, label] of Object.entries(rows)) {
    const growth = large[field] / small[field];
    const figures = [small[field], large[field]].map((figure) => figure.toFixed(1)).join(' | ');
    console.log(`| ${label} | ${figures} | ${growth.toFixed(1)}× | ${growth <= limit ? 'met' : 'MISSED'} |`);
  }
}
