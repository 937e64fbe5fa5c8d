// Decides the next steps of a hot reload, and how it stands.
import { NUDGES, type PodProgress, progressOf, STEPS, untilNextStep } from '../../../delivery/pod-progress.ts';
import type { OwnedPod } from '../../../delivery/pods.ts';
import { describeCauses } from '../../../delivery/record.ts';
import { type Delivery, isRollback, revertedSources } from '../../../delivery/workload-state/state.ts';
import { MINUTE, SECOND } from '../../../kube/clock.ts';
import { compareText } from '../../../kube/ordering.ts';
import type { Observed, Pod } from '../observe/observed.ts';
import type { Mode } from '../policy/mode.ts';
import { evict, mayEvict, notReplaced } from './evict.ts';
import { type Progress, type ReloadStep, STALE_RECHECK, stalled, type DeliveryPods, waitForPods } from './progress.ts';

const FIRST_CALL_MADE = NUDGES + 1;
const TIME_TO_START = 2 * MINUTE;
const MOST_PODS_AT_ONCE = 20;

type Target = Omit<ReloadStep, 'step'>;

export function judgeReload(classified: DeliveryPods): Progress {
  const { state, delivery, observed, lacking, updated } = classified;
  const { now, settings, policy } = observed;
  // No reload can bring the good version to a pod that reads the source itself. Only one that is down is replaced.
  const rolledBack = isRollback(delivery) ? revertedSources(state, 'rollback') : [];
  const unpinned = lacking.filter(({ reads }) => rolledBack.some((source) => !reads[source]?.copy));
  const down = unpinned.find((pod) => !pod.ready && mayEvict(pod, classified));
  if (down) return evict(down, classified);

  // A pod with no node has mounted nothing yet.
  const scheduled = lacking.filter((pod) => pod.scheduled && !unpinned.includes(pod));
  const isUnrotated = ({ metadata }: Pod): boolean =>
    delivery.causes.some(({ source, keys }) => observed.classes?.[source]?.hasFiles(metadata.uid, keys) === false);
  const unrotated = scheduled.filter(isUnrotated);
  const targets = scheduled
    .filter((pod) => !isUnrotated(pod))
    .map((pod) => ({ pod, progress: progressWith(pod, delivery) }));
  const { steps, isDone, requeueAfterMs } = planSteps(targets, delivery, now, settings.kubeletRefreshPeriod);
  const message = steps.map(({ pod }) => whyNotReloadable(policy.mode, pod)).find(Boolean);
  if (message) return stalled({ reason: 'ReloadRefused', message });

  const progress =
    findRejection(targets) ?? awaitRotation(unrotated, describeCalls(targets, delivery, now), delivery, observed);
  if (!isDone || unrotated.length > 0 || !isGoingWell(progress))
    return { ...progress, effects: steps.length > 0 ? [{ type: 'reload', delivery, steps }] : [], requeueAfterMs };
  if (unpinned[0]) return notReplaced(unpinned[0], classified);
  // A pod that started on the change has not got it until it is ready.
  const starting = updated.filter(({ ready, createdAt }) => !ready && createdAt >= delivery.changedAt);
  return starting.length > 0
    ? waitForPods(classified, starting, settings.workloads.rolloutTimeout)
    : { event: 'finished' };
}

/** When the pod was last told of this delivery, by the server's clock. Undefined until it has been, and has accepted. */
export function reloadedAt(pod: Pod, delivery: Delivery, { now, serverNow }: Observed): number | undefined {
  const { done, at, rejected } = progressOf(pod, delivery.id);
  return done >= (delivery.action === 'refresh' ? NUDGES : FIRST_CALL_MADE) && !rejected
    ? at + serverNow - now
    : undefined;
}

function isGoingWell(progress: Progress): boolean {
  return progress.event === 'progressing' && (progress.why?.reason ?? 'Confirming') === 'Confirming';
}

/** The driver reports a pod's files once they are written, so a rotation takes no nudge and no second call. */
function isRotation({ causes }: Delivery): boolean {
  return causes.length > 0 && causes.every(({ source }) => source.startsWith('secretproviderclass/'));
}

function progressWith(pod: Pod, delivery: Delivery): PodProgress {
  const progress = progressOf(pod, delivery.id);
  return isRotation(delivery) && progress.done < NUDGES ? { ...progress, done: NUDGES } : progress;
}

/** Nothing can hurry the driver, so pods whose files have not rotated are waited for. */
function awaitRotation(
  pods: readonly Pod[],
  calls: Progress,
  { causes, startedAt }: Delivery,
  { now, settings }: Observed,
): Progress {
  const [name] = pods.map(({ metadata }) => metadata.name).sort();
  if (!name || !isGoingWell(calls)) return calls;
  const lack = `The CSI driver has not rotated the files of pod ${name} for ${describeCauses(causes)}`;
  return now < startedAt + settings.workloads.rolloutTimeout
    ? { event: 'progressing', why: { reason: 'UnderWay', message: `${lack} yet.` } }
    : stalled({ reason: 'NotRotated', message: `${lack}. Look at the driver on its node, or delete the pod.` });
}

/** Why this mode must not be used on pods like this, if it must not. */
export function whyNotReloadable(
  { action }: Mode,
  pod: Pick<OwnedPod, 'hostNetwork' | 'sharesProcesses'>,
): string | undefined {
  if (action === 'http' && pod.hostNetwork)
    return "A hostNetwork pod is never called, since its address is the node's. Use on-change: signal:SIGHUP, refresh or restart.";
  if (action === 'signal' && pod.sharesProcesses)
    return 'With shareProcessNamespace or hostPID, PID 1 is not the app. Use on-change: http://:PORT/PATH, refresh or restart.';
  return undefined;
}

function planSteps(
  targets: Target[],
  delivery: Delivery,
  now: number,
  kubeletPeriod: number,
): { steps: ReloadStep[]; isDone: boolean; requeueAfterMs: number } {
  targets.sort(
    (a, b) =>
      b.progress.done - a.progress.done ||
      Number(b.pod.ready) - Number(a.pod.ready) ||
      compareText(a.pod.metadata.name, b.pod.metadata.name),
  );
  const calls = isRotation(delivery) ? FIRST_CALL_MADE : STEPS.length;
  const [allowed, length] = delivery.action === 'refresh' ? [targets, NUDGES] : [oneFirst(targets), calls];
  const waits = allowed
    .filter(({ progress }) => progress.done < length)
    .map((target) => ({ ...target, wait: waitBefore(target, now, kubeletPeriod) }));
  const due = waits.filter(({ wait }) => wait <= 0).slice(0, MOST_PODS_AT_ONCE);
  return {
    steps: due.map(({ pod, progress }) => ({ pod, progress, step: STEPS[progress.done] ?? 'call' })),
    isDone: waits.length === 0,
    requeueAfterMs: Math.min(STALE_RECHECK, ...waits.map(({ wait }) => wait)),
  };
}

/** One pod goes first, and a rejection stops the rest. A pod that the call never reached says nothing about the config. */
function oneFirst(targets: readonly Target[]): readonly Target[] {
  const rejecting = targets.filter(({ progress }) => progress.rejected);
  if (rejecting.length > 0) return rejecting;
  if (targets.some(({ progress }) => progress.done >= FIRST_CALL_MADE)) return targets;
  const first = targets.findIndex(({ pod, progress }) => pod.running && progress.unanswered?.reached !== false);
  return first < 0 ? targets : targets.slice(0, first + 1);
}

function waitBefore({ pod, progress }: Target, now: number, kubeletPeriod: number): number {
  return STEPS[progress.done] === 'call' && !pod.running ? 5 * SECOND : untilNextStep(progress, now, kubeletPeriod);
}

function findRejection(targets: readonly Target[]): Progress | undefined {
  const { pod, progress } = targets.find(({ progress }) => progress.rejected) ?? {};
  return pod && { event: 'failed', trouble: { type: 'rejected', pod: pod.metadata.name, detail: progress?.rejected } };
}

function describeCalls(targets: readonly Target[], { causes, action }: Delivery, now: number): Progress {
  if (action === 'refresh') return { event: 'progressing' };
  for (const { pod, progress } of targets) {
    const isStuck = !pod.running && STEPS[progress.done] === 'call' && now - progress.at > TIME_TO_START;
    const cause = isStuck ? 'it is not running' : progress.unanswered?.cause;
    if (!cause) continue;
    const message = `Pod ${pod.metadata.name} could not be told of the change to ${describeCauses(causes)}: ${cause}. knockon keeps trying.`;
    return stalled({ reason: progress.unanswered?.refused ? 'ReloadRefused' : 'PodNotAnswering', message });
  }
  if (!targets.every(({ progress }) => progress.done >= FIRST_CALL_MADE)) return { event: 'progressing' };
  const known =
    action === 'http'
      ? 'Every pod has answered the reload with success.'
      : 'Every pod was sent the signal. knockon cannot tell whether the app reloaded.';
  const message = `${known} knockon repeats the reload once every kubelet is sure to have refreshed the files.`;
  return { event: 'progressing', why: { reason: 'Confirming', message } };
}
