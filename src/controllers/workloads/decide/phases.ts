// The phases of a delivery, and the only moves between them. The diagram in `docs/states.md` is made from this table.
import { type Explanation, STATES } from '../../../delivery/workload-state/reasons.ts';
import type { Condition, Delivery, Phase } from '../../../delivery/workload-state/state.ts';

export const EVENTS = {
  progressing: 'pods are getting it',
  soaking: 'every pod has it',
  finished: 'every pod has it and is ready',
  failed: 'pods fail, or time runs out',
  undone: 'someone undoes it',
  rollback: 'the change is blamed, and on-failure is rollback',
} as const;

export type PhaseEvent = keyof typeof EVENTS;

/**
 * A new delivery takes the place of the last, whatever phase that is in. It begins in Progressing; in Undone if it was
 * undone while knockon was down; in Succeeded in a dry run; and in RollingBack if it is a rollback.
 */
export const TRANSITIONS: Record<Phase, Partial<Record<PhaseEvent, Phase>>> = {
  Progressing: { soaking: 'Soaking', finished: 'Succeeded', failed: 'Failed', undone: 'Undone' },
  Soaking: { progressing: 'Progressing', finished: 'Succeeded', failed: 'Failed', undone: 'Undone' },
  Succeeded: { failed: 'Failed', undone: 'Undone' },
  Failed: {
    progressing: 'Progressing',
    soaking: 'Soaking',
    finished: 'Succeeded',
    undone: 'Undone',
    rollback: 'RollingBack',
  },
  Undone: { finished: 'Succeeded' },
  RollingBack: { finished: 'RolledBack', failed: 'RollbackFailed' },
  RollbackFailed: { progressing: 'RollingBack', finished: 'RolledBack' },
  RolledBack: { rollback: 'RollingBack', failed: 'RollbackFailed' },
};

/** An event that the table does not list for a phase leaves that phase as it is. */
export function phaseAfter({ phase }: Pick<Delivery, 'phase'>, event: PhaseEvent): Phase {
  return TRANSITIONS[phase][event] ?? phase;
}

/** Whether it will come to an end with nobody's help. */
export function isUnderWay({ phase, condition }: Delivery): boolean {
  return (phase === 'Progressing' || phase === 'Soaking') && (!condition || STATES[condition.reason] === 'Delivering');
}

/** Whether the pods have it. A reload that only awaits its confirming call counts. */
export function hasArrived({ phase, condition }: Delivery): boolean {
  return phase === 'Succeeded' || (phase === 'Progressing' && condition?.reason === 'Confirming');
}

/** Keeps the time of a condition that has the same reason. */
export function conditionFor({ reason, message }: Explanation, before: Condition | undefined, now: number): Condition {
  return { reason, message, since: before?.reason === reason ? before.since : now };
}
