// How a workload stands, for code that must not depend on the format of its record.
import { parseRecord } from '../record.ts';
import { statusOf, type WorkloadStatus } from './status.ts';
import { stateFromRecord } from './stored.ts';

export type { WorkloadStatus };

/** The status that `knockon status` shows for a stored record. It is undefined if there is none that can be read. */
export function workloadStatusOf(recordText: string | undefined): WorkloadStatus | undefined {
  const state = stateFromRecord(parseRecord(recordText));
  return state.name === 'Adopting' ? undefined : statusOf(state);
}
