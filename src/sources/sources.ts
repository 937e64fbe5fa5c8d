import type { Cache } from '../engine/cache.ts';
import type { View } from '../engine/view.ts';
import type { Client } from '../kube/client.ts';
import type { Clock } from '../kube/clock.ts';
import { keyOf } from '../kube/objects.ts';
import { contentOf, type SourceContent, type SourceState, stateOf } from './content.ts';
import type { DigestKey } from './key.ts';
import { type SourceMetadata, sourceMetadata } from './metadata.ts';
import { SOURCE_KINDS, type SourceId, type SourceKind, type SourceObject, sourceResources } from './reference.ts';

/** Both reads give undefined for a missing source, and put the reference in the view's index even then. */
export interface SourceReader {
  readonly key: DigestKey;
  /** Keeps only digests. */
  state(view: View, source: SourceId): Promise<SourceState | undefined>;
  /** Keeps the values too, for as long as something refers to them. */
  content(view: View, source: SourceId): Promise<SourceContent | undefined>;
}

interface Fetched {
  resourceVersion: string;
  state?: SourceState | undefined;
  content?: SourceContent | undefined;
}

interface Entry {
  /** The version that the watch had reported when we fetched. What we got may be newer. */
  askedVersion: string;
  withValues: boolean;
  fetched: Fetched | undefined;
  fetching: Promise<Fetched> | undefined;
}

/** Fetches a source only when a pass asks for it, once for each version, and forgets it with its last reference. */
export class Sources implements SourceReader {
  readonly #client: Client;
  readonly #clock: Clock;
  readonly #entries: Record<SourceKind, Map<string, Entry>> = { ConfigMap: new Map(), Secret: new Map() };
  #key: DigestKey | undefined;

  /** `namespaces` says where each kind is watched: undefined is everywhere, and an empty list nowhere. */
  constructor(
    cache: Cache,
    client: Client,
    clock: Clock,
    namespaces: (kind: SourceKind) => readonly string[] | undefined,
  ) {
    this.#client = client;
    this.#clock = clock;
    for (const kind of SOURCE_KINDS) {
      cache.add(sourceMetadata[kind], namespaces(kind)).reads.onUnread((key) => this.#entries[kind].delete(key));
    }
  }

  /** Only the leader has the key, so use it in passes, not while setting up. */
  get key(): DigestKey {
    if (!this.#key) throw new Error('the key is used before it was loaded');
    return this.#key;
  }

  set key(key: DigestKey) {
    this.#key = key;
  }

  get held(): number {
    return this.#entries.ConfigMap.size + this.#entries.Secret.size;
  }

  /** What was last fetched, with no request and no reference made. */
  peek(source: SourceId): SourceState | undefined {
    return this.#entries[source.kind].get(keyOf(source))?.fetched?.state;
  }

  async state(view: View, source: SourceId): Promise<SourceState | undefined> {
    return (await this.#read(view, source, false))?.state;
  }

  async content(view: View, source: SourceId): Promise<SourceContent | undefined> {
    return (await this.#read(view, source, true))?.content;
  }

  #read(view: View, source: SourceId, withValues: boolean): Fetched | Promise<Fetched> | undefined {
    const entries = this.#entries[source.kind];
    const key = keyOf(source);
    const known = view.get(sourceMetadata[source.kind], source);
    if (!known) {
      entries.delete(key);
      return undefined;
    }
    const version = known.metadata.resourceVersion;
    const before = entries.get(key);
    if (before && (before.withValues || !withValues)) {
      if (before.askedVersion === version) return before.fetching ?? before.fetched;
      if (!before.fetching && before.fetched?.resourceVersion === version) return before.fetched;
    }

    const entry: Entry = {
      askedVersion: version,
      withValues: withValues || before?.withValues === true,
      fetched: before?.fetched,
      fetching: undefined,
    };
    entries.set(key, entry);
    return (entry.fetching = this.#fetch(source, known, entry));
  }

  async #fetch(source: SourceId, known: SourceMetadata, entry: Entry): Promise<Fetched> {
    try {
      const object = await this.#client.get(sourceResources[source.kind], source, {
        notOlderThan: known.metadata.resourceVersion,
      });
      return (entry.fetched = object ? this.#digest(source, object, known, entry) : { resourceVersion: '' });
    } catch (error) {
      entry.askedVersion = '';
      entry.fetched = undefined;
      throw error;
    } finally {
      entry.fetching = undefined;
    }
  }

  #digest(source: SourceId, object: SourceObject, known: SourceMetadata, { fetched, withValues }: Entry): Fetched {
    const { resourceVersion } = object.metadata;
    const seenAt = resourceVersion === known.metadata.resourceVersion ? known.seenAt : this.#clock.now();
    let state = stateOf(this.key, source, object, seenAt);
    // An edit to labels must not make the content look newer than it is.
    if (fetched?.state && sameDigests(fetched.state, state))
      state = { ...state, writtenAt: fetched.state.writtenAt, seenAt: fetched.state.seenAt };
    if (!withValues) return { resourceVersion, state };
    return { resourceVersion, state, content: contentOf(source, object, state) };
  }
}

function sameDigests({ digests: a }: SourceState, { digests: b }: SourceState): boolean {
  return a.size === b.size && [...a].every(([key, digest]) => b.get(key) === digest);
}
