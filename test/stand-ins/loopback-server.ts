import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import { text } from 'node:stream/consumers';

export interface Asked {
  url: URL;
  method: string;
  headers: IncomingHttpHeaders;
  body: string;
}

export interface Answer {
  status?: number;
  headers?: Record<string, string>;
  /** An object is sent as JSON. */
  body?: string | Buffer | object;
}

/** An HTTP server on a free port of this machine, which records what it is asked. */
export async function serveOnLoopback(answer: (asked: Asked) => Answer) {
  const requests: Asked[] = [];
  const server = createServer(async (request, response) => {
    const { method, headers } = request;
    const asked = { url: new URL(request.url, url), method, headers, body: await text(request) };
    requests.push(asked);
    const { status = 200, body = '', headers: sent } = answer(asked);
    response
      .writeHead(status, sent)
      .end(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  return { url, requests, stop: () => void server.close().closeAllConnections() };
}
