// Renders a kustomization with the user's own kustomize, so that the plan is of what they deploy.
import { readdirSync, readFileSync, realpathSync } from 'node:fs';
import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { ExplainedError } from '../../../kube/errors.ts';
import { isJsonObject, type JsonObject, valueAt } from '../../../kube/json.ts';
import { type Located, ManifestError, parseDocuments } from '../../../kube/manifests.ts';
import { decode, manifestsInOutput } from '../manifest-files.ts';
import { digestOf, isFile, isFolder } from './files.ts';
import type { Rendering } from './rendering.ts';
import type { Workspace } from './workspace.ts';

export const KUSTOMIZATION_FILES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];

const RENDERERS = [
  ['kustomize', 'build'],
  ['kubectl', 'kustomize'],
] as const;

/** The fields that hold paths, in a kustomization or in the config of a plugin. kustomize ignores their case. */
const PATH_FIELD =
  /^(resources|bases|components|crds|configurations|patches|patchesStrategicMerge|paths?|files|envs?|targetFilePath|valuesFile|generators|transformers|validators)$/i;
const PLUGIN_FIELD = /^(generators|transformers|validators)$/i;

export function kustomizationIn(folder: string): string | undefined {
  return KUSTOMIZATION_FILES.map((name) => join(folder, name)).find(isFile);
}

/** Undefined if the folder has none. */
export function readKustomization(folder: string): JsonObject | undefined {
  const file = kustomizationIn(folder);
  if (!file) return undefined;
  try {
    return documentsOf(decode(readFileSync(file))).find(isJsonObject) ?? {};
  } catch (error) {
    throw error instanceof ManifestError
      ? new ExplainedError(`a kustomization has a fault on ${error.message}`)
      : error;
  }
}

function documentsOf(text: string): unknown[] {
  return [...parseDocuments(text)].map(({ value }) => value);
}

/**
 * Calls `onFile` for each file that kustomize reads for a folder, and with `kustomization` in place of the folder's
 * own. It throws if one of them cannot be parsed, since it then cannot tell.
 */
export function visitInputs(folder: string, onFile: (path: string) => void, kustomization?: JsonObject): void {
  const seen = new Set<string>();
  const visitFolder = (path: string, ofPlugins: boolean, given?: JsonObject): void => {
    const real = realpathSync(path);
    if (seen.has(`${ofPlugins} ${real}`)) return;
    seen.add(`${ofPlugins} ${real}`);
    const file = kustomizationIn(real);
    if (file) onFile(file);
    visit(given ?? readKustomization(real), '', real, ofPlugins);
  };
  const visit = (value: unknown, field: string, base: string, ofPlugins: boolean): void => {
    if (Array.isArray(value)) for (const item of value) visit(item, field, base, ofPlugins);
    else if (isJsonObject(value))
      for (const [name, below] of Object.entries(value)) visit(below, name, base, ofPlugins);
    else if (typeof value === 'string' && PATH_FIELD.test(field)) {
      const isPlugin = PLUGIN_FIELD.test(field) || (ofPlugins && /^(resources|bases)$/i.test(field));
      // A generator's file may be given as KEY=PATH.
      const path = resolve(base, /^files$/i.test(field) ? value.replace(/^[^=]*=/, '') : value);
      if (isFolder(path)) return visitFolder(path, isPlugin);
      if (isFile(path)) onFile(path);
      if (!isPlugin) return;
      // The paths in a plugin's config start at the kustomization that runs it, which may be the outermost.
      const config = documentsOf(isFile(path) ? decode(readFileSync(path)) : value);
      if (seen.has(path)) return;
      seen.add(path);
      for (const from of new Set([base, folder])) visit(config.filter(isJsonObject), '', from, false);
    }
  };
  visitFolder(folder, false, kustomization);
}

/** A folder that the user has named, or that lies below one. */
export async function renderKustomization(folder: string, rendering: Rendering): Promise<Located[]> {
  const { files, side } = rendering;
  visitInputs(folder, (file) => files.add(realpathSync(file)));
  if (readKustomization(folder)?.kind === 'Component')
    throw new ExplainedError('it is a kustomize Component, which nothing here uses; plan what includes it');
  return side.workspace.once(`kustomize ${digestOf(folder, files)}`, () => build(folder, side.workspace));
}

/**
 * Renders a folder as if it held this kustomization, which is how Flux and Argo CD apply their own settings. The
 * user's files are not written to: kustomize runs in a tree of links to them. Like those two, it may read all of `root`.
 */
export async function renderEdited(
  root: string,
  folder: string,
  kustomization: JsonObject,
  rendering: Rendering,
): Promise<Located[]> {
  const { workspace } = rendering.side;
  const files = new Set<string>();
  visitInputs(folder, (file) => files.add(rendering.read(file)), kustomization);
  const key = digestOf(rendering.repository.root, files, [relative(root, folder), kustomization]);
  return workspace.once(`kustomize ${key}`, async () => {
    let [real, linked] = [root, await workspace.newFolder()];
    const linkAllBut = (...names: string[]): Promise<unknown> =>
      Promise.all(
        readdirSync(real)
          .filter((name) => !names.includes(name))
          .map((name) => symlink(join(real, name), join(linked, name))),
      );
    for (const name of relative(root, folder).split(sep).filter(Boolean)) {
      await linkAllBut(name);
      [real, linked] = [join(real, name), join(linked, name)];
      await mkdir(linked);
    }
    await linkAllBut(...KUSTOMIZATION_FILES);
    await writeFile(join(linked, 'kustomization.yaml'), JSON.stringify(kustomization));
    return build(linked, workspace, '--load-restrictor=LoadRestrictionsNone');
  });
}

/** Runs manifests through patches and the like, which can then name no file. */
export async function transform(
  manifests: readonly Located[],
  settings: JsonObject,
  workspace: Workspace,
): Promise<Located[]> {
  const file = join(await workspace.newFolder(), 'all.yaml');
  await writeFile(file, manifests.map(({ manifest }) => `---\n${JSON.stringify(manifest)}\n`).join(''));
  await writeFile(join(dirname(file), 'kustomization.yaml'), JSON.stringify({ ...settings, resources: ['all.yaml'] }));
  return build(dirname(file), workspace);
}

/** The kustomization with these settings. Lists are added to, and an image takes the place of one of its name. */
export function withSettings(kustomization: JsonObject, settings: JsonObject): JsonObject {
  const result = { ...kustomization };
  for (const [field, value] of Object.entries(settings)) {
    const own = result[field];
    if (Array.isArray(value) && Array.isArray(own)) {
      const both: unknown[] = [own, value].flat();
      result[field] = field === 'images' ? lastOfEachName(both) : both;
    } else if (isJsonObject(value) && isJsonObject(own)) result[field] = { ...own, ...value };
    else if (value) result[field] = value;
  }
  return result;
}

function lastOfEachName(images: readonly unknown[]): unknown[] {
  return [...new Map(images.map((image) => [valueAt(image, ['name']), image])).values()];
}

async function build(folder: string, workspace: Workspace, ...flags: string[]): Promise<Located[]> {
  for (const [program, verb] of RENDERERS) {
    const failure = `${program} cannot render it; run "${program} ${verb}" on it to see why`;
    const output = await workspace.run(program, [verb, ...flags, resolve(folder)], failure);
    if (output) return manifestsInOutput(output, workspace.documents);
  }
  throw new ExplainedError('it is a kustomization: put kustomize or kubectl on the PATH');
}
