import { exec, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { envtestPrograms, knockon, root } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';

const read = (page) => readFileSync(join(root, page), 'utf8');

/** Each command in the page's `console` blocks, with the output that is shown under it. */
function stepsOf(page) {
  return [...read(page).matchAll(/```console\n([^]*?)```/g)]
    .flatMap(([, block]) => block.split(/^\$ /m).slice(1))
    .map((step) => ({ command: step.split('\n')[0], output: step.slice(step.indexOf('\n') + 1) }));
}

/** Leaves out what differs from run to run: times, ages and the names of pods and Jobs. */
const comparable = (output) =>
  output
    .replace(/\d{4}-\S+Z/g, 'TIME')
    .replace(/\b(\d+[ms])+\b/g, '')
    .replace(/(?<=Pod \w+)-\S+/g, '')
    .replace(/(?<=-check)-\w+/g, '')
    .replace(/\s+/g, ' ')
    .trim();

test(
  'the tutorial, typed into a shell as it stands and with no controller manager, prints what it shows',
  { timeout: 400_000 },
  async ({ onTestFinished }) => {
    const folder = mkdtempSync(join(tmpdir(), 'knockon-tutorial-'));
    const scratch = mkdtempSync(join(folder, 'tmp-'));
    const demo = spawn(process.execPath, [knockon, 'demo', '--keep'], {
      env: { ...process.env, KUBEBUILDER_ASSETS: envtestPrograms(folder), TMPDIR: scratch },
    });
    const ended = once(demo, 'exit');
    onTestFinished(async () => {
      demo.kill('SIGINT');
      await ended;
      rmSync(folder, { recursive: true });
    });
    let printed = '';
    demo.stdout.on('data', (text) => (printed += text));
    const [pasted] = await until(() => / {2}export KUBECONFIG[^]*alias .*\n/.exec(printed), { timeout: 170_000 });
    const type = (command) =>
      new Promise((resolve) =>
        exec(`exec 2>&1\n${pasted}${command}`, (error, stdout) => resolve(error ? `failed: ${stdout}` : stdout)),
      ).then(comparable);

    const steps = stepsOf('docs/tutorial.md');
    expect(steps.length).toBeGreaterThan(15);
    for (const { command, output } of steps) {
      // A reader takes a moment between commands, so one that only reads may be repeated.
      const mayRepeat = /^(knockon|kubectl get) /.test(command) && !command.includes('--wait');
      if (mayRepeat) await expect.poll(() => type(command), { message: command }).toBe(comparable(output));
      else expect(await type(command), command).toBe(comparable(output));
    }

    // What a reader may try next.
    const podsOf = (app) => type(`kubectl get pods -l app=${app} --no-headers -o custom-columns=:.status.phase`);
    expect(await type('knockon status -n defualt --wait')).toMatch(/^failed: .*namespace defualt does not exist/);
    await type('kubectl delete deployment newsletter');
    await type(`kubectl patch configmap shop -p '{"data":{"log-level":"debug","cache.conf":"maxmemory 1gb"}}'`);
    expect(await type('knockon status statefulset/cache --wait --timeout 90s')).toContain('Current');
    expect(await type('knockon history statefulset/cache')).toContain('restart Delivered');
    expect([await podsOf('cache'), await podsOf('newsletter')]).toEqual(['Running', '']);

    expect(await type('kubectl get jobs')).toMatch(/mailer-check Failed/);

    demo.kill('SIGINT');
    await ended;
    expect([demo.exitCode, readdirSync(scratch)]).toEqual([0, []]);
    expect(execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8' })).not.toContain(scratch);
  },
);

test("the README's output is the tutorial's", () => {
  const shown = stepsOf('README.md');
  expect(shown).not.toEqual([]);
  expect(stepsOf('docs/tutorial.md')).toEqual(expect.arrayContaining(shown));
});
