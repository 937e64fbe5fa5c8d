// What a workload's own situation makes a delivery wait for. What other workloads make it wait for is in `turn.ts`.
import { type Noticed, quietAt, quietFor } from '../../../delivery/quiet.ts';
import { describeCauses } from '../../../delivery/record.ts';
import { SECOND } from '../../../kube/clock.ts';
import { formatDuration } from '../../../kube/durations.ts';
import { formatTime } from '../../../kube/objects.ts';
import { describeMissing } from '../../../sources/consumption.ts';
import { describeFailingPod, findFailingPod } from './blame.ts';
import { STALE_RECHECK } from './progress.ts';
import { whyNotReloadable } from './reload-plan.ts';
import { awaitSyncedSecret } from '../observe/csi/synced-secrets.ts';
import { isHot } from '../policy/mode.ts';
import type { HoldReason, Wait } from './holds.ts';
import type { Observed, Question } from '../observe/observed.ts';
import type { Owed } from './undelivered.ts';
import { type AdoptedState, deliveryStateOf } from '../../../delivery/workload-state/states.ts';
import { nextRestartAt } from './flapping.ts';
import { opensAt } from '../policy/window.ts';

interface Due {
  owed: Owed;
  state: AdoptedState;
  noticed: Noticed;
  observed: Observed;
}

const GATES: readonly ((due: Due) => Wait | undefined)[] = [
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
  window,
];

/** What stops every delivery until a person acts. A source that is being re-created gets the quiet period to come back. */
export function blockOf({ noticed }: AdoptedState, observed: Observed): Wait | undefined {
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

/** What an owed delivery must wait for, or undefined if it may take its turn. */
export function firstClosedGate(due: Due): Wait | undefined {
  for (const gate of GATES) {
    const wait = gate(due);
    if (wait) return wait;
  }
  return undefined;
}

/** A pod that is replaced during a wait starts on the change all the same. If it fails, the wait says so. */
export function withFailingPod(wait: Wait, { causes, changedAt }: Owed, observed: Observed): Wait | Question {
  const { pods, rollout } = observed;
  const hasUnreadyPod = rollout.observedGeneration > 0 && rollout.readyReplicas < rollout.replicas;
  if (!wait.why || !hasUnreadyPod) return wait;
  if (!pods) return { ask: 'pods' };
  const failing = findFailingPod(pods, changedAt, observed);
  const message = `${wait.why.message}${failing ? ` ${describeFailingPod(failing, causes)} The change may be bad.` : ''}`;
  return { why: { ...wait.why, message }, requeueAfterMs: Math.min(wait.requeueAfterMs ?? Infinity, STALE_RECHECK) };
}

export function waitFor({ causes }: Owed, reason: HoldReason, what: string, requeueAfterMs?: number): Wait {
  const sources = causes.map(({ source }) => source).join(', ');
  return { why: { reason, message: `The change to ${sources} waits: ${what}.` }, requeueAfterMs };
}

export function isUrgent({ consumed }: Owed): boolean {
  return consumed.some(({ state }) => state?.urgent);
}

function quietPeriod({ owed, noticed, observed: { settings, policy, now } }: Due): Wait | undefined {
  const usual = settings.quietPeriod;
  const quiet = policy.quiet ?? quietFor(usual);
  const requeueAfterMs = quietAt(noticed, quiet) - now;
  if (requeueAfterMs <= 0) return undefined;
  if (quiet.period <= usual) return { requeueAfterMs };
  const worthWritingIn = noticed.firstAt + usual - now;
  return worthWritingIn > 0
    ? { requeueAfterMs: worthWritingIn }
    : waitFor(owed, 'QuietPeriod', `this workload's quiet period is ${formatDuration(quiet.period)}`, requeueAfterMs);
}

function onlyNotify({ owed }: Due): Wait | undefined {
  if (owed.action !== 'notify') return undefined;
  const message = `Pods lack the change to ${describeCauses(owed.causes)}, and on-change is notify. Restart them when it suits you.`;
  return { why: { reason: 'Notify', message }, requeueAfterMs: STALE_RECHECK };
}

function syncedSecret({ owed, state, noticed, observed }: Due): Wait | undefined {
  const wait = awaitSyncedSecret(owed, state, noticed.firstAt, observed);
  return wait && waitFor(owed, 'SyncedSecret', wait.what, wait.until - observed.now);
}

function pause({ owed, observed }: Due): Wait | undefined {
  const why = observed.pausedBy();
  return why === undefined ? undefined : waitFor(owed, 'Paused', why);
}

function reloadable({ owed, state, observed }: Due): Wait | undefined {
  if (!isHot(owed.action)) return undefined;
  const message = whyNotReloadable(observed.policy.mode, observed.template);
  if (message) return { why: { reason: 'ReloadRefused', message } };
  const isRolling = deliveryStateOf(state).name === 'Rolling';
  return isRolling ? waitFor(owed, 'EarlierDelivery', 'a rollout is still delivering an earlier change') : undefined;
}

function restartable({ owed, observed: { kind, rollout, now, clockSkew } }: Due): Wait | undefined {
  if (owed.action !== 'restart' || !kind.described) return undefined;
  const message = `Pods lack the change to ${describeCauses(owed.causes)}: ${rollout.refusesBecause}.`;
  if (rollout.refusesBecause) return { why: { reason: 'RestartRefused', message }, requeueAfterMs: STALE_RECHECK };
  // Its new pods may not get the fingerprint, and one made in the same second as the change would then look stale.
  const requeueAfterMs = owed.changedAt + SECOND - now - clockSkew;
  return requeueAfterMs > 0 ? { requeueAfterMs } : undefined;
}

function earlierRun({ owed, observed: { run, launchedJob } }: Due): Wait | undefined {
  if (!run || run.mayOverlap) return undefined;
  if (launchedJob?.phase === 'running')
    return waitFor(owed, 'EarlierDelivery', `job/${launchedJob.name} is still running`);
  return run.phase === 'running'
    ? waitFor(owed, 'EarlierDelivery', "the workload's current run has not ended")
    : undefined;
}

/** New pods would start on the files that the app has rejected, whatever other change they are started for. */
function rejectedConfig({ owed, state }: Due): Wait | undefined {
  const last = deliveryStateOf(state);
  if (last.name !== 'Failed' || last.hold?.reason !== 'ConfigRejected' || isHot(owed.action)) return undefined;
  const { causes } = last.delivery;
  if (causes.some(({ source }) => owed.causes.some((cause) => cause.source === source))) return undefined;
  const message = `The change to ${describeCauses(owed.causes)} waits: new pods would get the change to ${describeCauses(causes)}, which the app rejected. Fix that source.`;
  return { why: { reason: 'ConfigRejected', message } };
}

/** A new fingerprint would release the rejected template again. That is safe only if our last one was all that was new in it. */
function abortedRollout({ owed, state, observed: { rollout, template } }: Due): Wait | undefined {
  if (!rollout.aborted || owed.action !== 'restart') return undefined;
  const last = deliveryStateOf(state);
  if (last.name !== 'Current' && last.delivery.action === 'restart' && last.delivery.baseTemplate === template.digest)
    return undefined;
  const what =
    'the rollout was aborted, and a restart would release the rejected revision again. Put the last good template back, or retry the rollout';
  return waitFor(owed, 'RolloutAborted', what);
}

function flapping({ owed, state, noticed, observed }: Due): Wait | undefined {
  const requeueAfterMs = nextRestartAt(state.baseline.restarts, noticed) - observed.now;
  if (isHot(owed.action) || requeueAfterMs <= 0) return undefined;
  const what =
    'it keeps changing, so restarts are spaced further and further apart. Stop what writes it, or name the key in knockon.dev/ignore-keys';
  return waitFor(owed, 'Flapping', what, requeueAfterMs);
}

function window({ owed, observed: { policy, now } }: Due): Wait | undefined {
  if (!policy.window || isHot(owed.action) || isUrgent(owed)) return undefined;
  const opening = opensAt(policy.window, now);
  if (opening <= now) return undefined;
  const when = opening < Infinity ? `at ${formatTime(opening)}` : 'no more';
  return waitFor(owed, 'Window', `the window opens ${when}`, opening - now);
}
