import { type Quiet, quietAt, quietFor } from '../../delivery/pacing.ts';

/** Lets a burst of changes to a registration's sources end, but does not wait for ever for one that never does. */
export class QuietWaits {
  readonly #quiet: Quiet;
  readonly #firstChanges = new Map<string, number>();

  constructor(period: number) {
    this.#quiet = quietFor(period);
  }

  /** How much longer to wait. Once it has answered 0, the next change begins a new wait. */
  left(registration: string, changedAt: number, now: number): number {
    const firstAt = this.#firstChanges.get(registration) ?? changedAt;
    const left = Math.max(0, quietAt({ firstAt, lastAt: changedAt }, this.#quiet) - now);
    if (left > 0) this.#firstChanges.set(registration, firstAt);
    else this.forget(registration);
    return left;
  }

  forget(registration: string): void {
    this.#firstChanges.delete(registration);
  }
}
