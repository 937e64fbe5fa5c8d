// Runs `helm template`, within limits of time, memory and output.
import { execFile } from 'node:child_process';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { RenderError } from '../../../bundles/render.ts';
import { SECOND } from '../../../kube/clock.ts';
import { messageOf } from '../../../kube/errors.ts';
import { nameSome, shorten } from '../../../kube/wording.ts';
import type { Capabilities } from './capabilities.ts';
import type { ChartRequest } from './chart.ts';

const MEBIBYTE = 1024 * 1024;
/** The memory leaves room for knockon itself within the limit that its own chart sets. */
const LIMITS = { seconds: 30, memoryMiB: 256, outputMiB: 16 };
const MEMORY_CHECK_PERIOD = 20;

export interface HelmOptions {
  /** Where `helm` is looked for. */
  searchPath: string | undefined;
  signal?: AbortSignal;
  limits?: typeof LIMITS;
}

type Request = Pick<ChartRequest, 'releaseName' | 'namespace' | 'values'>;

/** Gives the YAML, hooks and CRDs included. Fails with a `RenderError` that quotes no value. */
export async function helmTemplate(
  chart: Buffer,
  { releaseName, namespace, values }: Request,
  { version, apiVersions }: Capabilities,
  options: HelmOptions,
): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'knockon-chart-')).catch((error: unknown) => {
    throw new RenderError(`Helm needs a folder to work in: ${messageOf(error)}`);
  });
  try {
    await writeFile(join(folder, 'chart.tgz'), chart);
    const flags = [`--namespace=${namespace}`, `--kube-version=${version}`, '--include-crds', '--values=-'];
    const args = [
      'template',
      releaseName,
      './chart.tgz',
      ...flags,
      ...apiVersions.map((each) => `--api-versions=${each}`),
    ];
    // The values go by standard input, so that they are never on a disk or in a list of processes.
    return await run(args, JSON.stringify(values), folder, options, (stderr) => explain(stderr, chart));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

function run(
  args: string[],
  input: string,
  folder: string,
  { searchPath, signal, limits = LIMITS }: HelmOptions,
  explainExit: (stderr: string) => string,
): Promise<string> {
  // Helm gets none of our environment, and so no credentials for any cluster.
  const env = { PATH: searchPath, HOME: folder, GOMEMLIMIT: `${Math.floor(limits.memoryMiB * 0.75)}MiB` };
  const bounds = {
    timeout: limits.seconds * SECOND,
    maxBuffer: limits.outputMiB * MEBIBYTE,
    killSignal: 'SIGKILL' as const,
  };
  return new Promise((resolve, reject) => {
    let isTooLarge = false;
    const child = execFile('helm', args, { cwd: folder, env, signal, ...bounds }, (error, stdout, stderr) => {
      clearInterval(watchdog);
      const fail = (message: string): void => reject(new RenderError(message));
      if (!error) resolve(stdout);
      else if (signal?.aborted) reject(new Error('knockon is stopping'));
      else if (error.code === 'ENOENT')
        fail('the program helm is not on the PATH; run the image that the Dockerfile\'s target "helm" builds');
      else if (error.code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER') fail(`it renders to over ${limits.outputMiB} MiB`);
      else if (isTooLarge) fail(`rendering it takes over ${limits.memoryMiB} MiB of memory`);
      else if (error.killed) fail(`rendering it takes over ${limits.seconds} s`);
      else fail(explainExit(stderr));
    });
    // GOMEMLIMIT is only a goal, and Node cannot set a child's rlimits.
    const watchdog = setInterval(() => {
      void memoryOf(child.pid).then((bytes) => {
        if (bytes > limits.memoryMiB * MEBIBYTE) isTooLarge = child.kill('SIGKILL') || isTooLarge;
      });
    }, MEMORY_CHECK_PERIOD);
    child.stdin?.on('error', () => undefined).end(input);
  });
}

/** It is 0 where there is no `/proc`. */
async function memoryOf(pid: number | undefined): Promise<number> {
  const status = await readFile(`/proc/${pid}/status`, 'utf8').catch(() => '');
  return Number(/^RssAnon:\s*(\d+) kB/m.exec(status)?.[1] ?? 0) * 1024;
}

/** Helm's messages can quote values. So only words are passed on that the chart itself holds. */
function explain(stderr: string, chart: Buffer): string {
  const files = unpacked(chart);
  if (!files) return 'it is not a packaged chart of at most 64 MiB; make one with "helm package"';
  const advice = '"helm template" with the same values shows more';
  if (stderr.startsWith('Error: chart requires kubeVersion')) return "its kubeVersion excludes this cluster's version";
  if (stderr.startsWith("Error: values don't meet the specifications")) {
    const paths = [...stderr.matchAll(/^\s*- at '([\w/.-]*)':(?: missing property '([\w.-]+)')?/gm)]
      .map(([, path = '', missing = '']) => [...path.split('/'), missing].filter(Boolean))
      .filter((path) => path.length > 0 && path.every((name) => files.includes(name)));
    const where = paths.length > 0 ? ` at ${nameSome(paths.map((path) => path.join('.')))}` : '';
    return `the values do not fit its schema${where}; ${advice}`;
  }
  const [, file = '', line = '', said = ''] =
    /^Error: [^\n]*?\/(templates\/[\w./-]+)(:\d+)?(?::\d+)?(?:\): (.+))?/m.exec(stderr) ?? [];
  if (!file) return `Helm cannot render it; ${advice}`;
  const place = files.includes(file) ? `${file}${line}` : 'a template';
  return said && files.includes(said) ? `${place} says: ${shorten(said, 300)}` : `${place} fails; ${advice}`;
}

function unpacked(chart: Buffer): Buffer | undefined {
  try {
    return gunzipSync(chart, { maxOutputLength: 64 * MEBIBYTE });
  } catch {
    return undefined;
  }
}
