// Two installations may watch one workload by mistake. The one whose record it bears keeps it, and both say so.
import { RECORD } from '../../delivery/record.ts';
import type { Explanation } from '../../delivery/workload-state/reasons.ts';
import { CONTESTED_BY, type Workload } from './workload.ts';

/** What the installation that stands back says. */
export function explainStandingBack(keptBy: string, ourNamespace: string): Explanation {
  const message = `The knockon in namespace ${keptBy} looks after this workload, so the knockon in ${ourNamespace} leaves it alone. Narrow --namespaces on one of them. To hand it over, stop the first and remove the annotation ${RECORD}.`;
  return { reason: 'InstallationsOverlap', message };
}

/** What the installation that keeps the workload says, if another has left its mark on it. */
export function describeContest({ contestedBy }: Workload, ourNamespace: string): string | undefined {
  if (contestedBy === undefined || contestedBy === ourNamespace) return undefined;
  return `The knockon in namespace ${contestedBy.slice(0, 63)} watches this workload too, and leaves it to the one in ${ourNamespace}. Narrow --namespaces on one of them, then remove the annotation ${CONTESTED_BY}.`;
}
