import type { View } from '../../engine/view.ts';
import { type SourceContent, contentOf, type SourceState, stateOf } from '../../sources/content.ts';
import type { DigestKey } from '../../sources/key.ts';
import { sourceMetadata } from '../../sources/metadata.ts';
import { type SourceId, sourceName, type SourceObject } from '../../sources/reference.ts';
import type { SourceReader } from '../../sources/sources.ts';

export type FetchSource = (source: SourceId) => Promise<SourceObject | undefined> | SourceObject | undefined;

/** Digests each version of a source once, from wherever `fetch` finds it. */
export class FetchedSources implements SourceReader {
  readonly key: DigestKey;
  readonly #fetch: FetchSource;
  readonly #states = new Map<string, { version: string | View; state: Promise<SourceState | undefined> }>();

  constructor(key: DigestKey, fetch: FetchSource) {
    this.key = key;
    this.#fetch = fetch;
  }

  state(view: View, source: SourceId): Promise<SourceState | undefined> {
    // What a snapshot does not list is fetched once for that snapshot.
    const version = view.get(sourceMetadata[source.kind], source)?.metadata.resourceVersion ?? view;
    const known = this.#states.get(sourceName(source));
    if (known?.version === version) return known.state;
    const state = this.content(view, source).then((content) => content?.state);
    this.#states.set(sourceName(source), { version, state });
    return state;
  }

  async content(_view: View, source: SourceId): Promise<SourceContent | undefined> {
    const object = await this.#fetch(source);
    return object && contentOf(source, object, stateOf(this.key, source, object));
  }
}
