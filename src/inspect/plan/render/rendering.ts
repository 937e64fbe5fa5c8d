// One rendering, such as that of a HelmRelease, and the account that it keeps of what went into it.
import { realpathSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { ExplainedError } from '../../../kube/errors.ts';
import type { Located } from '../../../kube/manifests.ts';
import type { Manifest, ObjectName } from '../../../kube/objects.ts';
import type { SourceId } from '../../../sources/reference.ts';
import { filesBelow, isFolder, isWithin, statOf } from './files.ts';
import type { Workspace } from './workspace.ts';

export interface Repository {
  /** With links resolved. */
  root: string;
  /** The URLs of its git remotes. */
  remotes: readonly string[];
}

/** What one side of a plan is rendered with. */
export interface Side {
  workspace: Workspace;
  /** Absent if the manifests come from standard input. */
  repository: Repository | undefined;
  /** Its objects will be compared with live ones, so a made-up value would count as a change. */
  againstCluster: boolean;
  /** Whether it is the later side, on which it matters which values differ at each rendering. */
  isLater: boolean;
}

export interface Rendered extends Located {
  /** The fields that differ at each rendering. */
  unstable?: string[] | undefined;
}

/** Something that the result depends on, and that `plan` cannot look into. A change to it cannot be judged. */
export interface Assumption {
  value: unknown;
  /** Why not. */
  message: string;
}

export type Lookup = (groupKind: string, name: ObjectName) => Manifest | undefined;

export class Rendering {
  readonly side: Side;
  /** The files that it was made from, with links resolved. */
  readonly files = new Set<string>();
  /** The folders that it deploys. A changed file there that is not among `files` may have been left out by mistake. */
  readonly folders: string[] = [];
  /** The other objects that it was made from. */
  readonly objects: Manifest[] = [];
  readonly assumptions: Assumption[] = [];
  /** The sources, like `secret/db`, whose values it needed and had to do without. */
  readonly lacking = new Set<string>();
  /** The sources whose values were not at hand, and that are not optional. */
  readonly required: SourceId[] = [];
  readonly find: Lookup;

  constructor(side: Side, find: Lookup = () => undefined) {
    this.side = side;
    this.find = find;
  }

  /** As `find`, for an object that goes into the result. */
  use(groupKind: string, name: ObjectName): Manifest | undefined {
    const found = this.find(groupKind, name);
    if (found) this.objects.push(found);
    return found;
  }

  get repository(): Repository {
    if (this.side.repository) return this.side.repository;
    throw new ExplainedError("its path cannot be followed from standard input; give -f the repository's folder");
  }

  /** Resolves links. What a manifest points at must be in the repository, since its author may be anyone. */
  confine(path: string): string {
    const real = realpathSync(path);
    if (!isWithin(this.repository.root, real)) throw new ExplainedError('it uses a file outside the repository');
    return real;
  }

  /** As `confine`, for a file that goes into the result. */
  read(path: string): string {
    const real = this.confine(path);
    this.files.add(real);
    return real;
  }

  /** A path that a manifest gives below `root`. It must exist. */
  pathBelow(root: string, path: string): string {
    const joined = join(root, path);
    if (!isWithin(root, joined) || !statOf(joined))
      throw new ExplainedError(`its path "${path}" is not in this repository`);
    if (isFolder(joined)) this.folders.push(realpathSync(joined));
    return joined;
  }

  /** Fails the rendering. These files count as its inputs, so that a change to them is reported. */
  giveUp(message: string, path?: string): never {
    for (const file of path === undefined ? [] : filesBelow(path)) this.read(file);
    throw new ExplainedError(message);
  }
}

/** An error names the field, but no entry of a map, which may hold a value. */
export function parseSpec<T>(schema: z.ZodType<T>, { spec }: Manifest): T {
  const result = schema.safeParse(withoutNullFields(spec ?? {}));
  if (result.success) return result.data;
  const path = result.error.issues[0]?.path.slice(0, 3).map(String) ?? [];
  throw new ExplainedError(
    `its ${['spec', ...path.filter((name) => /^\w+$/.test(name))].join('.')} is missing or malformed`,
  );
}

/** The server drops a field with no value, except among Helm's values, where it removes a default. */
function withoutNullFields(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNullFields);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(
    Object.entries(value)
      .filter(([, below]) => below !== null)
      .map(([name, below]) => [name, /^values(Object)?$/.test(name) ? below : withoutNullFields(below)]),
  );
}

export const valuesSchema = z.record(z.string(), z.unknown());

/** Whether a git URL may be this repository's. A fork has another owner, so only the last part counts. */
export function isThisRepository(url: string, { remotes }: Repository): boolean {
  const nameIn = (text: string): string | undefined => /([^/:]+?)(\.git)?\/*$/.exec(text.toLowerCase())?.[1];
  return remotes.length === 0 || remotes.some((remote) => nameIn(remote) === nameIn(url));
}

export function withDefaultNamespace<T extends Located>(read: T, namespace: string | undefined): T {
  const { manifest } = read;
  if (!namespace || manifest.metadata.namespace) return read;
  return { ...read, manifest: { ...manifest, metadata: { ...manifest.metadata, namespace } } };
}
