// The `ctx` that a controller gets through the public API. It checks its arguments, notices a forgotten `await`,
// and stops working at the deadline.
import { type Clock, SECOND } from '../kube/clock.ts';
import {
  applyOptionsSchema,
  check,
  eventSchema,
  listFilterSchema,
  mergePatchSchema,
  objectNameSchema,
} from './arguments.ts';
import { Waiting } from './not-ready.ts';
import type { Awaitable, ReconcileContext } from './types.ts';

/** A promise that knows whether anyone has asked for its outcome. On a subclass, `await` calls `then` too. */
class Call<T> extends Promise<T> {
  static override readonly [Symbol.species] = Promise;
  isAwaited = false;

  override then<A = T, B = never>(
    onValue?: ((value: T) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isAwaited = true;
    return super.then(onValue, onError);
  }

  /** Resolves when the call has ended, and does not count as asking. */
  ended(): Promise<{ error: unknown } | undefined> {
    return super.then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
  }
}

/**
 * Runs `work` until it ends or its time is up. Nothing can stop a promise, so work that is overdue is left behind with
 * a `ctx` whose every call throws, and cannot undo what a later reconcile does.
 */
export async function withUserContext<T>(
  ctx: ReconcileContext,
  { clock, timeoutMs }: { clock: Clock; timeoutMs: number },
  work: (ctx: ReconcileContext) => Awaitable<T>,
): Promise<T> {
  const deadline = new AbortController();
  const running = runChecked(ctx, deadline.signal, work);
  let cancel = (): void => undefined;
  const overdue = new Promise<never>((_resolve, reject) => {
    cancel = clock.after(timeoutMs, () => {
      const message = `it did not end within ${timeoutMs / SECOND}s; pass ctx.signal to slow calls, or raise timeoutMs`;
      const why = new Waiting('ReconcileTimeout', message, { requeueAfterMs: 'backoff' });
      ctx.event('Warning', why.reason, message);
      reject(why);
      deadline.abort(why);
      running.then(
        () => ctx.log.warn({}, 'a reconcile ended after its deadline, and what it returned is dropped'),
        () => undefined,
      );
    });
  });
  return Promise.race([overdue, running]).finally(cancel);
}

/** Runs `work`, and waits for every call that it began. One that failed and was never awaited fails the whole. */
async function runChecked<T>(
  ctx: ReconcileContext,
  deadline: AbortSignal,
  work: (ctx: ReconcileContext) => Awaitable<T>,
): Promise<T> {
  const calls = new Map<Call<unknown>, Promise<{ error: unknown } | undefined>>();
  const track = <Value>(name: unknown, begin: () => Promise<Value>): Promise<Value> => {
    const call = new Call<Value>((resolve) => {
      check('object', objectNameSchema, name);
      resolve(begin());
    });
    calls.set(call, call.ended());
    return call;
  };

  const live = (): ReconcileContext => {
    deadline.throwIfAborted();
    return ctx;
  };
  let signal: AbortSignal | undefined;

  const checked: ReconcileContext = {
    get signal() {
      return (signal ??= AbortSignal.any([ctx.signal, deadline]));
    },
    log: ctx.log,
    get(resource, name) {
      check('object', objectNameSchema, name);
      return live().get(resource, name);
    },
    list(resource, filter = {}) {
      check('filter', listFilterSchema, filter);
      return live().list(resource, filter);
    },
    serves: (resource) => live().serves(resource),
    source: (resource, name) => track(name, () => live().source(resource, name)),
    apply: (resource, desired, options = {}) =>
      track(desired.metadata, () => {
        check('options', applyOptionsSchema, options);
        return live().apply(resource, desired, options);
      }),
    getOwned: (resource, name) => track(name, () => live().getOwned(resource, name)),
    listOwned: (resource) => live().listOwned(resource),
    patch: (resource, name, patch) =>
      track(name, () => {
        check('patch', mergePatchSchema, patch);
        return live().patch(resource, name, patch);
      }),
    delete: (resource, name) => track(name, () => live().delete(resource, name)),
    event(type, reason, message) {
      check('event', eventSchema, { type, reason, message });
      live().event(type, reason, message);
    },
  };

  try {
    const result = await work(checked);
    for (const [call, ended] of calls) {
      const failure = await ended;
      if (failure && !call.isAwaited) throw failure.error;
    }
    return result;
  } finally {
    await Promise.all(calls.values());
  }
}
