import { expect, test } from 'vitest';
import { deliveryHealth } from './target-health.ts';

const healthAt = (label) => deliveryHealth({ metadata: { annotations: { 'knockon.dev/state': label } } });

test.for([
  ['Stale/RolledBack', 'failed'],
  ['Stale/CheckFailed', 'failed'],
  ['Blocked/MissingSource', 'failed'],
  ['Stale/Notify', 'progressing'],
  ['Waiting/Stage', 'progressing'],
  ['Delivering/UnderWay', 'progressing'],
  [undefined, undefined],
])('a workload whose knockon.dev/state is %s counts as %s', ([label, state]) => {
  expect(healthAt(label)?.state).toBe(state);
});

test("the message gives the state and the reason, and a cluster's text cannot make it long", () => {
  expect(healthAt('Stale/RolledBack').message).toBe('the knockon on that cluster reports Stale (RolledBack)');
  expect(healthAt(`${'x'.repeat(9000)}/${'y'.repeat(9000)}`).message.length).toBeLessThan(200);
});
