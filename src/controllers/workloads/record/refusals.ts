import { describeRefusal } from '../../../engine/loop.ts';
import { backOff, MINUTE, SECOND } from '../../../kube/clock.ts';
import { ApiError, ExplainedError, hasStatus, isRefusal } from '../../../kube/errors.ts';
import { shorten } from '../../../kube/wording.ts';
import { OPERATOR_NAME } from '../../../names.ts';
import { AlteredWriteError } from '../effects/write-workload.ts';
import type { Explanation } from '../../../delivery/workload-state/reasons.ts';

export interface Refusal {
  why: Explanation;
  retryAt: number;
}

/** A server error that comes this many times in a row is most often an admission webhook that is down. */
const TRIES_BEFORE_BLOCKED = 5;

/** The requests that keep failing, for each workload. Losing this only brings the next try forward. */
export class Refusals {
  readonly #byKey = new Map<string, { failures: number; refusal?: Refusal }>();

  /** The refusal whose next try is not due yet. */
  active(key: string, now: number): Refusal | undefined {
    const { refusal } = this.#byKey.get(key) ?? {};
    return refusal && now < refusal.retryAt ? refusal : undefined;
  }

  /** Gives undefined for a failure that may well pass, which the caller throws on, for the loop to retry. */
  note(key: string, error: unknown, now: number): Refusal | undefined {
    // A conflict only means that our cache is a step behind, and a 404 that the workload has gone.
    if (!(error instanceof ExplainedError) || hasStatus(error, 404, 409)) return undefined;
    const failures = (this.#byKey.get(key)?.failures ?? 0) + 1;
    const why = explain(error, failures);
    const tries =
      isRefusal(error) || error instanceof AlteredWriteError ? failures : failures - TRIES_BEFORE_BLOCKED + 1;
    const refusal = why && { why, retryAt: now + backOff(tries, SECOND, MINUTE) };
    this.#byKey.set(key, { failures, refusal });
    return refusal;
  }

  forget(key: string): void {
    this.#byKey.delete(key);
  }
}

function explain(error: ExplainedError, failures: number): Explanation | undefined {
  if (error instanceof AlteredWriteError) return { reason: 'WriteAltered', message: error.message };
  if (!(error instanceof ApiError) || (!isRefusal(error) && failures < TRIES_BEFORE_BLOCKED)) return undefined;
  return { reason: 'RequestRefused', message: shorten(describeRefusal(error, OPERATOR_NAME), 900) };
}
