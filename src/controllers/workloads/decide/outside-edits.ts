// What others have done to a workload since its state was stored, and what that makes of the last delivery.
import { OWED } from '../../../delivery/changes.ts';
import { describeCauses } from '../../../delivery/record.ts';
import { formatMode, isHot } from '../policy/mode.ts';
import type { Policy } from '../policy/policy.ts';
import { holdFor } from './holds.ts';
import type { Observed } from '../observe/observed.ts';
import { mergeCauses } from './source-changes.ts';
import {
  type AdoptedState,
  type DeliveryState,
  deliveryStateOf,
  hasFailed,
  type OpenDelivery,
  pendingOf,
} from '../../../delivery/workload-state/states.ts';

/** Whether the record was written for another object, as when this one is restored from a backup. */
export function wasRestored(state: AdoptedState, { uid, generation = Infinity }: Observed): boolean {
  const last = deliveryStateOf(state);
  // A record that names no object can still give itself away, by a generation that this one has not reached.
  const isAhead = last.name !== 'Current' && (last.delivery.generation ?? 0) > generation;
  return (state.baseline.uid ?? uid) !== uid || isAhead;
}

/** What is owed is kept. Generations and deadlines were the other object's, and begin again. */
export function afterRestore(state: AdoptedState, { uid, generation, now }: Observed): AdoptedState {
  const last = deliveryStateOf(state);
  const earlier =
    last.name === 'Current' ? last : { ...last, delivery: { ...last.delivery, generation, startedAt: now } };
  const baseline = { ...state.baseline, uid };
  const pending = pendingOf(state);
  if (!pending) return { ...earlier, baseline };
  // The quiet period gives the new object's pods time to appear, and they may need nothing.
  const noticed = { firstAt: now, lastAt: now, content: '', isMissing: false };
  return { name: 'Pending', baseline, pending: { ...pending, seenAt: now }, earlier, noticed };
}

/** `kubectl rollout undo`, or a controller that owns the template, has removed the fingerprint of an open restart. */
export function afterUndo(state: AdoptedState, { template }: Observed): DeliveryState {
  const last = deliveryStateOf(state);
  if (
    last.name === 'Current' ||
    last.name === 'TakenBack' ||
    last.name === 'RolledBack' ||
    last.delivery.action !== 'restart'
  )
    return last;
  const { delivery } = last;
  const isUndone = state.baseline.fingerprint === delivery.id && template.fingerprint !== delivery.id;
  return isUndone ? { name: 'TakenBack', delivery, hadFailed: hasFailed(last) } : last;
}

/** Whether `on-change` now asks for other means than an open delivery uses, or for means that reach the pods it cannot. */
export function isOutdatedBy(
  { mode, problems }: Policy,
  last: DeliveryState,
  restartsByEviction = false,
): last is OpenDelivery {
  // An annotation that cannot be read asks for nothing. With no history, no pod lacks anything.
  if (last.name === 'Current' || problems.length > 0 || Object.keys(last.delivery.history ?? {}).length === 0)
    return false;
  if (last.name === 'RolledBack') return false;
  const { action, mode: used = formatMode(mode) } = last.delivery;
  if (restartsByEviction && mode.action !== 'notify' && (action === 'restart' || action === 'evict'))
    return action === 'restart';
  if (isHot(action) || action === 'evict') return action !== mode.action || used !== formatMode(mode);
  if (mode.action !== 'evict') return false;
  // A rollout of the user's own that they paused or undid is theirs to finish.
  return action === 'restart' ? last.name === 'Stalled' || last.name === 'TakenBack' : last.hold?.reason === 'OnDelete';
}

/** Turns an open delivery back into a pending change, so that it is made again by the new means. */
export function oweAgain(state: AdoptedState, { delivery }: OpenDelivery, now: number): AdoptedState {
  const { baseline, noticed } = state;
  const pending = pendingOf(state);
  const sources = { ...baseline.sources };
  const history = { ...pending?.history };
  let causes = mergeCauses(pending?.causes ?? [], delivery.causes);
  for (const [source, versions] of Object.entries(delivery.history ?? {})) {
    sources[source] = { ...OWED, immutable: source in (delivery.cachedOn ?? {}) || undefined };
    history[source] = [...versions, ...(history[source] ?? [])];
    if (!causes.some((cause) => cause.source === source)) causes = [...causes, { source }];
  }
  const message = `on-change was edited, so the change to ${describeCauses(causes)} is delivered again.`;
  return {
    name: 'Pending',
    hold: holdFor({ reason: 'QuietPeriod', message }, undefined, now),
    baseline: { ...baseline, sources },
    pending: { seenAt: delivery.seenAt, changedAt: delivery.changedAt, causes, history },
    // The next delivery's id follows from this one's, so that no pod takes it for one that it has had.
    earlier: { name: 'Current', last: { ...delivery, history: undefined, baseTemplate: undefined, finishedAt: now } },
    noticed,
  };
}
