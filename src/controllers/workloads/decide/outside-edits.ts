// What others have done to a workload since its state was stored, and what that makes of the last delivery.
import { UNDELIVERED } from '../../../delivery/changes.ts';
import { describeCauses } from '../../../delivery/record.ts';
import {
  type Delivery,
  isRollback,
  isSettled,
  revertedSources,
  type WorkloadState,
} from '../../../delivery/workload-state/state.ts';
import { isClass } from '../../../sources/reference.ts';
import { recordedTimeline } from '../observe/evidence.ts';
import type { Observed } from '../observe/observed.ts';
import { formatMode, isHot } from '../policy/mode.ts';
import { sourcesInOrder } from '../workload.ts';
import { followRollout, missedBeforeAdoption } from './new-delivery.ts';
import { pastAfter } from './past.ts';
import { isUnderWay, phaseAfter } from './phases.ts';
import { findSourceChanges, mergeCauses } from './source-changes.ts';
import { isRecordedRevision, withTargets } from './targets.ts';

/** Opting in restarts nothing. A change that Reloader or Wave left undelivered is reported. */
export function adopt(observed: Observed): WorkloadState {
  const { key, template, patterns, missedChange } = observed;
  const identity = { template: template.digest, spec: template.spec, fingerprint: template.fingerprint };
  const { delivered: sources } = findSourceChanges({ v: 2, key: '', sources: {} }, observed);
  const state = { v: 2 as const, key: key.id, ...identity, patterns, sources };
  return missedChange ? missedBeforeAdoption(state, missedChange, observed) : state;
}

/** Until its controller has named the new revision, an undo cannot be told from a new release. */
export function isWaitingForRevision(state: WorkloadState, { pins, template }: Observed): boolean {
  return pins !== undefined && pins.revision === undefined && !isRecordedRevision(state, template);
}

export function afterOutsideEdits(
  before: WorkloadState,
  given: Observed,
): { state: WorkloadState; observed: Observed } {
  const wasRestored = (before.uid ?? given.uid) !== given.uid;
  const edited = afterTemplateEdit(wasRestored ? afterRestore(before, given) : before, given);
  const isOutdated = edited.delivery !== undefined && isOutdatedByPolicy(edited, edited.delivery, given);
  const unfinished = Object.keys(edited.history ?? {}).filter(
    (name) => edited.verdicts?.[name]?.revertedBy !== 'rollback',
  );
  const state = isOutdated ? deliverAgain(edited, unfinished, 'on-change was edited', given) : edited;
  // After a restore, the quiet period gives the new object's pods time to appear, and they may need nothing.
  const noticed = wasRestored
    ? { firstAt: given.now, lastAt: given.now, content: '', isMissing: false }
    : given.noticed;
  return { state, observed: wasRestored || isOutdated ? { ...given, recordOverwrittenAt: undefined, noticed } : given };
}

/** The record was written for another object, as from a backup. Generations and deadlines were that one's. */
function afterRestore(state: WorkloadState, { generation, now }: Observed): WorkloadState {
  const { delivery, pending } = state;
  return {
    ...state,
    delivery: delivery && !isSettled(delivery) ? { ...delivery, generation, startedAt: now } : delivery,
    pending: pending && { ...pending, seenAt: now, wait: undefined },
  };
}

function afterTemplateEdit(before: WorkloadState, observed: Observed): WorkloadState {
  const { template, consumption, namespace, key } = observed;
  const state = withTargets(before, observed);
  const { delivery } = state;
  const isEdited = state.template !== template.digest;
  const open = delivery && !isSettled(delivery) && !isRollback(delivery) ? delivery : undefined;

  // A source that the template did not name before, as after a kustomize rename, is a change that its rollout brings.
  const named = isEdited && state.key === key.id ? sourcesInOrder(template, namespace) : [];
  const added = consumption.filter(
    ({ name, source, selection }) =>
      named.includes(name) && !(name in state.sources) && !isClass(source) && selection.keys?.length !== 0,
  );
  // Pods that were kept on an earlier version get the newest again, as from a new image.
  const resumed = revertedSources(before).filter((source) => !state.verdicts?.[source]?.revertedBy);
  const followed = [...added.map(({ name }) => name), ...resumed];
  if (followed.length > 0) return followRollout(state, followed, observed);

  const hasLostFingerprint =
    open?.action === 'restart' && state.fingerprint === open.id && template.fingerprint !== open.id;
  const isBackOnOldTemplate = open?.action === 'rollout' && isEdited && template.digest === state.rolledOut?.template;
  const isOnOlderCopies = revertedSources(state, 'undo').length > revertedSources(before, 'undo').length;
  if (delivery && (hasLostFingerprint || isBackOnOldTemplate || isOnOlderCopies)) {
    const undone = { phase: phaseAfter(delivery, 'undone'), condition: undefined, failure: undefined };
    return { ...state, delivery: { ...delivery, ...undone } };
  }

  // A failure was that of one pod spec, so another gets a trial of its own.
  const isNewTrial = open?.phase === 'Failed' && open.action !== 'rerun' && state.spec !== template.spec;
  return isNewTrial ? followRollout(state, [], observed) : state;
}

/** Whether `on-change` now asks for other means than an open delivery uses, or for means that reach the pods it cannot. */
function isOutdatedByPolicy({ history = {} }: WorkloadState, delivery: Delivery, observed: Observed): boolean {
  const { mode, problems } = observed.policy;
  // An annotation that cannot be read asks for nothing. With no history, no pod lacks anything.
  if (isSettled(delivery) || isRollback(delivery) || problems.length > 0 || Object.keys(history).length === 0)
    return false;
  const { action, phase, condition, mode: used = formatMode(mode) } = delivery;
  if (observed.rollout.evictsBecause && mode.action !== 'notify' && (action === 'restart' || action === 'evict'))
    return action === 'restart';
  if (isHot(action) || action === 'evict')
    return phase !== 'Undone' && (action !== mode.action || used !== formatMode(mode));
  if (mode.action !== 'evict') return false;
  // A rollout of the user's own that they paused or undid is theirs to finish.
  if (action !== 'restart') return condition?.reason === 'OnDelete';
  return phase === 'Undone' || (phase === 'Progressing' && !isUnderWay(delivery));
}

/** Turns the last delivery of these sources back into a pending change, so that it is made again. */
export function deliverAgain(
  state: WorkloadState,
  names: readonly string[],
  why: string,
  { now }: Observed,
): WorkloadState {
  const { delivery, pending } = state;
  if (!delivery) return state;
  const sources = { ...state.sources };
  const history = { ...pending?.history };
  for (const source of names) {
    history[source] = [...recordedTimeline(state, source), ...(history[source] ?? [])];
    sources[source] = { ...UNDELIVERED, immutable: source in (delivery.cachedOn ?? {}) || undefined };
  }
  const known = mergeCauses(pending?.causes ?? [], delivery.causes);
  const causes = names.map((source) => known.find((cause) => cause.source === source) ?? { source });
  const message = `${why}, so the change to ${describeCauses(causes)} is delivered again.`;
  const wait = { reason: 'QuietPeriod' as const, message, since: now };
  return {
    ...state,
    sources,
    pending: { seenAt: delivery.seenAt, causes: mergeCauses(causes, pending?.causes ?? []), history, wait },
    history: Object.fromEntries(Object.entries(state.history ?? {}).filter(([source]) => !(source in history))),
    delivery: undefined,
    past: pastAfter(state),
  };
}
