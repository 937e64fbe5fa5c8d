// The marks on a pinned copy of a source. A copy is never a source itself.
import type { Metadata } from '../kube/objects.ts';

/** Labels: the uid of the workload, and a hash of its kind and name. */
export const COPY_FOR = 'knockon.dev/copy-for';
export const COPY_WORKLOAD_NAME = 'knockon.dev/workload';
/** The label of a copy that hot reloads write to. No other copy is ever rewritten. */
export const COPY_RELOADED = 'knockon.dev/reloaded';
/** Annotations: the name of the source, the keys that were copied unless all were, and when a reload last wrote to it. */
export const COPY_OF = 'knockon.dev/copy-of';
export const COPY_KEYS = 'knockon.dev/keys';
export const COPY_UPDATED_AT = 'knockon.dev/updated-at';

export function isCopy({ labels }: Pick<Metadata, 'labels'>): boolean {
  return labels?.[COPY_FOR] !== undefined;
}
