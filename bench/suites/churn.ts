import { setTimeout as delay } from 'node:timers/promises';
import { configMaps, deployments, secrets } from '../../src/kube/resources.ts';
import { median, report } from '../report.ts';
import { nameOf, range, startRig } from '../rig.ts';

const MINUTES = 20;

/** 1,000 workloads. Each second five get a change, and one is deleted with its sources and replaced under a new name. */
export async function run(): Promise<void> {
  const rig = await startRig();
  try {
    await rig.addWorkloads(range(1000));
    await rig.startOperator();
    await rig.calm();
    const samples = [];
    const startedAt = performance.now();
    for (let oldest = 0; performance.now() - startedAt < MINUTES * 60_000; oldest++) {
      const second = delay(1000);
      for (const offset of range(5)) await rig.change(oldest + 1 + ((oldest * 5 + offset) % 999), false);
      for (const resource of [deployments, configMaps, secrets])
        await rig.cluster.client.delete(resource, nameOf(oldest));
      await rig.addWorkloads([oldest + 1000]);
      if (oldest % 10 === 0)
        samples.push({ minute: (performance.now() - startedAt) / 60_000, megabytes: rig.usage().megabytes });
      await second;
    }
    const between = (from, to) =>
      median(samples.filter(({ minute }) => minute >= from && minute < to).map(({ megabytes }) => megabytes));
    const [early, late] = [between(5, 10), between(MINUTES - 5, MINUTES)];
    report([
      ['Resident memory, minutes 5 to 10 (MB)', early],
      ['Resident memory, minutes 15 to 20 (MB)', late],
      ['Later ÷ earlier', late / early, 1.05],
      ['Sources held, of 2,000 referred to', await rig.metric('knockon_sources_held'), 2000],
    ]);
  } finally {
    await rig.stop();
  }
}
