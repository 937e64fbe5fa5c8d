import type { Logger } from '../../engine/logger.ts';
import { backOff, type Clock, MINUTE, SECOND, sleep } from '../../kube/clock.ts';
import { ExplainedError } from '../../kube/errors.ts';
import { type HttpReply, retryAfter } from '../../kube/http.ts';
import { FairQueue, type Queued } from './fair-queue.ts';

/** With the back-off, this rides out about 10 minutes. */
const MOST_ATTEMPTS = 15;
const LONGEST_RETRY_AFTER = 5 * MINUTE;
/** Slack takes one message a second. */
const PAUSE_BETWEEN = SECOND;
/**
 * Teams answers 202 and then drops what exceeds 25 posts in 5 minutes. Counting by the minute keeps an alarm from
 * waiting longer than that, and leaves room for the first posts of a new leader.
 */
export const TEAMS_POSTS_PER_MINUTE = 4;

export type SendResult = 'sent' | 'failed' | 'dropped';

export interface OutboxOptions {
  clock: Clock;
  log: Logger;
  /** One attempt. If it throws, another is made. */
  post: (body: string) => Promise<Pick<HttpReply, 'status' | 'headers'>>;
  /** For a receiver that drops what comes too fast, and does not say so. */
  mostPerMinute?: number | undefined;
  count: (result: SendResult) => void;
  /** Once this aborts, nothing is waited for and nothing is retried. */
  stopping: AbortSignal;
}

export interface Message extends Queued {
  /** `lost` is how many of its namespace's messages were dropped or given up on since the last that was sent. */
  body: (lost: number) => string;
}

/** The messages for one receiver, sent in the background. A receiver that is down delays only itself. */
export class Outbox {
  readonly #options: OutboxOptions;
  readonly #queue = new FairQueue<Message & { attempts: number }>();
  /** By namespace: the losses that the receiver has not been told of. */
  readonly #lost = new Map<string, number>();
  /** When the latest attempts ended, as many as `mostPerMinute`. */
  #attemptedAt: number[] = [];
  #sending: Promise<void> | undefined;

  constructor(options: OutboxOptions) {
    this.#options = options;
  }

  get unsent(): number {
    return this.#queue.size;
  }

  add(message: Message): void {
    const dropped = this.#queue.add({ ...message, attempts: 0 });
    if (dropped) this.#lose(dropped, 'dropped', 'dropped a notification, since too many are waiting');
    this.#sending ??= this.#sendAll();
  }

  async flush(): Promise<void> {
    await this.#sending;
  }

  /** A message that fails waits for its namespace's next turn, so one that the receiver chokes on holds up no other. */
  async #sendAll(): Promise<void> {
    const { clock, count, log, mostPerMinute, stopping } = this.#options;
    let failuresInRow = 0;
    for (let message = this.#queue.next(); message; message = this.#queue.next()) {
      // On a stop the rest stays unsent, which is logged, since the receiver would lose it in silence.
      if (stopping.aborted && this.#timeUntilAllowed() > 0) break;
      const lost = this.#lost.get(message.namespace) ?? 0;
      const failure = await this.#attempt(message.body(lost));
      message.attempts++;
      if (mostPerMinute) this.#attemptedAt = [...this.#attemptedAt, clock.elapsed()].slice(-mostPerMinute);
      failuresInRow = failure && !failure.isFinal ? failuresInRow + 1 : 0;
      if (!failure) {
        this.#queue.remove(message);
        this.#addLosses(message, -lost);
        count('sent');
      } else if (failure.isFinal || message.attempts === MOST_ATTEMPTS || stopping.aborted) {
        this.#queue.remove(message);
        this.#lose(message, 'failed', `gave up on a notification: ${failure.problem}`);
      } else if (failuresInRow === 1) log.warn({}, `cannot send a notification: ${failure.problem}; retrying`);
      const pause = failuresInRow > 0 ? backOff(failuresInRow, SECOND, MINUTE) : PAUSE_BETWEEN;
      const asked = Math.min(failure?.retryAfter ?? 0, LONGEST_RETRY_AFTER);
      await sleep(clock, Math.max(pause, asked, this.#timeUntilAllowed()), stopping);
    }
    this.#sending = undefined;
  }

  #timeUntilAllowed(): number {
    const { clock, mostPerMinute } = this.#options;
    const [oldest = 0] = this.#attemptedAt;
    return this.#attemptedAt.length === mostPerMinute ? oldest + MINUTE - clock.elapsed() : 0;
  }

  #lose(message: Queued, result: SendResult, why: string): void {
    this.#addLosses(message, 1);
    this.#options.count(result);
    this.#options.log.warn({ namespace: message.namespace }, why);
  }

  #addLosses({ namespace }: Queued, more: number): void {
    const lost = (this.#lost.get(namespace) ?? 0) + more;
    if (lost > 0) this.#lost.set(namespace, lost);
    else this.#lost.delete(namespace);
  }

  /** Undefined if the receiver took it. */
  async #attempt(
    body: string,
  ): Promise<{ problem: string; isFinal?: boolean; retryAfter?: number | undefined } | undefined> {
    try {
      const reply = await this.#options.post(body);
      const { status } = reply;
      if (status >= 200 && status < 300) return undefined;
      return {
        problem: `the receiver answered with HTTP status ${status}`,
        isFinal: status < 500 && status !== 408 && status !== 429,
        retryAfter: retryAfter(reply, this.#options.clock.now()),
      };
    } catch (error) {
      // The URL is a credential, and only our own messages are sure not to quote it.
      return { problem: error instanceof ExplainedError ? error.message : 'the request could not be made' };
    }
  }
}
