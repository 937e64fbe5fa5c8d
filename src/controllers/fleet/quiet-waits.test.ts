import { expect, test } from 'vitest';
import { QuietWaits } from './quiet-waits.ts';

test('a burst is waited for until it has been still for the period', () => {
  const waits = new QuietWaits(2000);
  expect(waits.left('shop', 1000, 1000)).toBe(2000);
  expect(waits.left('shop', 2500, 3000)).toBe(1500);
  expect(waits.left('shop', 2500, 4500)).toBe(0);
});

test('a source that never rests is let through again and again', () => {
  const waits = new QuietWaits(2000);
  const seconds = Array.from({ length: 40 }, (_, second) => second);
  expect(seconds.filter((second) => waits.left('shop', second * 1000, second * 1000) === 0)).toEqual([15, 31]);
});
