import { isSettled, revertedSources, type WorkloadState } from '../../../../delivery/workload-state/state.ts';
import { keyOf } from '../../../../kube/objects.ts';
import type { Step } from '../../decide/step.ts';
import type { Workload } from '../../workload.ts';
import { PodFollower } from './follower.ts';
import type { PodWatches } from './watches.ts';

interface Entry {
  follower: PodFollower;
  /** Whether the present reconcile has asked for the pods. */
  isAsked: boolean;
}

/** Which workloads of one kind have their pods followed: those with an open delivery, or a pod whose health is awaited. */
export class PodFollowers {
  readonly #watches: PodWatches;
  readonly #wake: (key: string) => void;
  readonly #entries = new Map<string, Entry>();

  constructor(watches: PodWatches, wake: (key: string) => void) {
    this.#watches = watches;
    this.#wake = wake;
  }

  /** Whether a watch keeps its pods up to date just now. */
  isFollowing({ metadata }: Workload): boolean {
    return this.#entries.get(keyOf(metadata))?.follower.isFollowing === true;
  }

  /** Its follower, if the present reconcile has read pods through it. */
  inUse({ metadata }: Workload): PodFollower | undefined {
    const entry = this.#entries.get(keyOf(metadata));
    return entry?.isAsked ? entry.follower : undefined;
  }

  ask({ metadata }: Workload): PodFollower {
    const key = keyOf(metadata);
    const follower = this.#entries.get(key)?.follower ?? new PodFollower(this.#watches, () => this.#wake(key));
    this.#entries.set(key, { follower, isAsked: true });
    return follower;
  }

  /** Call at the end of a reconcile, with its outcome. */
  conclude({ metadata }: Workload, { state, requeueAfterMs }: Omit<Step, 'effects'>): void {
    const entry = this.#entries.get(keyOf(metadata));
    if (!entry) return;
    const isOpen = !isSettled(state.delivery) || revertedSources(state, 'rollback').length > 0;
    const isAwaited = isOpen || (entry.isAsked && requeueAfterMs < Infinity);
    if (isAwaited) entry.follower.follow();
    else this.forget(keyOf(metadata));
    entry.isAsked = false;
  }

  forget(key: string): void {
    this.#entries.get(key)?.follower.stop();
    this.#entries.delete(key);
  }
}

/** A watch may lag, or be dead without our knowing. So no phase is entered, and nothing is begun or deleted, on its word alone. */
export function needsLiveList(before: WorkloadState | undefined, { state, effects }: Step): boolean {
  return (
    (before?.pending === undefined) !== (state.pending === undefined) ||
    before?.delivery?.id !== state.delivery?.id ||
    before?.delivery?.phase !== state.delivery?.phase ||
    effects.some(({ type }) => type === 'delete-copy')
  );
}
