import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import { envtestPrograms, knockon, root } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';

const run = promisify(execFile);
const folder = mkdtempSync(join(tmpdir(), 'knockon-demo-'));
afterAll(() => rmSync(folder, { recursive: true }));
const env = { ...process.env, KUBEBUILDER_ASSETS: envtestPrograms(folder), KUBECONFIG: '/not/to/be/read' };
const processesUsing = (path) =>
  execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes(path));
const TWO_OF_THREE = /deployment\/web +restarted\n +deployment\/worker +restarted\n +statefulset\/cache +untouched/;

test('the demo plays from a packed copy, installed outside the checkout, and cleans up', async () => {
  // Only what is built already is packed: building here would take dist/ from under the other tests.
  const { files } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const archive = join(folder, 'knockon.tgz');
  const staged = join(folder, 'package');
  const built = ['package.json', ...files].filter((path) => existsSync(join(root, path)));
  for (const path of built) cpSync(join(root, path), join(staged, path), { recursive: true });
  await run('tar', ['-czf', archive, '-C', folder, 'package']);
  await run('npm', [
    'install',
    '--prefer-offline',
    '--ignore-scripts',
    '--no-audit',
    '--prefix',
    join(folder, 'user'),
    archive,
  ]);

  const scratch = mkdtempSync(join(folder, 'tmp-'));
  const { stdout, stderr } = await run(join(folder, 'user/node_modules/.bin/kubectl-knockon'), ['demo'], {
    cwd: folder,
    env: { ...env, TMPDIR: scratch },
  });
  const [, good, bad, checked] = stdout.split(/── Part \d.*/);
  expect(stdout).toContain('the node are simulated');
  expect(good).toMatch(TWO_OF_THREE);
  expect(good).toMatch(/knockon plan[^]*knockon why[^]*State: +Current[^]*because configmap\/shop \(key log-level\)/);
  expect([...good.matchAll(/pod\/(\w+)-\S+ starts/g)].map(([, name]) => name)).toEqual(['web', 'web', 'worker']);
  expect(bad).toMatch(/State: +Stale\n +Reason: +RolledBack/);
  expect([...bad.matchAll(/starts with (.*)/g)].map(([, outcome]) => outcome)).toEqual([
    'log-level=wran, and crashes',
    'log-level=debug, and is ready',
    'log-level=debug, and is ready',
  ]);
  expect([...checked.matchAll(/pod\/(\w+-\w+)-\S+ starts with (.*)/g)].map(([, ...parts]) => parts)).toEqual([
    ['web-check', 'log-level=eror, and exits with 1'],
    ['web-check', 'log-level=debug, and exits with 0'],
  ]);
  expect(checked).toMatch(/is simulated[^]*deployment\/web +Stale +CheckFailed/);
  expect(stderr).toBe('');
  expect([readdirSync(scratch), processesUsing(scratch)]).toEqual([[], []]);
});

// The tutorial's test shows that Ctrl-C cleans up after --keep.
test('SIGKILL leaves no process behind', async ({ onTestFinished }) => {
  const scratch = mkdtempSync(join(folder, 'tmp-'));
  const demo = spawn(process.execPath, [knockon, 'demo'], { env: { ...env, TMPDIR: scratch } });
  onTestFinished(() => void demo.kill('SIGKILL'));
  let printed = '';
  demo.stdout.on('data', (text) => (printed += text));
  await until(() => printed.includes('Part 1'), { timeout: 170_000 });
  expect(processesUsing(scratch).length).toBeGreaterThanOrEqual(3);

  demo.kill('SIGKILL');
  await once(demo, 'exit');
  await expect.poll(() => processesUsing(scratch)).toEqual([]);
});
