// Compares two whole sets of manifests, with no cluster.
import { operatorRunWith } from '../../controllers/flags.ts';
import { sameJson, valueAt } from '../../kube/json.ts';
import type { Manifest } from '../../kube/objects.ts';
import { nameSome } from '../../kube/wording.ts';
import { DigestKey } from '../../sources/key.ts';
import type { Reference, SourceId, SourceObject } from '../../sources/reference.ts';
import { isOurs, type KnownKind, loadKinds, watchesFor } from '../dependents.ts';
import { FetchedSources } from '../fetched-sources.ts';
import type { Product } from '../producers/product.ts';
import { ciphertextsIn } from '../producers/sops.ts';
import { Snapshot } from '../snapshot.ts';
import {
  type BeforeAndAfter,
  bySource,
  keysNamedBy,
  type PlanOptions,
  put,
  putSource,
  sourceIdOf,
} from './before-and-after.ts';
import { withEmptyKeysAsApplied } from './empty-keys.ts';
import { withoutHash } from './generated-names.ts';
import {
  editsBetween,
  finding,
  indexManifests,
  isPlanned,
  isSource,
  type Objects,
  overriddenChanges,
} from './objects.ts';
import { combine, type ProducedSource, produceSource } from './produced-source.ts';
import { findProducts, productOfManifest, type Products } from './products.ts';
import type { FromFile } from './read-manifests.ts';
import { indexReferences, type ReferenceIndex } from './reference-index.ts';
import { withoutRenderedFaults } from './rendered-faults.ts';
import { identityOf, type Planned, type StoredFormCache, storedForms } from './stored-form.ts';

interface Side {
  view: Snapshot;
  manifests: Objects;
  stored: Map<string, Planned>;
  /** By identity, the sources that are not as a manifest has them. Undefined for one that does not exist. */
  workedOut: Map<string, SourceObject | undefined>;
}

/** What only the first set has is deleted. */
export async function compareManifests(
  writtenEarlier: readonly FromFile[],
  written: readonly FromFile[],
  flags: PlanOptions,
): Promise<BeforeAndAfter> {
  const namespace = flags.namespace ?? 'default';
  // With no operator to ask, every controller counts as enabled, and providers count where they are.
  const providerNamespaces = [
    ...new Set([namespace, ...written.flatMap(({ manifest }) => manifest.metadata.namespace ?? [])]),
  ];
  const kinds = await loadKinds(
    flags.operator ?? {
      settings: { ...operatorRunWith([], flags.operatorNamespace).settings, providerNamespaces },
    },
  );
  const view = new Snapshot(watchesFor(kinds));
  const resources = view.resources.map(({ resource }) => resource);
  const cache: StoredFormCache = new Map();
  const applied = (side: readonly FromFile[]): FromFile[] => side.map((read) => withEmptyKeysAsApplied(read));
  const sound = withoutRenderedFaults([applied(writtenEarlier), applied(written)], resources, namespace, cache);
  const { earlier, now: manifests } = sound;
  const [had, has] = [
    storedForms(earlier, resources, namespace, cache),
    storedForms(manifests, resources, namespace, cache),
  ];
  const indexed = new Map<Manifest, [string, Manifest]>();
  const [was, is] = [indexManifests(earlier, namespace, indexed), indexManifests(manifests, namespace, indexed)];
  for (const planned of had.values()) put(view, planned);
  const before: Side = { view, manifests: was.objects, stored: had, workedOut: new Map() };
  const after: Side = { view: view.copy(), manifests: is.objects, stored: has, workedOut: new Map() };

  const changed = [...has].filter(([identity, { object }]) => !sameJson(object, had.get(identity)?.object));
  const deleted = [...had].filter(([identity]) => !has.has(identity));
  for (const [, planned] of changed) put(after.view, planned);
  for (const [, { resource, object }] of deleted) after.view.delete(resource, object.metadata);
  const touched = new Set([...changed, ...deleted].map(([identity]) => identity));
  const touchedSources = new Map<string, SourceId>();
  for (const [identity, { resource, object }] of [...changed, ...deleted]) {
    const source = sourceIdOf(resource.kind, object.metadata);
    if (source) touchedSources.set(identity, source);
  }

  const products = findProducts(was.objects, is.objects);
  const index = indexReferences(kinds, before.view);
  const references = referencesOnBothSides(kinds, index, after.view);
  const produced = new Map<string, ProducedSource>();
  for (const [identity, source] of sourcesWithProducers(products, [before, after])) {
    const made = produce(identity, products, [before, after], references);
    produced.set(identity, made);
    setSource(before, source, made.before);
    setSource(after, source, made.after);
    if (sameJson(made.before, made.after) && !made.frozenBy) continue;
    touched.add(identity);
    touchedSources.set(identity, source);
  }
  const outsideSources = assumeOutsideSources(references.all, [before, after]);

  const edits = editsBetween(was.objects, is.objects).filter(({ object }) => !isPlanned(object, resources));
  const selecting = edits.filter(
    ({ object }) =>
      object.kind === 'ClusterExternalSecret' &&
      ['namespaceSelector', 'namespaceSelectors'].some((field) => valueAt(object, ['spec', field])),
  );
  const unknown = [
    ...sound.unknown,
    ...overriddenChanges(is, was),
    ...selecting.map(({ object }) =>
      finding(object, 'it chooses namespaces by label, and only the Namespaces among the manifests were tried'),
    ),
  ];
  const successors = new Set(changed.flatMap(([identity]) => withoutHash(identity) ?? []));
  const gone = deleted
    .map(([identity]) => identity)
    .filter((identity) => !after.workedOut.get(identity) && !successors.has(withoutHash(identity) ?? ''));
  const notes = new Set(
    gone.length > 0 ? [`gone from the manifests, and so counted as deleted: ${nameSome(gone)}`] : [],
  );

  const key = new DigestKey();
  const stateOf = ({ view, stored, workedOut }: Side): BeforeAndAfter['before'] => ({
    view,
    sources: new FetchedSources(key, (source) => {
      const identity = identityOf(source, source);
      return workedOut.has(identity) ? workedOut.get(identity) : stored.get(identity)?.object;
    }),
  });
  const states = { before: stateOf(before), after: stateOf(after) };
  return {
    kinds,
    ...states,
    touched,
    index,
    manifests: is.objects,
    versionsOf: (identity) => ({ was: had.get(identity)?.object, is: has.get(identity)?.object }),
    inKustomization: is.inKustomization,
    unstable: is.unstable,
    outsideSources,
    edits,
    touchedSources,
    produced,
    products,
    unknown,
    notes,
  };
}

interface References {
  /** By source, from both sides. */
  all: Map<string, Reference[]>;
  /** Whether a dependent that existed before could not do without this source. */
  wasRequired(identity: string): boolean;
}

function referencesOnBothSides(kinds: readonly KnownKind[], index: ReferenceIndex, after: Snapshot): References {
  const earlier = [...index.values()].flatMap(({ references }) => references);
  // A workload that does not change names the same sources as before.
  const later = kinds.flatMap((kind) =>
    after
      .list(kind.watch, { where: (each) => isOurs(kind) || !index.has(each) })
      .flatMap((each) => kind.references(each, after)),
  );
  const [all, isLater] = [bySource([...earlier, ...later]), new Set(later)];
  const wasRequired = (identity: string): boolean =>
    all.get(identity)?.some((each) => !each.optional && !isLater.has(each)) ?? false;
  return { all, wasRequired };
}

function sourcesWithProducers({ bySource }: Products, sides: readonly Side[]): Map<string, SourceId> {
  const sources = new Map([...bySource].map(([identity, { source }]) => [identity, source]));
  for (const { manifests } of sides) {
    for (const manifest of manifests.values()) {
      const source = isSource(manifest) && sourceIdOf(manifest.kind, manifest.metadata);
      if (source && ciphertextsIn(manifest).size > 0) sources.set(identityOf(source, source), source);
    }
  }
  return sources;
}

function produce(
  identity: string,
  products: Products,
  [before, after]: [Side, Side],
  references: References,
): ProducedSource {
  const ownManifest = (side: Side, other: Side): Product[] => {
    const [stored, manifest] = [side.stored.get(identity), side.manifests.get(identity)];
    return stored && manifest ? [productOfManifest(stored.object, manifest, other.manifests.get(identity))] : [];
  };
  const made = products.bySource.get(identity);
  const was = combine([...ownManifest(before, after), ...(made?.was ?? [])]);
  const is = combine([...ownManifest(after, before), ...(made?.is ?? [])]);
  return produceSource({
    was,
    is,
    assumedToExist: was !== undefined || is?.needsExisting || is?.shared || references.wasRequired(identity),
    keysInUse: keysNamedBy(references.all.get(identity)),
  });
}

/** Gives the sources that are in neither set. A required one is taken to be made by something else, and to stay as it is. */
function assumeOutsideSources(references: References['all'], sides: readonly Side[]): Set<string> {
  const outside = new Set<string>();
  for (const [identity, all] of references) {
    if (sides.some(({ stored, workedOut }) => stored.has(identity) || workedOut.has(identity))) continue;
    outside.add(identity);
    const required = all.filter(({ optional }) => !optional);
    const source = required[0]?.source;
    if (!source) continue;
    const data = Object.fromEntries(required.flatMap(({ requiredKeys = [] }) => requiredKeys.map((key) => [key, ''])));
    const object = { metadata: { ...source, uid: identity, resourceVersion: 'assumed' }, data };
    for (const side of sides) setSource(side, source, object);
  }
  return outside;
}

function setSource({ view, workedOut }: Side, source: SourceId, object: SourceObject | undefined): void {
  workedOut.set(identityOf(source, source), object);
  putSource(view, source, object);
}
