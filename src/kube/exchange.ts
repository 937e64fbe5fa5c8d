// One request and its reply, within a deadline. Every HTTP request but the call to a pod goes out through here.
import type { IncomingHttpHeaders } from 'node:http';
import { unescape } from 'node:querystring';
import { Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import { type Clock, SECOND } from './clock.ts';
import { ExplainedError } from './errors.ts';

export interface Exchange {
  origin: string;
  method: string;
  /** With the query. */
  path: string;
  headers: Record<string, string | string[] | undefined>;
  body?: string | Uint8Array | undefined;
  /** The protocol to switch to. The reply's `stream` is then what the server sends in it. */
  upgrade?: string | undefined;
  /** Asks for the body of a successful reply as `stream`, which has no limit of size. */
  streamed?: boolean | undefined;
  /** For the whole exchange, the reply's body included. */
  deadline: number;
  /** In bytes. */
  largestReply: number;
  signal?: AbortSignal | undefined;
}

export interface HttpReply {
  status: number;
  /** Names are in lower case. */
  headers: IncomingHttpHeaders;
  /** Empty if there is a `stream`. */
  body: Buffer;
  /** Whoever gets this must read it to its end, or destroy it. */
  stream?: Readable;
}

/** No whole reply came, though the server may have acted. The message quotes nothing of the request. */
export class HttpError extends ExplainedError {
  /** Only an `unreachable` server is worth asking again unchanged. */
  readonly problem: 'bad-request' | 'unreachable' | 'too-large';

  constructor(problem: HttpError['problem'], message: string) {
    super(message);
    this.problem = problem;
  }
}

export const MEBIBYTE = 1024 * 1024;
const LIST_HEADERS = ['www-authenticate', 'link'];
const NO_BODY = Buffer.alloc(0);

/** Rejects with an `HttpError`. It uses `dispatch`, since undici's `request` makes a stream of every reply. */
export function exchange(clock: Clock, dispatcher: Dispatcher, request: Exchange): Promise<HttpReply> {
  const { origin, method, path, headers, body, upgrade, streamed, deadline, largestReply, signal } = request;
  return new Promise((resolve, reject) => {
    const reply: HttpReply = { status: 0, headers: {}, body: NO_BODY };
    const chunks: Buffer[] = [];
    let size = 0;
    let running: Dispatcher.DispatchController | undefined;
    let failure: HttpError | undefined;

    const finish = (): void => {
      cancelDeadline();
      signal?.removeEventListener('abort', cancel);
    };
    const fail = (error: HttpError): void => {
      if (failure) return;
      failure = error;
      finish();
      running?.abort(error);
      reply.stream?.destroy(error);
      reject(error);
    };
    const cancel = (): void => fail(new HttpError('unreachable', 'the request was cancelled'));
    const cancelDeadline = clock.after(deadline, () =>
      fail(new HttpError('unreachable', `no answer within ${deadline / SECOND}s`)),
    );
    const handOver = (stream: Readable): void => {
      // Its reader hears of an error by reading, and may not have begun to.
      reply.stream = stream.on('error', () => undefined).once('close', cancel);
      resolve(reply);
    };
    if (signal?.aborted) return cancel();
    signal?.addEventListener('abort', cancel);

    dispatcher.dispatch(
      {
        origin,
        method,
        path,
        headers,
        body,
        upgrade,
        reset: upgrade ? undefined : false,
      },
      {
        onRequestStart(controller) {
          running = controller;
          if (failure) controller.abort(failure);
        },
        onRequestUpgrade(_controller, status, replyHeaders, socket) {
          Object.assign(reply, { status, headers: replyHeaders });
          handOver(socket);
        },
        onResponseStart(controller, status, replyHeaders) {
          reply.status = status;
          reply.headers = withOneValueEach(replyHeaders);
          if (status === 407) return fail(new HttpError('unreachable', 'the proxy answers 407'));
          if (streamed && status >= 200 && status < 300) handOver(new Readable({ read: () => controller.resume() }));
        },
        onResponseData(controller, chunk) {
          if (reply.stream) return void (reply.stream.push(chunk) || controller.pause());
          chunks.push(chunk);
          size += chunk.length;
          if (size > largestReply) fail(new HttpError('too-large', `it is larger than ${describeSize(largestReply)}`));
        },
        onResponseEnd() {
          finish();
          reply.stream?.push(null);
          reply.body = chunks.length > 1 ? Buffer.concat(chunks, size) : (chunks[0] ?? NO_BODY);
          resolve(reply);
        },
        onResponseError(_controller, error) {
          fail(reply.status ? new HttpError('unreachable', 'its reply was cut short') : explain(error));
        },
      },
    );
  });
}

/** As Node's own client does, this joins a repeated header that is a list, and keeps the first of any other. */
function withOneValueEach(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  for (const name in headers) {
    const value = headers[name];
    if (Array.isArray(value)) headers[name] = LIST_HEADERS.includes(name) ? value.join(', ') : value[0];
  }
  return headers;
}

function explain({ code, message }: NodeJS.ErrnoException): HttpError {
  const [, status] = /^Proxy \D*\((\d+)\)/.exec(message) ?? [];
  if (status) return new HttpError('unreachable', `the proxy answers ${status}`);
  if (code === 'UND_ERR_INVALID_ARG')
    return new HttpError('bad-request', 'a header or credential holds characters that are not allowed');
  return new HttpError('unreachable', message || (code ?? 'the connection failed'));
}

/** The header for the user and password in a URL, if it has any. */
export function basicAuthorizationOf({ username, password }: URL): string | undefined {
  if (!username && !password) return undefined;
  return `Basic ${Buffer.from(`${unescape(username)}:${unescape(password)}`).toString('base64')}`;
}

function describeSize(bytes: number): string {
  return bytes % MEBIBYTE === 0 ? `${bytes / MEBIBYTE} MiB` : `${bytes} bytes`;
}
