// What other workloads make a delivery wait for: `after`, a rollout that failed on the same source, and the cap.
import { isResumed, resumeCommandFor } from '../../../delivery/pause.ts';
import { isSettled, type WorkloadState } from '../../../delivery/workload-state/state.ts';
import { compareText } from '../../../kube/ordering.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import { sourceName } from '../../../sources/reference.ts';
import { soakOf } from '../decide/blame.ts';
import { isUrgent, waitFor } from '../decide/gates.ts';
import { hasArrived } from '../decide/phases.ts';
import { differsFromRecord } from '../decide/source-changes.ts';
import { asManaged, type Managed, stateOf } from '../managed.ts';
import { observe, type Surroundings } from '../observe/observe.ts';
import type { TurnRequest, Wait } from '../observe/observed.ts';
import { failedOn, usesRolloutSlot, type Workload } from '../workload.ts';
import { shortName } from './order.ts';
import type { RolloutCap } from './rollout-cap.ts';

interface Turn extends TurnRequest {
  workload: Workload;
  state: WorkloadState | undefined;
  predecessors: readonly Managed[];
}

/** Undefined if the delivery may begin now, in which case it has taken its place under the cap. */
export async function waitForTurn(
  turn: Turn,
  surroundings: Surroundings,
  cap: RolloutCap | undefined,
): Promise<Wait | undefined> {
  const { workload, state, action, waitingSince, predecessors } = turn;
  for (const other of surroundings.settings.dryRun ? [] : predecessors) {
    if (!(await hasFinished(other, surroundings)))
      return waitFor(turn, 'After', `${shortName(other.workload)} has not finished its own delivery`);
  }
  if (!cap || !usesRolloutSlot(action)) return undefined;

  // This is why a bad shared source breaks as many rollouts as the cap allows, and no more.
  for (const consumed of turn.consumed.filter(({ name }) => !state?.verdicts?.[name]?.bad)) {
    const failed = await findFailureOn(consumed, surroundings);
    const wait =
      failed && waitFor({ consumed: [consumed] }, 'OtherRolloutFailed', describeFailure(failed, consumed, workload));
    if (wait) return { ...wait, sources: [consumed.name] };
  }

  const claim = {
    workload,
    urgent: turn.consumed.some(isUrgent),
    mayBeFix: !isSettled(state?.delivery),
    since: waitingSince,
  };
  return cap.admit(claim) ? undefined : waitFor(turn, 'RolloutCap', `at most ${cap.limit} rollouts may run at once`);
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

async function findFailureOn(consumed: Consumed, surroundings: Surroundings): Promise<Workload | undefined> {
  const { source, state } = consumed;
  const failed = [...surroundings.watches.values()].flatMap((watch) =>
    surroundings.view.list(watch, { term: failedOn(source) }),
  );
  if (failed.length === 0 || isResumed(surroundings.view, source, state?.version)) return undefined;
  for (const workload of failed.sort((a, b) => compareText(shortName(a), shortName(b)))) {
    if (await failureStands(workload, consumed, surroundings)) return workload;
  }
  return undefined;
}

/** Once the source has changed again a failure says nothing about it, but the workload that failed tries it first. */
async function failureStands(failed: Workload, consumed: Consumed, surroundings: Surroundings): Promise<boolean> {
  const managed = asManaged(failed, surroundings.view, surroundings);
  const state = managed && stateOf(managed);
  const bad = state?.verdicts?.[sourceName(consumed.source, failed.metadata.namespace)]?.bad;
  if (!managed || !state || !bad) return false;
  if ((consumed.state?.writtenAt ?? 0) <= bad.changedAt) return true;
  // Don't wait on one that is itself waiting: it may be waiting on us, and that would deadlock.
  if (state.pending ?? state.blocked) return false;
  return differsFromRecord(state, await observe(managed, state, surroundings));
}

function describeFailure(failed: Workload, { source }: Consumed, waiting: Workload): string {
  const { namespace } = failed.metadata;
  const where = namespace === waiting.metadata.namespace ? '' : ` in namespace ${namespace}`;
  return `the rollout of ${shortName(failed)}${where} failed with it. Fix the source or that workload, or deliver the change anyway with "${resumeCommandFor(source)}"`;
}
