// What other workloads make a delivery wait for: `after`, a failure on the same source, its stage, and the cap.
import { isResumed, resumeCommandFor } from '../../../delivery/pause.ts';
import type { Cause } from '../../../delivery/record.ts';
import { isSettled, type WorkloadState } from '../../../delivery/workload-state/state.ts';
import type { View } from '../../../engine/view.ts';
import { compareText } from '../../../kube/ordering.ts';
import { nameSome } from '../../../kube/wording.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import { sourceName } from '../../../sources/reference.ts';
import { soakOf } from '../decide/blame.ts';
import { isUrgent, waitFor } from '../decide/gates.ts';
import { hasArrived } from '../decide/phases.ts';
import { differsFromRecord, findSourceChanges, SAME_DEPLOY } from '../decide/source-changes.ts';
import { isStaged } from '../decide/stages.ts';
import { asManaged, type Managed, stateOf } from '../managed.ts';
import { observe, type Surroundings } from '../observe/observe.ts';
import type { StageMark, TurnAnswer, TurnRequest, Wait } from '../observe/observed.ts';
import { failedOn, usesRolloutSlot, type Workload } from '../workload.ts';
import { shortName } from './order.ts';
import type { RolloutCap } from './rollout-cap.ts';
import type { Stages } from './stages.ts';

interface Turn extends TurnRequest, Managed {
  state: WorkloadState | undefined;
  predecessors: readonly Managed[];
}

export interface Pacers {
  cap: RolloutCap | undefined;
  stages: Stages | undefined;
}

/** False for most changes, which then need not ask for a turn at all. */
export function concernsOthers(
  { workload, predecessors, consumed }: Pick<Turn, 'workload' | 'predecessors' | 'consumed'>,
  surroundings: Surroundings,
  { cap, stages }: Pacers,
): boolean {
  const isShared = (each: Consumed): boolean =>
    stages?.isShared(workload, each) === true || failuresOn(each, surroundings.peek, surroundings).length > 0;
  return (
    cap !== undefined ||
    predecessors.length > 0 ||
    consumed.some((each) => isStaged(each, surroundings) && isShared(each))
  );
}

function failuresOn({ source }: Consumed, view: View, { watches }: Surroundings): Workload[] {
  return [...watches.values()].flatMap((watch) => view.list(watch, { term: failedOn(source) }));
}

/** If the answer has no wait, the delivery may begin now, and has taken its place under the cap. */
export async function waitForTurn(turn: Turn, surroundings: Surroundings, pacers: Pacers): Promise<TurnAnswer> {
  const { workload, state, action, waitingSince, predecessors } = turn;
  if (turn.isRequested) return pacers.stages ? askForStages(turn, surroundings, pacers.stages) : {};
  for (const other of surroundings.settings.dryRun ? [] : predecessors) {
    if (!(await hasFinished(other, surroundings)))
      return { wait: waitFor(turn, 'After', `${shortName(other.workload)} has not finished its own delivery`) };
  }
  const staged = pacers.stages ? askForStages(turn, surroundings, pacers.stages) : {};
  const cap = usesRolloutSlot(action) ? pacers.cap : undefined;

  const mayBeHeld = (consumed: Consumed): boolean =>
    (isStaged(consumed, surroundings) || (cap !== undefined && !isUrgent(consumed))) &&
    !state?.verdicts?.[consumed.name]?.bad;
  for (const consumed of turn.consumed.filter(mayBeHeld)) {
    const failed = await findFailureOn(consumed, turn, surroundings);
    if (failed) return { wait: heldBy(failed, consumed, turn) };
  }
  if (staged.wait || !cap || turn.consumed.some(isUrgent)) return staged;

  const full = cap.admit({ workload, mayBeFix: !isSettled(state?.delivery), since: waitingSince });
  return full ? { wait: waitFor(turn, 'RolloutCap', full) } : staged;
}

function askForStages(turn: Turn, surroundings: Surroundings, stages: Stages): TurnAnswer {
  const { workload, consumed, pinned } = turn;
  const staged = consumed.filter((each) => isStaged(each, surroundings));
  const stagedAt = Math.max(...staged.map(({ state }) => state?.writtenAt ?? 0));
  const cannotWait = (each: Consumed): boolean =>
    isUrgent(each) || stages.isShared(workload, each) || (each.state?.writtenAt ?? 0) > stagedAt + SAME_DEPLOY;
  // A rotation does not wait for a ConfigMap's stage. If that is not pinned, it comes along.
  const isHurried = consumed.some((each) => !staged.includes(each) && cannotWait(each));
  const marks: Record<string, StageMark> = {};
  for (const each of staged.filter(({ name }) => !isHurried || pinned.includes(name))) {
    const { waitsFor, mark } = stages.ask(turn, each);
    if (waitsFor && !turn.isRequested) {
      const wait = waitFor({ consumed: [each] }, 'Stage', waitsFor);
      return {
        wait: isHurried
          ? { ...wait, sources: staged.map(({ name }) => name).filter((name) => pinned.includes(name)) }
          : wait,
      };
    }
    if (mark) marks[each.name] = mark;
  }
  return Object.keys(marks).length > 0 ? { stages: marks } : {};
}

/** It is judged by its sources and not by its record alone, since it may not have been reconciled yet. */
async function hasFinished(managed: Managed, surroundings: Surroundings): Promise<boolean> {
  const state = stateOf(managed);
  if (!state) return true;
  const { delivery, pending } = state;
  const isSoaked = soakOf({ ...managed, ...surroundings }) > 0;
  const isDone = !delivery || (isSoaked ? delivery.phase === 'Succeeded' : hasArrived(delivery));
  // Its sources are read in any case, so that a change to them wakes whoever waits.
  return !differsFromRecord(state, await observe(managed, state, surroundings)) && isDone && !pending;
}

/** Only a failure in the workload's own namespace counts, or in the source's. */
async function findFailureOn(
  consumed: Consumed,
  turn: Turn,
  surroundings: Surroundings,
): Promise<Workload | undefined> {
  const { view, now } = surroundings;
  const namespaces = [turn.workload.metadata.namespace, consumed.source.namespace];
  const failed = failuresOn(consumed, view, surroundings).filter(
    ({ metadata }) => namespaces.includes(metadata.namespace) && metadata.uid !== turn.workload.metadata.uid,
  );
  if (failed.length === 0 || isResumed(view, consumed, now)) return undefined;
  const cause = turn.causes.find(({ source }) => source === consumed.name);
  for (const workload of failed.sort((a, b) => compareText(shortName(a), shortName(b)))) {
    if (await failureStands(workload, consumed, cause, surroundings)) return workload;
  }
  return undefined;
}

/** A failure stands for the write that caused it, and for the keys that it failed on until those change again. */
async function failureStands(
  failed: Workload,
  consumed: Consumed,
  cause: Cause | undefined,
  surroundings: Surroundings,
): Promise<boolean> {
  const managed = asManaged(failed, surroundings.view, surroundings);
  const state = managed && stateOf(managed);
  if (!managed || !state) return false;
  const name = sourceName(consumed.source, failed.metadata.namespace);
  const writtenAt = consumed.state?.writtenAt ?? 0;
  const { pending, delivery, blocked } = state;
  const bad = state.verdicts?.[name]?.bad;
  const checked = pending?.failedCheck?.includes(name) ? pending.history[name]?.at(-1) : undefined;
  const failure = checked
    ? { changedAt: checked.since, causes: pending?.causes }
    : bad && { changedAt: bad.changedAt, causes: delivery?.causes };
  if (!failure) return false;
  const { changes } = findSourceChanges(state, await observe(managed, state, surroundings));
  const change = changes.find((each) => each.consumed.name === name);
  if (checked && change?.sinceRecorded.at(-1)?.digest !== checked.digest) return false;
  // Under a cap, the workload that failed tries the next change first. Stages see to that themselves.
  if (!checked && change && !change.reverted) return !isStaged(consumed, surroundings) && !pending && !blocked;
  const failedKeys = failure.causes?.find(({ source }) => source === name)?.keys;
  return writtenAt <= failure.changedAt || (cause?.keys?.some((key) => failedKeys?.includes(key) ?? true) ?? true);
}

function heldBy(failed: Workload, consumed: Consumed, { workload, pinned, consumed: all }: Turn): Wait {
  const { namespace } = failed.metadata;
  const where = namespace === workload.metadata.namespace ? '' : ` in namespace ${namespace}`;
  const others = all.filter((each) => each !== consumed).map(({ name }) => name);
  const alongside = others.length > 0 ? ` For that reason the change to ${nameSome(others)} waits too.` : '';
  const exposed = pinned.includes(consumed.name)
    ? ''
    : ` This workload is not pinned, so its mounted files, restarted containers and new pods get the change all the same.${alongside}`;
  const what = `the rollout of ${shortName(failed)}${where} failed with it.${exposed} Fix the source or that workload, or deliver the change anyway with "${resumeCommandFor(consumed.source)}"`;
  return { ...waitFor({ consumed: [consumed] }, 'OtherRolloutFailed', what), sources: [consumed.name] };
}
