import { parseState } from '../../../delivery/workload-state/index.ts';
import { isSettled } from '../../../delivery/workload-state/state.ts';
import { nameSome } from '../../../kube/wording.ts';
import type { Runtime } from '../../controller.ts';
import { asManaged, type Scope } from '../managed.ts';
import { QUEUED, ROLLING, soakingIn, type Workload } from '../workload.ts';
import { type Claim, compareClaims, Line } from './line.ts';
import { shortName } from './order.ts';

/** This many at the head of the line say who has the places. That changes with each rollout, and each change is a write. */
const TOLD_WHO = 3;

/**
 * `--max-concurrent-rollouts`. Who is rolling and who waits are both read from the records, so the count and the
 * order survive a restart. Memory only covers the moment between a write and the cache showing it. A soak is as long as its
 * team likes, so it takes a place only from workloads of its own namespace.
 */
export class RolloutCap {
  readonly limit: number;
  readonly #runtime: Runtime;
  readonly #scope: Scope;
  readonly #wake: (workload: Workload) => void;
  /** Those that were admitted, and that the cache does not yet show rolling, by uid. */
  readonly #admitted = new Map<string, Workload>();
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

  /** Undefined if it may begin now, in which case its place is taken. Otherwise why not; it is woken when that may have changed. */
  admit(claim: Claim): string | undefined {
    const { workload } = claim;
    const { uid, namespace } = workload.metadata;
    if (this.#arrivals.delete(workload) || this.#line.has(workload)) this.#line.put(claim);
    const taken = this.#taken();
    const free = Math.max(0, this.limit - taken.size);
    const ahead = this.#firstInLine(free + TOLD_WHO, taken).filter((other) => compareClaims(other, claim) < 0);
    const holders = [...taken.values(), ...this.#soakingBeside(workload)];
    if (taken.has(uid) || (ahead.length < free && holders.length < this.limit))
      return void this.#admitted.set(uid, workload);

    const names = holders.map(
      (each) =>
        shortName(each) + (each.metadata.namespace === namespace ? '' : ` in namespace ${each.metadata.namespace}`),
    );
    const isTold = names.length > 0 && ahead.length < free + TOLD_WHO;
    const who = isTold
      ? `${nameSome(names.sort())} ${names.length > 1 ? 'have' : 'has'} the place`
      : 'others are ahead of it';
    return `at most ${this.limit} rollouts may run at once, and ${who}`;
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
    if (
      before &&
      (replaced || after?.terms.some((term) => term === ROLLING || term === soakingIn(after.metadata.namespace)))
    )
      this.release(before);
    if ((before?.terms.join() ?? '') !== (after?.terms.join() ?? '')) this.#wakeNext();
  }

  /** Once for a whole batch of events. */
  #wakeNext(): void {
    if (this.#wakeIsDue) return;
    this.#wakeIsDue = true;
    this.#runtime.clock.after(0, () => {
      this.#wakeIsDue = false;
      const taken = this.#taken();
      for (const { workload } of this.#firstInLine(Math.max(0, this.limit - taken.size) + TOLD_WHO, taken))
        this.#wake(workload);
    });
  }

  #taken(): Map<string, Workload> {
    return new Map([...this.#admitted, ...this.#withTerm(ROLLING).map((each) => [each.metadata.uid, each] as const)]);
  }

  #soakingBeside({ metadata }: Workload): Workload[] {
    return this.#withTerm(soakingIn(metadata.namespace)).filter((other) => other.metadata.uid !== metadata.uid);
  }

  #withTerm(term: string): Workload[] {
    const where = (workload: Workload): boolean => this.#isManaged(workload);
    return [...this.#scope.watches.values()].flatMap((watch) => this.#runtime.cache.list(watch, { term, where }));
  }

  /** Those that only their own namespace's soaks hold are passed over. */
  #firstInLine(count: number, taken: ReadonlyMap<string, Workload>): Claim[] {
    for (const workload of this.#arrivals) {
      const { pending, delivery } = parseState(workload.ownRecord) ?? {};
      this.#line.put({ workload, mayBeFix: !isSettled(delivery), since: pending?.seenAt ?? 0 });
    }
    this.#arrivals.clear();
    const free = Math.max(1, this.limit - taken.size);
    return this.#line.first(count, ({ workload }) => {
      const isGone =
        this.#admitted.has(workload.metadata.uid) || this.#refused.has(workload) || !this.#isManaged(workload);
      return !isGone && this.#soakingBeside(workload).length < free;
    });
  }

  #isManaged(workload: Workload): boolean {
    return asManaged(workload, this.#runtime.cache, this.#scope) !== undefined;
  }
}
