import type { Clock } from '../kube/clock.ts';

/** `background` is for the flood of keys at start-up, which any real change overtakes. */
export type Priority = 'normal' | 'background';

const PRIORITIES: readonly Priority[] = ['normal', 'background'];

/** Keys that need a reconcile. A key waits at most once, and is handed to one worker at a time. */
export class WorkQueue {
  readonly #clock: Clock;
  readonly #onReady: () => void;
  readonly #ready: Record<Priority, Set<string>> = { normal: new Set(), background: new Set() };
  /** Keys that are taken, each with the priority at which it was added again meanwhile. */
  readonly #taken = new Map<string, Priority | undefined>();
  readonly #delayed = new Map<string, { due: number; cancel: () => void }>();
  /** The delayed keys that have a change to take in, and so count as ready. */
  readonly #gathering = new Set<string>();

  constructor(clock: Clock, onReady: () => void) {
    this.#clock = clock;
    this.#onReady = onReady;
  }

  get sizes(): { ready: number; active: number; delayed: number } {
    const ready = PRIORITIES.reduce((sum, priority) => sum + this.#ready[priority].size, 0);
    const gathering = this.#gathering.size;
    return { ready: ready + gathering, active: this.#taken.size, delayed: this.#delayed.size - gathering };
  }

  /** The keys that are ready or taken. */
  get busy(): string[] {
    return [...PRIORITIES.flatMap((priority) => [...this.#ready[priority]]), ...this.#gathering, ...this.#taken.keys()];
  }

  add(key: string, priority: Priority = 'normal'): void {
    const waiting = this.#taken.get(key) ?? PRIORITIES.find((each) => this.#ready[each].has(key));
    if (waiting && PRIORITIES.indexOf(waiting) <= PRIORITIES.indexOf(priority)) return;
    if (this.#taken.has(key)) {
      this.#taken.set(key, priority);
      return;
    }
    if (waiting) this.#ready[waiting].delete(key);
    this.#ready[priority].add(key);
    this.#onReady();
  }

  /** Of two delays the earlier wins. A reconcile that runs sooner cancels the delay, and asks again if it must. */
  addAfter(key: string, delay: number): void {
    const due = this.#clock.elapsed() + delay;
    if ((this.#delayed.get(key)?.due ?? Infinity) <= due) return;
    this.#delayed.get(key)?.cancel();
    const cancel = this.#clock.after(delay, () => {
      this.#cancelDelay(key);
      this.add(key);
    });
    this.#delayed.set(key, { due, cancel });
  }

  /** For a change that others are likely to follow within `delay`, so that one reconcile takes in them all. */
  addSoon(key: string, delay: number): void {
    this.addAfter(key, delay);
    this.#gathering.add(key);
  }

  /** The key is the caller's until it calls `done`. */
  take(): string | undefined {
    for (const priority of PRIORITIES) {
      for (const key of this.#ready[priority]) {
        this.#ready[priority].delete(key);
        this.#cancelDelay(key);
        this.#taken.set(key, undefined);
        return key;
      }
    }
    return undefined;
  }

  /** If the key was added again meanwhile, it is ready at once, or after `delay`. */
  done(key: string, delay?: number): void {
    const again = this.#taken.get(key);
    this.#taken.delete(key);
    if (again && delay) this.addAfter(key, delay);
    else if (again) this.add(key, again);
  }

  cancelDelays(): void {
    for (const key of this.#delayed.keys()) this.#cancelDelay(key);
  }

  #cancelDelay(key: string): void {
    this.#delayed.get(key)?.cancel();
    this.#delayed.delete(key);
    this.#gathering.delete(key);
  }
}
