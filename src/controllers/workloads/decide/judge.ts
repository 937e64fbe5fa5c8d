// Moves the last delivery between its phases, by what its pods show. That we have made a write, or a call, is never enough.
import { describeCauses } from '../../../delivery/record.ts';
import {
  badSources,
  type Delivery,
  type Failure,
  isRollback,
  isSettled,
  revertedSources,
  type WorkloadState,
} from '../../../delivery/workload-state/state.ts';
import { SECOND } from '../../../kube/clock.ts';
import { formatDuration } from '../../../kube/durations.ts';
import { describeMissing } from '../../../sources/consumption.ts';
import { ask, type Observed, type Pod } from '../observe/observed.ts';
import { isHot } from '../policy/mode.ts';
import { awaitAlerts, findAlert } from './alerts.ts';
import {
  CRASH_LOOP,
  findTrouble,
  haveRecovered,
  HEALTH_RECHECK,
  isSteady,
  soakOf,
  timeToReady,
  type Trouble,
} from './blame.ts';
import { judgeEviction } from './evict.ts';
import { judgeKubeletCaches } from './kubelet-cache.ts';
import { conditionFor, phaseAfter } from './phases.ts';
import {
  firstChangedAt,
  type PodEffect,
  type Progress,
  STALE_RECHECK,
  type DeliveryPods,
  classifyPods,
  waitForPods,
} from './progress.ts';
import { judgeReload } from './reload-plan.ts';
import { pauseOn } from './requests.ts';
import { judgeRerun } from './rerun.ts';
import { awaitController, judgeRollout } from './rollout-progress.ts';
import { isProvenGood, TRIAL_PERIOD, withBlame, withoutBlame } from './verdicts.ts';

export function followDelivery(
  state: WorkloadState,
  observed: Observed,
): { state: WorkloadState; effects: PodEffect[]; requeueAfterMs: number } {
  const { delivery } = state;
  // While a request is refused nothing more is asked, but a failure that has been seen must not be lost.
  const mayAsk = !observed.refusal || (delivery?.phase === 'Succeeded' && observed.pods);
  if (!delivery || !mayAsk) return { state, effects: [], requeueAfterMs: Infinity };
  const progress = judgeDelivery(state, delivery, observed);

  const { effects = [], requeueAfterMs = Infinity } = progress;
  const paused = effects.length > 0 ? pauseOn(delivery, observed) : undefined;
  const isBlocked = observed.policy.problems.length > 0 || describeMissing(observed.consumption) !== undefined;
  if (effects.length === 0 || !(paused || isBlocked || observed.settings.dryRun))
    return { state: afterProgress(state, delivery, progress, observed), effects, requeueAfterMs };

  // No pod is touched, but what the pods show is still reported.
  const why = { reason: 'Paused' as const, message: `The delivery has stopped half way: ${paused}.` };
  const halted = paused && progress.event === 'progressing' ? { ...progress, why } : progress;
  return { state: afterProgress(state, delivery, halted, observed), effects: [], requeueAfterMs: STALE_RECHECK };
}

export function judgeDelivery(state: WorkloadState, delivery: Delivery, observed: Observed): Progress {
  const { phase, action, failure } = delivery;
  if (isSettled(delivery) && !mayFailLate(state, delivery, observed)) return { event: 'unchanged' };
  // Ready pods say nothing against an alert or a person. That ends with new content, or a request to try again.
  if (phase === 'Failed' && (failure?.type === 'alert' || failure?.type === 'requested')) return { event: 'unchanged' };
  if (action === 'rerun') return judgeRerun(delivery, observed);
  const waiting = awaitController(delivery, observed);
  if (waiting) return waiting;

  const classified = classifyPods(state, delivery, observed);
  const exposed = exposedPods(classified);
  const update = { exitedPods: exitedPods(classified, exposed) };
  const isOnTrial = (phase === 'Progressing' || phase === 'Soaking') && action !== 'none' && exposed.length > 0;
  const trouble =
    findFailure(classified, exposed, update.exitedPods) ?? (isOnTrial ? findAlert(delivery, observed) : undefined);
  if (trouble) return { event: 'failed', trouble, update, requeueAfterMs: HEALTH_RECHECK };
  const isFailed = phase === 'Failed' || phase === 'RollbackFailed';
  // If the pods that failed have gone and only old ones are left, nothing has shown that the change works.
  const isUntried = !failure?.notBlamed && exposed.length === 0 && classified.lacking.length > 0;
  if (isSettled(delivery) || (isFailed && (isUntried || !haveRecovered(exposed, delivery.changedAt, observed))))
    return { event: 'unchanged', update, requeueAfterMs: HEALTH_RECHECK };

  const progress = progressByAction(classified);
  if (progress.event !== 'finished') return { ...progress, update };
  const unsteady = exposed.filter((pod) => pod.failures.length > 0 && !isSteady(pod, observed, delivery.changedAt));
  if (unsteady.length > 0) return { ...waitForPods(classified, unsteady, Infinity, 5 * SECOND), update };
  return judgeKubeletCaches(delivery, observed) ?? judgeSoak(classified);
}

function progressByAction(classified: DeliveryPods): Progress {
  const { state, delivery, observed, lacking, updated } = classified;
  if (delivery.phase === 'Undone') {
    // Pods that are yet to be made prove nothing about content that has failed.
    const isUnproven = updated.length === 0 && observed.rollout.replicas > 0 && badSources(state).length > 0;
    const isOver = lacking.length === 0 && revertedSources(state, 'undo').length === 0 && !isUnproven;
    return isOver && updated.every(({ ready }) => ready)
      ? { event: 'finished' }
      : { event: 'undone', requeueAfterMs: STALE_RECHECK };
  }
  if (isHot(delivery.action)) return judgeReload(classified);
  return delivery.action === 'evict' ? judgeEviction(classified) : judgeRollout(classified);
}

/** Whether a pod is not ready while the delivery that has finished may still be the cause. */
function mayFailLate(
  state: WorkloadState,
  { phase, causes, finishedAt = 0, spec }: Delivery,
  observed: Observed,
): boolean {
  const { now, rollout, template, pins } = observed;
  const isUnproven =
    phase === 'Succeeded' &&
    causes.some(({ source }) => pins?.sources[source] && !isProvenGood(state, source, observed));
  const hasUnreadyPod = rollout.readyReplicas < rollout.replicas || rollout.phase === 'progressing';
  return (now < finishedAt + TRIAL_PERIOD || isUnproven) && spec === template.spec && hasUnreadyPod;
}

/**
 * The pods whose health says something about the change. Under a reload, that includes those that may have read it.
 * Long after a reload, a container that has run ever since is not failing because of it.
 */
function exposedPods({ state, delivery, observed, lacking, updated, mayHave }: DeliveryPods): Pod[] {
  const since = firstChangedAt(state, delivery.changedAt);
  const reloading = isHot(delivery.action) ? lacking.filter(mayHave) : [];
  const isLate = observed.now >= (delivery.finishedAt ?? Infinity) + TRIAL_PERIOD;
  return [...updated, ...reloading].filter(({ ready, readyChangedAt, createdAt, failures }) => {
    const hasStartedSince = createdAt >= since || failures.some(({ startedAt }) => startedAt >= since);
    return isLate ? hasStartedSince : ready || readyChangedAt >= since || createdAt >= since;
  });
}

/** Pods that have exited on the change and not recovered, whether they are still there or not. */
function exitedPods({ delivery, observed, has }: DeliveryPods, exposed: readonly Pod[]): string[] | undefined {
  if (exposed.length > 0 && exposed.every((pod) => isSteady(pod, observed)) && observed.rollout.phase === 'done')
    return undefined;
  const pods = ask(observed, 'pods').filter((pod) => pod.createdAt >= delivery.changedAt && has(pod));
  const exited = pods.filter(({ ended, failures, ready }) =>
    ended ? ended.byItself : !ready && failures.some(({ exits }) => exits > 0),
  );
  const recovered = pods.filter(({ ready }) => ready).map(({ metadata }) => metadata.uid);
  const known = (delivery.exitedPods ?? []).filter((uid) => !recovered.includes(uid));
  const seen = exited.filter(({ terminating, metadata }) => !terminating || known.includes(metadata.uid));
  const uids = [...new Set([...known, ...seen.map(({ metadata }) => metadata.uid)])].slice(0, CRASH_LOOP);
  return uids.length > 0 ? uids : undefined;
}

function findFailure(
  classified: DeliveryPods,
  exposed: readonly Pod[],
  exited: readonly string[] = [],
): Trouble | undefined {
  const { state, delivery, observed, lacking, updated } = classified;
  const { causes, changedAt, cutoff } = delivery;
  const living = new Set([...lacking, ...updated].map(({ metadata }) => metadata.uid));
  const earlierExits = exited.filter((uid) => !living.has(uid)).length;
  const ended = ask(observed, 'pods').filter(({ ended, metadata }) => ended && exited.includes(metadata.uid));
  const isServing = updated.length > 0 && updated.every(({ ready }) => ready);
  const readyIn = timeToReady(lacking) ?? state.rolledOut?.readyIn;
  const isLacking = new Set(lacking);
  return findTrouble(
    isServing ? exposed : [...exposed, ...ended],
    (pod) => {
      const since = isLacking.has(pod)
        ? cutoff + SECOND
        : Math.min(changedAt, Math.max(pod.createdAt, changedAt - SECOND));
      return { causes, since, readyIn, earlierExits };
    },
    observed,
  );
}

/** Why trouble that looks like the change's doing is not put down to it after all. */
function whyNotBlamed(state: WorkloadState, delivery: Delivery, observed: Observed): Failure['notBlamed'] {
  const { spec } = observed.template;
  const verdicts = delivery.causes.map(({ source }) => state.verdicts?.[source]);
  const hasWorked = (state.rolledOut?.spec ?? spec) === spec || verdicts.some((each) => each?.good?.spec === spec);
  if (!hasWorked && !verdicts.some((each) => each?.bad)) return 'new-spec';
  if (delivery.action === 'rerun') return undefined;
  const since = firstChangedAt(state, delivery.changedAt);
  const { lacking, mayHave } = classifyPods(state, delivery, observed);
  const old = lacking.filter((pod) => pod.createdAt < since && (!mayHave(pod) || pod.readyChangedAt < since));
  const suspicion = { causes: delivery.causes, since: 0, readyIn: state.rolledOut?.readyIn };
  const trouble = findTrouble(old, () => suspicion, observed);
  return delivery.wasFailing || (trouble && !trouble.notBlamed) ? 'shared' : undefined;
}

/** For a delivery that every pod has. A pod that restarts or turns unready begins the soak again. */
function judgeSoak({ delivery, observed, lacking, updated }: DeliveryPods): Progress {
  const [soak, now] = [soakOf(observed), Math.round(observed.serverNow)];
  const pods = [...lacking, ...updated];
  const isTrial = delivery.phase !== 'Undone' && delivery.action !== 'none' && !isRollback(delivery);
  const hasNoPods = pods.length === 0 && (observed.rollout.replicas === 0 || delivery.soakingSince === undefined);
  if (soak === 0 || !isTrial || hasNoPods) return { event: 'finished' };

  // Pods that come later, as from an autoscaler, would put the end off for ever. They count once the others have gone.
  const isWitness = ({ createdAt }: Pod, since = -1): boolean => createdAt <= since;
  const soakingSince = pods.some((pod) => isWitness(pod, delivery.soakingSince)) ? (delivery.soakingSince ?? now) : now;
  const readySince = pods
    .filter((pod) => isWitness(pod, soakingSince))
    .map(({ ready, readyChangedAt, startedAt }) => (ready ? Math.max(readyChangedAt, ...startedAt) : now));
  const timeLeft = readySince.reduce((latest, since) => Math.max(latest, since), soakingSince) + soak - now;
  const alerts = timeLeft <= 0 ? awaitAlerts(observed.now + timeLeft, observed) : undefined;
  if (timeLeft <= 0 && !alerts) return { event: 'finished' };
  const message = `Every pod has the change to ${describeCauses(delivery.causes)}, and must stay ready for ${formatDuration(soak)}.`;
  return {
    event: 'soaking',
    why: alerts?.why ?? { reason: 'Soaking', message },
    update: { soakingSince: pods.length > 0 ? soakingSince : delivery.soakingSince },
    requeueAfterMs: alerts?.requeueAfterMs ?? Math.min(timeLeft, HEALTH_RECHECK),
  };
}

function afterProgress(state: WorkloadState, before: Delivery, progress: Progress, observed: Observed): WorkloadState {
  const { now, template } = observed;
  const delivery = { ...before, ...progress.update };
  if (progress.event === 'unchanged') return { ...state, delivery };
  const phase = phaseAfter(before, progress.event);
  switch (progress.event) {
    case 'undone':
      return { ...state, delivery: { ...delivery, phase, condition: undefined } };
    case 'progressing':
    case 'soaking': {
      const condition = progress.why && conditionFor(progress.why, before.condition, now);
      const recovered = before.phase === 'Failed' ? withoutBlame(state) : state;
      return { ...recovered, delivery: { ...delivery, phase, condition, failure: undefined } };
    }
    case 'finished': {
      const { cachedOn, mode, soakingSince, exitedPods, condition, failure, ...finished } = delivery;
      const history = Object.entries(state.history ?? {}).filter(([source]) => state.verdicts?.[source]?.revertedBy);
      return {
        ...withoutBlame(state),
        history: Object.fromEntries(history),
        delivery: { ...finished, phase, finishedAt: now, spec: template.spec },
      };
    }
    case 'failed': {
      const failure = failureFrom(progress.trouble, state, before, observed);
      const failed = { ...delivery, phase, failure, condition: undefined, soakingSince: undefined };
      return { ...withBlame(state, before, failure, template.spec), delivery: { ...failed, finishedAt: undefined } };
    }
  }
}

/** Once the change is blamed, neither another cause nor an excuse that comes later takes that back. */
function failureFrom(trouble: Trouble, state: WorkloadState, delivery: Delivery, observed: Observed): Failure {
  const { failure: before, action } = delivery;
  const wasBlamed = before !== undefined && !before.notBlamed;
  if (wasBlamed && (trouble.notBlamed || before.type === 'other')) return before;
  const isRejected = trouble.type === 'rejected' || before?.reason === 'ConfigRejected';
  const ofPods = isHot(action) || action === 'rerun' ? 'PodFailing' : 'RolloutFailed';
  const reason = trouble.type === 'alert' ? 'AlertFired' : isRejected ? 'ConfigRejected' : ofPods;
  const notBlamed = trouble.notBlamed ?? (wasBlamed ? undefined : whyNotBlamed(state, delivery, observed));
  return { ...trouble, notBlamed, reason, since: before?.since ?? observed.now };
}
