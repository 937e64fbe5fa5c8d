import { createReadStream, existsSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { ExplainedError } from '../../kube/errors.ts';
import { isJsonObject } from '../../kube/json.ts';
import {
  type DocumentCache,
  type Located,
  ManifestError,
  manifestsIn,
  type Parsed,
  parseDocuments,
} from '../../kube/manifests.ts';
import { hasEncryptedIdentity } from '../producers/sops.ts';
import { findFiles, type FoundFile, MANIFEST_ENDING } from './find-files.ts';
import { KUSTOMIZATION_FILES, renderKustomization, topKustomizations } from './kustomize.ts';

export interface FromFile extends Located {
  file: string;
  /** It is known to be applied on the server's side, or by Helm. */
  serverSide?: boolean;
  /** It was read as a file by itself, though a kustomization lies beside it. */
  inKustomization?: boolean;
}

/** A file that gave no manifests. `helm` is a chart's file or values, and `encrypted` has SOPS over its kind or name. */
export interface SkippedFile {
  file: string;
  reason: 'helm' | 'encrypted' | 'other';
  /** The folder of its chart, if it has one. */
  chart?: string | undefined;
  /** Its path below the folder that was read, by which it is found in the other set. */
  place: string;
  bytes: Buffer;
}

export interface ManifestSet {
  manifests: FromFile[];
  skipped: SkippedFile[];
}

export interface ReadOptions {
  stdin: AsyncIterable<Buffer>;
  cache?: DocumentCache;
  /** How messages name a path. */
  nameOf?: (path: string) => string;
}

const LARGEST_INPUT = 64 * 1024 * 1024;
const STANDARD_INPUT = 'standard input';

/** Reads files, folders and `-`. */
export async function readManifests(paths: readonly string[], options: ReadOptions): Promise<ManifestSet> {
  const { stdin, cache, nameOf = (path: string): string => path } = options;
  const files: (FoundFile & { root: string })[] = [];
  for (const root of paths) {
    const found: FoundFile[] =
      root === '-' ? [{ path: root, role: 'named' }] : await explained(nameOf(root), () => findFiles(root));
    files.push(...found.map((file) => ({ ...file, root })));
  }
  const kustomizations = files.filter(({ role }) => role === 'kustomization').map(({ path }) => path);
  const rendered = await explained('a kustomization', () => topKustomizations(kustomizations));

  const set: ManifestSet = { manifests: [], skipped: [] };
  let room = LARGEST_INPUT;
  for (const found of files) {
    const { path, role, root, chart } = found;
    if (role === 'kustomization' && !rendered.has(path)) continue;
    const file = path === '-' ? STANDARD_INPUT : nameOf(role === 'kustomization' ? dirname(path) : path);
    await explained(file, async () => {
      const bytes =
        role === 'kustomization'
          ? await renderKustomization(dirname(path), room)
          : await readAtMost(room, path === '-' ? stdin : createReadStream(path));
      room -= bytes.length;
      const skip = (reason: SkippedFile['reason']): void =>
        void set.skipped.push({ file, reason, chart: chart && nameOf(chart), place: relative(root, path), bytes });
      const documents =
        role === 'found' ? documentsIfManifests(found, bytes, cache) : parseDocuments(decode(bytes), cache);
      if (!documents) return skip(chart || /values/i.test(relative(root, path)) ? 'helm' : 'other');
      const located = manifestsIn(documents, { skipGenerated: true });
      const readable = located.filter(({ manifest }) => !hasEncryptedIdentity(manifest));
      if (readable.length < located.length) skip('encrypted');
      const inKustomization =
        role === 'named' && path !== '-' && KUSTOMIZATION_FILES.some((name) => existsSync(join(dirname(path), name)));
      for (const { manifest, line } of readable) set.manifests.push({ manifest, line, file, inKustomization });
    });
  }
  return set;
}

/** Undefined for a file that is not meant as manifests. One that is, but has a fault, is still refused. */
function documentsIfManifests({ path, chart }: FoundFile, bytes: Buffer, cache?: DocumentCache): Parsed[] | undefined {
  if (!MANIFEST_ENDING.test(basename(path))) return undefined;
  const text = decode(bytes);
  if (chart && /(^|[\\/])templates[\\/]/.test(relative(chart, path)) && text.includes('{{')) return undefined;
  try {
    const documents = [...parseDocuments(text, cache)].filter(({ value }) => value !== null && value !== undefined);
    return documents.length === 0 || documents.some(({ value }) => looksLikeManifest(value)) ? documents : undefined;
  } catch (error) {
    if (error instanceof ManifestError && !(/\bapiVersion\b/.test(text) && /\bkind\b/.test(text))) return undefined;
    throw error;
  }
}

/** `Chart.yaml` has an `apiVersion`, and the config of many tools has a `kind` too, but they have no more than that. */
function looksLikeManifest(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(looksLikeManifest);
  if (!isJsonObject(value)) return false;
  const typeFields = ['apiVersion', 'kind'].filter((field) => field in value).length;
  const hasBody = ['spec', 'data', 'stringData', 'items'].some((field) => field in value);
  return 'metadata' in value ? typeFields > 0 : typeFields === 2 && hasBody;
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

/** As for kubectl, text is UTF-8, or UTF-16 if its byte order mark says so. */
export function decode(bytes: Uint8Array): string {
  const text = legacyHookDecode(bytes);
  if (text.includes('\0'))
    throw new ManifestError(1, 'the text is neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8');
  // Files that were joined with `cat` have a mark at the start of each.
  return text.replace(/\r\n?/g, '\n').replace(/^\ufeff/gm, '');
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
