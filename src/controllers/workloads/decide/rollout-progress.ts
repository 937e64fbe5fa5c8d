// Judges a delivery that the workload's own controller carries out, by replacing pods.
import { describeCauses } from '../../../delivery/record.ts';
import { type Delivery, isRollback } from '../../../delivery/workload-state/state.ts';
import { MINUTE } from '../../../kube/clock.ts';
import { type RolloutPhase, waitsForPerson } from '../../../kube/rollout.ts';
import type { Observed, Pod } from '../observe/observed.ts';
import { HEALTH_RECHECK } from './blame.ts';
import { evict, judgeEviction, mayEvict, notReplaced, whyOldPodsStay } from './evict.ts';
import { isUnderWay } from './phases.ts';
import { overdue, type Progress, stalled, type DeliveryPods, waitForPods } from './progress.ts';

/** An old pod that is only slow to start is given this long. */
const STUCK_AFTER = 2 * MINUTE;

/** Until the controller has seen a restart there is no new pod to look at, and its status will wake us. */
export function awaitController(delivery: Delivery, observed: Observed): Progress | undefined {
  const { action, phase, generation = 0, startedAt } = delivery;
  const requeueAfterMs = startedAt + observed.settings.workloads.rolloutTimeout - observed.now;
  const isRollout = (action === 'restart' || action === 'rollout') && (isUnderWay(delivery) || phase === 'RollingBack');
  const isUnseen = observed.rollout.observedGeneration < generation && phaseOf(delivery, observed) === 'progressing';
  return isRollout && isUnseen && !observed.pods && requeueAfterMs > 0
    ? { event: 'unchanged', requeueAfterMs }
    : undefined;
}

export function judgeRollout(classified: DeliveryPods): Progress {
  const { delivery, observed, lacking, updated } = classified;
  const { kind, rollout, settings } = observed;
  if (delivery.action === 'none') return judgeMissedChange(classified);
  const stuck = lacking.find((pod) => isStuck(pod, classified) && mayEvict(pod, classified));
  if (stuck) return evict(stuck, classified);
  const unpinned = isRollback(delivery) ? lacking.find((pod) => pod.current && !mayEvict(pod, classified)) : undefined;
  if (unpinned) return notReplaced(unpinned, classified);

  const allServe = lacking.length === 0 && updated.length >= Math.max(1, rollout.replicas) && updated.every(isReady);
  const phase = phaseOf(delivery, observed);
  if (phase === 'failed' && !allServe)
    return overdue(classified, rollout.aborted ? 'aborted' : kind.described ? 'controller' : 'deadline');
  if (phase === 'progressing' && rollout.awaitsPromotion) {
    const message = `The rollout for the change to ${describeCauses(delivery.causes)} waits for a person. Promote or abort it.`;
    return stalled({ reason: 'AwaitingPromotion', message });
  }
  // Its status may still be that of before the restart, since not every controller says what it has seen.
  const isYetToBegin = kind.described && !kind.keepsOldPods && phase === 'done' && lacking.length > 0;
  if (phase === 'progressing' || isYetToBegin) {
    const timeout = kind.hasProgressDeadline ? Infinity : settings.workloads.rolloutTimeout;
    return waitForPods(classified, [...updated, ...lacking], timeout);
  }
  return judgeEndedRollout(classified, phase);
}

/** The controller has done all that it is going to do by itself. */
function judgeEndedRollout(classified: DeliveryPods, phase: RolloutPhase): Progress {
  const { delivery, observed, lacking, updated } = classified;
  const { kind, rollout, settings } = observed;
  if (lacking.length === 0) {
    // Pods that are yet to be made prove nothing, unless the controller says that it is done.
    if (waitsForPerson(phase) && updated.length === 0 && rollout.replicas > 0) return whyOldPodsStay(classified, phase);
    // A rollout that its controller calls done has had every pod ready. A later one, as from scaling up, is no part of it.
    // But a Recreate Deployment that goes back to an old ReplicaSet stays done throughout, so one pod must show it.
    const wasReady =
      phase === 'done' && delivery.template !== undefined && !isRollback(delivery) && updated.some(isReady);
    const starting = wasReady ? [] : updated.filter((pod) => !pod.ready && pod.createdAt >= delivery.changedAt);
    return starting.length > 0
      ? waitForPods(classified, starting, settings.workloads.rolloutTimeout)
      : { event: 'finished' };
  }
  if (waitsForPerson(phase)) return whyOldPodsStay(classified, phase);
  if (kind.keepsOldPods && lacking.every(({ current }) => !current || kind.described))
    return { event: 'progressing', requeueAfterMs: HEALTH_RECHECK };
  // What is left are pods of the present template that missed the webhook, or that an undo has brought back.
  return isRollback(delivery) || lacking.every(({ createdAt }) => createdAt > delivery.cutoff)
    ? judgeEviction(classified)
    : { event: 'undone' };
}

function judgeMissedChange(classified: DeliveryPods): Progress {
  const { delivery, observed, lacking, updated } = classified;
  if (lacking.length === 0 && (updated.length > 0 || observed.rollout.replicas === 0))
    return updated.every(isReady) ? { event: 'finished' } : waitForPods(classified, updated, Infinity);
  const message = `Pods lack the change to ${describeCauses(delivery.causes)}, which was made before knockon looked after them. Restart the workload when it suits you.`;
  return stalled({ reason: 'ChangedBeforeAdoption', message });
}

/** A phase that follows from the spec holds at once. Any other is old until the controller has seen the delivery. */
function phaseOf({ generation = 0 }: Delivery, { rollout: { phase, observedGeneration } }: Observed): RolloutPhase {
  return observedGeneration >= generation || phase === 'paused' || phase === 'on-delete' ? phase : 'progressing';
}

/** An unready pod that is not going to be ready, and that its controller is not going to replace. */
function isStuck(pod: Pod, { state, delivery, observed }: DeliveryPods): boolean {
  const { kind, rollout, serverNow } = observed;
  if (pod.ready || rollout.observedGeneration < (delivery.generation ?? 0)) return false;
  if (isRollback(delivery)) return pod.current || kind.stopsAtUnreadyPod === true || rollout.phase === 'on-delete';
  const startedOnInterimVersion = Object.values(state.history ?? {}).some(
    (versions) => versions.length > 2 && pod.createdAt >= (versions[1]?.since ?? 0),
  );
  const isHopeless = startedOnInterimVersion || serverNow >= pod.readyChangedAt + STUCK_AFTER;
  return kind.stopsAtUnreadyPod === true && rollout.phase === 'progressing' && !pod.current && isHopeless;
}

function isReady({ ready }: Pod): boolean {
  return ready;
}
