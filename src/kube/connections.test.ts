import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test } from 'vitest';
import { systemClock } from './clock.ts';
import { connectTo } from './connections.ts';
import { exchange } from './exchange.ts';

test('a pool keeps no connection that has closed', async () => {
  const server = createServer((_request, response) => response.writeHead(200, { connection: 'close' }).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = new URL(`http://127.0.0.1:${server.address().port}`);
  const { dispatcher, end } = await connectTo(url, { tls: {} });
  const sockets = [];
  const note = ({ socket }) => sockets.push(new WeakRef(socket));
  subscribe('undici:client:connected', note);
  onTestFinished(() => {
    unsubscribe('undici:client:connected', note);
    end();
    server.close();
  });

  const request = { origin: url.origin, method: 'GET', path: '/', headers: {}, deadline: 20_000, largestReply: 10 };
  for (let count = 0; count < 20; count++) await exchange(systemClock, dispatcher, request);
  expect(sockets).toHaveLength(20);
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  const kept = () => (collect(), sockets.filter((socket) => socket.deref()).length);
  await expect.poll(kept, { timeout: 20_000 }).toBeLessThan(5);
});
