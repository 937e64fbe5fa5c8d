// Whether pods are failing, and whether the change explains it. Only a failure that it explains makes a version bad.
import type { PodFailure } from '../../../delivery/pod-failure.ts';
import type { Cause } from '../../../delivery/record.ts';
import type { Failure } from '../../../delivery/workload-state/state.ts';
import { MINUTE, SECOND } from '../../../kube/clock.ts';
import { compareText } from '../../../kube/ordering.ts';
import type { Observed, Pod } from '../observe/observed.ts';

/** Many apps exit once or twice while they wait for a sidecar or a database. The third exit comes after about 10 s. */
export const CRASH_LOOP = 3;
/** A container in a crash loop runs, and may be ready, for a moment each time. It has recovered only after this long. */
const STEADY_AFTER = 20 * SECOND;
/** How often pods are looked at while one is failing or recovering. */
export const HEALTH_RECHECK = 10 * SECOND;
/** A new pod that is still not ready after this long is named. */
const SLOW_AFTER = 30 * SECOND;
/** With no soak at all, an alert would have no time to fire. */
const SOAK_FOR_ALERTS = 5 * MINUTE;

export type Trouble = Omit<Failure, 'reason' | 'since'>;

export interface Suspicion {
  causes: readonly Cause[];
  /** What happened before this time says nothing about the change. */
  since: number;
  /** How long a pod took to turn ready before the change, if that is known. */
  readyIn: number | undefined;
  /** The exits of pods that have been replaced since. */
  earlierExits?: number;
}

/** The trouble of the oldest pod that has any. Trouble that the change explains comes first. */
export function findTrouble(
  pods: readonly Pod[],
  suspicionOf: (pod: Pod) => Suspicion,
  observed: Observed,
): Trouble | undefined {
  const troubles = oldestFirst(pods).flatMap((pod) => troublesOf(pod, suspicionOf(pod), observed));
  return troubles.find(({ notBlamed }) => !notBlamed) ?? troubles[0];
}

function troublesOf(pod: Pod, suspicion: Suspicion, observed: Observed): Trouble[] {
  const { causes, since, readyIn, earlierExits = 0 } = suspicion;
  const about = (container: string): Pick<Trouble, 'pod' | 'container' | 'notBlamed'> => ({
    pod: pod.metadata.name,
    container,
    notBlamed: getsChange(pod, container, causes) ? undefined : 'other-cause',
  });
  if (pod.ended) {
    const isLoop = pod.ended.byItself && earlierExits >= CRASH_LOOP;
    return isLoop ? [{ type: 'pod-ended', pod: pod.metadata.name, detail: pod.ended.reason }] : [];
  }
  const failing = pod.failures.filter((failure) => failure.startedAt >= since && !hasRecovered(failure, observed));
  const crashes = failing.flatMap(({ container, exitCode, exits, reason: detail }): Trouble | [] => {
    if (exitCode === undefined) return { type: 'cannot-start', ...about(container), detail, notBlamed: 'other-cause' };
    return exits + earlierExits >= CRASH_LOOP ? { type: 'exits', ...about(container), exitCode, detail } : [];
  });
  const patience = readyIn === undefined ? observed.settings.workloads.rolloutTimeout : Math.max(MINUTE, 3 * readyIn);
  const overdue = pod.unreadyContainers.filter(
    ({ startedAt }) => observed.serverNow >= Math.max(startedAt, pod.readyChangedAt, since) + patience,
  );
  return [...crashes, ...overdue.map(({ name }): Trouble => ({ type: 'unready', ...about(name) }))];
}

/** What an init container reads, it may render for all the others. A source that no spec names may reach any. */
export function getsChange({ reads, initContainers }: Pod, container: string, causes: readonly Cause[]): boolean {
  return causes.some(({ source }) => {
    const { containers } = reads[source] ?? {};
    return !containers || containers.some((name) => name === container || initContainers.includes(name));
  });
}

/** Whether it has been ready for long enough that no crash loop is hiding behind that. */
export function isSteady(pod: Pod, observed: Observed, since = 0): boolean {
  return pod.ready && pod.failures.every((failure) => failure.at < since || hasRecovered(failure, observed));
}

/** After a failure, that the failing pod has gone proves nothing. Those that have the change must stay ready for a while. */
export function haveRecovered(pods: readonly Pod[], since: number, observed: Observed): boolean {
  const { serverNow, rollout, kind } = observed;
  const hasStayedReady = (pod: Pod): boolean =>
    isSteady(pod, observed) && (pod.readyChangedAt < since || serverNow >= pod.readyChangedAt + steadyAfter(observed));
  const hasReplicas = kind.described?.countsPods === false ? pods.length > 0 : rollout.replicas > 0;
  return hasReplicas && (pods.length > 0 || rollout.phase !== 'progressing') && pods.every(hasStayedReady);
}

/** `Pod web-1 is not ready.`, once one of these has exited or been slow to start. */
export function describeSlowPod(pods: readonly Pod[], observed: Observed): string | undefined {
  for (const { metadata, failures, ready, scheduled, createdAt } of oldestFirst(pods)) {
    const exit = failures.find((failure) => failure.exitCode !== undefined && !hasRecovered(failure, observed));
    if (exit) return `Container ${exit.container} of pod ${metadata.name} has exited with code ${exit.exitCode}.`;
    if (!ready && observed.serverNow >= createdAt + SLOW_AFTER)
      return `Pod ${metadata.name} is not ${scheduled ? 'ready' : 'scheduled'}.`;
  }
  return undefined;
}

/** How long the quickest of these pods took from its last container's start until it was ready. */
export function timeToReady(pods: readonly Pod[]): number | undefined {
  const times = pods.flatMap(({ ready, readyChangedAt, createdAt, startedAt }) =>
    ready ? Math.max(0, readyChangedAt - Math.max(createdAt, ...startedAt)) : [],
  );
  return times.length > 0 ? Math.min(...times) : undefined;
}

/** How long pods must stay ready before a delivery to this workload is finished. */
export function soakOf({ policy, settings }: Pick<Observed, 'policy' | 'settings'>): number {
  if (policy.mode.action === 'rerun') return 0;
  const soak = policy.soak ?? settings.workloads.soak;
  return soak || policy.failOnAlerts.length === 0 ? soak : SOAK_FOR_ALERTS;
}

function hasRecovered({ recoveredAt = Infinity }: PodFailure, observed: Observed): boolean {
  return observed.serverNow >= recoveredAt + steadyAfter(observed);
}

function steadyAfter(observed: Observed): number {
  return Math.max(STEADY_AFTER, soakOf(observed));
}

/** So that a message names the same pod for as long as it can. */
function oldestFirst(pods: readonly Pod[]): Pod[] {
  return [...pods].sort((a, b) => a.createdAt - b.createdAt || compareText(a.metadata.name, b.metadata.name));
}
