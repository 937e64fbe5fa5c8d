import type { Subject } from '../../engine/events.ts';
import { labelOf, type Watch } from '../../engine/view.ts';
import { keyOf } from '../../kube/objects.ts';
import type { Cause } from '../record.ts';

/** The most urgent comes first. */
export const OUTCOMES = ['failed', 'rolled-back', 'blocked', 'delivered'] as const;
export type OutcomeName = (typeof OUTCOMES)[number];

/** How a change has ended for one dependent. */
export interface Outcome {
  outcome: OutcomeName;
  subject: Subject & Pick<Watch, 'label'>;
  /** Those of `knockon status`. A delivered change has neither. */
  reason?: string | undefined;
  message?: string | undefined;
  /** With each source named as it is seen from the dependent's namespace. */
  causes: readonly Cause[];
  /** The dependent's own `knockon.dev/receiver`. */
  receiver: string | undefined;
}

export function dependentId(kind: string, key: string): string {
  return `${kind} ${key}`;
}

export function idOf(subject: Outcome['subject']): string {
  return dependentId(labelOf(subject), keyOf(subject.metadata));
}

/** Among equally urgent outcomes the namespaces take turns, so a list that is cut short still shows each of them. */
export function mostUrgentFirst(outcomes: readonly Outcome[]): Outcome[] {
  const counts = new Map<string, number>();
  const ranked = outcomes.map((each) => {
    const key = `${each.outcome} ${each.subject.metadata.namespace}`;
    const turn = counts.get(key) ?? 0;
    counts.set(key, turn + 1);
    return { each, rank: OUTCOMES.indexOf(each.outcome), turn };
  });
  return ranked.sort((a, b) => a.rank - b.rank || a.turn - b.turn).map(({ each }) => each);
}
