import type { OwnedPod } from '../../../../delivery/pods.ts';
import { keyOf, type Metadata } from '../../../../kube/objects.ts';
import type { Mount } from './mounts.ts';
import type { PodsForMounts } from './observe-classes.ts';

interface Kept {
  workloadUid: string;
  pods: readonly OwnedPod[];
  /** The version that each of its own pods' mounts had, and `undefined` for the mounts of other pods. */
  mounts: ReadonlyMap<string, string | undefined>;
}

/**
 * Keeps the pods of each workload that follows a class. They are listed again only when a mount is new, or one of
 * their own has changed: a rotation in another workload that shares the class costs nothing.
 */
export class PodLists {
  readonly #kept = new Map<string, Kept>();

  of(workload: Metadata, list: () => Promise<OwnedPod[]>): PodsForMounts {
    return async (mounts) => {
      const kept = this.#kept.get(keyOf(workload));
      if (kept?.workloadUid === workload.uid && mounts.every((mount) => isKnown(mount, kept))) return kept.pods;
      const pods = await list();
      const own = new Set<string | undefined>(pods.map(({ metadata }) => metadata.uid));
      const versions = mounts.map(
        (mount) => [identityOf(mount), own.has(mount.podUid) ? mount.metadata.resourceVersion : undefined] as const,
      );
      this.#kept.set(keyOf(workload), { workloadUid: workload.uid, pods, mounts: new Map(versions) });
      return pods;
    };
  }

  forget(key: string): void {
    this.#kept.delete(key);
  }
}

function isKnown(mount: Mount, { mounts }: Kept): boolean {
  const identity = identityOf(mount);
  const version = mounts.get(identity);
  return mounts.has(identity) && (version === undefined || version === mount.metadata.resourceVersion);
}

function identityOf({ podUid = '', className }: Mount): string {
  return `${podUid} ${className}`;
}
