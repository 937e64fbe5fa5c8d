import { expect, test } from 'vitest';
import { QuietPeriods } from './quiet-periods.ts';

test('each change begins the wait again, but not past 15 s from the first', () => {
  let now = 0;
  const quiet = new QuietPeriods({ elapsed: () => now }, 2000);
  const leftAt = (time, version) => ((now = time), quiet.left('login', version));
  expect([leftAt(0, 'a'), leftAt(500, 'a'), leftAt(1000, 'b'), leftAt(14_500, 'c')]).toEqual([2000, 1500, 2000, 500]);
  quiet.forget('login');
  expect(leftAt(60_000, 'd')).toBe(2000);
});
