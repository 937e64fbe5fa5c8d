// Copies a revision into a temporary folder. The work tree and the index stay as they are.
import { execFile } from 'node:child_process';
import { existsSync, realpathSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { promisify } from 'node:util';
import { ExplainedError } from '../../kube/errors.ts';
import { isFolder, isWithin } from './render/files.ts';
import type { Repository } from './render/rendering.ts';
import type { Workspace } from './render/workspace.ts';
import { type ChangedFile, changedInRepository } from './unread-files.ts';

export interface Revision {
  /** The work tree, and the copy. */
  now: Repository;
  earlier: Repository;
  /** Where the given paths are in the copy, for those that it has. */
  present: string[];
  /** The given paths that it does not have. */
  absent: string[];
  changed: ChangedFile[];
}

export async function copyRevision(
  revision: string,
  paths: readonly string[],
  workspace: Workspace,
): Promise<Revision> {
  if (paths.includes('-'))
    throw new ExplainedError('--from-git needs files or folders after -f; for standard input, use --from');
  const scratch = await workspace.newFolder();
  const env = { ...workspace.env, GIT_INDEX_FILE: join(scratch, 'index'), GIT_LFS_SKIP_SMUDGE: '1' };
  const now = await gitRepositoryOf(paths[0] ?? '.', env);
  const { root } = now;
  const tree = await git(
    root,
    ['rev-parse', '--quiet', '--verify', '--end-of-options', `${revision}^{tree}`],
    env,
    `git does not know the revision "${revision}"; in a shallow clone, fetch it first`,
  );
  // All of it is copied, since a kustomization may refer to any other folder.
  const copy = join(scratch, 'tree');
  await git(root, ['read-tree', tree], env, `git cannot read ${revision}`);
  await git(root, ['checkout-index', '--all', `--prefix=${copy}/`], env, `git cannot copy ${revision}`);
  // The index is the revision's, so a file that was added since is among the others.
  const differing = ['ls-files', '-z', '--modified', '--others', '--exclude-standard'];
  const files = (await git(root, differing, env, `git cannot compare with ${revision}`)).split('\0').filter(Boolean);

  const places = paths.map((path) => {
    const { real } = locate(path);
    if (!isWithin(root, real)) throw new ExplainedError(`${path} is outside the git repository of ${paths[0]}`);
    return { path, real, copied: join(copy, relative(root, real)) };
  });
  return {
    now,
    earlier: { ...now, root: copy },
    present: places.map(({ copied }) => copied).filter((path) => existsSync(path)),
    absent: places.filter(({ copied }) => !existsSync(copied)).map(({ path }) => path),
    changed: changedInRepository(
      files,
      root,
      copy,
      places.map(({ real }) => real),
    ),
  };
}

export async function gitRepositoryOf(path: string, env: NodeJS.ProcessEnv): Promise<Repository> {
  const root = await git(
    locate(path).folder,
    ['rev-parse', '--show-toplevel'],
    env,
    `${path} is not in a git repository`,
  );
  const remotes = await git(root, ['remote', '--verbose'], env, 'git cannot list the remotes');
  return { root: realpathSync(root), remotes: remotes.match(/(?<=\t)\S+/g) ?? [] };
}

async function git(folder: string, args: string[], env: NodeJS.ProcessEnv, problem: string): Promise<string> {
  const settings = ['core.sparseCheckout=false', 'core.splitIndex=false', 'core.fsmonitor=false'];
  try {
    const all = ['-C', folder, ...settings.flatMap((setting) => ['-c', setting]), ...args];
    return (await promisify(execFile)('git', all, { env, maxBuffer: Infinity })).stdout.replace(/\n$/, '');
  } catch (error) {
    const { code, stderr = '' } = error as NodeJS.ErrnoException & { stderr?: string };
    if (code === 'ENOENT') throw new ExplainedError('--from-git needs git on the PATH');
    throw new ExplainedError(stderr ? `${problem} (${stderr.split('\n')[0]})` : problem);
  }
}

/** A path that may have been deleted, with links resolved as git does, and the nearest folder that exists. */
export function locate(path: string): { real: string; folder: string } {
  let existing = resolve(path);
  while (!existsSync(existing)) existing = dirname(existing);
  const found = realpathSync(existing);
  return { real: join(found, relative(existing, resolve(path))), folder: isFolder(found) ? found : dirname(found) };
}
