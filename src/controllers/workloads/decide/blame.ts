import type { OwnedPod } from '../../../delivery/pods.ts';
import { describeCauses } from '../../../delivery/record.ts';
import { SECOND } from '../../../kube/clock.ts';
import { compareText } from '../../../kube/ordering.ts';
import { soakOf } from './soak.ts';
import { firstChangedAt } from '../observe/evidence.ts';
import type { HoldReason } from './holds.ts';
import type { Observed } from '../observe/observed.ts';
import type { Delivery } from '../../../delivery/workload-state/states.ts';
import { lastProgressAt, type Progress, STALE_RECHECK } from './progress.ts';

/** A container in a crash loop runs, and may be ready, for a moment each time. It has recovered only after this long. */
const STEADY_AFTER = 20 * SECOND;
/** How often pods are looked at while one is failing or recovering. */
export const HEALTH_RECHECK = 10 * SECOND;
/** A new pod that is still not ready after this long is named. */
const SLOW_AFTER = 30 * SECOND;

/** The oldest of these pods in which a container has failed since that time, and has not recovered. */
export function findFailingPod(pods: readonly OwnedPod[], since: number, observed: Observed): OwnedPod | undefined {
  const { now, clockSkew } = observed;
  const isFailing = ({ failure, terminating }: OwnedPod): boolean =>
    !terminating &&
    failure !== undefined &&
    failure.at >= since &&
    now + clockSkew < (failure.recoveredAt ?? Infinity) + steadyAfter(observed);
  return oldestOf(pods.filter(isFailing));
}

export function failedBy(pod: OwnedPod, reason: HoldReason, { causes }: Pick<Delivery, 'causes'>): Progress {
  const message = `${describeFailingPod(pod, causes)} Look at the pod, or fix the source.`;
  return { outcome: 'failed', why: { reason, message }, requeueAfterMs: HEALTH_RECHECK };
}

/** The sentence is in the past tense, since a rollback's message keeps it after the pod has gone. */
export function describeFailingPod({ metadata, failure }: OwnedPod, causes: Delivery['causes']): string {
  const how = failure?.exitCode === undefined ? 'could not start' : `exited with code ${failure.exitCode}`;
  return `Pod ${metadata.name} failed after the change to ${describeCauses(causes)}: container ${failure?.container} ${how} (${failure?.reason}).`;
}

/** A pod that started on the change has not got it until it is ready. Undefined if every such pod is. */
export function awaitNewPods(
  updated: readonly OwnedPod[],
  reason: HoldReason,
  delivery: Delivery,
  observed: Observed,
): Progress | undefined {
  const starting = updated.filter(({ ready, createdAt }) => !ready && createdAt >= firstChangedAt(delivery));
  if (starting.length === 0) return undefined;
  const timeLeft = lastProgressAt(starting, delivery) + observed.settings.workloads.rolloutTimeout - observed.now;
  if (timeLeft > 0) return underWayWith(starting, delivery, observed, Math.min(timeLeft, HEALTH_RECHECK));
  const message = `A pod with the change to ${describeCauses(delivery.causes)} did not become ready in time. ${describeSlowPod(starting, observed) ?? ''} Look at the pod, or fix the source.`;
  return { outcome: 'failed', why: { reason, message }, requeueAfterMs: STALE_RECHECK };
}

/** After a failure, that the failing pod has gone proves nothing. Those that have the change must stay ready for a while. */
export function areSteady(pods: readonly OwnedPod[], observed: Observed): boolean {
  const { now, clockSkew, rollout, kind } = observed;
  return (
    (kind.described?.countsPods === false ? pods.length : rollout.replicas) > 0 &&
    pods.every(({ ready, readyChangedAt }) => ready && now + clockSkew >= readyChangedAt + steadyAfter(observed))
  );
}

/** `Pod web-1 is not ready.`, once one of these has been slow to start. */
export function describeSlowPod(pods: readonly OwnedPod[], { now, clockSkew }: Observed): string | undefined {
  const slow = oldestOf(pods.filter(({ ready, createdAt }) => !ready && now + clockSkew >= createdAt + SLOW_AFTER));
  return slow && `Pod ${slow.metadata.name} is not ${slow.scheduled ? 'ready' : 'scheduled'}.`;
}

/** Under way, and saying so by name where a pod is slow. */
export function underWayWith(
  pods: readonly OwnedPod[],
  delivery: Delivery,
  observed: Observed,
  requeueAfterMs: number,
): Progress {
  const { cannotCreatePods } = observed.rollout;
  const slow = cannotCreatePods ? `New pods are refused: ${cannotCreatePods}` : describeSlowPod(pods, observed);
  const message = `Pods are getting the change to ${describeCauses(delivery.causes)}. ${slow}`;
  return { outcome: 'under-way', why: slow ? { reason: 'UnderWay', message } : undefined, requeueAfterMs };
}

function steadyAfter(observed: Observed): number {
  return Math.max(STEADY_AFTER, soakOf(observed));
}

/** So that a message names the same pod for as long as it can. */
function oldestOf(pods: OwnedPod[]): OwnedPod | undefined {
  return pods.sort((a, b) => a.createdAt - b.createdAt || compareText(a.metadata.name, b.metadata.name))[0];
}
