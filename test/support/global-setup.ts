import { execFileSync } from 'node:child_process';
import { findControlPlanePrograms } from '../../src/local-cluster/programs.ts';

/** Tests run the built binary, so it is built first. Programs are fetched here, once, not by each file. */
export default async function setUp() {
  execFileSync(process.execPath, ['scripts/build.js'], { stdio: 'inherit' });
  await findControlPlanePrograms({ report: console.log });
}
