/** Every reason for which a workload is not current, with the state that users see it in. */
export const STATES = {
  QuietPeriod: 'Waiting',
  Paused: 'Waiting',
  Flapping: 'Waiting',
  Window: 'Waiting',
  After: 'Waiting',
  Checking: 'Waiting',
  Stage: 'Waiting',
  RolloutCap: 'Waiting',
  OtherRolloutFailed: 'Waiting',
  EarlierDelivery: 'Waiting',
  RolloutAborted: 'Waiting',
  SyncedSecret: 'Waiting',
  UnderWay: 'Delivering',
  Confirming: 'Delivering',
  DisruptionBudget: 'Delivering',
  Soaking: 'Delivering',
  RollingBack: 'Stale',
  RolledBack: 'Stale',
  RollbackFailed: 'Stale',
  Notify: 'Stale',
  TakenBack: 'Stale',
  RolloutPaused: 'Stale',
  AwaitingPromotion: 'Stale',
  OnDelete: 'Stale',
  Partitioned: 'Stale',
  NotReplaced: 'Stale',
  RolloutFailed: 'Stale',
  ConfigRejected: 'Stale',
  CheckFailed: 'Stale',
  AlertFired: 'Stale',
  AlertsUnknown: 'Stale',
  PodFailing: 'Stale',
  PodNotAnswering: 'Stale',
  NotRotated: 'Stale',
  ImmutableSource: 'Stale',
  ChangedBeforeAdoption: 'Stale',
  MissingSource: 'Blocked',
  InvalidAnnotation: 'Blocked',
  InvalidTemplate: 'Blocked',
  CheckCannotRun: 'Blocked',
  ReloadRefused: 'Blocked',
  RestartRefused: 'Blocked',
  EvictionRefused: 'Blocked',
  RequestRefused: 'Blocked',
  WriteAltered: 'Blocked',
  RecordWiped: 'Blocked',
  InstallationsOverlap: 'Blocked',
} as const;

export type Reason = keyof typeof STATES;
export const REASONS = Object.keys(STATES) as Reason[];

/** Why a workload is not current. */
export interface Explanation {
  reason: Reason;
  message: string;
}

/** Whether it lasts until a person acts. */
export function needsAttention(reason: Reason): boolean {
  const isStuckWait = reason === 'Flapping' || reason === 'OtherRolloutFailed' || reason === 'RolloutAborted';
  return STATES[reason] === 'Stale' || STATES[reason] === 'Blocked' || isStuckWait;
}
