import type { Hold } from '../../../delivery/record.ts';

/** Every reason for which a workload is not current, with the state that users see it in. */
export const STATES = {
  QuietPeriod: 'Waiting',
  Paused: 'Waiting',
  Flapping: 'Waiting',
  Window: 'Waiting',
  After: 'Waiting',
  RolloutCap: 'Waiting',
  OtherRolloutFailed: 'Waiting',
  EarlierDelivery: 'Waiting',
  RolloutAborted: 'Waiting',
  SyncedSecret: 'Waiting',
  UnderWay: 'Delivering',
  Confirming: 'Delivering',
  DisruptionBudget: 'Delivering',
  Soaking: 'Delivering',
  RolledBack: 'Stale',
  Notify: 'Stale',
  TakenBack: 'Stale',
  RolloutPaused: 'Stale',
  OnDelete: 'Stale',
  Partitioned: 'Stale',
  RolloutFailed: 'Stale',
  ConfigRejected: 'Stale',
  PodFailing: 'Stale',
  PodNotAnswering: 'Stale',
  NotRotated: 'Stale',
  ImmutableSource: 'Stale',
  ChangedBeforeAdoption: 'Stale',
  MissingSource: 'Blocked',
  InvalidAnnotation: 'Blocked',
  InvalidTemplate: 'Blocked',
  ReloadRefused: 'Blocked',
  RestartRefused: 'Blocked',
  EvictionRefused: 'Blocked',
  RequestRefused: 'Blocked',
  WriteAltered: 'Blocked',
  RecordWiped: 'Blocked',
  InstallationsOverlap: 'Blocked',
} as const satisfies Record<string, Hold['state']>;

export type HoldReason = keyof typeof STATES;

/** Why a workload is not current. The message holds nothing that changes by itself, since each change is a write. */
export interface Explanation {
  reason: HoldReason;
  message: string;
}

/** Why a change is not delivered yet. A wait with no explanation is too short to be worth a write. */
export interface Wait {
  why?: Explanation | undefined;
  /** When to look again, if no watch will tell us. */
  requeueAfterMs?: number | undefined;
}

/** Keeps the time of a hold that has the same reason. */
export function holdFor({ reason, message }: Explanation, before: Hold | undefined, now: number): Hold {
  return { state: STATES[reason], reason, message, since: before?.reason === reason ? before.since : now };
}

export function needsAttention({ state, reason }: Hold): boolean {
  return (
    state === 'Stale' || state === 'Blocked' || ['Flapping', 'OtherRolloutFailed', 'RolloutAborted'].includes(reason)
  );
}
