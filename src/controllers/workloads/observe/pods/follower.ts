// One workload's pods: listed once, and then kept up to date by a shared watch for as long as they are asked for.
import {
  describePod,
  isWorthListing,
  listRevisions,
  listSelectedPods,
  type OwnedPod,
  type PodOwner,
  type PodReader,
  type Revisions,
} from '../../../../delivery/pods.ts';
import { versionReached } from '../../../../kube/objects.ts';
import { matchesSelector } from '../../../../kube/selectors.ts';
import type { PodEvent, PodWatch, PodWatches, Subscriber } from './watches.ts';

type Selected = Omit<PodOwner, 'revisions'>;

/** A reconcile looks at every pod, so events are gathered for longer where there are more. */
const GATHER_PER_POD = 2;
export const SHORTEST_GATHER = 50;

interface Subscription {
  watch: PodWatch;
  subscriber: Subscriber;
  owner: Selected;
  /** Absent until the list is in. Events wait in `early` until then. */
  listedAt: string | undefined;
  early: PodEvent[];
  pods: Map<string, OwnedPod>;
}

export class PodFollower implements PodReader {
  /** Whether the last answer came from the watch, and so may be a moment old. */
  answeredFromWatch = false;
  readonly #watches: PodWatches;
  readonly #wake: () => void;
  #subscription: Subscription | undefined;
  #isFollowing = false;
  #revisions: { found: Revisions; askedFor: ReadonlySet<string> } | undefined;
  /** The uids of pods that we know to be going or gone. A watch that does not show that yet is not trusted. */
  #leaving: readonly string[] = [];
  #cancelWake: (() => void) | undefined;

  constructor(watches: PodWatches, wake: () => void) {
    this.#watches = watches;
    this.#wake = wake;
  }

  get isFollowing(): boolean {
    return this.#isFollowing && this.#subscription?.watch.isOpen === true;
  }

  async pods(owner: Selected): Promise<OwnedPod[]> {
    const kept = this.#subscription;
    this.answeredFromWatch =
      this.isFollowing &&
      kept !== undefined &&
      isSameSelection(kept.owner, owner) &&
      this.#leaving.every((uid) => kept.pods.get(uid)?.terminating !== false);
    return kept && this.answeredFromWatch ? [...kept.pods.values()] : this.#list(owner);
  }

  async revisions(owner: PodOwner, needed: readonly string[]): Promise<Revisions> {
    const kept = this.#revisions;
    if (kept && needed.every((id) => kept.found.has(id) || kept.askedFor.has(id))) return kept.found;
    this.#revisions = { found: await listRevisions(this.#watches.tools.client, owner), askedFor: new Set(needed) };
    return this.#revisions.found;
  }

  /** Goes on from the last list by the watch, which this starts if need be. */
  follow(): void {
    const { watch, listedAt } = this.#subscription ?? {};
    if (!watch || listedAt === undefined || this.#isFollowing) return;
    this.#isFollowing = watch.continueFrom(listedAt);
    if (this.#isFollowing || !watch.isOpen) return;
    // Another workload started the watch from a later version, so a change may have been missed. The list is dropped,
    // since a reconcile that does not ask for pods would otherwise end here, and wake itself, again and again.
    this.#replaceSubscription(undefined);
    this.#wake();
  }

  /** The next answer comes from a live list. */
  distrust(): void {
    this.#isFollowing = false;
    if (this.#subscription) this.#subscription.listedAt = undefined;
  }

  /** Takes in what our own writes did to pods, so that no step is made twice before the watch reports it. */
  noteWrites(before: readonly OwnedPod[], after: readonly OwnedPod[]): void {
    const staying = new Set(after.filter(({ terminating }) => !terminating).map(({ metadata }) => metadata.uid));
    this.#leaving = before.map(({ metadata }) => metadata.uid).filter((uid) => !staying.has(uid));
    const pods = this.#subscription?.pods;
    for (const { metadata } of after) {
      const kept = pods?.get(metadata.uid);
      if (kept && !versionReached(kept.metadata.resourceVersion, metadata.resourceVersion))
        pods?.set(metadata.uid, { ...kept, metadata });
    }
  }

  stop(): void {
    this.#cancelWake?.();
    this.#replaceSubscription(undefined);
  }

  async #list(owner: Selected): Promise<OwnedPod[]> {
    const subscription = this.#watches.areUsable ? this.#subscribe(owner) : undefined;
    this.#replaceSubscription(subscription);
    const { pods, resourceVersion } = await listSelectedPods(this.#watches.tools.client, owner);
    if (!subscription) return pods;
    for (const pod of pods) put(subscription, pod.metadata.uid, pod);
    subscription.listedAt = resourceVersion;
    for (const event of subscription.early.splice(0)) this.#onEvent(subscription, event);
    return pods;
  }

  #subscribe(owner: Selected): Subscription {
    const { namespace = '' } = owner.metadata;
    const watch = this.#watches.covering(namespace);
    const subscriber = watch.subscribe(namespace, owner.selector, (event) => this.#onEvent(subscription, event));
    const subscription: Subscription = { watch, subscriber, owner, listedAt: undefined, early: [], pods: new Map() };
    return subscription;
  }

  /** The new one is made first, so that a watch which only we use stays open. */
  #replaceSubscription(next: Subscription | undefined): void {
    const old = this.#subscription;
    this.#subscription = next;
    this.#isFollowing = false;
    // A revision's template never changes, so those that were found stay true for as long as their owner is the same.
    const isSameOwner = old && next && isSameSelection(old.owner, next.owner);
    this.#revisions = isSameOwner && this.#revisions ? { ...this.#revisions, askedFor: new Set() } : undefined;
    this.#leaving = [];
    if (!old) return;
    for (const uid of old.pods.keys()) put(old, uid, undefined);
    old.watch.unsubscribe(old.subscriber);
  }

  #onEvent(subscription: Subscription, event: PodEvent): void {
    const { owner, listedAt, pods, early } = subscription;
    const { pod, isDeleted } = event;
    const { uid, labels, resourceVersion } = pod.metadata;
    if (listedAt === undefined) return void early.push(event);
    if (versionReached(listedAt, resourceVersion)) return;

    const kept = pods.get(uid);
    const belongs = !isDeleted && matchesSelector(owner.selector, labels) && isWorthListing(pod, owner);
    const isBeforeOurWrite = kept && !versionReached(resourceVersion, kept.metadata.resourceVersion);
    if (belongs ? isBeforeOurWrite : !kept) return;
    put(subscription, uid, belongs ? describePod(pod) : undefined);
    this.#cancelWake ??= this.#watches.tools.clock.after(Math.max(SHORTEST_GATHER, GATHER_PER_POD * pods.size), () => {
      this.#cancelWake = undefined;
      this.#wake();
    });
  }
}

function put({ watch, subscriber, pods }: Subscription, uid: string, pod: OwnedPod | undefined): void {
  if (pod) pods.set(uid, pod);
  else pods.delete(uid);
  watch.setHeld(subscriber, uid, pod !== undefined);
}

function isSameSelection(a: Selected, b: Selected): boolean {
  return a.metadata.uid === b.metadata.uid && JSON.stringify(a.selector) === JSON.stringify(b.selector);
}
