import { once } from 'node:events';
import { createServer as createTlsServer } from 'node:https';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { pod } from '../../../../test/support/observed.ts';
import { issue } from '../../../../test/support/x509.ts';
import { systemClock } from '../../../kube/clock.ts';
import { callPod, resultOfFailedKill } from './call.ts';

/** Calls a pod that sends these bytes, and then keeps the connection open unless told to close it. */
async function callWith(reply: string, { close = false, port = 'web' } = {}) {
  const requests = [];
  const server = createServer((socket) => {
    socket.on('error', () => undefined);
    socket.once('data', (request) => {
      requests.push(String(request).split('\r\n')[0]);
      socket[close ? 'end' : 'write'](reply);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const target = pod('a', { address: '127.0.0.1', namedPorts: new Map([['web', server.address().port]]) });
  return { result: await callPod(systemClock, target, { port, path: '/reload' }), requests };
}

test.for([
  ['a body that never ends', 'HTTP/1.1 202 Accepted\r\nTransfer-Encoding: chunked\r\n\r\n'],
  ['bare line feeds', 'HTTP/1.0 200 OK\nContent-Type: text/plain\n\nok'],
  ['no reason phrase', 'HTTP/1.1 204\r\n\r\n'],
  ['two lengths', 'HTTP/1.1 200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n'],
  ['a space in a header name', 'HTTP/1.1 200 OK\r\nX Y: 1\r\n\r\n'],
  ['huge headers', `HTTP/1.1 200 OK\r\nX: ${'x'.repeat(100_000)}\r\n\r\n`],
  ['interim replies', 'HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early\r\nLink: a\r\n\r\nHTTP/1.1 200 OK\r\n\r\n'],
])('a 2xx with %s is a success', async ([, reply]) => {
  expect(await callWith(reply)).toEqual({ result: { accepted: true }, requests: ['POST /reload HTTP/1.1'] });
});

test.for([
  ...[400, 422, 500].map((status) => [status, 'rejected']),
  ...[307, 401, 403, 404, 405, 501].map((status) => [status, 'refused']),
  ...[429, 503].map((status) => [status, 'unanswered']),
])('%i is read as %s, and no redirect is followed', async ([status, meaning]) => {
  const { result, requests } = await callWith(`HTTP/1.1 ${status} X\r\nLocation: /other\r\n\r\n`);
  expect([result[meaning], requests.length]).toEqual([expect.stringContaining(`HTTP ${status}`), 1]);
});

test('a wrong port is refused, and a closed connection is only unanswered', async () => {
  expect((await callWith('SSH-2.0\r\n', { close: true })).result.refused).toContain('not plain HTTP');
  expect((await callWith('', { port: 'other' })).result.refused).toContain('no port named other');
  expect((await callWith('', { close: true })).result).toMatchObject({ reached: true });
});

test.for([
  [{ exitCode: 127, message: '' }, 'refused'],
  [{ exitCode: undefined, message: 'exec: "kill": executable file not found in $PATH' }, 'refused'],
  [{ exitCode: 1, message: '' }, 'refused'],
  [{ exitCode: 137, message: '' }, 'unanswered'],
])('a kill that ends in %j is %s', ([result, meaning]) => {
  expect(resultOfFailedKill(result, 'app')).toHaveProperty(meaning);
});

const authority = issue({ ca: true });
const verified = { ca: Buffer.from(authority.cert), serverName: 'web.shop.svc' };

test.for([
  ['its CA and name', verified, true],
  ['another CA', { ...verified, ca: Buffer.from(issue({ ca: true }).cert) }, false],
  ['another name', { ...verified, serverName: 'api.shop.svc' }, false],
  ['the check waived', { skipVerify: true }, true],
])('by HTTPS with %s, the login is sent only if the pod passes', async ([, tls, passes]) => {
  const { cert, key } = issue({ issuer: authority, hosts: ['web.shop.svc'] });
  const requests = [];
  const server = createTlsServer({ cert, key }, ({ method, headers }, response) => {
    requests.push(`${method} ${headers.authorization}`);
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const call = {
    https: true,
    method: 'GET',
    port: server.address().port,
    path: '/',
    authorization: 'Bearer t',
    ...tls,
  };
  expect([await callPod(systemClock, pod('a', { address: '127.0.0.1' }), call), requests]).toEqual(
    passes
      ? [{ accepted: true }, ['GET Bearer t']]
      : [{ refused: expect.stringContaining('does not fit reload-ca') }, []],
  );
});
