// A workload's record as text, and back.
import QuickLRU from 'quick-lru';
import * as z from 'zod';
import { isJsonObject, parseJson } from '../../kube/json.ts';
import { RECORD } from '../record.ts';
import { format1Schema, migrate, type WorkloadFacts } from './format-1.ts';
import { stateSchema, type WorkloadState } from './state.ts';
import { statusOf, type WorkloadStatus } from './status.ts';

export type { WorkloadStatus };

const recordSchema = z.discriminatedUnion('v', [stateSchema, format1Schema]);

/** Compiling takes a moment that a command which reads no record should not pay. */
let compiledSchema: typeof recordSchema | undefined;

/** One record is asked for several times in quick succession: by the watch, and then by each reconcile. */
const recentlyParsed = new QuickLRU<string, z.infer<typeof recordSchema> | undefined>({ maxSize: 100 });

/**
 * Anyone who can edit the workload can write its record, so anything unreadable counts as none. The result may be
 * shared, so do not change it.
 */
export function parseState(recordText: string | undefined, facts?: () => WorkloadFacts): WorkloadState | undefined {
  if (recordText === undefined) return undefined;
  let record = recentlyParsed.get(recordText);
  if (!record) {
    compiledSchema ??= z.compile(recordSchema);
    record = compiledSchema.safeParse(parseJson(recordText)).data;
    recentlyParsed.set(recordText, record);
  }
  return record?.v === 1 ? migrate(record, facts?.()) : record;
}

/** The names of the sources in a record. The rest is not validated, which makes this cheap enough for a whole namespace. */
export function recordedSourceNames(recordText: string | undefined): string[] {
  const record = recordText && (recentlyParsed.peek(recordText) ?? parseJson(recordText));
  return isJsonObject(record) && isJsonObject(record.sources) ? Object.keys(record.sources) : [];
}

/** What is stored of a state: all but a change that is only in its short quiet period. */
export function storedPartOf(state: WorkloadState): WorkloadState {
  const { pending, blocked } = state;
  return pending && !pending.wait && !pending.withTemplate && !blocked ? { ...state, pending: undefined } : state;
}

export function formatState(state: WorkloadState): string {
  return JSON.stringify(storedPartOf(state));
}

/** The stable signal for other programs, like `Stale/RolledBack`. A workload that is Current does not have it. */
export const STATE = 'knockon.dev/state';

export function stateLabelOf(state: WorkloadState): string | undefined {
  const { state: shown, reason } = statusOf(storedPartOf(state));
  return shown === 'Current' ? undefined : `${shown}/${reason}`;
}

/** The two annotations are always written together. A null value removes one. */
export function annotationsFor(state: WorkloadState): { [RECORD]: string; [STATE]: string | null } {
  return { [RECORD]: formatState(state), [STATE]: stateLabelOf(state) ?? null };
}

/** The status that `knockon status` shows for a stored record. It is undefined if there is none that can be read. */
export function workloadStatusOf(recordText: string | undefined): WorkloadStatus | undefined {
  const state = parseState(recordText);
  return state && statusOf(state);
}
