import { expect, test } from 'vitest';
import { QuietWaits } from './quiet.ts';

test('a burst is waited for until it has been still for the period', () => {
  const waits = new QuietWaits(2000);
  expect(waits.left('shop', 'a', 1000)).toBe(2000);
  expect(waits.left('shop', 'b', 3000, 2500)).toBe(1500);
  expect(waits.left('shop', 'b', 4500, 2500)).toBe(0);
});

test('each change begins the wait again, but not past 15 s from the first', () => {
  const waits = new QuietWaits(2000);
  const leftAt = (now, version) => waits.left('login', version, now);
  expect([leftAt(0, 'a'), leftAt(500, 'a'), leftAt(1000, 'b'), leftAt(14_500, 'c')]).toEqual([2000, 1500, 2000, 500]);
  waits.forget('login');
  expect(leftAt(60_000, 'd')).toBe(2000);
});

test('a source that never rests is let through again and again', () => {
  const waits = new QuietWaits(2000);
  const seconds = Array.from({ length: 40 }, (_, second) => second);
  expect(seconds.filter((second) => waits.left('shop', `v${second}`, second * 1000) === 0)).toEqual([15, 31]);
});
