import { execFile } from 'node:child_process';
import { mkdir, readdir, rename } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';
import { download, type DownloadOptions } from './download.ts';

export interface Archive {
  url: string;
  sha512: string;
}

const RELEASE = 'envtest-v1.34.1';

/** From envtest-releases.yaml in kubernetes-sigs/controller-tools. */
const CHECKSUMS: Record<string, string> = {
  'darwin-amd64':
    'd9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0',
  'darwin-arm64':
    '43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809',
  'linux-amd64':
    'c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd',
  'linux-arm64':
    'bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903',
};

export function envtestArchive(): Archive | undefined {
  const platform = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const sha512 = CHECKSUMS[platform];
  const url = `https://github.com/kubernetes-sigs/controller-tools/releases/download/${RELEASE}/${RELEASE}-${platform}.tar.gz`;
  return sha512 ? { url, sha512 } : undefined;
}

/** Puts the named programs in `folder/bin`. Nothing is unpacked unless the checksum is right. */
export async function installArchive(
  archive: Archive,
  programs: readonly string[],
  folder: string,
  options: DownloadOptions,
): Promise<void> {
  const [file, unpacked, bin] = [join(folder, 'archive.tar.gz'), join(folder, 'unpacked'), join(folder, 'bin')];
  await Promise.all([unpacked, bin].map((path) => mkdir(path, { recursive: true })));
  if ((await download(archive.url, file, options)) !== archive.sha512)
    throw new Error('the download has the wrong checksum');
  await promisify(execFile)('tar', ['-xzf', file, '-C', unpacked]);
  for (const path of await readdir(unpacked, { recursive: true })) {
    if (programs.includes(basename(path))) await rename(join(unpacked, path), join(bin, basename(path)));
  }
}
