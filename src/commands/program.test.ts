import { split } from 'shlex';
import { describe, expect, test } from 'vitest';
import { commandFirst } from './command-first.ts';
import { complete } from './complete.ts';
import { namesOrKinds } from './names.ts';
import { program } from './program.ts';

const commands = program
  .createHelp()
  .visibleCommands(program)
  .filter((each) => each.name() !== 'help');
for (const command of [program, ...commands]) command.exitOverride();
for (const command of commands) command.action(() => undefined);

test.for([program, ...commands].map((command) => [command.name(), command]))(
  'the help of %s has examples, and each parses',
  ([name, command]) => {
    let help = '';
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    const lines = help.split('\nExamples:\n')[1].match(/^ +[^# ].*/gm);
    expect(lines).not.toBeNull();
    for (const line of lines) {
      const words = commandFirst(program, split(/\bknockon ([^|>)]*)/.exec(line)[1]));
      expect(() => program.parse(words, { from: 'user' }), line).not.toThrow();
      if (command !== program) expect(words[0]).toBe(name);
    }
  },
);

test.for([
  ['-n shop status -A', 'status -n shop -A'],
  ['-n status why deploy/web', 'why -n status deploy/web'],
  ['-nshop --context=who -Ao json status', 'status -nshop --context=who -Ao json'],
  ['-nn status', 'status -nn'],
  ['--as bob status', 'status --as bob'],
  ['-n shop statsu', 'statsu -n shop'],
  ['help status', 'help status'],
  ['--help', '--help'],
])('"%s" is read as "%s"', ([typed, read]) => {
  expect(commandFirst(program, typed.split(' ')).join(' ')).toBe(read);
});

test.for([
  ['deploy web api', ['deploy/web', 'deploy/api'], []],
  ['deploy/web sts/db', ['deploy/web', 'sts/db'], []],
  ['deploy,sts', [], ['deploy', 'sts']],
])('"status %s" names %j and the kinds %j', ([typed, names, kinds]) => {
  expect(namesOrKinds(typed.split(' '))).toEqual({ names, kinds });
});

describe('completion', () => {
  test.for([
    ['wh', ['why', 'who']],
    ['_', []],
    ['-n shop st', ['status']],
    ['status --w', ['--watch', '--wait']],
    ['graph -o ', ['mermaid', 'dot', 'html', 'json', 'yaml']],
    ['plan --output=m', ['markdown']],
    ['completion z', ['zsh']],
    ['pause ', []],
    ['why --kubeconfig /nonexistent deploy/', []],
  ])('of "%s" offers %j', async ([typed, offered]) => {
    const { directive, candidates } = await complete(program, typed.split(' '));
    expect([directive, candidates.map(([value]) => value)]).toEqual(['words', offered]);
  });

  test('leaves files to the shell', async () => {
    expect((await complete(program, ['plan', '-f', ''])).directive).toBe('files');
  });
});
