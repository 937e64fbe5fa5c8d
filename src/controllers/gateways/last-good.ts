import { quietAt } from '../../delivery/quiet.ts';
import type { View } from '../../engine/view.ts';
import { keyOf, type Metadata } from '../../kube/objects.ts';
import type { SourceContent, SourceData } from '../../sources/content.ts';
import type { SourceId } from '../../sources/reference.ts';
import type { SourceReader } from '../../sources/sources.ts';
import { type Certificate, type Parsed, untimely } from './certificates.ts';

/** What a Secret that exists gives. */
export interface Reading<T> {
  /** Its content if that is good, or else the last good content that this process saw. */
  good: T | undefined;
  problem: string | undefined;
  /** Absent if it has never been fetched. */
  metadata: Metadata | undefined;
}

export interface Readings<T> {
  /** By `namespace/name`. A Secret that does not exist has no entry. */
  bySecret: Map<string, Reading<T>>;
  /** When a quiet period ends, or a certificate becomes valid or expires. */
  changesAt: number;
  /** Why Secrets could not be fetched. Each stands as it was last read. */
  failures: unknown[];
}

interface Entry<T> {
  digests: string;
  metadata: Metadata;
  parsed: Parsed<T>;
  good: T | undefined;
  /** When newer content was first put off. */
  waitingSince?: number | undefined;
}

export interface LastGoodOptions<T> {
  keys: readonly string[];
  parse(data: SourceData): Parsed<T>;
  quietPeriod: number;
}

const FETCHES_AT_ONCE = 16;
/** A Secret that never stops changing is taken as it is after this many quiet periods. */
const MOST_QUIET_PERIODS = 5;

/** Parses each version of a Secret once, and remembers its last good content for as long as it is referred to. */
export class LastGood<T extends Certificate> {
  readonly #options: LastGoodOptions<T>;
  #entries = new Map<string, Entry<T>>();

  constructor(options: LastGoodOptions<T>) {
    this.#options = options;
  }

  /** Forgets every Secret but these. */
  async read(sources: SourceReader, view: View, secrets: readonly SourceId[], now: number): Promise<Readings<T>> {
    const readings: Readings<T> = { bySecret: new Map(), changesAt: Infinity, failures: [] };
    const entries = new Map<string, Entry<T>>();
    const unread = new Map(secrets.map((secret) => [keyOf(secret), secret])).entries();
    const work = async (): Promise<void> => {
      for (const [key, secret] of unread) {
        let entry = this.#entries.get(key);
        try {
          const content = await sources.content(view, secret);
          if (!content) continue;
          entry = this.#update(entry, content, now, readings);
        } catch (error) {
          readings.failures.push(error);
        }
        if (entry) entries.set(key, entry);
        readings.bySecret.set(key, entry ? judge(entry, now, readings) : UNREAD);
      }
    };
    await Promise.all(Array.from({ length: FETCHES_AT_ONCE }, work));
    this.#entries = entries;
    return readings;
  }

  #update(before: Entry<T> | undefined, content: SourceContent, now: number, readings: Readings<T>): Entry<T> {
    const { keys, quietPeriod } = this.#options;
    const { data, state, metadata } = content;
    const digests = keys.map((key) => state.digests.get(key)).join();
    if (before?.digests === digests) return { ...before, metadata, waitingSince: undefined };

    // Only a renewal waits: where nothing is served, there is nothing to disturb.
    if (before?.good && quietPeriod > 0) {
      const waitingSince = before.waitingSince ?? now;
      const quiet = { period: quietPeriod, limit: MOST_QUIET_PERIODS * quietPeriod };
      const dueAt = quietAt({ firstAt: waitingSince, lastAt: state.seenAt ?? 0 }, quiet);
      if (dueAt > now) {
        readings.changesAt = Math.min(readings.changesAt, dueAt);
        return { ...before, waitingSince };
      }
    }
    return { digests, metadata, parsed: this.#options.parse(data), good: before?.good };
  }
}

const UNREAD: Reading<never> = { good: undefined, problem: undefined, metadata: undefined };

/** Brings the entry's last good content up to this time. */
function judge<T extends Certificate>(entry: Entry<T>, now: number, readings: Readings<T>): Reading<T> {
  const { value } = entry.parsed;
  const problem = value ? untimely(value, now) : entry.parsed.problem;
  if (!problem) entry.good = value;
  if (entry.good && untimely(entry.good, now)) entry.good = undefined;
  for (const time of [value?.usableFrom, entry.good?.expiresAt]) {
    if (time !== undefined && time > now) readings.changesAt = Math.min(readings.changesAt, time);
  }
  return { good: entry.good, problem, metadata: entry.metadata };
}
