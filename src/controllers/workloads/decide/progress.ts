import type { OwnedPod } from '../../../delivery/pods.ts';
import { SECOND } from '../../../kube/clock.ts';
import type { Explanation } from './holds.ts';
import type { Delivery } from '../../../delivery/workload-state/states.ts';
import type { ReloadStep } from './reload-plan.ts';

/** While some pods are stale we look this often whether they have been replaced, in case no watch tells us. */
export const STALE_RECHECK = 30 * SECOND;

export type PodEffect = { type: 'evict'; pod: OwnedPod } | { type: 'reload'; delivery: Delivery; steps: ReloadStep[] };

/** What the pods show of a delivery that has begun. */
export type Progress = (
  | { outcome: 'finished' }
  /** Nothing new is known, so what was known still stands. */
  | { outcome: 'unchanged' }
  | { outcome: 'under-way'; why?: Explanation | undefined }
  | { outcome: 'stalled'; why: Explanation }
  | { outcome: 'failed'; why: Explanation }
) & {
  effects?: PodEffect[];
  /** What has been learned about the delivery itself. */
  update?: Pick<Delivery, 'cachedOn' | 'soakingSince'>;
  /** When to look again, if no watch will tell us. */
  requeueAfterMs?: number;
};

/** When the delivery began, or last gave rise to a pod. */
export function lastProgressAt(pods: readonly OwnedPod[], { startedAt }: Delivery): number {
  return pods.reduce((latest, { createdAt }) => Math.max(latest, createdAt), startedAt);
}
