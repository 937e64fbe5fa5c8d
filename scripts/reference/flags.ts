import type { Command, Option } from 'commander';
import { program } from '../../src/commands/program.ts';
import { code, plain, table } from './markdown.ts';

/** A flag that this many commands share, with the same meaning, is described once. */
const SHARED_BY = 3;

const shownBy = (command: Command): Option[] => command.options.filter((option) => !option.hidden);
const names = (options: Option[]): string => options.map(({ short, long }) => code(short ?? long ?? '')).join(', ');

function rowOf({ flags, description, defaultValue, defaultValueDescription, argChoices }: Option): string[] {
  const choices = argChoices ? `: ${argChoices.join(', ')}` : '';
  const usual = defaultValue === undefined ? '' : ` (default: ${defaultValueDescription ?? defaultValue})`;
  return [code(flags), plain(description + choices + usual)];
}

const tableOf = (options: Option[]): string => table(['Flag', 'Meaning'], options.map(rowOf));

export function flagsPage(): string[] {
  const commands = program
    .createHelp()
    .visibleCommands(program)
    .filter((command) => program.commands.includes(command));
  const all = commands.flatMap(shownBy);
  const alike = (option: Option): Option[] => all.filter((other) => String(rowOf(other)) === String(rowOf(option)));
  const isShared = (option: Option): boolean => alike(option).length >= SHARED_BY;
  return [
    '# Commands and flags',
    '`knockon COMMAND --help` prints the same lists. [The command line](../cli.md) explains the commands with examples.',
    '## Shared flags',
    tableOf(all.filter((option) => isShared(option) && alike(option)[0] === option)),
    ...commands.flatMap((command) => sectionOf(command, isShared)),
    ...peersSection(),
  ];
}

function sectionOf(command: Command, isShared: (option: Option) => boolean): string[] {
  const shared = shownBy(command).filter(isShared);
  const own = shownBy(command).filter((option) => !isShared(option));
  const usage = code(`knockon ${command.name()} ${command.usage()}`);
  return [
    `## ${command.name()}`,
    `${usage}: ${plain(command.description())}.${shared.length > 0 ? ` It takes ${names(shared)}.` : ''}`,
    ...(own.length > 0 ? [tableOf(own)] : []),
  ];
}

function peersSection(): string[] {
  const hidden = program.commands
    .filter((command) => command.name() === 'run')
    .flatMap(({ options }) => options.filter((option) => option.hidden));
  const [renaming, needless, refused] = ['read this in place of', 'has no effect', 'is refused'].map((start) =>
    hidden.filter(({ description }) => description.startsWith(start)),
  );
  return [
    "## Reloader's and Wave's flags",
    '`knockon run` also knows these flags, so that you can [migrate](../migrating.md) with the ones you have.',
    tableOf(hidden.filter((option) => ![...renaming, ...needless, ...refused].includes(option))),
    `These rename an annotation, as they do for Reloader: ${names(renaming)}.`,
    `These have no effect, since knockon needs no such setting: ${names(needless)}.`,
    `These are refused, with a message that names the alternative: ${names(refused)}.`,
  ];
}
