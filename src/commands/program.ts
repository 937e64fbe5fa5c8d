// Every command and its flags. A command's own code is loaded only when it runs.
import { Argument, Command } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import { parseControllers } from '../controllers/flag-values.ts';
import { addRunFlags, type RunFlags } from '../controllers/flags.ts';
import { CONTROLLER_NAMES, type ControllerName } from '../controllers/names.ts';
import { COMPLETION_SCRIPTS } from './completion-scripts.ts';
import { examplesOf } from './examples.ts';
import { addInspectingCommands } from './inspect-flags.ts';
import { tuneForOperator } from './v8-flags.ts';

export const program = new Command('knockon')
  .description('Ships a ConfigMap or Secret change to exactly what depends on it: checked, in stages, and rolled back.')
  .version(packageJson.version)
  .showHelpAfterError('(add --help to see the flags)');

addRunFlags(program.command('run').description('run the operator')).action(async (flags: RunFlags) => {
  tuneForOperator(flags.controllers);
  await (await import('./run.ts')).run(flags);
});

program
  .command('demo')
  .description('play a short demo on a local control plane of its own')
  .option('--keep', 'stay up afterwards, to play with')
  .action(async (flags: { keep?: boolean }) => (await import('./demo.ts')).demo(flags));

addInspectingCommands(program);

program
  .command('crds')
  .description("print the CRDs of knockon's own kinds")
  .option('--controllers <names>', 'only those of these controllers (default: all)', parseControllers)
  .action(async ({ controllers }: { controllers?: ControllerName[] }) =>
    (await import('./crds.ts')).printCrds(controllers ?? CONTROLLER_NAMES),
  );

program
  .command('version')
  .description('print the version of this command')
  .action(() => void process.stdout.write(`${packageJson.version}\n`));

program
  .command('completion')
  .description('print a script that completes commands, flags and names on Tab')
  .addArgument(new Argument('<shell>', 'what the script is for').choices(Object.keys(COMPLETION_SCRIPTS)))
  .action((shell: keyof typeof COMPLETION_SCRIPTS) => void process.stdout.write(`${COMPLETION_SCRIPTS[shell]}\n`));

for (const command of [program, ...program.commands]) command.addHelpText('after', examplesOf(command.name()));

program
  .command('__complete [words...]', { hidden: true })
  .action(async (words: string[]) => (await import('./complete.ts')).printCompletions(program, words));
