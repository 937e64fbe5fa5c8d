import { setImmediate as promisesHaveRun } from 'node:timers/promises';

/** A Monday morning, part of the way through a second. */
export const START = Date.UTC(2025, 0, 6, 9, 0, 0, 400);

/** As Kubernetes writes a time: in whole seconds. */
export const timestamp = (time: number) => `${new Date(time).toISOString().slice(0, 19)}Z`;

/** Time that passes only when it is told to. Nothing in the model waits for anything but this and promises. */
export class VirtualClock {
  now = START;
  /** The next to fire comes last. */
  readonly #timers: { at: number; action: () => void }[] = [];
  readonly #awaited: Promise<unknown>[] = [];

  /** Returns a function that cancels the timer. */
  after(delay: number, action: () => void): () => void {
    const timer = { at: this.now + Math.max(0, Math.ceil(delay)), action };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return () => {
      const index = this.#timers.indexOf(timer);
      if (index >= 0) this.#timers.splice(index, 1);
    };
  }

  /** No time passes until this has resolved. It is for work that takes real time, such as loading a module. */
  standStillFor(work: Promise<unknown>): void {
    this.#awaited.push(work);
  }

  async pass(milliseconds: number): Promise<void> {
    const end = this.now + milliseconds;
    let firedAtOnce = 0;
    await this.#drain();
    while (this.#timers.at(-1)?.at <= end) {
      const { at, action } = this.#timers.pop();
      firedAtOnce = at === this.now ? firedAtOnce + 1 : 0;
      if (firedAtOnce > 1000) throw new Error('something sets timers of no length, without end');
      this.now = at;
      action();
      await this.#drain();
    }
    this.now = end;
  }

  async #drain(): Promise<void> {
    while (this.#awaited.length > 0) await this.#awaited.shift();
    await promisesHaveRun();
  }
}
