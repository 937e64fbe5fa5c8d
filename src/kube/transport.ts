import type { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { type Clock, SECOND, sleep } from './clock.ts';
import { type Connections, connectTo, type TlsSettings } from './connections.ts';
import type { Credentials, Identity } from './credentials.ts';
import { ApiError, ConnectionError, messageOf } from './errors.ts';
import { basicAuthorizationOf, exchange, type HttpReply, MEBIBYTE } from './exchange.ts';
import { isJsonObject, parseJson } from './json.ts';

export interface Request {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | readonly string[] | number | boolean | undefined>;
  body?: unknown;
  contentType?: string;
  accept?: string;
  /** Switches to this protocol, with the further headers that it needs. */
  upgrade?: { protocol: string; headers: Record<string, string> };
  /** For the whole exchange, the reply's body included. */
  deadline?: number;
  signal?: AbortSignal | undefined;
  /** Runs before every attempt, and may throw to stop it. */
  beforeSending?: (() => void) | undefined;
  /** Set where a 429 is an answer, not a request to slow down. */
  neverRetry?: boolean;
}

export interface TransportOptions {
  clock: Clock;
  userAgent?: string;
  /** The default for requests that name none. */
  deadline?: number;
  /** Told of every attempt. Status 0 means no answer. */
  onResponse?: (method: string, status: number) => void;
}

const MOST_ATTEMPTS = 6;
const LONGEST_RETRY_AFTER = 30 * SECOND;
const LARGEST_REPLY = 256 * MEBIBYTE;

/** HTTP to one API server: connections, authentication, deadlines, and the retries that the server asks for. */
export class Transport {
  readonly credentials: Credentials;
  readonly userAgent: string;
  readonly #options: TransportOptions;
  /** The last is for the present certificates. The others stay until their requests and watches have ended. */
  #pools: { tls: TlsSettings; connections: Promise<Connections> }[] = [];
  #clockSkew = 0;

  constructor(credentials: Credentials, options: TransportOptions) {
    this.credentials = credentials;
    this.#options = options;
    this.userAgent = options.userAgent ?? 'knockon';
  }

  /** Translates a reading of our clock to the server's, which stamps objects. Skew under 2 s cannot be seen. */
  serverTime(localTime: number): number {
    return localTime + this.#clockSkew;
  }

  async json(request: Request): Promise<unknown> {
    const reply = parseJson((await this.#ask(request, false)).body.toString());
    if (reply === undefined) throw this.#unreachable('its reply is not JSON');
    return reply;
  }

  /** The body of a successful reply, as it comes. Read it to its end, or destroy it. */
  async stream(request: Request): Promise<Readable> {
    return (await this.#ask(request, true)).stream as Readable;
  }

  /** Ends every connection, requests in flight included. */
  close(): void {
    for (const { connections } of this.#pools.splice(0))
      connections.then(
        ({ end }) => end(),
        () => undefined,
      );
  }

  async #ask(request: Request, streamed: boolean): Promise<HttpReply> {
    let rejected: Identity | undefined;
    for (let attempt = 1; ; attempt++) {
      const identity = await this.credentials.identity(rejected);
      const reply = await this.#send(request, identity, streamed);
      const { status } = reply;
      if (status < 300) return reply;

      const error = refusal(request, status, reply.body.toString());
      const retryAfter = Number(reply.headers['retry-after'] ?? (status === 429 ? 1 : NaN)) * SECOND;
      if (status === 401 && !rejected) rejected = identity;
      else if (request.neverRetry || attempt >= MOST_ATTEMPTS || !(retryAfter <= LONGEST_RETRY_AFTER)) throw error;
      else await sleep(this.#options.clock, retryAfter, request.signal);
    }
  }

  async #send(request: Request, identity: Identity, streamed: boolean): Promise<HttpReply> {
    const { clock, onResponse } = this.#options;
    const { server } = this.credentials;
    const { method, signal, upgrade, accept = 'application/json', contentType = 'application/json' } = request;
    const { dispatcher } = await this.#connectionsWith(identity.tls);
    const body = request.body === undefined ? undefined : JSON.stringify(request.body);
    request.beforeSending?.();
    try {
      const reply = await exchange(clock, dispatcher, {
        origin: server.origin,
        method,
        path: server.pathname.replace(/\/$/, '') + request.path + queryString(request.query),
        headers: {
          authorization: basicAuthorizationOf(server),
          'user-agent': this.userAgent,
          accept,
          'content-type': body && contentType,
          ...identity.headers,
          ...upgrade?.headers,
        },
        body,
        upgrade: upgrade?.protocol,
        streamed,
        signal,
        deadline: request.deadline ?? this.#options.deadline ?? 30 * SECOND,
        largestReply: LARGEST_REPLY,
      });
      onResponse?.(method, reply.status);
      const skew = Date.parse(reply.headers.date ?? '') + SECOND / 2 - clock.now();
      this.#clockSkew = Math.abs(skew) > 2 * SECOND ? skew : 0;
      return reply;
    } catch (error) {
      onResponse?.(method, 0);
      throw this.#unreachable(messageOf(error));
    }
  }

  /** A connection keeps the certificates that it began with, so rotated ones need a new pool. */
  #connectionsWith(tls: TlsSettings): Promise<Connections> {
    const present = this.#pools.at(-1);
    if (present && (present.tls === tls || isDeepStrictEqual(present.tls, tls))) {
      present.tls = tls;
      return present.connections;
    }
    const { server, proxy } = this.credentials;
    // kubectl verifies an https:// proxy as it does the cluster.
    const proxyTls = { ca: tls.ca, rejectUnauthorized: tls.rejectUnauthorized };
    const connections = connectTo(server, { tls, proxy: proxy && { address: proxy.address, tls: proxyTls } }).catch(
      (error: unknown) => {
        throw this.#unreachable(`a certificate or key cannot be used (${messageOf(error)})`);
      },
    );
    this.#pools.push({ tls, connections });
    void present?.connections
      // A request that has just been given that pool has yet to be sent.
      .then(({ dispatcher }) => setImmediate().then(() => dispatcher.close()))
      .catch(() => undefined)
      .then(() => (this.#pools = this.#pools.filter((pool) => pool !== present)));
    return connections;
  }

  #unreachable(cause: string): ConnectionError {
    const { server, proxy } = this.credentials;
    const route = proxy ? ` (through the proxy in ${proxy.setting})` : '';
    return new ConnectionError(`cannot reach the API server at ${server.origin}: ${cause}${route}`);
  }
}

function queryString(query: Request['query']): string {
  let text = '';
  for (const name in query) {
    const value = query[name];
    if (value === undefined || value === '') continue;
    for (const item of typeof value === 'object' ? value : [value])
      text += `${text ? '&' : '?'}${name}=${encodeURIComponent(item)}`;
  }
  return text;
}

function refusal({ method, path }: Request, status: number, body: string): ApiError {
  if (status === 401) {
    return new ApiError(status, 'the API server rejected our credentials (401); renew them', 'Unauthorized');
  }
  return errorFromStatus(parseJson(body), status, `${method} ${path} failed with HTTP status ${status}`);
}

/** Reads a Kubernetes Status. Some refusals, a 429 among them, have none. */
export function errorFromStatus(body: unknown, status: number, fallback: string): ApiError {
  if (!isJsonObject(body) || typeof body.message !== 'string') return new ApiError(status, fallback);
  const causes: unknown[] = isJsonObject(body.details) && Array.isArray(body.details.causes) ? body.details.causes : [];
  const fields = causes.flatMap((cause) => (isJsonObject(cause) && typeof cause.field === 'string' ? cause.field : []));
  return new ApiError(status, body.message, typeof body.reason === 'string' ? body.reason : '', fields);
}
