import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { systemClock as clock } from '../kube/clock.ts';
import { ExplainedError, messageOf } from '../kube/errors.ts';
import { proxyEnvFrom } from '../kube/proxy-env.ts';
import { type Archive, envtestArchive, installArchive } from './envtest-archive.ts';
import { findOnPath, isProgram, spawnTied } from './processes.ts';

const REQUIRED = ['etcd', 'kube-apiserver'];
const CONDA_PACKAGES = ['kubernetes-server=1.34.3', 'kubernetes-client=1.34.3', 'etcd=3.4.16'];

export interface ProgramSearch {
  env?: NodeJS.ProcessEnv;
  /** Told of anything slow. */
  report: (line: string) => void;
  archive?: Archive | undefined;
}

export function cacheFolder(env: NodeJS.ProcessEnv = process.env): string {
  return join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'knockon');
}

/** Returns a folder with etcd and kube-apiserver, and perhaps kubectl and kube-controller-manager. */
export async function findControlPlanePrograms({
  env = process.env,
  report,
  archive = envtestArchive(),
}: ProgramSearch): Promise<string> {
  const lacking = (bin: string): string[] => REQUIRED.filter((name) => !isProgram(join(bin, name)));
  if (env.KUBEBUILDER_ASSETS) {
    const absent = lacking(env.KUBEBUILDER_ASSETS);
    if (absent.length === 0) return env.KUBEBUILDER_ASSETS;
    throw new ExplainedError(
      `KUBEBUILDER_ASSETS (${env.KUBEBUILDER_ASSETS}) has no ${absent.join(' or ')}; fix it, or unset it`,
    );
  }

  const folder = join(cacheFolder(env), 'kubernetes-1.34');
  const bin = join(folder, 'bin');
  const installers: Record<string, (into: string) => Promise<void>> = {
    'conda-forge': (into) => installFromCondaForge(CONDA_PACKAGES, into, { env, report }),
    "envtest's archive": async (into) => {
      if (!archive) throw new Error('there is none for this platform');
      report(`Downloading ${archive.url} (once)…`);
      await installArchive(archive, [...REQUIRED, 'kubectl'], into, { clock, proxyEnv: proxyEnvFrom(env), report });
    },
  };
  const failures: string[] = [];
  for (const [origin, install] of Object.entries(installers)) {
    if (lacking(bin).length === 0) break;
    await installWhole(folder, install).catch((error: unknown) => failures.push(`${origin}: ${messageOf(error)}`));
  }
  if (lacking(bin).length === 0) return bin;
  throw new ExplainedError(
    [
      'cannot get etcd and kube-apiserver',
      ...failures.map((failure) => `  from ${failure}`),
      'Fix either cause, or set KUBEBUILDER_ASSETS to a folder that holds both.',
    ].join('\n'),
  );
}

/** Fills `folder` in one step, so that an interrupted install leaves nothing that looks finished. */
export async function installWhole(folder: string, install: (into: string) => Promise<void>): Promise<void> {
  await mkdir(dirname(folder), { recursive: true });
  const scratch = await mkdtemp(`${folder}.partial-`);
  try {
    await install(join(scratch, 'new'));
    await rm(folder, { recursive: true, force: true });
    await rename(join(scratch, 'new'), folder);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

export async function installFromCondaForge(
  packages: readonly string[],
  into: string,
  { env = process.env, report }: ProgramSearch,
): Promise<void> {
  const conda = ['micromamba', 'mamba', 'conda'].map((name) => findOnPath(name, env.PATH ?? '')).find(Boolean);
  if (!conda) throw new Error('no micromamba, mamba or conda is on the PATH');
  report(`Installing ${packages.join(', ')} from conda-forge (once)…`);
  const args = [
    'create',
    '--yes',
    '--quiet',
    '--prefix',
    into,
    '--override-channels',
    '--channel',
    'conda-forge',
    ...packages,
  ];
  const child = spawnTied(conda, args, { env, stdio: 'ignore' });
  const status = await new Promise((resolve, reject) => child.once('exit', resolve).once('error', reject));
  if (status !== 0) throw new Error(`"${conda} ${args.join(' ')}" failed`);
}
