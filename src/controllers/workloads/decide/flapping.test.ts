import { describe, expect, test } from 'vitest';
import { HOUR, MINUTE } from '../../../kube/clock.ts';
import { nextRestartAt, withRestart } from './flapping.ts';

describe('a source that never stops changing', () => {
  test('restarts five times, then further and further apart, and freely again once it has been calm', () => {
    let [restarts, now] = [undefined, HOUR];
    const gaps = Array.from({ length: 12 }, () => {
      const noticed = { firstAt: now + 1000, lastAt: Infinity };
      const gap = Math.max(15_000, nextRestartAt(restarts, noticed) - now);
      now += gap;
      restarts = withRestart(restarts, { ...noticed, lastAt: now }, now);
      return gap / MINUTE;
    });
    expect(gaps).toEqual([0.25, 0.25, 0.25, 0.25, 0.25, 2, 4, 8, 16, 32, 60, 60]);
    expect(nextRestartAt(restarts, { firstAt: now + 1, lastAt: now + 1 })).toBe(now + 1 + 5 * MINUTE);
    expect(nextRestartAt(restarts, { firstAt: now + 6 * MINUTE, lastAt: now + 6 * MINUTE })).toBe(0);
  });
});
