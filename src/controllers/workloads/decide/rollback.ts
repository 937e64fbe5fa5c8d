// A rollback is a change of target, which is then followed like any delivery. It is made once for a failure.
import {
  type Action,
  type Delivery,
  type Failure,
  isRollback,
  isSettled,
  revertedSources,
  type WorkloadState,
} from '../../../delivery/workload-state/state.ts';
import { recordedTimeline, versionsOf } from '../observe/evidence.ts';
import { livingPods, type Observed, type Pod } from '../observe/observed.ts';
import { formatMode, isHot } from '../policy/mode.ts';
import { findTrouble, haveRecovered, HEALTH_RECHECK } from './blame.ts';
import { followRollout, startOf } from './new-delivery.ts';
import { pastAfter } from './past.ts';
import { pauseOn } from './requests.ts';
import { targetOf } from './targets.ts';
import { goodVersionOf, withVerdicts } from './verdicts.ts';

/** Pods may well be ready on a version that failed in one of these ways. */
const LASTING_FAILURES: readonly (Failure['type'] | undefined)[] = [
  'rejected',
  'aborted',
  'controller',
  'alert',
  'requested',
];

interface Planned {
  state: WorkloadState;
  requeueAfterMs: number;
}

export function planRollback(state: WorkloadState, observed: Observed): Planned {
  const { policy, refusal, pins } = observed;
  const { delivery } = state;
  if (!delivery || policy.problems.length > 0 || refusal) return { state, requeueAfterMs: Infinity };
  const { failure } = delivery;
  if (delivery.phase !== 'Failed' || !failure || !(policy.rollsBack || failure.type === 'requested'))
    return keepRolledBack(state, delivery, observed);

  const changed = delivery.causes.map(({ source }) => source).filter((name) => !state.verdicts?.[name]?.revertedBy);
  const good = changed.flatMap((source) => {
    const version = goodVersionOf(state, source, observed);
    return version ? [[source, version.name] as const] : [];
  });
  const isPinned = changed.some((source) => pins?.sources[source]);
  const noRollback = whyNoRollback(delivery, isPinned, good.length > 0, observed);
  if (noRollback)
    return keepRolledBack(
      { ...state, delivery: { ...delivery, failure: { ...failure, noRollback } } },
      delivery,
      observed,
    );

  const targets = Object.fromEntries(good);
  const reverted = withVerdicts(state, Object.keys(targets), (verdict) => ({ ...verdict, revertedBy: 'rollback' }));
  const { startedAt, action } = delivery;
  const next = beginRollback({ ...reverted, targets: { ...state.targets, ...targets } }, delivery, observed);
  return {
    state: { ...next, delivery: { ...next.delivery, rollbackOf: { startedAt, action } } },
    requeueAfterMs: Infinity,
  };
}

function whyNoRollback(
  delivery: Delivery,
  isPinned: boolean,
  hasGood: boolean,
  observed: Observed,
): Failure['noRollback'] {
  if (delivery.failure?.notBlamed) return 'not-blamed';
  if (observed.settings.dryRun) return 'dry-run';
  if (!isPinned) return 'not-pinned';
  if (!hasGood) return 'no-good-version';
  return pauseOn(delivery, observed) ? 'paused' : undefined;
}

function beginRollback(
  state: WorkloadState,
  failed: Delivery,
  observed: Observed,
): WorkloadState & { delivery: Delivery } {
  const action = rollbackAction(failed, observed);
  const start = startOf(state, action, state.sources, { ...observed, pods: livingPods(observed) });
  // The revision before is still there, perhaps with its pods. It will do only if they lack nothing else.
  const lacked = [...failed.causes.map(({ source }) => source), ...Object.keys(state.history ?? {})];
  const canGoBack = lacked.every((source) => state.verdicts?.[source]?.revertedBy);
  const fingerprint = canGoBack && failed.previousFingerprint !== undefined ? failed.previousFingerprint : start.id;
  const { causes, by, copies, requests, stages, seenAt, changedAt } = failed;
  const mode = isHot(action) ? failed.mode : undefined;
  return {
    ...state,
    fingerprint: action === 'restart' ? fingerprint || undefined : state.fingerprint,
    delivery: { ...start, phase: 'RollingBack', causes, by, copies, requests, stages, seenAt, changedAt, mode },
  };
}

/** A user's template is never edited, so what came with one is taken back in place, by replacing its pods. */
function rollbackAction({ action, mode, template, failure }: Delivery, observed: Observed): Action {
  const { policy, rollout } = observed;
  if (isHot(action) && (mode ?? formatMode(policy.mode)) === formatMode(policy.mode) && action === policy.mode.action)
    return action;
  // These pods are serving, and an eviction would take one away before its replacement is ready.
  const isServing = failure?.type === 'alert' || failure?.type === 'requested';
  const canRestart = policy.mode.action !== 'evict' && !rollout.isPromoted && !rollout.evictsBecause;
  if (isServing && canRestart) return 'restart';
  // Once a Rollout has been promoted, an earlier template is a new release, which would stop at its first pause.
  const isOursToUndo = action === 'restart' && template === observed.template.digest && !rollout.isPromoted;
  return isOursToUndo ? 'restart' : 'evict';
}

/** After a rollback, a pod that is not pinned starts on the bad version: a new one, or an old one whose container restarts. */
function keepRolledBack(state: WorkloadState, delivery: Delivery, observed: Observed): Planned {
  const sources = revertedSources(state, 'rollback');
  const isOtherUnderWay = delivery.phase === 'Progressing' || delivery.phase === 'Soaking';
  if (sources.length === 0 || isOtherUnderWay) return { state, requeueAfterMs: Infinity };
  const pods = livingPods(observed);
  const consumed = observed.consumption.filter(({ name }) => sources.includes(name));
  const startedOnBad = (pod: Pod): boolean =>
    Math.max(pod.createdAt, ...pod.startedAt, ...pod.failures.map(({ startedAt }) => startedAt)) > delivery.cutoff &&
    consumed.some((each) => {
      const timeline = recordedTimeline(state, each.name);
      // Once the source has changed again, a new pod reads that change and not the bad version.
      const hasChanged = state.pending?.causes.some(({ source }) => source === each.name);
      return !hasChanged && versionsOf(pod, each, timeline, observed).includes(timeline.at(-1)?.digest ?? '');
    });
  const onBadVersion = pods.filter(startedOnBad);
  if (onBadVersion.length === 0) return { state, requeueAfterMs: Infinity };

  const failures = sources.map((source) => state.verdicts?.[source]?.bad?.failure.type);
  const readyPodsClearIt = !failures.some((type) => LASTING_FAILURES.includes(type));
  const isCleared = readyPodsClearIt && onBadVersion.length === pods.length && haveRecovered(pods, 0, observed);
  if (isCleared || sources.some((source) => !targetOf(state, source, observed)))
    return { state: backToNewest(state, sources, observed), requeueAfterMs: 0 };

  const causes = sources.map((source) => ({ source }));
  const trouble = findTrouble(onBadVersion, () => ({ causes, since: 0, readyIn: state.rolledOut?.readyIn }), observed);
  const mustGo = trouble ? !trouble.notBlamed : !readyPodsClearIt && !isHot(observed.policy.mode.action);
  const isRollingBack = isRollback(delivery) && !isSettled(delivery);
  if (!mustGo || isRollingBack || observed.pausedBy()) return { state, requeueAfterMs: HEALTH_RECHECK };
  const again = { ...delivery, action: 'evict' as const, failure: undefined };
  const next = beginRollback(state, isRollback(delivery) ? again : { ...again, causes }, observed);
  return isRollback(delivery)
    ? { state: { ...next, delivery: { ...next.delivery, rollbackOf: delivery.rollbackOf } }, requeueAfterMs: Infinity }
    : { state: { ...next, past: pastAfter(state) }, requeueAfterMs: Infinity };
}

/** The pods have the newest after all: either it works now, or there is no copy left to keep them from it. */
function backToNewest(state: WorkloadState, sources: readonly string[], observed: Observed): WorkloadState {
  const targets = Object.entries(state.targets ?? {}).filter(([source]) => !sources.includes(source));
  const resumed = withVerdicts(state, sources, (verdict) => ({ ...verdict, revertedBy: undefined }));
  const next = followRollout({ ...resumed, targets: Object.fromEntries(targets) }, sources, observed);
  return { ...next, past: pastAfter(state), delivery: { ...next.delivery, template: undefined } };
}
