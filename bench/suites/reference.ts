import { setTimeout as delay } from 'node:timers/promises';
import { median, report } from '../report.ts';
import { range, startRig } from '../rig.ts';

const [singles, burst, warmUp] = [range(60, 900), range(500), range(200, 600)];

/** 100 namespaces, 1,000 Deployments that each take a 2 KB ConfigMap and a small Secret, and 4,000 unreferenced Secrets of 50 KB. */
export async function run({ operator }: { operator?: string } = {}): Promise<void> {
  const rig = await startRig();
  try {
    await rig.addWorkloads(range(1000));
    await rig.addUnreferencedSecrets(4000, 50_000);
    await rig.watchTemplates();
    await rig.timeBurst(warmUp, true);
    const direct = { latency: median(await rig.timeSingles(singles, true)), burst: await rig.timeBurst(burst, true) };

    const rolloutsBefore = rig.rollouts;
    await rig.startOperator(operator);
    await rig.calm();
    const rolloutsAtStart = rig.rollouts - rolloutsBefore;

    const before = { requests: rig.requests().length, cpu: rig.usage().cpu };
    const latency = median(await rig.timeSingles(singles, false));
    const burstTime = await rig.timeBurst(burst, false);
    await rig.calm();
    const changes = singles.length + burst.length;
    const after = { requests: rig.requests().length, cpu: rig.usage().cpu };
    await delay(15_000);
    const writesAtRest = rig
      .requests()
      .slice(after.requests)
      .filter(({ verb }) => !['get', 'list'].includes(verb));

    report([
      ['Peak resident memory (MB)', rig.usage().peakMegabytes, 110],
      ['Rollouts at first start', rolloutsAtStart, 0],
      ['Median latency, direct (ms)', direct.latency],
      ['Median latency (ms)', latency],
      ['Median latency ÷ direct', latency / direct.latency, 1.6],
      ['Burst of 500, direct (ms)', direct.burst],
      ['Burst of 500 (ms)', burstTime],
      ['Burst ÷ direct', burstTime / direct.burst, 2.5],
      ['API requests per change', (after.requests - before.requests) / changes, 3],
      ['CPU per change (ms)', (after.cpu - before.cpu) / changes],
      ['Writes in 15 s at rest', writesAtRest.length, 0],
    ]);
  } finally {
    await rig.stop();
  }
}
