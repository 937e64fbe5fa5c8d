import { existsSync, mkdtempSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findOnPath, isProgram } from '../../src/local-cluster/processes.ts';
import {
  cacheFolder,
  findControlPlanePrograms,
  installFromCondaForge,
  installWhole,
} from '../../src/local-cluster/programs.ts';

export const root = join(dirname(fileURLToPath(import.meta.url)), '../..');
export const knockon = join(root, 'dist/cli.js');
export const controlPlanePrograms = await findControlPlanePrograms({ report: console.log });

/**
 * Finds a program beside the control plane's, on the PATH, or in the conda-forge package named. If the platform
 * lacks it, this says so and gives undefined, for `describe.skipIf(!path)`. In CI it throws instead.
 */
export async function findProgram(name: string, condaPackage?: string): Promise<string | undefined> {
  const folder = join(cacheFolder(), condaPackage ?? name);
  const look = () =>
    [join(controlPlanePrograms, name), join(folder, 'bin', name)].find(isProgram) ??
    findOnPath(name, `${process.env.PATH}:/usr/sbin`);
  if (!look() && condaPackage) {
    await installWhole(folder, async (into) => {
      await installFromCondaForge([condaPackage], into, { report: console.log });
      if (look()) throw new Error('another test file has installed it meanwhile');
    }).catch(() => undefined);
  }
  return look() ?? lacking(`the program ${name}`, Boolean(process.env.CI));
}

/** A new folder in `parent` with only the programs that envtest's archive has, which is all that a user without conda gets. */
export function envtestPrograms(parent: string): string {
  const folder = mkdtempSync(join(parent, 'bin-'));
  for (const name of ['etcd', 'kube-apiserver', 'kubectl'])
    symlinkSync(join(controlPlanePrograms, name), join(folder, name));
  return folder;
}

/** A path in the folder of real input that lies beside the checkout, or undefined where there is none. */
export function sharedData(path: string): string | undefined {
  const shared = join(root, '../shared');
  const file = join(shared, 'data', path);
  return existsSync(file) ? file : lacking(`../shared/data/${path}`, Boolean(process.env.CI) && existsSync(shared));
}

function lacking(what: string, fatal: boolean): undefined {
  if (fatal) throw new Error(`${what} is missing, and in CI nothing is skipped`);
  console.warn(`Skipping the tests that need ${what}.`);
  return undefined;
}
