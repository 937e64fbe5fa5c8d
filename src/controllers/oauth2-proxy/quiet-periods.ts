import { type Clock, SECOND } from '../../kube/clock.ts';

const LONGEST_WAIT = 30 * SECOND;

/** Lets changes that come together make one rollout. If this memory is lost, a wait only begins again. */
export class QuietPeriods {
  readonly #clock: Clock;
  readonly #period: number;
  readonly #waits = new Map<string, { version: string; since: number; firstSeen: number }>();

  constructor(clock: Clock, period: number) {
    this.#clock = clock;
    this.#period = period;
  }

  /** How long until `version` has been still for long enough. Endless changes cannot put that off for ever. */
  left(key: string, version: string): number {
    const now = this.#clock.elapsed();
    const before = this.#waits.get(key);
    const wait = before?.version === version ? before : { version, since: now, firstSeen: before?.firstSeen ?? now };
    this.#waits.set(key, wait);
    return Math.min(wait.since + this.#period, wait.firstSeen + Math.max(this.#period, LONGEST_WAIT)) - now;
  }

  forget(key: string): void {
    this.#waits.delete(key);
  }
}
