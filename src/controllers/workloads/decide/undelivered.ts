// Whether changes to its sources call for a delivery. They do if some pod that is staying, or the next one, lacks them.
import { referencesBehind } from '../../../delivery/changes.ts';
import type { Cause } from '../../../delivery/record.ts';
import {
  type History,
  isRollback,
  isSettled,
  revertedSources,
  type WorkloadState,
} from '../../../delivery/workload-state/state.ts';
import { waitsForPerson } from '../../../kube/rollout.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import { type Timeline, versionsOf } from '../observe/evidence.ts';
import { livingPods, type Observed, type Pod } from '../observe/observed.ts';
import { actionFor, byMeansOf, isHot, type Mode } from '../policy/mode.ts';
import { isUnderWay } from './phases.ts';
import { keepNewest, lastChangedAt, type SourceChange } from './source-changes.ts';
import { targetOf } from './targets.ts';

/** Changes as a delivery records them. */
export interface Changes {
  causes: Cause[];
  consumed: Consumed[];
  changedAt: number;
  history: History;
  /** The sources among them of which a kubelet may keep the old content. */
  immutable: string[];
}

/** Changes that pods lack and that nothing is bringing them. */
export interface Undelivered extends Changes {
  action: Mode['action'];
  /** Why that is not the action asked for, or what else there is to say of it. */
  why?: string | undefined;
}

export type Finding =
  /** No pod lacks anything, and no content is new. */
  | { is: 'nothing' }
  /** The pods have the change already, or will get it from a rollout that someone else began. */
  | { is: 'arriving'; changes: Changes }
  /** We had delivered this, and someone undid it while we were down. */
  | { is: 'undone'; changes: Changes }
  | { is: 'undelivered'; changes: Undelivered };

/**
 * An ordinary change is taken to be undelivered while it waits, and pods are listed only when it is about to begin.
 * Where the pods may well hold the right content already, they are asked for at once.
 */
export function findUndelivered(state: WorkloadState, all: readonly SourceChange[], observed: Observed): Finding {
  const { policy, recordOverwrittenAt, rollout } = observed;
  // A source that has changed back to a version which was taken back stays taken back.
  const changes = all.filter(({ reverted, consumed }) => !reverted || !state.verdicts?.[consumed.name]?.revertedBy);
  const differing = changes.filter(({ reverted }) => !reverted);
  const deliver = (lacked: readonly SourceChange[]): Finding =>
    lacked.length > 0
      ? { is: 'undelivered', changes: byMeansOf(rollout, chooseAction(lacked, state, observed)) }
      : { is: 'nothing' };
  if (changes.length === 0 || policy.mode.action === 'rerun' || (state.pending?.requested && differing.length > 0))
    return deliver(differing);

  const predatesRewrite = ({ consumed }: SourceChange): boolean =>
    (consumed.state?.writtenAt ?? 0) <= (recordOverwrittenAt ?? -1);
  // An eviction leaves the template alone, so there is nothing of it to undo.
  if (policy.mode.action !== 'evict' && differing.length > 0 && differing.every(predatesRewrite))
    return { is: 'undone', changes: summarize(differing, state) };

  const templateChanged = hasTemplateChanged(state, observed);
  const isOrdinary = !templateChanged && !observed.pins && !observed.classes && policy.mode.action !== 'notify';
  if (!observed.pods && isOrdinary && changes.every(isSingleNewVersion)) return deliver(changes);

  const living = livingPods(observed);
  // With no pod to go by, a delivery is the safe choice. For `notify` that is so only if pods are yet to come.
  if (living.length === 0 && !templateChanged && (policy.mode.action !== 'notify' || rollout.replicas > 0))
    return deliver(differing);

  const isTieDecided = templateChanged && sawSourcesFirst(changes, observed);
  const mayHoldOther = (pod: Pod, { consumed }: SourceChange, timeline: Timeline): boolean =>
    versionsOf(pod, consumed, timeline, observed, isTieDecided && pod.current ? 'after-if-tied' : 'unknown').some(
      (digest) => digest !== timeline.at(-1)?.digest,
    );
  // For a source that has changed back, only the versions in between count. The last delivery sees to earlier ones.
  const isLackedBy = (pods: readonly Pod[], change: SourceChange): boolean =>
    pods.some((pod) => mayHoldOther(pod, change, change.reverted ? change.sinceRecorded : change.versions));
  // Whatever the present pods hold, the next ones will read their revision's copy.
  const isMissingFromTarget = ({ consumed, versions }: SourceChange): boolean =>
    (targetOf(state, consumed.name, observed) ?? versions.at(-1))?.digest !== versions.at(-1)?.digest;
  const withKeysThatPodsLack = (change: SourceChange): SourceChange => {
    const [, first, ...later] = change.sinceRecorded;
    const last = later.at(-1);
    const interim = first && last && [{ ...last, since: 0 }, { digest: '', since: first.since }, last];
    return interim && living.some((pod) => mayHoldOther(pod, change, interim))
      ? { ...change, keys: change.keysEver }
      : change;
  };

  const staying = isReplacingOldPods(state, templateChanged, observed)
    ? living.filter(({ current }) => current)
    : living;
  const lacked = changes.filter((change) => isLackedBy(living, change) || isMissingFromTarget(change));
  if (changes.some((change) => isLackedBy(staying, change) || isMissingFromTarget(change)))
    return deliver(lacked.map(withKeysThatPodsLack));
  const arriving = changes.filter((change) => !change.reverted || lacked.includes(change));
  return arriving.length > 0 ? { is: 'arriving', changes: summarize(arriving, state) } : { is: 'nothing' };
}

export function hasTemplateChanged({ template, pending }: WorkloadState, observed: Observed): boolean {
  return template !== observed.template.digest || pending?.withTemplate === true;
}

function isSingleNewVersion({ sinceRecorded, versions }: SourceChange): boolean {
  return sinceRecorded.length === 2 && !versions.slice(0, -1).some(({ digest }) => digest === versions.at(-1)?.digest);
}

/** Whether the workload's controller is doing away with the pods of other templates, after an edit or an undo. */
function isReplacingOldPods(state: WorkloadState, templateChanged: boolean, observed: Observed): boolean {
  // A paused rollout leaves them behind. Another template would not reach them either, but the other actions do.
  if (waitsForPerson(observed.rollout.phase)) return templateChanged && observed.policy.mode.action === 'restart';
  const { delivery } = state;
  const wentBack = delivery?.phase === 'Undone' || revertedSources(state).length > 0;
  return templateChanged || (wentBack && livingPods(observed).some(({ current }) => current));
}

/** The one place where having seen an event matters: creation times are whole seconds, and usually tie. */
function sawSourcesFirst(changes: readonly SourceChange[], { template, noticed }: Observed): boolean {
  return changes.every(
    ({ consumed: { state } }) => (state?.seenAt ?? noticed?.lastAt ?? Infinity) <= (template.seenAt ?? -Infinity),
  );
}

function summarize(changes: readonly SourceChange[], { delivery }: WorkloadState): Changes {
  return {
    causes: changes.map(({ consumed, keys }) => ({ source: consumed.name, keys })),
    consumed: changes.map(({ consumed }) => consumed),
    changedAt: lastChangedAt(changes),
    history: Object.fromEntries(changes.map(({ consumed, versions }) => [consumed.name, keepNewest(versions)])),
    immutable: changes.flatMap(({ consumed: { name }, immutable }) =>
      immutable || delivery?.cachedOn?.[name] ? name : [],
    ),
  };
}

function chooseAction(lacked: readonly SourceChange[], state: WorkloadState, observed: Observed): Undelivered {
  const { policy, pins, pods = [] } = observed;
  const summary = summarize(lacked, state);
  const references = lacked.flatMap(referencesBehind);
  const changes = { ...summary, ...actionFor(policy.mode, references, summary.immutable.length > 0) };
  if (!isHot(changes.action)) return changes;

  const rewritable = new Set(pins?.copies.filter(({ isRewritable }) => isRewritable).map(({ name }) => name));
  const isFrozen = (pod: Pod, source: string): boolean => {
    const copy = pod.reads[source]?.copy;
    return copy !== undefined && !(pins?.sources[source] && rewritable.has(copy.name) && copy.hasEveryKey);
  };
  if (pods.some((pod) => changes.causes.some(({ source }) => isFrozen(pod, source))))
    return { ...changes, action: 'restart', why: 'its pods read a copy that a reload does not write to' };
  const { delivery } = state;
  const isLeftUnfinished = delivery && !isSettled(delivery) && !isUnderWay(delivery) && !isRollback(delivery);
  return isLeftUnfinished && !isHot(delivery.action)
    ? { ...changes, action: 'restart', why: 'some pods still lack an earlier change' }
    : changes;
}
