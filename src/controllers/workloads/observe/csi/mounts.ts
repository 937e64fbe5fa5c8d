// A mount is one pod's use of one SecretProviderClass, which the driver reports in a SecretProviderClassPodStatus.
import * as z from 'zod';
import { managersOf } from '../../../../engine/managed-fields.ts';
import { trimmedWatchOf } from '../../../../engine/view.ts';
import { SECOND } from '../../../../kube/clock.ts';
import { valueAt } from '../../../../kube/json.ts';
import { bareMetadata, isObjectName, keyOf, type KubeObject } from '../../../../kube/objects.ts';
import { defineResource } from '../../../../kube/resources.ts';

export const podStatuses = defineResource<KubeObject>(
  'secrets-store.csi.x-k8s.io/v1',
  'SecretProviderClassPodStatus',
  'secretproviderclasspodstatuses',
);

export interface MountedObject {
  /** Empty where the provider gives none. */
  version: string;
  /** The second in which the version changed under the running pod, or may have. */
  rotatedAt?: number | undefined;
  /** Whether we saw that happen. Otherwise we only know that the status was rewritten while nobody watched. */
  isSeen?: boolean | undefined;
}

export interface Mount extends KubeObject {
  className: string;
  podName: string | undefined;
  podUid: string | undefined;
  writtenAt: number;
  /** By id. */
  objects: ReadonlyMap<string, MountedObject>;
}

/** Past this a class counts as one object, so that the record stays small. */
const MOST_OBJECTS = 100;
const ALL_OBJECTS = '*';

const statusSchema = z.object({
  secretProviderClassName: z.string().catch(''),
  objects: z.array(z.object({ id: z.string().catch(''), version: z.string().catch('') })).catch([]),
});

/** Indexed by the class's `namespace/name`. */
export const mountWatch = trimmedWatchOf<KubeObject, Mount>(podStatuses, {
  optional: true,
  index: ({ metadata: { namespace }, className }) => [keyOf({ namespace, name: className })],
  trim(object, previous, seenAt) {
    const { generation = 1, managedFields, ownerReferences, creationTimestamp } = object.metadata;
    const status = statusSchema.parse(valueAt(object, ['status']) ?? {});
    const { name: podName, uid: podUid } = ownerReferences?.find(({ kind }) => kind === 'Pod') ?? {};
    const writes = managersOf(managedFields, 'status').map(({ time }) => Date.parse(time ?? '') || 0);
    const writtenAt =
      Math.max(0, ...writes) || Math.floor((seenAt ?? (Date.parse(creationTimestamp ?? '') || 0)) / SECOND) * SECOND;
    const now = (id: string, version: string): MountedObject => {
      // With no status subresource, the generation counts the status's changes.
      if (!previous) return { version, rotatedAt: generation > 1 ? writtenAt : undefined };
      // A pod of the same name has taken the object over.
      if (previous.podUid !== podUid || previous.objects.size === 0) return { version };
      const before = previous.objects.get(id);
      if (before && (before.version === version || !version)) return before;
      return before?.version === '' || !version ? { version } : { version, rotatedAt: writtenAt, isSeen: true };
    };
    const versions = status.objects.map(({ id, version }) => (version ? `${id}=${version}` : '')).filter(Boolean);
    const objects =
      status.objects.length > MOST_OBJECTS ? [{ id: ALL_OBJECTS, version: versions.sort().join(';') }] : status.objects;
    return {
      metadata: bareMetadata(object.metadata),
      className: status.secretProviderClassName,
      podName: podName !== undefined && isObjectName(podName) ? podName : undefined,
      podUid,
      writtenAt,
      objects: new Map(objects.map(({ id, version }) => [id, now(id, version)])),
    };
  },
});
