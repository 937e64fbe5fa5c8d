// What `status` prints of dependents, whether they were chosen by name or by their source.
import { displayName } from '../inspect/dependents.ts';
import type { StatusReport } from '../inspect/status-checker.ts';
import { systemClock } from '../kube/clock.ts';
import { formatDuration } from '../kube/durations.ts';
import { describePinned } from './output.ts';

export const STATE_COLUMNS = ['STATE', 'REASON', 'SINCE', 'MESSAGE'];

/** Pinning is mentioned only while some pods are not pinned. */
export function stateCells({ state, reason = '', message = '', since, pinnedPods }: StatusReport): string[] {
  const pinning = pinnedPods && pinnedPods.pinned < pinnedPods.total ? describePinned(pinnedPods) : '';
  const age = since ? formatDuration(Math.max(0, systemClock.now() - Date.parse(since))) : '';
  return [state, reason, age, `${message} ${pinning}`.trim()];
}

export function warningsOf(reports: readonly StatusReport[]): string[] {
  return reports.flatMap((report) => report.warnings?.map((warning) => `${displayName(report)}: ${warning}`) ?? []);
}

/** The items that were not there before, or were different. */
export function changedSince<T>(before: readonly T[] | undefined, now: readonly T[]): T[] {
  const earlier = new Set(before?.map((each) => JSON.stringify(each)));
  return now.filter((each) => !earlier.has(JSON.stringify(each)));
}
