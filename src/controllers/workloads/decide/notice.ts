import { SECOND } from '../../../kube/clock.ts';
import { describeMissing } from '../../../sources/consumption.ts';
import type { Observed } from '../observe/observed.ts';
import { lastChangedAt, type SourceChanges } from './source-changes.ts';
import { type AdoptedState, pendingOf } from '../../../delivery/workload-state/states.ts';

/** When the sources were first and last seen to move, from which a quiet period counts. Undefined if nothing waits. */
export function notice(
  state: AdoptedState,
  { changes, delivered }: SourceChanges,
  { consumption, now, clockSkew }: Observed,
): AdoptedState['noticed'] {
  const missing = describeMissing(consumption);
  if (!missing && changes.length === 0) return undefined;
  const isMissing = missing !== undefined;
  const digests = Object.values(delivered).map(({ digest }) => digest);
  const content = missing ?? digests.join();
  const before = state.noticed?.isMissing === isMissing ? state.noticed : undefined;
  if (before?.content === content) return before;

  // A change that was there when we came has been quiet since it was made.
  const wasThere =
    !isMissing &&
    !state.noticed &&
    changes.every(({ consumed }) => consumed.state && consumed.state.seenAt === undefined);
  const lastAt = wasThere ? Math.round(Math.min(now, lastChangedAt(changes) + SECOND - clockSkew)) : now;
  const firstAt = before?.firstAt ?? (isMissing ? undefined : pendingOf(state)?.seenAt) ?? lastAt;
  return { firstAt, lastAt, content, isMissing };
}
