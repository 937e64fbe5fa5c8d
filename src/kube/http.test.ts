import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, it, onTestFinished } from 'vitest';
import { systemClock } from './clock.ts';
import { retryAfter, sendHttp } from './http.ts';

async function serve(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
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
