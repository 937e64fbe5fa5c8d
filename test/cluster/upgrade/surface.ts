import { readdirSync, readFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { parse, parseAllDocuments } from 'yaml';
import type { TestCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import type { TestOperator } from '../../support/operator.ts';
import { configMap } from '../../support/workloads.ts';

const unique = (names: string[]) => [...new Set(names)].sort();

/** `a.b[].c: string` for each value in some JSON. */
function fieldsOf(value, path = ''): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => fieldsOf(item, `${path}[]`));
  if (typeof value !== 'object' || value === null) return [`${path}: ${typeof value}`];
  return Object.entries(value).flatMap(([name, below]) => fieldsOf(below, `${path}.${name}`));
}

/** The same for the values that a JSON schema allows, with each choice of an enum. */
function fieldsIn(schema, path = ''): string[] {
  return [
    `${path}: ${schema.type ?? 'any'}`,
    ...(schema.enum ?? []).map((choice) => `${path} = ${choice}`),
    ...Object.entries(schema.properties ?? {}).flatMap(([name, below]) => fieldsIn(below, `${path}.${name}`)),
    ...(schema.items ? fieldsIn(schema.items, `${path}[]`) : []),
  ];
}

async function flagsOf(checkout: string): Promise<string[]> {
  // Releases differ in where they keep these.
  const load = (...paths) => import(paths.map((path) => join(checkout, 'src', path)).find(existsSync));
  const { addRunFlags } = await load('controllers/flags.ts', 'commands/run/flags.ts');
  const { addInspectingCommands } = await load('commands/inspect-flags.ts', 'commands/inspect/flags.ts');
  const program = new Command();
  addRunFlags(program.command('run'));
  addInspectingCommands(program);
  return program.commands.flatMap((command) =>
    command.options.flatMap(({ short, long }) =>
      [short, long].filter(Boolean).map((flag) => `${command.name()} ${flag}`),
    ),
  );
}

function textOf(folder: string, wanted: RegExp): string {
  const files = readdirSync(folder, { recursive: true }).filter((file) => wanted.test(file));
  return files.map((file) => readFileSync(join(folder, file), 'utf8')).join('\n');
}

/** Every word in the code that can be a reason or a state. */
function reasonsOf(checkout: string): string[] {
  const code = textOf(join(checkout, 'src'), /(?<!\.test)\.ts$/);
  return unique(code.match(/(?<=')(?:[A-Z][a-z]+)+(?=')|\b(?:[A-Z][a-z]+)+(?=: ')/g));
}

/** The part of a surface that the user docs in `checkout` show, which is all that a release promises. */
export function documentedPart(surface: Record<string, string[]>, checkout: string): Record<string, string[]> {
  const manual = textOf(join(checkout, 'docs'), /(?<!architecture)\.md$/);
  const codeIn = (text: string) =>
    new Set(text.match(/```[^]*?```|`[^`]+`/g).flatMap((span) => span.match(/[\w-]+/g) ?? []));
  const anywhere = codeIn(manual);
  // A field of JSON output has a common name, such as `id`, which counts only where that output is described.
  const inOutput = codeIn(textOf(join(checkout, 'docs'), /(cli|compatibility)\.md$/));
  // `a.b[].c: string` is shown if `c` is, and `a.b = d` if `b` and `d` are.
  const wordsOf = (name: string) =>
    name
      .replace(/: [\w,]+$/, '')
      .split(' = ')
      .flatMap((part) => part.match(/[\w-]+/g)?.at(-1) ?? []);
  const isShown = (part: string, name: string) =>
    part === 'metrics'
      ? anywhere.has(/\w+/.exec(name)[0].replace(/_(bucket|sum|count)$/, ''))
      : wordsOf(name).every((word) => (part === 'json' ? inOutput : anywhere).has(word));
  return Object.fromEntries(
    Object.entries(surface).map(([part, names]) => [part, names.filter((name) => isShown(part, name))]),
  );
}

/** All that a program can see of the build in `checkout`, which is at work on the scenario's cluster. */
export async function surfaceOf(checkout: string, cluster: TestCluster, operators: TestOperator[]) {
  const binary = join(checkout, 'dist/cli.js');
  const print = async (args: string, input = '') =>
    (await knockonCommand(cluster, args.split(' '), { binary, input })).stdout;
  const json = [];
  for (const args of [
    'status -n shop',
    'why deployment/delivered -n shop',
    'why deployment/window -n shop',
    'who configmap/window -n shop',
    'graph -n shop',
    'plan -n shop -f -',
  ]) {
    const input = JSON.stringify(configMap('delivered', { value: 'planned' }));
    const printed = await print(`${args} -o json --operator-namespace knockon-plain`, input);
    json.push(...fieldsOf(JSON.parse(printed), args.split(' ')[0]));
  }
  const metrics = (await Promise.all(operators.map((operator) => operator.metrics()))).join('\n');
  const series = [...metrics.matchAll(/^(\w+)\{(.*)\}/gm)];
  const chart = (file) => parse(readFileSync(join(checkout, 'charts/knockon', file), 'utf8'));
  const crds = parseAllDocuments(await print('crds')).flatMap((document) => document.toJS() ?? []);
  return {
    flags: unique(await flagsOf(checkout)),
    json: unique(json),
    metrics: unique([
      ...metrics.match(/(?<=^# TYPE ).*/gm),
      ...series.flatMap(([, name, labels]) => labels.match(/\w+(?==")/g).map((label) => `${name}{${label}}`)),
    ]),
    alerts: unique(JSON.stringify(chart('alerts.yaml')).match(/(?<="alert":")\w+/g)),
    reasons: reasonsOf(checkout),
    libraryExports: unique(Object.keys(await import(join(checkout, 'src/engine/index.ts')))),
    chartValues: unique(fieldsIn(chart('values.schema.json'))),
    crdFields: unique(crds.flatMap(({ spec }) => fieldsIn(spec.versions[0].schema.openAPIV3Schema, spec.names.kind))),
  };
}

/** The code in the library's manual, as one module. */
export function libraryExamplesIn(checkout: string): string {
  const manual = readFileSync(join(checkout, 'docs/library.md'), 'utf8');
  return [...manual.matchAll(/```ts\n([^]*?)```/g)].map(([, text]) => text).join('\n');
}
