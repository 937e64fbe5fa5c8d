import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, realpathSync, type Stats, statSync } from 'node:fs';
import { isAbsolute, join, relative, sep } from 'node:path';
import { canonicalJson } from '../../../kube/json.ts';

export function isWithin(folder: string, path: string): boolean {
  const below = relative(folder, path);
  return below.split(sep)[0] !== '..' && !isAbsolute(below);
}

/** Follows links. Undefined for whatever cannot be reached, since a manifest may hold any text where a path belongs. */
export function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

export function isFile(path: string): boolean {
  return statOf(path)?.isFile() ?? false;
}

export function isFolder(path: string): boolean {
  return statOf(path)?.isDirectory() ?? false;
}

/** The paths of a folder's entries, sorted, but for hidden ones and `node_modules`. */
export function entriesOf(folder: string): string[] {
  return readdirSync(folder)
    .filter((name) => !name.startsWith('.') && name !== 'node_modules')
    .sort()
    .map((name) => join(folder, name));
}

/** The files at or below a path. A folder for which `stopsAt` holds is listed in place of its files. */
export function filesBelow(
  path: string,
  stopsAt: (folder: string) => boolean = () => false,
  above: readonly string[] = [],
): string[] {
  if (!isFolder(path)) return isFile(path) ? [path] : [];
  const real = realpathSync(path);
  if (above.includes(real)) return [];
  return stopsAt(path) ? [path] : entriesOf(path).flatMap((entry) => filesBelow(entry, stopsAt, [...above, real]));
}

/** Of these files' contents and their places as seen from `folder`, and of `more`. It is compared, and never shown. */
export function digestOf(folder: string, files: Iterable<string>, more?: unknown): string {
  const hash = createHash('sha256').update(canonicalJson(more));
  for (const file of [...files].sort()) {
    const content = readFileSync(file);
    hash.update(`\0${relative(folder, file)}\0${content.length}\0`).update(content);
  }
  return hash.digest('hex');
}
