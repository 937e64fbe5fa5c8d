// Requests to servers other than the API server.
import { type Clock, SECOND } from './clock.ts';
import { connectTo } from './connections.ts';
import { basicAuthorizationOf, exchange, HttpError, type HttpReply, MEBIBYTE } from './exchange.ts';
import { type ProxyEnv, proxySettingFor } from './proxy-env.ts';

export { HttpError, type HttpReply };

export interface HttpRequest {
  /** Default: GET. */
  method?: 'GET' | 'HEAD' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  url: URL | string;
  headers?: Record<string, string | undefined> | undefined;
  body?: string | Uint8Array | undefined;
  /** PEM certificates to trust instead of the system's. */
  ca?: string | Buffer | undefined;
  /** An HTTP proxy to go through. */
  proxy?: URL | undefined;
  /** For the whole exchange, the reply's body included. Default: 30 s. */
  deadline?: number | undefined;
  /** In bytes. Default: 1 MiB. */
  largestReply?: number | undefined;
  signal?: AbortSignal | undefined;
}

/**
 * One exchange, on a connection of its own. Every status is a reply, and a redirect is not followed, so credentials go
 * only where the caller sent them. An error names the origin and nothing else of the request.
 */
export async function sendHttp(clock: Clock, request: HttpRequest): Promise<HttpReply> {
  const { method = 'GET', body, ca, proxy, signal, deadline = 30 * SECOND, largestReply = MEBIBYTE } = request;
  const url = httpUrlOf(request.url);
  const { origin } = url;
  const headers = { 'user-agent': 'knockon', ...request.headers } as Record<string, string | undefined>;
  headers.authorization ??= basicAuthorizationOf(url);
  const connections = await connectTo(url, { tls: { ca }, proxy: proxy && { address: proxy, tls: {} } });
  try {
    const path = url.pathname + url.search;
    const sent = { origin, method, path, headers, body, signal, deadline, largestReply };
    return await exchange(clock, connections.dispatcher, sent);
  } catch (error) {
    if (!(error instanceof HttpError)) throw error;
    const subject = {
      'bad-request': 'cannot send a request to',
      unreachable: 'cannot reach',
      'too-large': 'cannot use the reply from',
    };
    throw new HttpError(error.problem, `${subject[error.problem]} ${origin}: ${error.message}`);
  } finally {
    connections.end();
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

  try {
    return await sendHttp(clock, { ...request, proxy: new URL(address) });
  } catch (error) {
    if (!(error instanceof HttpError) || error.problem !== 'unreachable') throw error;
    throw new HttpError(error.problem, `${error.message} (through the proxy in ${variable})`);
  }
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
