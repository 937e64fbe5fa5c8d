// The watches on pods. They are shared, and each is open only while some workload's pods are being followed.
import type { Pod } from 'kubernetes-types/core/v1.js';
import type { Manager } from '../../../../engine/manager.ts';
import { Multimap } from '../../../../engine/multimap.ts';
import { aborted, SECOND, sleep } from '../../../../kube/clock.ts';
import { messageOf } from '../../../../kube/errors.ts';
import { type Stored, versionReached } from '../../../../kube/objects.ts';
import { pods } from '../../../../kube/resources.ts';
import type { LabelSelector } from '../../../../kube/selectors.ts';
import { watchOnce } from '../../../../kube/watch.ts';

/** Past this many, further namespaces share one watch of the whole cluster, if knockon may see all of it. */
const MOST_NAMESPACE_WATCHES = 10;
const RETRY_AFTER_FAILURE = 5 * SECOND;

type WatchTools = Pick<Manager, 'client' | 'clock' | 'log' | 'stopping' | 'namespaces' | 'watchTimeout'>;

export interface PodEvent {
  pod: Stored<Pod>;
  isDeleted: boolean;
}

export interface Subscriber {
  /** The namespace and one label of the selector. */
  readonly key: string;
  /** Gets the events of pods that have that label, and of those that it holds. */
  readonly onEvent: (event: PodEvent) => void;
}

export class PodWatches {
  readonly tools: WatchTools;
  /** By namespace. The whole cluster is `undefined`. */
  readonly #watches = new Map<string | undefined, PodWatch>();
  #retryAt = -Infinity;

  constructor(tools: WatchTools) {
    this.tools = tools;
  }

  /** False for a while after a watch has failed. Pods are listed meanwhile. */
  get areUsable(): boolean {
    return this.tools.clock.elapsed() >= this.#retryAt;
  }

  /** A watch that covers this namespace. It makes no request until it is started. */
  covering(namespace: string): PodWatch {
    const hasOwn =
      this.#watches.has(namespace) ||
      this.#watches.size < MOST_NAMESPACE_WATCHES ||
      this.tools.namespaces !== undefined;
    const scope = hasOwn ? namespace : undefined;
    const watch =
      this.#watches.get(scope) ??
      new PodWatch(scope, this.tools, (error) => {
        this.#watches.delete(scope);
        if (error !== undefined) this.#noteFailure(error);
      });
    this.#watches.set(scope, watch);
    return watch;
  }

  #noteFailure(error: unknown): void {
    const { clock, log } = this.tools;
    this.#retryAt = clock.elapsed() + RETRY_AFTER_FAILURE;
    log.debug({}, `a watch on pods has ended, so they are listed for now: ${messageOf(error)}`);
  }
}

/** Keeps no pod itself: it hands each event to the subscribers that it may concern. */
export class PodWatch {
  readonly #namespace: string | undefined;
  readonly #tools: WatchTools;
  readonly #onClosed: (error: unknown) => void;
  readonly #closed = new AbortController();
  readonly #byLabel = new Multimap<Subscriber>();
  readonly #byPodUid = new Multimap<Subscriber>();
  #subscribers = 0;
  #startedFrom: string | undefined;

  constructor(namespace: string | undefined, tools: WatchTools, onClosed: (error: unknown) => void) {
    this.#namespace = namespace;
    this.#tools = tools;
    this.#onClosed = onClosed;
  }

  get isOpen(): boolean {
    return this.#startedFrom !== undefined && !this.#closed.signal.aborted;
  }

  /** Subscribe before listing, so that no event falls between the list and the subscription. */
  subscribe(namespace: string, selector: LabelSelector | undefined, onEvent: Subscriber['onEvent']): Subscriber {
    const keys = labelKeys(namespace, selector?.matchLabels);
    // A label that no other workload has keeps each event from being offered to all of them.
    const subscriber = { key: keys.find((key) => !this.#byLabel.has(key)) ?? keys[0] ?? namespace, onEvent };
    this.#byLabel.add(subscriber.key, subscriber);
    this.#subscribers++;
    return subscriber;
  }

  unsubscribe(subscriber: Subscriber): void {
    this.#byLabel.delete(subscriber.key, subscriber);
    if (--this.#subscribers === 0) this.#close(undefined);
  }

  /** A subscriber must also hear of a pod of its own that loses the label. */
  setHeld(subscriber: Subscriber, podUid: string, isHeld: boolean): void {
    this.#byPodUid[isHeld ? 'add' : 'delete'](podUid, subscriber);
  }

  /** Starts it, unless it runs already. True if it reports every change after this version. */
  continueFrom(resourceVersion: string): boolean {
    if (this.#startedFrom === undefined) {
      this.#startedFrom = resourceVersion;
      this.#run(resourceVersion).catch((error: unknown) => this.#close(error));
    }
    return this.isOpen && versionReached(resourceVersion, this.#startedFrom);
  }

  async #run(from: string): Promise<void> {
    const { client, clock, stopping, watchTimeout } = this.#tools;
    const { signal } = this.#closed;
    const options = { namespace: this.#namespace, clock, signal, connectionLife: watchTimeout };
    let resourceVersion = from;
    void aborted(stopping, signal).then(() => this.#close(undefined));
    while (!signal.aborted) {
      const startedAt = clock.elapsed();
      for await (const event of watchOnce(client, pods, resourceVersion, options)) {
        resourceVersion = event.resourceVersion;
        if ('object' in event) this.#dispatch({ pod: event.object, isDeleted: event.type === 'deleted' });
      }
      // A server that hangs up at once must not be called in a tight loop.
      await sleep(clock, Math.max(0, startedAt + SECOND - clock.elapsed()), signal);
    }
  }

  #dispatch(event: PodEvent): void {
    const { namespace = '', labels, uid } = event.pod.metadata;
    const byLabel = [namespace, ...labelKeys(namespace, labels)].flatMap((key) => [...this.#byLabel.get(key)]);
    for (const { onEvent } of new Set([...byLabel, ...this.#byPodUid.get(uid)])) onEvent(event);
  }

  #close(error: unknown): void {
    if (this.#closed.signal.aborted) return;
    this.#closed.abort();
    this.#onClosed(error);
  }
}

function labelKeys(namespace: string, labels: Record<string, string> = {}): string[] {
  return Object.entries(labels).map(([name, value]) => `${namespace} ${name}=${value}`);
}
