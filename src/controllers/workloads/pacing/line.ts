import { keyOf } from '../../../kube/objects.ts';
import type { Workload } from '../workload.ts';

/** A workload's place in the line. */
export interface Claim {
  workload: Workload;
  /** Its last rollout has not finished, so this one may be the fix. */
  mayBeFix: boolean;
  since: number;
}

export function compareClaims(a: Claim, b: Claim): number {
  const name = ({ workload: { metadata, kind } }: Claim): string =>
    `${keyOf(metadata)} ${kind.resource.kind} ${metadata.uid}`;
  return (
    Number(b.mayBeFix) - Number(a.mayBeFix) ||
    a.since - b.since ||
    Number(name(a) > name(b)) - Number(name(a) < name(b))
  );
}

/** Those that wait for the cap. It is kept in order, so that finding who is next takes no look at the rest. */
export class Line {
  readonly #inOrder: Claim[] = [];
  readonly #byUid = new Map<string, Claim>();

  has({ metadata }: Workload): boolean {
    return this.#byUid.has(metadata.uid);
  }

  /** It takes the place of any earlier claim of that workload. */
  put(claim: Claim): void {
    this.remove(claim.workload);
    this.#byUid.set(claim.workload.metadata.uid, claim);
    this.#inOrder.splice(this.#placeOf(claim), 0, claim);
  }

  remove({ metadata }: Workload): void {
    const claim = this.#byUid.get(metadata.uid);
    if (claim) this.#inOrder.splice(this.#placeOf(claim), 1);
    this.#byUid.delete(metadata.uid);
  }

  /** The first `count` of those that pass the test. */
  first(count: number, test: (claim: Claim) => boolean): Claim[] {
    const found: Claim[] = [];
    for (const claim of this.#inOrder) {
      if (found.length >= count) break;
      if (test(claim)) found.push(claim);
    }
    return found;
  }

  /** A binary search for how many come before it. */
  #placeOf(claim: Claim): number {
    let [low, high] = [0, this.#inOrder.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (compareClaims(this.#inOrder[middle] ?? claim, claim) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
