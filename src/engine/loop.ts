import type { Client, Write } from '../kube/client.ts';
import { backOff, type Clock, MINUTE } from '../kube/clock.ts';
import { type ApiError, ExplainedError, hasStatus, isRefusal } from '../kube/errors.ts';
import { keyOf, type KubeObject, nameFromKey } from '../kube/objects.ts';
import type { Cache } from './cache.ts';
import type { EventRecorder } from './events.ts';
import { type Logger, messageWithCauses, withFields } from './logger.ts';
import type { EngineMetrics } from './metrics.ts';
import { NotReady } from './not-ready.ts';
import { type Priority, WorkQueue } from './queue.ts';
import { type Read, worthKeeping } from './read-index.ts';
import { changeOf, SelfTriggers } from './self-triggers.ts';
import { yieldIfDue } from './time-slice.ts';
import { labelOf, type View, type Watch } from './view.ts';
import { DryRunStop } from './write-guard.ts';

/** What one run of `reconcile` works with. */
export interface LoopContext {
  /** Cached reads. Whatever is read here wakes this object again when it changes. */
  view: View;
  /** Live reads, and writes. The object's next reconcile waits until the cache shows what this one wrote. */
  client: Client;
  log: Logger;
}

/**
 * Undefined: nothing more to do until something changes. `unstored` says that the reconcile has seen a change of which
 * the object, as it is stored, does not tell yet.
 */
export type Requeue = { requeueAfterMs: number; unstored?: boolean } | undefined;

export interface Reconciler<T extends KubeObject> {
  readonly watch: Watch<T>;
  /** How many objects are worked on at once. Default 4. */
  readonly workers?: number | undefined;
  /** Backs off, with a Warning, when many reconciles in a row are woken by nothing but their own writes. */
  readonly slowsSelfTriggers?: boolean;
  /** Is never told what woke it. If it throws, it runs again with back-off, and the message is logged. */
  reconcile(object: T, ctx: LoopContext): Promise<Requeue>;
  /** How long a change to this object waits for further ones, in milliseconds. Default 0. */
  gathersFor?(object: T): number;
  /** Reads, at start, what its first reconcile will. A change to that then overtakes the other objects' first reconciles. */
  subscribe?(object: T, view: View): void;
  /** The object is gone: drop whatever is kept in memory for it. */
  forget?(key: string): void;
}

export interface LoopOptions {
  cache: Cache;
  client: Client;
  clock: Clock;
  log: Logger;
  events: EventRecorder;
  metrics: EngineMetrics;
  onGone?: ((key: string) => void) | undefined;
}

/** A condition with these words, and the Warning that the loop raises, count as one. */
export function describeRefusal({ message }: ApiError, operatorName: string): string {
  return `The API server refused ${operatorName}, which keeps trying: ${message}`;
}

/** Runs one reconciler over every object of its kind, and is the one place that turns an outcome into a retry. */
export class Loop<T extends KubeObject> {
  readonly #reconciler: Reconciler<T>;
  readonly #options: LoopOptions;
  readonly #queue: WorkQueue;
  readonly #reads = new Map<string, Read[]>();
  readonly #failures = new Map<string, number>();
  /** The keys whose last reconcile failed, or left something unstored. */
  readonly #unstored = new Set<string>();
  readonly #working = new Set<Promise<void>>();
  readonly #selfTriggers: SelfTriggers | undefined;
  #running = false;
  #resumed: Promise<void> | undefined;

  constructor(reconciler: Reconciler<T>, options: LoopOptions) {
    this.#reconciler = reconciler;
    this.#options = options;
    this.#selfTriggers = reconciler.slowsSelfTriggers ? new SelfTriggers() : undefined;
    // Deferred, so that no reconcile starts in the middle of a store's update.
    this.#queue = new WorkQueue(options.clock, () => queueMicrotask(() => this.#startWorkers()));
    options.metrics.addQueue(labelOf(reconciler.watch), this.#queue);
    options.cache.add(reconciler.watch).store.subscribe((before, after) => {
      const object = after ?? before;
      const delay = after && this.#running ? reconciler.gathersFor?.(after) : 0;
      if (object && delay) this.#queue.addSoon(keyOf(object.metadata), delay);
      else if (object) this.wake(keyOf(object.metadata), 'normal', changeOf(before, after));
    });
  }

  /** Asks for a reconcile of the object with this key. `change` is the cause, if a watch reported one. */
  wake(key: string, priority: Priority = 'normal', change?: string): void {
    this.#selfTriggers?.noteWake(key, change);
    if (this.#running) this.#queue.add(key, priority);
  }

  /** The uids of the objects that may not show all that the caches have seen. Undefined unless the loop runs. */
  get unfinished(): string[] | undefined {
    if (!this.#running) return undefined;
    return [...new Set([...this.#queue.busy, ...this.#unstored])].flatMap(
      (key) => this.#options.cache.get(this.#reconciler.watch, nameFromKey(key))?.metadata.uid ?? [],
    );
  }

  /** Call once every cache has synced. */
  start(): void {
    this.#running = true;
    for (const object of this.#options.cache.list(this.#reconciler.watch)) {
      const [key, reads] = [keyOf(object.metadata), new Array<Read>()];
      this.#reconciler.subscribe?.(object, this.#trackingView(key, reads));
      this.#keepReads(key, reads, false);
      this.wake(key, 'background');
    }
  }

  /** Resolves when the reconciles in flight have ended. */
  async stop(): Promise<void> {
    this.#running = false;
    await Promise.all(this.#working);
    this.#queue.cancelDelays();
  }

  #startWorkers(): void {
    while (this.#running && this.#working.size < (this.#reconciler.workers ?? 4)) {
      if (this.#queue.sizes.ready === 0 || this.#yieldsFirst()) return;
      const key = this.#queue.take();
      if (key === undefined) return;
      const work = this.#work(key).finally(() => {
        this.#working.delete(work);
        this.#startWorkers();
      });
      this.#working.add(work);
    }
  }

  /** If so, workers are started again once the event loop has had a turn. */
  #yieldsFirst(): boolean {
    this.#resumed ??= yieldIfDue()?.then(() => {
      this.#resumed = undefined;
      this.#startWorkers();
    });
    return this.#resumed !== undefined;
  }

  async #work(key: string): Promise<void> {
    const { cache, client, metrics } = this.#options;
    const kind = labelOf(this.#reconciler.watch);
    const object = cache.get(this.#reconciler.watch, nameFromKey(key));
    const log = withFields(this.#options.log, { kind, object: key });
    const reads: Read[] = [];
    const writes: Write[] = [];
    let outcome: Requeue;
    let failed = false;
    this.#selfTriggers?.begin(key);
    try {
      const ctx = {
        view: this.#trackingView(key, reads),
        client: client.with({ afterWrite: (write) => writes.push(write) }),
        log,
      };
      if (object) outcome = await this.#reconciler.reconcile(object, ctx);
      else this.#forget(key);
      this.#failures.delete(key);
    } catch (error) {
      failed = true;
      outcome = this.#afterFailure(key, object, error, log);
    }
    metrics.countReconcile(kind, failed ? 'error' : 'success');
    this.#keepReads(key, reads, failed);
    if (failed || outcome?.unstored) this.#unstored.add(key);
    else this.#unstored.delete(key);
    if (this.#running && outcome && outcome.requeueAfterMs < Infinity)
      this.#queue.addAfter(key, Math.max(0, outcome.requeueAfterMs));
    // The worker is free now; only the key is held.
    if (writes.length > 0) void cache.catchUp(writes).then(() => this.#release(key, object, writes));
    else this.#release(key, object, writes);
  }

  #release(key: string, object: T | undefined, writes: readonly Write[]): void {
    const looping = this.#selfTriggers?.end(key, writes);
    if (!looping || !object || !this.#running) return this.#queue.done(key);
    const subject = { resource: this.#reconciler.watch.resource, metadata: object.metadata };
    this.#options.events.warning(subject, 'ReconcileLoop', looping.message);
    this.#queue.done(key, looping.delay);
  }

  #forget(key: string): void {
    this.#reconciler.forget?.(key);
    this.#options.onGone?.(key);
  }

  #trackingView(key: string, reads: Read[]): View {
    const { cache } = this.#options;
    const reader = { key, loop: this };
    return {
      get(watch, name) {
        const cached = cache.of(watch);
        reads.push(cached.reads.addGet(name, reader));
        return cached.store.get(name);
      },
      list(watch, filter = {}) {
        const cached = cache.of(watch);
        reads.push(cached.reads.addList(filter, reader));
        return cached.store.list(filter);
      },
    };
  }

  #keepReads(key: string, reads: Read[], failed: boolean): void {
    const earlier = this.#reads.get(key) ?? [];
    const kept = worthKeeping(reads, earlier, failed);
    for (const read of [...reads, ...earlier]) if (!kept.has(read)) read.index.remove(read);
    if (kept.size > 0) this.#reads.set(key, [...kept]);
    else this.#reads.delete(key);
  }

  #afterFailure(key: string, object: T | undefined, error: unknown, log: Logger): Requeue {
    if (error instanceof DryRunStop) {
      log.info({}, error.message);
      return undefined;
    }
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);
    const requeueAfterMs = backOff(failures, 50, MINUTE);
    // A conflict only means that our cache was a step behind.
    const cause = error instanceof NotReady ? (error.cause ?? error) : error;
    if (hasStatus(cause, 409) && failures < 5) log.debug({}, cause.message);
    else if (cause instanceof ExplainedError) log.warn({ failures }, cause.message);
    else log.error({ failures, stack: cause instanceof Error ? cause.stack : undefined }, messageWithCauses(cause));

    // A 500 that lasts is most often an admission webhook that is down.
    if (object && (isRefusal(error) || (hasStatus(error, 500) && failures >= 8))) {
      const subject = { resource: this.#reconciler.watch.resource, metadata: object.metadata };
      this.#options.events.warning(
        subject,
        'RequestRefused',
        describeRefusal(error, this.#options.client.fieldManager),
      );
    }
    return { requeueAfterMs };
  }
}
