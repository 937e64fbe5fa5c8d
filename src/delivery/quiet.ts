import { SECOND } from '../kube/clock.ts';

/** When the changes that are waiting were noticed, by our clock. */
export interface Noticed {
  firstAt: number;
  lastAt: number;
}

export interface Quiet {
  /** How long the sources must have been still. */
  period: number;
  /** The longest that this is waited for, from the first change. */
  limit: number;
}

export function quietFor(period: number): Quiet {
  return { period, limit: Math.max(15 * SECOND, 2 * period) };
}

export function quietAt({ firstAt, lastAt }: Noticed, { period, limit }: Quiet): number {
  return Math.min(lastAt + period, firstAt + limit);
}

/** Lets the changes that come together make one delivery. If this memory is lost, a wait only begins again. */
export class QuietWaits {
  readonly #quiet: Quiet;
  readonly #waits = new Map<string, Noticed & { version: string; over: boolean }>();

  constructor(period: number) {
    this.#quiet = quietFor(period);
  }

  /** How much longer `version` must be still. Once that is 0, the next version begins a new wait. */
  left(key: string, version: string, now: number, changedAt = now): number {
    let wait = this.#waits.get(key);
    if (wait?.version !== version) {
      wait = { version, over: false, firstAt: wait && !wait.over ? wait.firstAt : changedAt, lastAt: changedAt };
      this.#waits.set(key, wait);
    }
    const left = Math.max(0, quietAt(wait, this.#quiet) - now);
    wait.over = left === 0;
    return left;
  }

  forget(key: string): void {
    this.#waits.delete(key);
  }
}
