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
  unanswered: z
    .object({
      tries: z.int().min(1),
      cause: z.string(),
      reached: z.boolean(),
      /** The call was turned away in a manner that lasts until a person acts, and that says nothing of the config. */
      refused: z.literal(true).optional(),
    })
    .optional(),
});

/** Kept on each pod, so that another knockon can go on from there. */
export type PodProgress = z.infer<typeof podProgressSchema>;

export type CallResult =
  { accepted: true } | { rejected: string } | { refused: string } | { unanswered: string; reached: boolean };

/** The app has looked at the request or the config, and found fault with it. Prometheus answers 500, Alloy 400. */
const REJECTIONS = [400, 409, 412, 422, 500];
/** The app, or a proxy in front of it, asks for another try. */
const TRY_AGAIN = [408, 425, 429, 502, 503, 504];

/** What the status of a reply to a reload call means. */
export function resultOfStatus(status: number): CallResult {
  const answer = `HTTP ${status}`;
  if (status >= 200 && status < 300) return { accepted: true };
  if (TRY_AGAIN.includes(status)) return { unanswered: answer, reached: true };
  if (REJECTIONS.includes(status) || (status > 505 && status < 600)) return { rejected: answer };
  return { refused: `it answered ${answer}, so the URL in on-change is wrong, switched off, or needs a login` };
}

/** What a reload last did to this pod, for whichever delivery. */
export function lastProgressOf({ metadata }: KubeObject): PodProgress | undefined {
  const text = metadata.annotations?.[PROGRESS];
  return text === undefined ? undefined : podProgressSchema.safeParse(parseJson(text)).data;
}

/** How far this pod has got with the delivery `id`. */
export function progressOf(pod: KubeObject, id: string): PodProgress {
  const progress = lastProgressOf(pod);
  return progress?.id === id ? progress : { id, done: 0, at: 0 };
}

/** How long until its next step is due. Only the last call waits for `kubeletPeriod`. */
export function untilNextStep({ done, at, unanswered }: PodProgress, now: number, kubeletPeriod = 0): number {
  const pause = unanswered
    ? backOff(unanswered.tries, SECOND, unanswered.refused ? MINUTE : 5 * MINUTE)
    : [0, BETWEEN_NUDGES, BEFORE_CALL, kubeletPeriod][done];
  // A time in the future was written by a clock that runs ahead, and is not waited for twice.
  return at > now + SECOND ? 0 : at + (pause ?? 0) - now;
}

/** A rejection stands until the pod accepts a call. */
export function afterStep(
  { id, done, unanswered, rejected }: PodProgress,
  result: CallResult | undefined,
  at: number,
): PodProgress {
  const tries = (unanswered?.tries ?? 0) + 1;
  if (result && 'unanswered' in result)
    return { id, done, at, rejected, unanswered: { tries, cause: result.unanswered, reached: result.reached } };
  if (result && 'refused' in result)
    return { id, done, at, rejected, unanswered: { tries, cause: result.refused, reached: true, refused: true } };
  return { id, done: done + 1, at, rejected: result && 'rejected' in result ? result.rejected : undefined };
}
