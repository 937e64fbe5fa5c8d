// What has happened to a workload's sources since it was last given them, whatever its pods hold.
import { type Change, compare, type Comparison, OWED } from '../../../delivery/changes.ts';
import type { Cause } from '../../../delivery/record.ts';
import { SECOND } from '../../../kube/clock.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import { countsKey } from '../../../sources/reference.ts';
import { keepOldest, type Versions } from '../observe/evidence.ts';
import type { Observed } from '../observe/observed.ts';
import {
  type AdoptedState,
  type Baseline,
  type DeliveryState,
  deliveryStateOf,
  type PendingChange,
  pendingOf,
} from '../../../delivery/workload-state/states.ts';

/** One source that has changed since the baseline. It may have changed back since. */
export interface SourceChange extends Pick<Change, 'consumed' | 'immutable'> {
  /** Its content is that of the baseline again. */
  reverted: boolean;
  /** The keys that differ from the baseline now, and those that have at any time. Absent where that is not known. */
  keys: string[] | undefined;
  keysEver: string[] | undefined;
  /** The contents from the baseline's on. */
  sinceBaseline: Versions;
  /** The same, after those that pods may still hold because the last delivery has not finished. */
  versions: Versions;
}

export interface SourceChanges extends Omit<Comparison, 'changes'> {
  changes: SourceChange[];
}

const MOST_KEYS_NAMED = 100;

export function findSourceChanges(state: AdoptedState, observed: Observed): SourceChanges {
  const pending = pendingOf(state);
  const { changes: differing, delivered, undelivered } = compareWithBaseline(state, observed);
  const changes = observed.consumption.flatMap((consumed): SourceChange[] => {
    const { name } = consumed;
    const change = differing.find((each) => each.consumed === consumed);
    const waiting = stillCounting(pending, consumed);
    const [given, wanted] = [undelivered[name], delivered[name]];
    if ((!change && !waiting) || !given || !wanted) return [];

    const seen = [{ digest: given.digest, since: 0 }, ...((waiting && pending?.history[name]) ?? [])];
    const isNew = !consumed.missing && seen.at(-1)?.digest !== wanted.digest;
    const since = isNew ? changeTime(consumed, seen, change?.removal ?? true, observed) : undefined;
    const sinceBaseline = since === undefined ? seen : [...seen, { digest: wanted.digest, since }];
    // A baseline that was lost names no keys, but the pending change does.
    const keys = change && given.digest !== OWED.digest ? change.keys : waiting?.keys;
    return [
      {
        consumed,
        immutable: given.immutable === true,
        reverted: !change,
        keys,
        keysEver: waiting ? unionOf(keys, waiting.keys) : keys,
        sinceBaseline,
        versions: [...givenVersions(deliveryStateOf(state), name, given.digest), ...sinceBaseline.slice(1)],
      },
    ];
  });
  return { changes, delivered, undelivered };
}

/** Whether any source differs from what the workload was last given. */
export function differsFromBaseline(state: AdoptedState, observed: Observed): boolean {
  return compareWithBaseline(state, observed).changes.length > 0;
}

export function asPending(changes: readonly SourceChange[], seenAt: number): PendingChange {
  const history = changes.map(
    ({ consumed, sinceBaseline }) => [consumed.name, keepOldest(sinceBaseline.slice(1))] as const,
  );
  return {
    seenAt,
    changedAt: Math.min(...changes.map(({ sinceBaseline }) => sinceBaseline[1]?.since ?? 0)),
    causes: changes.map(({ consumed, keysEver }) => ({ source: consumed.name, keys: keysEver })),
    history: Object.fromEntries(history),
  };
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

function compareWithBaseline(state: AdoptedState, { key, consumption, patterns }: Observed): Comparison {
  const { baseline } = state;
  const sameKey = baseline.key === key.id;
  // Digests under another key mean nothing, but what was pending stays owed.
  const lost = (pendingOf(state)?.causes ?? []).map(({ source }) => [source, OWED] as const);
  const given = sameKey ? baseline.sources : Object.fromEntries(lost);
  const isNewMatch = ({ references }: Consumed): boolean =>
    sameKey && baseline.patterns === patterns && references.every(({ declared }) => declared === 'pattern');
  const { changes, delivered, undelivered } = compare(key, given, consumption, isNewMatch);

  // A kubelet stops following a source once it is immutable, and does not notice a mutable one of the same name.
  const stayingImmutable = (entries: Baseline['sources'], but: readonly Change[]): Baseline['sources'] => {
    const marked = Object.entries(entries).map(([name, entry]) => {
      const stays = baseline.sources[name]?.immutable && !but.some(({ consumed }) => consumed.name === name);
      return [name, stays ? { ...entry, immutable: true as const } : entry] as const;
    });
    return Object.fromEntries(marked);
  };
  return { changes, delivered: stayingImmutable(delivered, changes), undelivered: stayingImmutable(undelivered, []) };
}

/** The pending change to this source, without the keys that have been ignored since. */
function stillCounting(pending: PendingChange | undefined, { name, selection }: Consumed): Cause | undefined {
  const cause = pending?.causes.find(({ source }) => source === name);
  const keys = cause?.keys?.filter((key) => countsKey(selection, key));
  return !cause || keys?.length === 0 || selection.keys?.length === 0 ? undefined : { source: name, keys };
}

/** The contents that pods may hold from before this change. The last is the baseline's, under today's choice of keys. */
function givenVersions(earlier: DeliveryState, source: string, digest: string): Versions {
  const versions = (earlier.name === 'Current' ? undefined : earlier.delivery.history?.[source]) ?? [];
  return [...versions.slice(0, -1), { digest, since: versions.at(-1)?.since ?? 0 }];
}

/**
 * The second, by the server's clock, in which the source got its present content, or a later one if that is unknown.
 * The server records when a key was last written, but not when one was removed.
 */
function changeTime({ state }: Consumed, seen: Versions, mayBeRemoval: boolean, { now, clockSkew }: Observed): number {
  const previous = seen.at(-1)?.since ?? 0;
  const { writtenAt = 0, seenAt } = state ?? {};
  const isFirstChange = seen.length === 1;
  const isDated = isFirstChange
    ? writtenAt > 0 && !mayBeRemoval
    : seenAt === undefined && writtenAt > previous && !mayBeRemoval;
  const time = isDated ? writtenAt : Math.max(writtenAt, (seenAt ?? now) + clockSkew);
  return Math.max(previous, Math.floor(time / SECOND) * SECOND);
}

function unionOf(a: readonly string[] | undefined, b: readonly string[] | undefined): string[] | undefined {
  const keys = a && b && [...new Set([...a, ...b])].sort();
  return keys && keys.length <= MOST_KEYS_NAMED ? keys : undefined;
}
