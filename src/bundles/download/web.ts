import { Stalled, Waiting } from '../../engine/not-ready.ts';
import { type Clock, HOUR, MINUTE, SECOND } from '../../kube/clock.ts';
import { HttpError, type HttpReply, retryAfter, sendExternalHttp } from '../../kube/http.ts';
import { formatTime } from '../../kube/objects.ts';
import type { ProxyEnv } from '../../kube/proxy-env.ts';

/** Holds for a download, and for what a compressed one expands to. */
export const LARGEST_FILE = 32 * 1024 * 1024;
const REQUEST_DEADLINE = 2 * MINUTE;
const DOWNLOAD_DEADLINE = 5 * MINUTE;
const MOST_REDIRECTS = 10;
const MOST_PAGES = 50;
const REDIRECTS = [301, 302, 303, 307, 308];

export interface WebRequest {
  accept?: string | undefined;
  /** Sent to the origin of the first URL only. */
  authorization?: string | undefined;
  /** Makes it a POST, which follows no redirect. */
  form?: URLSearchParams;
}

/** The requests of one download, which share a deadline. A rate limit, like a broken connection, throws `Waiting`. */
export class Web {
  readonly #clock: Clock;
  readonly #signal: AbortSignal | undefined;
  readonly #proxyEnv: ProxyEnv;
  readonly #endsAt: number;

  constructor(clock: Clock, signal?: AbortSignal, proxyEnv: ProxyEnv = {}) {
    this.#clock = clock;
    this.#signal = signal;
    this.#proxyEnv = proxyEnv;
    this.#endsAt = clock.elapsed() + DOWNLOAD_DEADLINE;
  }

  /** `url` in the reply is where it came from. */
  async request(first: URL, request: WebRequest = {}): Promise<HttpReply & { url: URL }> {
    let url = first;
    for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
      const reply = await this.#send(url, url.origin === first.origin ? request : { accept: request.accept });
      const { location } = reply.headers;
      if (!REDIRECTS.includes(reply.status) || !location || request.form) return { ...reply, url };
      url = follow(url, location);
    }
    throw downloadFailure(`${first.origin} redirects more than ${MOST_REDIRECTS} times`);
  }

  async #send(url: URL, { accept, authorization, form }: WebRequest): Promise<HttpReply> {
    const timeLeft = Math.round((this.#endsAt - this.#clock.elapsed()) / SECOND) * SECOND;
    if (timeLeft <= 0) throw downloadFailure('the download took over 5 minutes');
    const reply = await sendExternalHttp(this.#clock, {
      url,
      method: form ? 'POST' : 'GET',
      headers: { accept, authorization, 'content-type': form && 'application/x-www-form-urlencoded' },
      body: form?.toString(),
      deadline: Math.min(timeLeft, REQUEST_DEADLINE),
      largestReply: LARGEST_FILE,
      signal: this.#signal,
      proxyEnv: this.#proxyEnv,
    }).catch((error: unknown) => {
      if (!(error instanceof HttpError)) throw error;
      throw error.problem === 'unreachable'
        ? downloadFailure(error.message)
        : new Stalled('ComponentsFetchError', error.message);
    });
    const endsAt = rateLimitEnd(reply, this.#clock.now());
    if (endsAt === undefined) return reply;
    const fix = authorization ? '' : '; credentials raise the limit';
    const message = `the rate limit of ${url.origin} is used up until ${formatTime(endsAt)}${fix}`;
    throw new Waiting('ComponentsFetchError', message, { requeueAfterMs: endsAt - this.#clock.now() });
  }
}

/** Gathers what `read` finds on each page, following `Link: <…>; rel="next"` within one origin. */
export async function readPages<T>(
  first: URL,
  get: (url: URL) => Promise<HttpReply & { url: URL }>,
  read: (reply: HttpReply) => T[],
): Promise<T[]> {
  const items: T[][] = [];
  let url = first;
  while (items.length < MOST_PAGES) {
    const reply = await get(url);
    items.push(read(reply));
    const [, next] = /<([^<>]*)>[^,<]*;\s*rel="?next\b/i.exec(String(reply.headers.link)) ?? [];
    if (next === undefined) return items.flat();
    url = follow(reply.url, next);
    if (url.origin !== first.origin) throw downloadFailure(`${first.origin} puts its next page on another host`);
  }
  throw new Stalled('ComponentsFetchError', `there are over ${MOST_PAGES} pages of versions; set spec.version`);
}

/** Where a server sends us. Never from HTTPS to plain HTTP. */
export function follow(from: URL, location: string): URL {
  const url = URL.canParse(location, from.href) ? new URL(location, from) : undefined;
  if (url?.protocol === 'https:' || url?.protocol === from.protocol) return url;
  throw downloadFailure(`${from.origin} points to an address that is not HTTPS`);
}

export function downloadFailure(message: string): Waiting {
  return new Waiting('ComponentsFetchError', message, { requeueAfterMs: 'backoff' });
}

function rateLimitEnd(reply: HttpReply, now: number): number | undefined {
  const { status, headers } = reply;
  if (![403, 429, 503].includes(status)) return undefined;
  const reset = headers['x-ratelimit-remaining'] === '0' ? Number(headers['x-ratelimit-reset']) * SECOND - now : NaN;
  const wait = retryAfter(reply, now) ?? (Number.isNaN(reset) ? (status === 429 ? MINUTE : undefined) : reset);
  return wait === undefined ? undefined : now + Math.min(Math.max(wait, SECOND), 24 * HOUR);
}
