import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { phaseDiagram } from '../../../../scripts/reference/phases.ts';

test('the diagram in the docs is the transition table (if not: npm run generate)', () => {
  expect(readFileSync(new URL('../../../../docs/states.md', import.meta.url), 'utf8')).toContain(phaseDiagram());
});
