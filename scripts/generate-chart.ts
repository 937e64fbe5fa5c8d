// Writes what the chart takes from the source: each controller's RBAC rules and CRDs. With names, only theirs.
import { mkdirSync, writeFileSync } from 'node:fs';
import { generatedChartFiles } from './chart-files.ts';

mkdirSync('charts/knockon/generated', { recursive: true });
for (const [path, text] of await generatedChartFiles(process.argv.length > 2 ? process.argv.slice(2) : undefined))
  writeFileSync(path, text);
