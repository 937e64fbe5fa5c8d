import { describe, expect, test } from 'vitest';
import { opensAt, parseWindow } from './window.ts';

describe('a window', () => {
  test.for([
    ['2026-07-04T00:30:00Z', '2026-07-04T00:00:00Z'],
    ['2026-07-04T03:00:00Z', '2026-07-11T00:00:00Z'],
    ['2026-12-25T12:00:00Z', '2026-12-26T01:00:00Z'],
  ])('seen at %s opens at %s', ([now, opening]) => {
    for (const text of ['0 2 * * SAT 3h Europe/Berlin', ' 0  2 * * sat; 3H; europe/berlin\r\n'])
      expect(opensAt(parseWindow(text), Date.parse(now))).toBe(Date.parse(opening));
  });

  test.for([
    ['0 2 * * SAT', /a length/],
    ['0 2 * * * 3h Mars/Olympus', /not a time zone/],
    ['0 25 * * * 3h', /not a cron expression/],
    ['0 0 30 2 * 1h', /never comes|not a cron/],
  ])('"%s" is refused', ([text, problem]) => expect(parseWindow(text).problem).toMatch(problem));
});
