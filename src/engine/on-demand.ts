import type { Client } from '../kube/client.ts';
import type { Clock } from '../kube/clock.ts';
import { bareMetadata, keyOf, type KubeObject, type ObjectName, versionReached } from '../kube/objects.ts';
import type { Resource } from '../kube/resources.ts';
import type { Cache } from './cache.ts';
import { trimmedWatchOf, type View, type Watch } from './view.ts';

export interface SeenMetadata extends KubeObject {
  /** When the watch reported this version. Absent for one that was listed. */
  seenAt: number | undefined;
}

export interface OnDemandOptions<Kept> {
  cache: Cache;
  client: Client;
  clock: Clock;
  /** A watch of metadata alone. */
  watch: Watch<SeenMetadata>;
  /** Where it is watched, if that is not the cache's default. */
  namespaces?: readonly string[] | undefined;
  /** What to keep of a fetched object. `whole` is set once a reader has asked for more than a summary. */
  keep(object: KubeObject, about: { seenAt: number | undefined; before: Kept | undefined; whole: boolean }): Kept;
}

/** The version of an object that the watch has not reported. */
const UNREPORTED = 'unreported';

interface Entry<Kept> {
  /** The version that the watch had reported when we fetched. What we got may be newer. Absent: ask again. */
  askedVersion: string | undefined;
  whole: boolean;
  fetchedVersion: string | undefined;
  kept: Kept | undefined;
  fetching: Promise<Kept | undefined> | undefined;
}

/** Fetches an object only when a reconcile asks for it, once for each version, and forgets it with its last reader. */
export class OnDemand<Kept> {
  readonly #options: OnDemandOptions<Kept>;
  readonly #entries = new Map<string, Entry<Kept>>();

  constructor(options: OnDemandOptions<Kept>) {
    this.#options = options;
    options.cache.add(options.watch, options.namespaces).reads.onUnread((key) => this.#entries.delete(key));
  }

  get watch(): Watch {
    return this.#options.watch;
  }

  get held(): number {
    return [...this.#entries.values()].filter(({ kept }) => kept).length;
  }

  /** What was last fetched, with no request and no subscription. */
  peek(name: ObjectName): Kept | undefined {
    return this.#entries.get(keyOf(name))?.kept;
  }

  read(view: View, name: ObjectName, whole = false): Kept | Promise<Kept | undefined> | undefined {
    const key = keyOf(name);
    const known = view.get(this.#options.watch, name);
    if (this.#options.namespaces?.includes(name.namespace ?? '') === false) return undefined;
    // Watches keep no order between kinds, so an object that was made just before its reader may not be reported
    // yet. To take it for absent would hide its next change, or make its arrival look like one. So we ask once.
    const version = known?.metadata.resourceVersion ?? UNREPORTED;
    const before = this.#entries.get(key);
    if (before && (before.whole || !whole)) {
      if (before.askedVersion === version) return before.fetching ?? before.kept;
      if (!before.fetching && before.fetchedVersion === version) return before.kept;
    }

    const entry: Entry<Kept> = {
      askedVersion: version,
      whole: whole || before?.whole === true,
      fetchedVersion: before?.fetchedVersion,
      kept: before?.kept,
      fetching: undefined,
    };
    this.#entries.set(key, entry);
    return (entry.fetching = this.#fetch(name, known, entry));
  }

  async #fetch(name: ObjectName, known: SeenMetadata | undefined, entry: Entry<Kept>): Promise<Kept | undefined> {
    const { client, clock, watch } = this.#options;
    try {
      const notOlderThan = known && newerOf(known.metadata.resourceVersion, entry.fetchedVersion ?? '');
      const object = await client.get(watch.resource, name, { notOlderThan });
      // The watch may never tell of its end either.
      if (object && !known) entry.askedVersion = undefined;
      entry.fetchedVersion = object?.metadata.resourceVersion;
      const seenAt = known && entry.fetchedVersion === known.metadata.resourceVersion ? known.seenAt : clock.now();
      return (entry.kept = object && this.#options.keep(object, { seenAt, before: entry.kept, whole: entry.whole }));
    } catch (error) {
      entry.askedVersion = entry.fetchedVersion = entry.kept = undefined;
      throw error;
    } finally {
      entry.fetching = undefined;
    }
  }
}

/** Keeps the objects as they are, but for their managed fields. */
export function wholeOnDemand<T extends KubeObject>(
  { cache, client, clock }: Pick<OnDemandOptions<T>, 'cache' | 'client' | 'clock'>,
  resource: Resource<T>,
  optional: boolean,
): OnDemand<T> {
  const watch = trimmedWatchOf<T, SeenMetadata>(resource, {
    metadataOnly: true,
    optional,
    trim: ({ metadata }, _previous, seenAt) => ({ metadata: bareMetadata(metadata), seenAt }),
  });
  const keep = (object: KubeObject): T =>
    ({ ...object, metadata: { ...object.metadata, managedFields: undefined } }) as T;
  return new OnDemand({ cache, client, clock, watch, keep });
}

function newerOf(a: string, b: string): string {
  return versionReached(a, b) ? a : b;
}
