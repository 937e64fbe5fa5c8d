import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { findControlPlanePrograms } from './programs.ts';

const folder = mkdtempSync(join(tmpdir(), 'knockon-programs-'));
const assets = join(folder, 'controller-tools/envtest');
mkdirSync(assets, { recursive: true });
for (const name of ['etcd', 'kube-apiserver', 'kubectl'])
  writeFileSync(join(assets, name), '#!/bin/sh\n', { mode: 0o755 });
const bytes = execFileSync('tar', ['-czf', '-', '-C', folder, 'controller-tools']);

let downloads = 0;
const server = createServer((request, response) => {
  if (request.url === '/release') return response.writeHead(302, { location: '/file' }).end();
  downloads++;
  response.writeHead(200, { 'content-length': bytes.length }).end(bytes);
});
await once(server.listen(0, '127.0.0.1'), 'listening');
afterAll(() => {
  server.close();
  rmSync(folder, { recursive: true });
});

const archive = {
  url: `http://127.0.0.1:${server.address().port}/release`,
  sha512: createHash('sha512').update(bytes).digest('hex'),
};
const machine = (env = {}) => ({ XDG_CACHE_HOME: mkdtempSync(join(folder, 'cache-')), PATH: '', ...env });
const report = () => undefined;

describe("the control plane's programs", () => {
  test('come from KUBEBUILDER_ASSETS first, which must hold them', async () => {
    expect(await findControlPlanePrograms({ env: machine({ KUBEBUILDER_ASSETS: assets }), report, archive })).toBe(
      assets,
    );
    await expect(
      findControlPlanePrograms({ env: machine({ KUBEBUILDER_ASSETS: folder }), report, archive }),
    ).rejects.toThrow('has no etcd or kube-apiserver');
  });

  test('are downloaded once, with progress, if conda cannot supply them', async () => {
    const bin = mkdtempSync(join(folder, 'bin-'));
    writeFileSync(join(bin, 'conda'), '#!/bin/sh\nexit 1\n', { mode: 0o755 });
    const [env, lines, before] = [machine({ PATH: bin }), [], downloads];
    const found = await findControlPlanePrograms({ env, report: (line) => lines.push(line), archive });
    expect(readdirSync(found).sort()).toEqual(['etcd', 'kube-apiserver', 'kubectl']);
    expect(lines.join('\n')).toMatch(/conda-forge[^]*Downloading[^]*100%/);
    expect(await findControlPlanePrograms({ env, report, archive })).toBe(found);
    expect(downloads - before).toBe(1);
  });

  test('are refused with a wrong checksum, in one message that says what to install', async () => {
    const env = machine();
    await expect(findControlPlanePrograms({ env, report, archive: { ...archive, sha512: '0' } })).rejects.toThrow(
      /no micromamba[^]*wrong checksum[^]*set KUBEBUILDER_ASSETS/,
    );
    expect(readdirSync(join(env.XDG_CACHE_HOME, 'knockon'))).toEqual([]);
  });
});
