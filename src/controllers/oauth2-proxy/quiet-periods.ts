import { type Noticed, type Quiet, quietAt, quietFor } from '../../delivery/pacing.ts';
import type { Clock } from '../../kube/clock.ts';

/** Lets changes that come together make one rollout. If this memory is lost, a wait only begins again. */
export class QuietPeriods {
  readonly #clock: Clock;
  readonly #quiet: Quiet;
  readonly #waits = new Map<string, Noticed & { version: string }>();

  constructor(clock: Clock, period: number) {
    this.#clock = clock;
    this.#quiet = quietFor(period);
  }

  /** How long until `version` has been still for long enough. Endless changes cannot put that off for ever. */
  left(key: string, version: string): number {
    const now = this.#clock.elapsed();
    const before = this.#waits.get(key);
    const wait = before?.version === version ? before : { version, firstAt: before?.firstAt ?? now, lastAt: now };
    this.#waits.set(key, wait);
    return quietAt(wait, this.#quiet) - now;
  }

  forget(key: string): void {
    this.#waits.delete(key);
  }
}
