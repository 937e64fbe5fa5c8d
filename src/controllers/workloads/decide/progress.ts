// A delivery with its pods sorted by what they hold, and the forms in which each means of delivery reports on it.
import { describeCauses, FINGERPRINT } from '../../../delivery/record.ts';
import type { Explanation } from '../../../delivery/workload-state/reasons.ts';
import { type Delivery, isRollback, type WorkloadState } from '../../../delivery/workload-state/state.ts';
import type { PodProgress, STEPS } from '../../../delivery/pod-progress.ts';
import { SECOND } from '../../../kube/clock.ts';
import { recordedTimeline, versionsOf } from '../observe/evidence.ts';
import { livingPods, type Observed, type Pod } from '../observe/observed.ts';
import { describeSlowPod, getsChange, HEALTH_RECHECK, type Trouble } from './blame.ts';
import { targetOf } from './targets.ts';

/** While some pods are stale we look this often whether they have been replaced, in case no watch tells us. */
export const STALE_RECHECK = 30 * SECOND;

export interface ReloadStep {
  pod: Pod;
  progress: PodProgress;
  step: (typeof STEPS)[number];
}

export type PodEffect = { type: 'evict'; pod: Pod } | { type: 'reload'; delivery: Delivery; steps: ReloadStep[] };

/** What the pods show of a delivery. `unchanged` means that nothing new is known, so what was known still stands. */
export type Progress = (
  | { event: 'finished' | 'unchanged' | 'undone' }
  | { event: 'progressing' | 'soaking'; why?: Explanation | undefined }
  | { event: 'failed'; trouble: Trouble }
) & {
  effects?: PodEffect[];
  /** What has been learned about the delivery itself. */
  update?: Pick<Delivery, 'cachedOn' | 'soakingSince' | 'exitedPods'>;
  /** When to look again, if no watch will tell us. */
  requeueAfterMs?: number;
};

export interface DeliveryPods {
  state: WorkloadState;
  delivery: Delivery;
  observed: Observed;
  /** The living pods that may hold anything but what this delivery brings, and the rest of them. */
  lacking: Pod[];
  updated: Pod[];
  /** Whether the pod, living or not, holds only what this delivery brings, and whether it may hold that. */
  has: (pod: Pod) => boolean;
  mayHave: (pod: Pod) => boolean;
}

export function classifyPods(state: WorkloadState, delivery: Delivery, observed: Observed): DeliveryPods {
  const { template, kind, consumption, pins } = observed;
  const sources = consumption.flatMap((consumed) => {
    const { name } = consumed;
    const { revertedBy } = state.verdicts?.[name] ?? {};
    const isDelivered = state.history?.[name] !== undefined || delivery.causes.some(({ source }) => source === name);
    const isRolledBack = revertedBy === 'rollback';
    if (isRollback(delivery) ? !isDelivered && !isRolledBack : !isDelivered || revertedBy) return [];
    const timeline = recordedTimeline(state, name);
    const target = targetOf(state, name, observed)?.digest;
    // A pod may have a later change than this delivery's, from a rollout of the user's own.
    const wanted = revertedBy ? [target] : [timeline.at(-1)?.digest, target, pins?.sources[name]?.newest?.digest];
    return { consumed, timeline, wanted };
  });
  // A pod of the template that a delivery wrote, or was left to, needs no timestamps to show that it came after.
  const cameAfter = (pod: Pod): boolean => {
    // Another controller may copy the fingerprint onto a running pod.
    if (kind.described && pod.createdAt < delivery.changedAt) return false;
    // An undo brings back a template that may still have pods from long before.
    const isRecent = pod.createdAt + 2 * SECOND >= delivery.changedAt;
    if (delivery.action === 'rollout') return pod.current && delivery.template === template.digest && isRecent;
    const { action, id } = delivery;
    return action === 'restart' && template.fingerprint === id && pod.metadata.annotations?.[FINGERPRINT] === id;
  };
  const holds = (pod: Pod, test: 'every' | 'some'): boolean =>
    sources.every(({ consumed, timeline, wanted }) => {
      const versions = versionsOf(pod, consumed, timeline, observed, cameAfter(pod) ? 'after-last-change' : 'unknown');
      return versions[test]((digest) => wanted.includes(digest));
    });
  const [lacking, updated]: [Pod[], Pod[]] = [[], []];
  for (const pod of livingPods(observed)) (holds(pod, 'every') ? updated : lacking).push(pod);
  const [has, mayHave] = [(pod: Pod) => holds(pod, 'every'), (pod: Pod) => holds(pod, 'some')];
  return { state, delivery, observed, lacking, updated, has, mayHave };
}

/** When the first of the changes that pods may lack was made. */
export function firstChangedAt({ history = {} }: WorkloadState, changedAt: number): number {
  return Math.min(changedAt, ...Object.values(history).flatMap((versions) => versions[1]?.since ?? []));
}

/** Under way, and naming a pod that is slow. It fails once the delivery has gone this long without a new pod. */
export function waitForPods(
  classified: DeliveryPods,
  pods: readonly Pod[],
  timeout: number,
  poll = HEALTH_RECHECK,
): Progress {
  const { delivery, observed } = classified;
  const timeLeft = timeUntilOverdue(classified, timeout);
  if (timeLeft <= 0) return overdue(classified, 'deadline');
  const { cannotCreatePods } = observed.rollout;
  const slow = cannotCreatePods ? `New pods are refused: ${cannotCreatePods}` : describeSlowPod(pods, observed);
  const message = `Pods are getting the change to ${describeCauses(delivery.causes)}. ${slow}`;
  const why = slow ? { reason: 'UnderWay' as const, message } : undefined;
  return { event: 'progressing', why, requeueAfterMs: Math.min(timeLeft, poll) };
}

/** Like a Deployment's deadline, a timeout counts from the last new pod, so that a large set is given its time. */
export function timeUntilOverdue({ delivery, observed, lacking, updated }: DeliveryPods, timeout: number): number {
  const { now, serverNow } = observed;
  const newestPod = [...lacking, ...updated].reduce((latest, { createdAt }) => Math.max(latest, createdAt), 0);
  return Math.max(delivery.startedAt - now, newestPod - serverNow) + timeout;
}

/** Time that runs out is put down to the change only if the pods show no other cause, such as a full cluster. */
export function overdue(classified: DeliveryPods, type: 'deadline' | 'aborted' | 'controller'): Progress {
  const { delivery, observed, lacking, updated } = classified;
  const slow = updated.filter(({ ready }) => !ready);
  const runsUnready = (pod: Pod): boolean =>
    pod.unreadyContainers.some(({ name }) => getsChange(pod, name, delivery.causes));
  const controllerReportsFailure = observed.rollout.phase === 'failed' && !observed.rollout.cannotCreatePods;
  const isExplained =
    slow.length > 0
      ? slow.some(runsUnready)
      : controllerReportsFailure && (type !== 'deadline' || lacking.length === 0);
  const leftBehind = observed.rollout.phase === 'done' ? lacking[0] : undefined;
  const detail =
    describeSlowPod([...updated, ...lacking], observed) ??
    (leftBehind &&
      `Its controller calls it done, but pod ${leftBehind.metadata.name} was not replaced. A restart in place gives no new env, so delete that pod.`);
  const trouble: Trouble = { type, detail, notBlamed: isExplained || type === 'aborted' ? undefined : 'other-cause' };
  return { event: 'failed', trouble, requeueAfterMs: STALE_RECHECK };
}

/** The rest of the pods will not get it until a person acts. */
export function stalled(why: Explanation): Progress {
  return { event: 'progressing', why, requeueAfterMs: STALE_RECHECK };
}
