import http from 'node:http';
import https from 'node:https';
import { type Clock, SECOND } from './clock.ts';
import { ExplainedError } from './errors.ts';

export interface HttpRequest {
  /** Default: GET. */
  method?: 'GET' | 'HEAD' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  url: URL | string;
  headers?: Record<string, string | undefined> | undefined;
  body?: string | Uint8Array | undefined;
  /** PEM certificates to trust instead of the system's. */
  ca?: string | Buffer | undefined;
  /** An HTTP proxy to go through. */
  proxy?: http.Agent | undefined;
  /** For the whole exchange, the reply's body included. Default: 30 s. */
  deadline?: number | undefined;
  /** In bytes. Default: 1 MiB. */
  largestReply?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface HttpReply {
  status: number;
  /** Names are in lower case. */
  headers: http.IncomingHttpHeaders;
  body: Buffer;
}

/** No whole reply came, though the server may have acted. The message names the origin and nothing else of the request. */
export class HttpError extends ExplainedError {
  /** Only an `unreachable` server is worth asking again unchanged. */
  readonly problem: 'bad-request' | 'unreachable' | 'too-large';

  constructor(problem: HttpError['problem'], message: string) {
    super(message);
    this.problem = problem;
  }
}

const MEBIBYTE = 1024 * 1024;

/**
 * One exchange, on a connection of its own, with a server other than the API server. Every status is a reply, and
 * a redirect is not followed, so credentials go only where the caller sent them.
 */
export function sendHttp(clock: Clock, request: HttpRequest): Promise<HttpReply> {
  const { deadline = 30 * SECOND, largestReply = MEBIBYTE } = request;
  return new Promise((resolve, reject) => {
    const url = httpUrlOf(request.url);
    const outgoing = open(url, request);
    const fail = (problem: HttpError['problem'], message: string): void => {
      cancelDeadline();
      reject(new HttpError(problem, message));
      outgoing.destroy();
    };
    const unreachable = (cause: string): void => fail('unreachable', `cannot reach ${url.origin}: ${cause}`);
    const cancelDeadline = clock.after(deadline, () => unreachable(`no answer within ${deadline / SECOND}s`));

    outgoing.on('error', (error: NodeJS.ErrnoException) =>
      unreachable(error.message || (error.code ?? 'the connection failed')),
    );
    outgoing.once('response', (response) => {
      const chunks: Buffer[] = [];
      let size = 0;
      response.on('data', (chunk: Buffer) => {
        size += chunk.length;
        if (size <= largestReply) chunks.push(chunk);
        else fail('too-large', `the reply from ${url.origin} is larger than ${describeSize(largestReply)}`);
      });
      response.on('error', () => unreachable('its reply was cut short'));
      response.once('end', () => {
        cancelDeadline();
        resolve({ status: response.statusCode ?? 0, headers: response.headers, body: Buffer.concat(chunks) });
      });
    });
    outgoing.end(request.body);
  });
}

/** The milliseconds that a reply asks us to wait, as seconds or as a date. It may be any length, so set a limit. */
export function retryAfter({ headers }: Pick<HttpReply, 'headers'>, now: number): number | undefined {
  const text = headers['retry-after']?.trim() ?? '';
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text) * SECOND;
  const time = /^[a-z]{3}/i.test(text) ? Date.parse(text) : NaN;
  // The server's own date is the better measure, since its clock may differ from ours.
  return Number.isNaN(time) ? undefined : Math.max(0, time - (Date.parse(headers.date ?? '') || now));
}

function httpUrlOf(text: URL | string): URL {
  const url = URL.canParse(String(text)) ? new URL(text) : undefined;
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url;
  throw new HttpError('bad-request', 'the address is not an http:// or https:// URL');
}

function open(url: URL, { method = 'GET', headers = {}, body, ca, proxy, signal }: HttpRequest): http.ClientRequest {
  const given = Object.entries(headers).filter(([, value]) => value !== undefined);
  try {
    return (url.protocol === 'http:' ? http : https).request(url, {
      method,
      ca,
      signal,
      agent: proxy ?? false,
      headers: {
        'user-agent': 'knockon',
        ...Object.fromEntries(given),
        ...(body !== undefined && { 'content-length': Buffer.byteLength(body) }),
      },
    });
  } catch {
    // Node's own message may quote the value.
    throw new HttpError(
      'bad-request',
      `cannot send a request to ${url.origin}: a header, credential or certificate holds characters that are not allowed`,
    );
  }
}

function describeSize(bytes: number): string {
  return bytes % MEBIBYTE === 0 ? `${bytes / MEBIBYTE} MiB` : `${bytes} bytes`;
}
