import { expect, test } from 'vitest';
import { delivering } from '../../../test/support/observed.ts';
import { causesUnderWay, outcomesOf } from './outcomes.ts';

const condition = (reason) => reason && { reason, message: '', since: 0 };
const inPhase = (phase, fields = {}) => delivering('restart', { phase, ...fields });
const failed = (reason, pod = 'a', phase = 'Failed') => inPhase(phase, { failure: { type: 'unready', reason, pod } });
const [rolling, done] = [inPhase('Progressing'), inPhase('Succeeded', { finishedAt: 1 })];
const rest = { sources: {} };
const pending = (reason?) => ({ ...done, pending: { causes: done.delivery.causes, wait: condition(reason) } });
const rollback = (phase) => ({
  ...inPhase(phase, { id: 'd2' }),
  verdicts: { 'configmap/app': { revertedBy: 'rollback' } },
});

test.for([
  ['opting in', undefined, rest, []],
  ['beginning', rest, rolling, []],
  ['soaking', rolling, inPhase('Soaking', { condition: condition('Soaking') }), []],
  ['finishing', rolling, done, ['delivered']],
  ['staying Current', done, done, []],
  ['waiting for a window', done, pending('Window'), []],
  ['a change that is reverted', pending('Window'), done, []],
  ['crashing', rolling, failed('RolloutFailed'), ['failed']],
  ['crashing late', done, failed('PodFailing'), ['failed']],
  ['another pod crashing', failed('RolloutFailed', 'a'), failed('RolloutFailed', 'b'), []],
  ['recovering', failed('RolloutFailed'), done, ['delivered']],
  ['beginning a rollback', rolling, rollback('RollingBack'), []],
  ['finishing a rollback', rollback('RollingBack'), rollback('RolledBack'), ['rolled-back']],
  ['a rollback that fails', rollback('RollingBack'), rollback('RollbackFailed'), ['failed']],
  ['reverting the source after an undo', inPhase('Undone'), done, []],
  ['stalling', rolling, inPhase('Progressing', { condition: condition('OnDelete') }), ['blocked']],
  ["being held by another's failure", pending(), pending('OtherRolloutFailed'), ['blocked']],
])('%s has its outcomes', ([, before, after, outcomes]) => {
  expect(outcomesOf(before, after).map(({ outcome }) => outcome)).toEqual(outcomes);
});

test('a summary waits for a rollout and for the cap, but not for a window or a failure', () => {
  const states = [rolling, pending(), pending('RolloutCap'), pending('Window'), failed('RolloutFailed')];
  expect(states.map((state) => causesUnderWay(state).length)).toEqual([1, 1, 1, 0, 0]);
});
