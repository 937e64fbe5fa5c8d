import { RECORD } from '../../../delivery/record.ts';
import {
  annotationsFor,
  formatState,
  parseState,
  stateLabelOf,
  storedPartOf,
} from '../../../delivery/workload-state/index.ts';
import type { WorkloadState } from '../../../delivery/workload-state/state.ts';
import type { Client } from '../../../kube/client.ts';
import { MINUTE } from '../../../kube/clock.ts';
import { sameJson } from '../../../kube/json.ts';
import { keyOf } from '../../../kube/objects.ts';
import type { Runtime } from '../../controller.ts';
import type { Step } from '../decide/step.ts';
import { AlteredWriteError, annotateWorkload } from '../effects/write-workload.ts';
import { type Managed, stateOf } from '../managed.ts';
import { CONTESTED_BY, type Workload } from '../workload.ts';
import { type Refusal, Refusals } from './refusals.ts';

/** An owner that resets the annotations is woken by each restore, so that fight would never end. */
const MOST_RESTORES = 3;
const RESTORES_COUNT_FOR = 5 * MINUTE;

const WIPED =
  'Something keeps removing or replacing knockon.dev/record. knockon keeps the record in memory instead, and so will miss a change made while it is down. Make the tool that writes this workload leave that annotation alone.';

type Outcome = Pick<Step, 'state' | 'noticed'>;

interface Remembered extends Outcome {
  uid: string;
  /** The workload's record when this was remembered. If that changes behind our back, the record wins. */
  record: string | undefined;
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

  read(managed: Managed): WorkloadState | undefined {
    const { workload } = managed;
    const remembered = this.#rememberedOf(workload);
    const isValid = remembered && (remembered.record === workload.ownRecord || this.#runtime.settings.dryRun);
    return isValid ? remembered.state : stateOf(managed);
  }

  noticed(workload: Workload): Step['noticed'] {
    return this.#rememberedOf(workload)?.noticed;
  }

  /** Writes the record if it differs. Returns what keeps it from being stored, if anything does. */
  async save(client: Client, managed: Managed, outcome: Outcome): Promise<Refusal | undefined> {
    const { clock, settings } = this.#runtime;
    const { workload } = managed;
    const key = keyOf(workload.metadata);
    const isOurs =
      workload.storedRecord === workload.ownRecord &&
      workload.recordOverwrittenAt === undefined &&
      workload.stateLabel === stateLabelOf(outcome.state);
    const isNew = workload.ownRecord === undefined || saysMore(storedPartOf(outcome.state), stateOf(managed));
    if (settings.dryRun || (isOurs && !isNew)) {
      this.#refusals.forget(key);
      this.#keep(workload, outcome, workload.ownRecord, true);
      return undefined;
    }
    const refusal = this.#refusals.active(key, clock.now()) ?? (isNew ? undefined : this.#whyNotRestore(key));
    if (refusal) {
      this.#keep(workload, outcome, workload.ownRecord, false);
      return refusal;
    }

    // Only a write that changes the annotation makes it ours again.
    const isSame = sameJson(storedPartOf(outcome.state), parseState(workload.storedRecord));
    const state = isSame ? { ...outcome.state, reclaimed: (outcome.state.reclaimed ?? 0) + 1 } : outcome.state;
    const text = formatState(state);
    const tookOver = workload.contestedBy === settings.operatorNamespace;
    let stored = workload.ownRecord;
    try {
      const annotations = { ...annotationsFor(state), ...(tookOver && { [CONTESTED_BY]: null }) };
      const { metadata } = await annotateWorkload(client, workload, annotations);
      stored = metadata.annotations?.[RECORD] ?? stored;
      if (stored !== text || !metadata.annotations?.[RECORD]) throw new AlteredWriteError(`the annotation ${RECORD}`);
    } catch (error) {
      const refused = this.#refusals.note(key, error, clock.now());
      if (!refused) throw error;
      this.#keep(workload, outcome, stored, false);
      return refused;
    }
    if (!isNew) this.#restores.set(key, [...(this.#restores.get(key) ?? []), clock.now()].slice(-MOST_RESTORES));
    this.#refusals.forget(key);
    this.#keep(workload, { ...outcome, state }, text, true);
    return undefined;
  }

  /** After a write of the caller's own. `record` is the one that the workload has once the cache shows that write. */
  remember(workload: Workload, outcome: Outcome, record: string | undefined): void {
    this.#keep(workload, outcome, record, record === formatState(outcome.state));
  }

  forget(key: string): void {
    this.#remembered.delete(key);
    this.#refusals.forget(key);
    this.#restores.delete(key);
  }

  #rememberedOf({ metadata }: Workload): Remembered | undefined {
    const remembered = this.#remembered.get(keyOf(metadata));
    return remembered?.uid === metadata.uid ? remembered : undefined;
  }

  #keep({ metadata }: Workload, { state, noticed }: Outcome, record: string | undefined, isStored: boolean): void {
    if (isStored && !noticed && !this.#runtime.settings.dryRun) this.#remembered.delete(keyOf(metadata));
    else this.#remembered.set(keyOf(metadata), { uid: metadata.uid, record, state, noticed });
  }

  #whyNotRestore(key: string): Refusal | undefined {
    const retryAt = (this.#restores.get(key)?.at(-MOST_RESTORES) ?? -Infinity) + RESTORES_COUNT_FOR;
    return this.#runtime.clock.now() < retryAt
      ? { why: { reason: 'RecordWiped', message: WIPED }, retryAt }
      : undefined;
  }
}

/** A target that the record lacks is the copy that the revision has, so it alone is not worth a write. */
function saysMore(state: WorkloadState, stored: WorkloadState | undefined): boolean {
  if (!state.targets) return !sameJson(state, stored);
  const targets = Object.entries(state.targets).filter(([source]) => stored?.targets?.[source]);
  return !sameJson({ ...state, targets: targets.length > 0 ? Object.fromEntries(targets) : undefined }, stored);
}
