import { formatRecord, parseRecord, RECORD } from '../../../delivery/record.ts';
import type { Client } from '../../../kube/client.ts';
import { MINUTE } from '../../../kube/clock.ts';
import { sameJson } from '../../../kube/json.ts';
import { keyOf } from '../../../kube/objects.ts';
import type { Runtime } from '../../controller.ts';
import { AlteredWriteError, patchWorkload } from '../effects/begin.ts';
import { type Refusal, Refusals } from './refusals.ts';
import type { AdoptedState, WorkloadState } from '../../../delivery/workload-state/states.ts';
import { recordOfState } from '../../../delivery/workload-state/stored.ts';
import { CONTESTED_BY, stateOf, type Workload } from '../workload.ts';

/** An owner that resets the annotations is woken by each restore, so that fight would never end. */
const MOST_RESTORES = 3;
const RESTORES_COUNT_FOR = 5 * MINUTE;

const WIPED =
  'Something keeps removing or replacing knockon.dev/record. knockon keeps the record in memory instead, and so will miss a change made while it is down. Make the tool that writes this workload leave that annotation alone.';

interface Remembered {
  uid: string;
  /** The workload's record when this was remembered. If that changes behind our back, the record wins. */
  record: string | undefined;
  state: AdoptedState;
}

/**
 * Keeps the states of one kind of workload, in their records. A state is also kept in memory where it says more than
 * the record: in a short quiet period, in a dry run, and while the record cannot be written.
 */
export class StateStore {
  readonly #runtime: Runtime;
  readonly #remembered = new Map<string, Remembered>();
  readonly #refusals = new Refusals();
  /** When we put back a record that someone had removed or replaced. */
  readonly #restores = new Map<string, number[]>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  read(workload: Workload): WorkloadState {
    const remembered = this.#remembered.get(keyOf(workload.metadata));
    if (remembered?.uid !== workload.metadata.uid) return stateOf(workload);
    if (remembered.record === workload.ownRecord || this.#runtime.settings.dryRun) return remembered.state;
    const stored = stateOf(workload);
    return stored.name === 'Adopting' ? stored : { ...stored, noticed: remembered.state.noticed };
  }

  /** Writes the record if it differs. Returns what keeps it from being stored, if anything does. */
  async save(client: Client, workload: Workload, state: AdoptedState): Promise<Refusal | undefined> {
    const { clock, settings } = this.#runtime;
    const key = keyOf(workload.metadata);
    const record = recordOfState(state);
    const isOurs = workload.storedRecord === workload.ownRecord && workload.rewrittenAt === undefined;
    const isNew = !sameJson(record, parseRecord(workload.ownRecord));
    if (settings.dryRun || (isOurs && !isNew)) {
      this.#refusals.forget(key);
      this.#keep(workload, state, workload.ownRecord, true);
      return undefined;
    }
    const refusal = this.#refusals.active(key, clock.now()) ?? (isNew ? undefined : this.#whyNotRestore(key));
    if (refusal) {
      this.#keep(workload, state, workload.ownRecord, false);
      return refusal;
    }

    // Only a write that changes the annotation makes it ours again.
    const isSameText = sameJson(record, parseRecord(workload.storedRecord));
    const baseline = isSameText
      ? { ...state.baseline, reclaimed: (state.baseline.reclaimed ?? 0) + 1 }
      : state.baseline;
    const text = formatRecord(recordOfState({ ...state, baseline }));
    const tookOver = workload.contestedBy === settings.operatorNamespace;
    let stored = workload.ownRecord;
    try {
      const { metadata } = await patchWorkload(client, workload, {
        [RECORD]: text,
        ...(tookOver && { [CONTESTED_BY]: null }),
      });
      stored = metadata.annotations?.[RECORD] ?? stored;
      if (stored !== text || !metadata.annotations?.[RECORD]) throw new AlteredWriteError(`the annotation ${RECORD}`);
    } catch (error) {
      const refused = this.#refusals.note(key, error, clock.now());
      if (!refused) throw error;
      this.#keep(workload, state, stored, false);
      return refused;
    }
    if (!isNew) this.#restores.set(key, [...(this.#restores.get(key) ?? []), clock.now()].slice(-MOST_RESTORES));
    this.#refusals.forget(key);
    this.#keep(workload, { ...state, baseline }, text, true);
    return undefined;
  }

  /** After a write of the caller's own. `record` is the one that the workload has once the cache shows that write. */
  remember(workload: Workload, state: AdoptedState, record: string | undefined): void {
    this.#keep(workload, state, record, record === formatRecord(recordOfState(state)));
  }

  forget(key: string): void {
    this.#remembered.delete(key);
    this.#refusals.forget(key);
    this.#restores.delete(key);
  }

  #keep({ metadata }: Workload, state: AdoptedState, record: string | undefined, isStored: boolean): void {
    if (isStored && !state.noticed && !this.#runtime.settings.dryRun) this.#remembered.delete(keyOf(metadata));
    else this.#remembered.set(keyOf(metadata), { uid: metadata.uid, record, state });
  }

  #whyNotRestore(key: string): Refusal | undefined {
    const retryAt = (this.#restores.get(key)?.at(-MOST_RESTORES) ?? -Infinity) + RESTORES_COUNT_FOR;
    return this.#runtime.clock.now() < retryAt
      ? { why: { reason: 'RecordWiped', message: WIPED }, retryAt }
      : undefined;
  }
}
