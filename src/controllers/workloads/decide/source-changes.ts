// What has happened to a workload's sources since it was last given them, whatever its pods hold.
import { type Change, compare, type Comparison, UNDELIVERED } from '../../../delivery/changes.ts';
import type { Cause } from '../../../delivery/record.ts';
import { type Pending, UNKNOWN, type WorkloadState } from '../../../delivery/workload-state/state.ts';
import { SECOND } from '../../../kube/clock.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import { countsKey } from '../../../sources/reference.ts';
import { recordedTimeline, type Timeline } from '../observe/evidence.ts';
import type { Observed } from '../observe/observed.ts';

/** One source that has changed since the version in the record. It may have changed back since. */
export interface SourceChange extends Pick<Change, 'consumed' | 'immutable'> {
  /** Its content is that of the record again. */
  reverted: boolean;
  /** The keys that differ from the record now, and those that have at any time. Absent where that is not known. */
  keys: string[] | undefined;
  keysEver: string[] | undefined;
  /** The versions from the record's on. */
  sinceRecorded: Timeline;
  /** The same, after those that pods may still hold because the last delivery has not finished. */
  versions: Timeline;
}

export interface SourceChanges extends Omit<Comparison, 'changes'> {
  changes: SourceChange[];
}

/** Objects that were written this close together belong to one deploy. */
export const SAME_DEPLOY = 10 * SECOND;

const MOST_KEYS_NAMED = 100;
const MOST_VERSIONS = 8;

export function findSourceChanges(state: WorkloadState, observed: Observed): SourceChanges {
  const { pending } = state;
  const { changes: differing, delivered, undelivered } = compareWithRecord(state, observed);
  const changes = observed.consumption.flatMap((consumed): SourceChange[] => {
    const { name } = consumed;
    const change = differing.find((each) => each.consumed === consumed);
    const waiting = stillCounting(pending, consumed);
    const [given, wanted] = [undelivered[name], delivered[name]];
    if ((!change && !waiting) || !given || !wanted) return [];

    const seen = [{ digest: given.digest, since: 0 }, ...((waiting && pending?.history[name]) ?? [])];
    const isNew = !consumed.missing && seen.at(-1)?.digest !== wanted.digest;
    const since = isNew ? changeTime(consumed, seen, change?.removal ?? true, observed) : undefined;
    const sinceRecorded = since === undefined ? seen : [...seen, { digest: wanted.digest, since }];
    // A version that was lost names no keys, but the pending change does.
    const keys = change && given.digest !== UNDELIVERED.digest ? change.keys : waiting?.keys;
    return [
      {
        consumed,
        immutable: given.immutable === true,
        reverted: !change,
        keys,
        keysEver: waiting ? unionOf(keys, waiting.keys) : keys,
        sinceRecorded,
        versions: [...recordedTimeline(state, name, given.digest), ...sinceRecorded.slice(1)],
      },
    ];
  });
  return { changes, delivered, undelivered };
}

/** Whether any source differs from what the workload was last given. */
export function differsFromRecord(state: WorkloadState, observed: Observed): boolean {
  return compareWithRecord(state, observed).changes.length > 0;
}

export function asPending(changes: readonly SourceChange[], seenAt: number, { key }: Observed): Pending {
  const history = changes.map(
    ({ consumed, sinceRecorded }) => [consumed.name, keepOldest(sinceRecorded.slice(1))] as const,
  );
  return {
    seenAt,
    causes: changes.map(({ consumed, keysEver }) => ({ source: consumed.name, keys: keysEver })),
    history: Object.fromEntries(history),
    version: key.digest('version', ...history.flatMap(([name, versions]) => [name, versions.at(-1)?.digest ?? ''])),
  };
}

/** A digest of what these changes would deliver. */
export function contentOf(changes: readonly SourceChange[], { key }: Observed): string {
  return key.digest('content', ...changes.map(({ sinceRecorded }) => sinceRecorded.at(-1)?.digest ?? ''));
}

/** The second, by the server's clock, in which the last of these changes was made. */
export function lastChangedAt(changes: readonly SourceChange[]): number {
  return Math.max(...changes.map(({ versions }) => versions.at(-1)?.since ?? 0));
}

export function mergeCauses(newer: readonly Cause[], older: readonly Cause[]): Cause[] {
  const merged = newer.map(({ source, keys }) => {
    const same = older.find((cause) => cause.source === source);
    return { source, keys: same ? unionOf(keys, same.keys) : keys };
  });
  return [...merged, ...older.filter((cause) => !newer.some(({ source }) => source === cause.source))];
}

function compareWithRecord(state: WorkloadState, { key, consumption, patterns }: Observed): Comparison {
  const sameKey = state.key === key.id;
  // Digests under another key mean nothing, but what was pending stays pending.
  const lost = (state.pending?.causes ?? []).map(({ source }) => [source, UNDELIVERED] as const);
  const given = sameKey ? state.sources : Object.fromEntries(lost);
  const isNewMatch = ({ references }: Consumed): boolean =>
    sameKey && state.patterns === patterns && references.every(({ declared }) => declared === 'pattern');
  const { changes, delivered, undelivered } = compare(key, given, consumption, isNewMatch);

  // A kubelet stops following a source once it is immutable, and does not notice a mutable one of the same name.
  const stayingImmutable = (entries: WorkloadState['sources'], but: readonly Change[]): WorkloadState['sources'] => {
    const marked = Object.entries(entries).map(([name, entry]) => {
      const stays = state.sources[name]?.immutable && !but.some(({ consumed }) => consumed.name === name);
      return [name, stays ? { ...entry, immutable: true as const } : entry] as const;
    });
    return Object.fromEntries(marked);
  };
  return { changes, delivered: stayingImmutable(delivered, changes), undelivered: stayingImmutable(undelivered, []) };
}

/** The pending change to this source, without the keys that have been ignored since. */
function stillCounting(pending: Pending | undefined, { name, selection }: Consumed): Cause | undefined {
  const cause = pending?.causes.find(({ source }) => source === name);
  const keys = cause?.keys?.filter((key) => countsKey(selection, key));
  return !cause || keys?.length === 0 || selection.keys?.length === 0 ? undefined : { source: name, keys };
}

/** For a source that goes on changing during a wait: the list ends in "anything from here on", and so stops growing. */
function keepOldest(versions: Timeline): Timeline {
  const overflow = versions[MOST_VERSIONS - 1];
  return overflow ? [...versions.slice(0, MOST_VERSIONS - 1), { digest: UNKNOWN, since: overflow.since }] : versions;
}

/** For deliveries that follow one another without finishing: the oldest versions are merged into one. */
export function keepNewest(versions: Timeline): Timeline {
  return versions.length > MOST_VERSIONS
    ? [{ digest: UNKNOWN, since: 0 }, ...versions.slice(1 - MOST_VERSIONS)]
    : versions;
}

/**
 * The second, by the server's clock, in which the source got its present content, or a later one if that is unknown.
 * The server records when a key was last written, but not when one was removed.
 */
function changeTime({ state }: Consumed, seen: Timeline, mayBeRemoval: boolean, { now, serverNow }: Observed): number {
  const previous = seen.at(-1)?.since ?? 0;
  const { writtenAt = 0, seenAt } = state ?? {};
  const isFirstChange = seen.length === 1;
  const isDated = isFirstChange
    ? writtenAt > 0 && !mayBeRemoval
    : seenAt === undefined && writtenAt > previous && !mayBeRemoval;
  const time = isDated ? writtenAt : Math.max(writtenAt, (seenAt ?? now) + serverNow - now);
  return Math.max(previous, Math.floor(time / SECOND) * SECOND);
}

function unionOf(a: readonly string[] | undefined, b: readonly string[] | undefined): string[] | undefined {
  const keys = a && b && [...new Set([...a, ...b])].sort();
  return keys && keys.length <= MOST_KEYS_NAMED ? keys : undefined;
}
