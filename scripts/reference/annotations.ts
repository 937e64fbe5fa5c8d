// The names come from the source, and their descriptions from annotations.yaml. The two must agree.
import { readdirSync, readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { INHERITED } from '../../src/controllers/workloads/policy/namespace-defaults.ts';
import { SETTINGS } from '../../src/controllers/workloads/policy/policy.ts';
import { code, table } from './markdown.ts';

type Descriptions = Record<string, string>;
interface Described {
  workload: Descriptions;
  elsewhere: Record<string, [on: string, meaning: string]>;
  written: Record<string, [on: string, meaning: string]>;
  internal: string[];
}

const SOURCE = new URL('../../src/', import.meta.url);

export function annotationsPage(): string[] {
  const described: Described = parse(readFileSync(new URL('annotations.yaml', import.meta.url), 'utf8'));
  const { workload, elsewhere, written, internal } = described;
  assertSame(SETTINGS, Object.keys(workload));
  assertSame([...SETTINGS, ...namesInSource()], [...[workload, elsewhere, written].flatMap(Object.keys), ...internal]);
  const rowsOf = (entries: Described['written']): string[][] =>
    Object.entries(entries).map(([name, cells]) => [code(name), ...cells]);
  return [
    '# Annotations and labels',
    "Every name here starts with `knockon.dev/`. knockon also reads [Reloader's and Wave's annotations](../migrating.md#annotations).",
    '## On a workload',
    table(
      ['Annotation', 'Value'],
      SETTINGS.map((name) => [code(name), workload[name]]),
    ),
    `${INHERITED.map(code).join(', ')} can also be [defaults on a Namespace](../namespace-defaults.md).`,
    '## On other objects',
    table(['Name', 'Where', 'Value'], rowsOf(elsewhere)),
    '## Written by knockon',
    'Leave these out of your manifests. Any name that is not on this page is internal to knockon.',
    table(['Name', 'Where', 'Meaning'], rowsOf(written)),
  ];
}

/** Every string in the source that is a whole name, as `'knockon.dev/record'` and `` `${GROUP}/checkpoint` `` are. */
function namesInSource(): string[] {
  return readdirSync(SOURCE, { recursive: true, encoding: 'utf8' })
    .filter((file) => /(?<!\.test)\.ts$/.test(file))
    .flatMap((file) => {
      const text = readFileSync(new URL(file, SOURCE), 'utf8');
      return text.match(/(?<='knockon\.dev\/)[a-z-]+(?=')|(?<=`\$\{(?:GROUP|group)\}\/)[a-z-]+(?=`)/g) ?? [];
    });
}

function assertSame(used: string[], described: string[]): void {
  const file = 'scripts/reference/annotations.yaml';
  const missing = used.filter((name) => !described.includes(name));
  const unused = described.filter((name) => !used.includes(name));
  if (missing.length > 0) throw new Error(`describe these in ${file}: ${[...new Set(missing)].join(', ')}`);
  if (unused.length > 0) throw new Error(`the source no longer has these, so remove them from ${file}: ${unused}`);
}
