// Plays a history to its end: its own actions, then a fix with every obstacle gone, and then a time of rest.
import { Simulation } from './simulation.ts';
import type { Action } from './actions.ts';
import { KEYS } from './app.ts';
import type { History } from './histories.ts';

export async function playHistory({ setup, actions }: History): Promise<Simulation> {
  const simulation = await Simulation.start(setup);
  // Rotations of the Secret do not wait for a window.
  await simulation.play({ do: 'urgent', source: 'secret', then: 0 }, ...actions, { do: 'down', on: false });
  await checkFixGetsThrough(simulation);
  await checkIsSilentAtRest(simulation);
  return simulation;
}

async function checkFixGetsThrough(simulation: Simulation): Promise<void> {
  const { web, check } = simulation;
  const obstacles: Action[] = [
    ...(['pause', 'refuseWrites', 'refuseRestarts', 'missWebhook'] as const).map((name) => ({ do: name, on: false })),
    { do: 'quota' },
    { do: 'flaky', how: 'none' },
    { do: 'killAfterWrites', writes: Infinity },
  ];
  if (web.kind !== 'Job') {
    const onChange = web.policy('on-change') === 'notify' ? 'restart' : web.policy('on-change');
    const set = { 'on-change': onChange, window: undefined, ignore: undefined };
    obstacles.push({ do: 'policy', set }, { do: 'holdRollout', on: false }, { do: 'scale', replicas: 2 });
  }
  await simulation.play(...obstacles.map((action) => ({ ...action, then: 0 })), { do: 'wait', then: 70_000 });
  await simulation.play(...KEYS.map((key) => ({ do: 'edit', key, value: 'fixed', then: 0 }) as const), { do: 'wait' });

  const isFixed = ({ holds = {}, isReady }) =>
    (isReady || web.kind === 'Job') && Object.values(holds).every((value) => value === 'fixed');
  check('a fix gets through', web.pods.length > 0 && web.pods.every(isFixed), 'some pod is not ready on the fix');
  check('a fix gets through', web.verdict === 'Current', `it is ${web.verdict} after the fix`);
}

/** Neither the process that is running nor a fresh one has anything to write. */
async function checkIsSilentAtRest(simulation: Simulation): Promise<void> {
  const { web, operator, check } = simulation;
  if (web.verdict !== 'Current') return;
  const count = operator.writes.length;
  await simulation.play({ do: 'wait', then: 600_000 }, { do: 'kill', then: 600_000 });
  check('silent at rest', operator.writes.length === count, `it sent ${operator.writes[count]?.what}`);
}
