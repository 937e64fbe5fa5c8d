// The changed files that went into no manifest. They are reported, so that an empty plan never rests on not looking.
import { readFileSync, realpathSync } from 'node:fs';
import { join, relative } from 'node:path';
import { type Finding, groupKindOf } from './objects.ts';
import type { ManifestSet } from './read-manifests.ts';
import { filesBelow, isFile, isWithin } from './render/files.ts';

export interface ChangedFile {
  /** As messages name it. */
  name: string;
  /** Where it is on each side, if it is there. */
  paths: string[];
  /** Whether it lies below a path that `plan` was given. */
  isGiven: boolean;
}

/** Documentation, and the hidden files of tools. One that a kustomization or a chart uses has been read. */
const NOT_DEPLOYED =
  /(^|[\\/])(\.(?!sourceignore|argocd-source|env)[^.\\/]|(LICENSE|CODEOWNERS|OWNERS)$)|\.(md|png|jpe?g|gif|svg)$/;

/** Compares the files below each pair of paths. */
export function changedBetween(earlier: readonly string[], now: readonly string[]): ChangedFile[] {
  const byPlace = (paths: readonly string[]): Map<string, string> =>
    new Map(
      paths.flatMap((path, index) =>
        (path === '-' ? [] : filesBelow(path)).map((file) => [`${index} ${relative(path, file)}`, file]),
      ),
    );
  const [had, has] = [byPlace(earlier), byPlace(now)];
  // Standard input has no files, so none can be missing from it.
  return [...new Set([...has.keys(), ...(now.includes('-') ? [] : had.keys())])].flatMap((place) => {
    const paths = [has.get(place), had.get(place)].filter((path) => path !== undefined);
    const [first = '', second] = paths;
    return second && readFileSync(first).equals(readFileSync(second)) ? [] : { name: first, paths, isGiven: true };
  });
}

export function reportUnread(
  changed: readonly ChangedFile[],
  sets: readonly ManifestSet[],
): { unknown: Finding[]; unread: string[] } {
  const origins = sets.flatMap((set) => set.origins);
  const read = new Set(origins.flatMap(({ rendering }) => [...rendering.files]));
  // Its generators can choose any folder of the repository.
  const hasApplicationSet = origins.some(({ manifests }) =>
    manifests.some(({ manifest }) => groupKindOf(manifest) === 'ApplicationSet.argoproj.io'),
  );
  const unknown: Finding[] = [];
  const others: string[] = [];
  const deployed = origins.flatMap(({ rendering }) => rendering.folders);
  for (const { name, paths, ...file } of changed) {
    const isGiven = file.isGiven || paths.some((path) => deployed.some((folder) => isWithin(folder, path)));
    if (paths.some((path) => isFile(path) && read.has(realpathSync(path)))) continue;
    const message = isGiven
      ? 'it changes, and no manifest, kustomization or chart that plan rendered uses it'
      : 'it changes, and an ApplicationSet may deploy it; give its folder to -f';
    if ((isGiven || hasApplicationSet) && !NOT_DEPLOYED.test(name)) unknown.push({ kind: 'File', name, message });
    else others.push(name);
  }
  return { unknown, unread: others };
}

/** The changed files of a repository, by their paths below its root. `copy` holds the earlier revision. */
export function changedInRepository(
  files: readonly string[],
  root: string,
  copy: string,
  given: readonly string[],
): ChangedFile[] {
  return files.map((file) => ({
    name: file,
    paths: [join(root, file), join(copy, file)],
    isGiven: given.some((path) => isWithin(path, join(root, file))),
  }));
}
