import http from 'node:http';
import https from 'node:https';
import { checkServerIdentity } from 'node:tls';
import { type Clock, SECOND } from './clock.ts';
import { ExplainedError } from './errors.ts';
import { type ProxyEnv, proxySettingFor } from './proxy-env.ts';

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
export async function sendHttp(clock: Clock, request: HttpRequest): Promise<HttpReply> {
  const { method, body, ca, proxy, signal, deadline = 30 * SECOND, largestReply = MEBIBYTE } = request;
  const url = httpUrlOf(request.url);
  const headers = { 'user-agent': 'knockon', ...request.headers };
  try {
    const route = proxy ? { agent: proxy, ...verifyingHost(url) } : { agent: false };
    const response = await send(clock, url, { method, headers, body, ca, signal, deadline, ...route });
    return {
      status: response.statusCode ?? 0,
      headers: response.headers,
      body: await readBody(response, largestReply),
    };
  } catch (error) {
    if (!(error instanceof HttpError)) throw error;
    const subject = {
      'bad-request': 'cannot send a request to',
      unreachable: 'cannot reach',
      'too-large': 'cannot use the reply from',
    };
    throw new HttpError(error.problem, `${subject[error.problem]} ${url.origin}: ${error.message}`);
  }
}

/** As `sendHttp`, for a server outside the cluster: it honours `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`. */
export async function sendExternalHttp(
  clock: Clock,
  { proxyEnv, ...request }: Omit<HttpRequest, 'proxy'> & { proxyEnv: ProxyEnv },
): Promise<HttpReply> {
  const url = httpUrlOf(request.url);
  const setting = proxySettingFor(url, proxyEnv);
  if (!setting) return sendHttp(clock, request);
  // Messages name only the variable, since its value may hold a password.
  const { variable, address } = setting;
  if (!/^https?:/i.test(address) || !URL.canParse(address))
    throw new HttpError('bad-request', `${variable} must be an http:// or https:// URL`);

  const { HttpProxyAgent, HttpsProxyAgent } = await import('./proxy-agent.ts');
  // Ending a request does not close a connection on which the proxy has yet to answer CONNECT.
  const ended = new AbortController();
  const options = { signal: ended.signal };
  const proxy =
    url.protocol === 'https:' ? new HttpsProxyAgent(address, options) : new HttpProxyAgent(address, options);
  try {
    const reply = await sendHttp(clock, { ...request, proxy });
    if (reply.status !== 407) return reply;
    throw new HttpError('unreachable', `cannot reach ${url.origin}: the proxy answers 407`);
  } catch (error) {
    if (!(error instanceof HttpError) || error.problem !== 'unreachable') throw error;
    throw new HttpError(error.problem, `${error.message} (through the proxy in ${variable})`);
  } finally {
    ended.abort();
  }
}

/** Through a proxy's tunnel, Node would check the certificate of a server that has only an IP address against the proxy's name. */
export function verifyingHost(url: URL, servername?: string): Pick<https.RequestOptions, 'checkServerIdentity'> {
  const host = servername ?? url.hostname.replace(/^\[|\]$/g, '');
  return { checkServerIdentity: (_name, certificate) => checkServerIdentity(host, certificate) };
}

/** As in Go, a CA that is given is trusted even if it is an intermediate, as the CA of a Rancher or RKE2 cluster is. */
export const TRUST_ANY_GIVEN_CA = { allowPartialTrustChain: true };

export interface SendOptions extends Omit<https.RequestOptions, 'headers'> {
  headers: Record<string, string | string[] | undefined>;
  body?: string | Uint8Array | undefined;
  /** For the whole exchange, the reply's body included. */
  deadline: number;
  onConnected?: () => void;
}

/** Every HTTP request goes out through this. It resolves when the reply's headers are in, or rejects with an `HttpError`. */
export function send(
  clock: Clock,
  url: URL,
  { headers, body, deadline, onConnected, ...options }: SendOptions,
): Promise<http.IncomingMessage> {
  return new Promise((resolve, reject) => {
    const given = Object.entries({
      ...headers,
      'content-length': body === undefined ? undefined : Buffer.byteLength(body),
    });
    let outgoing: http.ClientRequest;
    let response: http.IncomingMessage | undefined;
    try {
      const sent = Object.fromEntries(given.filter(([, value]) => value !== undefined));
      outgoing = (url.protocol === 'http:' ? http : https).request(
        url,
        { ...TRUST_ANY_GIVEN_CA, ...options, headers: sent },
        (reply) => resolve((response = reply)),
      );
    } catch {
      // Node's own message may quote the value.
      throw new HttpError('bad-request', 'a header, credential or certificate holds characters that are not allowed');
    }
    const giveUp = (cause: string): void => {
      const error = new HttpError('unreachable', cause);
      (response ?? outgoing).destroy(error);
      // A request that still waits for a proxy's tunnel has no socket, and so emits no error.
      if (!outgoing.socket) reject(error);
    };
    outgoing.once(
      'close',
      clock.after(deadline, () => giveUp(`no answer within ${deadline / SECOND}s`)),
    );
    // The agent would pass a proxy's refusal on as if the server had sent it.
    outgoing.once('proxyConnect', ({ statusCode }: { statusCode: number }) => {
      if (statusCode !== 200) giveUp(`the proxy answers ${statusCode}`);
    });
    if (onConnected) outgoing.once('socket', (socket) => socket.once('connect', onConnected));
    outgoing.on('error', (error: NodeJS.ErrnoException) => {
      const cause = error.message || (error.code ?? 'the connection failed');
      reject(Object.assign(new HttpError('unreachable', cause), { cause: error }));
    });
    outgoing.end(body);
  });
}

export function readBody(response: http.IncomingMessage, mostBytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    response.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      if ((size += chunk.length) <= mostBytes) return;
      reject(new HttpError('too-large', `it is larger than ${describeSize(mostBytes)}`));
      response.destroy();
    });
    response.on('error', (error) =>
      reject(error instanceof HttpError ? error : new HttpError('unreachable', 'its reply was cut short')),
    );
    response.once('end', () => resolve(Buffer.concat(chunks)));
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

function describeSize(bytes: number): string {
  return bytes % MEBIBYTE === 0 ? `${bytes / MEBIBYTE} MiB` : `${bytes} bytes`;
}
