import { parseState } from '../../../delivery/workload-state/index.ts';
import { isSettled } from '../../../delivery/workload-state/state.ts';
import { parseSourceName } from '../../../sources/reference.ts';
import type { Runtime } from '../../controller.ts';
import { asManaged, type Scope } from '../managed.ts';
import { QUEUED, ROLLING, type Workload } from '../workload.ts';
import { type Claim, compareClaims, Line } from './line.ts';

/**
 * `--max-concurrent-rollouts`. Who is rolling and who waits are both read from the records, so the count and the
 * order survive a restart. Memory only covers the moment between a write and the cache showing it.
 */
export class RolloutCap {
  readonly limit: number;
  readonly #runtime: Runtime;
  readonly #scope: Scope;
  readonly #wake: (workload: Workload) => void;
  /** The uids of those that were admitted, and that the cache does not yet show rolling. */
  readonly #admitted = new Set<string>();
  /** Those whose write the server refused. They keep nobody waiting. */
  readonly #refused = new WeakSet<Workload>();
  readonly #line = new Line();
  /** Those whose record says that they wait, and whose claim is worked out when the line is next needed. */
  readonly #arrivals = new Set<Workload>();
  #wakeIsDue = false;

  constructor(limit: number, runtime: Runtime, scope: Scope, wake: (workload: Workload) => void) {
    this.limit = limit;
    this.#runtime = runtime;
    this.#scope = scope;
    this.#wake = wake;
    for (const watch of scope.watches.values())
      runtime.cache.add(watch).store.subscribe((before, after) => this.#onChange(before, after));
  }

  /** True if it may begin now, in which case its place is taken. If not, it is woken when its turn may have come. */
  admit(claim: Claim): boolean {
    const { uid } = claim.workload.metadata;
    if (this.#arrivals.delete(claim.workload) || this.#line.has(claim.workload)) this.#line.put(claim);
    const taken = this.#taken();
    const free = this.limit - taken.size;
    const ahead = this.#firstInLine(free).filter((other) => compareClaims(other, claim) < 0);
    if (!taken.has(uid) && ahead.length >= free) return false;
    this.#admitted.add(uid);
    return true;
  }

  /** Gives back the place, if it has one, of a workload whose rollout is known not to have begun. */
  release(workload: Workload, { refused = false } = {}): void {
    if (refused) this.#refused.add(workload);
    if (this.#admitted.delete(workload.metadata.uid)) this.#wakeNext();
  }

  #onChange(before: Workload | undefined, after: Workload | undefined): void {
    if (before) {
      this.#arrivals.delete(before);
      this.#line.remove(before);
    }
    if (after?.terms.includes(QUEUED)) this.#arrivals.add(after);
    const replaced = after?.metadata.uid !== before?.metadata.uid;
    if (before && (replaced || after?.terms.includes(ROLLING))) this.release(before);
    if ((before?.terms.join() ?? '') !== (after?.terms.join() ?? '')) this.#wakeNext();
  }

  /** Once for a whole batch of events. */
  #wakeNext(): void {
    if (this.#wakeIsDue) return;
    this.#wakeIsDue = true;
    this.#runtime.clock.after(0, () => {
      this.#wakeIsDue = false;
      for (const { workload } of this.#firstInLine(this.limit - this.#taken().size)) this.#wake(workload);
    });
  }

  #taken(): Set<string> {
    const where = (workload: Workload): boolean => this.#isManaged(workload);
    const rolling = [...this.#scope.watches.values()].flatMap((watch) =>
      this.#runtime.cache.list(watch, { term: ROLLING, where }),
    );
    return new Set([...this.#admitted, ...rolling.map(({ metadata }) => metadata.uid)]);
  }

  #firstInLine(count: number): Claim[] {
    for (const workload of this.#arrivals) this.#line.put(this.#recordedClaim(workload));
    this.#arrivals.clear();
    return this.#line.first(
      count,
      ({ workload }) =>
        !this.#admitted.has(workload.metadata.uid) && !this.#refused.has(workload) && this.#isManaged(workload),
    );
  }

  #recordedClaim(workload: Workload): Claim {
    const { pending, delivery } = parseState(workload.ownRecord) ?? {};
    const sources = (pending?.causes ?? []).flatMap(
      ({ source }) => parseSourceName(source, workload.metadata.namespace ?? '') ?? [],
    );
    const urgent = sources.some((source) => this.#runtime.sources.peek(source)?.urgent);
    return { workload, urgent, mayBeFix: !isSettled(delivery), since: pending?.seenAt ?? 0 };
  }

  #isManaged(workload: Workload): boolean {
    return asManaged(workload, this.#runtime.cache, this.#scope) !== undefined;
  }
}
