import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { type Clock, SECOND, sleep } from './clock.ts';
import type { Credentials, Identity } from './credentials.ts';
import { ApiError, ConnectionError, messageOf } from './errors.ts';
import { isJsonObject, parseJson } from './json.ts';

export interface Request {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
  contentType?: string;
  accept?: string;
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
  /** The default for requests that name none. */
  deadline?: number;
  /** Told of every attempt. Status 0 means no answer. */
  onResponse?: (method: string, status: number) => void;
}

const MOST_ATTEMPTS = 6;
const LONGEST_RETRY_AFTER = 30 * SECOND;
const LARGEST_REPLY = 256 * 1024 * 1024;

/** HTTP to one API server: connections, authentication, deadlines, and the retries that the server asks for. */
export class Transport {
  readonly credentials: Credentials;
  readonly #options: TransportOptions;
  readonly #http: typeof http | typeof https;
  readonly #agent: http.Agent;
  #clockSkew = 0;

  constructor(credentials: Credentials, options: TransportOptions) {
    this.credentials = credentials;
    this.#options = options;
    this.#http = credentials.server.protocol === 'http:' ? http : https;
    this.#agent = new this.#http.Agent({
      keepAlive: true,
      keepAliveMsecs: 15 * SECOND,
      maxFreeSockets: 32,
      timeout: 60 * SECOND,
    });
  }

  /** Translates a reading of our clock to the server's, which stamps objects. Skew under 2 s cannot be seen. */
  serverTime(localTime: number): number {
    return localTime + this.#clockSkew;
  }

  async json(request: Request): Promise<unknown> {
    const reply = parseJson(await this.#read(await this.open(request)));
    if (reply === undefined) throw this.#unreachable('its reply is not JSON');
    return reply;
  }

  /** Resolves with a successful response, whose body is still to be read. */
  async open(request: Request): Promise<IncomingMessage> {
    let rejected = false;
    for (let attempt = 1; ; attempt++) {
      const identity = await this.credentials.identity(rejected);
      request.beforeSending?.();
      const response = await this.#send(request, identity);
      const status = response.statusCode ?? 0;
      if (status >= 200 && status < 300) return response;

      const error = refusal(request, status, await this.#read(response));
      const retryAfter = Number(response.headers['retry-after'] ?? (status === 429 ? 1 : NaN)) * SECOND;
      if (status === 401 && !rejected) rejected = true;
      else if (request.neverRetry || attempt >= MOST_ATTEMPTS || !(retryAfter <= LONGEST_RETRY_AFTER)) throw error;
      else await sleep(this.#options.clock, retryAfter, request.signal);
    }
  }

  url({ path, query = {} }: Pick<Request, 'path' | 'query'>): URL {
    const url = new URL(this.credentials.server);
    url.pathname = url.pathname.replace(/\/$/, '') + path;
    for (const [name, value] of Object.entries(query)) {
      if (value !== undefined && value !== '') url.searchParams.set(name, String(value));
    }
    return url;
  }

  /** Ends every connection, requests in flight included. */
  close(): void {
    this.#agent.destroy();
  }

  #send(request: Request, { headers, tls, proxyAgent }: Identity): Promise<IncomingMessage> {
    const { clock, onResponse } = this.#options;
    const deadline = request.deadline ?? this.#options.deadline ?? 30 * SECOND;
    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
    return new Promise((resolve, reject) => {
      let answered = false;
      const outgoing = this.#http.request(this.url(request), {
        ...tls,
        method: request.method,
        agent: proxyAgent ?? this.#agent,
        signal: request.signal,
        headers: {
          ...headers,
          'user-agent': 'knockon',
          accept: request.accept ?? 'application/json',
          ...(body && { 'content-type': request.contentType ?? 'application/json', 'content-length': body.length }),
        },
      });
      outgoing.once(
        'close',
        clock.after(deadline, () => outgoing.destroy(new Error(`no answer within ${deadline / SECOND}s`))),
      );
      outgoing.on('error', (error: NodeJS.ErrnoException) => {
        if (!answered) onResponse?.(request.method, 0);
        reject(this.#unreachable(error.message || (error.code ?? 'the connection failed')));
      });
      outgoing.once('response', (response) => {
        answered = true;
        onResponse?.(request.method, response.statusCode ?? 0);
        const skew = Date.parse(response.headers.date ?? '') + SECOND / 2 - clock.now();
        this.#clockSkew = Math.abs(skew) > 2 * SECOND ? skew : 0;
        resolve(response);
      });
      outgoing.end(body);
    });
  }

  #read(response: IncomingMessage): Promise<string> {
    return new Promise((resolve, reject) => {
      let text = '';
      response.setEncoding('utf8');
      response.on('data', (chunk: string) => {
        text += chunk;
        if (text.length > LARGEST_REPLY) response.destroy(new Error('its reply is larger than 256 MiB'));
      });
      response.on('error', (error) => reject(this.#unreachable(messageOf(error))));
      response.once('end', () => resolve(text));
    });
  }

  #unreachable(cause: string): ConnectionError {
    return new ConnectionError(`cannot reach the API server at ${this.credentials.server.origin}: ${cause}`);
  }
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
