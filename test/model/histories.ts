// Random histories of what users, and bad luck, do to a workload.
import fc from 'fast-check';
import type { Action } from './actions.ts';
import { RELOAD_URL, SOURCES } from './app.ts';
import type { Setup } from './simulation.ts';

export interface History {
  setup: Setup;
  actions: Action[];
}

/** Opens on a Saturday, and histories are played on a Monday. */
export const CLOSED_WINDOW = '0 2 * * SAT 3h';

/** The first choice is what a failing history shrinks to. One that is given twice is twice as likely. */
const oneOf = fc.constantFrom;
const action = (name: Action['do'], details = {}) =>
  fc.record({ do: fc.constant(name), ...details }, { noNullPrototype: true });

const key = oneOf(
  'files.one',
  'files.one',
  'files.one',
  'files.two',
  'env.one',
  'env.one',
  'env.two',
  'secret.one',
  'secret.one',
  'secret.two',
);
/** With few values, reverts are common. */
const value = oneOf('a', 'a', 'a', 'b', 'b', 'b', 'c', 'bad', 'bad', 'bad', 'unready');
const on = fc.boolean();
const pod = fc.nat(2);

const mode = oneOf(
  'restart',
  'restart',
  'restart',
  'restart',
  'evict',
  'evict',
  RELOAD_URL,
  'refresh',
  'signal:SIGHUP',
  'notify',
);
const safety = oneOf(
  { pin: undefined, 'on-failure': undefined },
  { pin: undefined, 'on-failure': undefined },
  { pin: 'configmaps', 'on-failure': undefined },
  { pin: undefined, 'on-failure': 'rollback' },
  { pin: 'configmaps', 'on-failure': 'rollback' },
  { pin: undefined, 'on-failure': 'rollback' },
  { pin: undefined, 'on-failure': 'rollback' },
  { pin: 'configmaps,secrets', 'on-failure': 'rollback' },
);
const policyEdit = fc.oneof(
  mode.map((each) => ({ 'on-change': each })),
  safety,
  oneOf(undefined, 'configmap/files:two', 'configmap/env').map((ignore) => ({ ignore })),
  oneOf(undefined, CLOSED_WINDOW).map((window) => ({ window })),
);

type Weighted = [weight: number, action: fc.Arbitrary<object>];

const ON_ANY_KIND: Weighted[] = [
  [30, action('edit', { key, value })],
  [1, action('deleteSource', { source: oneOf(...SOURCES) })],
  [3, action('pause', { on })],
  [1, action('refuseWrites', { on })],
  [2, action('kill')],
  [3, action('killAfterWrites', { writes: fc.integer({ min: 1, max: 4 }) })],
  [2, action('down', { on })],
];

const ON_LONG_RUNNING_KINDS: Weighted[] = [
  [6, action('deletePod', { pod })],
  [2, action('restartContainer', { pod })],
  [2, action('flaky', { how: oneOf('none', 'exitsOnce', 'sidecarExitsOnce', 'sidecarCrashes', 'slowPull') })],
  [2, action('scale', { replicas: fc.nat(3) })],
  [2, action('newImage')],
  [1, action('newImage', { key, value })],
  [1, action('newImage', { next: fc.constant(true), key: fc.constant('files.one'), value: fc.constant('next') })],
  [1, action('edit', { key: fc.constant('files.one'), value: fc.constant('next') })],
  [1, action('newEnvVar', { key, value })],
  [2, action('checksum', { key, value })],
  [2, action('rename', { value })],
  [5, action('undo')],
  [1, action('restore')],
  [4, action('policy', { set: policyEdit })],
  [2, action('holdRollout', { on })],
  [2, action('quota', { room: oneOf(undefined, 0, 1, 2) })],
  [2, action('missWebhook', { on })],
  [1, action('refuseRestarts', { on })],
  [3, action('request', { verb: oneOf('deliver', 'deliver', 'rollback') })],
];

/** With `undefined`, things settle, and what knockon says is checked. */
const then = oneOf(undefined, undefined, 0, 300, 1100, 1100, 2500, 4000, 12_000, 40_000, 40_000);

function actionsFrom(choices: Weighted[]) {
  const any = fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));
  return fc.array(
    fc.tuple(any, then).map(([what, wait]) => ({ ...what, then: wait })),
    { minLength: 1, maxLength: 10, size: 'max' },
  );
}

const surroundings = {
  clockSkew: oneOf(0, 0, 0, 45_000, -45_000),
  watchLag: oneOf(2, 2, 150),
  age: oneOf(150_000, 150_000, 5000),
  optsInLate: oneOf(false, false, false, true),
};

const policy = fc
  .tuple(mode, safety, oneOf(undefined, undefined, undefined, '20s'), oneOf(...Array(7).fill(undefined), CLOSED_WINDOW))
  .map(([onChange, pinning, soak, window]) => ({
    'on-change': onChange,
    ...pinning,
    soak,
    window,
  }));

const setting = (each: string, details: object) => ({ do: each, ...details, then: 0 });
const editing = (to: string, wait?: number) => ({ do: 'edit', key: 'files.one', value: to, then: wait });

/** Half of the histories begin in a state that chance alone would seldom reach. */
const opening = fc.oneof(
  fc.constant([]),
  oneOf(
    [editing('bad', 40_000)],
    [editing('bad', 40_000)],
    [editing('unready')],
    [editing('next', 40_000)],
    [editing('b'), { do: 'undo', then: 40_000 }],
    [editing('bad', 40_000), { do: 'undo', then: 40_000 }],
    [setting('flaky', { how: 'exitsOnce' }), editing('b', 40_000)],
    [setting('flaky', { how: 'sidecarCrashes' }), editing('b', 40_000)],
    [setting('holdRollout', { on: true }), { do: 'newImage', then: 12_000 }],
    [setting('policy', { set: { window: CLOSED_WINDOW } }), { do: 'wait', then: 40_000 }, editing('b', 40_000)],
    [setting('scale', { replicas: 0 }), editing('unready')],
    [setting('quota', { room: 1 })],
  ),
);

const ofLongRunning = fc.record({
  setup: fc.record({
    kind: oneOf(
      'Deployment',
      'Deployment',
      'Deployment',
      'Deployment',
      'Recreate',
      'StatefulSet',
      'StatefulSet',
      'OnDelete',
    ),
    replicas: oneOf(2, 1, 3),
    revisionHistoryLimit: oneOf(10, 10, 1),
    policy,
    others: oneOf([], [], [], [], [], [{ name: 'api' }]),
    ...surroundings,
  }),
  actions: fc.tuple(opening, actionsFrom([...ON_ANY_KIND, ...ON_LONG_RUNNING_KINDS])).map((parts) => parts.flat()),
});

const ofJob = fc.record({
  setup: fc.record({ kind: fc.constant('Job'), ...surroundings }),
  actions: actionsFrom(ON_ANY_KIND),
});

export const histories = fc.oneof(
  { weight: 15, arbitrary: ofLongRunning },
  { weight: 1, arbitrary: ofJob },
) as fc.Arbitrary<History>;
