// What the pods of a template show once it has been rolled out. They are listed for this once, with no standing watch.
import { isSettled, type WorkloadState } from '../../../delivery/workload-state/state.ts';
import { countsKey, isClass, sameSource, sourceName } from '../../../sources/reference.ts';
import { copiesOfPod } from '../observe/copies.ts';
import { livingPods, type Observed, type Pod } from '../observe/observed.ts';
import { timeToReady } from './blame.ts';
import { missedBeforeAdoption } from './new-delivery.ts';

type RolledOut = NonNullable<WorkloadState['rolledOut']>;

/** More would make the record large, and no webhook adds so many. */
const MOST_INJECTED = 50;

export function learnFromRollout(state: WorkloadState, before: WorkloadState, observed: Observed): WorkloadState {
  const { template, rollout, generation = 0, run, refusal } = observed;
  const { delivery } = state;
  const hasJustFinished = delivery?.phase === 'Succeeded' && delivery.finishedAt !== before.delivery?.finishedAt;
  const isDue = state.rolledOut?.template !== template.digest || (hasJustFinished && observed.pods !== undefined);
  const isOver =
    rollout.observedGeneration >= generation && rollout.phase !== 'progressing' && rollout.phase !== 'failed';
  const hasPods = rollout.readyReplicas > 0 || observed.kind.described?.countsPods === false;
  if (!isDue || !isOver || !hasPods || run || refusal || !(isSettled(delivery) || delivery?.phase === 'Undone'))
    return state;
  const living = livingPods(observed);
  const pods = living.filter(({ current }) => current);
  if (rollout.phase !== 'done' && pods.length < living.length) return state;

  const newest = [...pods].sort((a, b) => a.createdAt - b.createdAt).at(-1);
  const isFirstLook = !state.rolledOut && !delivery;
  const rolledOut = {
    template: template.digest,
    spec: template.spec,
    readyIn: timeToReady(pods),
    // The pods of a described kind are made by an operator, whose own Secrets are not for us to follow.
    injected: newest && !observed.kind.described ? injectedInto(newest, observed) : undefined,
    olderPods: isFirstLook ? findOlderPods(pods, observed) : undefined,
  };
  const frozen = isFirstLook ? findFrozenSources(state, pods, observed) : undefined;
  return { ...(frozen ? missedBeforeAdoption(state, frozen, observed) : state), rolledOut };
}

/** The references that the pod has and its template has not. */
function injectedInto({ metadata, references }: Pod, { template, namespace }: Observed): RolledOut['injected'] {
  const copies = new Set(copiesOfPod(metadata).values());
  const injected = references.filter(({ source, keys }) => {
    const own = template.references.filter((each) => sameSource(each.source, source));
    const isInTemplate = keys
      ? keys.every((key) => own.some((each) => !each.keys || countsKey(each, key)))
      : own.some((each) => !each.keys);
    return !isInTemplate && !copies.has(source.name);
  });
  const kept = injected.slice(0, MOST_INJECTED).map(({ source, keys, optional, live, route, container }) => {
    return { source: sourceName(source, namespace), keys: keys && [...keys], optional, live, route, container };
  });
  return kept.length > 0 ? kept : undefined;
}

/** Times are only a hint: the write may have been to a key that the pods do not read. */
function findOlderPods(pods: readonly Pod[], { consumption }: Observed): RolledOut['olderPods'] {
  const written = consumption.flatMap(({ name, source, state: { writtenAt = 0 } = {}, selection }) => {
    const isOlder = pods.some(({ createdAt, reads }) => createdAt < writtenAt && !reads[name]?.copy);
    return isOlder && !isClass(source) && selection.keys?.length !== 0 ? { name, writtenAt } : [];
  });
  const writtenAt = Math.max(...written.map((each) => each.writtenAt));
  return written.length > 0 ? { sources: written.map(({ name }) => name), writtenAt } : undefined;
}

/** Pods outlive a workload that is deleted with `--cascade=orphan`, and a record, and go on reading their copies. */
function findFrozenSources(
  { sources, pending }: WorkloadState,
  pods: readonly Pod[],
  { serverNow }: Observed,
): Observed['missedChange'] {
  const isFrozen = (source: string): boolean =>
    pods.some(({ reads }) => (reads[source]?.copy ?? sources[source])?.digest !== sources[source]?.digest);
  const causes = Object.keys(sources)
    .filter(isFrozen)
    .map((source) => ({ source }));
  return causes.length > 0 && !pending ? { causes, changedAt: Math.floor(serverNow) } : undefined;
}
