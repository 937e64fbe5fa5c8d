// Answers `knockon __complete WORDS…` in the format of Cobra, which kubectl asks of its plugins: a line for each
// candidate, with any description after a tab, and then a directive. The last word is the one being typed.
import type { Command, Option } from 'commander';
import { parseWorkloadKind } from '../controllers/workloads/settings.ts';
import { loadKinds } from '../inspect/dependents.ts';
import { findOperators } from '../inspect/operator.ts';
import type { Connection } from '../inspect/survey.ts';
import { SECOND } from '../kube/clock.ts';
import { isNamedBy } from '../kube/kind-names.ts';
import { configMaps, namespaces, pods, type Resource, secrets } from '../kube/resources.ts';
import { isCopy } from '../sources/copy-marks.ts';
import { commandFirst, optionAwaitingValue } from './command-first.ts';
import { connect } from './connect.ts';
import { readContextNames } from './contexts.ts';
import type { ClusterFlags } from './inspect-flags.ts';
import { plain } from './output.ts';

const DIRECTIVES = { files: 0, words: 4, unfinishedWords: 6 };
/** A cluster that does not answer must not hang the user's shell. */
const DEADLINE = 5 * SECOND;

interface Answer {
  directive: keyof typeof DIRECTIVES;
  candidates: (readonly [value: string, description?: string])[];
}

interface Kind {
  resource: Resource;
  shortNames: readonly string[];
}

const FILES: Answer = { directive: 'files', candidates: [] };
const oneOf = (values: readonly string[]): Answer => ({ directive: 'words', candidates: values.map((each) => [each]) });

const SOURCES: Kind[] = [
  { resource: configMaps, shortNames: ['cm'] },
  { resource: secrets, shortNames: [] },
];
const PODS: Kind = { resource: pods, shortNames: ['po'] };
/** What the commands that take a dependent's name take besides. */
const BESIDE_DEPENDENTS: Record<string, Kind[]> = {
  status: [...SOURCES, PODS],
  why: [PODS],
  history: [PODS],
  deliver: [],
  rollback: [],
};

export async function printCompletions(program: Command, words: readonly string[]): Promise<void> {
  setTimeout(() => process.exit(), DEADLINE);
  const { directive, candidates } = await complete(program, words);
  const lines = [
    ...candidates.map((parts) => parts.map((part = '') => plain(part)).join('\t')),
    `:${DIRECTIVES[directive]}`,
  ];
  process.stdout.write(`${lines.join('\n')}\n`, () => process.exit());
}

export async function complete(program: Command, words: readonly string[]): Promise<Answer> {
  // `--output=j` is completed as `--output j` is.
  const [, flag, typed = ''] = /^(?:(-[^=]*)=)?(.*)$/s.exec(words.at(-1) ?? '') ?? [];
  const earlier = [...words.slice(0, -1), ...(flag ? [flag] : [])];
  const { directive, candidates } = await answerFor(program, earlier, typed).catch(() => oneOf([]));
  return { directive, candidates: candidates.filter(([value]) => value.startsWith(typed)) };
}

async function answerFor(program: Command, earlier: readonly string[], typed: string): Promise<Answer> {
  const help = program.createHelp();
  const [name, ...rest] = commandFirst(program, earlier);
  const command = program.commands.find((each) => each.name() === name);
  const options = command?.options ?? program.commands.flatMap((each) => each.options);
  const given = command ? rest : earlier;
  const flags = clusterFlagsIn(options, given);

  const option = optionAwaitingValue(options, earlier.at(-1));
  if (option) return valuesOf(option, flags, typed);
  if (typed.startsWith('-')) {
    const visible = help.visibleOptions(command ?? program);
    return { directive: 'words', candidates: visible.map(({ long = '', description }) => [long, description]) };
  }
  if (!command)
    return {
      directive: 'words',
      candidates: help.visibleCommands(program).map((each) => [each.name(), each.description()]),
    };
  const [argument] = command.registeredArguments;
  if (!argument || argument.argChoices) return oneOf(argument?.argChoices ?? []);

  const connection = await connect(flags);
  const [first] = given.filter(
    (word, index) => !word.startsWith('-') && !optionAwaitingValue(options, given[index - 1]),
  );
  return namesOf(await kindsFor(command.name(), connection), connection, typed, first);
}

/** Which cluster and namespace the words so far are about. */
function clusterFlagsIn(options: readonly Option[], words: readonly string[]): ClusterFlags {
  const parts = words.flatMap((word) => /^(?:(--[^=]+)=|(-n)=?)(.+)$/.exec(word)?.slice(1).filter(Boolean) ?? word);
  const values = parts.flatMap((word, index) => {
    const option = optionAwaitingValue(options, parts[index - 1]);
    return option ? [[option.attributeName(), word] as const] : [];
  });
  const { namespace, context, kubeconfig, operatorNamespace } = Object.fromEntries(values);
  return { namespace, context, kubeconfig, operatorNamespace };
}

async function valuesOf(option: Option, flags: ClusterFlags, typed: string): Promise<Answer> {
  if (option.argChoices) return oneOf(option.argChoices);
  if (/<(file|path)>/.test(option.flags)) return FILES;
  if (option.long === '--context') return oneOf(readContextNames(flags).all);
  if (option.long?.endsWith('namespace')) return oneOf(await listNames(await connect(flags), namespaces));
  return option.long === '--source' ? namesOf(SOURCES, await connect(flags), typed) : oneOf([]);
}

async function kindsFor(command: string, { client, flags, namespace }: Connection): Promise<Kind[]> {
  const others = BESIDE_DEPENDENTS[command];
  if (!others) return SOURCES;
  const [operator] = await findOperators(client, flags.operatorNamespace, namespace);
  const kinds = (await loadKinds(operator)).filter(({ enabled }) => enabled);
  return [...kinds.map(({ watch, shortNames }) => ({ resource: watch.resource, shortNames })), ...others];
}

/** Completes both `deploy/web` and `deploy web`, where `first` is `deploy`. */
async function namesOf(kinds: readonly Kind[], connection: Connection, typed: string, first = ''): Promise<Answer> {
  const prefix = typed.slice(0, typed.indexOf('/') + 1);
  const word = prefix.slice(0, -1) || first;
  const kind = kinds.find(({ resource, shortNames }) =>
    isNamedBy(parseWorkloadKind(word) ?? word, resource, shortNames),
  );
  if (kind) return oneOf((await listNames(connection, kind.resource)).map((name) => prefix + name));
  return { directive: 'unfinishedWords', candidates: kinds.map(({ resource }) => [`${resource.kind.toLowerCase()}/`]) };
}

async function listNames({ client, namespace }: Connection, resource: Resource): Promise<string[]> {
  const objects = await client.list(resource, { namespace, metadataOnly: true, pageSize: 500 });
  return objects.flatMap(({ metadata }) => (isCopy(metadata) ? [] : metadata.name));
}
