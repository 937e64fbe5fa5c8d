// What outlives its bundle. Such an object is released, not deleted, and any bundle that ships it later takes it over.
import { managersOf } from '../engine/managed-fields.ts';
import { isJsonObject, valueAt } from '../kube/json.ts';
import type { KubeObject, Manifest, Metadata } from '../kube/objects.ts';
import { OPERATOR_NAME } from '../names.ts';
import { groupKindOf, type InventoryEntry, isCrd, isNamespace } from './inventory.ts';

export const PRUNE = 'knockon.dev/prune';
const HELM_POLICY = 'helm.sh/resource-policy';

const STORAGE = [
  'PersistentVolumeClaim',
  'PersistentVolume',
  'VolumeSnapshot.snapshot.storage.k8s.io',
  'VolumeSnapshotContent.snapshot.storage.k8s.io',
];

type Kind = Pick<InventoryEntry, 'apiVersion' | 'kind'>;

export function isRetained(kind: Kind, live: KubeObject): boolean {
  return (
    isCrd(kind) ||
    isNamespace(kind) ||
    isStorage(kind) ||
    asksToStay(live.metadata) ||
    // Deleting such a StatefulSet deletes its claims.
    valueAt(live, ['spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted']) === 'Delete'
  );
}

/** Whether what others wrote into it is data, which a repair must leave. */
export function holdsOthersData(kind: Kind, live: KubeObject): boolean {
  return isStorage(kind) || (isKeyed(kind) && asksToStay(live.metadata));
}

/** Whether this is a Secret or ConfigMap that is being handed over to us with keys that the manifest lacks. */
export function comesWithOtherKeys(manifest: Manifest, live: KubeObject): boolean {
  if (!isKeyed(manifest) || asksToStay(live.metadata)) return false;
  const wasApplied = managersOf(live.metadata.managedFields).some(
    ({ manager, operation }) => manager === OPERATOR_NAME && operation === 'Apply',
  );
  const ours = valuesOf(manifest);
  return !wasApplied && [...valuesOf(live).keys()].some((key) => !ours.has(key));
}

/** The values of a Secret or ConfigMap as they are stored, by key. */
export function valuesOf(object: KubeObject | Manifest): Map<string, unknown> {
  const fields = ['data', 'binaryData'].map((field) => valueAt(object, [field]));
  return new Map(fields.filter(isJsonObject).flatMap((values) => Object.entries(values)));
}

export function isStorage(kind: Kind): boolean {
  return STORAGE.includes(groupKindOf(kind));
}

export function isKeyed(kind: Kind): boolean {
  return ['Secret', 'ConfigMap'].includes(groupKindOf(kind));
}

/** A slip must not delete it, so a misspelt value keeps it too, and so does a label in the annotation's place. */
function asksToStay({ annotations, labels }: Metadata): boolean {
  const marks = { ...labels, ...annotations };
  return (marks[HELM_POLICY] || 'delete') !== 'delete' || (marks[PRUNE] ?? 'enabled') !== 'enabled';
}
