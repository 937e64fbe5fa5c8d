import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { startForwardProxy } from '../../test/stand-ins/forward-proxy.ts';
import { issue } from '../../test/support/x509.ts';
import { MINUTE, systemClock } from '../kube/clock.ts';
import { download } from './download.ts';

const bytes = Buffer.alloc(6e6, 'etcd');
const answers = {
  '/release': (response) => response.writeHead(302, { location: '/file' }).end(),
  '/loop': (response) => response.writeHead(302, { location: '/loop' }).end(),
  '/file': (response) => response.writeHead(200, { 'content-length': bytes.length }).end(bytes),
  '/unsized': (response) => response.writeHead(200).end(bytes),
  '/absent': (response) => response.writeHead(404).end(),
  '/cut': (response) => response.writeHead(200, { 'content-length': 10 }).write('a', () => response.destroy()),
  '/stalled': (response) => response.writeHead(200, { 'content-length': 10 }).write('a'),
};
const { cert, key } = issue();
const servers = [
  http.createServer((request, response) => answers[request.url](response)),
  https.createServer({ cert, key }),
];
await Promise.all(servers.map((server) => once(server.listen(0, '127.0.0.1'), 'listening')));
const [port, tlsPort] = servers.map((server) => server.address().port);
const proxy = await startForwardProxy('http');
const folder = mkdtempSync(join(tmpdir(), 'knockon-download-'));
afterAll(() => {
  proxy.stop();
  for (const server of servers) server.close().closeAllConnections();
  rmSync(folder, { recursive: true });
});

const file = join(folder, 'file');
const get = (url, options = {}) => download(url, file, { clock: systemClock, proxyEnv: {}, report() {}, ...options });

test('goes through the proxy, also after a redirect, and shows progress', async () => {
  const lines = [];
  const options = { proxyEnv: { HTTP_PROXY: proxy.url }, report: (line) => lines.push(line.trim()) };
  const digest = await get(`http://releases.test:${port}/release`, options);
  expect([digest, readFileSync(file).equals(bytes)]).toEqual([createHash('sha512').update(bytes).digest('hex'), true]);
  expect(proxy.asked).toEqual([`releases.test:${port}`, `releases.test:${port}`]);
  expect([lines.length, lines.at(-1)]).toEqual([10, '100% of 6 MB']);

  await get(`http://127.0.0.1:${port}/unsized`, options);
  expect(lines.at(-1)).toBe('5 MB');
});

test('tunnels through HTTPS_PROXY, and names a refusal without its password', async () => {
  const through = (HTTPS_PROXY) => get(`https://releases.test:${tlsPort}/`, { proxyEnv: { HTTPS_PROXY } });
  await expect(through(proxy.url)).rejects.toThrow(/proxy in HTTPS_PROXY: .*certificate.*NODE_EXTRA_CA_CERTS/);
  await expect(through(proxy.url.replace('//', '//me:wrong@'))).rejects.toThrow(
    /^cannot download from releases.test:\d+ through the proxy in HTTPS_PROXY: the proxy answers 407$/,
  );
  await expect(through('http://a b')).rejects.toThrow('HTTPS_PROXY is not a URL');
});

test.for([
  ['/absent', 'HTTP status 404'],
  ['/cut', 'cut short'],
  ['/loop', 'redirects more than 5 times'],
])('names the cause for %s', async ([path, cause]) => {
  await expect(get(`http://127.0.0.1:${port}${path}`)).rejects.toThrow(cause);
});

test('gives up on a server that falls silent', async () => {
  const after = (delay, action) => systemClock.after(delay === MINUTE ? 100 : delay, action);
  await expect(get(`http://127.0.0.1:${port}/stalled`, { clock: { ...systemClock, after } })).rejects.toThrow(
    'nothing has come for a minute (if you need a proxy, set HTTPS_PROXY)',
  );
});
