import { expect, test } from 'vitest';
import { RECORD } from '../../delivery/record.ts';
import { judge, timeToSettle } from './delivery.ts';

test('a cluster is given time to begin restarts only where a knockon looks after a workload', () => {
  const timeFor = (annotations) =>
    timeToSettle({ settings: { quietPeriod: 2000 } }, { steps: [{}, { live: { metadata: { annotations } } }] });
  expect([timeFor({}), timeFor({ [RECORD]: '{}' })]).toEqual([0, 5000]);
});

test('a healthy cluster completes its turn only once that time has passed', () => {
  const [status, health] = [{ progress: { completed: false } }, { state: 'healthy', message: '' }];
  expect([judge(status, health, false).phase, status.progress.completed]).toEqual(['Updating', false]);
  expect([judge(status, health, true).phase, status.progress.completed]).toEqual(['Current', true]);
});
