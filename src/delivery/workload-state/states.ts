// The states of a workload, and how it moves between them. `step.ts` makes every one of these moves.
//
//   Adopting ──▶ Current                      the first record is written, and nothing is restarted
//   any      ──▶ Pending                      a source has changed, and some pod lacks the change
//   Pending  ──▶ the state before it          the change was reverted, and no pod has what lay in between
//   Pending  ──▶ Rolling                      a restart begins, or someone else's rollout is bringing the change
//   Pending  ──▶ Reloading | Evicting | Rerunning     the delivery begins by that means
//   Pending  ──▶ TakenBack                    the restart was undone while knockon was down
//
//   Rolling | Reloading | Evicting | Rerunning        ("under way")
//            ──▶ Current                      every pod has the change
//            ──▶ Soaking ──▶ Current          with a soak: and has then stayed ready for that long
//            ──▶ Stalled                      the rest will not get it until a person acts
//            ──▶ Failed                       pods crash, the app rejects it, or time runs out
//   Stalled | Failed ──▶ under way | Current  the cause has gone
//   Rolling | Stalled | Failed ──▶ TakenBack  our fingerprint has left the pod template
//   Failed   ──▶ RolledBack                   with on-failure: rollback; only a new change leads out of it
//   Current  ──▶ TakenBack | Pending          the template went back to a revision that has other copies
//   TakenBack ──▶ Current                     no pod lacks the content any more
//   Current  ──▶ Failed                       pods crash just after the delivery had finished
//
//   any      ──▶ Blocked ──▶ the state before it      knockon cannot act, until a person fixes the cause
import type { Noticed } from '../quiet.ts';
import type { Cause, DeliveryRecord, History, Hold, StoredDelivery } from '../record.ts';

/** Stands for content that was not recorded, and so equals no other. */
export const UNKNOWN = 'unknown';

/** What the workload was last given, and the bookkeeping that outlasts any one delivery. */
export type Baseline = Omit<DeliveryRecord, 'v' | 'pending' | 'delivery' | 'hold'>;

/** A delivery that has begun. How it stands is the state that holds it. */
export type Delivery = Omit<StoredDelivery, 'finishedAt' | 'stalled' | 'failed' | 'takenBack' | 'hold'>;

/** Changes whose delivery has not begun. */
export interface PendingChange {
  seenAt: number;
  changedAt: number;
  causes: Cause[];
  history: History;
}

/** A delivery that some pod still lacks, or that has gone wrong. `hold` says why, where there is something to say. */
export type OpenDelivery = { delivery: Delivery; hold?: Hold | undefined } & (
  | { name: 'Rolling' | 'Reloading' | 'Evicting' | 'Rerunning' | 'Soaking' }
  | { name: 'Stalled' }
  | { name: 'Failed' }
  | { name: 'RolledBack' }
  /** Content that had failed is as bad after an undo as before it. */
  | { name: 'TakenBack'; hadFailed: boolean }
);

/** How the last delivery stands. */
export type DeliveryState = { name: 'Current'; last?: Delivery & { finishedAt: number } } | OpenDelivery;

/** The last delivery goes on while a new change waits, so the two states that wait keep it as `earlier`. */
export type AdoptedState = {
  baseline: Baseline;
  /** When the waiting content was first and last seen to move. It is not stored: without it a quiet period begins again. */
  noticed?: (Noticed & { content: string; isMissing: boolean }) | undefined;
} & (
  | DeliveryState
  /** With no `hold` it is in the operator's own short quiet period, which is not worth a write. */
  | { name: 'Pending'; pending: PendingChange; hold?: Hold | undefined; earlier: DeliveryState }
  | { name: 'Blocked'; pending?: PendingChange | undefined; hold: Hold; earlier: DeliveryState }
);

export type WorkloadState = { name: 'Adopting' } | AdoptedState;

export function deliveryStateOf(state: WorkloadState): DeliveryState {
  if (state.name === 'Adopting') return { name: 'Current' };
  if (state.name === 'Pending' || state.name === 'Blocked') return state.earlier;
  const { baseline, noticed, ...deliveryState } = state;
  return deliveryState;
}

export function pendingOf(state: WorkloadState): PendingChange | undefined {
  return state.name === 'Pending' || state.name === 'Blocked' ? state.pending : undefined;
}

/** The state in which a delivery by this action begins, and to which it returns when it recovers. */
export function underWay(delivery: Delivery, hold?: Hold): OpenDelivery {
  if (delivery.soakingSince !== undefined) return { name: 'Soaking', delivery, hold };
  switch (delivery.action) {
    case 'refresh':
    case 'http':
    case 'signal':
      return { name: 'Reloading', delivery, hold };
    case 'evict':
      return { name: 'Evicting', delivery, hold };
    case 'rerun':
      return { name: 'Rerunning', delivery, hold };
    case 'restart':
    case 'rollout':
    case 'none':
      return { name: 'Rolling', delivery, hold };
  }
}

export function isUnderWay({ name }: DeliveryState): boolean {
  return ['Rolling', 'Reloading', 'Evicting', 'Rerunning', 'Soaking'].includes(name);
}

export function hasFailed(state: DeliveryState): boolean {
  return state.name === 'Failed' || state.name === 'RolledBack' || (state.name === 'TakenBack' && state.hadFailed);
}

/** The sources whose present content has made this workload fail. */
export function failedSources(state: DeliveryState): readonly string[] {
  if (state.name === 'Current') return [];
  const { causes, suspects = [] } = state.delivery;
  return hasFailed(state) ? causes.map(({ source }) => source) : suspects;
}

/** Whether the pods have the last delivery. A reload that only awaits its confirming call counts. */
export function hasArrived(state: DeliveryState): boolean {
  return state.name === 'Current' || state.hold?.reason === 'Confirming';
}
