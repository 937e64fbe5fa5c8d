// Whether changes to its sources call for a delivery. They do if some pod that is staying lacks them.
import { referencesBehind } from '../../../delivery/changes.ts';
import type { Cause, History } from '../../../delivery/record.ts';
import { waitsForPerson } from '../../../kube/rollout.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import { actionFor, byMeansOf, isHot, type Mode } from '../policy/mode.ts';
import { keepNewest, mayBeStale, type PodTimes } from '../observe/evidence.ts';
import type { Observed, Question } from '../observe/observed.ts';
import { lastChangedAt, mergeCauses, type SourceChange } from './source-changes.ts';
import {
  type AdoptedState,
  type DeliveryState,
  deliveryStateOf,
  isUnderWay,
} from '../../../delivery/workload-state/states.ts';

/** Changes as a delivery records them. */
export interface Covered {
  causes: Cause[];
  consumed: Consumed[];
  changedAt: number;
  history: History;
  /** The sources among them of which a kubelet may keep the old content. */
  immutable: string[];
}

/** A change that pods lack and that nothing is bringing them. */
export interface Owed extends Covered {
  action: Mode['action'];
  /** Why that is not the action asked for. */
  why?: string | undefined;
}

export type Need =
  /** No pod lacks anything, and no content is new. */
  | { need: 'nothing' }
  /** The pods have the change already, or will get it from a rollout that someone else began. */
  | { need: 'watching'; covered: Covered }
  /** We had delivered this, and someone undid it while we were down. */
  | { need: 'taken-back'; covered: Covered }
  | { need: 'delivery'; owed: Owed };

/**
 * An ordinary change is taken to be owed while it waits, and pods are listed only when it is about to be delivered.
 * Where the pods may well hold the right content already, they are asked for at once.
 */
export function findNeed(state: AdoptedState, changes: readonly SourceChange[], observed: Observed): Need | Question {
  const { policy, rewrittenAt, pods } = observed;
  const earlier = deliveryStateOf(state);
  const differing = changes.filter(({ reverted }) => !reverted);
  const owe = (owed: readonly SourceChange[]): Need =>
    owed.length > 0
      ? { need: 'delivery', owed: byMeansOf(observed.rollout, owedFor(owed, earlier, observed)) }
      : { need: 'nothing' };
  if (changes.length === 0 || policy.mode.action === 'rerun') return owe(differing);

  const predatesRewrite = ({ consumed }: SourceChange): boolean =>
    (consumed.state?.writtenAt ?? 0) <= (rewrittenAt ?? -1);
  // An eviction leaves the template alone, so there is nothing of it to undo.
  if (policy.mode.action !== 'evict' && differing.length > 0 && differing.every(predatesRewrite))
    return { need: 'taken-back', covered: cover(differing, earlier) };

  const templateChanged = state.baseline.template !== observed.template.digest;
  if (!pods) {
    const isOrdinary =
      !templateChanged &&
      !observed.pins &&
      !observed.classes &&
      policy.mode.action !== 'notify' &&
      changes.every(isSingleNewContent);
    return isOrdinary ? owe(changes) : { ask: 'pods' };
  }

  // Whatever the present pods hold, the next ones will read their revision's copy.
  const isMissingFromCopy = ({ consumed, versions }: SourceChange): boolean => {
    const held = observed.pins?.present[consumed.name];
    return held !== undefined && held !== versions.at(-1)?.digest;
  };
  const living = pods.filter(({ terminating }) => !terminating);
  // With no pod to go by, a delivery is the safe choice. For `notify` that is so only if pods are yet to come.
  if (living.length === 0 && !templateChanged && (policy.mode.action !== 'notify' || observed.rollout.replicas > 0))
    return owe(differing);

  const tieIsFresh = templateChanged && sawSourcesFirst(state, changes, observed);
  const isLackedBy = (some: readonly PodTimes[], change: SourceChange, versions: SourceChange['versions']): boolean => {
    const live = change.consumed.references.some(({ live }) => live);
    const { clockSkew } = observed;
    return some.some(
      (pod) =>
        !observed.classes?.[change.consumed.name]?.startedWithIt(pod.metadata.uid) &&
        mayBeStale(pod, versions, {
          source: change.consumed.name,
          live,
          clockSkew,
          tieIsFresh: tieIsFresh && pod.current,
        }),
    );
  };
  // What a reverted source lacked before it changed is the last delivery's affair.
  const lackedBy = (some: readonly PodTimes[]): SourceChange[] =>
    changes.filter((change) => isLackedBy(some, change, change.reverted ? change.sinceBaseline : change.versions));
  const withKeysThatPodsLack = (change: SourceChange): SourceChange => {
    const mayHoldInterim = living.some((pod) => holdsInterimContent(pod, change, observed));
    return mayHoldInterim ? { ...change, keys: change.keysEver } : change;
  };

  const lacked = lackedBy(living).map(withKeysThatPodsLack);
  const staying = isReplacingOldPods(earlier, templateChanged, observed)
    ? living.filter(({ current }) => current)
    : living;
  const uncopied = differing.filter(
    (change) => isMissingFromCopy(change) && !lacked.some(({ consumed }) => consumed === change.consumed),
  );
  if (lackedBy(staying).length > 0 || differing.some(isMissingFromCopy)) return owe([...lacked, ...uncopied]);
  const covered = changes.filter(
    (change) => !change.reverted || lacked.some(({ consumed }) => consumed === change.consumed),
  );
  return covered.length > 0 ? { need: 'watching', covered: cover(covered, earlier) } : { need: 'nothing' };
}

function isSingleNewContent({ sinceBaseline, versions }: SourceChange): boolean {
  return sinceBaseline.length === 2 && !versions.slice(0, -1).some(({ digest }) => digest === versions.at(-1)?.digest);
}

/** Whether the pod may have read the source between its first change and its last. */
function holdsInterimContent(
  pod: PodTimes,
  { sinceBaseline, consumed }: SourceChange,
  { clockSkew }: Observed,
): boolean {
  const [first, last] = [sinceBaseline[1], sinceBaseline.at(-1)];
  if (!first || !last || first === last) return false;
  const versions = [{ digest: last.digest, since: 0 }, { digest: '', since: first.since }, last];
  return mayBeStale(pod, versions, {
    source: consumed.name,
    live: consumed.references.some(({ live }) => live),
    clockSkew,
  });
}

/** Whether the workload's controller is doing away with the pods of other templates, after an edit or an undo. */
function isReplacingOldPods(
  earlier: DeliveryState,
  templateChanged: boolean,
  { rollout, policy, pods = [] }: Observed,
): boolean {
  // A paused rollout leaves them behind. Another template would not reach them either, but the other actions do.
  if (waitsForPerson(rollout.phase)) return templateChanged && policy.mode.action === 'restart';
  return (
    templateChanged ||
    ((earlier.name === 'TakenBack' || earlier.name === 'RolledBack') && pods.some(({ current }) => current))
  );
}

/** The one place where having seen an event matters: creation times are whole seconds, and usually tie. */
function sawSourcesFirst({ noticed }: AdoptedState, changes: readonly SourceChange[], { template }: Observed): boolean {
  return changes.every(
    ({ consumed: { state } }) => (state?.seenAt ?? noticed?.lastAt ?? Infinity) <= (template.seenAt ?? -Infinity),
  );
}

/** A new delivery replaces the last, so it takes over what pods may still lack of that one. */
function cover(changes: readonly SourceChange[], earlier: DeliveryState): Covered {
  const { history, cachedOn = {} } = earlier.name === 'Current' ? {} : earlier.delivery;
  const versions = changes.map(({ consumed, versions }) => [consumed.name, keepNewest(versions)] as const);
  return {
    causes: changes.map(({ consumed, keys }) => ({ source: consumed.name, keys })),
    consumed: changes.map(({ consumed }) => consumed),
    changedAt: lastChangedAt(changes),
    history: { ...history, ...Object.fromEntries(versions) },
    immutable: changes.flatMap(({ consumed: { name }, immutable }) => (immutable || name in cachedOn ? name : [])),
  };
}

function owedFor(
  changes: readonly SourceChange[],
  earlier: DeliveryState,
  { policy, pins, pods = [] }: Observed,
): Owed {
  const covered = cover(changes, earlier);
  const owed = {
    ...covered,
    ...actionFor(policy.mode, changes.flatMap(referencesBehind), covered.immutable.length > 0),
  };
  const isLeftOnCopy = ({ name }: Consumed): boolean =>
    !pins?.sources.includes(name) && pods.some(({ copies }) => copies?.[name]);
  if (isHot(owed.action) && owed.consumed.some(isLeftOnCopy))
    return { ...owed, action: 'restart', why: 'its pods still read a copy from when it was pinned' };
  if (earlier.name === 'Current' || !isHot(owed.action)) return owed;
  if (isHot(earlier.delivery.action)) return { ...owed, causes: mergeCauses(owed.causes, earlier.delivery.causes) };
  return isUnderWay(earlier) ? owed : { ...owed, action: 'restart', why: 'some pods still lack an earlier change' };
}
