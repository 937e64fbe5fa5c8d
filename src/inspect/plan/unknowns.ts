// The changes whose effect cannot be told. Each is reported, so that an empty plan always means that nothing happens.
import { hasStatus } from '../../kube/errors.ts';
import { isJsonObject, sameJson } from '../../kube/json.ts';
import type { Manifest } from '../../kube/objects.ts';
import { nameSome } from '../../kube/wording.ts';
import { type SourceId, sourceName } from '../../sources/reference.ts';
import { producerKindOf } from '../producers/registry.ts';
import type { BeforeAndAfter, ClusterState } from './before-and-after.ts';
import type { Followed } from './comparable.ts';
import { withoutHash } from './generated-names.ts';
import { findMentions, type Mention, mentions } from './mentions.ts';
import { type Edit, type Finding, finding, groupKindOf, isCustom, isOfKind, isSource, keyOfObject } from './objects.ts';
import { identityOf } from './stored-form.ts';

/** The kinds that stand for manifests which are rendered in the cluster, or for the place that those come from. */
const RENDERED_ELSEWHERE =
  /^(Application(Set)?\.argoproj\.io|\w+\.(helm|kustomize|source)\.toolkit\.fluxcd\.io|HelmChart(Config)?\.helm\.cattle\.io)$/;

/** `used` has the identities of the sources that a dependent refers to, before or after. */
export async function findUnknowns(
  comparison: BeforeAndAfter,
  used: ReadonlySet<string>,
  followed: Followed,
): Promise<{ unknown: Finding[]; notes: string[] }> {
  const unknown = [...comparison.unknown];
  const passedOver: string[] = [];
  for (const edit of comparison.edits) {
    const { object } = edit;
    if (followed.objects.has(keyOfObject(object))) continue;
    const message = whyNotJudged(edit, comparison, followed);
    if (message) unknown.push(finding(object, message));
    else if (!producerKindOf(object) && !comparison.products.inputs.has(keyOfObject(object)))
      passedOver.push(`${object.kind.toLowerCase()}/${object.metadata.name}`);
  }
  unknown.push(...(await changedSourcesNotFollowed(comparison, used, followed)));
  const notes =
    passedOver.length > 0 ? [`not planned, since they are not sources or dependents: ${nameSome(passedOver)}`] : [];
  return { unknown, notes };
}

function whyNotJudged(
  { was, is, object }: Edit,
  { products }: BeforeAndAfter,
  { failures }: Followed,
): string | undefined {
  const unreadable = products.unreadable.get(keyOfObject(object));
  if (unreadable) return `its ${unreadable} is missing or malformed, so what it makes is not known`;
  const isFollowed = producerKindOf(object) ?? products.inputs.has(keyOfObject(object));
  if (isFollowed || (was && is && sameJson(was.spec, is.spec))) return undefined;
  const change = was && is ? 'it changes' : is ? 'it is new' : 'it is removed';
  if (RENDERED_ELSEWHERE.test(groupKindOf(object)))
    return `${change}, and ${failures.get(keyOfObject(object)) ?? 'what it deploys is rendered elsewhere; plan the rendered manifests'}`;
  if (!isCustom(object)) return undefined;
  if (/Secret|^OnePasswordItem$|^Bundle$/.test(object.kind))
    return `${change}, and may write a source in a way that plan does not know`;
  return hasContainers(object.spec) ? `${change}, and runs pods in a way that plan does not know` : undefined;
}

function hasContainers(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(hasContainers);
  return isJsonObject(value) && (Array.isArray(value.containers) || Object.values(value).some(hasContainers));
}

async function changedSourcesNotFollowed(
  comparison: BeforeAndAfter,
  used: ReadonlySet<string>,
  followed: Followed,
): Promise<Finding[]> {
  const { touchedSources, produced, products } = comparison;
  const mentioned = mentionsByName(comparison);
  const added = new Set(comparison.edits.filter(({ was }) => !was).map(({ object }) => keyOfObject(object)));
  const newGenerated = new Set(
    [...touchedSources.keys()].flatMap(
      (identity) => (comparison.manifests.has(identity) && withoutHash(identity)) || [],
    ),
  );
  const unknown: Finding[] = [];
  for (const [identity, source] of touchedSources) {
    // kustomize leaves a generated name as it was written in fields that it does not know.
    const namers = [source.name, withoutHash(source.name) ?? '']
      .flatMap((name) => mentioned.get(name) ?? [])
      .filter(({ mention }) => mentions(mention, source))
      // A deployer that was rendered has shown what it does with a source, unless it needed values that are hidden.
      .filter(
        ({ object, mention }) =>
          !followed.rendered.has(keyOfObject(object)) ||
          (/^spec\.(valuesFrom|postBuild)/.test(mention.path) && !followed.objects.has(identity)),
      );
    const isUsed = used.has(identity) || followed.objects.has(identity) || products.inputs.has(identity);
    if (isUsed && namers.length === 0) continue;
    const change = await describeChange(source, comparison);
    if (!change || (change === 'is removed' && newGenerated.has(withoutHash(identity) ?? ''))) continue;
    const name = sourceName(source, source.namespace);
    // An object that comes with its source has no earlier content to keep.
    const affected = namers.filter(({ object }) => change !== 'is new' || !added.has(keyOfObject(object)));
    for (const [object, { path }] of new Map(affected.map(({ object, mention }) => [object, mention])))
      unknown.push(finding(object, `its ${path} names ${name}, which ${change}; plan cannot tell what it does then`));
    if (isUsed || namers.length > 0) continue;
    const by = produced.get(identity)?.producer;
    const message = `it ${change}${by ? ` (${by})` : ''}, and no dependent that plan knows uses it; something else may`;
    unknown.push({ ...source, message });
  }
  return unknown;
}

/** The fields that may name a source, in the manifests whose references no controller of knockon knows. */
function mentionsByName({ manifests, kinds }: BeforeAndAfter): Map<string, { object: Manifest; mention: Mention }[]> {
  const isDependent = (object: Manifest): boolean => kinds.some(({ watch }) => isOfKind(object, watch.resource));
  const byName = new Map<string, { object: Manifest; mention: Mention }[]>();
  for (const object of manifests.values()) {
    if (isSource(object) || isDependent(object) || object.kind === 'CustomResourceDefinition') continue;
    // What a producer writes, or reads templates from, has been followed. A password or a login has not.
    const isFollowed = ({ path }: Mention): boolean =>
      producerKindOf(object) !== undefined && !/passwordSecretRef/.test(path);
    for (const mention of findMentions(object).filter((each) => !isFollowed(each)))
      byName.set(mention.name, [...(byName.get(mention.name) ?? []), { object, mention }]);
  }
  return byName;
}

/** Undefined if its content stays. */
async function describeChange(
  source: SourceId,
  { before, after, produced }: BeforeAndAfter,
): Promise<string | undefined> {
  const read = async ({ sources, view }: ClusterState): Promise<object | undefined> => {
    const state = await sources.state(view, source);
    return state && Object.fromEntries(state.digests);
  };
  try {
    const [was, is] = [await read(before), await read(after)];
    if (sameJson(was, is)) return undefined;
    if (!was || !is) return is ? 'is new' : 'is removed';
    const changes = [...(produced.get(identityOf(source, source))?.changes.values() ?? ['will'])];
    return changes.includes('will') ? 'changes' : 'may change';
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return 'may change (you may not read it)';
  }
}
