import fc from 'fast-check';
import { expect, test } from 'vitest';
import { planStages, rankOf } from './stages.ts';

const dueOf = (ranks) => ranks.map((rank, index) => ({ name: `w${String(index).padStart(3, '0')}`, rank }));

test('stages have 1, 4 and 16 workloads, and those that cannot be a trial come last', () => {
  const stages = planStages(dueOf([undefined, ...Array(30).fill(1), undefined]), []);
  expect(stages.map(({ members, mayBegin, isTrial }) => [members.length, mayBegin, isTrial])).toEqual([
    [1, true, true],
    [4, false, true],
    [16, false, true],
    [9, false, true],
    [2, false, false],
  ]);
});

test('a workload whose last trial showed nothing does not go first for that', () => {
  const rankAfter = (delivery) =>
    rankOf(
      { mode: { action: 'restart' } },
      { replicas: 2, readyReplicas: 2, podsAtRisk: 2 },
      { sources: {}, delivery: delivery && { stages: { 'configmap/app': { number: 1 } }, ...delivery } },
      'configmap/app',
    );
  expect(rankAfter({ phase: 'Progressing' })).toBeLessThan(rankAfter(undefined));
  expect(rankAfter({ phase: 'Succeeded', trial: 'skipped' })).toBe(rankAfter(undefined));
  expect(rankAfter({ phase: 'Failed', trial: 'skipped' })).toBeUndefined();
});

test('in whatever order workloads begin and pass, each keeps its stage, and none begins before the stage before has passed', () => {
  const ranks = fc.array(fc.option(fc.nat(3), { nil: undefined }), { minLength: 1, maxLength: 30 });
  const property = fc.property(ranks, fc.infiniteStream(fc.nat()), (each, choices) => {
    let due = dueOf(each);
    const planned = new Map(
      planStages(due, []).flatMap(({ number, members }) => members.map((name) => [name, number])),
    );
    const given = [];
    while (due.length > 0) {
      const ready = planStages(due, given).filter(({ mayBegin }) => mayBegin);
      const moves = [
        ...ready.flatMap(({ number, members, isTrial }) => members.map((name) => ({ name, stage: number, isTrial }))),
        ...given.filter(({ holdsNextStage }) => holdsNextStage),
      ];
      const move = moves[choices.next().value % moves.length];
      if (move.holdsNextStage) move.holdsNextStage = false;
      else {
        expect(move.stage).toBe(planned.get(move.name));
        expect(given.filter(({ stage, holdsNextStage }) => stage < move.stage && holdsNextStage)).toEqual([]);
        if (move.isTrial) given.push({ ...move, holdsNextStage: true });
        due = due.filter(({ name }) => name !== move.name);
      }
    }
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
