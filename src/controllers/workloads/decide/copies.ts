// The writes that make a workload's copies agree with its state. A copy lives while a pod, a revision or the record needs it.
import { isSettled, type WorkloadState } from '../../../delivery/workload-state/state.ts';
import { SECOND } from '../../../kube/clock.ts';
import {
  bindingId,
  boundCopies,
  copiesOfPod,
  type Copy,
  copyName,
  type PinnedSource,
  type Pins,
  revisionPrefix,
} from '../observe/copies.ts';
import { ask, type Observed } from '../observe/observed.ts';
import { isHot } from '../policy/mode.ts';
import type { Policy } from '../policy/policy.ts';
import { STALE_RECHECK } from './progress.ts';
import { isRecordedRevision, targetOf } from './targets.ts';

export type Pinned = Pick<PinnedSource, 'consumed' | 'keys'>;

export type CopyEffect =
  /** Fails unless the source still has the version that was decided on. */
  | { type: 'check-source'; pinned: Pinned }
  /** `from` names a copy. Without it the content is the source's own, which is checked likewise. */
  | { type: 'store-copy'; pinned: Pinned; name: string; from: string | undefined; isRewritable: boolean }
  | { type: 'bind-copy'; pinned: Pinned; name: string; binding: string; serial: number }
  /** A hot reload writes all the keys, and dates that. Ignored keys follow the source in any copy. */
  | { type: 'rewrite-copy'; pinned: Pinned; name: string; from: string | undefined; only?: readonly string[] }
  | { type: 'unbind-copy'; copy: Copy; labels: string[] }
  | { type: 'delete-copy'; copy: Copy };

/** Whether a reload can bring this source to a running pod, which takes a copy that may be rewritten. */
export function isReloaded({ mode }: Policy, { consumed }: Pinned): boolean {
  return isHot(mode.action) && consumed.references.some(({ live, declared }) => live && !declared);
}

interface Planned {
  state: WorkloadState;
  effects: CopyEffect[];
  requeueAfterMs: number;
  /** Copies are being deleted to make room under a quota, and all else waits for that. */
  makesRoom?: true;
}

export function planCopies(given: WorkloadState, before: WorkloadState, observed: Observed): Planned {
  const { pins, copyRefusal, refusal } = observed;
  const state = withoutUnused(given, observed);
  if (!pins || refusal) return { state, effects: [], requeueAfterMs: Infinity };
  // Running pods see a rewritten copy at once, so that waits until the delivery that calls for it has been recorded.
  const hasBegun = state.delivery?.id !== before.delivery?.id;
  const ofIgnoredKeys = pins.outdated.map(({ name, consumed, ignoredKeys: only }): CopyEffect => {
    return { type: 'rewrite-copy', pinned: { consumed, keys: undefined }, name, from: undefined, only };
  });
  const effects = [
    ...ofIgnoredKeys,
    ...Object.values(pins.sources).flatMap((pinned) => planSource(state, pinned, pins, observed)),
  ].filter(({ type }) => !hasBegun || type !== 'rewrite-copy');
  if (!copyRefusal) {
    const isAtRest = isSettled(state.delivery) && state.rolledOut?.template === state.template;
    const hasJustSettled = isAtRest && (!isSettled(before.delivery) || state.rolledOut !== before.rolledOut);
    const cleanUp = hasJustSettled && effects.length === 0 ? collectGarbage(state, pins, observed) : [];
    return { state, effects: [...effects, ...cleanUp], requeueAfterMs: Infinity };
  }

  const needed = effects.flatMap((effect) => (effect.type === 'store-copy' ? effect.pinned.consumed.source.kind : []));
  const unused = copyRefusal === 'quota' ? unusedCopies(before, state, pins, observed) : [];
  const spare = unused.filter(({ kind }) => kind === needed[0]).slice(0, needed.length);
  // A quota takes a moment to count what has been deleted.
  if (spare.length > 0)
    return {
      state,
      effects: spare.map((copy) => ({ type: 'delete-copy', copy })),
      requeueAfterMs: 2 * SECOND,
      makesRoom: true,
    };
  return { ...withoutNewCopies(state, effects, pins, observed), requeueAfterMs: STALE_RECHECK };
}

function planSource(state: WorkloadState, pinned: PinnedSource, pins: Pins, observed: Observed): CopyEffect[] {
  const { consumed, newest, bound, versions } = pinned;
  const { key, uid, policy, template } = observed;
  const target = targetOf(state, consumed.name, observed);
  if (!target) return [];
  const effects: CopyEffect[] = [];
  const isStored = (name: string): boolean => pins.copies.some((copy) => copy.name === name);
  const from = isStored(target.name) ? target.name : undefined;
  const revision = isRecordedRevision(state, template) ? pins.revision : undefined;
  const isHotMode = isReloaded(policy, pinned);

  // A cache lags behind Helm, so even a version that is stored already is checked before a new revision gets it.
  if (from && target === newest && revision && !bound) effects.push({ type: 'check-source', pinned });
  const { good, candidate } = state.verdicts?.[consumed.name] ?? {};
  const shared = copyName(key, uid, pinned, target.digest);
  const isNeeded = (!from && !isHotMode) || good?.copy === shared || candidate?.copy === shared;
  if (isNeeded && !isStored(shared))
    effects.push({ type: 'store-copy', pinned, name: shared, from, isRewritable: false });
  if (!revision) return effects;

  const binding = bindingId(revision, consumed.name);
  const serial = (bound?.serial ?? -1) + 1;
  const hasTarget = versions.get(bound?.name ?? '')?.digest === target.digest;
  if (!isHotMode)
    return hasTarget ? effects : [...effects, { type: 'bind-copy', pinned, name: target.name, binding, serial }];

  // Under a hot mode each revision reads a copy of its own, which reloads write to.
  const own = bound?.isRewritable ? bound.name : copyName(key, uid, pinned, revision);
  const outdated = new Set(isStored(own) && (own !== bound?.name || !hasTarget) ? [own] : []);
  if (state.delivery && !isSettled(state.delivery) && isHot(state.delivery.action)) {
    const rewritable = pins.copies.filter(({ isRewritable }) => isRewritable).map(({ name }) => name);
    for (const { copy } of (observed.pods ?? []).flatMap(({ reads }) => reads[consumed.name] ?? []))
      if (copy?.hasEveryKey && copy.digest !== target.digest && rewritable.includes(copy.name)) outdated.add(copy.name);
  }
  for (const name of outdated) effects.push({ type: 'rewrite-copy', pinned, name, from });
  if (!isStored(own)) effects.push({ type: 'store-copy', pinned, name: own, from, isRewritable: true });
  return own === bound?.name ? effects : [...effects, { type: 'bind-copy', pinned, name: own, binding, serial }];
}

/** With no room for a copy, new pods read the source itself, which is what they would do without knockon. */
function withoutNewCopies(
  state: WorkloadState,
  planned: readonly CopyEffect[],
  pins: Pins,
  observed: Observed,
): Pick<Planned, 'state' | 'effects'> {
  const unstored = new Set(planned.flatMap((effect) => (effect.type === 'store-copy' ? effect.name : [])));
  const effects = planned.flatMap((effect): CopyEffect[] => {
    if (effect.type !== 'bind-copy' || !unstored.has(effect.name)) return effect.type === 'store-copy' ? [] : [effect];
    return pins.copies.flatMap((copy) => unbind(copy, ({ id }) => id === effect.binding));
  });
  const isRewritten = (source: string): boolean => {
    const pinned = pins.sources[source];
    return pinned?.bound?.isRewritable === true && isReloaded(observed.policy, pinned);
  };
  const targets = Object.entries(state.targets ?? {}).filter(
    ([source, name]) => !unstored.has(name) || isRewritten(source),
  );
  const verdicts = Object.entries(state.verdicts ?? {}).map(([source, { good, candidate, ...verdict }]) => {
    const ifStored = (working: typeof good): typeof good => (unstored.has(working?.copy ?? '') ? undefined : working);
    return [source, { ...verdict, good: ifStored(good), candidate: ifStored(candidate) }] as const;
  });
  const next = { ...state, targets: Object.fromEntries(targets), verdicts: Object.fromEntries(verdicts) };
  return { state: withoutUnused(next, observed), effects };
}

/** Deletes the copies that nothing needs, and takes from the others the labels of revisions that have gone. */
function collectGarbage(state: WorkloadState, pins: Pins, observed: Observed): CopyEffect[] {
  const present = revisionPrefix(pins.revision ?? '');
  if (pins.copies.every(({ bindings }) => bindings.length === 1 && bindings[0]?.id.startsWith(present))) return [];
  const prefixes = [present, ...ask(observed, 'revisions').map(revisionPrefix)];
  const bound = boundCopies(pins.copies);
  const unused = new Set(unusedCopies(state, state, pins, observed));
  return pins.copies.flatMap((copy): CopyEffect[] => {
    const isOver = ({ id }: Copy['bindings'][number]): boolean =>
      bound.get(id)?.uid !== copy.uid || !prefixes.some((prefix) => id.startsWith(prefix));
    return unused.has(copy) && copy.bindings.every(isOver) ? [{ type: 'delete-copy', copy }] : unbind(copy, isOver);
  });
}

/** Those that no pod reads, that the record does not name, and that the present revision is not bound to. Oldest first. */
function unusedCopies(before: WorkloadState, after: WorkloadState, pins: Pins, observed: Observed): Copy[] {
  const named = [before, after].flatMap(({ targets = {}, verdicts = {}, delivery }) => [
    ...Object.values(delivery?.copies ?? {}).map(({ from }) => (observed.copyRefusal ? undefined : from)),
    ...Object.values(observed.copyRefusal ? {} : (delivery?.goodBefore ?? {})).map(({ copy }) => copy),
    ...Object.values(targets),
    ...Object.values(verdicts).flatMap(({ good, candidate }) => [good?.copy, candidate?.copy]),
  ]);
  const pods = ask(observed, 'pods');
  const read = pods.flatMap(({ metadata }) => [...copiesOfPod(metadata).values()]);
  const used = new Set([...named, ...read, ...Object.values(pins.sources).map(({ bound }) => bound?.name)]);
  return pins.copies.filter(({ name }) => !used.has(name)).sort((a, b) => a.createdAt - b.createdAt);
}

function unbind(copy: Copy, test: (binding: Copy['bindings'][number]) => boolean): CopyEffect[] {
  const labels = copy.bindings.filter(test).map(({ label }) => label);
  return labels.length > 0 ? [{ type: 'unbind-copy', copy, labels }] : [];
}

/** Keeps the record to the sources that the workload still has, and to the parts that say something. */
function withoutUnused(state: WorkloadState, { consumption, pins }: Observed): WorkloadState {
  if (!state.verdicts && !state.targets && !state.history) return state;
  const used = new Set(consumption.map(({ name }) => name));
  const keep = <T>(entries: [string, T][]): Record<string, T> | undefined => {
    const kept = entries.filter(([source]) => used.has(source));
    return kept.length > 0 ? Object.fromEntries(kept) : undefined;
  };
  const verdicts = Object.entries(state.verdicts ?? {})
    .map(([source, verdict]): [string, typeof verdict] => [
      source,
      pins ? verdict : { ...verdict, good: undefined, candidate: undefined },
    ])
    .filter(([, verdict]) => Object.values(verdict).some(Boolean));
  const [targets, history] = [keep(Object.entries(state.targets ?? {})), keep(Object.entries(state.history ?? {}))];
  return { ...state, verdicts: keep(verdicts), targets, history };
}
