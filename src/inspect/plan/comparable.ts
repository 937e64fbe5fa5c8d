// Leaves out of a comparison what could not be rendered on one of its sides, and says where that hides a change.
import { canonicalJson, sameJson } from '../../kube/json.ts';
import type { Manifest } from '../../kube/objects.ts';
import { groupOf } from '../../kube/resources.ts';
import { nameSome } from '../../kube/wording.ts';
import { type SourceId } from '../../sources/reference.ts';
import { type DependentId, displayName } from '../dependents.ts';
import { hasEncryptedIdentity } from '../producers/sops.ts';
import { type Finding, keyOfObject } from './objects.ts';
import { type FromFile, type ManifestSet, manifestsOf } from './read-manifests.ts';
import { essenceOf } from './render/deployers.ts';
import { lineageOf, type Origin } from './render/expand.ts';
import { digestOf } from './render/files.ts';
import { SOURCE_GROUP } from './render/flux-sources.ts';

export interface Comparable {
  was: FromFile[];
  is: FromFile[];
  unknown: Finding[];
  notes: string[];
  followed: Followed;
}

/** Each by `objectKey`. */
export interface Followed {
  /** The objects whose effect on the manifests is accounted for: deployers, and what those are made from. */
  objects: Set<string>;
  /** The deployers that were rendered, so that the sources which their values name need no guess. */
  rendered: Set<string>;
  /** The deployers that were not rendered, and are left to be compared with the live ones: why not. */
  failures: Map<string, string>;
  /** The sources that a deployer cannot do without, and whose values were not at hand. */
  required: { deployer: DependentId; source: SourceId }[];
}

export const NOTHING_FOLLOWED: Followed = {
  objects: new Set(),
  rendered: new Set(),
  failures: new Map(),
  required: [],
};

const ENCRYPTED = 'SOPS hides its kind or name; encrypt only data and stringData, with encrypted_regex';

/** With no `earlier` set, the comparison is with a cluster, and so whatever is not rendered may differ. */
export function comparable(now: ManifestSet, earlier?: ManifestSet): Comparable {
  const all = [...now.origins, ...(earlier?.origins ?? [])];
  const failed = new Map(all.toReversed().flatMap((each) => (each.failure ? [[each.id, each] as const] : [])));
  /** What an origin that failed on one side gives on the other would otherwise count as deleted, or as new. */
  const failureOver = (origin: Origin): string | undefined =>
    lineageOf(origin).findLast(({ id }) => failed.has(id))?.id;
  const usable = (set?: ManifestSet): Origin[] => set?.origins.filter((each) => !failureOver(each)) ?? [];
  const [was, is] = [usable(earlier), usable(now)];

  const unknown: Finding[] = [];
  const unchanged: string[] = [];
  const [had, has] = [earlier, now].map((set) => groupBy(set?.origins ?? [], failureOver));
  const failures: Followed['failures'] = new Map();
  for (const [id, { subject, object, rendering, failure = '' }] of failed) {
    if (!earlier && object && rendering.files.size === 0) {
      failures.set(id, failure);
      continue;
    }
    const outline = (origins: Origin[] | undefined, set?: ManifestSet): unknown =>
      origins?.map((each) =>
        each.failure ? inputsOf(each, set?.root) : each.manifests.map(({ manifest }) => manifest),
      );
    const [before, after] = [had?.get(id), has?.get(id)];
    if (!before && !after) continue;
    const change = !earlier ? '' : !before ? 'it is new, and ' : !after ? 'it is removed, and ' : 'it changes, and ';
    if (earlier && sameJson(outline(before, earlier), outline(after, now))) unchanged.push(nameOf(subject));
    else unknown.push({ ...(after?.[0]?.subject ?? subject), message: change + failure });
  }
  unknown.push(...brokenAssumptions(was, is), ...encryptedChanges(was, is));

  const used = all.flatMap(({ id, object, rendering }) =>
    object && !failures.has(id) ? [object, ...rendering.objects] : [],
  );
  const note = (text: string, names: readonly string[]): string[] =>
    names.length > 0 ? [`${text}: ${nameSome([...new Set(names)], 10)}`] : [];
  return {
    was: was.flatMap(manifestsOf),
    is: is.flatMap(manifestsOf),
    unknown,
    notes: [
      ...note('skipped, since they are not manifests', now.skipped),
      ...note('not rendered, and not changed', unchanged.sort()),
      ...note(
        'rendered without these, whose values are not among the manifests',
        is.flatMap(({ rendering }) => [...rendering.lacking]),
      ),
    ],
    followed: {
      objects: new Set([...used, ...fluxSourcesInFullView(all)].map(keyOfObject)),
      rendered: new Set([...was, ...is].map(({ id }) => id)),
      failures,
      required: now.origins.flatMap(({ subject, rendering }) =>
        rendering.required.map((source) => ({ deployer: subject, source })),
      ),
    },
  };
}

/** While every Kustomization is rendered, all the users of a source that they deploy are known, be there none. */
function fluxSourcesInFullView(all: readonly Origin[]): Manifest[] {
  const kustomizations = all.filter(({ subject }) => subject.kind === 'Kustomization');
  if (kustomizations.some(({ failure }) => failure)) return [];
  const deployed = kustomizations.flatMap(({ manifests }) => manifests.map(({ manifest }) => manifest));
  return deployed.filter(({ apiVersion }) => groupOf(apiVersion) === SOURCE_GROUP);
}

function inputsOf({ object, rendering, failure }: Origin, root = '/'): string {
  return digestOf(root, rendering.files, [failure, [object ?? [], rendering.objects].flat().map(essenceOf)]);
}

function brokenAssumptions(was: readonly Origin[], is: readonly Origin[]): Finding[] {
  const [had, has] = [groupBy(was, ({ id }) => id), groupBy(is, ({ id }) => id)];
  return [...has].flatMap(([id, origins]) => {
    const [before, after] = [had.get(id), origins].map((each) =>
      each?.flatMap(({ rendering }) => rendering.assumptions),
    );
    if (!before || !after || !origins[0]) return [];
    const [kept, made] = [before, after].map((each) => new Set(each.map(({ value }) => canonicalJson(value))));
    const broken = [...after, ...before].find(
      ({ value }) => !kept?.has(canonicalJson(value)) || !made?.has(canonicalJson(value)),
    );
    return broken ? { ...origins[0].subject, message: broken.message } : [];
  });
}

function encryptedChanges(was: readonly Origin[], is: readonly Origin[]): Finding[] {
  const hidden = ({ manifests }: Origin): string[] =>
    manifests.filter(({ manifest }) => hasEncryptedIdentity(manifest)).map(({ manifest }) => canonicalJson(manifest));
  const onlyIn = (these: readonly Origin[], those: readonly Origin[]): Origin[] => {
    const known = new Set(those.flatMap(hidden));
    return these.filter((origin) => hidden(origin).some((text) => !known.has(text)));
  };
  const changed = new Map([...onlyIn(was, is), ...onlyIn(is, was)].map(({ id, subject }) => [id, subject]));
  return [...changed.values()].map((subject) => ({ ...subject, message: ENCRYPTED }));
}

function groupBy(origins: readonly Origin[], keyOf: (origin: Origin) => string | undefined): Map<string, Origin[]> {
  const groups = new Map<string, Origin[]>();
  for (const origin of origins) {
    const key = keyOf(origin);
    if (key !== undefined) groups.set(key, [...(groups.get(key) ?? []), origin]);
  }
  return groups;
}

function nameOf(subject: Origin['subject']): string {
  return subject.kind === 'File' ? subject.name : displayName(subject);
}
