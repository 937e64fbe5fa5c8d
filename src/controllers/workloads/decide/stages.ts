// The order in which a shared source reaches its dependents: one first, then 4, then 16. A stage is a trial of the
// change for those after it. `pacing/stages.ts` gathers the dependents, and each of them judges its own trial.
import { UNDELIVERED } from '../../../delivery/changes.ts';
import { type Delivery, isRollback, type WorkloadState } from '../../../delivery/workload-state/state.ts';
import { MINUTE, SECOND } from '../../../kube/clock.ts';
import { compareText } from '../../../kube/ordering.ts';
import { waitsForPerson } from '../../../kube/rollout.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import type { RolloutStatus } from '../kinds/kind.ts';
import type { Observed, Pod } from '../observe/observed.ts';
import type { Policy } from '../policy/policy.ts';
import { awaitAlerts } from './alerts.ts';
import { getsChange, HEALTH_RECHECK, isSteady, soakOf } from './blame.ts';
import { classifyPods } from './progress.ts';
import { reloadedAt } from './reload-plan.ts';

const GROWTH = 4;
/** So many trials of a stage that show nothing are made up for. More would crawl through a cluster that is full. */
const MOST_REPLACEMENTS = 2;
const LEAST_TRIAL = 10 * SECOND;
/** A workload that shows nothing of the change in this long no longer holds up the rest. */
export const PATIENCE = 2 * MINUTE;

/** A Secret's old value is often revoked, and a client that went before its server would fail and hold that back. */
export function isStaged({ source, state }: Consumed, { settings }: Pick<Observed, 'settings'>): boolean {
  return settings.workloads.stages && !state?.urgent && (state?.stages ?? source.kind === 'ConfigMap');
}

/** A dependent that still lacks the change. */
export interface Due {
  name: string;
  /** Lower goes first. Undefined for one that cannot be a trial, and so goes in the last stage. */
  rank: number | undefined;
}

/** One that was given it in a stage. */
export interface Given {
  name: string;
  stage: number;
  holdsNextStage: boolean;
  /** Its trial has shown nothing. */
  isSkipped?: boolean;
}

export interface Stage {
  number: number;
  members: string[];
  /** All those of earlier stages, in order. */
  earlier: string[];
  mayBegin: boolean;
  /** Whether any other stage waits for this one. */
  isTrial: boolean;
}

/** The stages of those that are due, in order. */
export function planStages(due: readonly Due[], given: readonly Given[]): Stage[] {
  const candidates = due
    .filter(({ rank }) => rank !== undefined)
    .sort((a, b) => (a.rank ?? 0) - (b.rank ?? 0) || compareText(a.name, b.name))
    .map(({ name }) => name);
  const last = due.filter(({ rank }) => rank === undefined).map(({ name }) => name);
  const stages: Stage[] = [];
  let [earlier, mayBegin] = [new Array<string>(), true];
  const highest = Math.max(0, ...given.map(({ stage }) => stage));
  for (let number = 1; candidates.length + last.length > 0; number++) {
    const begun = given.filter(({ stage }) => stage === number).sort((a, b) => compareText(a.name, b.name));
    const replacements = Math.min(MOST_REPLACEMENTS, begun.filter(({ isSkipped }) => isSkipped).length);
    const room = number < highest ? 0 : GROWTH ** (number - 1) + replacements - begun.length;
    const members = candidates.splice(0, Math.max(0, room));
    if (members.length + begun.length === 0 && number > highest) members.push(...last.splice(0));
    if (members.length > 0)
      stages.push({ number, members, earlier, mayBegin, isTrial: candidates.length + last.length > 0 });
    earlier = [...earlier, ...begun.map(({ name }) => name), ...members];
    mayBegin &&= members.length === 0 && !begun.some(({ holdsNextStage }) => holdsNextStage);
  }
  return stages;
}

/**
 * How much it would cost if the change failed on this workload: nothing, some of its ready pods, or all of them.
 * Undefined if its pods would say nothing about the change.
 */
export function rankOf(
  { mode, check }: Policy,
  rollout: RolloutStatus,
  state: WorkloadState,
  source: string,
): number | undefined {
  const { replicas, readyReplicas, phase, podsAtRisk = 1 } = rollout;
  if (mode.action === 'rerun' || replicas === 0) return undefined;
  if (mode.action === 'restart' && (waitsForPerson(phase) || rollout.aborted)) return undefined;
  // A workload that the last change to this source broke, or may have, is the one that needs the next.
  const { delivery, pending } = state;
  const isOnTrial = delivery?.stages?.[source] !== undefined && delivery.trial === undefined;
  const isRepeated = pending?.history[source] !== undefined && state.sources[source]?.digest === UNDELIVERED.digest;
  if (state.verdicts?.[source]?.bad || isOnTrial || isRepeated) return 0;
  if (readyReplicas < replicas || delivery?.phase === 'Failed') return undefined;
  // An app may refuse a signal or new files in silence, so without a check it proves the least.
  if ((mode.action === 'signal' || mode.action === 'refresh') && !check) return 7;
  const lost = mode.action === 'http' ? 0 : mode.action === 'restart' ? podsAtRisk : 1;
  const cost = lost === 0 ? 0 : lost < replicas ? 1 : 2;
  // Among equals, one with a check tries the change before any pod has it.
  return 1 + 2 * cost + Number(!check);
}

/** For a delivery that was given a stage. */
export function holdsNextStage(delivery: Delivery, isResumed: boolean): boolean {
  return speaksAgainst(delivery) ? !isResumed : delivery.trial === undefined;
}

function speaksAgainst(delivery: Delivery): boolean {
  const { phase, failure } = delivery;
  return isRollback(delivery) || phase === 'Undone' || (phase === 'Failed' && !failure?.notBlamed);
}

/** Ends the trial once a pod has been ready on the change for 10 s or the soak, or if its pods can show nothing. */
export function judgeTrial(state: WorkloadState, observed: Observed): { state: WorkloadState; requeueAfterMs: number } {
  const { delivery } = state;
  const isOpen = delivery?.stages && !delivery.trial && !observed.refusal;
  if (!isOpen || speaksAgainst(delivery)) return { state, requeueAfterMs: Infinity };
  const { now, serverNow } = observed;
  const end = (trial: Delivery['trial']): ReturnType<typeof judgeTrial> => ({
    state: { ...state, delivery: { ...delivery, trial } },
    requeueAfterMs: Infinity,
  });
  const wait = (time: number): ReturnType<typeof judgeTrial> => ({
    state,
    requeueAfterMs: Math.min(time, HEALTH_RECHECK),
  });

  const { lacking, updated } = classifyPods(state, delivery, observed);
  // Where no pod can be seen, there is only the word of the workload's controller.
  if (delivery.phase === 'Succeeded' && lacking.length + updated.length === 0)
    return end(observed.rollout.replicas > 0 ? 'passed' : 'skipped');
  const hasItSince = (pod: Pod): number | undefined =>
    reloadedAt(pod, delivery, observed) ?? (updated.includes(pod) ? pod.createdAt : undefined);
  const hasStarted = (pod: Pod): boolean => {
    const exited = pod.failures.flatMap(({ container, exitCode }) => (exitCode === undefined ? [] : container));
    const running = pod.unreadyContainers.map(({ name }) => name);
    return pod.ready || [...running, ...exited].some((container) => getsChange(pod, container, delivery.causes));
  };
  const started = [...updated, ...lacking].filter((pod) => hasItSince(pod) !== undefined && hasStarted(pod));
  if (started.length === 0) {
    const timeLeft = delivery.startedAt + PATIENCE - now;
    return timeLeft > 0 ? wait(timeLeft) : end('skipped');
  }
  if (delivery.phase === 'Failed') return end('skipped');
  const isFailing = (pod: Pod): boolean => pod.failures.length > 0 && !isSteady(pod, observed, delivery.changedAt);
  if (started.some(isFailing)) return wait(HEALTH_RECHECK);
  const readySince = started.flatMap((pod) =>
    pod.ready ? Math.max(hasItSince(pod) ?? 0, pod.readyChangedAt, ...pod.startedAt) : [],
  );
  const timeLeft = Math.min(...readySince) + Math.max(LEAST_TRIAL, soakOf(observed)) - serverNow;
  if (timeLeft > 0) return wait(timeLeft);
  const alerts = delivery.phase === 'Succeeded' ? undefined : awaitAlerts(now + timeLeft, observed);
  return alerts ? wait(alerts.requeueAfterMs) : end('passed');
}
