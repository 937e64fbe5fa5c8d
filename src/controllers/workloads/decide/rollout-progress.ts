// Judges a delivery that the workload's own controller carries out, by replacing pods.
import type { OwnedPod } from '../../../delivery/pods.ts';
import { describeCauses } from '../../../delivery/record.ts';
import { MINUTE } from '../../../kube/clock.ts';
import { type RolloutPhase, waitsForPerson } from '../../../kube/rollout.ts';
import { firstChangedAt, isPinnedToOther, lacksDelivery, startedOnInterimContent } from '../observe/evidence.ts';
import type { Explanation } from './holds.ts';
import type { Observed, Question } from '../observe/observed.ts';
import { type Delivery, hasFailed, type OpenDelivery } from '../../../delivery/workload-state/states.ts';
import { evictOrExplain } from './evict.ts';
import {
  areSteady,
  awaitNewPods,
  describeFailingPod,
  describeSlowPod,
  failedBy,
  findFailingPod,
  HEALTH_RECHECK,
  underWayWith,
} from './blame.ts';
import { lastProgressAt, type Progress, STALE_RECHECK } from './progress.ts';

/** An old pod that is only slow to start is given this long. */
const STUCK_AFTER = 2 * MINUTE;

export function judgeRollout(state: OpenDelivery, observed: Observed): Progress | Question {
  const { delivery } = state;
  const { kind, rollout, pods, now, podsListedAt = 0, settings } = observed;
  const hasSeenIt = rollout.observedGeneration >= (delivery.generation ?? 0);
  const phase =
    hasSeenIt || rollout.phase === 'paused' || rollout.phase === 'on-delete' ? rollout.phase : 'progressing';
  const timeout = kind.hasProgressDeadline ? Infinity : settings.workloads.rolloutTimeout;
  // After an undo, or for a change from before our time, the controller's progress is not this delivery's.
  const isRollingForUs = state.name !== 'TakenBack' && delivery.action !== 'none';

  if (!pods) {
    // Until the controller has seen the restart there is no new pod to look at, and its status will wake us. After that
    // the status changes many times, which must not cost a list each time.
    const poll = observed.podsCanBeWatched ? 0 : Math.min(HEALTH_RECHECK, timeout);
    const lookAt = hasSeenIt
      ? Math.max(delivery.startedAt, podsListedAt) + poll
      : delivery.startedAt + settings.workloads.rolloutTimeout;
    const requeueAfterMs = lookAt - now;
    const canWait = isRollingForUs && state.name === 'Rolling' && phase === 'progressing' && requeueAfterMs > 0;
    return canWait ? { outcome: 'unchanged', requeueAfterMs } : { ask: 'pods' };
  }
  const lacking = pods.filter((pod) => lacksDelivery(pod, delivery, observed));
  const updated = pods.filter((pod) => !pod.terminating && !lacksDelivery(pod, delivery, observed));

  const stuck =
    kind.stopsAtUnreadyPod && hasSeenIt && phase === 'progressing' && findStuckPod(lacking, delivery, observed);
  if (stuck) return evictOrExplain(stuck, false, observed);
  const failing = findFailingPod(updated, firstChangedAt(delivery), observed);
  if (state.name === 'TakenBack' && (lacking.length > 0 || isPinnedToOther(delivery, observed)))
    return stalled(whyLacking(state, phase, failing));
  if (failing) return failedBy(failing, 'RolloutFailed', delivery);
  if (hasFailed(state) && state.hold && !areSteady(updated, observed))
    return { outcome: 'unchanged', requeueAfterMs: HEALTH_RECHECK };

  const allServe =
    lacking.length === 0 && updated.length >= Math.max(1, rollout.replicas) && updated.every(({ ready }) => ready);
  if (isRollingForUs && phase === 'failed' && !allServe) return overdue(pods, delivery, observed);
  // Its status may still be that of before the restart, since not every controller says what it has seen.
  const isYetToBegin = kind.described && !kind.keepsOldPods && phase === 'done' && lacking.length > 0;
  if (isRollingForUs && (phase === 'progressing' || isYetToBegin)) {
    // Like a Deployment's deadline, the timeout counts from the last progress, so that a large set is given its time.
    const timeLeft = lastProgressAt(pods, delivery) + timeout - now;
    return timeLeft > 0
      ? underWayWith(pods, delivery, observed, Math.min(timeLeft, HEALTH_RECHECK))
      : overdue(pods, delivery, observed);
  }

  // Pods that are yet to be made prove nothing, unless the controller says that it is done.
  const isUnproven =
    pods.length === 0 &&
    rollout.replicas > 0 &&
    (waitsForPerson(phase) || delivery.action === 'none' || (state.name === 'TakenBack' && state.hadFailed));
  // A rollout that its controller calls done has had every pod ready. A later one, as from scaling up, is no part of it.
  const wasReady =
    isRollingForUs && phase === 'done' && (delivery.action === 'restart' || delivery.template !== undefined);
  const starting = wasReady ? undefined : awaitNewPods(updated, 'RolloutFailed', delivery, observed);
  if (lacking.length === 0 && !isUnproven) return starting ?? { outcome: 'finished' };
  const areLeaving =
    kind.keepsOldPods &&
    isRollingForUs &&
    phase === 'done' &&
    lacking.every(({ current }) => !current || kind.described);
  if (rollout.heldBecause && isRollingForUs && waitsForPerson(phase)) {
    const message = `Pods lack the change to ${describeCauses(delivery.causes)}: ${rollout.heldBecause}.`;
    return stalled({ ...whyLacking(state, phase), message });
  }
  return areLeaving ? { outcome: 'under-way', requeueAfterMs: HEALTH_RECHECK } : stalled(whyLacking(state, phase));
}

/** A pod of an old template that is not going to be ready. Its controller would wait for it for ever. */
function findStuckPod(
  lacking: readonly OwnedPod[],
  delivery: Delivery,
  { now, clockSkew }: Observed,
): OwnedPod | undefined {
  const isHopeless = (pod: OwnedPod): boolean =>
    startedOnInterimContent(pod, delivery) || now + clockSkew >= pod.readyChangedAt + STUCK_AFTER;
  return lacking.find((pod) => !pod.ready && !pod.current && isHopeless(pod));
}

function stalled(why: Explanation): Progress {
  return { outcome: 'stalled', why, requeueAfterMs: STALE_RECHECK };
}

function overdue(pods: readonly OwnedPod[], { causes }: Delivery, observed: Observed): Progress {
  const { rollout, kind } = observed;
  const isReported = kind.described && rollout.phase === 'failed';
  const ending = rollout.aborted
    ? 'was aborted'
    : isReported
      ? "has failed, according to the workload's controller"
      : 'did not finish in time';
  const slow = describeSlowPod(
    pods.filter(({ terminating }) => !terminating),
    observed,
  );
  const advice = slow ? `${slow} Look at it` : 'Look at the new pods';
  const message = `The rollout for ${describeCauses(causes)} ${ending}. ${advice}, or fix the source.`;
  return { outcome: 'failed', why: { reason: 'RolloutFailed', message }, requeueAfterMs: STALE_RECHECK };
}

function whyLacking(state: OpenDelivery, phase: RolloutPhase, failing?: OwnedPod): Explanation {
  const { name, delivery } = state;
  const lack = `Pods lack the change to ${describeCauses(delivery.causes)}`;
  if (delivery.action === 'none') {
    const message = `${lack}, which was made after Reloader or Wave last acted. Restart the workload when it suits you.`;
    return { reason: 'ChangedBeforeAdoption', message };
  }
  if (name !== 'TakenBack') {
    if (phase === 'paused') return { reason: 'RolloutPaused', message: `${lack}: the rollout is paused. Resume it.` };
    if (phase === 'on-delete')
      return {
        reason: 'OnDelete',
        message: `${lack}: the update strategy is OnDelete. Delete the pods, or use on-change: evict.`,
      };
    if (phase === 'partitioned')
      return { reason: 'Partitioned', message: `${lack}: they are below the partition. Lower the partition.` };
  }
  const evict = delivery.action === 'restart' ? ' If a controller owns the template, use on-change: evict.' : '';
  const revert = ' Revert or fix the source.';
  const advice = failing
    ? ` ${describeFailingPod(failing, delivery.causes)}${revert}`
    : hasFailed(state)
      ? revert
      : evict;
  const message = `${lack}: its rollout was undone, and knockon will not repeat it until the source changes again.${advice}`;
  return { reason: 'TakenBack', message };
}
