// Reads what `plan` is given, and works out the forecast.
import { existsSync } from 'node:fs';
import { relative } from 'node:path';
import { ExplainedError } from '../../kube/errors.ts';
import { nameSome } from '../../kube/wording.ts';
import type { Connection } from '../survey.ts';
import type { PlanOptions } from './before-and-after.ts';
import { comparable } from './comparable.ts';
import { compareManifests } from './compare-manifests.ts';
import { compareWithCluster } from './compare-with-cluster.ts';
import { type Forecast, forecast } from './forecast.ts';
import { copyRevision } from './git-revision.ts';
import { type ManifestSet, readManifests, type ReadOptions } from './read-manifests.ts';
import type { Repository } from './render/rendering.ts';
import { Workspace } from './render/workspace.ts';
import { repositoriesOf, repositoryOf } from './repositories.ts';
import { changedBetween, type ChangedFile, reportUnread } from './unread-files.ts';

export interface PlanRequest extends PlanOptions {
  filename: readonly string[];
  /** What to compare with: other paths, or the same ones at a revision. With neither, the cluster. */
  from?: readonly string[];
  fromGit?: string;
  fetchCharts?: boolean;
  connect(): Promise<Connection>;
  stdin: AsyncIterable<Buffer>;
  env: NodeJS.ProcessEnv;
}

/** The two sides of a comparison with no cluster. */
interface Sides {
  earlier: ManifestSet;
  now: ManifestSet;
  changed: ChangedFile[];
  notes: string[];
}

export async function makePlan(request: PlanRequest): Promise<Forecast> {
  const { filename, from, fromGit, env, fetchCharts = false } = request;
  if (from && fromGit !== undefined) throw new ExplainedError('give --from or --from-git, not both');
  if (from?.includes('-') && filename.includes('-'))
    throw new ExplainedError('only one of --from and -f can be standard input');
  const workspace = new Workspace({ env, fetchCharts });
  try {
    if (from) return await planBetween(await readFolders(from, request, workspace), request);
    if (fromGit !== undefined)
      return await planBetween(await readRevisions(fromGit.trim(), request, workspace), request);
    return await planAgainstCluster(request, workspace);
  } finally {
    await workspace.close();
  }
}

async function planBetween({ earlier, now, changed, notes }: Sides, request: PlanRequest): Promise<Forecast> {
  const sets = comparable(now, earlier);
  const result = await forecast(await compareManifests(sets.was, sets.is, request), sets.followed);
  const { unknown, unread } = reportUnread(changed, [earlier, now]);
  const unreadNote =
    unread.length > 0 ? [`changed, but not read, since these manifests do not use them: ${nameSome(unread, 10)}`] : [];
  return withMore({ ...result, unread }, sets, { unknown, notes: [...notes, ...unreadNote] });
}

async function planAgainstCluster(request: PlanRequest, workspace: Workspace): Promise<Forecast> {
  const { filename, stdin, env } = request;
  const connection = await request.connect();
  const side = { workspace, repository: await repositoryOf(filename, env), againstCluster: true, isLater: true };
  const now = await readManifests(filename, { side, stdin, namespace: connection.namespace });
  if (isEmpty(now)) throw holdsNothing(request);
  const sets = comparable(now);
  return withMore(await forecast(await compareWithCluster(connection, sets.is, request), sets.followed), sets);
}

async function readFolders(from: readonly string[], request: PlanRequest, workspace: Workspace): Promise<Sides> {
  const [was, is] = await repositoriesOf(from, request.filename, request.env);
  const earlier = await readManifests(from, readOptions(request, workspace, was, false));
  const now = await readManifests(request.filename, readOptions(request, workspace, is, true));
  if (isEmpty(now)) throw holdsNothing(request);
  const notes = isEmpty(earlier) ? [`--from ${from.join(', ')} holds no manifests, so everything counts as new`] : [];
  return { earlier, now, changed: changedBetween(from, request.filename), notes };
}

async function readRevisions(name: string, request: PlanRequest, workspace: Workspace): Promise<Sides> {
  const { absent, present, changed, ...repositories } = await copyRevision(name, request.filename, workspace);
  const earlier = await readManifests(present, {
    ...readOptions(request, workspace, repositories.earlier, false),
    nameOf: (path) => `${name}:${relative(repositories.earlier.root, path) || '.'}`,
  });
  // A path that only the revision has was deleted, which is a change like any other.
  const paths = request.filename.filter((path) => absent.includes(path) || existsSync(path));
  const now = await readManifests(paths, readOptions(request, workspace, repositories.now, true));
  if (isEmpty(now) && isEmpty(earlier) && !changed.some(({ isGiven }) => isGiven)) throw holdsNothing(request);
  return {
    earlier,
    now,
    changed,
    notes: absent.map((path) => `${path} is not in ${name}, so all of it counts as new`),
  };
}

function readOptions(
  { stdin, namespace = 'default' }: PlanRequest,
  workspace: Workspace,
  repository: Repository | undefined,
  isLater: boolean,
): ReadOptions {
  return { side: { workspace, repository, againstCluster: false, isLater }, stdin, namespace };
}

function withMore(result: Forecast, ...more: Pick<Forecast, 'unknown' | 'notes'>[]): Forecast {
  const all = [result, ...more];
  return { ...result, unknown: all.flatMap(({ unknown }) => unknown), notes: all.flatMap(({ notes }) => notes) };
}

function isEmpty({ origins }: ManifestSet): boolean {
  return origins.every(({ manifests, failure }) => manifests.length === 0 && !failure);
}

/** Most likely the command before the pipe failed, and "nothing would be delivered" would mislead. */
function holdsNothing({ filename }: PlanRequest): Error {
  return new ExplainedError(`-f ${filename.join(', ')} holds no manifests`);
}
