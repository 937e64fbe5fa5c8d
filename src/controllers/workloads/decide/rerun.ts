import type { Delivery } from '../../../delivery/workload-state/state.ts';
import { cutName } from '../../../kube/objects.ts';
import { ask, type Observed } from '../observe/observed.ts';
import { HEALTH_RECHECK, type Trouble } from './blame.ts';
import type { Progress } from './progress.ts';

/** The Job that a delivery launches is named from its id, so a crash neither loses nor repeats a run. */
export function launchedJobName(workloadName: string, { id }: Delivery): string {
  return `${cutName(workloadName, 46)}-${id.slice(0, 10)}`;
}

/** A re-run is finished when its Job has completed, or has been deleted, or a later run has succeeded. */
export function judgeRerun({ phase, startedAt }: Delivery, observed: Observed): Progress {
  const { launchedJob, run } = observed;
  const hasSucceededSince = (run?.lastSucceededAt ?? 0) > startedAt;
  // A Job that its TTL has removed was not dismissed by anyone.
  if (!launchedJob)
    return { event: phase === 'Failed' && run?.expires && !hasSucceededSince ? 'unchanged' : 'finished' };
  if (launchedJob.phase === 'idle') return { event: 'progressing' };
  if (launchedJob.phase === 'succeeded' || (launchedJob.phase === 'failed' && hasSucceededSince))
    return { event: 'finished' };

  // A run has one try, so unlike a server's its first exit counts.
  const [trouble] = ask(observed, 'pods').flatMap(({ metadata, failures }) =>
    failures
      .filter(({ exitCode, recoveredAt }) => exitCode !== 0 && recoveredAt === undefined)
      .map(({ container, exitCode, reason: detail }): Trouble => {
        const about = { pod: metadata.name, container, exitCode, detail };
        return exitCode ? { type: 'exits', ...about } : { type: 'cannot-start', ...about, notBlamed: 'other-cause' };
      }),
  );
  if (launchedJob.phase === 'failed')
    return { event: 'failed', trouble: trouble ?? { type: 'job', detail: launchedJob.name } };
  const requeueAfterMs = HEALTH_RECHECK;
  if (trouble) return { event: 'failed', trouble, requeueAfterMs };
  return { event: phase === 'Failed' ? 'unchanged' : 'progressing', requeueAfterMs };
}
