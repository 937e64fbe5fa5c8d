// Compares a cluster as it is with the same cluster once manifests are applied to it.
import type { Client } from '../../kube/client.ts';
import { Discovery } from '../../kube/discovery.ts';
import { hasStatus, unlessStatus } from '../../kube/errors.ts';
import { sameJson, valueAt } from '../../kube/json.ts';
import type { KubeObject, Manifest } from '../../kube/objects.ts';
import { namespaces } from '../../kube/resources.ts';
import { DigestKey } from '../../sources/key.ts';
import { sourceMetadata } from '../../sources/metadata.ts';
import { type SourceId, type SourceObject, sourceResources } from '../../sources/reference.ts';
import { FetchedSources } from '../fetched-sources.ts';
import { listProducers, type LiveObject } from '../producers/live.ts';
import type { Product } from '../producers/product.ts';
import { producerKindOf } from '../producers/registry.ts';
import { ciphertextsIn } from '../producers/sops.ts';
import { type Connection, survey } from '../survey.ts';
import { applyOnto } from './apply-onto.ts';
import {
  type BeforeAndAfter,
  bySource,
  keysNamedBy,
  type PlanOptions,
  put,
  putSource,
  sourceIdOf,
} from './before-and-after.ts';
import { CrdDefaults } from './crd-defaults.ts';
import { withEmptyKeysAsApplied } from './empty-keys.ts';
import { lastAppliedTo } from './last-applied.ts';
import {
  editsBetween,
  type Finding,
  finding,
  indexManifests,
  isCustom,
  isPartOf,
  isPlanned,
  isSource,
  keyOfObject,
  type Objects,
  overriddenChanges,
} from './objects.ts';
import { combine, type ProducedSource, produceSource } from './produced-source.ts';
import { findProducts } from './products.ts';
import type { FromFile } from './read-manifests.ts';
import { indexReferences } from './reference-index.ts';
import { withoutRenderedFaults } from './rendered-faults.ts';
import { identityOf, type Planned, storedForms, withoutNulls } from './stored-form.ts';

const NOT_READABLE = 'you may not read it in the cluster, so it was not compared';

/** No object of the cluster is deleted, though a Secret goes if its producer is given another target. */
export async function compareWithCluster(
  connection: Connection,
  written: readonly FromFile[],
  flags: PlanOptions,
): Promise<BeforeAndAfter> {
  const { client } = connection;
  const named = new Set(written.map(({ manifest: { kind, metadata } }) => `${kind} ${metadata.name}`));
  const live = new Map<string, KubeObject | undefined>();
  const { kinds, view, notes } = await survey(connection, {
    operator: flags.operator,
    onObject(resource, object) {
      if (named.has(`${resource.kind} ${object.metadata.name}`))
        live.set(identityOf(resource, object.metadata), object);
    },
  });
  const resources = view.resources.map(({ resource }) => resource);
  const applied = written.map((read) => {
    const { name, namespace } = read.manifest.metadata;
    const identity = identityOf(read.manifest, { name, namespace: namespace || connection.namespace });
    return withEmptyKeysAsApplied(read, live.get(identity));
  });
  const { now: manifests, unknown } = withoutRenderedFaults([[], applied], resources, connection.namespace);
  const planned = storedForms(manifests, resources, connection.namespace);
  const indexed = indexManifests(manifests, connection.namespace);
  const later = view.copy();
  const touchedSources = new Map<string, SourceId>();
  for (const [identity, { resource, object }] of planned) {
    const [found, source] = [live.get(identity), sourceIdOf(resource.kind, object.metadata)];
    put(later, { resource, object: found ? applyOnto(found, object) : object });
    if (source) touchedSources.set(identity, source);
  }

  const fetchLive = (source: SourceId): Promise<SourceObject | undefined> =>
    client.get(sourceResources[source.kind], source);
  const applyPlanned = (identity: string, found: SourceObject | undefined): SourceObject | undefined => {
    const [stored, manifest] = [planned.get(identity)?.object, indexed.objects.get(identity)];
    return found && stored && manifest ? applyOnto(found, withLiveValues(stored, manifest, found)) : stored;
  };
  unknown.push(...overriddenChanges(indexed));
  for (const [identity, manifest] of indexed.objects) {
    if (isSource(manifest) && live.has(identity) && ciphertextsIn(manifest).size > 0)
      unknown.push(
        finding(manifest, 'SOPS hides its values, so only its keys were compared; use --from or --from-git'),
      );
  }

  const others = [...indexed.objects.values()].filter((object) => isCustom(object) && !isPlanned(object, resources));
  const { was, is } = await otherObjects(client, indexed.objects, others, unknown, notes);
  const edits = editsBetween(was, is).filter(({ object }) => !isPlanned(object, resources));
  // A producer may read a template from a source among the manifests, which then counts on both sides.
  const sources = [...indexed.objects].filter(([, object]) => isSource(object));
  const { inputs } = findProducts(new Map(), new Map([...is, ...sources]));
  for (const [identity, source] of [...touchedSources].filter(([identity]) => inputs.has(identity))) {
    const found = await unlessStatus(fetchLive(source), 403);
    const type = { apiVersion: 'v1', kind: source.kind };
    const applied = applyPlanned(identity, found);
    if (found) was.set(identity, { ...found, ...type });
    if (applied) is.set(identity, { ...applied, ...type });
  }

  const products = findProducts(was, is);
  const references = bySource(
    products.bySource.size > 0
      ? kinds.flatMap((kind) => later.list(kind.watch).flatMap((each) => kind.references(each, later)))
      : [],
  );
  const produced = new Map<string, ProducedSource>();
  for (const [identity, { source, ...made }] of products.bySource) {
    const facts = { was: combine(made.was), is: combine(made.is), keysInUse: keysNamedBy(references.get(identity)) };
    const isEdited = !sameJson(made.was.map(comparable), made.is.map(comparable));
    if (!isEdited && view.get(sourceMetadata[source.kind], source)) continue;
    try {
      const found = await fetchLive(source);
      const result = produceSource({ ...facts, live: found, applied: applyPlanned(identity, found) });
      produced.set(identity, result);
      putSource(view, source, result.before);
      putSource(later, source, result.after);
      if (isEdited) touchedSources.set(identity, source);
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      if (isEdited) unknown.push({ ...source, message: NOT_READABLE });
    }
  }

  const key = new DigestKey();
  const fetchBefore = async (source: SourceId): Promise<SourceObject | undefined> =>
    produced.get(identityOf(source, source))?.before ?? fetchLive(source);
  const fetchAfter = async (source: SourceId): Promise<SourceObject | undefined> => {
    const identity = identityOf(source, source);
    if (produced.has(identity)) return produced.get(identity)?.after;
    const found = await fetchLive(source);
    return applyPlanned(identity, found) ?? found;
  };
  return {
    kinds,
    before: { view, sources: new FetchedSources(key, fetchBefore) },
    after: { view: later, sources: new FetchedSources(key, fetchAfter) },
    touched: new Set([...planned.keys(), ...touchedSources.keys()]),
    index: indexReferences(kinds, view),
    manifests: indexed.objects,
    versionsOf(identity) {
      const [was, manifest] = [live.get(identity), planned.get(identity)?.object];
      return { was, is: was && manifest ? applyOnto(was, manifest) : manifest };
    },
    inKustomization: indexed.inKustomization,
    unstable: indexed.unstable,
    outsideSources: new Set(),
    edits,
    touchedSources,
    produced,
    products,
    unknown,
    notes,
  };
}

function comparable({ keys, madeBy, ...rest }: Product): unknown {
  return [Object.fromEntries(keys), rest];
}

/** A ciphertext says nothing about the live value, so that is taken to stay. */
function withLiveValues(stored: Planned['object'], manifest: Manifest, live: SourceObject): Planned['object'] {
  const result = { ...stored };
  for (const key of ciphertextsIn(manifest).keys()) {
    for (const field of ['data', 'binaryData'] as const) {
      const value = valueAt(live, [field, key]);
      if (value !== undefined) result[field] = { ...(result[field] as object), [key]: value };
    }
  }
  return result;
}

/** The cluster's producers and its versions of the custom resources among the manifests, before and after the apply. */
async function otherObjects(
  client: Client,
  all: Objects,
  custom: readonly Manifest[],
  unknown: Finding[],
  notes: Set<string>,
): Promise<{ was: Objects; is: Objects }> {
  const inUse = [...all.values()].flatMap(({ metadata }) => metadata.namespace ?? []);
  // What a cluster-wide object changes can be in any namespace.
  const reachesAll = custom.some(({ kind }) => /^Cluster(ExternalSecret|SecretStore|Generator)$/.test(kind));
  const listNamespaces = async (): Promise<Manifest[]> => {
    const found = await unlessStatus(client.list(namespaces, { metadataOnly: true }), 403);
    if (!found) notes.add('Secrets that are made in other namespaces are left out, since you may not list namespaces');
    return (found ?? []).map(({ metadata }) => ({ apiVersion: 'v1', kind: 'Namespace', metadata }));
  };
  const everyNamespace = reachesAll ? await listNamespaces() : undefined;
  const producers = await listProducers(
    client,
    [...inUse, ...(everyNamespace ?? []).map(({ metadata }) => metadata.name)],
    notes,
  );
  const hasSelectors = producers.some((object) => producerKindOf(object)?.clusterScoped);
  const labelled = everyNamespace ?? (hasSelectors ? await listNamespaces() : []);
  const was: Objects = new Map([...producers, ...labelled].map((object) => [keyOfObject(object), object]));
  const is = new Map(was);
  for (const [key, object] of all) if (object.kind === 'Namespace' && !is.has(key)) is.set(key, object);

  const [discovery, defaults] = [new Discovery(client), new CrdDefaults(client)];
  for (const manifest of custom) {
    const key = keyOfObject(manifest);
    try {
      const resource = was.has(key) ? undefined : await discovery.find(manifest);
      const found = (resource ? await client.get(resource, manifest.metadata) : was.get(key)) as LiveObject | undefined;
      // The server gives a cluster-scoped object no namespace, where the manifest may have been given the default.
      const live = found && { ...found, metadata: { ...found.metadata, namespace: manifest.metadata.namespace } };
      if (live) was.set(key, live);
      const applied = live && applyOntoCustom(live, withoutNulls(manifest) as Manifest);
      is.set(key, applied && applied !== live ? await defaults.fillIn(applied) : (applied ?? manifest));
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      unknown.push(finding(manifest, NOT_READABLE));
    }
  }
  return { was, is };
}

/** A webhook may fill in defaults too, so a manifest that adds and removes nothing leaves the object as it is. */
function applyOntoCustom(live: LiveObject, manifest: Manifest): Manifest {
  const { labels, annotations } = manifest.metadata;
  const last = lastAppliedTo(live, manifest);
  const stillHas = (...path: string[]): boolean =>
    isPartOf(valueAt(last.fields, path), valueAt(manifest, path), { listsHaveDefaults: last.serverSide });
  const addsNothing = isPartOf({ ...manifest, apiVersion: undefined, metadata: { labels, annotations } }, live);
  const removesNothing = stillHas('spec') && stillHas('metadata', 'labels') && stillHas('metadata', 'annotations');
  // A producer is compared by its recipes, which also show a field that leaves a list.
  if (addsNothing && removesNothing && !producerKindOf(manifest)) return live;
  return applyOnto(live, { ...manifest, metadata: { ...live.metadata, labels, annotations } }) as LiveObject;
}
