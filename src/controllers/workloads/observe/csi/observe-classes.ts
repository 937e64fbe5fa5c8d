// A workload's SecretProviderClasses as sources: their keys are their objects, and their content is the versions.
import type { ClassObject, WorkloadState } from '../../../../delivery/workload-state/state.ts';
import type { OwnedPod } from '../../../../delivery/pods.ts';
import { FINGERPRINT } from '../../../../delivery/record.ts';
import type { View } from '../../../../engine/view.ts';
import { SECOND } from '../../../../kube/clock.ts';
import { keyOf } from '../../../../kube/objects.ts';
import { type Consumed, consumptionOf } from '../../../../sources/consumption.ts';
import { type SourceState, stateOfData } from '../../../../sources/content.ts';
import type { DigestKey } from '../../../../sources/key.ts';
import { classMetadata } from '../../../../sources/metadata.ts';
import { countsKey, ignoring, isClass, type Reference, sourceName } from '../../../../sources/reference.ts';
import { isUnderWay } from '../../decide/phases.ts';
import type { Managed } from '../../managed.ts';
import type { ObservedClass } from '../observed.ts';
import { type Mount, mountWatch } from './mounts.ts';
import { followObject, settlesAt, type Sighting } from './rotation.ts';

/** Lists the workload's pods. The answer may be kept for as long as the mounts of its classes stay the same. */
export type PodsForMounts = (mounts: readonly Mount[]) => Promise<readonly OwnedPod[]>;

interface Context {
  managed: Managed;
  state: WorkloadState | undefined;
  view: View;
  key: DigestKey;
  /** By the server's clock. */
  now: number;
  /** Without it, the classes are taken to be as the record has them. */
  listPods: PodsForMounts | undefined;
}

/** Undefined for a workload that follows no class. */
export async function observeClasses(
  references: readonly Reference[],
  context: Context,
): Promise<{ consumption: Consumed[]; classes: Record<string, ObservedClass> } | undefined> {
  const { managed, state, view, key, listPods } = context;
  const { namespace } = managed.workload.metadata;
  const followed = references.filter(({ source, keys }) => isClass(source) && keys?.length !== 0);
  if (followed.length === 0) return undefined;

  const used = consumptionOf(followed, () => undefined, namespace).map((consumed) => ({
    consumed,
    mounts: view.list(mountWatch, { term: keyOf(consumed.source) }),
  }));
  const allMounts = used.flatMap(({ mounts }) => mounts);
  const pods = listPods && (allMounts.length > 0 ? (await listPods(allMounts)).filter(({ ended }) => !ended) : []);
  const observed = used.map(({ consumed, mounts }) =>
    observeClass(consumed, mounts, pods, recordedObjects(consumed.name, state, key), context),
  );
  return {
    consumption: observed.flatMap(({ consumed }) => consumed ?? []),
    classes: Object.fromEntries(observed.map(({ name, summary }) => [name, summary])),
  };
}

/** Undefined for a class that is new to the workload. Empty for one that was followed before any pod had mounted it. */
function recordedObjects(
  name: string,
  state: WorkloadState | undefined,
  key: DigestKey,
): readonly ClassObject[] | undefined {
  if (state?.key !== key.id) return undefined;
  const { classes, sources } = state;
  return classes?.[name] ?? (name in sources ? [] : undefined);
}

function observeClass(
  { name, source, references, selection }: Consumed,
  mounts: readonly Mount[],
  pods: readonly OwnedPod[] | undefined,
  recorded: readonly ClassObject[] | undefined,
  context: Context,
): { name: string; consumed: Consumed | undefined; summary: ObservedClass } {
  const { key, now, view } = context;
  const isMounted = references.some(({ declared }) => !declared);
  const sightings = pods ? sightingsOf(mounts, isMounted ? pods : undefined, context) : new Map<string, Sighting[]>();
  // An object that no pod has any more is dropped. With no pod to go by, all are kept.
  const ids =
    sightings.size > 0
      ? [...sightings.keys()].filter((id) => countsKey(selection, id)).sort()
      : (recorded ?? []).map(({ id }) => id);
  const objects = ids.map((id) => {
    const [before, seen] = [recorded?.find((each) => each.id === id), sightings.get(id) ?? []];
    if (before) return pods ? followObject(id, before, seen, now) : before;
    const wasAdded = recorded !== undefined && seen.some(({ isSeen }) => isSeen);
    return followObject(id, wasAdded ? { id, version: '', at: 0 } : undefined, seen, now);
  });

  // An object has content only once it has rotated. So it is no change when one is first seen, or first gets a version.
  const rotated = objects.filter(({ version, first, returns }) => version !== first || returns);
  const data = new Map(rotated.map(({ id, version, returns = 0 }) => [id, Buffer.from(`${version} ${returns}`)]));
  const writtenAt = Math.max(0, ...objects.map(({ at }) => at)) || undefined;
  const state: SourceState = { ...stateOfData(key, source, data), writtenAt };
  const dropped = (recorded ?? []).map(({ id }) => id).filter((id) => !ids.includes(id));
  const counted = references.map((reference) =>
    ignoring({ ...reference, ...(reference.declared && { declared: 'name' }) }, dropped),
  );
  const [consumed] = consumptionOf(counted, () => state, source.namespace);

  const byPod = new Map([...sightings].map(([id, all]) => [id, new Map(all.map((seen) => [seen.pod, seen]))]));
  const eachOf = (
    pod: string,
    keys: readonly string[] | undefined,
    test: (seen: Sighting, wanted: ClassObject) => boolean,
  ): boolean =>
    objects
      .filter(({ id, at }) => at > 0 && (keys?.includes(id) ?? true))
      .every((wanted) => {
        const seen = byPod.get(wanted.id)?.get(pod);
        return seen !== undefined && test(seen, wanted);
      });
  const summary: ObservedClass = {
    objects,
    startedWithIt: (pod) =>
      writtenAt !== undefined &&
      eachOf(pod, undefined, (seen, { version }) => seen.rotatedAt === undefined && seen.version === version),
    hasFiles: (pod, keys) =>
      !isMounted ||
      eachOf(pod, keys, (seen, { version, at }) => seen.version === version || (seen.rotatedAt ?? 0) >= at),
    podsDisagree: objects.some(({ id }) => new Set(mounts.map((mount) => mount.objects.get(id)?.version)).size > 1),
    syncs: view.get(classMetadata, source)?.syncs ?? [],
    settlesAt: Math.min(
      ...objects.map((object) => settlesAt(object, sightings.get(object.id) ?? [])).filter((at) => at > now),
    ),
  };
  return { name, consumed, summary };
}

/** By the object's id. Without `pods`, as for a class that is named and not mounted, every pod of the namespace counts. */
function sightingsOf(
  mounts: readonly Mount[],
  pods: readonly OwnedPod[] | undefined,
  context: Context,
): Map<string, Sighting[]> {
  const byUid = new Map(pods?.map((pod) => [pod.metadata.uid, pod]));
  const sightings = new Map<string, Sighting[]>();
  // Most pods have the same few versions.
  const digests = new Map<string, string>();
  const digestOf = (...parts: string[]): string => {
    const key = JSON.stringify(parts);
    if (!digests.has(key)) digests.set(key, context.key.digest('version', ...parts));
    return digests.get(key) ?? '';
  };
  for (const { podUid = '', objects, writtenAt, className, metadata } of mounts) {
    const pod = byUid.get(podUid);
    if (pods && !pod) continue;
    const source = sourceName({ kind: 'SecretProviderClass', namespace: metadata.namespace ?? '', name: className });
    // A pod that takes a status over writes it before its containers start. A rotation comes after.
    const startedAt = !pod ? 0 : pod.startedAt.length > 0 || !pod.running ? Math.min(...pod.startedAt) : pod.createdAt;
    for (const [id, { version, rotatedAt, isSeen }] of objects) {
      const seen = sightings.get(id) ?? [];
      sightings.set(id, seen);
      seen.push({
        version: version && digestOf(source, id, version),
        rotatedAt: isSeen || (rotatedAt ?? 0) > startedAt ? rotatedAt : undefined,
        isSeen,
        pod: podUid,
        podCreatedAt: pod?.createdAt ?? 0,
        writtenAt,
        resourceVersion: metadata.resourceVersion,
        isLeaving: pod !== undefined && isLeaving(pod, context),
      });
    }
  }
  return sightings;
}

function isLeaving({ terminating, current, createdAt, metadata }: OwnedPod, { managed, state }: Context): boolean {
  if (terminating || (!current && managed.workload.rollout.phase === 'progressing')) return true;
  const delivery = state?.delivery;
  if (delivery?.phase !== 'Progressing' || !isUnderWay(delivery)) return false;
  const { action, id, startedAt } = delivery;
  const replacesPods = action === 'restart' || action === 'evict' || action === 'rollout';
  return replacesPods && createdAt + SECOND <= startedAt && metadata.annotations?.[FINGERPRINT] !== id;
}
