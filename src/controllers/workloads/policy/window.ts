import { Cron } from 'croner';
import { MINUTE } from '../../../kube/clock.ts';
import { parseDuration } from '../../../kube/durations.ts';

/** When restarts may begin: for `length` after each time that `cron` names. */
export interface Window {
  cron: string;
  length: number;
  timeZone: string;
}

const FORMAT = 'write a cron expression, a length and a time zone, like "0 2 * * SAT 3h Europe/Berlin"';

/** The time zone may be left out, and is then UTC. */
export function parseWindow(text: string): Window | { problem: string } {
  const words = text
    .trim()
    .split(/\s*;\s*|,\s+|\s+/)
    .filter((word) => word.toLowerCase() !== 'for');
  const fields = words[0]?.startsWith('@') ? 1 : 5;
  const [lengthText = '', timeZone = 'UTC', ...extra] = words.slice(fields);
  const length = parseDuration(lengthText);
  if (
    length === undefined ||
    extra.length > 0 ||
    text.length > 200 ||
    words.slice(0, fields).some((field) => field.includes(':'))
  )
    return { problem: FORMAT };
  if (length < MINUTE) return { problem: 'the length must be at least 1m' };
  try {
    new Intl.DateTimeFormat('en', { timeZone });
  } catch {
    return { problem: `"${timeZone}" is not a time zone; use a name like Europe/Berlin or UTC` };
  }
  const window = { cron: words.slice(0, fields).join(' '), length, timeZone };
  try {
    return opensAt(window, 0) < Infinity ? window : { problem: `"${window.cron}" never comes` };
  } catch {
    return { problem: `"${window.cron}" is not a cron expression; ${FORMAT}` };
  }
}

/** When the window next opens. If it is open now, that lies in the past. */
export function opensAt({ cron, length, timeZone }: Window, now: number): number {
  return new Cron(cron, { timezone: timeZone }).nextRun(new Date(Math.max(0, now - length)))?.getTime() ?? Infinity;
}
