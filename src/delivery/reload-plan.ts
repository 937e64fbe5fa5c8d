import * as z from 'zod';
import { backOff, MINUTE, SECOND } from '../kube/clock.ts';
import { parseJson } from '../kube/json.ts';
import type { Progress } from './holds.ts';
import type { OwnedPod } from './pods.ts';
import { type Delivery, describeCauses } from './record.ts';
import { lacksChange } from './replacement.ts';

export const PROGRESS = 'knockon.dev/progress';

/**
 * Any change to a pod's annotations makes its kubelet refresh the files, but that can outrun the kubelet's own
 * cache, and nothing confirms it. Hence a second nudge, and a second call once the kubelet must have caught up.
 */
const STEPS = ['nudge', 'nudge', 'call', 'call'] as const;
const FIRST_CALL_MADE = 3;
/** A kubelet syncs a pod at most about once a second. */
const BETWEEN_NUDGES = SECOND;
const BEFORE_CALL = 1.3 * SECOND;
const TIME_TO_START = 2 * MINUTE;
const MOST_PODS_AT_ONCE = 20;

const podProgressSchema = z.object({
  /** The delivery that this is about. */
  id: z.string(),
  /** How many of the steps are behind it, and when the last attempt was made. */
  done: z.int().min(0),
  at: z.int(),
  /** What the app answered to the last call, if that was an error. */
  rejected: z.string().optional(),
  /** Calls in a row that got no answer, why, and whether the app may have got the last one all the same. */
  unanswered: z.object({ tries: z.int().min(1), cause: z.string(), reached: z.boolean() }).optional(),
});

/** Kept on each pod, so that another knockon can go on from there. */
export type PodProgress = z.infer<typeof podProgressSchema>;

export type CallResult = { accepted: true } | { rejected: string } | { unanswered: string; reached: boolean };

export interface Target {
  pod: OwnedPod;
  progress: PodProgress;
}

export interface ReloadPlan extends Progress {
  /** To take now. Plan again afterwards. */
  steps: (Target & { step: (typeof STEPS)[number] })[];
}

export function planReload(
  pods: readonly OwnedPod[],
  delivery: Delivery,
  now: number,
  kubeletPeriod: number,
): ReloadPlan {
  const length = delivery.action === 'refresh' ? 2 : STEPS.length;
  // A pod with no node has mounted nothing yet.
  const targets = pods
    .filter((pod) => pod.scheduled && lacksChange(pod, delivery))
    .map((pod) => ({ pod, progress: progressOf(pod, delivery.id) }))
    .sort(
      (a, b) =>
        b.progress.done - a.progress.done ||
        Number(b.pod.ready) - Number(a.pod.ready) ||
        a.pod.metadata.name.localeCompare(b.pod.metadata.name),
    );
  const allowed = delivery.action === 'refresh' ? targets : withoutRisk(targets);
  const open = allowed.filter(({ progress }) => progress.done < length);
  const waits = open.map((target) => ({ ...target, wait: waitBefore(target, now, kubeletPeriod) }));
  const steps = waits.filter(({ wait }) => wait <= 0).slice(0, MOST_PODS_AT_ONCE);
  const obstacle = obstacleAmong(targets, delivery, now);
  return {
    steps: steps.map(({ pod, progress }) => ({ pod, progress, step: STEPS[progress.done] ?? 'call' })),
    finished: open.length === 0 && !obstacle,
    obstacle,
    againIn: Math.min(30 * SECOND, ...waits.map(({ wait }) => wait)),
  };
}

export function afterStep(
  { id, done, unanswered }: PodProgress,
  result: CallResult | undefined,
  at: number,
): PodProgress {
  if (result && 'unanswered' in result) {
    return {
      id,
      done,
      at,
      unanswered: { tries: (unanswered?.tries ?? 0) + 1, cause: result.unanswered, reached: result.reached },
    };
  }
  return { id, done: done + 1, at, rejected: result && 'rejected' in result ? result.rejected : undefined };
}

function progressOf({ metadata }: OwnedPod, id: string): PodProgress {
  const progress = podProgressSchema.safeParse(parseJson(metadata.annotations?.[PROGRESS] ?? '')).data;
  return progress?.id === id ? progress : { id, done: 0, at: 0 };
}

/** One pod goes first, and a rejection stops the rest. A pod that the call never reached says nothing about the config. */
function withoutRisk(targets: readonly Target[]): readonly Target[] {
  const rejecting = targets.filter(({ progress }) => progress.rejected);
  if (rejecting.length > 0) return rejecting;
  if (targets.some(({ progress }) => progress.done >= FIRST_CALL_MADE)) return targets;
  const first = targets.findIndex(({ pod, progress }) => pod.running && progress.unanswered?.reached !== false);
  return first < 0 ? targets : targets.slice(0, first + 1);
}

function waitBefore({ pod, progress: { done, at, unanswered } }: Target, now: number, kubeletPeriod: number): number {
  if (STEPS[done] === 'call' && !pod.running) return 5 * SECOND;
  const pause = unanswered
    ? backOff(unanswered.tries, SECOND, 5 * MINUTE)
    : [0, BETWEEN_NUDGES, BEFORE_CALL, kubeletPeriod][done];
  // A time in the future was written by a clock that runs ahead, and is not waited for twice.
  return at > now + SECOND ? 0 : at + (pause ?? 0) - now;
}

function obstacleAmong(targets: readonly Target[], { causes, action }: Delivery, now: number): Progress['obstacle'] {
  const change = describeCauses(causes);
  for (const { pod, progress } of targets) {
    if (!progress.rejected) continue;
    const message = `Pod ${pod.metadata.name} answered ${progress.rejected} to the change to ${change}, so no other pod is told. Mend the source.`;
    return { reason: 'ConfigRejected', message };
  }
  for (const { pod, progress } of targets) {
    const isStuck =
      !pod.running && STEPS[progress.done] === 'call' && action !== 'refresh' && now - progress.at > TIME_TO_START;
    const cause = isStuck ? 'it is not running' : progress.unanswered?.cause;
    if (!cause) continue;
    const message = `Pod ${pod.metadata.name} could not be told of the change to ${change}: ${cause}. knockon keeps trying.`;
    return { reason: 'PodNotAnswering', message };
  }
  const allCalled = action !== 'refresh' && targets.every(({ progress }) => progress.done >= FIRST_CALL_MADE);
  if (!allCalled || targets.every(({ progress }) => progress.done >= STEPS.length)) return undefined;
  return {
    reason: 'Confirming',
    message: 'Every pod has reloaded. Each is told once more when its kubelet is sure to have refreshed the files.',
  };
}
