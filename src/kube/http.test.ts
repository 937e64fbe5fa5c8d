import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { describe, expect, it, onTestFinished } from 'vitest';
import { issue } from '../../test/support/x509.ts';
import { systemClock } from './clock.ts';
import { retryAfter, sendExternalHttp, sendHttp } from './http.ts';

async function serve(handler, onConnect = () => undefined) {
  const server = createServer(handler).on('connect', onConnect).listen(0, '127.0.0.1');
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

describe('sendHttp', () => {
  it('gives status, headers and body, whatever the status', async () => {
    const url = await serve((request, response) =>
      request.pipe(response.writeHead(418, { 'X-Seen': `${request.method} ${request.headers.authorization}` })),
    );
    const reply = await sendHttp(systemClock, { method: 'PUT', url, headers: { authorization: 'a' }, body: 'é' });
    expect([reply.status, reply.headers['x-seen'], reply.body.toString()]).toEqual([418, 'PUT a', 'é']);
  });

  it('gives one value for a header that is repeated, and sends the login of the URL', async () => {
    const url = await serve(({ headers }, response) =>
      response
        .writeHead(401, { 'www-authenticate': ['Bearer a', 'Basic b'], 'retry-after': ['1', '2'] })
        .end(headers.authorization),
    );
    const { headers, body } = await sendHttp(systemClock, { url: url.replace('//', '//me:a%40b@') });
    expect(headers).toMatchObject({ 'www-authenticate': 'Bearer a, Basic b', 'retry-after': '1' });
    expect(String(body)).toBe(`Basic ${btoa('me:a@b')}`);
  });

  it('does not follow a redirect', async () => {
    const paths = [];
    const url = await serve((request, response) => {
      paths.push(request.url);
      response.writeHead(307, { location: '/elsewhere' }).end();
    });
    expect((await sendHttp(systemClock, { url })).status).toBe(307);
    expect(paths).toEqual(['/']);
  });

  it.each([
    ['too-large', /larger than 10 bytes/, (response) => response.end('x'.repeat(11)), 30_000],
    ['unreachable', /no answer within 0.05s/, (response) => response.write('x'), 50],
    ['unreachable', /cut short/, (response) => response.write('x', () => response.destroy()), 30_000],
  ])('fails as %s: %s', async (problem, message, answer, deadline) => {
    const url = await serve((_request, response) => answer(response));
    const request = { url: `${url}/?token=hush`, largestReply: 10, deadline };
    const error = await sendHttp(systemClock, request).catch((error) => error);
    expect(error).toMatchObject({ problem, message: expect.stringMatching(message) });
    expect(error.message).toContain(url);
    expect(error.message).not.toContain('hush');
  });

  it('refuses a bad header or URL without quoting it', async () => {
    const url = await serve((_request, response) => response.end());
    for (const request of [{ url, headers: { authorization: 'hush\r\nx: y' } }, { url: 'hush' }]) {
      const error = await sendHttp(systemClock, request).catch((error) => error);
      expect(error.problem).toBe('bad-request');
      expect(error.message).not.toContain('hush');
    }
  });
});

describe('with a proxy in the environment', () => {
  async function startProxy(onConnect) {
    return { HTTPS_PROXY: (await serve(undefined, onConnect)).replace('//', '//user:hush@') };
  }

  it('tunnels HTTPS to an outside server, and checks its certificate', async () => {
    const { cert, key } = issue({ hosts: ['outside.test'], ca: true });
    const origin = createHttpsServer({ cert, key }, (request, response) => response.end(request.headers.host));
    const asked = [];
    const proxyEnv = await startProxy(({ url, headers }, socket) => {
      asked.push([url, headers['proxy-authorization']]);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      origin.emit('connection', socket);
    });
    const url = 'https://outside.test';
    expect(String((await sendExternalHttp(systemClock, { url, ca: cert, proxyEnv })).body)).toBe('outside.test');
    expect(asked).toEqual([['outside.test:443', `Basic ${btoa('user:hush')}`]]);
    await expect(sendExternalHttp(systemClock, { url, proxyEnv })).rejects.toThrow(/self.signed/);
  });

  it.each([
    ['refuses', (socket) => socket.end('HTTP/1.1 403 Forbidden\r\n\r\n'), 30_000, 'the proxy answers 403'],
    ['hangs', () => undefined, 500, 'no answer within 0.5s'],
  ])('blames a proxy that %s, and closes the connection', async (_name, answer, deadline, cause) => {
    let closed;
    const proxyEnv = await startProxy((_request, socket) => {
      closed = once(socket.resume(), 'end').finally(() => socket.destroy());
      answer(socket);
    });
    await expect(
      sendExternalHttp(systemClock, { url: 'https://outside.test', deadline, proxyEnv }),
    ).rejects.toMatchObject({
      problem: 'unreachable',
      message: `cannot reach https://outside.test: ${cause} (through the proxy in HTTPS_PROXY)`,
    });
    await closed;
  });

  it('forwards plain HTTP with no tunnel', async () => {
    const proxy = await serve(({ url, headers }, response) =>
      response.end([url, headers.host, headers['proxy-authorization']].join(' ')),
    );
    const proxyEnv = { HTTP_PROXY: proxy.replace('//', '//user:hush@') };
    const { body } = await sendExternalHttp(systemClock, { url: 'http://outside.test/a?b', proxyEnv });
    expect(String(body)).toBe(`http://outside.test/a?b outside.test Basic ${btoa('user:hush')}`);
  });

  it('names a variable that is no HTTP URL', async () => {
    const proxyEnv = { HTTPS_PROXY: 'socks5://user:hush@127.0.0.1:1' };
    await expect(sendExternalHttp(systemClock, { url: 'https://outside.test', proxyEnv })).rejects.toThrow(
      /^HTTPS_PROXY must be an http:\/\/ or https:\/\/ URL$/,
    );
  });
});

it.each([
  [{ 'retry-after': ' 7 ' }, 7000],
  [{ 'retry-after': 'Thu, 01 Jan 1970 00:01:00 GMT' }, 59_000],
  [{ 'retry-after': 'Thu, 01 Jan 1970 00:01:00 GMT', date: 'Thu, 01 Jan 1970 00:00:50 GMT' }, 10_000],
  [{ 'retry-after': '-1' }, undefined],
  [{ 'retry-after': 'soon' }, undefined],
  [{}, undefined],
])('reads Retry-After from %j', (headers, wait) => {
  expect(retryAfter({ headers }, 1000)).toBe(wait);
});
