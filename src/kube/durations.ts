import parse from 'parse-duration';
import { HOUR, MINUTE, SECOND } from './clock.ts';

/**
 * Reads a duration as Kubernetes users write it (`90s`, `1h30m`), in any case and with spaces, as milliseconds.
 * A bare number other than 0 is ambiguous, and gives undefined like any other text.
 */
export function parseDuration(text: string): number | undefined {
  const compact = text.replace(/\s+/g, '').toLowerCase();
  if (compact === '0') return 0;
  if (compact.length > 64 || !/^(\d+(\.\d+)?(ns|us|µs|ms|s|m|h|d))+$/.test(compact)) return undefined;
  return parse(compact) ?? undefined;
}

/** Rounded, for people: `45s`, `12m`, `3h`, `9d`. */
export function formatDuration(duration: number): string {
  if (duration < 2 * MINUTE) return `${Math.round(duration / SECOND)}s`;
  if (duration < 2 * HOUR) return `${Math.round(duration / MINUTE)}m`;
  return duration < 48 * HOUR ? `${Math.round(duration / HOUR)}h` : `${Math.round(duration / (24 * HOUR))}d`;
}
