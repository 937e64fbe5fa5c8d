import { describeCauses } from '../../../delivery/record.ts';
import { formatDuration } from '../../../kube/durations.ts';
import { soakOf } from './soak.ts';
import type { Observed } from '../observe/observed.ts';
import type { OpenDelivery } from '../../../delivery/workload-state/states.ts';
import { HEALTH_RECHECK } from './blame.ts';
import type { Progress } from './progress.ts';

/** For a delivery that every pod has. A pod that restarts has failed it already; one that is not ready puts the end off. */
export function judgeSoak({ name, delivery }: OpenDelivery, observed: Observed): Progress {
  const soak = soakOf(observed);
  const now = Math.round(observed.now + observed.clockSkew);
  const { soakingSince = now } = delivery;
  const living = observed.pods?.filter(({ terminating }) => !terminating) ?? [];
  if (soak === 0 || living.length === 0 || name === 'TakenBack' || delivery.action === 'none')
    return { outcome: 'finished' };

  // Pods that come later, as from an autoscaler, would put the end off for ever.
  const soaked = living.filter(({ createdAt }) => createdAt <= soakingSince);
  const unready = soaked.find(({ ready }) => !ready);
  const change = describeCauses(delivery.causes);
  if (unready && now >= Math.max(soakingSince, unready.readyChangedAt) + soak) {
    const message = `Pod ${unready.metadata.name} did not stay ready after the change to ${change}. Look at the pod, or fix the source.`;
    return { outcome: 'failed', why: { reason: 'RolloutFailed', message }, requeueAfterMs: HEALTH_RECHECK };
  }
  const timeLeft =
    soaked.reduce((latest, { readyChangedAt }) => Math.max(latest, readyChangedAt), soakingSince) + soak - now;
  if (timeLeft <= 0) return { outcome: 'finished' };
  const message = `Every pod has the change to ${change}, and must stay ready for ${formatDuration(soak)}.`;
  return {
    outcome: 'under-way',
    why: { reason: 'Soaking', message },
    update: { soakingSince },
    requeueAfterMs: Math.min(timeLeft, HEALTH_RECHECK),
  };
}
