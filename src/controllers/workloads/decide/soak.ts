import type { Observed } from '../observe/observed.ts';

/** How long pods must stay ready, with no restart, before a delivery to this workload is finished. */
export function soakOf({ policy, settings }: Pick<Observed, 'policy' | 'settings'>): number {
  return policy.mode.action === 'rerun' ? 0 : (policy.soak ?? settings.workloads.soak);
}
