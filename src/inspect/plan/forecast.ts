import type { Effect, OtherInput } from '../../controllers/controller.ts';
import { causesOf, type Change, compare, referencesBehind } from '../../delivery/changes.ts';
import type { Cause } from '../../delivery/record.ts';
import type { CustomObject } from '../../engine/custom-kind.ts';
import { hasStatus } from '../../kube/errors.ts';
import { canonicalJson, sameJson } from '../../kube/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { nameSome } from '../../kube/wording.ts';
import { type Consumed, describeMissing, readConsumption } from '../../sources/consumption.ts';
import { sourceMetadata } from '../../sources/metadata.ts';
import { type Reference, sourceName } from '../../sources/reference.ts';
import { type Dependent, type DependentId, dependentsIn, displayName, idOf, isOurs } from '../dependents.ts';
import type { BeforeAndAfter, ClusterState } from './before-and-after.ts';
import { fieldsThatRoll } from './changed-fields.ts';
import { type Followed, NOTHING_FOLLOWED } from './comparable.ts';
import { replacedSources } from './generated-names.ts';
import { findMistakes } from './mistakes.ts';
import type { Finding } from './objects.ts';
import { whatOtherToolMayDo } from './other-tools.ts';
import {
  type Prediction,
  producersOwnRestarts,
  restsOnUnstableFields,
  unconfirmedKeys,
  withProducers,
} from './prediction.ts';
import { withStages } from './stages.ts';
import { identityOf } from './stored-form.ts';
import { findUnknowns } from './unknowns.ts';

export interface Forecast {
  /** What knockon would do. */
  deliveries: Prediction[];
  /** What changes without knockon: a pod template, the spec of one of our kinds, or by a producer's own restart. */
  rollouts: Prediction[];
  /** What uses content that changes, and would not get it. */
  undelivered: Prediction[];
  /** What would lack a source or key that it cannot do without, or would be uninstalled. */
  breaks: Finding[];
  /** Annotations that are invalid or do nothing. */
  invalid: Finding[];
  /** Changes whose effect cannot be told. */
  unknown: Finding[];
  /** Changed files that these manifests do not use, such as documentation, or another cluster's. */
  unread: string[];
  notes: string[];
}

export async function forecast(comparison: BeforeAndAfter, followed = NOTHING_FOLLOWED): Promise<Forecast> {
  const { kinds, before, after, touched, index, produced } = comparison;
  const result: Forecast = {
    deliveries: [],
    rollouts: [],
    undelivered: [],
    breaks: [...comparison.products.breaks],
    invalid: findMistakes(comparison),
    unknown: [],
    unread: [],
    notes: [...comparison.notes],
  };
  const used = new Set([...index.values()].flatMap(({ sources }) => sources));
  const touchedKinds = new Set([...touched].map((identity) => identity.split(' ')[0]));
  const unread: string[] = [];
  for (const dependent of dependentsIn(after.view, kinds)) {
    const { kind, object } = dependent;
    // Only a dependent that the manifests leave as it is can be in the index.
    const entry = index.get(object);
    const isTouched = !entry || [entry.sources, entry.read].some((all) => all.some((each) => touched.has(each)));
    if (!isTouched && !kind.otherInputs && !entry.listed.some((each) => touchedKinds.has(each))) continue;

    const earlier = before.view.get(kind.watch, object.metadata);
    const [had, has] = [earlier ? kind.references(earlier, before.view) : [], kind.references(object, after.view)];
    const sources = [...had, ...has].map(({ source }) => identityOf(source, source));
    for (const identity of sources) used.add(identity);
    const others = earlier ? changedOtherInputs(dependent, earlier, comparison) : [];
    if (!isTouched && others.length === 0 && !sources.some((each) => touched.has(each)) && sameJson(had, has)) continue;
    try {
      await addForecast(result, dependent, { earlier, had, has, others }, comparison);
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      unread.push(displayName(idOf(dependent)));
      result.unknown.push({ ...idOf(dependent), message: 'you may not read all its sources' });
    }
  }
  if (unread.length > 0) result.notes.push(`left out, since you may not read all their sources: ${unread.join(', ')}`);

  for (const prediction of [...result.deliveries, ...result.rollouts, ...result.undelivered])
    if (restsOnUnstableFields(prediction, comparison.unstable)) prediction.uncertain = true;

  addRemovals(result, comparison);
  result.breaks.push(...deployersLeftWithout(followed, comparison));
  for (const restart of producersOwnRestarts(comparison)) {
    const isOther = (each: Prediction): boolean => identityOf(each, each) !== identityOf(restart, restart);
    result.undelivered = result.undelivered.filter(isOther);
    if (result.rollouts.every(isOther)) result.rollouts.push(restart);
  }
  for (const [identity, { frozenBy, producer }] of produced)
    if (frozenBy) result.notes.push(`the edit to ${producer} does not reach ${identity}, since ${frozenBy}`);
  const { unknown, notes } = await findUnknowns(comparison, used, followed);
  return {
    ...result,
    deliveries: withStages(result.deliveries),
    unknown: [...result.unknown, ...unknown],
    notes: [...result.notes, ...notes],
  };
}

/** Flux stops at a source of variables or values that is gone. */
function deployersLeftWithout({ required }: Followed, { before, after }: BeforeAndAfter): Finding[] {
  return required.flatMap(({ deployer, source }) => {
    const [was, is] = [before, after].map(({ view }) => view.get(sourceMetadata[source.kind], source));
    return was && !is ? { ...deployer, message: `${sourceName(source, source.namespace)} does not exist` } : [];
  });
}

function addRemovals(result: Forecast, { kinds, before, after }: BeforeAndAfter): void {
  const installers = kinds.filter((kind) => kind.enabled && kind.removal !== undefined);
  for (const dependent of dependentsIn(before.view, installers)) {
    const { kind, object } = dependent;
    const later = after.view.get(kind.watch, object.metadata);
    const removal = kind.removal?.({ object, view: before.view }, { object: later, view: after.view });
    if (removal)
      result[removal.uncertain ? 'unknown' : 'breaks'].push({ ...idOf(dependent), message: removal.message });
  }
}

/** What a dependent was, its references before and after, and its other inputs that differ. */
interface Inputs {
  earlier: KubeObject | undefined;
  had: Reference[];
  has: Reference[];
  others: OtherInput[];
}

async function addForecast(
  result: Forecast,
  dependent: Dependent,
  { earlier, had, has, others }: Inputs,
  comparison: BeforeAndAfter,
): Promise<void> {
  const { kind, object } = dependent;
  const { before, after, produced } = comparison;
  const id = idOf(dependent);
  const consume = ({ sources, view }: ClusterState, references: Reference[]): Promise<Consumed[]> =>
    readConsumption(sources, view, references, id.namespace);
  const [was, is] = [await consume(before, had), await consume(after, has)];
  const message = wouldBreak(was, is);
  if (message) result.breaks.push({ ...id, message });
  result.unknown.push(...unconfirmedKeys(has, produced).map((message) => ({ ...id, message })));
  for (const message of newOutsideReferences(had, has, id.namespace, comparison))
    result.unknown.push({ ...id, message });
  if (!earlier) return;
  const { state, reason } = kind.dependentStatus?.(earlier, before.view) ?? {};
  if (state === 'Waiting' || state === 'Blocked')
    result.notes.push(`${displayName(id)} is ${state} (${reason}), and may also get a delivery that is not shown here`);

  const { key } = after.sources;
  const { changes } = compare(key, compare(key, {}, was).delivered, is);
  const predicted = kind.predict
    ? await kind.predict({ ...before, object: earlier }, { ...after, object })
    : predictFromReferences(dependent, earlier, [was, is], changes, comparison);
  const add = (list: Prediction[], effect: Effect & Pick<Prediction, 'fields'>, causes: Cause[]): void =>
    void list.push(withProducers({ ...id, ...effect, causes }, produced));
  const [other] = others.filter(({ effect }) => effect.action !== 'none');
  const beforeBreak = message && predicted.action === 'none' && deliveryBeforeBreak(dependent, is, changes, comparison);
  if (other && predicted.action === 'none')
    add(
      result.deliveries,
      other.effect,
      [...new Set(others.map(({ name }) => name))].map((source) => ({ source })),
    );
  else if (predicted.action === 'rollout') {
    const versions = comparison.versionsOf(identityOf(id, id));
    const fields = fieldsThatRoll(versions.was, versions.is);
    add(result.rollouts, { ...predicted, fields }, [
      ...predicted.causes,
      ...(await replacedSources(was, is, comparison)),
    ]);
  } else if (isDelivery(predicted)) add(result.deliveries, predicted, predicted.causes);
  else if (beforeBreak) add(result.deliveries, beforeBreak, causesOf(changes));
  else if (changes.length > 0 && kind.dependentStatus && !isOurs(kind) && !readsAnewAtEachRun(id)) {
    const sources = changes.map(({ consumed }) => consumed.source);
    const otherTool = whatOtherToolMayDo(id, sources, comparison);
    const changed = nameSome(changes.map(({ consumed }) => consumed.name));
    if (otherTool) result.unknown.push({ ...id, message: `knockon would not deliver ${changed}, but ${otherTool}` });
    else add(result.undelivered, predicted, causesOf(changes));
  }
}

/** A mistyped name looks just like a source that something else makes. Kubernetes itself makes `kube-root-ca.crt`. */
function newOutsideReferences(
  had: readonly Reference[],
  has: readonly Reference[],
  namespace: string | undefined,
  { outsideSources }: BeforeAndAfter,
): string[] {
  const before = new Set(had.map(({ source }) => identityOf(source, source)));
  const added = new Map(has.map(({ source }) => [identityOf(source, source), source]));
  return [...added]
    .filter(
      ([identity, { name }]) => outsideSources.has(identity) && !before.has(identity) && name !== 'kube-root-ca.crt',
    )
    .map(
      ([, source]) =>
        `it now refers to ${sourceName(source, namespace)}, which is not among the manifests; check the name, and that something else makes it`,
    );
}

function readsAnewAtEachRun({ kind }: DependentId): boolean {
  return kind === 'CronJob';
}

function isDelivery({ action }: Effect): boolean {
  return action !== 'none' && action !== 'notify';
}

/**
 * knockon delivers nothing while something required is missing. But producers write their Secrets in their own time,
 * so a change to one source can be delivered before another loses its key.
 */
function deliveryBeforeBreak(
  { kind, object }: Dependent,
  is: readonly Consumed[],
  changes: readonly Change[],
  { after, produced }: BeforeAndAfter,
): (Effect & Pick<Prediction, 'uncertain'>) | undefined {
  const involved = [...is.filter(({ missing }) => missing), ...changes.map(({ consumed }) => consumed)];
  if (changes.length === 0 || !involved.some(({ source }) => produced.has(identityOf(source, source))))
    return undefined;
  const effect = kind.effect(object, changes.flatMap(referencesBehind), after.view);
  const why = 'either before it breaks, or after the break is fixed';
  return isDelivery(effect) ? { action: effect.action, why, uncertain: true } : undefined;
}

/** Those that differ, have come or have gone. Where the kind tells of removals, one that has gone is left to that. */
function changedOtherInputs(
  { kind, object }: Dependent,
  earlier: KubeObject,
  { before, after }: BeforeAndAfter,
): OtherInput[] {
  const [was, is] = [kind.otherInputs?.(earlier, before.view) ?? [], kind.otherInputs?.(object, after.view) ?? []];
  const textOf = ({ name, value }: OtherInput): string => canonicalJson([name, value]);
  const [had, has] = [new Set(was.map(textOf)), new Set(is.map(textOf))];
  const gone = kind.removal ? [] : was.filter((each) => !has.has(textOf(each)));
  return [...is.filter((each) => !had.has(textOf(each))), ...gone];
}

/** What would be missing that is not missing already. */
function wouldBreak(was: readonly Consumed[], is: readonly Consumed[]): string | undefined {
  const already = new Set(was.map((consumed) => describeMissing([consumed])));
  return describeMissing(is.filter((consumed) => !already.has(describeMissing([consumed]))));
}

/** For dependents with no pods of their own, a source that comes or goes is a change like any other. */
function predictFromReferences(
  { kind, object }: Dependent,
  earlier: KubeObject,
  [was, is]: [Consumed[], Consumed[]],
  changes: readonly Change[],
  { before, after }: BeforeAndAfter,
): Effect & { causes: Cause[] } {
  const onlyIn = (these: Consumed[], those: Consumed[]): Consumed[] => {
    const present = new Set(those.filter(({ state }) => state).map(({ source }) => sourceName(source)));
    return these.filter(
      ({ state, source }) =>
        state &&
        !present.has(sourceName(source)) &&
        !changes.some(({ consumed }) => sourceName(consumed.source) === sourceName(source)),
    );
  };
  const [come, gone] = [onlyIn(is, was), onlyIn(was, is)];
  const causes = [...causesOf(changes), ...[...come, ...gone].map(({ name }) => ({ source: name }))];
  const effects = [
    {
      references: [...changes.flatMap(referencesBehind), ...come.flatMap(({ references }) => references)],
      object,
      view: after.view,
    },
    { references: gone.flatMap(({ references }) => references), object: earlier, view: before.view },
  ].flatMap(({ references, object, view }) =>
    references.length > 0 && !wouldBreak(was, is) ? kind.effect(object, references, view) : [],
  );
  const effect = effects.find(({ action }) => action !== 'none');
  if (effect) return { ...effect, causes };
  const withDefaults = (each: CustomObject): unknown => kind.custom?.parseSpec(each).spec ?? each.spec;
  const specChanged = isOurs(kind) && !sameJson(withDefaults(earlier), withDefaults(object));
  return specChanged ? { action: 'rollout', why: 'its spec changes', causes } : { action: 'none', causes };
}
