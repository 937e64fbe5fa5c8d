import QuickLRU from 'quick-lru';
import type { OwnedPod } from '../../../../delivery/pods.ts';
import type { Client } from '../../../../kube/client.ts';
import { keyOf, type Metadata } from '../../../../kube/objects.ts';
import { pods } from '../../../../kube/resources.ts';
import { matchesSelector } from '../../../../kube/selectors.ts';
import type { Managed } from '../../managed.ts';
import type { Mount } from './mounts.ts';
import type { PodsForMounts } from './observe-classes.ts';

interface Kept {
  workloadUid: string;
  pods: readonly OwnedPod[];
  /** The version that each of its own pods' mounts had, and `undefined` for the mounts of other pods. */
  mounts: ReadonlyMap<string, string | undefined>;
}

/** With more new mounts than this at once, one list of the workload's pods is cheaper than a look at each. */
const MOST_LOOKS = 10;

/**
 * Keeps the pods of each workload that follows a class. They are listed again only when one of their mounts has
 * changed, or a new mount may be theirs. What happens in the other workloads that share the class costs no list.
 */
export class PodLists {
  readonly #client: Client;
  readonly #kept = new Map<string, Kept>();
  /** By uid, so that all the workloads on a class share one look at a new pod. Undefined for a pod that has gone. */
  readonly #newPods = new QuickLRU<string, Promise<Metadata | undefined>>({ maxSize: 100 });

  constructor(client: Client) {
    this.#client = client;
  }

  of(managed: Managed, list: () => Promise<OwnedPod[]>): PodsForMounts {
    const { metadata } = managed.workload;
    return async (mounts) => {
      const kept = this.#kept.get(keyOf(metadata));
      const unknown = kept?.workloadUid === metadata.uid ? mounts.filter((mount) => !isKnown(mount, kept)) : undefined;
      if (kept && unknown?.length === 0) return kept.pods;
      const isStillTrue = kept && unknown && (await this.#areOthers(unknown, kept, managed));
      const found = isStillTrue ? kept.pods : await list();
      const own = new Set<string | undefined>(found.map((pod) => pod.metadata.uid));
      const versions = mounts.map(
        (mount) => [identityOf(mount), own.has(mount.podUid) ? mount.metadata.resourceVersion : undefined] as const,
      );
      this.#kept.set(keyOf(metadata), { workloadUid: metadata.uid, pods: found, mounts: new Map(versions) });
      return found;
    };
  }

  forget(key: string): void {
    this.#kept.delete(key);
  }

  /** Whether these are all mounts of pods that the workload's selector leaves out. */
  async #areOthers(mounts: readonly Mount[], kept: Kept, { workload, holder }: Managed): Promise<boolean> {
    const isOwn = ({ podUid }: Mount): boolean => kept.pods.some(({ metadata }) => metadata.uid === podUid);
    if (mounts.length > MOST_LOOKS || mounts.some(isOwn)) return false;
    const found = await Promise.all(mounts.map((mount) => this.#podOf(mount)));
    return found.every((pod) => !pod || !matchesSelector(workload.selector ?? holder.selector, pod.labels));
  }

  async #podOf({ podUid = '', podName, metadata: { namespace } }: Mount): Promise<Metadata | undefined> {
    if (podName && !this.#newPods.has(podUid)) {
      // knockon may list pods, but not get them.
      const found = this.#client.list(pods, {
        namespace,
        fieldSelector: `metadata.name=${podName}`,
        metadataOnly: true,
      });
      found.catch(() => this.#newPods.delete(podUid));
      this.#newPods.set(
        podUid,
        found.then(([pod]) => pod && { ...pod.metadata, managedFields: undefined }),
      );
    }
    return this.#newPods.get(podUid);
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
