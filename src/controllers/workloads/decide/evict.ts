// Decides which pod to evict next. Every eviction that knockon makes passes `mayEvict`.
import type { PodDisruptionBudget } from 'kubernetes-types/policy/v1.js';
import { describeCauses } from '../../../delivery/record.ts';
import type { Explanation } from '../../../delivery/workload-state/reasons.ts';
import { isRollback, revertedSources } from '../../../delivery/workload-state/state.ts';
import { SECOND } from '../../../kube/clock.ts';
import { type RolloutPhase, waitsForPerson } from '../../../kube/rollout.ts';
import { ask, type Pod } from '../observe/observed.ts';
import { HEALTH_RECHECK } from './blame.ts';
import { type Progress, stalled, timeUntilOverdue, type DeliveryPods, waitForPods } from './progress.ts';
import { targetOf } from './targets.ts';

const POLL = 2 * SECOND;

/** A pod is replaced at most once for a delivery, and only if its replacement would get what it lacks. */
export function mayEvict(pod: Pod, { state, delivery, observed }: DeliveryPods): boolean {
  const { pins, kind, rollout } = observed;
  if (pod.createdAt > delivery.cutoff) return false;
  if (isRollback(delivery) && revertedSources(state, 'rollback').some((source) => !targetOf(state, source, observed)))
    return false;
  // A ReplicaSet makes its pods from its own template, and so does a StatefulSet below its partition.
  const ordinal = Number(pod.metadata.name.split('-').at(-1));
  const isBelowPartition = ordinal < (rollout.firstUpdatedOrdinal ?? 0);
  const comesBackCurrent = pod.current || (kind.revisions !== 'ReplicaSet' && !isBelowPartition);
  const isPinned = delivery.causes.some(({ source }) => pins?.sources[source]);
  return isPinned ? comesBackCurrent && pins?.revision !== undefined : comesBackCurrent || delivery.action === 'evict';
}

/** One pod at a time, and only while every other pod is ready, and has been for `minReadySeconds`. */
export function judgeEviction(classified: DeliveryPods): Progress {
  const { delivery, observed, lacking, updated } = classified;
  const { rollout, settings } = observed;
  // One that is not ready serves nobody, and may be what the change fixes.
  const evictable = lacking
    .filter((pod) => mayEvict(pod, classified))
    .sort(
      (a, b) =>
        Number(a.ready) - Number(b.ready) || b.metadata.name.localeCompare(a.metadata.name, 'en', { numeric: true }),
    );
  const [next] = evictable;
  if (next && !next.ready && isRollback(delivery)) return evict(next, classified);
  const replacement = lacking.find(({ createdAt, current }) => current && createdAt > delivery.cutoff);
  if (replacement) return notReplaced(replacement, classified);

  const pods = ask(observed, 'pods').filter(({ ended }) => !ended);
  const others = pods.filter((pod) => !evictable.includes(pod));
  // A StatefulSet makes no pod while an earlier one is not ready, so that one cannot wait for the others to exist.
  const areSomeMissing = pods.length < rollout.replicas && evictable.every(({ ready }) => ready);
  if (areSomeMissing || others.some(({ ready, terminating }) => !ready || terminating))
    return waitForPods(classified, updated, settings.workloads.rolloutTimeout, POLL);
  const readySince = Math.max(0, ...updated.map(({ readyChangedAt }) => readyChangedAt));
  const untilAvailable = readySince + (rollout.minReadySeconds ?? 0) * SECOND - observed.serverNow;
  if (next?.ready && rollout.minReadySeconds && untilAvailable > 0)
    return { event: 'progressing', requeueAfterMs: Math.min(untilAvailable, HEALTH_RECHECK) };
  if (next) return evict(next, classified);

  const [left] = lacking;
  if (!left) return { event: 'finished' };
  if (waitsForPerson(rollout.phase) || rollout.aborted || rollout.awaitsPromotion)
    return whyOldPodsStay(classified, rollout.phase);
  return left.current ? notReplaced(left, classified) : { event: 'progressing', requeueAfterMs: HEALTH_RECHECK };
}

/** Evicts the pod. If that has just been refused, this says why instead. */
export function evict(pod: Pod, classified: DeliveryPods): Progress {
  const { refusingBudgets, serverNow, settings } = classified.observed;
  // A replacement made in the second of the cutoff could not be told from the pod that it replaced.
  const tooEarlyBy = classified.delivery.cutoff + SECOND - serverNow;
  if (tooEarlyBy > 0) return { event: 'progressing', requeueAfterMs: tooEarlyBy };
  if (!refusingBudgets) return { event: 'progressing', effects: [{ type: 'evict', pod }], requeueAfterMs: POLL };
  const why = explainRefusal(refusingBudgets, timeUntilOverdue(classified, settings.workloads.rolloutTimeout) <= 0);
  return { event: 'progressing', why, requeueAfterMs: why.reason === 'DisruptionBudget' ? POLL : HEALTH_RECHECK };
}

export function notReplaced({ metadata }: Pod, { delivery }: DeliveryPods): Progress {
  const lacks = isRollback(delivery) ? 'the good content' : `the change to ${describeCauses(delivery.causes)}`;
  const message = `Pod ${metadata.name} lacks ${lacks}, and knockon will not replace it: it is not pinned, or is itself a replacement. Delete it.`;
  return stalled({ reason: 'NotReplaced', message });
}

/** For a rollout that leaves pods of an older template until a person acts. */
export function whyOldPodsStay({ delivery, observed: { rollout } }: DeliveryPods, phase: RolloutPhase): Progress {
  const lack = `Pods lack ${isRollback(delivery) ? 'it' : `the change to ${describeCauses(delivery.causes)}`}`;
  const explain = (reason: Explanation['reason'], why: string): Progress =>
    stalled({ reason, message: `${lack}: ${rollout.heldBecause ?? why}.` });
  if (phase === 'on-delete')
    return explain('OnDelete', 'the update strategy is OnDelete. Delete the pods, or use on-change: evict');
  if (phase === 'partitioned') return explain('Partitioned', 'they are below the partition. Lower the partition');
  return phase === 'paused'
    ? explain('RolloutPaused', 'the rollout is paused. Resume it')
    : explain('AwaitingPromotion', 'they belong to the stable revision. Promote or retry the rollout');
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
