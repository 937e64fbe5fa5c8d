import { ExplainedError } from '../kube/errors.ts';

/** Why an object is not as its spec says. The reason and message become its `Ready` condition. */
export abstract class NotReady extends ExplainedError {
  /** One word in CamelCase, for programs. */
  readonly reason: string;
  /** When to reconcile again if nothing that was read changes first. `backoff` waits longer each time, up to a minute. */
  readonly requeueAfterMs: number | 'backoff' | undefined;

  /** A `cause` goes to the log alone. */
  constructor(
    reason: string,
    message: string,
    options: { requeueAfterMs?: number | 'backoff' | undefined; cause?: unknown } = {},
  ) {
    super(message, options);
    const unknown = Object.keys(options).find((key) => key !== 'requeueAfterMs' && key !== 'cause');
    if (unknown)
      throw new ExplainedError(
        `${reason} has the unknown option "${unknown}"; the options are requeueAfterMs and cause`,
      );
    this.reason = reason;
    this.requeueAfterMs = options.requeueAfterMs;
  }
}

/** Throw this when a person must act. It also sets the condition `Stalled`, and raises a Warning. */
export class Stalled extends NotReady {
  readonly state = 'stalled';
}

/** Throw this for what will pass by itself. It also sets the condition `Reconciling`. */
export class Waiting extends NotReady {
  readonly state = 'reconciling';
}

export function isNotReady(error: unknown): error is Stalled | Waiting {
  return error instanceof NotReady;
}
