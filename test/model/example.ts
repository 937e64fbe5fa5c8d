// What the scripted histories share.
import { type Setup, Simulation } from './simulation.ts';
import { expect, test } from 'vitest';
import type { Action } from './actions.ts';

export const ROLLBACK = { 'on-failure': 'rollback' };
export const PIN = { pin: 'configmaps' };

/** Without `then`, things are left to settle. */
export const edit = (key: string, value: string, then?: number): Action => ({ do: 'edit', key, value, then });
export const config = (value: string, then?: number) => edit('files.one', value, then);

export function example(name: string, setup: Setup, script: (simulation: Simulation) => Promise<void>): void {
  test(name, async () => {
    const simulation = await Simulation.start(setup);
    await script(simulation).catch((error) => {
      error.message += `\n\n${simulation.describe()}`;
      throw error;
    });
    simulation.assertNoBreach();
  });
}

export function expectOutcome({ web }: Simulation, verdict: string, files: string[]): void {
  expect({ verdict: web.verdict, files: web.holding('files.one') }).toEqual({ verdict, files });
}
