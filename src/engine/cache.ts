import type { Write } from '../kube/client.ts';
import { SECOND } from '../kube/clock.ts';
import type { KubeObject, ObjectName } from '../kube/objects.ts';
import { resourceName } from '../kube/resources.ts';
import type { WatchPosition } from './checkpoint.ts';
import { Informer, type InformerOptions } from './informer.ts';
import { ReadIndex } from './read-index.ts';
import { Store } from './store.ts';
import type { Filter, View, Watch } from './view.ts';

const TIME_TO_RECONNECT = 30 * SECOND;

export interface Cached<T extends KubeObject> {
  store: Store<T>;
  reads: ReadIndex<T>;
}

/** Everything that the operator watches. As a `View` it answers without subscribing anyone. */
export class Cache implements View {
  /** Rejects if a watch ends in an error. A cache that has stopped in silence would be far worse than an exit. */
  broken = new Promise<unknown>(() => undefined);
  readonly #options: InformerOptions;
  readonly #defaultNamespaces: readonly string[] | undefined;
  readonly #cached = new Map<Watch, Cached<KubeObject>>();
  readonly #informers: Informer<KubeObject>[] = [];

  /** `namespaces` limits every watch that names none of its own. Absent: the whole cluster. */
  constructor(options: InformerOptions, namespaces?: readonly string[]) {
    this.#options = options;
    this.#defaultNamespaces = namespaces;
  }

  /** Call before `start`. A watch that is added again is shared. With no namespaces it stays empty and asks nothing. */
  add<T extends KubeObject>(watch: Watch<T>, namespaces = this.#defaultNamespaces): Cached<T> {
    if (!this.#cached.has(watch)) {
      const store = new Store<KubeObject>(watch);
      this.#cached.set(watch, { store, reads: new ReadIndex(store) });
      const scopes =
        namespaces && (watch.resource.namespaced || namespaces.length === 0) ? new Set(namespaces) : [undefined];
      for (const namespace of scopes) this.#informers.push(new Informer(store, namespace, this.#options));
    }
    return this.of(watch);
  }

  of<T extends KubeObject>(watch: Watch<T>): Cached<T> {
    const cached = this.#cached.get(watch);
    if (!cached) throw new Error(`${resourceName(watch.resource)} is read, but was not added to the cache`);
    return cached as unknown as Cached<T>;
  }

  get<T extends KubeObject>(watch: Watch<T>, name: ObjectName): T | undefined {
    return this.of(watch).store.get(name);
  }

  list<T extends KubeObject>(watch: Watch<T>, filter?: Filter<T>): T[] {
    return this.of(watch).store.list(filter);
  }

  get failingWatches(): number {
    return this.#informers.filter((informer) => informer.failing).length;
  }

  get positions(): WatchPosition[] {
    return this.#informers.map((informer) => informer.position);
  }

  /** Resolves once every watch has its first list. They run on until `signal` aborts. */
  async start(signal: AbortSignal): Promise<void> {
    const started = this.#informers.map((informer) => informer.start(signal));
    this.broken = Promise.all(started.map(({ ended }) => ended));
    await Promise.race([Promise.all(started.map(({ synced }) => synced)), this.broken]);
  }

  /** Resolves once no store is older than these writes, or after time enough for a dead watch to have been replaced. */
  async catchUp(writes: readonly Write[]): Promise<void> {
    const { clock, log, connectionLife } = this.#options;
    const waits = writes.flatMap((write) => this.#informers.flatMap((informer) => informer.catchUp(write) ?? []));
    if (waits.length === 0) return;
    const hasCaughtUp = await new Promise<boolean>((resolve) => {
      const cancel = clock.after(connectionLife + TIME_TO_RECONNECT, () => resolve(false));
      void Promise.all(waits).then(() => {
        cancel();
        resolve(true);
      });
    });
    if (hasCaughtUp) return;
    log.warn({}, 'the cache does not show our own write yet; going on without it');
    for (const informer of this.#informers) for (const write of writes) informer.giveUpOn(write);
  }
}
