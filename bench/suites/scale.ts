import { secrets } from '../../src/kube/resources.ts';
import { secret, uses } from '../../test/support/workloads.ts';
import { median, report } from '../report.ts';
import { range, startRig } from '../rig.ts';

/** 1,000 workloads, then 10,000 beside 40,000 small unreferenced Secrets. The last 1,000 of them share one Secret. */
export async function run(): Promise<void> {
  const rig = await startRig();
  const costOfChanges = async (indexes: number[]) => {
    await rig.timeSingles(indexes.slice(0, 100), false);
    await rig.calm();
    const before = { cpu: rig.usage().cpu, requests: rig.requests().length };
    const latency = median(await rig.timeSingles(indexes.slice(100), false));
    await rig.calm();
    const count = indexes.length - 100;
    return {
      latency,
      cpu: (rig.usage().cpu - before.cpu) / count,
      requests: (rig.requests().length - before.requests) / count,
    };
  };
  try {
    await rig.addWorkloads(range(1000));
    await rig.watchTemplates();
    await rig.startOperator();
    await rig.calm();
    const small = await costOfChanges(range(300));
    await rig.stopOperator();

    const shared = { namespace: 'team-0', name: 'shared' };
    const sharing = range(1000).map((index) => 100_000 + 100 * index);
    await rig.cluster.client.create(secrets, secret(shared.name, { token: 'old' }, shared));
    await rig.addWorkloads(range(8000, 1000));
    await rig.addWorkloads(sharing, (name) => ({
      container: { envFrom: [...uses.all(name).container.envFrom, { secretRef: { name: shared.name } }] },
    }));
    await rig.addUnreferencedSecrets(40_000, 64);

    // This workload is in the namespace that start-up comes to last, and 9,000 others still need their first record.
    const leasesBefore = rig.requests({ leases: true }).length;
    await rig.startOperator();
    await rig.untilLeading();
    const [duringStart] = await rig.timeSingles([999], false);
    const adoptedByThen = await rig.metric('knockon_passes_total{kind="Deployment",result="success"}');
    await rig.calm();
    const large = await costOfChanges(range(300, 300));

    const before = rig.requests().length;
    const rolled = Promise.all(sharing.map(rig.rolled));
    await rig.cluster.client.patch(secrets, shared, { stringData: { token: 'new' } });
    await rig.inTime(rolled);
    await rig.calm();
    const fetches = rig
      .requests()
      .slice(before)
      .filter(({ verb, objectRef }) => verb === 'get' && objectRef?.name === shared.name);
    const renewals = rig
      .requests({ leases: true })
      .slice(leasesBefore)
      .filter(({ verb }) => verb === 'patch')
      .map(({ stageTimestamp }) => Date.parse(stageTimestamp));

    report([
      ['Peak resident memory at 10,000 (MB)', rig.usage().peakMegabytes, 180],
      ['Median latency at 1,000 (ms)', small.latency],
      ['Median latency at 10,000 (ms)', large.latency],
      ['CPU per change at 1,000 (ms)', small.cpu],
      ['CPU per change at 10,000 (ms)', large.cpu],
      ['API requests per change at 10,000', large.requests, small.requests],
      [
        'Longest gap between Lease renewals (s)',
        Math.max(...renewals.slice(1).map((time, index) => time - renewals[index])) / 1000,
        10,
      ],
      ['Fetches of a changed Secret with 1,000 dependents', fetches.length, 1],
      ['Latency of a change during start-up (ms)', duringStart],
      ['Passes, of 10,000 due, that ran before it was delivered', adoptedByThen, 2000],
    ]);
  } finally {
    await rig.stop();
  }
}
