// Finds the files of a Helm chart: in the repository, or by a download.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { copyFile, mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { valid } from 'semver';
import * as z from 'zod';
import { ExplainedError } from '../../../kube/errors.ts';
import { parseDocument } from '../../../kube/manifests.ts';
import { cacheFolder } from '../../../local-cluster/programs.ts';
import { decode } from '../manifest-files.ts';
import { digestOf, filesBelow, isFile, isFolder } from './files.ts';
import type { Rendering } from './rendering.ts';
import type { Workspace } from './workspace.ts';

export const NO_HELM = 'it is a Helm chart: put helm on the PATH';

export interface Chart {
  name: string;
  /** Equal for equal content. */
  digest: string;
  /** Gives a folder or an archive for `helm template`, with all its dependencies inside. */
  prepare(): Promise<string>;
}

export interface RemoteChart {
  /** A Helm repository, or with `oci://`, the path above the chart. */
  repository: string;
  name: string;
  /** A version, a range or a digest. The default is the latest. */
  version?: string | undefined;
  plainHttp?: boolean | undefined;
}

const text = z.coerce.string();
const chartFileSchema = z.object({
  name: text.default('chart'),
  dependencies: z.array(z.object({ name: text, version: text.optional(), repository: text.nullish() })).nullish(),
});
const DEEPEST_DEPENDENCY = 10;

export function isChart(folder: string): boolean {
  return isFile(join(folder, 'Chart.yaml'));
}

export async function localChart(folder: string, rendering: Rendering, depth = 0): Promise<Chart> {
  if (!isChart(folder)) rendering.giveUp('its chart has no Chart.yaml', folder);
  if (depth > DEEPEST_DEPENDENCY) throw new ExplainedError('its chart depends on itself');
  const files = [...filesBelow(folder), ...filesBelow(join(folder, '.helmignore'))];
  for (const file of files) {
    if (isOtherValues(relative(folder, file))) rendering.confine(file);
    else rendering.read(file);
  }

  const read = (...names: string[]): z.infer<typeof chartFileSchema>[] =>
    names
      .map((name) => join(folder, name))
      .filter(isFile)
      .map((file) => {
        const { data } = chartFileSchema.safeParse(parseDocument(decode(readFileSync(file))) ?? {});
        return data ?? rendering.giveUp(`its chart's ${basename(file)} is malformed`);
      });
  const declared = read('Chart.yaml', 'requirements.yaml');
  const locked = read('Chart.lock', 'requirements.lock').flatMap(({ dependencies }) => dependencies ?? []);
  const vendored = isFolder(join(folder, 'charts')) ? readdirSync(join(folder, 'charts')) : [];
  const dependencies = new Map<string, Chart>();
  for (const { name, version, repository } of declared.flatMap((each) => each.dependencies ?? [])) {
    if (!repository || dependencies.has(name)) continue;
    if (vendored.some((entry) => entry === name || entry.replace(/-v?\d+\.\d.*\.tgz$/, '') === name)) continue;
    const remote = { repository, name, version: locked.find((each) => each.name === name)?.version ?? version };
    const chart = repository.startsWith('file://')
      ? await localChart(resolve(folder, repository.slice('file://'.length)), rendering, depth + 1)
      : await remoteChart(remote, rendering.side.workspace);
    dependencies.set(name, chart);
  }

  return {
    name: declared[0]?.name ?? 'chart',
    digest: digestOf(
      folder,
      files,
      [...dependencies.values()].map(({ digest }) => digest),
    ),
    async prepare() {
      if (dependencies.size === 0) return resolve(folder);
      const copy = await rendering.side.workspace.newFolder();
      await copyFiles(folder, files, copy);
      for (const [index, dependency] of [...dependencies.values()].entries()) {
        const path = await dependency.prepare();
        await copyFiles(
          path,
          filesBelow(path),
          join(copy, 'charts', `dependency-${index}${isFile(path) ? '.tgz' : ''}`),
        );
      }
      return copy;
    },
  };
}

/** Helm reads a file like `values-prod.yaml` only if it is told to. */
function isOtherValues(path: string): boolean {
  return /^(ci[\\/].*|.+values.*|values.+)\.ya?ml$/.test(path) && !/^(templates|charts|crds|files)[\\/]/.test(path);
}

async function copyFiles(from: string, files: readonly string[], to: string): Promise<void> {
  for (const file of files) {
    const target = join(to, relative(from, file));
    await mkdir(dirname(target), { recursive: true });
    await copyFile(file, target);
  }
}

/** An exact version is downloaded once and kept. A range is looked up once for each plan, so both sides agree. */
export async function remoteChart(chart: RemoteChart, workspace: Workspace): Promise<Chart> {
  const { repository, name, version = '' } = chart;
  if (!/^(https?|oci):\/\//.test(repository) || !/^\w[-\w./]*$/.test(name))
    throw new ExplainedError('its chart is not at an http, https or oci URL');
  if (!workspace.fetchCharts)
    throw new ExplainedError(`the chart ${name} is not in this repository; give --fetch-charts to download it`);
  const digest = createHash('sha256')
    .update(JSON.stringify([repository, name, version]))
    .digest('hex');
  const archive = await workspace.once(`pull ${digest}`, async () => {
    const isExact = valid(version) !== null || version.startsWith('sha256:');
    const folder = isExact ? join(cacheFolder(workspace.env), 'charts') : await workspace.newFolder();
    const file = join(folder, `${digest}.tgz`);
    if (!isFile(file)) await pull(chart, file, workspace);
    return file;
  });
  return { name, digest, prepare: () => Promise.resolve(archive) };
}

async function pull(
  { repository, name, version, plainHttp }: RemoteChart,
  file: string,
  workspace: Workspace,
): Promise<void> {
  const isOci = repository.startsWith('oci:');
  const digest = version?.startsWith('sha256:') ? `@${version}` : '';
  const flags = [
    ...(version && !digest ? [`--version=${version}`] : []),
    ...(isOci ? [] : [`--repo=${repository}`]),
    ...(isOci && (plainHttp || /^oci:\/\/(localhost|127\.0\.0\.1)[:/]/.test(repository)) ? ['--plain-http'] : []),
  ];
  const reference = isOci ? `${repository.replace(/\/+$/, '')}/${name}${digest}` : name;
  await mkdir(dirname(file), { recursive: true });
  // It is moved into place whole, so that a download which is cut short is not kept.
  const partial = await mkdtemp(`${file}-`);
  try {
    const failure = `helm cannot download the chart ${name}${version ? ` ${version}` : ''}; run "helm pull" on it to see why`;
    if (!(await workspace.run('helm', ['pull', ...flags, `--destination=${partial}`, '--', reference], failure)))
      throw new ExplainedError(NO_HELM);
    const [archive] = filesBelow(partial);
    if (!archive) throw new ExplainedError(failure);
    await rename(archive, file);
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
}
