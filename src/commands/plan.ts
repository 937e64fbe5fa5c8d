import { makePlan } from '../inspect/plan/plan.ts';
import { connect } from './connect.ts';
import type { PlanFlags } from './inspect-flags.ts';
import { operatorFrom } from './operator-flags.ts';
import { print, printedAsData, printNotes } from './output.ts';
import { planAsMarkdown, planAsText } from './plan-formats.ts';

export async function plan(flags: PlanFlags): Promise<void> {
  const { failOn = [], exitCode, output } = flags;
  const operator = operatorFrom(flags);
  const { stdin, env } = process;
  const result = await makePlan({ ...flags, operator, connect: () => connect(flags), stdin, env });
  const gates = exitCode ? [...failOn, 'deliveries' as const] : failOn;
  if (gates.some((list) => result[list].length > 0)) process.exitCode = 2;
  if (printedAsData(output, result)) return;
  if (output === 'markdown') return print(planAsMarkdown(result));
  print(planAsText(result));
  printNotes(result.notes);
}
