// Which moves between states are outcomes that a receiver is told of.
import type { Outcome, OutcomeName } from '../../delivery/notifications/outcome.ts';
import type { Cause, Hold } from '../../delivery/record.ts';
import { needsAttention } from './decide/holds.ts';
import {
  type AdoptedState,
  type DeliveryState,
  deliveryStateOf,
  isUnderWay,
  pendingOf,
  type WorkloadState,
} from '../../delivery/workload-state/states.ts';

type Ending = Omit<Outcome, 'subject' | 'receiver'>;

/** Waits that end by themselves, and soon. A summary does not wait for a window or a pause. */
const SHORT_WAITS = ['QuietPeriod', 'RolloutCap', 'After', 'EarlierDelivery'];

/** What is true of `after` and was not of `before`. A new message for the same reason is no new outcome. */
export function outcomesOf(before: WorkloadState, after: AdoptedState): Ending[] {
  const [was, is] = [deliveryStateOf(before), deliveryStateOf(after)];
  const endings: Ending[] = [];
  const ending = endingOf(is);
  const earlier = deliveryIdOf(was) === deliveryIdOf(is) ? endingOf(was) : undefined;
  const isTold = earlier?.outcome === ending?.outcome && earlier?.reason === ending?.reason;
  // After an undo, the pods may be Current because the source went back, with nothing delivered.
  const isReverted = ending?.outcome === 'delivered' && earlier?.outcome === 'rolled-back';
  if (ending && !isTold && !isReverted) endings.push(ending);

  const hold = waitOf(after);
  if (hold && needsAttention(hold) && hold.reason !== waitOf(before)?.reason)
    endings.push({
      outcome: 'blocked',
      reason: hold.reason,
      message: hold.message,
      causes: pendingOf(after)?.causes ?? [],
    });
  return endings;
}

/** The changes that will have an outcome without anyone's help. */
export function causesUnderWay(state: AdoptedState): Cause[] {
  const last = deliveryStateOf(state);
  const isComing = state.name === 'Pending' && SHORT_WAITS.includes(state.hold?.reason ?? 'QuietPeriod');
  return [
    ...(last.name !== 'Current' && isUnderWay(last) ? last.delivery.causes : []),
    ...(isComing ? state.pending.causes : []),
  ];
}

function endingOf(state: DeliveryState): Ending | undefined {
  if (state.name === 'Current')
    return state.last && state.last.action !== 'none' ? { outcome: 'delivered', causes: state.last.causes } : undefined;
  const { name, hold, delivery } = state;
  if (!hold || !needsAttention(hold)) return undefined;
  const isUndone = name === 'RolledBack' || name === 'TakenBack';
  const outcome: OutcomeName = isUndone ? 'rolled-back' : name === 'Failed' ? 'failed' : 'blocked';
  return { outcome, reason: hold.reason, message: hold.message, causes: delivery.causes };
}

function deliveryIdOf(state: DeliveryState): string | undefined {
  const delivery = state.name === 'Current' ? state.last : state.delivery;
  return delivery && `${delivery.id} ${delivery.startedAt}`;
}

function waitOf(state: WorkloadState): Hold | undefined {
  return state.name === 'Pending' || state.name === 'Blocked' ? state.hold : undefined;
}
