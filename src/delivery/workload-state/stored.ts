// A state as a record of format 1, and back. No other file reads or sets the record's flags.
import type { DeliveryRecord, History, Hold, StoredDelivery } from '../record.ts';
import {
  type AdoptedState,
  type DeliveryState,
  deliveryStateOf,
  hasFailed,
  isUnderWay,
  type PendingChange,
  underWay,
  UNKNOWN,
  type WorkloadState,
} from './states.ts';
import { shownHold } from './status.ts';

/** These stop all work on a workload. The other reasons that show as Blocked stop one change, or one delivery. */
const BLOCKS = ['MissingSource', 'InvalidAnnotation', 'InvalidTemplate', 'RequestRefused', 'WriteAltered'];

export function stateFromRecord(record: DeliveryRecord | undefined): WorkloadState {
  if (!record) return { name: 'Adopting' };
  const { v, pending: storedPending, delivery, hold, ...baseline } = record;
  const pending = storedPending && pendingFrom(storedPending);
  if (hold && BLOCKS.includes(hold.reason))
    return { name: 'Blocked', baseline, pending, hold, earlier: deliveryStateFrom(record, delivery?.hold) };
  if (!pending) return { baseline, ...deliveryStateFrom(record, hold) };
  const earlier = deliveryStateFrom(record, delivery?.hold);
  return { name: 'Pending', baseline, pending, hold: storedPending.hold ?? hold, earlier };
}

export function recordOfState(state: AdoptedState): DeliveryRecord {
  const earlier = deliveryStateOf(state);
  const record = { v: 1 as const, ...state.baseline, delivery: storedDelivery(earlier) };
  const deliveryHold = earlier.name === 'Current' ? undefined : earlier.hold;
  if ((state.name !== 'Pending' && state.name !== 'Blocked') || !state.hold) return { ...record, hold: deliveryHold };

  const hold = shownHold(state);
  return {
    ...record,
    delivery: record.delivery && { ...record.delivery, hold: deliveryHold },
    pending: state.pending && { ...state.pending, hold: hold === state.hold ? undefined : state.hold },
    hold,
  };
}

/** Whether a change waits that the record does not tell of, as in a short quiet period. */
export function hasUnstoredChange(state: AdoptedState): boolean {
  const isHeld = (state.name === 'Pending' || state.name === 'Blocked') && state.hold !== undefined;
  return state.noticed !== undefined && !isHeld;
}

function storedDelivery(state: DeliveryState): StoredDelivery | undefined {
  if (state.name === 'Current') return state.last;
  return {
    ...state.delivery,
    stalled: !isUnderWay(state) || undefined,
    takenBack: state.name === 'TakenBack' || undefined,
    failed: hasFailed(state) || undefined,
  };
}

function deliveryStateFrom({ delivery: stored, sources }: DeliveryRecord, hold: Hold | undefined): DeliveryState {
  if (!stored) return { name: 'Current' };
  const { finishedAt, stalled, failed, takenBack, hold: storedHold, ...fields } = stored;
  if (finishedAt !== undefined) return { name: 'Current', last: { ...fields, finishedAt } };

  // A record with no history says only that pods made before `changedAt` lack the change.
  const history: History = Object.fromEntries(
    fields.causes.map(({ source }) => [
      source,
      [
        { digest: UNKNOWN, since: 0 },
        { digest: sources[source]?.digest ?? UNKNOWN, since: fields.changedAt },
      ],
    ]),
  );
  const delivery = { ...fields, history: fields.history ?? history };
  if (delivery.rolledBackAt !== undefined) return { name: 'RolledBack', delivery, hold };
  if (takenBack) return { name: 'TakenBack', delivery, hold, hadFailed: failed === true };
  if (failed) return { name: 'Failed', delivery, hold };
  return stalled ? { name: 'Stalled', delivery, hold } : underWay(delivery, hold);
}

function pendingFrom({ seenAt, changedAt, causes, history }: NonNullable<DeliveryRecord['pending']>): PendingChange {
  const unknown: History = Object.fromEntries(
    causes.map(({ source }) => [source, [{ digest: UNKNOWN, since: changedAt }]]),
  );
  return { seenAt, changedAt, causes, history: history ?? unknown };
}
