// Manifests of every kind, also those that knockon does not watch, by identity.
import { isJsonObject, sameJson } from '../../kube/json.ts';
import { keyOf, type Manifest, type ObjectName } from '../../kube/objects.ts';
import { groupOf, type Resource } from '../../kube/resources.ts';
import type { DependentId } from '../dependents.ts';
import type { FromFile } from './read-manifests.ts';

/** Something that `plan` has to say about one object. */
export interface Finding extends DependentId {
  message: string;
}

/** By `objectKey`. Each has its namespace filled in. */
export type Objects = Map<string, Manifest>;

/** An object that is added, removed or changed. */
export interface Edit {
  was: Manifest | undefined;
  is: Manifest | undefined;
  /** The later of the two. */
  object: Manifest;
}

/** `Deployment.apps`, or `Secret`. */
export function groupKindOf({ apiVersion, kind }: Manifest): string {
  const group = groupOf(apiVersion);
  return group ? `${kind}.${group}` : kind;
}

/** With no cluster to ask, the scope of a kind is told by its name. */
function isClusterScoped(groupKind: string): boolean {
  return /^(Cluster[A-Z]|Namespace$|CustomResourceDefinition\.)/.test(groupKind);
}

export function objectKey(groupKind: string, name: ObjectName): string {
  return `${groupKind} ${isClusterScoped(groupKind) ? name.name : keyOf(name)}`;
}

export function keyOfObject(object: Manifest): string {
  return objectKey(groupKindOf(object), object.metadata);
}

export function isOfKind({ apiVersion, kind }: Manifest, resource: Resource): boolean {
  return kind === resource.kind && groupOf(apiVersion) === resource.group;
}

/** Whether `plan` works out what an edit to it does. An edit to a SecretProviderClass shows only in what the driver fetches. */
export function isPlanned(object: Manifest, watched: readonly Resource[]): boolean {
  return object.kind !== 'SecretProviderClass' && watched.some((each) => isOfKind(object, each));
}

export function isSource({ apiVersion, kind }: Manifest): boolean {
  return apiVersion === 'v1' && (kind === 'ConfigMap' || kind === 'Secret');
}

/** The groups of Kubernetes itself have no dot, or end in `.k8s.io`. A few add-ons use that ending too. */
export function isCustom({ apiVersion }: Manifest): boolean {
  const group = groupOf(apiVersion);
  return group.includes('.') && !group.endsWith('.k8s.io');
}

export function finding({ kind, metadata: { namespace, name } }: Manifest, message: string): Finding {
  return { kind, namespace, name, message };
}

function withNamespace(manifest: Manifest, defaultNamespace: string): [key: string, object: Manifest] {
  const groupKind = groupKindOf(manifest);
  const namespace = isClusterScoped(groupKind) ? undefined : String(manifest.metadata.namespace || defaultNamespace);
  const metadata = Object.assign({}, manifest.metadata, { namespace });
  return [objectKey(groupKind, metadata), { ...manifest, metadata }];
}

export interface Indexed {
  /** Of two with the same identity the later wins, as it would when applied. */
  objects: Objects;
  /** All the definitions of those that have several. */
  repeated: Map<string, FromFile[]>;
  inKustomization: Set<string>;
  /** By `KIND NAMESPACE/NAME`, the fields that differ at each rendering. */
  unstable: Map<string, string[]>;
}

/** With `cache`, a manifest that is in both sets gives the same object in both, which is quick to compare. */
export function indexManifests(
  manifests: readonly FromFile[],
  defaultNamespace: string,
  cache?: Map<Manifest, [string, Manifest]>,
): Indexed {
  const indexed: Indexed = { objects: new Map(), repeated: new Map(), inKustomization: new Set(), unstable: new Map() };
  const first = new Map<string, FromFile>();
  for (const read of manifests) {
    const entry = cache?.get(read.manifest) ?? withNamespace(read.manifest, defaultNamespace);
    cache?.set(read.manifest, entry);
    const [key, object] = entry;
    const earlier = first.get(key);
    if (earlier) indexed.repeated.set(key, [...(indexed.repeated.get(key) ?? [earlier]), read]);
    else first.set(key, read);
    indexed.objects.set(key, object);
    if (read.inKustomization) indexed.inKustomization.add(key);
    if (read.unstable?.length) indexed.unstable.set(`${object.kind} ${keyOf(object.metadata)}`, read.unstable);
  }
  return indexed;
}

/** A change to a definition that a later one overrides would otherwise go unseen, as with two overlays for two clusters. */
export function overriddenChanges(now: Indexed, earlier?: Indexed): Finding[] {
  return [...now.repeated].flatMap(([key, definitions]) => {
    const overridden = (all: FromFile[] = []): Manifest[] => all.slice(0, -1).map(({ manifest }) => manifest);
    const object = now.objects.get(key);
    const allAgree = (all: FromFile[] = []): boolean => all.every((each) => sameJson(each.manifest, all[0]?.manifest));
    const was = earlier?.repeated.get(key);
    if (!object || (allAgree(definitions) && allAgree(was)) || sameJson(overridden(definitions), overridden(was)))
      return [];
    const places = definitions.map(({ file, line }) => `${file}:${line}`).join(', ');
    return finding(object, `it is defined more than once (${places}), and only the last counts; plan them one by one`);
  });
}

export function editsBetween(before: Objects, after: Objects): Edit[] {
  const edits: Edit[] = [];
  for (const [key, is] of after) {
    const was = before.get(key);
    if (!was || !sameJson(was, is)) edits.push({ was, is, object: is });
  }
  for (const [key, was] of before) if (!after.has(key)) edits.push({ was, is: undefined, object: was });
  return edits;
}

/** Whether `whole` has all that `part` has, with lists of the same length. `listsHaveDefaults` is said of `part`. */
export function isPartOf(part: unknown, whole: unknown, options = { listsHaveDefaults: false }): boolean {
  if (Array.isArray(part)) {
    if (!Array.isArray(whole) || part.length !== whole.length) return false;
    return options.listsHaveDefaults || part.every((item, at) => isPartOf(item, whole[at]));
  }
  if (!isJsonObject(part)) return part === undefined || part === null || part === whole;
  return Object.entries(part).every(([name, below]) =>
    isPartOf(below, isJsonObject(whole) ? whole[name] : undefined, options),
  );
}
