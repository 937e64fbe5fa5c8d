import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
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
const hasControllerManager = existsSync(join(controlPlanePrograms, 'kube-controller-manager'));
const processesUsing = (path) =>
  execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes(path));
const TWO_OF_THREE = /deployment\/web +restarted\n +deployment\/worker +restarted\n +statefulset\/cache +untouched/;

/** The programs that envtest's archive has. */
function withoutControllerManager() {
  const programs = mkdtempSync(join(folder, 'bin-'));
  for (const name of ['etcd', 'kube-apiserver', 'kubectl'])
    symlinkSync(join(controlPlanePrograms, name), join(programs, name));
  return programs;
}

test.skipIf(!hasControllerManager)(
  'the demo plays from a packed copy, installed outside the checkout, and cleans up',
  async () => {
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
    expect(stdout).toContain('The node is simulated');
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
  },
);

test.for(['SIGINT', 'SIGKILL'])(
  'without a controller manager it plays part 1, --keep prints a KUBECONFIG that works, and %s leaves no process behind',
  async (signal, { onTestFinished }) => {
    const demo = spawn(process.execPath, [knockon, 'demo', '--keep'], {
      env: { ...env, KUBEBUILDER_ASSETS: withoutControllerManager(), TMPDIR: mkdtempSync(join(folder, 'tmp-')) },
    });
    onTestFinished(() => void demo.kill('SIGKILL'));
    let printed = '';
    demo.stdout.on('data', (text) => (printed += text));
    const [, kubeconfig] = await until(() => /export KUBECONFIG=(\S+)/.exec(printed), { timeout: 170_000 });
    expect(printed).toMatch(TWO_OF_THREE);
    expect(printed).toMatch(
      /rollouts are simulated[^]*State: +Current[^]*is skipped[^]*put kube-controller-manager in/,
    );
    const { stdout } = await run(process.execPath, [knockon, 'status'], { env: { KUBECONFIG: kubeconfig } });
    expect(stdout.match(/ Current/g)).toHaveLength(3);
    expect(processesUsing(dirname(kubeconfig)).length).toBeGreaterThanOrEqual(3);

    demo.kill(signal);
    await once(demo, 'exit');
    await expect.poll(() => processesUsing(dirname(kubeconfig))).toEqual([]);
    if (signal === 'SIGINT') expect([demo.exitCode, existsSync(kubeconfig)]).toEqual([0, false]);
  },
);
