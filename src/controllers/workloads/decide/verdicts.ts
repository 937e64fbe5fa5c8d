// A version is untried, good or bad for one pod spec. Good is earned here; `blame.ts` says what makes it bad.
import {
  type Delivery,
  type Failure,
  isRollback,
  type Verdict,
  type WorkloadState,
} from '../../../delivery/workload-state/state.ts';
import { MINUTE } from '../../../kube/clock.ts';
import { copyName, type CopyVersion, type PinnedSource } from '../observe/copies.ts';
import { recordedTimeline, versionsOf } from '../observe/evidence.ts';
import { livingPods, type Observed, type Pod } from '../observe/observed.ts';
import { HEALTH_RECHECK, isSteady, soakOf } from './blame.ts';
import { targetOf } from './targets.ts';

/** A pod with no readiness probe is ready at once, so a delivery can finish just before its pods crash. */
export const TRIAL_PERIOD = 2 * MINUTE;

export function withVerdicts(
  state: WorkloadState,
  sources: readonly string[],
  change: (verdict: Verdict, source: string) => Verdict,
): WorkloadState {
  const changed = sources.map((source) => [source, change(state.verdicts?.[source] ?? {}, source)] as const);
  return changed.length > 0 ? { ...state, verdicts: { ...state.verdicts, ...Object.fromEntries(changed) } } : state;
}

/** Sources that changed together are blamed together. A version that had failed on an earlier spec keeps that spec. */
export function withBlame(state: WorkloadState, delivery: Delivery, failure: Failure, spec: string): WorkloadState {
  if (failure.notBlamed || isRollback(delivery)) return state;
  const sources = delivery.causes.map(({ source }) => source).filter((name) => !state.verdicts?.[name]?.revertedBy);
  return withVerdicts(state, sources, ({ good, bad }) => ({
    good,
    bad: { spec: bad?.spec ?? spec, changedAt: delivery.changedAt, failure },
  }));
}

/** Pods are ready on every version that has not been taken back. */
export function withoutBlame(state: WorkloadState): WorkloadState {
  return withVerdicts(state, Object.keys(state.verdicts ?? {}), (verdict) =>
    verdict.revertedBy ? verdict : { ...verdict, bad: undefined },
  );
}

/** What the source can be rolled back to: a version that worked on this pod spec, or on any if the newest failed on an earlier one too. */
export function goodVersionOf(state: WorkloadState, source: string, observed: Observed): CopyVersion | undefined {
  const { good, bad } = state.verdicts?.[source] ?? {};
  const version = good && observed.pins?.sources[source]?.versions.get(good.copy);
  const isForSpec = good?.spec === observed.template.spec || (bad !== undefined && bad.spec !== observed.template.spec);
  const isOther = version?.digest !== targetOf(state, source, observed)?.digest;
  return isForSpec && isOther && version?.hasRequiredKeys ? version : undefined;
}

/**
 * When the next change comes, what pods have been ready on for the soak is good. A pod spec that has no good version
 * takes the one that it has been ready on so far. A good version follows a source that has been renamed.
 */
export function beforeNextChange(state: WorkloadState, observed: Observed): WorkloadState {
  const { pins, template, serverNow } = observed;
  // The change may have come before knockon had looked at the pods, as when it was down.
  const hasWorked = Object.values(state.verdicts ?? {}).some(({ good, candidate }) => good ?? candidate);
  const isUnseen = pins && !hasWorked && state.template === template.digest;
  const seen = isUnseen ? earnGoodVersions(state, observed).state : state;
  const promoted = withVerdicts(seen, Object.keys(seen.verdicts ?? {}), ({ candidate, ...verdict }) =>
    candidate && (serverNow >= candidate.since + soakOf(observed) || verdict.good?.spec !== candidate.spec)
      ? { ...verdict, good: candidate }
      : verdict,
  );
  const orphans = Object.entries(promoted.verdicts ?? {}).filter(([source]) => !pins?.sources[source]);
  const renamed = Object.keys(pins?.sources ?? {}).filter((source) => !(source in state.sources));
  return withVerdicts(promoted, renamed, (_, source) => {
    const place = pins?.sources[source]?.place;
    return { good: orphans.find(([, { good }]) => good?.spec === template.spec && good.place === place)?.[1].good };
  });
}

export function isProvenGood(state: WorkloadState, source: string, observed: Observed): boolean {
  return isOfTarget(state.verdicts?.[source]?.good, state, source, observed);
}

/** A target becomes the good version once a pod of the present spec has been ready on it for the soak and 2 minutes. */
export function earnGoodVersions(
  before: WorkloadState,
  observed: Observed,
): { state: WorkloadState; requeueAfterMs: number } {
  const { pins, rollout, template, serverNow, key, uid, refusal } = observed;
  const phase = before.delivery?.phase ?? 'Succeeded';
  const isOnTrial = phase !== 'Succeeded' && phase !== 'RolledBack' && phase !== 'Undone';
  const period = Math.max(TRIAL_PERIOD, soakOf(observed));
  let requeueAfterMs = Infinity;
  const state = withVerdicts(
    before,
    isOnTrial || refusal ? [] : Object.keys(pins?.sources ?? {}),
    (verdict, source) => {
      const [pinned, target] = [pins?.sources[source], targetOf(before, source, observed)];
      const { good, candidate, bad, revertedBy } = verdict;
      if (!pinned || !target || (bad && !revertedBy) || rollout.readyReplicas === 0) return { good, bad, revertedBy };
      if (isProvenGood(before, source, observed)) return verdict;

      const isKnown =
        candidate && isOfTarget(candidate, before, source, observed) && serverNow < candidate.since + period;
      const since = isKnown ? candidate.since : readySince(before, pinned, target, observed);
      if (since === undefined || since === 'unsteady') {
        if (since) requeueAfterMs = Math.min(requeueAfterMs, HEALTH_RECHECK);
        return { good, bad, revertedBy };
      }
      const isShared = pins?.copies.some(({ name, isRewritable }) => name === target.name && !isRewritable);
      const copy = isShared ? target.name : copyName(key, uid, pinned, target.digest);
      const working = { copy, spec: template.spec, place: pinned.place, since };
      if (serverNow >= since + period) return { good: working, bad, revertedBy };
      requeueAfterMs = Math.min(requeueAfterMs, since + period - serverNow);
      return { ...verdict, candidate: working };
    },
  );
  return { state, requeueAfterMs };
}

/** Since when some pod of the present template has been ready on this version, while none is failing. */
function readySince(
  state: WorkloadState,
  { consumed, newest }: PinnedSource,
  target: CopyVersion,
  observed: Observed,
): number | 'unsteady' | undefined {
  const pods = livingPods(observed).filter(({ current }) => current);
  if (pods.some((pod) => pod.failures.length > 0 && !isSteady(pod, observed))) return 'unsteady';
  const { name, state: source } = consumed;
  const { action, finishedAt } = state.delivery ?? {};
  const { candidate } = state.verdicts?.[name] ?? {};
  const since = (pod: Pod): number => {
    const { copy } = pod.reads[name] ?? {};
    const started = Math.max(pod.readyChangedAt, ...pod.startedAt);
    // An app may refuse a refresh or a signal in silence, so of the reloads only an accepted call shows that it works.
    if (action === 'http' && finishedAt && (copy ?? newest)?.digest === target.digest)
      return Math.max(started, copy?.updatedAt ?? source?.writtenAt ?? 0);
    // An unpinned pod that is older than the last write may never have had it.
    const wasSeenBefore = candidate && isOfTarget(candidate, state, name, observed) && pod.createdAt <= candidate.since;
    const startedOnIt = target.digest === newest?.digest && pod.createdAt >= (source?.writtenAt ?? 0);
    const versions = versionsOf(pod, consumed, recordedTimeline(state, name), observed);
    return (copy || wasSeenBefore || startedOnIt) && versions.every((each) => each === target.digest)
      ? started
      : Infinity;
  };
  const earliest = Math.min(...pods.filter(({ ready }) => ready).map(since));
  return earliest < Infinity ? earliest : undefined;
}

function isOfTarget(working: Verdict['good'], state: WorkloadState, source: string, observed: Observed): boolean {
  const version = working && observed.pins?.sources[source]?.versions.get(working.copy);
  return working?.spec === observed.template.spec && version?.digest === targetOf(state, source, observed)?.digest;
}
