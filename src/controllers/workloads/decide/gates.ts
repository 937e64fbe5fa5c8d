// What a workload's own situation makes a delivery wait for. What other workloads make it wait for is in `turn.ts`.
import { type Noticed, quietAt, quietFor } from '../../../delivery/quiet.ts';
import { describeCauses } from '../../../delivery/record.ts';
import type { Reason } from '../../../delivery/workload-state/reasons.ts';
import type { WorkloadState } from '../../../delivery/workload-state/state.ts';
import { describeFailure } from '../../../delivery/workload-state/status.ts';
import { SECOND } from '../../../kube/clock.ts';
import { formatDuration } from '../../../kube/durations.ts';
import { formatTime } from '../../../kube/objects.ts';
import { type Consumed, describeMissing } from '../../../sources/consumption.ts';
import { livingPods, type Observed, type Wait } from '../observe/observed.ts';
import { isHot } from '../policy/mode.ts';
import { opensAt } from '../policy/window.ts';
import { findTrouble } from './blame.ts';
import { awaitCheck } from './check.ts';
import { nextRestartAt } from './flapping.ts';
import { isUnderWay } from './phases.ts';
import { STALE_RECHECK } from './progress.ts';
import { whyNotReloadable } from './reload-plan.ts';
import { awaitSyncedSecret } from './synced-secrets.ts';
import { targetOf } from './targets.ts';
import type { Undelivered } from './undelivered.ts';
import { goodVersionOf } from './verdicts.ts';

interface Due {
  changes: Undelivered;
  state: WorkloadState;
  noticed: Noticed;
  observed: Observed;
}

type Gate = (due: Due) => Wait | undefined;

const GATES: readonly Gate[] = [
  quietPeriod,
  onlyNotify,
  syncedSecret,
  pause,
  reloadable,
  restartable,
  earlierRun,
  rejectedConfig,
  abortedRollout,
  flapping,
  check,
  window,
];

/** What `knockon deliver` goes past. */
const PASSED_ON_REQUEST: readonly Gate[] = [quietPeriod, rejectedConfig, flapping, window];

/** What stops every delivery until a person acts. A source that is being re-created gets the quiet period to come back. */
export function blockOf(noticed: Noticed | undefined, observed: Observed): Wait | undefined {
  const { template, policy, consumption, refusal, settings, now } = observed;
  const untilFixed = 'Nothing is delivered until that is fixed.';
  if (template.problem) return { why: { reason: 'InvalidTemplate', message: `${template.problem} ${untilFixed}` } };
  if (policy.problems.length > 0)
    return { why: { reason: 'InvalidAnnotation', message: `${policy.problems.join(' ')} ${untilFixed}` } };
  if (refusal) return { why: refusal.why, requeueAfterMs: refusal.retryAt - now };

  const missing = describeMissing(consumption);
  if (!missing) return undefined;
  const requeueAfterMs = (noticed?.firstAt ?? now) + settings.quietPeriod - now;
  const message = `${missing}. New pods could not start, so nothing is delivered until it is there.`;
  return requeueAfterMs > 0 ? { requeueAfterMs } : { why: { reason: 'MissingSource', message } };
}

/** What a delivery must wait for, or undefined if it may take its turn. */
export function firstClosedGate(due: Due): Wait | undefined {
  for (const gate of GATES) {
    const wait = due.state.pending?.requested && PASSED_ON_REQUEST.includes(gate) ? undefined : gate(due);
    if (wait) return wait;
  }
  return undefined;
}

/** A pod that is replaced during a wait starts on the change all the same. If it fails, the wait says so. */
export function withFailingPod(wait: Wait, { causes, changedAt }: Undelivered, observed: Observed): Wait {
  const { rollout } = observed;
  const hasUnreadyPod = rollout.observedGeneration > 0 && rollout.readyReplicas < rollout.replicas;
  if (!wait.why || !hasUnreadyPod) return wait;
  const unpinned = livingPods(observed).filter(({ reads }) => causes.some(({ source }) => !reads[source]?.copy));
  const trouble = findTrouble(unpinned, () => ({ causes, since: changedAt, readyIn: undefined }), observed);
  const failure = trouble && !trouble.notBlamed ? ` ${describeFailure(trouble, causes)} The change may be bad.` : '';
  const requeueAfterMs = Math.min(wait.requeueAfterMs ?? Infinity, STALE_RECHECK);
  return { ...wait, why: { ...wait.why, message: wait.why.message + failure }, requeueAfterMs };
}

export function waitFor(
  { consumed }: { consumed: readonly Consumed[] },
  reason: Reason,
  what: string,
  requeueAfterMs?: number,
): Wait {
  const sources = consumed.map(({ name }) => name).join(', ');
  return { why: { reason, message: `The change to ${sources} waits: ${what}.` }, requeueAfterMs };
}

export function isUrgent({ state }: Consumed): boolean {
  return state?.urgent === true;
}

function quietPeriod({ changes, noticed, observed: { settings, policy, now } }: Due): Wait | undefined {
  const usual = settings.quietPeriod;
  const quiet = policy.quiet ?? quietFor(usual);
  const requeueAfterMs = quietAt(noticed, quiet) - now;
  if (requeueAfterMs <= 0) return undefined;
  if (quiet.period <= usual) return { requeueAfterMs };
  const worthWritingIn = noticed.firstAt + usual - now;
  return worthWritingIn > 0
    ? { requeueAfterMs: worthWritingIn }
    : waitFor(
        changes,
        'QuietPeriod',
        `this workload's quiet period is ${formatDuration(quiet.period)}`,
        requeueAfterMs,
      );
}

function onlyNotify({ changes, state, observed }: Due): Wait | undefined {
  if (changes.action !== 'notify') return undefined;
  const isPinned = changes.causes.some(({ source }) => targetOf(state, source, observed));
  const advice = isPinned ? 'They get it only when you run "knockon deliver"' : 'Restart them when it suits you';
  const message = `Pods lack the change to ${describeCauses(changes.causes)}, and on-change is notify. ${advice}.`;
  return { why: { reason: 'Notify', message }, requeueAfterMs: STALE_RECHECK };
}

function syncedSecret({ changes, state, noticed, observed }: Due): Wait | undefined {
  const wait = awaitSyncedSecret(changes, state, noticed.firstAt, observed);
  return wait && waitFor(changes, 'SyncedSecret', wait.what, wait.until - observed.now);
}

function pause({ changes, state, observed }: Due): Wait | undefined {
  const why = observed.pausedBy(state.pending?.requested && observed.requests?.deliver);
  return why === undefined ? undefined : waitFor(changes, 'Paused', why);
}

function reloadable({ changes, state, observed }: Due): Wait | undefined {
  if (!isHot(changes.action)) return undefined;
  const message = whyNotReloadable(observed.policy.mode, observed.template);
  if (message) return { why: { reason: 'ReloadRefused', message } };
  const { delivery } = state;
  const isRolling =
    delivery?.phase === 'Progressing' && isUnderWay(delivery) && !isHot(delivery.action) && delivery.action !== 'evict';
  return isRolling ? waitFor(changes, 'EarlierDelivery', 'a rollout is still delivering an earlier change') : undefined;
}

function restartable({ changes, observed: { kind, rollout, serverNow } }: Due): Wait | undefined {
  if (changes.action !== 'restart' || !kind.described) return undefined;
  const message = `Pods lack the change to ${describeCauses(changes.causes)}: ${rollout.refusesBecause}.`;
  if (rollout.refusesBecause) return { why: { reason: 'RestartRefused', message }, requeueAfterMs: STALE_RECHECK };
  // Its new pods may not get the fingerprint, and one made in the same second as the change would then look stale.
  const requeueAfterMs = changes.changedAt + SECOND - serverNow;
  return requeueAfterMs > 0 ? { requeueAfterMs } : undefined;
}

function earlierRun({ changes, observed: { run, launchedJob } }: Due): Wait | undefined {
  if (!run || run.mayOverlap) return undefined;
  if (launchedJob?.phase === 'running')
    return waitFor(changes, 'EarlierDelivery', `job/${launchedJob.name} is still running`);
  return run.phase === 'running'
    ? waitFor(changes, 'EarlierDelivery', "the workload's current run has not ended")
    : undefined;
}

/** New pods would start on the files that the app has rejected, whatever other change they are started for. */
function rejectedConfig({ changes, state, observed }: Due): Wait | undefined {
  const { failure, causes = [], phase } = state.delivery ?? {};
  if (phase !== 'Failed' || failure?.reason !== 'ConfigRejected' || isHot(changes.action)) return undefined;
  if (causes.some(({ source }) => changes.causes.some((cause) => cause.source === source))) return undefined;
  if (causes.every(({ source }) => goodVersionOf(state, source, observed))) return undefined;
  const message = `The change to ${describeCauses(changes.causes)} waits: new pods would get the change to ${describeCauses(causes)}, which the app rejected. Fix that source.`;
  return { why: { reason: 'ConfigRejected', message } };
}

/** A new fingerprint would release the rejected template again. That is safe only if our last one was all that was new in it. */
function abortedRollout({ changes, state, observed: { rollout, template } }: Due): Wait | undefined {
  if (!rollout.aborted || changes.action !== 'restart') return undefined;
  if (state.delivery?.action === 'restart' && state.rolledOut?.template === template.digest) return undefined;
  const what =
    'the rollout was aborted, and a restart would release the rejected revision again. Put the last good template back, or retry the rollout';
  return waitFor(changes, 'RolloutAborted', what);
}

function flapping({ changes, state, noticed, observed }: Due): Wait | undefined {
  const requeueAfterMs = nextRestartAt(state.restarts, noticed) - observed.now;
  if (isHot(changes.action) || requeueAfterMs <= 0) return undefined;
  const what =
    'it keeps changing, so restarts are spaced further and further apart. Stop what writes it, or name the key in knockon.dev/ignore-keys';
  return waitFor(changes, 'Flapping', what, requeueAfterMs);
}

function check({ changes, state, observed }: Due): Wait | undefined {
  return state.pending?.requested?.pastCheck ? undefined : awaitCheck(changes, state, observed);
}

/** An urgent change does not wait. Any other that is not pinned comes along with it, since new pods read the newest. */
function window({ changes, state, observed }: Due): Wait | undefined {
  const { policy, now } = observed;
  const opening = policy.window && !isHot(changes.action) ? opensAt(policy.window, now) : now;
  const consumed = changes.consumed.some(isUrgent)
    ? changes.consumed.filter((each) => !isUrgent(each) && targetOf(state, each.name, observed))
    : changes.consumed;
  if (opening <= now || consumed.length === 0) return undefined;
  const when = opening < Infinity ? `at ${formatTime(opening)}` : 'no more';
  const wait = waitFor({ consumed }, 'Window', `the window opens ${when}`, opening - now);
  return { ...wait, sources: consumed.map(({ name }) => name) };
}
