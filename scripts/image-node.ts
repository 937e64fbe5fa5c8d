// Prints a folder with the major version of Node that the image ships, which it gets from conda-forge if need be.
import { existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { cacheFolder, installFromCondaForge, installWhole } from '../src/local-cluster/programs.ts';

const [, major] = /distroless\/nodejs(\d+)/.exec(readFileSync(new URL('../Dockerfile', import.meta.url), 'utf8'));
const folder = join(cacheFolder(), `node-${major}`);
// The package's own bin has OpenSSL's programs too, which must not take the place of the system's.
const bin = join(folder, 'node-alone');
if (!existsSync(bin))
  await installWhole(folder, async (into) => {
    await installFromCondaForge([`nodejs=${major}`], into, { report: console.error });
    mkdirSync(join(into, 'node-alone'));
    symlinkSync('../bin/node', join(into, 'node-alone/node'));
  });
console.log(bin);
