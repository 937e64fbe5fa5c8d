// What the renderings of both sides of a plan share: a temporary folder, and the results of the user's own programs.
import { execFile } from 'node:child_process';
import { mkdtemp, realpath, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { MINUTE } from '../../../kube/clock.ts';
import { ExplainedError } from '../../../kube/errors.ts';
import type { DocumentCache } from '../../../kube/manifests.ts';

export const LARGEST_INPUT = 64 * 1024 * 1024;
const LONGEST_RUN = 2 * MINUTE;

export interface WorkspaceOptions {
  env: NodeJS.ProcessEnv;
  fetchCharts: boolean;
}

export class Workspace {
  readonly env: NodeJS.ProcessEnv;
  readonly fetchCharts: boolean;
  readonly documents: DocumentCache = new Map();
  readonly #results = new Map<string, Promise<unknown>>();
  #scratch: Promise<string> | undefined;

  constructor({ env, fetchCharts }: WorkspaceOptions) {
    this.env = env;
    this.fetchCharts = fetchCharts;
  }

  /** It lasts until `close`, and only this user may read it. */
  async newFolder(): Promise<string> {
    this.#scratch ??= mkdtemp(join(tmpdir(), 'knockon-plan-')).then((folder) => realpath(folder));
    return mkdtemp(join(await this.#scratch, 'work-'));
  }

  /** Does the work once for each key. So what is the same on both sides is rendered once, and cannot differ. */
  once<T>(key: string, work: () => Promise<T>): Promise<T> {
    const result = (this.#results.get(key) as Promise<T> | undefined) ?? work();
    this.#results.set(key, result);
    return result;
  }

  /** Gives what the program printed, or undefined if it is not on the PATH. Its own errors can quote secrets. */
  async run(program: string, args: string[], ifItFails: string): Promise<Buffer | undefined> {
    const options = { env: this.env, encoding: 'buffer', maxBuffer: LARGEST_INPUT, timeout: LONGEST_RUN } as const;
    try {
      return (await promisify(execFile)(program, args, options)).stdout;
    } catch (error) {
      const { code, killed } = error as NodeJS.ErrnoException & { killed?: boolean };
      if (code === 'ENOENT') return undefined;
      if (code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER') throw new ExplainedError('it renders to more than 64 MiB');
      throw new ExplainedError(killed ? `${program} did not finish in 2 minutes` : ifItFails);
    }
  }

  async close(): Promise<void> {
    if (this.#scratch) await rm(await this.#scratch, { recursive: true, force: true });
  }
}
