// The one function that decides. It reads and writes nothing: it gives a workload's next state, and what to do for it.
//
// A state has three independent parts, and the steps below take them in turn:
//
//   delivery   the last change that began. `phases.ts` has its phases, and the table of moves between them.
//   pending    a change that has not begun. It ends when it becomes the delivery, or when no pod lacks it.
//   blocked    why knockon cannot act at all. It ends when a person fixes the cause.
//
// Beside them it remembers, for each source, `verdicts` on its versions and, if it is pinned, the `target` that pods are
// to have. These outlast a delivery: a source stays rolled back while later changes to the others succeed.
import type { WorkloadState } from '../../../delivery/workload-state/state.ts';
import { type NoticedChange, type Observed, Question, recordedClasses } from '../observe/observed.ts';
import { checksToKeep } from './check.ts';
import { type CopyEffect, planCopies } from './copies.ts';
import { blockOf } from './gates.ts';
import { followDelivery } from './judge.ts';
import { adopt, afterOutsideEdits, isWaitingForRevision } from './outside-edits.ts';
import { handleChanges } from './pending.ts';
import { conditionFor } from './phases.ts';
import type { PodEffect } from './progress.ts';
import { answerRequests } from './requests.ts';
import { planRollback } from './rollback.ts';
import { learnFromRollout } from './rolled-out.ts';
import { judgeTrial } from './stages.ts';
import type { Undelivered } from './undelivered.ts';
import { earnGoodVersions } from './verdicts.ts';

/** They are performed in this order. The first two are written together with the state, or just before it. */
export type Effect =
  CopyEffect | { type: 'restart'; fingerprint: string | undefined } | { type: 'run-job' } | PodEffect;

export interface Step {
  state: WorkloadState;
  effects: Effect[];
  /** When to look again, if no watch will tell us. */
  requeueAfterMs: number;
  /** The change whose delivery begins with this step. */
  begun?: Undelivered | undefined;
  noticed?: NoticedChange | undefined;
}

/** `before` is undefined for a workload that has just opted in. */
export function step(before: WorkloadState | undefined, observed: Observed): Step | Question {
  try {
    return decide(before ?? adopt(observed), observed);
  } catch (error) {
    if (error instanceof Question) return error;
    throw error;
  }
}

function decide(before: WorkloadState, observed: Observed): Step {
  // With no template to read, every source would seem to have gone, and with it what is pending.
  const unreadable = observed.template.problem ? blockOf(undefined, observed)?.why : undefined;
  if (unreadable) return rest({ ...before, blocked: conditionFor(unreadable, before.blocked, observed.now) });
  if (isWaitingForRevision(before, observed)) return rest(before);

  // 1. Take in what others have done: a restore, a new template, an undo, an edit to on-change, a request.
  const edited = afterOutsideEdits(before, observed);
  const requested = answerRequests(edited.state, edited.observed);

  // 2. Follow the last delivery, by what its pods show.
  const followed = followDelivery(requested, edited.observed);

  // 3. Deliver what has changed since, or say what that waits for.
  const changed = handleChanges(followed.state, edited.observed);
  const state = withObserved(changed.state, observed);
  if (changed.needsFollowing) return decide(state, { ...observed, recordOverwrittenAt: undefined, noticed: undefined });

  // 4. Unless that began a delivery, take back one that has failed.
  const begun = changed.begun ? { ...changed, state } : planRollback(state, observed);
  const hasBegun = begun.state.delivery?.id !== followed.state.delivery?.id;

  // 5. Note what pods have shown to work, for later stages and for a rollback.
  const tried = hasBegun ? rest(begun.state) : judgeTrial(begun.state, observed);
  const learned = hasBegun ? tried : earnGoodVersions(learnFromRollout(tried.state, before, observed), observed);

  // 6. Make the copies agree with all that. Pods are touched only once they do, since replacements will read them.
  const writes = writesFor(learned.state, hasBegun, observed);
  const copies = planCopies(learned.state, before, observed);
  if (copies.makesRoom) return { ...copies, state: before, noticed: observed.noticed };
  const podEffects = hasBegun || copies.effects.length > 0 ? [] : followed.effects;
  const untilClassesSettle = Object.values(observed.classes ?? {}).map(
    ({ settlesAt }) => settlesAt - observed.serverNow,
  );
  const parts = [followed, changed, begun, tried, learned, copies].map(({ requeueAfterMs }) => requeueAfterMs);
  return {
    state: copies.state,
    effects: [...copies.effects, ...writes, ...podEffects],
    requeueAfterMs: Math.min(...parts, ...untilClassesSettle),
    begun: changed.begun,
    noticed: changed.noticed,
  };
}

/** A restart is one write of the fingerprint, which a rollback may set to an earlier value or to none. */
function writesFor({ delivery, fingerprint }: WorkloadState, hasBegun: boolean, { settings }: Observed): Effect[] {
  if (!hasBegun || settings.dryRun) return [];
  if (delivery?.action === 'restart') return [{ type: 'restart', fingerprint }];
  return delivery?.action === 'rerun' ? [{ type: 'run-job' }] : [];
}

/** Records the workload as it was just observed, but for a fingerprint that this step is about to write. */
function withObserved(state: WorkloadState, observed: Observed): WorkloadState {
  const { key, uid, namespace, settings, template, patterns, warned } = observed;
  return {
    ...state,
    key: key.id,
    uid,
    namespace,
    operator: settings.operatorNamespace,
    template: template.digest,
    spec: template.spec,
    classes: recordedClasses(observed),
    checks: checksToKeep(state, observed),
    patterns,
    warned,
  };
}

function rest(state: WorkloadState): Step {
  return { state, effects: [], requeueAfterMs: Infinity };
}
