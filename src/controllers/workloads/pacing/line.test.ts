import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compareClaims, Line } from './line.ts';

const claims = fc
  .record({ name: fc.constantFrom(...'abcdef'), mayBeFix: fc.boolean(), since: fc.nat(3) })
  .map(({ name, ...claim }) => ({
    ...claim,
    workload: { metadata: { name, uid: name }, kind: { resource: { kind: 'Deployment' } } },
  }));

test('the line is always in the order that sorting would give', () => {
  const property = fc.property(fc.array(fc.tuple(claims, fc.boolean()), { maxLength: 40 }), (steps) => {
    const [line, waiting] = [new Line(), new Map()];
    for (const [claim, joins] of steps) {
      if (joins) line.put(claim);
      else line.remove(claim.workload);
      waiting[joins ? 'set' : 'delete'](claim.workload.metadata.uid, claim);
      const sorted = [...waiting.values()].sort(compareClaims);
      expect(line.first(Infinity, () => true)).toEqual(sorted);
      expect(line.first(2, ({ mayBeFix }) => !mayBeFix)).toEqual(
        sorted.filter(({ mayBeFix }) => !mayBeFix).slice(0, 2),
      );
    }
  });
  fc.assert(property, { seed: 1 });
});
