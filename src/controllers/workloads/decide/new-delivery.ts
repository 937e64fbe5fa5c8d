// How a delivery takes the place of the one before it. It takes over whatever pods may still lack of that one.
import { nextFingerprint } from '../../../delivery/changes.ts';
import type { Cause } from '../../../delivery/record.ts';
import {
  type Action,
  badSources,
  type Delivery,
  type History,
  isRollback,
  isSettled,
  revertedSources,
  UNKNOWN,
  type WorkloadState,
} from '../../../delivery/workload-state/state.ts';
import { SECOND } from '../../../kube/clock.ts';
import { restartRaisesGeneration } from '../kinds/kind.ts';
import type { Observed } from '../observe/observed.ts';
import { formatMode, isHot } from '../policy/mode.ts';
import { findTrouble } from './blame.ts';
import { nodesCaching } from './kubelet-cache.ts';
import { pastAfter } from './past.ts';
import { phaseAfter } from './phases.ts';
import { firstChangedAt } from './progress.ts';
import { findSourceChanges, mergeCauses } from './source-changes.ts';
import { targetOf } from './targets.ts';
import type { Changes } from './undelivered.ts';
import { beforeNextChange, goodVersionOf, withVerdicts } from './verdicts.ts';

type Begun = WorkloadState & { delivery: Delivery };

/** The state in which `changes` are on their way, and the workload has been given `sources`. */
export function beginDelivery(
  before: WorkloadState,
  action: Action,
  changes: Changes,
  sources: WorkloadState['sources'],
  observed: Observed,
): Begun {
  const { now, template, policy, consumption, pins } = observed;
  const tried = withNewVersions(beforeNextChange(before, observed), changes, observed);
  const state = action === 'rollout' || action === 'none' ? tried : withoutBadVersions(tried, observed);
  const open = before.delivery && !isSettled(before.delivery) ? before.delivery : undefined;
  // Without pinning only the newest can be delivered, so a version that was taken back comes along.
  const alongside = revertedSources(before).filter((source) => !pins?.sources[source]);
  const unfinished = mergeCauses(
    open && open.action !== 'rerun' ? open.causes : [],
    alongside.map((source) => ({ source })),
  ).filter(({ source }) => consumption.some(({ name }) => name === source) && !state.verdicts?.[source]?.revertedBy);
  const causes = mergeCauses(changes.causes, unfinished);
  const cachedOn = { ...open?.cachedOn, ...(action !== 'rerun' && nodesCaching(changes.immutable, observed)) };
  const writers = [...new Set(changes.consumed.flatMap((consumed) => consumed.state?.writtenBy ?? []))].slice(0, 3);
  const isOwnTemplateOpen = open && !isRollback(open) && open.id === template.fingerprint;
  const next = { ...state, sources, history: action === 'rerun' ? undefined : state.history, past: pastAfter(before) };
  const delivery: Delivery = {
    ...startOf(before, action, sources, observed),
    phase: 'Progressing',
    causes,
    copies: copiesOf(changes, tried, before, observed),
    goodBefore: goodVersions(causes, state),
    // Later stages go on waiting for an earlier change that this delivery takes over.
    stages: open && !isRollback(open) ? open.stages : undefined,
    by: writers.length > 0 ? writers : undefined,
    seenAt: before.pending?.seenAt ?? now,
    changedAt: changes.changedAt,
    previousFingerprint:
      pins && action === 'restart'
        ? isOwnTemplateOpen
          ? open.previousFingerprint
          : (template.fingerprint ?? '')
        : undefined,
    mode: isHot(action) ? formatMode(policy.mode) : undefined,
    wasFailing: open?.wasFailing ?? (wasFailing(next, causes, changes.changedAt, observed) || undefined),
    cachedOn: Object.keys(cachedOn).length > 0 ? cachedOn : undefined,
  };
  return { ...next, delivery: { ...delivery, cutoff: Math.max(delivery.cutoff, changes.changedAt) } };
}

/** What every delivery begins with, a rollback too. Its id holds nothing that changes by itself, so a retry repeats it. */
export function startOf(
  { fingerprint = '', delivery, past = [] }: WorkloadState,
  action: Action,
  sources: WorkloadState['sources'],
  { key, now, serverNow, template, kind, generation = 0, pods = [] }: Observed,
): Pick<Delivery, 'action' | 'id' | 'startedAt' | 'cutoff' | 'template' | 'spec' | 'generation'> {
  const id = nextFingerprint(key, `${fingerprint}/${delivery?.id ?? past.at(-1)?.startedAt ?? ''}`, sources);
  // A borrowed template has the fingerprint already if we died between the two writes.
  const raisesGeneration = action === 'restart' && template.fingerprint !== id && restartRaisesGeneration(kind);
  const thisSecond = Math.floor(serverNow / SECOND) * SECOND;
  return {
    action,
    id,
    startedAt: now,
    cutoff: pods.reduce((latest, { createdAt }) => Math.max(latest, createdAt), thisSecond),
    template: template.digest,
    spec: template.spec,
    generation: action === 'restart' || action === 'rollout' ? generation + Number(raisesGeneration) : undefined,
  };
}

/** A delivery that is open takes in a change that its pods get anyway. */
export function addToDelivery(state: WorkloadState, open: Delivery, changes: Changes, observed: Observed): Begun {
  const cachedOn = { ...open.cachedOn, ...nodesCaching(changes.immutable, observed) };
  const delivery = { ...open, causes: mergeCauses(changes.causes, open.causes), changedAt: changes.changedAt };
  // The failure was that of other content.
  const retried = open.phase === 'Failed' ? { phase: phaseAfter(open, 'progressing'), failure: undefined } : {};
  return {
    ...withNewVersions(state, changes, observed),
    delivery: { ...delivery, ...retried, cachedOn: Object.keys(cachedOn).length > 0 ? cachedOn : undefined },
  };
}

/** Follows a rollout of the user's own, which brings these sources to pods that did not have them. */
export function followRollout(state: WorkloadState, names: readonly string[], observed: Observed): Begun {
  const consumed = observed.consumption.filter(({ name }) => names.includes(name));
  const writtenAt = Math.max(0, ...consumed.map((each) => each.state?.writtenAt ?? 0));
  const changedAt = writtenAt || (state.delivery?.changedAt ?? Math.floor(observed.serverNow));
  const causes = names.map((source) => ({ source }));
  const { delivered } = findSourceChanges(state, observed);
  const added = causes.filter(({ source }) => !state.sources[source] && delivered[source]);
  const sources = { ...delivered, ...state.sources };
  const begun = beginDelivery(
    state,
    'rollout',
    { causes, consumed, changedAt, history: {}, immutable: [] },
    sources,
    observed,
  );
  return { ...begun, history: { ...begun.history, ...unknownBefore(added, changedAt, sources) } };
}

/** Reports a change that pods missed before knockon looked after them. Opting in restarts nothing. */
export function missedBeforeAdoption(
  state: WorkloadState,
  { causes, changedAt }: { causes: Cause[]; changedAt: number },
  observed: Observed,
): Begun {
  const changes = {
    causes,
    consumed: [],
    changedAt,
    history: unknownBefore(causes, changedAt, state.sources),
    immutable: [],
  };
  return beginDelivery(state, 'none', changes, state.sources, observed);
}

/** The history of sources of which it is known only that pods made before `changedAt` may lack their content. */
function unknownBefore(causes: readonly Cause[], changedAt: number, sources: WorkloadState['sources']): History {
  const versions = (source: string): History[string] => [
    { digest: UNKNOWN, since: 0 },
    { digest: sources[source]?.digest ?? UNKNOWN, since: changedAt },
  ];
  return Object.fromEntries(causes.map(({ source }) => [source, versions(source)]));
}

/** What `knockon history` compares. A copy that reloads write to does not keep a version, but the good copy does. */
function copiesOf(
  { history }: Changes,
  after: WorkloadState,
  before: WorkloadState,
  observed: Observed,
): Delivery['copies'] {
  const entries = Object.keys(history).flatMap((source) => {
    const { newest } = observed.pins?.sources[source] ?? {};
    const isKept = !isHot(observed.policy.mode.action) && before.targets?.[source] !== after.targets?.[source];
    const from = isKept ? before.targets?.[source] : after.verdicts?.[source]?.good?.copy;
    return newest && source.startsWith('configmap/') ? [[source, { from, to: newest.name }] as const] : [];
  });
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

function goodVersions(causes: readonly Cause[], { verdicts }: WorkloadState): Delivery['goodBefore'] {
  const entries = causes.flatMap(({ source }) => {
    const { good } = verdicts?.[source] ?? {};
    return good ? [[source, good] as const] : [];
  });
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** A new version has no verdict, and is the target of its source. */
function withNewVersions(state: WorkloadState, { history }: Changes, observed: Observed): WorkloadState {
  const names = Object.keys(history);
  const targets = { ...state.targets };
  for (const source of names) {
    const { newest } = observed.pins?.sources[source] ?? {};
    if (!newest) delete targets[source];
    else if (targetOf(state, source, observed)?.digest !== newest.digest) targets[source] = newest.name;
  }
  const cleared = withVerdicts(state, names, ({ good }) => ({ good }));
  return { ...cleared, targets, history: { ...state.history, ...history } };
}

/** The pods that a delivery makes get the good version of any other source whose newest has failed, if it is pinned. */
function withoutBadVersions(state: WorkloadState, observed: Observed): WorkloadState {
  const targets = { ...state.targets };
  const sources = [...badSources(state), ...revertedSources(state)];
  const next = withVerdicts(state, sources, (verdict, source) => {
    if (!observed.pins?.sources[source]) return { ...verdict, revertedBy: undefined };
    const good = verdict.revertedBy ? undefined : goodVersionOf(state, source, observed);
    if (good) targets[source] = good.name;
    return good ? { ...verdict, revertedBy: 'rollback' } : verdict;
  });
  return { ...next, targets };
}

/** A rolling update deletes failing pods first, and with them the evidence that they were failing without the change. */
function wasFailing(state: WorkloadState, causes: Cause[], changedAt: number, observed: Observed): boolean {
  const since = firstChangedAt(state, changedAt);
  const down = (observed.pods ?? []).filter((pod) => !pod.ready && !pod.terminating && pod.readyChangedAt < since);
  const trouble = findTrouble(down, () => ({ causes, since: 0, readyIn: state.rolledOut?.readyIn }), observed);
  return trouble !== undefined && !trouble.notBlamed;
}
