import { createReadStream, realpathSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename, dirname, relative } from 'node:path';
import { ExplainedError } from '../../kube/errors.ts';
import { type Located, manifestsIn, parseDocuments } from '../../kube/manifests.ts';
import { hasEncryptedIdentity } from '../producers/sops.ts';
import { decode, documentsIfManifests, MANIFEST_ENDING } from './manifest-files.ts';
import { isChart, localChart } from './render/charts.ts';
import { deployerOf } from './render/deployers.ts';
import { attempt, expand, inParallel, lineageOf, type Origin } from './render/expand.ts';
import { filesBelow, isFolder } from './render/files.ts';
import { renderRelease } from './render/helm.ts';
import { KUSTOMIZATION_FILES, kustomizationIn, renderKustomization, visitInputs } from './render/kustomize.ts';
import { type Rendered, Rendering, type Side } from './render/rendering.ts';
import { LARGEST_INPUT } from './render/workspace.ts';

export interface FromFile extends Rendered {
  file: string;
  /** A program made it, so a fault in it is no fault in the input of `plan`. */
  isRendered?: boolean;
  /** It is known to be applied on the server's side, or by Helm. */
  serverSide?: boolean | undefined;
  /** It was read as a file by itself, though a kustomization lies beside it. */
  inKustomization?: boolean;
}

export interface ManifestSet {
  origins: Origin[];
  /** The files in folders that are not manifests, as messages name them. */
  skipped: string[];
  /** The folder from which the places of its files are counted. */
  root: string | undefined;
}

export interface ReadOptions {
  side: Side;
  stdin: AsyncIterable<Buffer>;
  /** Of manifests that name none. */
  namespace: string;
  /** How messages name a path. */
  nameOf?: (path: string) => string;
}

interface Found {
  path: string;
  /** `named` was asked for by name, and so must hold manifests. A `file` was found in a folder. */
  role: 'named' | 'file' | 'kustomization' | 'chart';
}

const STANDARD_INPUT = 'standard input';

/** Reads files, folders and `-`, and renders what they hold and what that deploys. */
export async function readManifests(paths: readonly string[], options: ReadOptions): Promise<ManifestSet> {
  const { side, stdin, namespace, nameOf = (path: string): string => path } = options;
  const root = side.repository?.root;
  const found: Found[] = [];
  for (const path of paths)
    found.push(
      ...(path === '-' ? [{ path, role: 'named' as const }] : await explained(nameOf(path), () => find(path))),
    );
  const bases = basesAmong(found);

  const [origins, skipped] = [new Array<Origin>(), new Array<string>()];
  const renderings: (() => Promise<void>)[] = [];
  let room = LARGEST_INPUT;
  for (const { path, role } of found.filter((each) => !bases.has(each))) {
    const real = path === '-' ? undefined : realpathSync(path);
    const name = real ? nameOf(path) : STANDARD_INPUT;
    const rendering = new Rendering(side);
    const id = `File ${real && root ? relative(root, real) : name}`;
    const origin: Origin = { id, subject: { kind: 'File', name }, entry: real, rendering, manifests: [] };
    if (real && role === 'kustomization') {
      origin.entry = realpathSync(kustomizationIn(real) ?? real);
      renderings.push(() => attempt(origin, () => renderKustomization(real, rendering)));
    } else if (real && role === 'chart') {
      origin.entry = realpathSync(`${real}/Chart.yaml`);
      renderings.push(() => attempt(origin, () => renderChart(real, namespace, rendering)));
    } else {
      const manifests = await explained(name, async () => {
        const bytes = await readAtMost(room, real ? createReadStream(real) : stdin);
        room -= bytes.length;
        const cache = side.workspace.documents;
        const documents = role === 'named' ? parseDocuments(decode(bytes), cache) : documentsIfManifests(bytes, cache);
        return documents && manifestsIn(documents, { skipGenerated: true });
      });
      if (!manifests) {
        skipped.push(path);
        continue;
      }
      origin.manifests = manifests;
      if (real) rendering.files.add(real);
    }
    origins.push(origin);
  }
  await inParallel(renderings, (render) => render());

  const all = await expand(origins, side, namespace);
  const read = new Set(all.flatMap(({ rendering }) => [...rendering.files]));
  return { origins: all, skipped: skipped.filter((path) => !read.has(realpathSync(path))).map(nameOf), root };
}

/** The manifests of an origin, but for those whose kind or name SOPS hides. */
export function manifestsOf(origin: Origin): FromFile[] {
  const { subject, object, entry, manifests } = origin;
  const isFolderOrigin = entry !== undefined && [...KUSTOMIZATION_FILES, 'Chart.yaml'].includes(basename(entry));
  const about = {
    file: object ? `${subject.kind} ${subject.namespace}/${subject.name}` : subject.name,
    isRendered: lineageOf(origin).length > 1 || isFolderOrigin,
    serverSide: object ? deployerOf(object)?.serverSide : entry?.endsWith('Chart.yaml'),
    inKustomization: entry !== undefined && !isFolderOrigin && kustomizationIn(dirname(entry)) !== undefined,
  };
  return manifests
    .filter(({ manifest }) => !hasEncryptedIdentity(manifest))
    .map(({ manifest, line, unstable }) => ({ manifest, line, unstable, ...about }));
}

/** A folder gives its kustomization or its chart, if it is one. Otherwise it gives those and the files below it. */
async function find(path: string): Promise<Found[]> {
  const isRendered = (folder: string): boolean => kustomizationIn(folder) !== undefined || isChart(folder);
  if (!(await stat(path)).isDirectory())
    return [...KUSTOMIZATION_FILES, 'Chart.yaml'].includes(basename(path))
      ? find(dirname(path))
      : [{ path, role: 'named' }];
  return filesBelow(path, isRendered).flatMap((below): Found[] => {
    if (isFolder(below)) return [{ path: below, role: isChart(below) ? 'chart' : 'kustomization' }];
    return MANIFEST_ENDING.test(below) ? [{ path: below, role: 'file' }] : [];
  });
}

/** The kustomizations that another one includes. Rendering a base beside its overlays would count its objects twice. */
function basesAmong(found: readonly Found[]): Set<Found> {
  const kustomizations = found.filter(({ role }) => role === 'kustomization');
  const included = new Set<string>();
  for (const { path } of kustomizations) {
    const inputs: string[] = [];
    try {
      visitInputs(path, (file) => inputs.push(file));
    } catch (error) {
      // It is reported when it is rendered.
      if (!(error instanceof ExplainedError)) throw error;
    }
    // Kustomizations that include each other are both rendered, and so fail.
    if (!included.has(inputs[0] ?? '')) for (const file of inputs.slice(1)) included.add(file);
  }
  return new Set(kustomizations.filter(({ path }) => included.has(kustomizationIn(realpathSync(path)) ?? '')));
}

/** A chart that nothing deploys is rendered with its own values, under its own name. */
async function renderChart(folder: string, namespace: string, rendering: Rendering): Promise<Located[]> {
  const chart = await localChart(folder, rendering);
  return renderRelease({ name: chart.name, namespace, chart }, rendering.side);
}

async function readAtMost(limit: number, stream: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    if ((size += chunk.length) > limit)
      throw new ExplainedError('the manifests are larger than 64 MiB in all; plan them in parts');
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

async function explained<T>(path: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof ExplainedError) throw new ExplainedError(`${path}: ${error.message}`);
    const { code } = error as NodeJS.ErrnoException;
    if (!code) throw error;
    throw new ExplainedError(`${path}: ${code === 'ENOENT' ? 'no such file or folder' : `cannot be read (${code})`}`);
  }
}
