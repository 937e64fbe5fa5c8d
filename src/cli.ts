#!/usr/bin/env node
import { ExplainedError } from './kube/errors.ts';
import { commandFirst } from './commands/command-first.ts';

// The libraries are bundled, so there is nothing that a user could do about one that is out of date.
process.noDeprecation ||= true;

// A reader that has seen enough, such as `head`, is no error.
process.stdout.on('error', (error: NodeJS.ErrnoException) =>
  process.exit(error.code === 'EPIPE' ? process.exitCode : 1),
);

const { program } = await import('./commands/program.ts');
try {
  // In place, since `run` reads its flags there too.
  process.argv.splice(2, Infinity, ...commandFirst(program, process.argv.slice(2)));
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof ExplainedError)) throw error;
  process.stderr.write(`knockon: ${error.message}\n`, () => process.exit(1));
}
