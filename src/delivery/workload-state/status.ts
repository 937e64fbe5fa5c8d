// What users are told of a state. The metric, Events, notifications and the commands all take it from here.
import { nameSome } from '../../kube/wording.ts';
import type { DependentState } from '../metrics.ts';
import { type Cause, describeCauses } from '../record.ts';
import { type Reason, STATES } from './reasons.ts';
import {
  type Action,
  type Condition,
  type Delivery,
  type Failure,
  revertedSources,
  type WorkloadState,
} from './state.ts';

export interface WorkloadStatus {
  state: DependentState;
  reason?: Reason | undefined;
  message?: string | undefined;
  since?: number | undefined;
  /** For Current: what that claim rests on. */
  basis?: string | undefined;
}

const NEWER_PODS = 'Every pod was created after the last change.';

/** What Current rests on, by the means of the last delivery. */
const BASIS: Record<Action, string> = {
  restart: NEWER_PODS,
  evict: NEWER_PODS,
  rollout: 'Every pod started with the content that the sources have now.',
  none: NEWER_PODS,
  http: 'Every pod answered 2xx to a reload after its files were refreshed.',
  signal: 'Every pod was sent the signal after its files were refreshed. knockon cannot tell whether the app reloaded.',
  refresh: "Every pod's files were refreshed. knockon cannot tell whether the app has read them.",
  rerun: 'The workload was run again after the last change.',
};
const SINCE_OPT_IN =
  'No source has changed since the workload opted in. knockon assumes that its pods were up to date then.';

const FAILURES: readonly Reason[] = [
  'RolloutFailed',
  'PodFailing',
  'ConfigRejected',
  'AlertFired',
  'RollingBack',
  'RolledBack',
  'RollbackFailed',
];

export function statusOf(state: WorkloadState): WorkloadStatus {
  const { blocked, pending, delivery } = state;
  const ofDelivery = deliveryCondition(state);
  const wait = pending?.wait;
  const failure = ofDelivery && FAILURES.includes(ofDelivery.reason) ? ofDelivery : undefined;
  const shown = (condition: Condition): WorkloadStatus => ({ state: STATES[condition.reason], ...condition });

  if (blocked) return shown(blocked);
  // A failure is not hidden by a later change that merely waits.
  if (failure && wait && STATES[wait.reason] === 'Waiting')
    return shown({ ...failure, message: `${failure.message} ${wait.message}` });
  if (wait) return shown(wait);
  if (pending && !failure) return { state: 'Waiting', reason: 'QuietPeriod' };
  if (ofDelivery) return shown(ofDelivery);
  return { state: 'Current', since: delivery?.finishedAt, basis: delivery ? BASIS[delivery.action] : SINCE_OPT_IN };
}

/** How the pods stand with what has been delivered so far. Undefined if they have all of it. */
export function deliveryCondition(state: WorkloadState): Condition | undefined {
  const { delivery } = state;
  if (!delivery) return revertedCondition(state, 0);
  const { phase, condition, failure, causes, startedAt: since } = delivery;
  switch (phase) {
    case 'Succeeded':
    case 'RolledBack':
      return revertedCondition(state, delivery.finishedAt ?? since);
    case 'Progressing':
    case 'Soaking':
      return condition ?? { reason: 'UnderWay', message: `Pods are getting ${theChange(causes)}.`, since };
    case 'Failed':
      return (
        failure && { ...pick(failure), message: `${describeFailure(failure, causes)} ${adviceOn(failure, causes)}` }
      );
    case 'Undone':
      return { reason: 'TakenBack', message: describeUndo(state, delivery), since: condition?.since ?? since };
    case 'RollingBack': {
      const isStuck = condition !== undefined && STATES[condition.reason] !== 'Delivering';
      const sentences = [rolledBack(state, 'is being'), condition?.reason === 'UnderWay' ? '' : condition?.message];
      return { reason: isStuck ? condition.reason : 'RollingBack', message: sentences.join(' ').trim(), since };
    }
    case 'RollbackFailed': {
      const how = failure ? ` ${describeFailure(failure, 'the rollback')}` : '';
      const message = `${rolledBack(state, 'could not be')}${how} knockon does not try again. Look at the pods.`;
      return { reason: 'RollbackFailed', message, since: failure?.since ?? since };
    }
  }
}

/** The sentence is in the past tense, since a rollback's message keeps it after the pod has gone. */
export function describeFailure(
  failure: Omit<Failure, 'reason' | 'since'>,
  after: readonly Cause[] | 'the rollback',
): string {
  const { type, pod, container, exitCode, detail } = failure;
  const change = typeof after === 'string' ? after : theChange(after);
  const slowPod = detail ? ` ${detail}` : '';
  switch (type) {
    case 'exits':
      return `Pod ${pod} failed after ${change}: container ${container} exited with code ${exitCode} (${detail}).`;
    case 'cannot-start':
      return `Pod ${pod} failed after ${change}: container ${container} could not start (${detail}).`;
    case 'pod-ended':
      return `Pod ${pod} failed after ${change}: it was ended (${detail}).`;
    case 'unready':
      return `Pod ${pod} failed after ${change}: container ${container} ran, and did not turn ready in time.`;
    case 'rejected':
      return `Pod ${pod} answered ${detail} to ${change}, so knockon reloads no other pod.`;
    case 'deadline':
      return `The rollout for ${change} did not finish in time.${slowPod}`;
    case 'aborted':
      return `The rollout for ${change} was aborted.${slowPod}`;
    case 'controller':
      return `The rollout for ${change} has failed, according to the workload's controller.${slowPod}`;
    case 'job':
      return `job/${detail}, which was run for ${change}, has failed.`;
    case 'alert':
      return `Alert ${detail} began to fire after ${change}.`;
    case 'requested':
      return `Someone asked for a rollback of ${change}.`;
    case 'other':
      return detail ?? '';
  }
}

const NOT_BLAMED: Record<NonNullable<Failure['notBlamed']>, string> = {
  'other-cause': 'nothing shows that the change is the cause',
  shared: 'pods failed without the change too',
  'new-spec': 'you changed the pod template too, and that template has not been seen to work',
};

function adviceOn({ type, pod, notBlamed, noRollback }: Failure, causes: readonly Cause[]): string {
  const why = noRollback && {
    'not-blamed': NOT_BLAMED[notBlamed ?? 'other-cause'],
    'not-pinned': `knockon.dev/pin does not cover ${nameSome(causes.map(({ source }) => source))}`,
    'no-good-version': 'there is no good copy to go back to',
    paused: 'deliveries are paused',
    'dry-run': 'this is a dry run',
  };
  const noRollbackNote = why ? `It is not rolled back, since ${why[noRollback]}. ` : '';
  if (type === 'alert') return `${noRollbackNote}Fix the source, or try it again with "knockon deliver".`;
  const look = `Look at the ${pod ? 'pod' : 'new pods'}`;
  if (notBlamed === 'new-spec') return `${noRollbackNote}${look}, or go back with "kubectl rollout undo".`;
  if (notBlamed) return `${noRollbackNote}${look}.`;
  if (type === 'job') return 'Fix the source, or delete that Job to dismiss this.';
  return `${noRollbackNote}${type === 'rejected' ? 'Fix' : `${look}, or fix`} the source.`;
}

/** Pods can be kept on an earlier version of one source while later changes to other sources are delivered. */
function revertedCondition(state: WorkloadState, since: number): Condition | undefined {
  const undone = revertedSources(state, 'undo').map((source) => ({ source }));
  if (revertedSources(state, 'rollback').length > 0)
    return { reason: 'RolledBack', message: `${rolledBack(state, 'was')} Fix or revert the source.`, since };
  return undone.length > 0 ? { reason: 'TakenBack', message: wasUndone(undone), since } : undefined;
}

/** Why it was rolled back, and what that takes in. */
function rolledBack(state: WorkloadState, verb: string): string {
  const sources = revertedSources(state, 'rollback');
  const failure = sources.map((source) => state.verdicts?.[source]?.bad?.failure).find(Boolean);
  const last = state.delivery?.causes ?? [];
  const isLast = last.some(({ source }) => sources.includes(source));
  const kept = isLast ? last.map(({ source }) => source).filter((source) => !sources.includes(source)) : [];
  return [
    ...(failure ? [describeFailure(failure, isLast ? last : sources.map((source) => ({ source })))] : []),
    `It ${verb} rolled back to the last good content of ${nameSome(sources)}.`,
    ...(kept.length > 0 ? [`The change to ${nameSome(kept)} was not pinned, and so is not undone.`] : []),
  ].join(' ');
}

function describeUndo(state: WorkloadState, { action, causes, failure }: Delivery): string {
  const pinned = revertedSources(state).filter((name) => !causes.some(({ source }) => source === name));
  const undone = wasUndone([...causes, ...pinned.map((source) => ({ source }))]);
  if (failure) return `${undone} ${describeFailure(failure, causes)} Revert or fix the source.`;
  return action === 'restart' ? `${undone} If a controller owns the template, use on-change: evict.` : undone;
}

function wasUndone(causes: readonly Cause[]): string {
  return `Pods lack ${theChange(causes)}: its rollout was undone, and knockon will not repeat it until the source changes again.`;
}

function theChange(causes: readonly Cause[]): string {
  return `the change to ${describeCauses(causes)}`;
}

function pick({ reason, since }: Failure): Pick<Condition, 'reason' | 'since'> {
  return { reason, since };
}
