// Every move between the states in `states.ts`. Nothing here reads or writes the cluster.
import type { Action } from '../../../delivery/record.ts';
import { SECOND } from '../../../kube/clock.ts';
import { describeMissing } from '../../../sources/consumption.ts';
import { judgeDelivery, mayFailLate } from './judge.ts';
import { HEALTH_RECHECK } from './blame.ts';
import { type PodEffect, type Progress, STALE_RECHECK } from './progress.ts';
import { planRollback } from './rollback.ts';
import { withRestart } from './flapping.ts';
import { blockOf, firstClosedGate, withFailingPod } from './gates.ts';
import { notice } from './notice.ts';
import { isHot } from '../policy/mode.ts';
import { staysSuspended } from '../policy/policy.ts';
import { holdFor, type Wait } from './holds.ts';
import { newDelivery } from './new-delivery.ts';
import { type Observed, type Question, recordedClasses } from '../observe/observed.ts';
import { afterOtherCopies } from './other-copies.ts';
import { afterRestore, afterUndo, isOutdatedBy, oweAgain, wasRestored } from './outside-edits.ts';
import { type Covered, findNeed, type Owed } from './undelivered.ts';
import { pastAfter } from './past.ts';
import { asPending, findSourceChanges, mergeCauses, type SourceChanges } from './source-changes.ts';
import {
  type AdoptedState,
  type Baseline,
  type Delivery,
  type DeliveryState,
  deliveryStateOf,
  pendingOf,
  underWay,
  type WorkloadState,
  UNKNOWN,
} from '../../../delivery/workload-state/states.ts';

/** `begin` and `roll-back` must be stored together with the state. The others touch pods, for a delivery that is stored already. */
export type Effect =
  | { type: 'begin'; delivery: Delivery; owed: Owed & { action: Action } }
  | { type: 'roll-back'; delivery: Delivery }
  | PodEffect;

export interface Step {
  state: AdoptedState;
  effects: Effect[];
  /** When to look again, if no watch will tell us. */
  requeueAfterMs: number;
}

export function step(state: WorkloadState, observed: Observed): Step | Question {
  if (state.name === 'Adopting') return step(adopt(observed), observed);
  if (wasRestored(state, observed)) return step(afterRestore(state, observed), { ...observed, rewrittenAt: undefined });
  // With no template to read, every source would seem to have gone, and with it what is owed.
  if (observed.template.problem) return hold('Blocked', state, blockOf(state, observed) ?? {}, state, observed.now);
  const last = afterUndo(state, observed);
  if (isOutdatedBy(observed.policy, last, observed.rollout.evictsBecause !== undefined))
    return step(oweAgain(state, last, observed.now), { ...observed, rewrittenAt: undefined });

  const reopened = afterOtherCopies(withDeliveryState(state, last), observed);
  if (reopened) return step(reopened, observed);

  const followed = followDelivery(last, observed);
  if ('ask' in followed) return followed;
  const next = handleChanges(withDeliveryState(state, followed.state), observed);
  if ('ask' in next) return next;
  if ('continueFrom' in next) return step(next.continueFrom, observed);
  // A delivery that begins takes the place of the last one.
  if (next.effects.length > 0) return next;
  const untilSettled = Object.values(observed.classes ?? {}).map(
    ({ settlesAt }) => settlesAt - observed.now - observed.clockSkew,
  );
  const requeueAfterMs = Math.min(next.requeueAfterMs, followed.requeueAfterMs, ...untilSettled);
  const afterFailure = planRollback(deliveryStateOf(next.state), observed);
  if (!afterFailure) return { state: next.state, effects: followed.effects, requeueAfterMs };
  const effects =
    afterFailure.name === 'RolledBack'
      ? [{ type: 'roll-back' as const, delivery: afterFailure.delivery }]
      : followed.effects;
  return { state: withDeliveryState(next.state, afterFailure), effects, requeueAfterMs };
}

/** Adopting → Current, or → Rolling if Reloader or Wave left a change undelivered. */
export function adopt(observed: Observed): AdoptedState {
  const empty: AdoptedState = { name: 'Current', baseline: { key: '', sources: {} } };
  const baseline = baselineFor(empty, findSourceChanges(empty, observed).delivered, observed);
  if (!observed.missedChange) return { name: 'Current', baseline };
  const { causes, changedAt } = observed.missedChange;
  const versions = (source: string): { digest: string; since: number }[] => [
    { digest: UNKNOWN, since: 0 },
    { digest: baseline.sources[source]?.digest ?? UNKNOWN, since: changedAt },
  ];
  const history = Object.fromEntries(causes.map(({ source }) => [source, versions(source)]));
  const { now } = observed;
  return { baseline, ...underWay({ action: 'none', id: '', causes, changedAt, seenAt: now, startedAt: now, history }) };
}

interface Followed {
  state: DeliveryState;
  effects: PodEffect[];
  requeueAfterMs: number;
}

/** Between under way, Stalled, Failed, TakenBack and Current, by what the pods show. */
function followDelivery(state: DeliveryState, observed: Observed): Followed | Question {
  const unchanged = { state, effects: [], requeueAfterMs: Infinity };
  // While a request is refused nothing more is asked, but a failure that has been seen must not be lost.
  const mayJudge =
    state.name === 'Current'
      ? mayFailLate(state.last, observed) && (!observed.refusal || observed.pods)
      : !observed.refusal;
  if (!mayJudge) return unchanged;
  const progress = judgeDelivery(state, observed);
  if ('ask' in progress) return progress;

  const { effects = [], requeueAfterMs = Infinity } = progress;
  const isBlocked = observed.policy.problems.length > 0 || describeMissing(observed.consumption) !== undefined;
  const paused = effects.length > 0 ? observed.pausedBy() : undefined;
  if (effects.length === 0 || !(paused || isBlocked || observed.settings.dryRun)) {
    const next = afterProgress(state, progress, observed);
    const lateFailureDueIn = next.name === 'Current' && mayFailLate(next.last, observed) ? HEALTH_RECHECK : Infinity;
    return { state: next, effects, requeueAfterMs: Math.min(requeueAfterMs, lateFailureDueIn) };
  }

  // No pod is touched, but what the pods show is still reported.
  const why = { reason: 'Paused' as const, message: `The delivery has stopped half way: ${paused}.` };
  const halted = paused && progress.outcome === 'under-way' ? { ...progress, why } : progress;
  return { state: afterProgress(state, halted, observed), effects: [], requeueAfterMs: STALE_RECHECK };
}

function afterProgress(state: DeliveryState, progress: Progress, { now, template }: Observed): DeliveryState {
  if (state.name === 'Current') {
    if (!state.last || progress.outcome !== 'failed') return state;
    const { finishedAt, ...delivery } = state.last;
    return { name: 'Failed', delivery: { ...delivery, history: {} }, hold: holdFor(progress.why, undefined, now) };
  }
  if (state.name === 'RolledBack') return state;
  const delivery = { ...state.delivery, ...progress.update };
  switch (progress.outcome) {
    case 'unchanged':
      return state;
    case 'finished': {
      const { history, cachedOn, suspects, mode, soakingSince, ...finished } = delivery;
      return { name: 'Current', last: { ...finished, baseTemplate: template.digest, finishedAt: now } };
    }
    case 'under-way':
      return underWay(delivery, progress.why && holdFor(progress.why, state.hold, now));
    case 'stalled':
    case 'failed': {
      const hold = holdFor(progress.why, state.hold, now);
      const failed = progress.outcome === 'failed';
      if (state.name === 'TakenBack') return { ...state, delivery, hold, hadFailed: state.hadFailed || failed };
      return { name: failed ? 'Failed' : 'Stalled', delivery: { ...delivery, soakingSince: undefined }, hold };
    }
  }
}

/** Into and out of Pending and Blocked, by what has happened to the sources. */
function handleChanges(state: AdoptedState, observed: Observed): Step | Question | { continueFrom: AdoptedState } {
  const found = findSourceChanges(state, observed);
  const noticed = notice(state, found, observed);
  const settled: AdoptedState = { ...deliveryStateOf(state), baseline: baselineFor(state, found.delivered, observed) };
  const waiting = {
    ...(found.changes.length > 0 ? withPending(state, found, noticed?.firstAt, observed) : settled),
    noticed,
  };

  const block = blockOf(waiting, observed);
  if (block) return hold('Blocked', waiting, block, state, observed.now);

  const need = findNeed(state, found.changes, observed);
  if ('ask' in need) return need;
  if (need.need === 'nothing' || !noticed || staysSuspended(observed.policy, observed.run)) return rest(settled);
  if (need.need !== 'delivery') {
    if (need.covered.immutable.length > 0 && !observed.sourceUsers) return { ask: 'sourceUsers' };
    const enter = need.need === 'watching' ? watchInstead : takenBack;
    const entered = enter(state, need.covered, found, observed);
    const last = deliveryStateOf(state);
    const isMerged = last.name !== 'Current' && entered.name !== 'Current' && entered.delivery.id === last.delivery.id;
    return {
      continueFrom: {
        ...entered,
        baseline: isMerged ? settled.baseline : { ...settled.baseline, past: pastAfter(state) },
      },
    };
  }

  const { owed } = need;
  const closed = firstClosedGate({ owed, state, noticed, observed });
  if (closed || owed.action === 'notify') {
    const wait = withFailingPod(closed ?? {}, owed, observed);
    return 'ask' in wait ? wait : hold('Pending', waiting, wait, state, observed.now);
  }
  const due = { ...owed, action: owed.action };
  if (!observed.turn) return { ask: 'turn', owed: due, waitingSince: noticed.firstAt };
  if (observed.turn.wait) return hold('Pending', waiting, observed.turn.wait, state, observed.now);
  if (!observed.pods && mayHaveNewPods(due, observed)) return { ask: 'pods' };
  if (due.immutable.length > 0 && due.action !== 'rerun' && !observed.sourceUsers) return { ask: 'sourceUsers' };
  return begin({ ...state, noticed }, due, settled.baseline, observed);
}

/** Pending → Rolling, Reloading, Evicting or Rerunning. A dry run goes straight to Current, since nothing will follow. */
function begin(state: AdoptedState, owed: Owed & { action: Action }, settled: Baseline, observed: Observed): Step {
  const { now, settings } = observed;
  const noticed = state.noticed ?? { firstAt: now, lastAt: now };
  const delivery = { ...newDelivery(state, owed.action, owed, settled.sources, observed), seenAt: noticed.firstAt };
  const baseline = {
    ...settled,
    past: pastAfter(state),
    fingerprint: owed.action === 'restart' && !settings.dryRun ? delivery.id : settled.fingerprint,
    restarts: isHot(owed.action) ? settled.restarts : withRestart(settled.restarts, noticed, now),
  };
  const begun: DeliveryState = settings.dryRun
    ? { name: 'Current', last: { ...delivery, finishedAt: now } }
    : underWay(delivery);
  return { state: { ...begun, baseline }, effects: [{ type: 'begin', delivery, owed }], requeueAfterMs: Infinity };
}

/** Pending → Rolling with nothing to do but watch. A delivery that is open on the same template takes the change in. */
function watchInstead(state: AdoptedState, covered: Covered, found: SourceChanges, observed: Observed): DeliveryState {
  const { template, generation } = observed;
  const last = deliveryStateOf(state);
  const templateChanged = state.baseline.template !== template.digest;
  const causes = last.name === 'Current' ? covered.causes : mergeCauses(covered.causes, last.delivery.causes);
  const delivery = newDelivery(state, 'rollout', { ...covered, causes }, found.delivered, observed);
  if (last.name === 'Current' || last.name === 'RolledBack' || templateChanged)
    return underWay({ ...delivery, template: templateChanged ? template.digest : undefined, generation });
  const { history, changedAt, cachedOn } = delivery;
  return { ...last, delivery: { ...last.delivery, causes, history, changedAt, cachedOn } };
}

/** Pending → TakenBack. The undo has put back a record from before the restart, so that restart is made up again. */
function takenBack(state: AdoptedState, covered: Covered, found: SourceChanges, observed: Observed): DeliveryState {
  const delivery = newDelivery(state, 'restart', covered, found.delivered, observed);
  return { name: 'TakenBack', delivery: { ...delivery, generation: undefined }, hadFailed: false };
}

/** Whether it is worth listing the pods first. Replacing a pod updates the workload's status. */
function mayHaveNewPods({ action, changedAt, immutable, consumed }: Owed, observed: Observed): boolean {
  const { now, clockSkew, updatedAt } = observed;
  if (action === 'rerun') return false;
  const isUpdatedSince = consumed.some(({ state }) => updatedAt >= (state?.seenAt ?? 0));
  // In the second of a change, no pod can be shown to have come after it.
  return immutable.length > 0 || (isUpdatedSince && now + clockSkew >= changedAt + SECOND);
}

/** The baseline of a workload that has been given `sources`, and is as it was just observed. */
function baselineFor({ baseline }: AdoptedState, sources: Baseline['sources'], observed: Observed): Baseline {
  const { key, uid, settings, template, patterns, warned } = observed;
  const { digest, fingerprint } = template;
  return {
    ...baseline,
    key: key.id,
    uid,
    operator: settings.operatorNamespace,
    template: digest,
    fingerprint,
    sources,
    classes: recordedClasses(observed),
    patterns,
    warned,
  };
}

/** The template stays as it was recorded, so that a later step still sees that it changed along with the sources. */
function withPending(
  state: AdoptedState,
  found: SourceChanges,
  noticedAt: number | undefined,
  observed: Observed,
): AdoptedState {
  const seenAt = pendingOf(state)?.seenAt ?? noticedAt ?? observed.now;
  const baseline = { ...baselineFor(state, found.undelivered, observed), template: state.baseline.template };
  return { name: 'Pending', baseline, pending: asPending(found.changes, seenAt), earlier: deliveryStateOf(state) };
}

/** Ends a step that begins nothing and waits for nothing. */
function rest(state: AdoptedState): Step {
  return { state, effects: [], requeueAfterMs: Infinity };
}

/** Into Pending or Blocked. A wait that is too short to explain keeps the hold from before, and so its place in the line. */
function hold(name: 'Pending' | 'Blocked', state: AdoptedState, wait: Wait, before: AdoptedState, now: number): Step {
  const { baseline, noticed } = state;
  const { why, requeueAfterMs = Infinity } = wait;
  const held = before.name === 'Pending' || before.name === 'Blocked' ? before : undefined;
  const [pending, earlier] = [pendingOf(state), deliveryStateOf(state)];
  const nextHold = why ? holdFor(why, held?.hold, now) : held?.hold;
  const isBlocked = why ? name === 'Blocked' : held?.name === 'Blocked';
  if (isBlocked && nextHold)
    return {
      state: { name: 'Blocked', baseline, noticed, pending, earlier, hold: nextHold },
      effects: [],
      requeueAfterMs,
    };
  if (pending)
    return {
      state: { name: 'Pending', baseline, noticed, pending, earlier, hold: nextHold },
      effects: [],
      requeueAfterMs,
    };
  return { state, effects: [], requeueAfterMs };
}

function withDeliveryState(state: AdoptedState, last: DeliveryState): AdoptedState {
  if (state.name === 'Pending' || state.name === 'Blocked') return { ...state, earlier: last };
  return { ...last, baseline: state.baseline, noticed: state.noticed };
}
