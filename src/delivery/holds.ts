import type { Hold } from './record.ts';

/** Every reason for which a workload is not current, with the state that it puts it in. */
const STATES = {
  QuietPeriod: 'Waiting',
  Paused: 'Waiting',
  Flapping: 'Waiting',
  Window: 'Waiting',
  After: 'Waiting',
  RolloutCap: 'Waiting',
  OtherRolloutFailed: 'Waiting',
  EarlierDelivery: 'Waiting',
  Confirming: 'Delivering',
  DisruptionBudget: 'Delivering',
  Notify: 'Stale',
  TakenBack: 'Stale',
  RolloutPaused: 'Stale',
  OnDelete: 'Stale',
  Partitioned: 'Stale',
  RolloutFailed: 'Stale',
  ConfigRejected: 'Stale',
  PodNotAnswering: 'Stale',
  ChangedBeforeAdoption: 'Stale',
  MissingSource: 'Blocked',
  InvalidAnnotation: 'Blocked',
  ReloadRefused: 'Blocked',
  EvictionRefused: 'Blocked',
} as const satisfies Record<string, Hold['state']>;

export type HoldReason = keyof typeof STATES;

/** Why a workload is not current. The message holds nothing that changes by itself, since each change is a write. */
export interface Obstacle {
  reason: HoldReason;
  message: string;
}

/** Keeps the time of a hold that has the same reason. */
export function holdFor({ reason, message }: Obstacle, before: Hold | undefined, now: number): Hold {
  return { state: STATES[reason], reason, message, since: before?.reason === reason ? before.since : now };
}

export function needsAttention({ state, reason }: Hold): boolean {
  return state === 'Stale' || state === 'Blocked' || reason === 'Flapping' || reason === 'OtherRolloutFailed';
}

/** The state of a delivery that has begun. */
export interface Progress {
  finished?: boolean;
  obstacle?: Obstacle | undefined;
  /** When to look again, if no watch will tell us. */
  againIn?: number | undefined;
}
