import { createHash } from 'node:crypto';
import type { OwnerReference } from 'kubernetes-types/meta/v1.js';
import { SECOND } from '../kube/clock.ts';
import { canonicalJson, isJsonObject, sameJson } from '../kube/json.ts';
import { controllerOf, keyOf, type KubeObject, type Manifest, type ObjectName } from '../kube/objects.ts';
import type { Resource } from '../kube/resources.ts';
import type { Subject } from './events.ts';
import type { LoopContext } from './loop.ts';
import { claimForeignFields } from './managed-fields.ts';
import { Stalled } from './not-ready.ts';
import type { Watch } from './view.ts';
import { explainingRefusal } from './write-errors.ts';

/** Nothing tells us when a stranger's object goes, so we look again. */
const NAME_TAKEN_RECHECK = 10 * SECOND;

export interface OwnedWatch<T extends KubeObject> extends Watch<T> {
  readonly resource: Resource<T>;
  readonly labels: { matchLabels: Record<string, string> };
  /** Its value is `OWNER-UID:DIGEST`: for whom the object was made, and what was last applied to it. */
  readonly appliedAnnotation: string;
}

/** Caches, whole, the objects of one resource that one controller made. Its index terms are the owners' uids. */
export function ownedWatchOf<T extends KubeObject>(
  resource: Resource<T>,
  { group, controller }: { group: string; controller: string },
): OwnedWatch<T> {
  return {
    resource,
    labels: { matchLabels: { [`${group}/controller`]: controller } },
    appliedAnnotation: `${group}/applied`,
    trim: (object) => object as T,
    index: ({ metadata }) => [controllerOf(metadata)?.uid ?? ''],
  };
}

export function ownerReferenceTo({ resource, metadata }: Subject): OwnerReference {
  return {
    apiVersion: resource.apiVersion,
    kind: resource.kind,
    name: metadata.name,
    uid: metadata.uid,
    controller: true,
  };
}

/** Gives the owner's object of this name, or undefined if there is none. Throws `Stalled` for a stranger's. */
export async function findOwned<T extends KubeObject>(
  ctx: LoopContext,
  watch: OwnedWatch<T>,
  owner: Subject,
  name: ObjectName,
  advice = 'delete it, or choose another name',
): Promise<T | undefined> {
  const cached = ctx.view.get(watch, name);
  // The cache lacks a stranger's object, and one of ours whose label was removed. Of the first we fetch no content.
  const found = cached ?? (await ctx.client.get(watch.resource, name, { metadataOnly: true }));
  if (found && !(await belongsTo(ctx, watch, owner, found))) {
    throw new Stalled(
      'NotOurs',
      `${watch.resource.kind} ${keyOf(name)} exists and does not belong to this ${owner.resource.kind}; ${advice}`,
      { requeueAfterMs: NAME_TAKEN_RECHECK },
    );
  }
  return cached ?? (found && (await ctx.client.get(watch.resource, name)));
}

/**
 * An object whose owner reference was removed is still ours if we made it, and the next apply repairs it. But the
 * garbage collector removes them too, on `--cascade=orphan`, so the owner is read live to see that it is staying.
 */
async function belongsTo(
  { client }: LoopContext,
  watch: OwnedWatch<KubeObject>,
  owner: Subject,
  { metadata }: KubeObject,
): Promise<boolean> {
  const { uid } = owner.metadata;
  const controller = controllerOf(metadata);
  if (controller) return controller.uid === uid;
  if (!metadata.annotations?.[watch.appliedAnnotation]?.startsWith(`${uid}:`)) return false;
  const live = await client.get(owner.resource, owner.metadata, { metadataOnly: true });
  return live?.metadata.uid === uid && !live.metadata.deletionTimestamp;
}

export type OwnedManifest = Pick<Manifest, 'metadata'> & Record<string, unknown>;

/**
 * Makes an owned object equal to `manifest` by server-side apply, and writes nothing if it is already. Edits and
 * additions of others are undone, but their labels and annotations stay. For an object whose content is another's
 * to write, set `keepForeignFields`.
 */
export async function applyOwned<T extends KubeObject>(
  ctx: LoopContext,
  watch: OwnedWatch<T>,
  owner: Subject,
  manifest: OwnedManifest,
  { keepForeignFields = false, dryRun = false } = {},
): Promise<{ object: T; result: 'created' | 'updated' | 'unchanged' }> {
  const { resource } = watch;
  const desired = stamp(watch, owner, resource.kind === 'Secret' ? withoutStringData(manifest) : manifest);
  const apply = (body: Manifest): Promise<T> =>
    explainingRefusal(resource, body.metadata, ctx.client.apply(resource, body, { dryRun }));
  let live = await findOwned(ctx, watch, owner, manifest.metadata);
  if (!live) return { object: await apply(desired), result: 'created' };

  const managedFields = keepForeignFields
    ? undefined
    : claimForeignFields(live.metadata.managedFields ?? [], resource.apiVersion, ctx.client.fieldManager);
  if (!managedFields && isApplied(desired, live)) return { object: live, result: 'unchanged' };
  if (managedFields && !dryRun) {
    // The digest goes too, so that a crash before the apply leaves an object that still looks due.
    const { resourceVersion } = live.metadata;
    live = await ctx.client.patch(resource, live.metadata, {
      metadata: {
        resourceVersion,
        managedFields,
        annotations: { [watch.appliedAnnotation]: `${owner.metadata.uid}:` },
      },
    });
  }
  const { uid, resourceVersion } = live.metadata;
  const object = await apply({
    ...desired,
    metadata: { ...desired.metadata, uid, resourceVersion },
  });
  return { object, result: 'updated' };
}

/** The server moves `stringData` into `data`. Doing so first lets it be compared, and keeps it out of the digest. */
function withoutStringData({ stringData, ...manifest }: OwnedManifest): OwnedManifest {
  if (!isJsonObject(stringData)) return manifest;
  const encoded = Object.entries(stringData)
    .filter(([, text]) => text !== undefined)
    .map(([key, text]) => [key, Buffer.from(String(text)).toString('base64')] as const);
  return { ...manifest, data: { ...(manifest.data as object | undefined), ...Object.fromEntries(encoded) } };
}

function stamp(watch: OwnedWatch<KubeObject>, owner: Subject, manifest: OwnedManifest): Manifest {
  const { apiVersion, kind } = watch.resource;
  const labels = { ...manifest.metadata.labels, ...watch.labels.matchLabels };
  // Data is compared directly, and must stay out of this unkeyed digest.
  const shape = { ...manifest, data: Object.keys(manifest.data ?? {}).sort() };
  const digest = createHash('sha256').update(canonicalJson(shape)).digest('hex').slice(0, 16);
  const annotations = {
    ...manifest.metadata.annotations,
    [watch.appliedAnnotation]: `${owner.metadata.uid}:${digest}`,
  };
  return {
    ...manifest,
    apiVersion,
    kind,
    metadata: { ...manifest.metadata, labels, annotations, ownerReferences: [ownerReferenceTo(owner)] },
  };
}

/**
 * The server normalises values (`0.5` becomes `500m`), so most are not compared. They need not be: a change of ours
 * shows in the stamp, and another's edit in the managed fields. That leaves fields that someone removed.
 */
function isApplied(
  { apiVersion, kind, metadata, data, ...rest }: Manifest,
  live: KubeObject & { data?: unknown },
): boolean {
  return includes(live.metadata, metadata, true) && includes(live.data, data, true) && includes(live, rest, false);
}

function includes(live: unknown, desired: unknown, compareValues: boolean): boolean {
  if (Array.isArray(desired)) {
    const items: unknown[] = Array.isArray(live) ? live : [];
    return (
      items.length >= desired.length &&
      desired.every((item) => items.some((each) => includes(each, item, compareValues)))
    );
  }
  if (isJsonObject(desired)) {
    return Object.entries(desired).every(([name, value]) =>
      includes(isJsonObject(live) ? live[name] : undefined, value, compareValues),
    );
  }
  if (desired === undefined) return true;
  // The server leaves out most zero values.
  if (live === undefined) return !desired && !compareValues;
  return !compareValues || sameJson(live, desired);
}
