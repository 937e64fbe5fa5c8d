// The library as a stranger gets it: installed elsewhere, from a tarball or a git URL.
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import { root } from '../../support/programs.ts';
import { RELEASES } from '../upgrade/stored-objects.ts';
import { libraryExamplesIn } from '../upgrade/surface.ts';

const folder = mkdtempSync(join(tmpdir(), 'knockon-library-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  const { stdout } = await promisify(execFile)(program, args, { cwd }).catch((error) => {
    throw new Error(`${error.message}${error.stdout}`);
  });
  return stdout;
}

test(
  "the example passes its test, and the code in today's manual and in each release's compiles",
  { timeout: 600_000 },
  async () => {
    // A repository of its own holds the work tree as it is, and keeps the build away from the other tests' dist/.
    const [repository, project] = [join(folder, 'knockon'), join(folder, 'project')];
    for (const path of [
      'src',
      'scripts',
      'examples/demo',
      'package.json',
      'package-lock.json',
      'tsconfig.json',
      '.gitignore',
    ])
      cpSync(join(root, path), join(repository, path), { recursive: true });
    await run(repository, 'git', 'init', '--quiet');
    await run(repository, 'git', 'add', '.');
    await run(
      repository,
      'git',
      '-c',
      'user.name=test',
      '-c',
      'user.email=test@example.com',
      'commit',
      '--quiet',
      '-m',
      'Test',
    );

    // For a git URL npm clones, installs and builds, and then packs.
    const quietly = ['--prefer-offline', '--no-audit', '--no-fund'];
    await run(folder, 'npm', 'pack', `git+file://${repository}`, ...quietly);
    mkdirSync(project);
    cpSync(join(root, 'examples/operator'), project, { recursive: true });
    const { version, devDependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
    writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
    await run(
      project,
      'npm',
      'install',
      `../knockon-${version}.tgz`,
      `@types/node@${devDependencies['@types/node']}`,
      ...quietly,
    );

    const manual = readFileSync(join(root, 'docs/library.md'), 'utf8');
    expect(manual).toContain(readFileSync(join(project, 'tsconfig.json'), 'utf8'));
    writeFileSync(join(project, 'manual.ts'), libraryExamplesIn(root));
    const releases = readdirSync(RELEASES).filter((release) => existsSync(join(RELEASES, release, 'library.ts')));
    expect(releases).not.toEqual([]);
    for (const release of releases)
      cpSync(join(RELEASES, release, 'library.ts'), join(project, `manual-${release}.ts`));
    cpSync(join(root, 'test/cluster/library/must-compile.ts'), join(project, 'must-compile.ts'));
    await run(project, join(root, 'node_modules/.bin/tsc'));
    expect(await run(project, process.execPath, '--test', 'build/mirrors.test.js')).toContain('pass 1');
    const { items } = JSON.parse(await run(project, process.execPath, 'build/main.js', 'manifests'));
    expect(items.map(({ kind }) => kind).join(' ')).toBe(
      'CustomResourceDefinition ServiceAccount ClusterRole ClusterRoleBinding Role RoleBinding',
    );
  },
);
