// Small git repositories, and `knockon plan` run in them with real kustomize and Helm.
import { execFile, execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll } from 'vitest';
import { knockonCommand } from './command.ts';
import { asYaml } from './producers.ts';
import { controlPlanePrograms, findProgram, knockon } from './programs.ts';

export const folder = mkdtempSync(join(tmpdir(), 'knockon-repositories-'));
afterAll(() => rmSync(folder, { recursive: true }));
export const helm = await findProgram('helm', 'kubernetes-helm');

export function write(cwd, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    if (content === undefined) rmSync(join(cwd, path), { recursive: true });
    else writeFileSync(join(cwd, path), Array.isArray(content) ? asYaml(content) : content, { mode: 0o755 });
  }
}
write(folder, { 'bin/knockon': `#!/bin/sh\nexec '${process.execPath}' '${knockon}' "$@"\n` });
export const env = {
  PATH: [join(folder, 'bin'), controlPlanePrograms, dirname(helm ?? '/'), process.env.PATH].join(':'),
  HOME: folder,
};
export const git = (cwd, ...args) =>
  execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.test', ...args], {
    cwd,
    env,
    encoding: 'utf8',
    stdio: 'pipe',
  }).trim();

/** A shallow clone of a repository with `files` on main, and `edits` in its work tree. */
export function repository(files, edits = {}) {
  const parent = mkdtempSync(join(folder, 'case-'));
  const [origin, cwd] = [join(parent, 'origin'), join(parent, 'clone')];
  write(origin, files);
  git(origin, 'init', '--initial-branch=main');
  git(origin, 'add', '.');
  git(origin, 'commit', '-m', 'base');
  git(origin, 'clone', '--depth=1', `file://${origin}`, cwd);
  write(cwd, edits);
  return cwd;
}
export const shell = (cwd, script, more = {}) =>
  new Promise((resolve) => {
    const child = execFile(
      'bash',
      ['-eo', 'pipefail', '-c', script],
      { cwd, env: { ...env, ...more } },
      (_, stdout, stderr) => resolve({ code: child.exitCode, stdout, stderr }),
    );
  });
export const plan = (cwd, ...args) => knockonCommand(undefined, ['plan', '--from-git', 'HEAD', ...args], { cwd, env });
export const json = async (cwd, ...args) => JSON.parse((await plan(cwd, ...args, '-o', 'json')).stdout);
