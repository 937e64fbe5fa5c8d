import { expect, test } from 'vitest';
import { judge } from './delivery.ts';

test('a cluster is given time to notice a change only where a knockon looks after a workload', () => {
  const phaseOf = (health) => judge({ progress: {} }, health, { settled: false, soak: 0, now: 0 }).phase;
  expect(phaseOf({ state: 'healthy', isFollowed: false })).toBe('Current');
  expect(phaseOf({ state: 'failed', isFollowed: false })).toBe('Failed');
  expect(phaseOf({ state: 'failed', isFollowed: true })).toBe('Updating');
});

test('a healthy cluster completes its turn only once that time has passed', () => {
  const [status, health] = [{ progress: { completed: false } }, { state: 'healthy', message: '', isFollowed: true }];
  expect([judge(status, health, { settled: false, soak: 0, now: 0 }).phase, status.progress.completed]).toEqual([
    'Updating',
    false,
  ]);
  expect([judge(status, health, { settled: true, soak: 0, now: 0 }).phase, status.progress.completed]).toEqual([
    'Current',
    true,
  ]);
});

test.for([
  ['begins when it is first healthy', undefined, false, { reason: 'Soaking', soak: { since: 5000, until: 8000 } }],
  ['goes on from the stored time', 2001, false, { reason: 'Soaking', soak: { since: 2001, until: 5001 } }],
  ['ends', 2000, false, { phase: 'Current' }],
  ['is not asked of content that has completed its turn', undefined, true, { phase: 'Current' }],
])("a cluster's soak %s", ([, soakingSince, completed, result]) => {
  const timing = { settled: true, soak: 3000, now: 5000 };
  expect(judge({ soakingSince, progress: { completed } }, { state: 'healthy' }, timing)).toMatchObject(result);
});
