// KNOCKON_HISTORIES and KNOCKON_SEED choose other histories. KNOCKON_SURVEY=1 plays them all, and lists each breach.
import { playHistory } from './play-history.ts';
import fc from 'fast-check';
import { expect, test } from 'vitest';
// In one process, the operator's code is loaded and warmed up only once.
import './examples.ts';
import './shipping.ts';
import { histories } from './histories.ts';
import { RULES } from './simulation.ts';

const numRuns = Number(process.env.KNOCKON_HISTORIES ?? 30);
const seed = Number(process.env.KNOCKON_SEED ?? 1);
const timeout = 300_000 + numRuns * 2000;

const REASONS = ['Current', 'UnderWay', 'Soaking', 'TakenBack', 'RollingBack', 'RolledBack'];

test.skipIf(process.env.KNOCKON_SURVEY)('knockon keeps its promises in random histories', { timeout }, async () => {
  const counts = new Map<string, number>();
  const property = fc.asyncProperty(histories, async (history) => {
    const simulation = await playHistory(history);
    for (const [what, count] of simulation.counts) counts.set(what, (counts.get(what) ?? 0) + count);
    simulation.assertNoBreach();
  });
  // Shrinking a failure ends in time for it to be reported.
  const limits = { interruptAfterTimeLimit: timeout - 30_000, markInterruptAsFailure: true };
  await fc.assert(property, { seed, numRuns, includeErrorInReport: true, ...limits });

  // The checks must not pass for want of cases, or by their exceptions. An undo that is respected leaves none to count.
  const expected = [...RULES.filter((rule) => rule !== 'an undo is respected'), ...REASONS];
  expect(expected.filter((name) => !counts.has(name))).toEqual([]);
  expect(counts.get('delivery in doubt') ?? 0).toBeLessThan(counts.get('delivery beyond doubt') / 10);
});

test.runIf(process.env.KNOCKON_SURVEY).for(fc.sample(histories, { seed, numRuns }).map((each, index) => [index, each]))(
  'history %i',
  async ([, history], { onTestFailed }) => {
    onTestFailed(() => console.error(JSON.stringify(history)));
    (await playHistory(history)).assertNoBreach();
  },
);
