// Which moves between states are outcomes that a receiver is told of.
import type { Outcome } from '../../delivery/notifications/outcome.ts';
import type { Cause } from '../../delivery/record.ts';
import { needsAttention } from '../../delivery/workload-state/reasons.ts';
import type { Condition, WorkloadState } from '../../delivery/workload-state/state.ts';
import { deliveryCondition } from '../../delivery/workload-state/status.ts';
import { isUnderWay } from './decide/phases.ts';

type Ending = Omit<Outcome, 'subject' | 'receiver'>;

/** Waits that end by themselves, and soon. A summary does not wait for a window or a pause. */
const SHORT_WAITS = ['QuietPeriod', 'Checking', 'Stage', 'RolloutCap', 'After', 'EarlierDelivery'];

/** What is true of `after` and was not of `before`. A new message for the same reason is no new outcome. */
export function outcomesOf(before: WorkloadState | undefined, after: WorkloadState): Ending[] {
  const endings: Ending[] = [];
  const ending = endingOf(after);
  const earlier = before && before.delivery?.id === after.delivery?.id ? endingOf(before) : undefined;
  const isTold = earlier?.outcome === ending?.outcome && earlier?.reason === ending?.reason;
  // After an undo, the pods may be Current because the source went back, with nothing delivered.
  const isReverted = ending?.outcome === 'delivered' && earlier?.outcome === 'rolled-back';
  if (ending && !isTold && !isReverted) endings.push(ending);

  const { reason, message } = waitOf(after) ?? {};
  if (reason && needsAttention(reason) && reason !== waitOf(before)?.reason)
    endings.push({ outcome: 'blocked', reason, message, causes: after.pending?.causes ?? [] });
  return endings;
}

/** The changes that will have an outcome without anyone's help. */
export function causesUnderWay({ delivery, pending, blocked }: WorkloadState): Cause[] {
  const isComing = !blocked && SHORT_WAITS.includes(pending?.wait?.reason ?? 'QuietPeriod');
  const isGoing = delivery && (isUnderWay(delivery) || delivery.phase === 'RollingBack');
  return [...(isGoing ? delivery.causes : []), ...(isComing ? (pending?.causes ?? []) : [])];
}

export function waitOf(state: WorkloadState | undefined): Condition | undefined {
  return state?.blocked ?? state?.pending?.wait;
}

function endingOf(state: WorkloadState): Ending | undefined {
  const { phase, action, causes = [] } = state.delivery ?? {};
  if (phase === 'Succeeded') return action === 'none' ? undefined : { outcome: 'delivered', causes };
  const { reason, message } = deliveryCondition(state) ?? {};
  if (!reason || !needsAttention(reason) || reason === 'RollingBack') return undefined;
  const hasFailed = phase === 'Failed' || phase === 'RollbackFailed';
  const isTakenBack = phase === 'RolledBack' || phase === 'Undone';
  return { outcome: isTakenBack ? 'rolled-back' : hasFailed ? 'failed' : 'blocked', reason, message, causes };
}
