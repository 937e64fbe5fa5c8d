import type { Command, Option } from 'commander';

/** As in kubectl, flags may come before the command. This turns `-n shop status` into `status -n shop`. */
export function commandFirst(program: Command, words: readonly string[]): string[] {
  const options = program.commands.flatMap((command) => command.options);
  const operands = [...words.entries()].filter(
    ([index, word]) => !word.startsWith('-') && !optionAwaitingValue(options, words[index - 1]),
  );
  // The value of a flag that we do not know looks like an operand, and the error should be about that flag.
  const isCommand = (word: string): boolean => program.commands.some((command) => command.name() === word);
  const [at, name] = operands.find(([index, word]) => index === 0 || isCommand(word)) ?? operands[0] ?? [];
  return name === undefined ? [...words] : [name, ...words.filter((_, index) => index !== at)];
}

/** The option whose value is the word after this one, as for `-n`, `-An` and `--namespace`, but not `-nshop`. */
export function optionAwaitingValue(options: readonly Option[], word = ''): Option | undefined {
  const find = (flag: string): Option | undefined =>
    options.find(({ short, long, required }) => required && (short === flag || long === flag));
  if (!/^-[^-]/.test(word)) return find(word);
  const taken = word
    .slice(1)
    .split('')
    .map((letter) => find(`-${letter}`));
  return taken.slice(0, -1).some(Boolean) ? undefined : taken.at(-1);
}
