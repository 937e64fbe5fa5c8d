import type { WorkloadState } from '../../../delivery/workload-state/state.ts';
import { SECOND } from '../../../kube/clock.ts';
import { describeMissing } from '../../../sources/consumption.ts';
import type { NoticedChange, Observed } from '../observe/observed.ts';
import { lastChangedAt, type SourceChanges } from './source-changes.ts';

/** When the sources were first and last seen to move, from which a quiet period counts. Undefined if nothing waits. */
export function notice(
  { pending }: WorkloadState,
  { changes, delivered }: SourceChanges,
  { consumption, noticed, now, serverNow }: Observed,
): NoticedChange | undefined {
  const missing = describeMissing(consumption);
  if (!missing && changes.length === 0) return undefined;
  const isMissing = missing !== undefined;
  const digests = Object.values(delivered).map(({ digest }) => digest);
  const content = missing ?? digests.join();
  const before = noticed?.isMissing === isMissing ? noticed : undefined;
  if (before?.content === content) return before;

  // A change that was there when we came has been quiet since it was made.
  const wasThere =
    !isMissing && !noticed && changes.every(({ consumed }) => consumed.state && consumed.state.seenAt === undefined);
  const lastAt = wasThere ? Math.round(Math.min(now, lastChangedAt(changes) + SECOND - serverNow + now)) : now;
  const firstAt = before?.firstAt ?? (isMissing ? undefined : pending?.seenAt) ?? lastAt;
  return { firstAt, lastAt, content, isMissing };
}
