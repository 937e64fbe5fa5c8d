// Writes the pages under docs/reference, and the diagram of phases, that come from the source.
import { readFileSync, writeFileSync } from 'node:fs';
import { referencePages } from './reference/pages.ts';
import { phaseDiagram } from './reference/phases.ts';

for (const [path, text] of await referencePages()) writeFileSync(path, text);
writeFileSync('docs/states.md', readFileSync('docs/states.md', 'utf8').replace(/```mermaid[^`]*```/, phaseDiagram()));
