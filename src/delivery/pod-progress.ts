import * as z from 'zod';
import { backOff, MINUTE, SECOND } from '../kube/clock.ts';
import { parseJson } from '../kube/json.ts';
import type { KubeObject } from '../kube/objects.ts';

export const PROGRESS = 'knockon.dev/progress';

/**
 * Any change to a pod's annotations makes its kubelet refresh the files, but that can outrun the kubelet's own
 * cache, and nothing confirms it. Hence a second nudge, and a second call once the kubelet must have caught up.
 */
export const STEPS = ['nudge', 'nudge', 'call', 'call'] as const;
export const NUDGES = 2;
/** A kubelet syncs a pod at most about once a second. */
const BETWEEN_NUDGES = SECOND;
const BEFORE_CALL = 1.3 * SECOND;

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

/** How far this pod has got with the delivery `id`. */
export function progressOf({ metadata }: KubeObject, id: string): PodProgress {
  const progress = podProgressSchema.safeParse(parseJson(metadata.annotations?.[PROGRESS] ?? '')).data;
  return progress?.id === id ? progress : { id, done: 0, at: 0 };
}

/** How long until its next step is due. Only the last call waits for `kubeletPeriod`. */
export function untilNextStep({ done, at, unanswered }: PodProgress, now: number, kubeletPeriod = 0): number {
  const pause = unanswered
    ? backOff(unanswered.tries, SECOND, 5 * MINUTE)
    : [0, BETWEEN_NUDGES, BEFORE_CALL, kubeletPeriod][done];
  // A time in the future was written by a clock that runs ahead, and is not waited for twice.
  return at > now + SECOND ? 0 : at + (pause ?? 0) - now;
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
