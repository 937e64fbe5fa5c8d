import { expect, test } from 'vitest';
import { openDelivery } from '../../../test/support/observed.ts';
import { causesUnderWay, outcomesOf } from './outcomes.ts';
import { holdFor } from './decide/holds.ts';

const hold = (reason, message = '') => holdFor({ reason, message }, undefined, 0);
const rolling = openDelivery('Rolling', 'restart');
const { causes } = rolling.delivery;
const open = (name, reason, message?) => ({ ...rolling, name, hold: hold(reason, message) });
const rest = { name: 'Current' };
const done = { name: 'Current', last: { ...rolling.delivery, finishedAt: 1 } };
const pending = (reason) => ({ name: 'Pending', pending: { causes }, earlier: done, hold: reason && hold(reason) });

test.for([
  ['opting in', { name: 'Adopting' }, rest, []],
  ['beginning', rest, rolling, []],
  ['soaking', rolling, open('Soaking', 'Soaking'), []],
  ['finishing', rolling, done, ['delivered']],
  ['staying Current', done, done, []],
  ['waiting for a window', done, pending('Window'), []],
  ['a change that is reverted', pending('Window'), done, []],
  ['crashing', rolling, open('Failed', 'RolloutFailed'), ['failed']],
  ['crashing late', done, open('Failed', 'PodFailing'), ['failed']],
  ['another pod crashing', open('Failed', 'RolloutFailed', 'a'), open('Failed', 'RolloutFailed', 'b'), []],
  ['recovering', open('Failed', 'RolloutFailed'), done, ['delivered']],
  ['rolling back', open('Failed', 'RolloutFailed'), open('RolledBack', 'RolledBack'), ['rolled-back']],
  ['reverting the source after an undo', open('TakenBack', 'TakenBack'), done, []],
  ['stalling', rolling, open('Stalled', 'OnDelete'), ['blocked']],
  ["being held by another's failure", pending(), pending('OtherRolloutFailed'), ['blocked']],
])('%s has its outcomes', ([, before, after, outcomes]) => {
  expect(outcomesOf(before, after).map(({ outcome }) => outcome)).toEqual(outcomes);
});

test('a summary waits for a rollout and for the cap, but not for a window or a failure', () => {
  const states = [rolling, pending(), pending('RolloutCap'), pending('Window'), open('Failed', 'RolloutFailed')];
  expect(states.map((state) => causesUnderWay(state).length)).toEqual([1, 1, 1, 0, 0]);
});
