import type { Consumed, Selection } from '../sources/consumption.ts';
import type { SourceState } from '../sources/content.ts';
import type { DigestKey } from '../sources/key.ts';
import { countsKey, type Reference } from '../sources/reference.ts';
import type { Cause, DeliveryRecord, SourceEntry } from './record.ts';

/** A source whose consumed content is not what the record says. */
export interface Change {
  consumed: Consumed;
  /** Absent where the record is too coarse to say. */
  keys: string[] | undefined;
  /** Whether something went away, or may have. The server does not record when that happens. */
  removal: boolean;
  /** A kubelet stops following an immutable source, so only a new pod gets its replacement. */
  immutable: boolean;
}

export interface Comparison {
  changes: Change[];
  /** The record's sources once the changes are delivered. */
  delivered: DeliveryRecord['sources'];
  /** The record's sources while they are not: new sources and choices of keys are taken in, changed content is not. */
  undelivered: DeliveryRecord['sources'];
}

/** Annotations may total 256 KiB. Past these limits a record has one digest for a source, not one for each key. */
const MOST_KEYS_PER_SOURCE = 100;
const MOST_KEYS_PER_RECORD = 400;

/** Stands for content that is known to differ, though its digest was made under a key that is lost. */
export const UNDELIVERED: SourceEntry = { digest: 'owed' };

/**
 * Compares content under the choice of keys that the record was made with, so that a new choice is no change. A
 * source that the record lacks is none either, unless `isNew` says that it has only just been created.
 */
export function compare(
  key: DigestKey,
  recorded: DeliveryRecord['sources'],
  consumption: readonly Consumed[],
  isNew: (consumed: Consumed) => boolean = () => false,
): Comparison {
  const comparison: Comparison = { changes: [], delivered: {}, undelivered: {} };
  let room = MOST_KEYS_PER_RECORD;
  for (const consumed of consumption) {
    const { name, state, selection, missing } = consumed;
    const before = recorded[name] ?? (isNew(consumed) ? entryOf(key, undefined, selection) : undefined);
    if (missing) {
      // The last digest stays, so that an identical re-creation is no change.
      const kept = before ?? (missing === 'source' ? undefined : entryOf(key, state, without(selection, missing)));
      if (kept) comparison.delivered[name] = comparison.undelivered[name] = kept;
      continue;
    }
    if (before && !state && consumed.references.every(({ declared }) => declared)) {
      comparison.delivered[name] = comparison.undelivered[name] = before;
      continue;
    }
    const entry = entryOf(key, state, selection, Math.min(room, MOST_KEYS_PER_SOURCE));
    room -= entry.values?.length ?? 0;
    const change = before && before.digest !== entry.digest ? changeOf(key, before, consumed) : undefined;
    if (change) comparison.changes.push(change);
    comparison.delivered[name] = entry;
    comparison.undelivered[name] = change && before ? before : entry;
  }
  return comparison;
}

export function causesOf(changes: readonly Change[]): Cause[] {
  return changes.map(({ consumed, keys }) => ({ source: consumed.name, keys }));
}

/** The references through which a change reaches the pod. */
export function referencesBehind({ consumed, keys }: Pick<Change, 'consumed' | 'keys'>): Reference[] {
  return consumed.references.filter((reference) =>
    keys ? keys.some((key) => countsKey(reference, key)) : reference.keys?.length !== 0,
  );
}

/** The sources of a record, as far as they mean anything under this key. What was pending stays so. */
export function usableSources(key: DigestKey, record: DeliveryRecord | undefined): DeliveryRecord['sources'] {
  if (record?.key === key.id) return record.sources;
  return Object.fromEntries((record?.pending?.causes ?? []).map(({ source }) => [source, UNDELIVERED]));
}

/** It holds no time, and covers the one before it, so that every delivery changes it, even back to old content. */
export function nextFingerprint(
  key: DigestKey,
  previous: string | undefined,
  sources: DeliveryRecord['sources'],
): string {
  return key.digest(
    'fingerprint',
    previous ?? '',
    ...Object.entries(sources).flatMap(([name, { digest }]) => [name, digest]),
  );
}

export function entryOf(
  key: DigestKey,
  state: Pick<SourceState, 'digests' | 'immutable'> | undefined,
  selection: Selection,
  room = MOST_KEYS_PER_SOURCE,
): SourceEntry {
  const { digest, values } = selectedContent(key, state?.digests ?? new Map(), selection);
  return {
    digest,
    values: values.length <= room ? values : undefined,
    keys: selection.keys && [...selection.keys],
    except: selection.except && [...selection.except],
    immutable: state?.immutable || undefined,
  };
}

interface SelectedContent {
  digest: string;
  /** Sorted. It may be shared, so it must not be changed. */
  values: string[];
}

/** For large sources, by choice of keys. Each version is then digested once, however many dependents it has. */
const selectedContents = new WeakMap<SourceState['digests'], Map<string, SelectedContent>>();
const MOST_SELECTIONS_KEPT = 16;

function selectedContent(key: DigestKey, digests: SourceState['digests'], selection: Selection): SelectedContent {
  const { keys, except = [] } = selection;
  const compute = (): SelectedContent => {
    const excepted = new Set(except);
    const names = [...(keys ? new Set(keys) : digests.keys())].filter(
      (name) => digests.has(name) && !excepted.has(name),
    );
    const values = names.map((name) => `${name}=${digests.get(name)}`).sort();
    return { digest: key.digestOfSource(values), values };
  };
  if (keys || digests.size <= MOST_KEYS_PER_SOURCE) return compute();

  const kept = selectedContents.get(digests) ?? new Map<string, SelectedContent>();
  const id = [key.id, ...except].join();
  const content = kept.get(id) ?? compute();
  if (kept.size < MOST_SELECTIONS_KEPT) selectedContents.set(digests, kept.set(id, content));
  return content;
}

function changeOf(key: DigestKey, before: SourceEntry, consumed: Consumed): Change | undefined {
  const { state, selection } = consumed;
  const now = entryOf(key, state, before, Infinity);
  if (now.digest === before.digest || selection.keys?.length === 0) return undefined;
  const immutable = before.immutable === true;
  if (!before.values) return { consumed, keys: undefined, removal: true, immutable };

  const [was, is] = [new Set(before.values), new Set(now.values)];
  const differing = [...was, ...is].filter((value) => !was.has(value) || !is.has(value));
  const keys = [...new Set(differing.map((value) => value.slice(0, value.lastIndexOf('='))))].filter((name) =>
    countsKey(selection, name),
  );
  if (keys.length === 0) return undefined;
  const removal = keys.some((name) => !state?.digests.has(name));
  return { consumed, keys: keys.length <= MOST_KEYS_PER_SOURCE ? keys.sort() : undefined, removal, immutable };
}

function without({ keys, except = [] }: Selection, unwanted: readonly string[]): Selection {
  return keys ? { keys: keys.filter((name) => !unwanted.includes(name)) } : { except: [...except, ...unwanted].sort() };
}
