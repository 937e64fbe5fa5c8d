// Stages, checks, alerts and requests, each with its right outcome.
import { config, edit, example, expectOutcome, PIN, ROLLBACK } from './example.ts';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { RELOAD_URL, type WorkloadOptions } from './app.ts';
import { CLOSED_WINDOW } from './histories.ts';
import { Simulation } from './simulation.ts';

const SIX = {
  name: 'admin',
  kind: 'Recreate',
  others: [
    { name: 'db', kind: 'StatefulSet', replicas: 1 },
    ...['shop', 'web', 'worker', 'zone'].map((name) => ({ name })),
  ],
} as const;

const disturbed = ({ workloads }: Simulation) =>
  workloads.filter((each) => each.disturbances.length > 0).map(({ name }) => name);
const verdicts = ({ workloads }: Simulation) => [...new Set(workloads.map(({ verdict }) => verdict))].sort();
const named = ({ workloads }: Simulation, name: string) => workloads.find((each) => each.name === name);
const deliver = (to?: string, then?: number) => ({ do: 'request', verb: 'deliver', to, then }) as const;
const rollback = { do: 'request', verb: 'rollback' } as const;

/** The workloads in the order in which they were first disturbed. Those within 5 s of each other are one stage. */
function stagesIn({ workloads }: Simulation): string[][] {
  const starts = workloads.flatMap(({ name, disturbances: [first] }) => (first ? { name, at: first.at } : []));
  const stages = [];
  starts.sort((a, b) => a.at - b.at);
  for (const [index, { name, at }] of starts.entries())
    if (index > 0 && at - starts[index - 1].at < 5000) stages.at(-1).push(name);
    else stages.push([name]);
  return stages.map((names) => names.sort());
}

describe('stages', () => {
  example('a good change reaches six workloads within a minute, the fragile ones last', SIX, async (sim) => {
    await sim.play(config('b', 5000));
    expect(named(sim, 'db').status.message).toContain('stage 3, after deployment/shop');
    await sim.play({ do: 'wait', then: 55_000 });
    expect(stagesIn(sim)).toEqual([['shop'], ['admin', 'web', 'worker', 'zone'], ['db']]);
    expect(verdicts(sim)).toEqual(['Current']);
  });

  for (const value of ['bad', 'unready'])
    example(`${value} content reaches one, and its fix reaches all`, SIX, async (sim) => {
      await sim.play(config(value));
      expect([disturbed(sim), verdicts(sim)]).toEqual([
        ['shop'],
        ['Stale RolloutFailed', 'Waiting OtherRolloutFailed'],
      ]);
      expect(named(sim, 'db').status.message).toContain(
        'restarted containers and new pods get the change all the same',
      );
      await sim.play(edit('files.two', 'b'));
      expect(disturbed(sim)).toEqual(['shop']);
      await sim.play(config('c'));
      expect(verdicts(sim)).toEqual(['Current']);
    });

  example('a revert of bad content restarts none of those that were held', SIX, async (sim) => {
    await sim.play(config('bad'), config('a'));
    expect([disturbed(sim), verdicts(sim)]).toEqual([['shop'], ['Current']]);
  });

  example(
    'an undo of the first stage holds the rest, until the source is resumed',
    { name: 'shop', policy: PIN, others: [{ name: 'web' }] },
    async (sim) => {
      await sim.play(config('b', 6000), { do: 'undo', to: 'shop' });
      expect(disturbed(sim)).toEqual(['shop']);
      await sim.play({ do: 'resume', source: 'files' });
      expect(verdicts(sim)).toEqual(['Current', 'Stale TakenBack']);
    },
  );

  example('a Secret, and an urgent ConfigMap, go to all at once', SIX, async (sim) => {
    await sim.play(edit('secret.one', 'b'));
    expect(stagesIn(sim)).toHaveLength(1);
    await sim.play({ do: 'urgent', source: 'files', then: 0 }, config('b', 5000));
    expect(sim.workloads.map((each) => each.count('restart'))).toEqual(Array(6).fill(2));
  });

  const soaking = { policy: { soak: '1h' }, others: [{ name: 'worker', policy: PIN }] };
  example(
    'a rotation does not wait for the stage of a ConfigMap, which stays back if it is pinned',
    soaking,
    async (sim) => {
      await sim.play(config('b', 60_000), edit('secret.one', 'new'));
      const worker = named(sim, 'worker');
      expect([worker.verdict, ...worker.holding('secret.one'), ...worker.holding('files.one')]).toEqual([
        'Waiting Stage',
        'new',
        'new',
        'a',
        'a',
      ]);
    },
  );

  const unfit: WorkloadOptions[] = [
    { name: 'a-job', kind: 'Job' },
    { name: 'a-notify', policy: { 'on-change': 'notify' } },
    { name: 'a-window', policy: { window: CLOSED_WINDOW } },
    { name: 'a-zero', replicas: 0 },
    { name: 'a-later', policy: { after: 'deployment/web' } },
  ];
  example(
    'a workload that would show nothing, or that waits, is never the trial',
    { kind: 'Recreate', others: unfit },
    async (sim) => {
      await sim.play(config('b'));
      expect(stagesIn(sim)[0]).toEqual(['web']);
      expect(disturbed(sim).sort()).toEqual(['a-job', 'a-later', 'a-zero', 'web']);
    },
  );

  example(
    'the rest go on after 2 minutes if no pod starts',
    { name: 'api', others: [{ name: 'web' }] },
    async (sim) => {
      await sim.play({ do: 'flaky', how: 'neverPulls', then: 0 }, config('b', 110_000));
      expect(disturbed(sim)).toEqual(['api']);
      await sim.play({ do: 'wait', then: 20_000 });
      expect(disturbed(sim)).toEqual(['api', 'web']);
      expect(sim.cluster.store.list('events').map(({ reason }) => reason)).toContain('StageSkipped');
    },
  );

  /** The first workload is the trial, and the others would lose all their pods. */
  const three = (options = {}) => ({
    name: 'a',
    ...options,
    others: ['b', 'c'].map((name) => ({ ...options, name, kind: 'Recreate' as const })),
  });
  const whileUnready = config('unready', 20_000);
  const slips = {
    'a retry': [three(), config('bad'), deliver('a')],
    'a retry after a rollback': [three({ policy: ROLLBACK }), config('bad'), deliver('a')],
    'an edit to on-change': [
      three({ policy: { 'on-change': 'evict' } }),
      config('bad'),
      { do: 'policy', set: { 'on-change': 'restart' } },
    ],
    'more edits': [
      three({ kind: 'StatefulSet' }),
      whileUnready,
      edit('files.two', 'b', 20_000),
      edit('files.two', 'c'),
    ],
    'a rotation': [three({ policy: ROLLBACK }), config('bad', 6000), edit('secret.one', 'new')],
  };
  for (const [what, [setup, ...actions]] of Object.entries(slips))
    example(`${what} on a first stage that fails spreads nothing`, setup, async (sim) => {
      await sim.play(...actions);
      const others = sim.cluster.kubelet.pods.filter(({ workload }) => workload !== 'a');
      expect([...new Set(others.map(({ holds }) => holds?.['files.one'] ?? 'a'))]).toEqual(['a']);
    });

  example('a trial that is scaled away is replaced by one workload, not by four', three(), async (sim) => {
    await sim.play(whileUnready, { do: 'scale', replicas: 0 });
    expect(disturbed(sim)).toEqual(['a', 'b']);
  });

  const silent = { name: 'a', policy: { 'on-change': 'refresh' }, others: [{ name: 'b' }, { name: 'c' }] };
  example('an app that refuses in silence is not the trial', silent, async (sim) => {
    await sim.play(config('bad'));
    expect(stagesIn(sim)).toEqual([['b']]);
  });

  const refreshed = { 'on-change': 'refresh' };
  example(
    'a reload is tried for 10 s too',
    { name: 'a', policy: refreshed, others: [{ name: 'b', policy: refreshed }] },
    async (sim) => {
      await sim.play(config('b'));
      const [first, second] = sim.workloads.map(({ record }) => JSON.parse(record).delivery.startedAt);
      expect(second - first).toBeGreaterThan(10_000);
    },
  );

  const dependent = fc.record({
    kind: fc.constantFrom('Deployment', 'Recreate', 'StatefulSet'),
    replicas: fc.integer({ min: 1, max: 2 }),
    policy: fc.constantFrom(
      {},
      ROLLBACK,
      { 'on-change': 'evict' },
      { 'on-change': RELOAD_URL },
      { soak: '30s' },
      { after: 'deployment/w0' },
    ),
  });
  const worlds = fc.record({
    dependents: fc.array(dependent, { minLength: 2, maxLength: 6 }),
    writes: fc.integer({ min: 1, max: 8 }),
    watchLag: fc.constantFrom(2, 150),
  });
  test.for(fc.sample(worlds, { seed: 1, numRuns: Number(process.env.KNOCKON_WORLDS ?? 4) }))(
    'bad content reaches one workload and good content all, though knockon is killed: world %#',
    async ({ dependents, writes, watchLag }) => {
      const [first, ...others] = dependents.map((each, index) => ({ ...each, name: `w${index}` }));
      const sim = await Simulation.start({ ...first, others, watchLag });
      await sim.play({ do: 'killAfterWrites', writes, then: 0 }, config('bad'));
      expect(disturbed(sim), sim.describe()).toHaveLength(1);
      await sim.play({ do: 'killAfterWrites', writes, then: 0 }, config('b'));
      expect(verdicts(sim), sim.describe()).toEqual(['Current']);
      sim.assertNoBreach();
    },
  );
});

describe('a check', () => {
  const checked = { ...PIN, 'on-change': 'signal:SIGHUP', check: 'app -t' };
  const jobsIn = ({ cluster }: Simulation) => cluster.store.list('jobs');

  example(
    'that fails keeps the content from every pod, and lets a renewal through',
    { policy: checked },
    async (sim) => {
      await sim.play(config('bad'), { do: 'kill' }, { do: 'deletePod' });
      expectOutcome(sim, 'Stale CheckFailed', ['a', 'a']);
      expect([sim.web.disturbances, jobsIn(sim).length]).toEqual([[], 2]);
      expect(sim.web.status.message).toMatch(/kubectl logs -n \S+ job\/web-check-/);
      await sim.play(edit('secret.one', 'renewed'));
      expectOutcome(sim, 'Stale CheckFailed', ['a', 'a']);
      expect(sim.web.holding('secret.one')).toEqual(['renewed', 'renewed']);
      await sim.play(config('b'));
      expectOutcome(sim, 'Current', ['b', 'b']);
    },
  );

  const both = { check: 'app -t', pin: 'configmaps,secrets' };
  example('that fails does not hold a pinned Secret that changes later', { policy: both }, async (sim) => {
    await sim.play(config('bad'), edit('secret.one', 'renewed'));
    expectOutcome(sim, 'Stale CheckFailed', ['a', 'a']);
    expect(sim.web.holding('secret.one')).toEqual(['renewed', 'renewed']);
  });

  example(
    'that fails holds the other dependents',
    { policy: { check: 'app -t' }, others: [{ name: 'api' }] },
    async (sim) => {
      await sim.play(config('bad'));
      expect([disturbed(sim), verdicts(sim)]).toEqual([[], ['Stale CheckFailed', 'Waiting OtherRolloutFailed']]);
      await sim.play(config('b'));
      expect(verdicts(sim)).toEqual(['Current']);
    },
  );

  example(
    'that fails goes on holding the others when a key that it does not read changes',
    { policy: { check: 'app -t' }, others: [{ name: 'api' }] },
    async (sim) => {
      await sim.play(edit('env.one', 'bad'), edit('env.two', 'b'));
      expect([disturbed(sim), verdicts(sim)]).toEqual([[], ['Stale CheckFailed', 'Waiting OtherRolloutFailed']]);
      await sim.play(edit('env.one', 'b'));
      expect(verdicts(sim)).toEqual(['Current']);
    },
  );

  for (const check of ['missing', 'false'])
    example(
      `like "${check}" is Blocked, blames no config, and can be passed`,
      { policy: { ...PIN, check }, others: [{ name: 'api' }] },
      async (sim) => {
        await sim.play(config('b'));
        expect(verdicts(sim)).toEqual(['Blocked CheckCannotRun', 'Current']);
        await sim.play(deliver());
        expectOutcome(sim, 'Current', ['b', 'b']);
      },
    );

  example('still runs for a request', { policy: { ...PIN, check: 'app -t', 'on-change': 'notify' } }, async (sim) => {
    await sim.play(config('bad'), deliver(undefined, 60_000));
    expectOutcome(sim, 'Stale CheckFailed', ['a', 'a']);
  });
});

describe('an alert', () => {
  const watched = { ...ROLLBACK, 'fail-on-alerts': 'Errors', soak: '2m' };
  for (const mode of ['restart', RELOAD_URL])
    example(
      `takes back a change that does not crash, with ${mode}`,
      { policy: { ...watched, 'on-change': mode } },
      async (sim) => {
        expect(sim.cluster.prometheus.polls).toBe(0);
        await sim.play(config('errors'));
        expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
        expect(sim.web.status.message).toContain('Alert Errors began to fire');
        const { polls } = sim.cluster.prometheus;
        await sim.play({ do: 'wait' });
        expect(sim.cluster.prometheus.polls).toBe(polls);
      },
    );

  example(
    'stands while the pods are ready, and holds the next stage',
    { name: 'api', policy: { 'fail-on-alerts': 'Errors' }, others: [{ name: 'web' }] },
    async (sim) => {
      await sim.play(config('errors'));
      expect(verdicts(sim)).toEqual(['Stale AlertFired', 'Waiting OtherRolloutFailed']);
      await sim.play(config('b'), { do: 'wait' });
      expect(verdicts(sim)).toEqual(['Current']);
    },
  );

  example('that cannot be known keeps the soak from passing', { policy: watched }, async (sim) => {
    sim.cluster.prometheus.isDown = true;
    await sim.play(config('b'));
    expectOutcome(sim, 'Stale AlertsUnknown', ['b', 'b']);
    sim.cluster.prometheus.isDown = false;
    await sim.play({ do: 'policy', set: { 'fail-on-alerts': 'Erors' } });
    expect(sim.web.status.message).toContain('no alert named Erors');
    await sim.play({ do: 'policy', set: { 'fail-on-alerts': 'Errors' } });
    expectOutcome(sim, 'Current', ['b', 'b']);
  });
});

describe('a request', () => {
  example('to deliver passes a window, once', { policy: { ...PIN, window: CLOSED_WINDOW } }, async (sim) => {
    await sim.play(config('b'), deliver(undefined, 30_000));
    expectOutcome(sim, 'Current', ['b', 'b']);
    await sim.play(config('c'));
    expectOutcome(sim, 'Waiting Window', ['b', 'b']);
  });

  example('to deliver passes a hold', SIX, async (sim) => {
    await sim.play(config('bad'), deliver('zone'));
    expect(disturbed(sim)).toEqual(['shop', 'zone']);
  });

  example('to deliver approves a change for notify', { policy: { ...PIN, 'on-change': 'notify' } }, async (sim) => {
    await sim.play(config('b'), { do: 'deletePod' });
    expectOutcome(sim, 'Stale Notify', ['a', 'a']);
    await sim.play(deliver());
    expectOutcome(sim, 'Current', ['b', 'b']);
  });

  example('for an earlier version delivers nothing', { policy: { ...PIN, 'on-change': 'notify' } }, async (sim) => {
    await sim.play(config('b'), { do: 'down', on: true, then: 0 }, config('c', 0), deliver(undefined, 0), {
      do: 'down',
      on: false,
    });
    expectOutcome(sim, 'Stale Notify', ['a', 'a']);
  });

  example('waits for a pause, and expires', { policy: PIN }, async (sim) => {
    await sim.play({ do: 'pause', on: true, then: 0 }, config('b'), deliver(), { do: 'wait' });
    expectOutcome(sim, 'Waiting Paused', ['a', 'a']);
    expect(JSON.parse(sim.web.record).answers.deliver.refusal).toMatch(/paused|expired/);
  });

  for (const mode of ['restart', 'evict', RELOAD_URL])
    example(
      `takes a change back, and another brings it again, with ${mode}`,
      { policy: { ...PIN, 'on-change': mode } },
      async (sim) => {
        await sim.play(config('b'), config('c'), rollback);
        expectOutcome(sim, 'Stale RolledBack', ['b', 'b']);
        await sim.play({ do: 'deletePod' }, rollback);
        expectOutcome(sim, 'Stale RolledBack', ['b', 'b']);
        await sim.play(deliver());
        expectOutcome(sim, 'Current', ['c', 'c']);
        expect(JSON.parse(sim.web.record).past.map(({ requests }) => requests)).toEqual([undefined, ['rollback']]);
      },
    );

  example('to roll back skips a version that failed', { policy: PIN }, async (sim) => {
    await sim.play(config('bad'), config('c'), rollback);
    expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
  });

  example('to roll back a Helm release restarts, and evicts nothing', { policy: PIN, replicas: 1 }, async (sim) => {
    await sim.play({ do: 'checksum', key: 'files.one', value: 'b' }, rollback);
    expectOutcome(sim, 'Stale RolledBack', ['a']);
    expect(sim.web.count('evict')).toBe(0);
  });

  example('to roll back is refused for content that never ran with this image', { policy: PIN }, async (sim) => {
    await sim.play({ do: 'newImage', next: true, key: 'files.one', value: 'next' }, rollback);
    expectOutcome(sim, 'Current', ['next', 'next']);
    expect(JSON.parse(sim.web.record).answers.rollback.refusal).toContain('kubectl rollout undo');
  });

  example('to roll back is refused without pinning', {}, async (sim) => {
    await sim.play(config('b'), rollback);
    expectOutcome(sim, 'Current', ['b', 'b']);
    expect(JSON.parse(sim.web.record).answers.rollback.refusal).toContain('not pinned');
  });

  for (const policy of [{}, PIN])
    example(`to deliver repeats what was undone, with ${JSON.stringify(policy)}`, { policy }, async (sim) => {
      await sim.play({ do: 'flaky', how: 'neverPulls', then: 0 }, config('b', 30_000), { do: 'undo' });
      expectOutcome(sim, 'Stale TakenBack', ['a', 'a']);
      await sim.play({ do: 'flaky', how: 'none', then: 0 }, deliver());
      expectOutcome(sim, 'Current', ['b', 'b']);
    });
});
