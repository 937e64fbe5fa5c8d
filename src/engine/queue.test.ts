import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { systemClock } from '../kube/clock.ts';
import { WorkQueue } from './queue.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());
const newQueue = () => new WorkQueue(systemClock, () => undefined);

test('a key goes to one worker at a time, and every add is followed by one pass', () => {
  const step = fc.record({
    verb: fc.constantFrom('add', 'take', 'done'),
    key: fc.constantFrom('a', 'b', 'c'),
    priority: fc.constantFrom('normal', 'background'),
  });
  const property = fc.property(fc.array(step, { maxLength: 60, size: 'max' }), (steps) => {
    const [queue, due, taken] = [newQueue(), new Set(), new Set()];
    for (const { verb, key, priority } of steps) {
      if (verb === 'add') queue.add(key, priority);
      if (verb === 'add') due.add(key);
      if (verb === 'done' && taken.delete(key)) queue.done(key);
      if (verb !== 'take') continue;
      const free = [...due].filter((each) => !taken.has(each));
      const next = queue.take();
      expect(free.length > 0 ? free : [undefined]).toContain(next);
      if (due.delete(next)) taken.add(next);
    }
  });
  fc.assert(property, { seed: 2 });
});

test('a real change overtakes the work of start-up, even for a key that is part of it', () => {
  const queue = newQueue();
  for (const key of ['a', 'b', 'c']) queue.add(key, 'background');
  queue.add('c');
  expect([queue.take(), queue.take(), queue.take(), queue.take()]).toEqual(['c', 'a', 'b', undefined]);
});

test('of two delays the earlier wins, and the other is dropped', () => {
  const queue = newQueue();
  for (const delay of [500, 100, 300]) queue.addAfter('a', delay);
  vi.advanceTimersByTime(99);
  expect(queue.take()).toBeUndefined();
  vi.advanceTimersByTime(1);
  expect(queue.take()).toBe('a');
  queue.done('a');
  vi.runAllTimers();
  expect(queue.take()).toBeUndefined();
});

test('changes that are gathered make one reconcile, and count as work to do until then', () => {
  const queue = newQueue();
  queue.addSoon('a', 50);
  vi.advanceTimersByTime(49);
  queue.addSoon('a', 50);
  expect([queue.take(), queue.busy, queue.sizes]).toEqual([undefined, ['a'], { ready: 1, active: 0, delayed: 0 }]);
  vi.advanceTimersByTime(1);
  expect(queue.take()).toBe('a');
  queue.done('a');
  vi.runAllTimers();
  expect([queue.take(), queue.busy]).toEqual([undefined, []]);
});
