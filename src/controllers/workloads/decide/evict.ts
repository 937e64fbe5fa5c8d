// Decides which pod to evict next, and how an eviction stands.
import type { PodDisruptionBudget } from 'kubernetes-types/policy/v1.js';
import type { OwnedPod } from '../../../delivery/pods.ts';
import { describeCauses } from '../../../delivery/record.ts';
import { SECOND } from '../../../kube/clock.ts';
import { firstChangedAt, lacksDelivery } from '../observe/evidence.ts';
import type { Explanation } from './holds.ts';
import type { Observed, Question } from '../observe/observed.ts';
import { hasFailed, type OpenDelivery } from '../../../delivery/workload-state/states.ts';
import { areSteady, describeSlowPod, failedBy, findFailingPod, HEALTH_RECHECK, underWayWith } from './blame.ts';
import { lastProgressAt, type Progress, STALE_RECHECK } from './progress.ts';

const POLL = 2 * SECOND;

/** One pod at a time, and only while every replacement so far is ready. */
export function judgeEviction(state: OpenDelivery, observed: Observed): Progress | Question {
  const { delivery } = state;
  const { kind, pods, rollout, settings } = observed;
  if (!pods) return { ask: 'pods' };
  const now = observed.now + observed.clockSkew;
  const change = describeCauses(delivery.causes);
  const isOverdue = now >= lastProgressAt(pods, delivery) + settings.workloads.rolloutTimeout;
  const lacking = pods.filter((pod) => lacksDelivery(pod, delivery, observed));
  const others = pods.filter((pod) => !lacksDelivery(pod, delivery, observed));
  const updated = others.filter(({ terminating }) => !terminating);

  const failing = findFailingPod(updated, firstChangedAt(delivery), observed);
  if (failing) return failedBy(failing, 'RolloutFailed', delivery);
  if (hasFailed(state) && state.hold && !areSteady(updated, observed))
    return { outcome: 'unchanged', requeueAfterMs: HEALTH_RECHECK };
  // A StatefulSet makes no pod while an earlier one is not ready, so that one cannot wait for the others to exist.
  const areSomeMissing = pods.length < rollout.replicas && lacking.every(({ ready }) => ready);
  if (areSomeMissing || others.some(({ ready, terminating }) => !ready || terminating)) {
    if (!isOverdue) return underWayWith(updated, delivery, observed, POLL);
    const message = `A pod that was replaced for ${change} did not become ready in time. ${describeSlowPod(updated, observed) ?? 'Some are missing.'} Look at the workload, or fix the source.`;
    return { outcome: 'failed', why: { reason: 'RolloutFailed', message }, requeueAfterMs: STALE_RECHECK };
  }

  // One that is not ready serves nobody, and may be what the change fixes.
  const [next] = lacking.sort(
    (a, b) =>
      Number(a.ready) - Number(b.ready) || b.metadata.name.localeCompare(a.metadata.name, 'en', { numeric: true }),
  );
  if (!next) return { outcome: 'finished' };
  if (kind.evictionPatch)
    return isOverdue ? notEvictedInTime(change, observed) : { outcome: 'under-way', requeueAfterMs: POLL };
  // A replacement made in the same second as the change would look stale itself.
  const tooEarlyBy = delivery.changedAt + SECOND - now;
  return tooEarlyBy > 0
    ? { outcome: 'under-way', requeueAfterMs: tooEarlyBy }
    : evictOrExplain(next, isOverdue, observed);
}

/** Evicts the pod. If that has just been refused, this says why instead. */
export function evictOrExplain(pod: OwnedPod, isOverdue: boolean, { refusingBudgets }: Observed): Progress {
  if (!refusingBudgets) return { outcome: 'under-way', effects: [{ type: 'evict', pod }], requeueAfterMs: POLL };
  const why = explainRefusal(refusingBudgets, isOverdue);
  return why.reason === 'DisruptionBudget'
    ? { outcome: 'under-way', why, requeueAfterMs: POLL }
    : { outcome: 'stalled', why, requeueAfterMs: HEALTH_RECHECK };
}

/** For a kind whose own controller does the evicting. */
function notEvictedInTime(change: string, { rollout }: Observed): Progress {
  const lack = `Pods lack the change to ${change}`;
  const why: Explanation =
    rollout.phase === 'paused'
      ? { reason: 'RolloutPaused', message: `${lack}: the rollout is paused. Resume it.` }
      : {
          reason: 'EvictionRefused',
          message: `${lack}: the workload's controller has not replaced them in time. Look at its status, and at their PodDisruptionBudget.`,
        };
  return { outcome: 'stalled', why, requeueAfterMs: STALE_RECHECK };
}

export function explainRefusal(budgets: readonly PodDisruptionBudget[], overdue = false): Explanation {
  const names = budgets.map(({ metadata }) => metadata?.name).join(' and ');
  if (budgets.length > 1) {
    return {
      reason: 'EvictionRefused',
      message: `PodDisruptionBudgets ${names} cover the same pod, which can then never be evicted. Keep one.`,
    };
  }
  const status = budgets[0]?.status;
  const cannotBeComputed = status?.conditions?.some(({ reason }) => reason === 'SyncFailed');
  const allowsNoneAtBest =
    status !== undefined && status.expectedPods > 0 && status.desiredHealthy >= status.expectedPods;
  if (cannotBeComputed || allowsNoneAtBest) {
    return {
      reason: 'EvictionRefused',
      message: `PodDisruptionBudget ${names} can never be met: it allows no eviction even when every pod is healthy. Loosen it.`,
    };
  }
  if (overdue)
    return {
      reason: 'EvictionRefused',
      message: `PodDisruptionBudget ${names} has allowed no eviction for too long. Look at the pods that are not ready.`,
    };
  return { reason: 'DisruptionBudget', message: `PodDisruptionBudget ${names} allows no eviction just now.` };
}
