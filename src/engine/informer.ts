import type { Client, Write } from '../kube/client.ts';
import { type Clock, MINUTE, sleep } from '../kube/clock.ts';
import { ExplainedError, hasStatus, messageOf } from '../kube/errors.ts';
import { keyOf, type KubeObject, versionReached } from '../kube/objects.ts';
import { resourceName } from '../kube/resources.ts';
import { matchesSelector } from '../kube/selectors.ts';
import { listAndWatch } from '../kube/watch.ts';
import type { WatchPosition } from './checkpoint.ts';
import type { Logger } from './logger.ts';
import type { Store } from './store.ts';

export interface InformerOptions {
  client: Client;
  clock: Clock;
  log: Logger;
  connectionLife: number;
  /** How to install the operator's own CRDs, for the message about one that is missing. */
  crdHint?: string | undefined;
}

/** A first list that still fails after this long ends the operator. One that is only slow is waited for. */
const FIRST_LIST_DEADLINE = 2 * MINUTE;
/** For a list that is forbidden, and that the operator can do without. */
const ASK_AGAIN_AFTER = 5 * MINUTE;

/** Keeps one namespace of a store, or all of it, equal to the cluster. */
export class Informer<T extends KubeObject> {
  readonly #store: Store<T>;
  readonly #namespace: string | undefined;
  readonly #options: InformerOptions;
  readonly #awaited = new Map<Write, () => void>();
  #resourceVersion = '';
  #problem: string | undefined;
  #hasEnded = false;

  constructor(store: Store<T>, namespace: string | undefined, options: InformerOptions) {
    this.#store = store;
    this.#namespace = namespace;
    this.#options = options;
  }

  get failing(): boolean {
    return this.#problem !== undefined;
  }

  get position(): WatchPosition {
    return { watch: this.#store.watch, namespace: this.#namespace, resourceVersion: this.#resourceVersion };
  }

  /** `synced` resolves once the first list is in, and `ended` when `signal` aborts, or rejects if waiting cannot help. */
  start(signal: AbortSignal): { synced: Promise<void>; ended: Promise<void> } {
    let onSynced = (): void => undefined;
    const synced = new Promise<void>((resolve) => (onSynced = resolve));
    const ended = this.#run(signal, onSynced).finally(() => {
      this.#hasEnded = true;
      this.#releaseAwaited();
    });
    return { synced, ended };
  }

  giveUpOn(write: Write): void {
    this.#awaited.delete(write);
  }

  /** Gives undefined if the store shows this write already, or never will. Otherwise resolves when it does. */
  catchUp(write: Write): Promise<void> | undefined {
    return this.#shows(write) ? undefined : new Promise((resolve) => this.#awaited.set(write, resolve));
  }

  async #run(signal: AbortSignal, onSynced: () => void): Promise<void> {
    const { client, clock, connectionLife } = this.#options;
    const store = this.#store;
    const { resource, labels, name, metadataOnly, optional, ifForbidden } = store.watch;
    const namespace = this.#namespace;
    const query = { namespace, labels, metadataOnly, fieldSelector: name && `metadata.name=${name}` };
    const giveUpAt = clock.elapsed() + FIRST_LIST_DEADLINE;
    let synced = false;
    let isForbidden = false;
    let listed: T[] = [];
    for await (const event of listAndWatch(client, resource, { ...query, clock, signal, connectionLife })) {
      switch (event.type) {
        case 'listing':
          listed = [];
          continue;
        case 'page':
          listed.push(...event.objects.flatMap((object) => this.#trim(object) ?? []));
          continue;
        case 'listed':
          store.replace(listed.splice(0), namespace);
          store.isServed = true;
          isForbidden = false;
          break;
        case 'changed': {
          const trimmed = this.#trim(event.object, clock.now());
          if (trimmed) store.set(trimmed);
          else store.delete(event.object.metadata);
          break;
        }
        case 'deleted':
          store.delete(event.object.metadata);
          break;
        case 'bookmark':
          break;
        case 'failed':
          if (optional && hasStatus(event.error, 404)) {
            store.replace([], namespace);
            store.isServed = false;
            break;
          }
          // Once a list has come in, losing the right must not look as if the objects had gone.
          if (ifForbidden && hasStatus(event.error, 403) && (!synced || isForbidden)) {
            if (!synced) this.#options.log.info({}, `may not list ${resourceName(resource)}, so ${ifForbidden}`);
            synced = isForbidden = true;
            onSynced();
            await sleep(clock, ASK_AGAIN_AFTER, signal);
            continue;
          }
          if (!synced && (hasStatus(event.error, 401, 403, 404) || clock.elapsed() > giveUpAt))
            throw new ExplainedError(this.#explain(event.error));
          this.#report(this.#explain(event.error));
          continue;
      }
      if ('resourceVersion' in event) this.#resourceVersion = event.resourceVersion;
      this.#report(undefined);
      this.#releaseAwaited();
      if (!synced) onSynced();
      synced = true;
    }
    onSynced();
  }

  /** Another project's CRD may admit anything, and one such object must not stop the watch of all the others. */
  #trim(object: KubeObject, seenAt?: number): T | undefined {
    try {
      return this.#store.trim(object, seenAt);
    } catch {
      this.#options.log.warn(
        { kind: this.#store.watch.resource.kind, object: keyOf(object.metadata) },
        'left out, since it is malformed',
      );
      return undefined;
    }
  }

  #shows(write: Write): boolean {
    const { resource, labels, name: onlyName } = this.#store.watch;
    const name = 'stored' in write ? write.stored : write.deleted;
    if (this.#hasEnded || write.resource.plural !== resource.plural || write.resource.group !== resource.group)
      return true;
    if (this.#namespace !== undefined && name.namespace !== this.#namespace) return true;
    if (onlyName !== undefined && name.name !== onlyName) return true;

    const cached = this.#store.get(name)?.metadata;
    if ('deleted' in write) {
      // With no uid, a namesake made since cannot be told from what was deleted, so there is nothing to wait for.
      return cached?.uid !== (write.deleted.uid ?? '') || cached.deletionTimestamp !== undefined;
    }
    // Removing the last finalizer deletes the object, and the reply then bears the version from before.
    const { uid, deletionTimestamp, finalizers } = write.stored;
    if (deletionTimestamp && !finalizers?.length && cached?.uid === uid && cached.finalizers?.length) return false;
    const outsideSelector = cached === undefined && !matchesSelector(labels, write.stored.labels);
    return outsideSelector || versionReached(this.#resourceVersion, write.stored.resourceVersion);
  }

  #releaseAwaited(): void {
    for (const [write, release] of this.#awaited) {
      if (!this.#shows(write)) continue;
      this.#awaited.delete(write);
      release();
    }
  }

  #explain(error: unknown): string {
    const name = resourceName(this.#store.watch.resource);
    const where = this.#namespace ? ` in namespace ${this.#namespace}` : '';
    if (hasStatus(error, 403)) return `missing permission to list and watch ${name}${where}: ${error.message}`;
    if (hasStatus(error, 404))
      return `the cluster does not serve ${name}; install its CRD${this.#options.crdHint ? ` (${this.#options.crdHint})` : ''}`;
    return `cannot watch ${name}${where}: ${messageOf(error)}`;
  }

  /** Logs a problem once, however often it repeats. */
  #report(problem: string | undefined): void {
    if (problem === this.#problem) return;
    this.#problem = problem;
    const { log } = this.#options;
    if (problem) log.warn({}, `${problem}; retrying`);
    else log.info({}, `watching ${resourceName(this.#store.watch.resource)} again`);
  }
}
