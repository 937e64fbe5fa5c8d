import { setTimeout as delay } from 'node:timers/promises';
import { buildsOf, compare, type Options } from '../compare.ts';
import { median, report } from '../report.ts';
import { inParallel, range, startRig } from '../rig.ts';

const [all, singles, burst, warmUp, whole] = [
  range(1000),
  range(60, 900),
  range(500),
  range(200, 600),
  range(100, 800),
];

/** 100 namespaces, 1,000 Deployments that each take a 2 KB ConfigMap and a small Secret, and 4,000 unreferenced Secrets of 50 KB. */
export async function run(options: Options): Promise<void> {
  const rig = await startRig();
  try {
    await rig.addWorkloads(all);
    await rig.addUnreferencedSecrets(4000, 50_000);
    await rig.watchTemplates();
    await rig.timeBurst(warmUp, true);
    if (!options.operator) await inParallel(whole, 8, rig.playRollout);
    const operators = options.operator
      ? [{ command: options.operator }]
      : buildsOf(options).map((binary) => ({ binary }));
    const { row, shareOfRelease } = await compare(
      options.runs,
      operators.map((operator) => () => measure(rig, operator)),
    );
    report([
      row('megabytes', 'Peak resident memory (MB)', 128),
      row('rolloutsAtStart', 'Rollouts at first start', 0),
      row('directLatency', 'Median latency, direct (ms)'),
      row('latency', 'Median latency (ms)'),
      row('latencyRatio', 'Median latency ÷ direct', 1.2),
      row('directBurst', 'Burst of 500, direct (ms)'),
      row('burst', 'Burst of 500 (ms)'),
      row('burstRatio', 'Burst ÷ direct', 1.4),
      row('requests', 'API requests per change', 3),
      row('cpu', 'CPU per change (ms)', shareOfRelease(0.5, 'cpu')),
      row('writesAtRest', 'Writes in 15 s at rest', 0),
    ]);
    if (options.operator) return;
    report([
      row('wholeCpu', 'CPU for a whole delivery (ms)', shareOfRelease(0.5, 'wholeCpu')),
      row('wholeRequests', 'API requests for a whole delivery', shareOfRelease(1, 'wholeRequests')),
      row('wholeMegabytes', 'Peak resident memory after those (MB)', 128),
    ]);
  } finally {
    await rig.stop();
  }
}

/** One run: the direct limit, and then an operator from its first start. */
async function measure(rig, operator) {
  await rig.removeRecords(all);
  const directLatency = median(await rig.timeSingles(singles, true));
  const directBurst = await rig.timeBurst(burst, true);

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
  const atRest = rig.requests().slice(after.requests);
  const megabytes = rig.usage().peakMegabytes;
  // Another operator does not say when a rollout has ended.
  const wholeDeliveries = operator.command ? {} : await measureWholeDeliveries(rig);
  await rig.stopOperator();
  return {
    ...wholeDeliveries,
    megabytes,
    rolloutsAtStart,
    directLatency,
    latency,
    latencyRatio: latency / directLatency,
    directBurst,
    burst: burstTime,
    burstRatio: burstTime / directBurst,
    requests: (after.requests - before.requests) / changes,
    cpu: (after.cpu - before.cpu) / changes,
    writesAtRest: atRest.filter(({ verb }) => !['get', 'list'].includes(verb)).length,
  };
}

/** From the change until the workload is Current, with its controller and its kubelet played. */
async function measureWholeDeliveries(rig) {
  const before = { requests: rig.requests().length, cpu: rig.usage().cpu };
  await rig.deliverWhole(whole);
  await rig.calm();
  const { cpu, peakMegabytes } = rig.usage();
  return {
    wholeCpu: (cpu - before.cpu) / whole.length,
    wholeRequests: (rig.requests().length - before.requests) / whole.length,
    wholeMegabytes: peakMegabytes,
  };
}
