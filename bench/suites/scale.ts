import { secrets } from '../../src/kube/resources.ts';
import { secret, uses } from '../../test/support/workloads.ts';
import { buildsOf, compare, type Options } from '../compare.ts';
import { median, report } from '../report.ts';
import { range, startRig } from '../rig.ts';

const SHARED = { namespace: 'team-0', name: 'shared' };
const sharing = range(1000).map((index) => 100_000 + 100 * index);
/**
 * These are in the namespace that start-up comes to last, and they alone keep their records from run to run. Each
 * build changes one of its own, since an older build may not read the record that a newer one writes.
 */
const LAST = [999, 899];

/**
 * 1,000 workloads, then 10,000 beside 40,000 small unreferenced Secrets. The last 1,000 of them share one Secret.
 * With `--only 50000`, this build then also runs once on that many.
 */
export async function run(options: Options): Promise<void> {
  const rig = await startRig();
  const compareBy = (measure) =>
    compare(
      options.runs,
      buildsOf(options).map((binary, build) => () => measure(rig, binary, LAST[build])),
    );
  try {
    await rig.addWorkloads(range(1000));
    await rig.watchTemplates();
    const small = await compareBy(measureSmall);

    await rig.cluster.client.create(secrets, secret(SHARED.name, { token: 'old' }, SHARED));
    await rig.addWorkloads(range(8000, 1000));
    await rig.addWorkloads(sharing, (name) => ({
      container: { envFrom: [...uses.all(name).container.envFrom, { secretRef: { name: SHARED.name } }] },
    }));
    await rig.addUnreferencedSecrets(40_000, 64);
    const large = await compareBy(measureLarge);

    report([
      large.row('megabytes', 'Peak resident memory at 10,000 (MB)', 170),
      small.row('latency', 'Median latency at 1,000 (ms)'),
      large.row('latency', 'Median latency at 10,000 (ms)'),
      small.row('cpu', 'CPU per change at 1,000 (ms)'),
      large.row('cpu', 'CPU per change at 10,000 (ms)', 1.2 * small.ours.cpu),
      large.row('requests', 'API requests per change at 10,000', small.ours.requests),
      large.row('leaseGap', 'Longest gap between Lease renewals (s)', 10),
      large.row('fetches', 'Fetches of a changed Secret with 1,000 dependents', 1),
      large.row('duringStart', 'Latency of a change during start-up (ms)'),
      large.row('reconciledByThen', 'Reconciles, of 10,000 due, that ran before it was delivered', 2000),
    ]);
    if (options.only === '50000') await reportLargest(rig);
  } finally {
    await rig.stop();
  }
}

async function reportLargest(rig) {
  await rig.addWorkloads(range(40_000, 200_000));
  const [leasesBefore, startedAt] = [rig.requests({ leases: true }).length, performance.now()];
  await rig.startOperator();
  await rig.untilLeading();
  const untilLeading = (performance.now() - startedAt) / 1000;
  await rig.calm();
  const untilRecorded = (performance.now() - startedAt) / 1000;
  const { latency, cpu } = await costOfChanges(rig);
  report([
    ['From the start until it leads, at 50,000 (s)', untilLeading],
    ['… until the 40,000 new ones have a record (s)', untilRecorded],
    ['Peak resident memory (MB)', rig.usage().peakMegabytes],
    ['Median latency (ms)', latency],
    ['CPU per change (ms)', cpu],
    ['Longest gap between Lease renewals (s)', longestLeaseGap(rig, leasesBefore), 10],
  ]);
}

function longestLeaseGap(rig, skipped: number): number {
  const renewals = rig
    .requests({ leases: true })
    .slice(skipped)
    .filter(({ verb }) => verb === 'patch')
    .map(({ stageTimestamp }) => Date.parse(stageTimestamp));
  return Math.max(...renewals.slice(1).map((time, index) => time - renewals[index])) / 1000;
}

async function measureSmall(rig, binary: string) {
  await rig.removeRecords(range(1000));
  await rig.startOperator({ binary });
  await rig.calm();
  const figures = await costOfChanges(rig);
  await rig.stopOperator();
  return figures;
}

async function measureLarge(rig, binary: string, last: number) {
  await rig.removeRecords([...range(9000), ...sharing].filter((index) => !LAST.includes(index)));
  const leasesBefore = rig.requests({ leases: true }).length;
  await rig.startOperator({ binary });
  await rig.untilLeading();
  const [duringStart] = await rig.timeSingles([last], false);
  const reconciledByThen = await rig.metric('knockon_passes_total{kind="Deployment",result="success"}');
  await rig.calm();
  const cost = await costOfChanges(rig);

  const before = rig.requests().length;
  const rolled = Promise.all(sharing.map(rig.rolled));
  await rig.cluster.client.patch(secrets, SHARED, { stringData: { token: String(Date.now()) } });
  await rig.inTime(rolled);
  await rig.calm();
  const fetches = rig
    .requests()
    .slice(before)
    .filter(({ verb, objectRef }) => verb === 'get' && objectRef?.name === SHARED.name).length;
  const leaseGap = longestLeaseGap(rig, leasesBefore);
  const megabytes = rig.usage().peakMegabytes;
  await rig.stopOperator();
  return { ...cost, megabytes, leaseGap, fetches, duringStart, reconciledByThen };
}

async function costOfChanges(rig) {
  const [warmUp, measured] = [range(100), range(200, 100)];
  await rig.timeSingles(warmUp, false);
  await rig.calm();
  const before = { cpu: rig.usage().cpu, requests: rig.requests().length };
  const latency = median(await rig.timeSingles(measured, false));
  await rig.calm();
  return {
    latency,
    cpu: (rig.usage().cpu - before.cpu) / measured.length,
    requests: (rig.requests().length - before.requests) / measured.length,
  };
}
