// Saves a large file from the web, saying how far it has got.
import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { type Clock, HOUR, MINUTE } from '../kube/clock.ts';
import { connectTo } from '../kube/connections.ts';
import { messageOf } from '../kube/errors.ts';
import { exchange, HttpError, MEBIBYTE } from '../kube/exchange.ts';
import { type ProxyEnv, proxySettingFor } from '../kube/proxy-env.ts';

const MOST_REDIRECTS = 5;
const LONGEST_SILENCE = MINUTE;

export interface DownloadOptions {
  clock: Clock;
  proxyEnv: ProxyEnv;
  report: (line: string) => void;
}

/** Returns the SHA-512 of what it saved. An error names the host, the proxy's variable and the cause. */
export async function download(address: string, file: string, options: DownloadOptions): Promise<string> {
  let url = new URL(address);
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    // Messages name only the variable, since its value may hold a password.
    const { variable, address: proxy } = proxySettingFor(url, options.proxyEnv) ?? {};
    if (proxy && !URL.canParse(proxy)) throw new Error(`${variable} is not a URL`);
    try {
      const outcome = await saveOrRedirect(url, proxy ? new URL(proxy) : undefined, file, options);
      if (typeof outcome === 'string') return outcome;
      url = outcome;
    } catch (error) {
      const route = variable ? ` through the proxy in ${variable}` : '';
      const advice = adviceOn(error, variable !== undefined);
      throw new Error(`cannot download from ${url.host}${route}: ${messageOf(error)}${advice}`, { cause: error });
    }
  }
  throw new Error(`${address} redirects more than ${MOST_REDIRECTS} times`);
}

function adviceOn(error: unknown, hasProxy: boolean): string {
  if (!(error instanceof HttpError)) return '';
  if (error.message.includes('certificate')) return ' (name a CA of your own in NODE_EXTRA_CA_CERTS)';
  return hasProxy ? '' : ' (if you need a proxy, set HTTPS_PROXY)';
}

async function saveOrRedirect(
  url: URL,
  proxy: URL | undefined,
  file: string,
  { clock, report }: DownloadOptions,
): Promise<string | URL> {
  const { dispatcher, end } = await connectTo(url, { tls: {}, proxy: proxy && { address: proxy, tls: {} } });
  const silent = new AbortController();
  const startTimer = (): (() => void) => clock.after(LONGEST_SILENCE, () => silent.abort());
  let stopTimer = startTimer();
  try {
    const { status, headers, stream } = await exchange(clock, dispatcher, {
      origin: url.origin,
      method: 'GET',
      path: url.pathname + url.search,
      headers: { 'user-agent': 'knockon' },
      streamed: true,
      deadline: HOUR,
      largestReply: MEBIBYTE,
      signal: silent.signal,
    });
    if (!stream && headers.location) return new URL(headers.location, url);
    if (!stream) throw new Error(`the answer has HTTP status ${status}`);

    const hash = createHash('sha512');
    const advance = progressOf(Number(headers['content-length']), report);
    async function* observe(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
      for await (const chunk of chunks) {
        stopTimer();
        stopTimer = startTimer();
        hash.update(chunk);
        advance(chunk.length);
        yield chunk;
      }
    }
    await pipeline(observe(stream), createWriteStream(file));
    return hash.digest('hex');
  } catch (error) {
    throw silent.signal.aborted ? new HttpError('unreachable', 'nothing has come for a minute') : error;
  } finally {
    stopTimer();
    end();
  }
}

/** Reports each tenth, or each 5 MB where a proxy has dropped the size. */
function progressOf(size: number, report: (line: string) => void): (bytes: number) => void {
  const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(0)} MB`;
  const stepsIn = (bytes: number): number => Math.floor(size ? (10 * bytes) / size : bytes / 5e6);
  let received = 0;
  return (bytes) => {
    const before = stepsIn(received);
    received += bytes;
    if (stepsIn(received) > before)
      report(size ? `  ${10 * stepsIn(received)}% of ${megabytes(size)}` : `  ${megabytes(received)}`);
  };
}
