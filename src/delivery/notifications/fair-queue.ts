// The order in which one receiver's notifications are sent, and which are dropped, so that no namespace crowds out another.
import { type OutcomeName, OUTCOMES } from './outcome.ts';

const MOST_PER_NAMESPACE = 200;
const MOST_IN_ALL = 2000;

export interface Queued {
  /** Whose share of the queue it uses. Empty for a cluster-scoped dependent. */
  namespace: string;
  outcome: OutcomeName;
  /** The ids of the dependents that it tells of. */
  dependents: ReadonlySet<string>;
}

/**
 * Sends in rounds. In each round a namespace sends one message, and another only if that is more urgent. Within a round
 * the most urgent goes first, and then the oldest.
 */
export class FairQueue<T extends Queued> {
  /** Oldest first. */
  readonly #waiting = new Set<T>();
  /** By namespace: the rank of what it has last sent in this round. */
  readonly #sentInRound = new Map<string, number>();
  #current: T | undefined;

  get size(): number {
    return this.#waiting.size;
  }

  /** Gives the message that was dropped to make room: the oldest of the least urgent, in the namespace that has most. */
  add(message: T): T | undefined {
    this.#waiting.add(message);
    if (this.size <= MOST_PER_NAMESPACE) return undefined;
    const counts = new Map<string, number>();
    for (const { namespace } of this.#waiting) counts.set(namespace, (counts.get(namespace) ?? 0) + 1);
    const most = Math.max(...counts.values());
    if (most <= MOST_PER_NAMESPACE && this.size <= MOST_IN_ALL) return undefined;
    const [dropped] = [...this.#waiting]
      .filter((each) => each !== this.#current && counts.get(each.namespace) === most)
      .sort((a, b) => rankOf(b) - rankOf(a));
    if (dropped) this.remove(dropped);
    return dropped;
  }

  /** The message to try now. It keeps its place until it is removed, and is not dropped before the next call. */
  next(): T | undefined {
    const byUrgency = [...this.#waiting].sort((a, b) => rankOf(a) - rankOf(b));
    const inRound = byUrgency.find((each) => rankOf(each) < (this.#sentInRound.get(each.namespace) ?? Infinity));
    if (!inRound) this.#sentInRound.clear();
    const chosen = inRound ?? byUrgency[0];
    if (chosen) this.#sentInRound.set(chosen.namespace, rankOf(chosen));
    this.#current = chosen && this.#earliestAbout(chosen);
    return this.#current;
  }

  remove(message: T): void {
    this.#waiting.delete(message);
  }

  /** News of one dependent stays in order, or "delivered" could be the last word on a workload that has failed since. */
  #earliestAbout(message: T): T {
    const earliest = [...this.#waiting].find(({ dependents }) =>
      [...dependents].some((id) => message.dependents.has(id)),
    );
    return earliest && earliest !== message ? this.#earliestAbout(earliest) : message;
  }
}

function rankOf({ outcome }: Queued): number {
  return OUTCOMES.indexOf(outcome);
}
