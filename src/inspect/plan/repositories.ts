// Finds the top of a repository, at which the paths in Flux's and Argo CD's objects start.
import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { ExplainedError } from '../../kube/errors.ts';
import { gitRepositoryOf, locate } from './git-revision.ts';
import type { Repository } from './render/rendering.ts';

/** The git repository that the first path lies in, or else that path's folder. */
export async function repositoryOf(paths: readonly string[], env: NodeJS.ProcessEnv): Promise<Repository | undefined> {
  const path = firstOf(paths);
  if (path === undefined) return undefined;
  try {
    return await gitRepositoryOf(path, env);
  } catch (error) {
    if (!(error instanceof ExplainedError)) throw error;
    return { root: locate(path).folder, remotes: [] };
  }
}

/** Two checkouts are each their own. Otherwise `old/clusters/prod` and `new/clusters/prod` lie in `old` and `new`. */
export async function repositoriesOf(
  earlier: readonly string[],
  now: readonly string[],
  env: NodeJS.ProcessEnv,
): Promise<[Repository | undefined, Repository | undefined]> {
  const [was, is] = [await repositoryOf(earlier, env), await repositoryOf(now, env)];
  if (!was || !is) return [was, is];
  let [a = '', b = ''] = [earlier, now].map((paths) => locate(firstOf(paths) ?? '.').folder);
  if (a === b || (was.root !== is.root && was.root !== a && is.root !== b)) return [was, is];
  while (basename(a) === basename(b) && !isTop(a) && !isTop(b)) [a, b] = [dirname(a), dirname(b)];
  const remotes = was.root === is.root ? [] : is.remotes;
  return [
    { root: a, remotes },
    { root: b, remotes },
  ];
}

function isTop(folder: string): boolean {
  return existsSync(join(folder, '.git'));
}

function firstOf(paths: readonly string[]): string | undefined {
  return paths.find((path) => path !== '-');
}
