import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import { controlPlanePrograms, knockon, root } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';

const run = promisify(execFile);
const folder = mkdtempSync(join(tmpdir(), 'knockon-demo-'));
afterAll(() => rmSync(folder, { recursive: true }));
const env = { ...process.env, KUBEBUILDER_ASSETS: controlPlanePrograms, KUBECONFIG: '/not/to/be/read' };
const processesUsing = (path) =>
  execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes(path));

test('the demo plays from a packed copy, installed outside the checkout, and cleans up', async () => {
  // Only what is built already is packed: building here would take dist/ from under the other tests.
  const { files } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const archive = join(folder, 'knockon.tgz');
  const staged = join(folder, 'package');
  for (const path of ['package.json', ...files]) cpSync(join(root, path), join(staged, path), { recursive: true });
  await run('tar', ['-czf', archive, '-C', folder, 'package']);
  await run('npm', [
    'install',
    '--offline',
    '--ignore-scripts',
    '--no-audit',
    '--prefix',
    join(folder, 'user'),
    archive,
  ]);

  const scratch = mkdtempSync(join(folder, 'tmp-'));
  const { stdout } = await run(join(folder, 'user/node_modules/.bin/kubectl-knockon'), ['demo'], {
    cwd: folder,
    env: { ...env, TMPDIR: scratch },
  });
  expect(stdout).toMatch(/deployment\/web +rolled\n +deployment\/worker +untouched\n +statefulset\/cache +untouched/);
  expect(stdout).toMatch(/knockon plan[^]*knockon why[^]*because configmap\/shop \(key log-level\) changed/);
  expect([readdirSync(scratch), processesUsing(scratch)]).toEqual([[], []]);
});

test.for(['SIGINT', 'SIGKILL'])(
  '--keep prints a KUBECONFIG that works, and %s leaves no process behind',
  async (signal) => {
    const demo = spawn(process.execPath, [knockon, 'demo', '--keep'], {
      env: { ...env, TMPDIR: mkdtempSync(join(folder, 'tmp-')) },
    });
    let printed = '';
    demo.stdout.on('data', (text) => (printed += text));
    const [, kubeconfig] = await until(() => /export KUBECONFIG=(\S+)/.exec(printed), { timeout: 170_000 }).catch(
      (error) => {
        demo.kill('SIGKILL');
        throw error;
      },
    );
    const { stdout } = await run(process.execPath, [knockon, 'status'], { env: { KUBECONFIG: kubeconfig } });
    expect(stdout).toMatch(/deployment\/worker +Current/);
    expect(processesUsing(dirname(kubeconfig)).length).toBeGreaterThanOrEqual(3);

    demo.kill(signal);
    await once(demo, 'exit');
    await expect.poll(() => processesUsing(dirname(kubeconfig))).toEqual([]);
    if (signal === 'SIGINT') expect([demo.exitCode, existsSync(kubeconfig)]).toEqual([0, false]);
  },
);
