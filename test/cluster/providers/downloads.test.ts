import { readFileSync, writeFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, describe, expect, it } from 'vitest';
import { GithubReleases } from '../../../src/controllers/providers/download/github.ts';
import { OciArtifacts } from '../../../src/controllers/providers/download/oci.ts';
import { follow, Web } from '../../../src/bundles/download/web.ts';
import { originOf } from '../../../src/controllers/providers/origin.ts';
import { MINUTE, systemClock } from '../../../src/kube/clock.ts';
import { startGithub } from '../../stand-ins/github.ts';
import { findProgram } from '../../support/programs.ts';
import { startRegistry, USER } from './registry.ts';
import { metadata } from './small-provider.ts';

const files = (components: string, firstCurrent = 0) => ({
  'metadata.yaml': metadata(firstCurrent),
  'components.yaml': components,
});

describe('downloads from a stand-in for GitHub', () => {
  let github;
  beforeAll(async () => void (github = await startGithub()));
  afterEach(() => void (github.intercept = () => undefined));
  afterAll(() => github.stop());
  const download = (repository: string, version?: string, token?: string, clock = systemClock) =>
    new GithubReleases(new Web(clock), { repository, file: 'components.yaml' }, github.url, token).download(version);

  it('uses neither the API nor the token for a public release', async () => {
    github.publish('a/public', 'v1.0.0', files('one'));
    expect(await download('a/public', 'v1.0.0', 'unused')).toMatchObject({ components: 'one' });
    const asked = github.requestsFor('a/public');
    expect(asked.filter(({ url, headers }) => url.pathname.startsWith('/api') || headers.authorization)).toEqual([]);
  });

  it('reads a private release through the API, and keeps the token from the host it is redirected to', async () => {
    github.publish('a/private', 'v1.0.0', files('private'));
    github.tokens.set('a/private', 'good');
    expect(await download('a/private', undefined, 'good')).toMatchObject({ components: 'private' });
    expect(new Set(github.storage.requests.map(({ headers }) => headers.authorization))).toEqual(new Set([undefined]));
    await expect(download('a/private', 'v1.0.0')).rejects.toThrow(/no release v1.0.0 .* github-token/);
    await expect(download('a/private', 'v1.0.0', 'bad')).rejects.toMatchObject({ reason: 'InvalidGithubTokenError' });
  });

  it('finds the latest on a later page, past drafts, pre-releases and a release with no files yet', async () => {
    for (let patch = 0; patch < 230; patch++) github.publish('a/paged', `v1.1.${patch}`);
    github.publish('a/paged', 'test/v9.0.0', files('no version'));
    github.publish('a/paged', 'v1.10.0', files('wanted'));
    github.publish('a/paged', 'v1.11.0');
    github.publish('a/paged', 'v1.12.0', files('draft'), { draft: true });
    github.publish('a/paged', 'v1.13.0-rc.1', files('candidate'));
    expect(await download('a/paged')).toMatchObject({ version: 'v1.10.0', components: 'wanted' });
  });

  it('passes over a latest release that follows a future contract', async () => {
    const series = [1, 2].map((major) => ({ major, minor: 0, contract: major === 1 ? 'v1beta2' : 'v2' }));
    github.publish('a/ahead', 'v2.0.0', { 'metadata.yaml': JSON.stringify({ releaseSeries: series }) });
    github.publish('a/ahead', 'v1.0.3', files('current'));
    expect(await download('a/ahead')).toMatchObject({ version: 'v1.0.3' });
  });

  it.each([
    [403, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '4600' }, 4_600_000],
    [429, { 'retry-after': '120' }, 1_120_000],
    [429, {}, 1_060_000],
  ])('says until when a %i with %o limits it', async (status, headers, notBefore) => {
    github.intercept = () => ({ status, headers });
    const clock = { ...systemClock, now: () => 1_000_000 };
    await expect(download('a/limited', undefined, undefined, clock)).rejects.toMatchObject({
      requeueAfterMs: notBefore - clock.now(),
    });
  });

  it('does not follow pages to another host, endless redirects, or a redirect to plain HTTP', async () => {
    github.intercept = () => ({ headers: { link: `<${github.storage.url}/0>; rel="next"` }, body: [] });
    await expect(download('a/astray', undefined, 'good')).rejects.toThrow(/another host/);
    github.intercept = ({ url }) => ({ status: 302, headers: { location: url.href } });
    await expect(download('a/astray', 'v1.0.0')).rejects.toThrow(/redirects more than/);
    expect(() => follow(new URL('https://127.0.0.1'), 'http://127.0.0.1')).toThrow(/not HTTPS/);
  });

  it('gives up on a file that is too large, and on a download that takes too long', async () => {
    github.publish('a/large', 'v1.0.0', files(Buffer.alloc(33 * 1024 * 1024)));
    await expect(download('a/large', 'v1.0.0')).rejects.toThrow(/larger than 32 MiB/);
    let elapsed = 0;
    const slow = { ...systemClock, elapsed: () => (elapsed += 2 * MINUTE) };
    await expect(download('a/large', 'v1.0.0', undefined, slow)).rejects.toThrow(/over 5 minutes/);
  });
});

const program = await findProgram('docker-registry');

describe.skipIf(!program)('downloads from a real registry', () => {
  let basic, token;
  beforeAll(async () => {
    [basic, token] = await Promise.all([startRegistry(program, 'basic'), startRegistry(program, 'token')]);
  });
  afterAll(() => Promise.all([basic?.stop(), token?.stop()]));
  const password = { username: USER.username, password: USER.password };
  const download = (oci: string, version: string | undefined, credentials = {}) => {
    const origin = originOf('addon', 'x', { fetchConfig: { oci } });
    return new OciArtifacts(new Web(systemClock), origin, credentials).download(version, 'addon', 'x');
  };

  it('logs in with a password, and takes the file with the most exact name', async () => {
    await basic.push('a/named', 'v1.0.0', { ...files('general'), 'addon-x-v1.0.0-components.yaml': 'exact' });
    expect(await download(`${basic.url}/a/named`, 'v1.0.0', password)).toMatchObject({ components: 'exact' });
    await expect(download(`${basic.url}/a/named`, 'v1.0.0')).rejects.toThrow(/401 .* check OCI_USERNAME/);
    await expect(download(`${basic.url}/a/named`, 'v1.0.1', password)).rejects.toThrow(/404 .* spec.version/);
  });

  it('gets a token in each of the ways, and keeps it from the host that has the blobs', async () => {
    await token.push('a/private', 'v1.0.0', files('private'));
    await token.push('public/x', 'v1.0.0', files('public'));
    const ways = [password, { refreshToken: USER.refreshToken }, { accessToken: token.tokens.issue('a/private') }];
    for (const credentials of ways)
      expect(await download(`${token.url}/a/private`, 'v1.0.0', credentials)).toMatchObject({ components: 'private' });
    expect(await download(`${token.url}/public/x`, 'v1.0.0')).toMatchObject({ components: 'public' });
    await expect(download(`${token.url}/a/private`, 'v1.0.0', { ...password, password: 'no' })).rejects.toThrow(/401/);
    expect(new Set(token.storage.requests.map(({ headers }) => headers.authorization))).toEqual(new Set([undefined]));
  });

  it('takes the latest tag, a given tag, or a digest', async () => {
    const digest = await basic.push('a/tags', 'v1.9.0', files('nine'));
    await basic.push('a/tags', 'v1.10.0', files('ten'));
    await basic.push('a/tags', 'edge', files('edge'));
    const components = async (suffix, version) =>
      (await download(`${basic.url}/a/tags${suffix}`, version, password)).components;
    expect(await components('', undefined)).toBe('ten');
    expect(await components(':edge', 'v1.0.0')).toBe('edge');
    expect(await components(`:edge@${digest}`, 'v1.0.0')).toBe('nine');
  });

  it.each([
    ['oci', true],
    ['docker', false],
    ['docker', true],
  ])('reads a manifest in the %s format (behind an index: %s)', async (format, indexed) => {
    const name = `${format}-${indexed}`;
    await basic.push(`a/${name}`, 'v1.0.0', files(name), { format, indexed });
    expect(await download(`${basic.url}/a/${name}`, 'v1.0.0', password)).toMatchObject({ components: name });
  });

  it('refuses a manifest that is not the one that its index names', async () => {
    const digest = await basic.push('a/swapped', 'v1.0.0', files('swapped'), { indexed: true });
    writeFileSync(basic.fileOf(digest), readFileSync(basic.fileOf(digest), 'utf8').replace('test.file', 'else.file'));
    await expect(download(`${basic.url}/a/swapped`, 'v1.0.0', password)).rejects.toThrow(/manifest does not match/);
  });

  it('refuses a layer or a manifest that does not match its digest', async () => {
    const digest = await basic.push('a/damaged', 'v1.0.0', files('sound'));
    writeFileSync(basic.fileOf('sound'), 'wrong');
    await expect(download(`${basic.url}/a/damaged`, 'v1.0.0', password)).rejects.toThrow(
      /layer components.yaml does not match/,
    );
    writeFileSync(basic.fileOf(digest), readFileSync(basic.fileOf(digest), 'utf8').replace('test.file', 'else.file'));
    await expect(download(`${basic.url}/a/damaged@${digest}`, 'v1.0.0', password)).rejects.toThrow(
      /manifest does not match/,
    );
  });
});
