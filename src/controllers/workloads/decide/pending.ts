// What becomes of changes to a workload's sources: they begin a delivery, wait, or turn out to need none.
import { isRollback, isSettled, type WorkloadState } from '../../../delivery/workload-state/state.ts';
import { SECOND } from '../../../kube/clock.ts';
import { ask, type NoticedChange, type Observed, Question, type TurnAnswer, type Wait } from '../observe/observed.ts';
import { isHot } from '../policy/mode.ts';
import { staysSuspended } from '../policy/policy.ts';
import { withRestart } from './flapping.ts';
import { blockOf, firstClosedGate, withFailingPod } from './gates.ts';
import { addToDelivery, beginDelivery } from './new-delivery.ts';
import { notice } from './notice.ts';
import { conditionFor } from './phases.ts';
import { asPending, contentOf, findSourceChanges, type SourceChange, type SourceChanges } from './source-changes.ts';
import { targetOf } from './targets.ts';
import { type Changes, findUndelivered, hasTemplateChanged, type Undelivered } from './undelivered.ts';

export interface Handled {
  state: WorkloadState;
  requeueAfterMs: number;
  noticed?: NoticedChange | undefined;
  begun?: Undelivered;
  /** The change has become a delivery that takes no action, and whose pods have yet to be looked at. */
  needsFollowing?: true;
}

export function handleChanges(before: WorkloadState, given: Observed): Handled {
  const found = findSourceChanges(before, given);
  const { state, observed } = underRequest(before, found, given);
  const { template, policy, run } = observed;
  const noticed = notice(state, found, observed);
  const cleared = { sources: found.delivered, pending: undefined, blocked: undefined };
  const settled = (next: WorkloadState): WorkloadState => ({ ...next, ...cleared, fingerprint: template.fingerprint });

  const block = blockOf(noticed, observed);
  if (block) return keepWaiting(state, found, noticed, { block }, observed);
  const finding = findUndelivered(state, found.changes, observed);
  if (finding.is === 'nothing' || !noticed || staysSuspended(policy, run))
    return { state: settled(state), requeueAfterMs: Infinity };
  if (finding.is !== 'undelivered') {
    const next = withoutAction(state, finding.is, finding.changes, found, observed);
    return { state: settled(next), requeueAfterMs: Infinity, needsFollowing: true };
  }

  const { wait, stages } = turnOf(finding.changes, state, noticed, observed);
  if (!wait) return begin(state, finding.changes, found, { noticed, stages }, observed);

  // Each pinned source has its own target, so what holds one of them need not hold the others.
  const isHeld = ({ consumed }: SourceChange): boolean => wait.sources?.includes(consumed.name) ?? true;
  const [held, free] = [found.changes.filter(isHeld), found.changes.filter((change) => !isHeld(change))];
  const canSplit = free.length > 0 && held.every(({ consumed }) => targetOf(state, consumed.name, observed));
  const rest = canSplit ? findUndelivered(state, free, observed) : undefined;
  const turn = rest?.is === 'undelivered' ? turnOf(rest.changes, state, noticed, observed) : undefined;
  if (rest?.is !== 'undelivered' || turn?.wait) {
    const requeueAfterMs = Math.min(wait.requeueAfterMs ?? Infinity, turn?.wait?.requeueAfterMs ?? Infinity);
    return keepWaiting(
      state,
      found,
      noticed,
      { wait: withFailingPod({ ...wait, requeueAfterMs }, finding.changes, observed) },
      observed,
    );
  }
  const kept = Object.entries(found.undelivered).filter(([name]) => wait.sources?.includes(name));
  const delivered = { ...found.delivered, ...Object.fromEntries(kept) };
  const begun = begin(state, rest.changes, { ...found, delivered }, { noticed, stages: turn?.stages }, observed);
  const { pending } = keepWaiting(state, { ...found, changes: held }, noticed, { wait }, observed).state;
  return { ...begun, state: { ...begun.state, pending: pending && { ...pending, withTemplate: undefined } }, noticed };
}

/** A request lapses when it expires or the content changes. While it stands, `notify` means a restart. */
function underRequest(
  state: WorkloadState,
  { changes }: SourceChanges,
  observed: Observed,
): { state: WorkloadState; observed: Observed } {
  const { pending } = state;
  const { policy, serverNow } = observed;
  if (!pending?.requested) return { state, observed };
  if (pending.requested.until <= serverNow || pending.requested.content !== contentOf(changes, observed))
    return { state: { ...state, pending: { ...pending, requested: undefined } }, observed };
  const mode = policy.mode.action === 'notify' ? { action: 'restart' as const } : policy.mode;
  return { state, observed: { ...observed, policy: { ...policy, mode } } };
}

/** What a delivery must wait for: first in the workload's own situation, and then among other workloads. */
function turnOf(changes: Undelivered, state: WorkloadState, noticed: NoticedChange, observed: Observed): TurnAnswer {
  const { action, consumed, causes } = changes;
  const closed = firstClosedGate({ changes, state, noticed, observed });
  if (closed || action === 'notify') return { wait: closed ?? {} };
  if (!observed.concernsOthers?.(consumed)) return {};
  const names = consumed.map(({ name }) => name);
  const answer = observed.turns?.[names.join()];
  if (answer) return answer;
  const pinned = names.filter((name) => targetOf(state, name, observed));
  throw new Question({
    type: 'turn',
    id: names.join(),
    action,
    consumed,
    causes,
    pinned,
    isRequested: state.pending?.requested !== undefined,
    waitingSince: noticed.firstAt,
  });
}

function begin(
  state: WorkloadState,
  changes: Undelivered,
  { delivered }: SourceChanges,
  { noticed, stages }: { noticed: NoticedChange; stages: TurnAnswer['stages'] },
  observed: Observed,
): Handled {
  const { now, settings, template } = observed;
  const action = changes.action === 'notify' ? 'none' : changes.action;
  if (isWorthListingPods(changes, observed)) ask(observed, 'pods');
  const next = beginDelivery(state, action, changes, delivered, observed);
  const delivery = {
    ...next.delivery,
    seenAt: noticed.firstAt,
    stages: stages ? { ...next.delivery.stages, ...stages } : next.delivery.stages,
    requests: state.pending?.requested && ['deliver' as const],
  };
  return {
    state: {
      ...next,
      // Nothing follows from a dry run, so it goes straight to the end.
      delivery: settings.dryRun ? { ...delivery, phase: 'Succeeded', finishedAt: now } : delivery,
      history: settings.dryRun ? undefined : next.history,
      pending: undefined,
      blocked: undefined,
      fingerprint: action === 'restart' && !settings.dryRun ? delivery.id : template.fingerprint,
      restarts: isHot(action) ? state.restarts : withRestart(state.restarts, noticed, now),
    },
    begun: changes,
    requeueAfterMs: Infinity,
  };
}

/** Pods may have been replaced since the change, which updates the workload's status, or may be failing already. */
function isWorthListingPods({ action, changedAt, consumed }: Undelivered, observed: Observed): boolean {
  const { serverNow, updatedAt, rollout } = observed;
  if (action === 'rerun') return false;
  const isUpdatedSince = consumed.some(({ state }) => updatedAt >= (state?.seenAt ?? 0));
  const hasUnreadyPod = rollout.observedGeneration > 0 && rollout.readyReplicas < rollout.replicas;
  // In the second of a change, no pod can be shown to have come after it.
  return action === 'evict' || hasUnreadyPod || (isUpdatedSince && serverNow >= changedAt + SECOND);
}

/** For a change that the pods get without us, or that was undone while we were down. */
function withoutAction(
  state: WorkloadState,
  finding: 'arriving' | 'undone',
  changes: Changes,
  { delivered }: SourceChanges,
  observed: Observed,
): WorkloadState {
  const { delivery } = state;
  // The undo has put back a record from before the restart, so that restart is made up again. The targets stay.
  if (finding === 'undone') {
    const next = beginDelivery(state, 'restart', changes, delivered, observed);
    return { ...next, targets: state.targets, delivery: { ...next.delivery, phase: 'Undone', generation: undefined } };
  }
  const templateChanged = hasTemplateChanged(state, observed);
  const isOpen = delivery && !isSettled(delivery) && !isRollback(delivery);
  const isOfThisTemplate = delivery?.action === 'rollout' && delivery.template === observed.template.digest;
  if (isOpen && (!templateChanged || isOfThisTemplate)) return addToDelivery(state, delivery, changes, observed);
  const next = beginDelivery(state, 'rollout', changes, delivered, observed);
  return templateChanged ? next : { ...next, delivery: { ...next.delivery, template: undefined } };
}

/** A wait that is too short to explain keeps the condition from before, and so the workload's place in the line. */
function keepWaiting(
  state: WorkloadState,
  { changes, undelivered }: SourceChanges,
  noticed: NoticedChange | undefined,
  { block, wait }: { block?: Wait; wait?: Wait },
  observed: Observed,
): Handled {
  const { now, template } = observed;
  const { why, requeueAfterMs = Infinity } = block ?? wait ?? {};
  const before = state.pending?.wait;
  const pending =
    changes.length > 0 ? asPending(changes, state.pending?.seenAt ?? noticed?.firstAt ?? now, observed) : undefined;
  const failedCheck = why?.reason === 'CheckFailed' ? wait?.sources?.slice() : undefined;
  return {
    state: {
      ...state,
      sources: undelivered,
      fingerprint: template.fingerprint,
      pending: pending && {
        ...pending,
        requested: state.pending?.requested,
        failedCheck: why ? failedCheck : state.pending?.failedCheck,
        withTemplate: hasTemplateChanged(state, observed) || undefined,
        wait: !why ? before : block ? undefined : conditionFor(why, before, now),
      },
      blocked: !why ? state.blocked : block && conditionFor(why, state.blocked, now),
    },
    noticed,
    requeueAfterMs,
  };
}
