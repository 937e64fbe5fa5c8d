// How far the present content of one source has got with one dependent, whatever its other sources are doing.
import type { DependentStatus } from '../controllers/controller.ts';
import type { Cause } from '../delivery/record.ts';
import { type Reason, STATES } from '../delivery/workload-state/reasons.ts';
import { isSettled, type WorkloadState } from '../delivery/workload-state/state.ts';
import { deliveryCondition, statusOf } from '../delivery/workload-state/status.ts';

/** `stuck`: it has failed, or will not get the change until a person acts. */
export const PROGRESS = ['delivered', 'delivering', 'waiting', 'stuck', 'unknown'] as const;
export type Progress = (typeof PROGRESS)[number];

export interface Standing {
  /** As the dependent names it, like `secret/db`. */
  source: string;
  status: DependentStatus;
  /** Only workloads have one. */
  record: WorkloadState | undefined;
  /** Whether knockon has acted on the dependent and its sources as they are now. */
  isActedOn: boolean;
}

export function progressOf({ source, status, record, isActedOn }: Standing): Progress {
  // Only Current has been checked against the sources. Any other state may be about the content before this one.
  const ifActedOn = (progress: Progress): Progress => (isActedOn ? progress : 'unknown');
  const mayPredate = record !== undefined && hasPodsFromBeforeOptIn(source, status, record);
  if (status.state === 'Current') return mayPredate && status.message ? 'unknown' : 'delivered';
  if (status.state === 'Blocked' && !isBlockedByOthers(source, status, record)) return ifActedOn('stuck');
  if (!record) return status.state === 'Stale' ? ifActedOn('stuck') : 'unknown';
  // The check has found that the record is out of date.
  if (statusOf(record).reason !== status.reason) return 'unknown';

  const reason = reasonFor(source, record);
  if (!reason) return mayPredate ? 'unknown' : ifActedOn('delivered');
  if (STATES[reason] === 'Waiting') return 'waiting';
  return STATES[reason] === 'Delivering' ? 'delivering' : ifActedOn('stuck');
}

/** Of the dependents of one source: the stage that others are waiting for, if any are. */
export function runningStage(standings: readonly Standing[]): number | undefined {
  if (!standings.some(({ source, record }) => record && reasonFor(source, record) === 'Stage')) return undefined;
  // A workload that this change has not reached, or does not concern, still has its number from an earlier change.
  const given = standings.flatMap(({ source, record }) => {
    const { delivery, pending } = record ?? {};
    const stage = delivery?.stages?.[source]?.number;
    return delivery && stage && !names(pending?.causes, source) ? { startedAt: delivery.startedAt, stage } : [];
  });
  return given.sort((a, b) => b.startedAt - a.startedAt)[0]?.stage;
}

/** Whether it lacks only other sources, and no change to this one waits for them. Only the message names them. */
function isBlockedByOthers(source: string, { reason, message }: DependentStatus, record?: WorkloadState): boolean {
  return reason === 'MissingSource' && !message?.includes(`${source} `) && !names(record?.pending?.causes, source);
}

/** Why the record does not count this source as delivered. */
function reasonFor(source: string, record: WorkloadState): Reason | undefined {
  const { pending, delivery, verdicts, history } = record;
  if (names(pending?.causes, source)) return pending?.wait?.reason ?? 'QuietPeriod';
  const revertedBy = verdicts?.[source]?.revertedBy;
  if (revertedBy) return revertedBy === 'undo' ? 'TakenBack' : 'RolledBack';
  const isOpen = !isSettled(delivery) && (names(delivery?.causes, source) || history?.[source] !== undefined);
  return isOpen ? (deliveryCondition(record)?.reason ?? 'UnderWay') : undefined;
}

/** Opting in restarts nothing, so such pods may lack the content although the record counts it as theirs. */
function hasPodsFromBeforeOptIn(source: string, { deliveries }: DependentStatus, record: WorkloadState): boolean {
  const isOlder = record.rolledOut?.olderPods?.sources.includes(source) ?? false;
  return isOlder && !deliveries?.some(({ causes }) => names(causes, source));
}

function names(causes: readonly Cause[] | undefined, source: string): boolean {
  return causes?.some((cause) => cause.source === source) ?? false;
}
