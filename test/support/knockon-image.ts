// Builds the Dockerfile with buildah. Nothing is pulled: its two base images are stand-ins, assembled from this
// machine's Node under the real images' names.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { cpSync, existsSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findOnPath } from '../../src/local-cluster/processes.ts';
import { assembleRootfs, type Contents, nodeFolder } from './node.ts';
import { root } from './programs.ts';

const IMAGE = 'docker.io/local/knockon:test';

const run = (program: string, ...args: string[]) =>
  execFileSync(program, args, { cwd: root, encoding: 'utf8', stdio: 'pipe' }).trim();

/**
 * Loads `local/knockon:test` into the node or, given the program, `local/knockon:test-helm`. Test files share the node,
 * so only the first of them builds.
 */
export function loadKnockonImage(helm?: string): void {
  // The bundle's entry names its chunks by their hashes, so it changes whenever the source does.
  const inputs = ['Dockerfile', '.dockerignore', 'dist/cli.js'].map((path) => readFileSync(join(root, path)));
  const wanted = createHash('sha256').update(Buffer.concat(inputs)).digest('hex');
  const loaded = join(nodeFolder(), helm ? 'knockon-helm-image' : 'knockon-image');
  if (existsSync(loaded) && readFileSync(loaded, 'utf8') === wanted) return;

  const scratch = mkdtempSync(join(nodeFolder(), 'buildah-'));
  try {
    run('ctr', '--namespace=k8s.io', 'images', 'import', buildArchive(scratch, helm));
    writeFileSync(loaded, wanted);
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

function buildArchive(scratch: string, helm: string | undefined): string {
  if (!findOnPath('buildah', process.env.PATH))
    throw new Error('the image needs buildah: run "apt-get install buildah"');
  const storage = ['--storage-driver=vfs', `--root=${scratch}/storage`, `--runroot=${scratch}/run`];
  const buildah = (...args) => run('buildah', ...storage, ...args);
  const standIn = (name: string, contents: Contents, config: string[], prepare = (_rootfs: string) => {}) => {
    const container = buildah('from', 'scratch');
    const rootfs = buildah('mount', container);
    assembleRootfs(rootfs, contents);
    prepare(rootfs);
    buildah('config', ...config, container);
    buildah('commit', '--quiet', '--rm', container, name);
  };

  // There is no network here, so the Dockerfile's "npm ci" reads the cache that this checkout's "npm ci" filled.
  const npm = join(realpathSync(findOnPath('npm', process.env.PATH)), '../..');
  const npmConfig = (key) => run('npm', 'config', 'get', key);
  standIn(
    'docker.io/library/node:26-slim',
    {
      programs: { '/usr/local/bin/node': process.execPath, '/bin/sh': '/bin/sh', '/usr/bin/env': '/usr/bin/env' },
      files: { '/usr/local/lib/node_modules/npm': npm },
    },
    [
      '--env=PATH=/usr/local/bin:/usr/bin:/bin',
      '--env=npm_config_offline=true',
      '--env=npm_config_cache=/npm-cache',
      `--env=npm_config_registry=${npmConfig('registry')}`,
    ],
    (rootfs) => run('ln', '-s', '../lib/node_modules/npm/bin/npm-cli.js', join(rootfs, 'usr/local/bin/npm')),
  );
  standIn(
    'gcr.io/distroless/nodejs26-debian13:nonroot',
    { programs: { '/nodejs/bin/node': process.execPath } },
    ['--user=65532', '--workingdir=/home/nonroot', '--entrypoint=["/nodejs/bin/node"]'],
    (rootfs) => run('install', '-d', '-m700', '-o65532', '-g65532', join(rootfs, 'home/nonroot')),
  );

  const archive = join(scratch, 'knockon.tar');
  const cache = `--volume=${npmConfig('cache')}:/npm-cache`;
  const tag = `--tag=docker-archive:${archive}:${IMAGE}${helm ? '-helm' : ''}`;
  if (helm) cpSync(helm, join(scratch, 'program/helm'), { dereference: true });
  const target = helm ? ['--target=helm', `--build-context=helm-program=${scratch}/program`] : [];
  buildah('build', '--isolation=chroot', '--pull-never', cache, ...target, tag, '.');
  return archive;
}
