// Histories in which a failure must not be forgotten.
import { expect, test } from 'vitest';
import { Simulation } from '../../../../test/model/simulation.ts';
import { observed, openDelivery, pod } from '../../../../test/support/observed.ts';
import { afterStep } from '../../../delivery/pod-progress.ts';
import { HOUR } from '../../../kube/clock.ts';
import { judgeDelivery } from './judge.ts';
import { statefulSet } from '../kinds/stateful-set.ts';
import { isOutdatedBy } from './outside-edits.ts';
import { deliveryStateOf, failedSources } from '../../../delivery/workload-state/states.ts';

const bad = { do: 'edit', source: 'files', value: 'bad' };

function after(mode: string, ...actions) {
  const simulation = new Simulation({ mode });
  for (const action of actions) {
    simulation.act(action);
    simulation.pass(action.then ?? 40_000);
  }
  return simulation;
}

test.for([
  [
    'editing on-change',
    'refresh',
    [
      { do: 'deletePod', pod: 0 },
      { do: 'setMode', mode: 'restart' },
    ],
    'PodFailing',
  ],
  ['scaling to 0', 'restart', [{ do: 'scale', replicas: 0 }], 'RolloutFailed'],
])('%s does not end a failure', ([, mode, actions, reason]) => {
  expect(after(mode, bad, ...actions).status.reason).toBe(reason);
});

test('a source that has failed stays suspect while a change to another one is delivered', () => {
  const { operator, status } = after('restart', bad, { do: 'edit', source: 'env', value: 'b', then: 2500 });
  expect([status.state, failedSources(deliveryStateOf(operator.state))]).toEqual(['Delivering', ['configmap/files']]);
});

test.for([
  ['an undo', 'restart', [bad, { do: 'undo' }]],
  ['a pause', 'restart', [{ do: 'pause', on: true }, bad]],
  ['notify', 'notify', [bad]],
])('a pod that is replaced and crashes is named, also under %s', ([, mode, actions]) => {
  const { message } = after(mode, ...actions, { do: 'deletePod', pod: 0 }).status;
  expect(message).toMatch(/Pod pod-\d+ failed after/);
  expect(message).not.toContain('evict');
});

test('a rejection outlasts a call that gets no answer', () => {
  const rejected = { id: 'd1', done: 3, at: 0, rejected: 'HTTP 500' };
  expect(afterStep(rejected, { unanswered: 'HTTP 503', reached: true }, 1).rejected).toBe('HTTP 500');
  expect(afterStep(rejected, { accepted: true }, 1).rejected).toBeUndefined();
});

test('a corrected URL is a reason to reload again, and a mistyped one is none', () => {
  const rejected = openDelivery('Failed', 'http');
  rejected.delivery.mode = 'http://:80/wrong';
  expect(isOutdatedBy({ mode: { action: 'http', port: 80, path: '/reload' }, problems: [] }, rejected)).toBe(true);
  expect(isOutdatedBy({ mode: { action: 'restart' }, problems: ['on-change is wrong'] }, rejected)).toBe(false);
});

test.for(['restart', 'refresh'])('pods that were replaced by hand during a %s must be ready', (action) => {
  const options = { action, rollout: { phase: 'on-delete' }, pods: [pod('new', { createdAt: 20_000, ready: false })] };
  const outcomeAt = (now) => judgeDelivery(openDelivery('Stalled', action), observed({}, { ...options, now })).outcome;
  expect([outcomeAt(30_000), outcomeAt(HOUR)]).toEqual(['under-way', 'failed']);
});

test.for(['restart', 'evict'])("a StatefulSet's first pod that was never ready is replaced by a %s", (action) => {
  const options = { kind: statefulSet, rollout: { phase: 'progressing', replicas: 2 } };
  const pods = [pod('web-0', { ready: false, current: false })];
  expect(judgeDelivery(openDelivery('Rolling', action), observed({}, { ...options, pods })).effects).toMatchObject([
    { type: 'evict' },
  ]);
});

test('a failed re-run that its TTL has removed stays failed until a later run succeeds', () => {
  const outcomeWith = (run) => judgeDelivery(openDelivery('Failed', 'rerun'), observed({}, { run })).outcome;
  expect([{ expires: true }, { expires: true, lastSucceededAt: 20_000 }, {}].map(outcomeWith)).toEqual([
    'unchanged',
    'finished',
    'finished',
  ]);
});

test('a rollout whose pods are refused says why', () => {
  const rollout = { phase: 'progressing', cannotCreatePods: 'exceeded quota: pods' };
  const { why } = judgeDelivery(openDelivery('Rolling', 'restart'), observed({}, { rollout, pods: [pod('old')] }));
  expect(why.message).toContain('New pods are refused: exceeded quota: pods');
});
