// The diagram of a delivery's phases in `docs/states.md`.
import { EVENTS, TRANSITIONS } from '../../src/controllers/workloads/decide/phases.ts';

export function phaseDiagram(): string {
  const moves = Object.entries(TRANSITIONS).flatMap(([from, events]) =>
    Object.entries(events).map(([event, to]) => `  ${from} --> ${to}: ${EVENTS[event as keyof typeof EVENTS]}`),
  );
  return ['```mermaid', 'stateDiagram-v2', '  [*] --> Progressing: a delivery begins', ...moves, '```'].join('\n');
}
