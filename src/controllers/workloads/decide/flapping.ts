import type { Noticed } from '../../../delivery/quiet.ts';
import type { WorkloadState } from '../../../delivery/workload-state/state.ts';
import { backOff, HOUR, MINUTE } from '../../../kube/clock.ts';

type Restarts = WorkloadState['restarts'];

const FLAP_COUNT = 5;
const FLAP_SPAN = 5 * MINUTE;

/** How many times the gap has been doubled. 0: restarts are not being slowed. */
function slowdownOf(restarts: Restarts, { firstAt }: Noticed): number {
  const { times = [], slowed = 0 } = restarts ?? {};
  const last = times.at(-1) ?? -Infinity;
  if (slowed > 0) return firstAt - last < FLAP_SPAN ? slowed + 1 : 0;
  return firstAt - (times.at(-FLAP_COUNT) ?? -Infinity) < FLAP_SPAN ? 1 : 0;
}

/**
 * The earliest that the next restart may begin. After five in five minutes the gap is two minutes, and doubles up
 * to an hour; five minutes without a change end that.
 */
export function nextRestartAt(restarts: Restarts, noticed: Noticed): number {
  const slowdown = slowdownOf(restarts, noticed);
  if (slowdown === 0) return 0;
  return Math.min((restarts?.times.at(-1) ?? 0) + backOff(slowdown, 2 * MINUTE, HOUR), noticed.lastAt + FLAP_SPAN);
}

export function withRestart(restarts: Restarts, noticed: Noticed, now: number): Restarts {
  const calm = now - noticed.lastAt >= FLAP_SPAN;
  const earlier = restarts?.times.filter((time) => now - time < FLAP_SPAN) ?? [];
  return {
    times: [...earlier, now].slice(-FLAP_COUNT),
    slowed: calm ? 0 : Math.min(64, slowdownOf(restarts, noticed)),
  };
}
