// What other workloads make a delivery wait for: `after`, a rollout that failed on the same source, and the cap.
import { isResumed, resumeCommandFor } from '../../../delivery/pause.ts';
import { compareText } from '../../../kube/ordering.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import { asManaged, type Managed } from '../managed.ts';
import { observe, type Surroundings } from '../observe/observe.ts';
import type { Wait } from '../decide/holds.ts';
import type { Owed } from '../decide/undelivered.ts';
import { differsFromBaseline } from '../decide/source-changes.ts';
import {
  type DeliveryState,
  deliveryStateOf,
  failedSources,
  hasArrived,
  pendingOf,
} from '../../../delivery/workload-state/states.ts';
import { failedOn, stateOf, takesPlace, type Workload } from '../workload.ts';
import { isUrgent, waitFor } from '../decide/gates.ts';
import { shortName } from './order.ts';
import type { RolloutCap } from './rollout-cap.ts';
import { soakOf } from '../decide/soak.ts';

export interface TurnRequest {
  workload: Workload;
  owed: Owed;
  earlier: DeliveryState;
  waitingSince: number;
  predecessors: readonly Managed[];
}

/** False where `waitForTurn` would let any delivery begin, so that it need not be asked. */
export function mayWaitForTurn(predecessors: readonly Managed[], cap: RolloutCap | undefined): boolean {
  return predecessors.length > 0 || cap !== undefined;
}

/** Undefined if the delivery may begin now, in which case it has taken its place under the cap. */
export async function waitForTurn(
  request: TurnRequest,
  surroundings: Surroundings,
  cap: RolloutCap | undefined,
): Promise<Wait | undefined> {
  const { workload, owed, earlier, waitingSince, predecessors } = request;
  for (const other of surroundings.settings.dryRun ? [] : predecessors) {
    if (!(await isSettled(other, surroundings)))
      return waitFor(owed, 'After', `${shortName(other.workload)} has not finished its own delivery`);
  }
  if (!cap || !takesPlace(owed.action)) return undefined;

  // This is why a bad shared source breaks as many rollouts as the cap allows, and no more.
  const ownFailures = failedSources(earlier);
  for (const consumed of owed.consumed.filter(({ name }) => !ownFailures.includes(name))) {
    const failed = await findFailureOn(consumed, surroundings);
    if (failed) return waitFor(owed, 'OtherRolloutFailed', describeFailure(failed, consumed, workload));
  }

  const claim = { workload, urgent: isUrgent(owed), mayBeFix: earlier.name !== 'Current', since: waitingSince };
  return cap.admit(claim) ? undefined : waitFor(owed, 'RolloutCap', `at most ${cap.limit} rollouts may run at once`);
}

/** It is judged by its sources and not by its record alone, since it may not have been reconciled yet. */
async function isSettled(managed: Managed, surroundings: Surroundings): Promise<boolean> {
  const state = stateOf(managed.workload);
  if (state.name === 'Adopting') return true;
  const last = deliveryStateOf(state);
  const isSoaked = soakOf({ ...managed, ...surroundings }) > 0;
  const isDone = (isSoaked ? last.name === 'Current' : hasArrived(last)) && !pendingOf(state);
  // Its sources are read in any case, so that a change to them wakes whoever waits.
  return !differsFromBaseline(state, await observe(managed, state, surroundings)) && isDone;
}

async function findFailureOn({ source, state }: Consumed, surroundings: Surroundings): Promise<Workload | undefined> {
  const failed = [...surroundings.watches.values()].flatMap((watch) =>
    surroundings.view.list(watch, { term: failedOn(source) }),
  );
  if (failed.length === 0 || isResumed(surroundings.view, source, state?.version)) return undefined;
  for (const workload of failed.sort((a, b) => compareText(shortName(a), shortName(b)))) {
    if (await failureStands(workload, state?.writtenAt ?? 0, surroundings)) return workload;
  }
  return undefined;
}

/** Once the source has changed again a failure says nothing about it, but the workload that failed tries it first. */
async function failureStands(failed: Workload, sourceWrittenAt: number, surroundings: Surroundings): Promise<boolean> {
  const managed = asManaged(failed, surroundings.view, surroundings);
  const state = stateOf(failed);
  const last = deliveryStateOf(state);
  if (!managed || state.name === 'Adopting' || last.name === 'Current') return false;
  if (sourceWrittenAt <= last.delivery.changedAt) return true;
  // Don't wait on one that is itself waiting: it may be waiting on us, and that would deadlock.
  if (state.name === 'Pending' || state.name === 'Blocked') return false;
  return differsFromBaseline(state, await observe(managed, state, surroundings));
}

function describeFailure(failed: Workload, { source }: Consumed, waiting: Workload): string {
  const { namespace } = failed.metadata;
  const where = namespace === waiting.metadata.namespace ? '' : ` in namespace ${namespace}`;
  return `the rollout of ${shortName(failed)}${where} failed with it. Fix the source or that workload, or deliver the change anyway with "${resumeCommandFor(source)}"`;
}
