import { MINUTE } from '../../../kube/clock.ts';
import { isHot } from '../policy/mode.ts';
import type { Observed, Question } from '../observe/observed.ts';
import type { Delivery, DeliveryState, OpenDelivery } from '../../../delivery/workload-state/states.ts';
import { judgeEviction } from './evict.ts';
import { judgeSoak } from './judge-soak.ts';
import { judgeKubeletCaches } from './kubelet-cache.ts';
import { failedBy, findFailingPod, HEALTH_RECHECK } from './blame.ts';
import type { Progress } from './progress.ts';
import { judgeReload } from './reload-plan.ts';
import { judgeRerun } from './rerun.ts';
import { judgeRollback } from './rollback.ts';
import { judgeRollout } from './rollout-progress.ts';

/** A pod with no readiness probe is ready at once, so a delivery can finish just before its pods crash. */
export const LATE_FAILURES_COUNT_FOR = 2 * MINUTE;

/** What the pods show of the last delivery. That we have made a write, or a call, is never enough. */
export function judgeDelivery(state: DeliveryState, observed: Observed): Progress | Question {
  if (state.name === 'Current') return state.last ? judgeFinished(state.last, observed) : { outcome: 'unchanged' };
  const progress = judgeOpen(state, observed);
  const hasReachedPods = 'outcome' in progress && progress.outcome === 'finished';
  if (!hasReachedPods) return progress;
  const cached = judgeKubeletCaches(state.delivery, observed);
  return 'outcome' in cached && cached.outcome === 'finished' ? judgeSoak(state, observed) : cached;
}

/** Whether a pod is not ready so soon after a delivery that the delivery may be the cause. */
export function mayFailLate(last: (Delivery & { finishedAt: number }) | undefined, observed: Observed): boolean {
  const { now, rollout, template } = observed;
  const isRecent = last !== undefined && now < last.finishedAt + LATE_FAILURES_COUNT_FOR;
  const hasUnreadyPod = rollout.readyReplicas < rollout.replicas || rollout.phase === 'progressing';
  return isRecent && last.baseTemplate === template.digest && hasUnreadyPod;
}

function judgeOpen(state: OpenDelivery, observed: Observed): Progress | Question {
  const { action } = state.delivery;
  if (state.name === 'RolledBack') return judgeRollback(state.delivery, observed);
  if (isHot(action)) return judgeReload(state, observed);
  if (action === 'evict') return judgeEviction(state, observed);
  return action === 'rerun' ? judgeRerun(state, observed) : judgeRollout(state, observed);
}

function judgeFinished(last: Delivery, observed: Observed): Progress | Question {
  if (!observed.pods) return { ask: 'pods' };
  const failing = findFailingPod(observed.pods, last.changedAt, observed);
  return failing
    ? failedBy(failing, isHot(last.action) ? 'PodFailing' : 'RolloutFailed', last)
    : { outcome: 'unchanged', requeueAfterMs: HEALTH_RECHECK };
}
