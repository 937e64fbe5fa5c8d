import { type Command, Option } from 'commander';
import { parseChoice, parseDurationFlag, parseNamespace } from '../controllers/flag-values.ts';
import type { ClusterScope } from '../inspect/survey.ts';
import type { ConnectionFlags } from '../kube/find-credentials.ts';
import { parseSelector } from '../kube/selectors.ts';

export type ClusterFlags = ConnectionFlags & ClusterScope;

export interface OutputFlags {
  output?: string;
}

export interface StatusFlags extends ClusterFlags, OutputFlags {
  watch?: boolean;
  wait?: boolean;
  unmanaged?: boolean;
  operatorFlags?: string;
  timeout: number;
}

export interface WhoFlags extends ClusterFlags, OutputFlags {
  key?: string;
}

/** The lists of a plan that `--fail-on` takes. */
const GATES = ['breaks', 'invalid', 'unknown', 'deliveries'] as const;
type Gate = (typeof GATES)[number];

export interface PlanFlags extends ClusterFlags, OutputFlags {
  filename: string[];
  from?: string[];
  fromGit?: string;
  fetchCharts?: boolean;
  exitCode?: boolean;
  failOn?: Gate[];
  operatorFlags?: string;
}

export interface ResumeFlags extends ClusterFlags {
  dryRun?: boolean;
  source?: string;
}

const DATA_FORMATS = ['json', 'yaml'];
const repeatable = (value: string, earlier: string[] = []): string[] => [...earlier, value];

function parseGates(text: string, earlier: Gate[] = []): Gate[] {
  const words = text.split(/[\s,]+/).filter(Boolean);
  return [...earlier, ...(words.length > 0 ? words : ['']).map((word) => parseChoice(GATES)(word))];
}

/** kubectl takes `-o=json`, of which commander makes the value `=json`. */
function short<T>(parse: (text: string, earlier?: T) => T): typeof parse {
  return (text, earlier) => parse(text.replace(/^=/, ''), earlier);
}

function selectorOption(): Option {
  return new Option('-l, --selector <labels>', 'only the dependents with these labels, as in kubectl').argParser(
    short(parseSelector),
  );
}

/** The commands that people run with their own kubeconfig and rights. */
export function addInspectingCommands(program: Command): void {
  const add = (
    usage: string,
    description: string,
    formats: string[],
    namespaceIs = "default: the context's",
  ): Command => {
    const command = program
      .command(usage)
      .description(description)
      .option('-n, --namespace <name>', namespaceIs, short(parseNamespace))
      .option('--kubeconfig <file>', 'default: KUBECONFIG, else ~/.kube/config')
      .option('--context <name>', 'the kubeconfig context to use')
      .option('--operator-namespace <name>', 'where knockon runs (default: found by its Lease)', parseNamespace);
    const output = new Option('-o, --output <format>', 'the format').choices(formats);
    return formats.length > 0 ? command.addOption(output.argParser(short(parseChoice(formats)))) : command;
  };

  add(
    'status [names...]',
    'show whether each dependent has its current config, or how far a change to one source has got',
    DATA_FORMATS,
  )
    .option('-A, --all-namespaces', 'every namespace, and the cluster-scoped kinds')
    .addOption(selectorOption())
    .option('-w, --watch', 'keep running, and print what changes')
    .option('--wait', 'wait until all are Current or have the change, or fail at the timeout')
    .option('--timeout <duration>', 'how long --wait waits (default: 5m)', parseDurationFlag)
    .option('--unmanaged', 'instead, list the workloads that use sources and have not opted in')
    .option(
      '--operator-flags <flags>',
      'assume that the operator runs with these flags (default: the flags of the running operator)',
    )
    .action(async (names: string[], flags: Partial<StatusFlags>) =>
      (await import('./status.ts')).status(names, { timeout: 300_000, ...flags }),
    );

  add(
    'why <dependent...>',
    'show what one dependent consumes, its last delivery, and what it waits for',
    DATA_FORMATS,
  ).action(async (words: string[], flags: ClusterFlags & OutputFlags) =>
    (await import('./why.ts')).why(words.join('/'), flags),
  );

  add('history <workload...>', 'list what was delivered to a workload, and how it ended', DATA_FORMATS).action(
    async (words: string[], flags: ClusterFlags & OutputFlags) =>
      (await import('./history.ts')).history(words.join('/'), flags),
  );

  add(
    'who <source...>',
    'show everything that uses a ConfigMap or Secret, and what a change would do to each',
    DATA_FORMATS,
  )
    .addOption(selectorOption())
    .option('--key <name>', 'only what uses this key')
    .action(async (words: string[], flags: WhoFlags) => (await import('./who.ts')).who(words.join('/'), flags));

  add(
    'plan',
    'show what applying manifests would deliver, and what it would break',
    [...DATA_FORMATS, 'markdown'],
    'the namespace for manifests that name none',
  )
    .requiredOption(
      '-f, --filename <path>',
      'a file, a folder, or - for standard input; may be repeated',
      short(repeatable),
    )
    .option('--from <path>', 'compare with these manifests, and use no cluster', repeatable)
    .option('--from-git <revision>', 'compare the same paths with this git revision, and use no cluster')
    .option('--fetch-charts', 'download the Helm charts that are not in the repository, and keep them in a cache')
    .option(
      '--operator-flags <flags>',
      'assume that the operator runs with these flags (default: the flags of the running operator)',
    )
    .option('--exit-code', 'exit 2 if anything would be delivered')
    .option('--fail-on <lists>', `exit 2 if there are any of these: ${GATES.join(', ')}`, parseGates)
    .action(async (flags: PlanFlags) => (await import('./plan.ts')).plan(flags));

  add('graph', 'draw sources and their dependents (default: as mermaid)', ['mermaid', 'dot', 'html', ...DATA_FORMATS])
    .option('-A, --all-namespaces', 'every namespace, and the cluster-scoped kinds')
    .addOption(selectorOption())
    .action(async (flags: ClusterFlags & OutputFlags) => (await import('./graph.ts')).graph(flags));

  for (const [verb, description] of [
    ['deliver', 'deliver now what waits for a workload, or try again what has failed'],
    ['rollback', 'take a pinned workload back to the version before its last change'],
  ] as const)
    add(`${verb} <workload...>`, description, []).action(async (words: string[], flags: ClusterFlags) =>
      (await import('./request.ts')).request(verb, words.join('/'), flags),
    );

  add('pause', 'the emergency stop: hold all deliveries', [], 'only in this namespace (default: everywhere)').action(
    async (flags: ClusterFlags) => (await import('./pause.ts')).pause(flags),
  );

  add('resume', 'list what a pause holds, and release it', [], "end this namespace's pause (default: every pause)")
    .option('--source <kind/name>', 'instead, release what waits because another rollout failed on this source')
    .option('--dry-run', 'list what is held, and release nothing')
    .action(async (flags: ResumeFlags) => {
      const { resume, resumeSource } = await import('./pause.ts');
      return flags.source === undefined ? resume(flags) : resumeSource(flags.source, flags);
    });
}
