// A workload's record as text, and back.
import * as z from 'zod';
import { parseJson } from '../../kube/json.ts';
import { RECORD } from '../record.ts';
import { format1Schema, migrate, type WorkloadFacts } from './format-1.ts';
import { stateSchema, type WorkloadState } from './state.ts';
import { statusOf, type WorkloadStatus } from './status.ts';

export type { WorkloadStatus };

const recordSchema = z.discriminatedUnion('v', [stateSchema, format1Schema]);

/** One record is asked for several times in quick succession: by the watch, and then by a reconcile. */
const lastParsed = new Map<string, z.infer<typeof recordSchema> | undefined>();
const MOST_KEPT = 32;

/**
 * Anyone who can edit the workload can write its record, so anything unreadable counts as none. The result may be
 * shared, so do not change it.
 */
export function parseState(recordText: string | undefined, facts?: () => WorkloadFacts): WorkloadState | undefined {
  if (recordText === undefined) return undefined;
  if (!lastParsed.has(recordText)) {
    if (lastParsed.size >= MOST_KEPT) lastParsed.clear();
    lastParsed.set(recordText, recordSchema.safeParse(parseJson(recordText)).data);
  }
  const record = lastParsed.get(recordText);
  return record?.v === 1 ? migrate(record, facts?.()) : record;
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
