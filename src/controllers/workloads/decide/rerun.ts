import { describeCauses } from '../../../delivery/record.ts';
import { cutName } from '../../../kube/objects.ts';
import type { Observed, Question } from '../observe/observed.ts';
import type { Delivery, OpenDelivery } from '../../../delivery/workload-state/states.ts';
import { failedBy, findFailingPod, HEALTH_RECHECK } from './blame.ts';
import type { Progress } from './progress.ts';

/** The Job that a delivery launches is named from its id, so a crash neither loses nor repeats a run. */
export function launchedJobName(workloadName: string, { id }: Delivery): string {
  return `${cutName(workloadName, 46)}-${id.slice(0, 10)}`;
}

/** A re-run is finished when its Job has completed, or has been deleted, or a later run has succeeded. */
export function judgeRerun({ name, delivery }: OpenDelivery, observed: Observed): Progress | Question {
  const { launchedJob, run, pods, now, podsListedAt = 0 } = observed;
  const hasSucceededSince = (run?.lastSucceededAt ?? 0) > delivery.startedAt;
  // A Job that its TTL has removed was not dismissed by anyone.
  if (!launchedJob)
    return { outcome: name === 'Failed' && run?.expires && !hasSucceededSince ? 'unchanged' : 'finished' };
  if (launchedJob.phase === 'idle') return { outcome: 'under-way' };
  if (launchedJob.phase === 'succeeded' || (launchedJob.phase === 'failed' && hasSucceededSince))
    return { outcome: 'finished' };

  const requeueAfterMs = Math.max(delivery.startedAt, podsListedAt) + HEALTH_RECHECK - now;
  if (!pods)
    return launchedJob.phase === 'running' && requeueAfterMs > 0 && !observed.podsCanBeWatched
      ? { outcome: 'unchanged', requeueAfterMs }
      : { ask: 'pods' };
  const failing = findFailingPod(pods, delivery.changedAt, observed);
  if (launchedJob.phase === 'running') {
    if (failing) return failedBy(failing, 'PodFailing', delivery);
    return { outcome: name === 'Failed' ? 'unchanged' : 'under-way', requeueAfterMs: HEALTH_RECHECK };
  }
  if (failing) return { ...failedBy(failing, 'PodFailing', delivery), requeueAfterMs: Infinity };
  const message = `job/${launchedJob.name}, which was run for the change to ${describeCauses(delivery.causes)}, has failed. Fix the source${run?.expires ? '' : ', or delete that Job to dismiss this'}.`;
  return { outcome: 'failed', why: { reason: 'PodFailing', message } };
}
