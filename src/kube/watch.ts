import { type Client, metadataMediaType, type Query, selectorsOf } from './client.ts';
import { backOff, type Clock, SECOND, sleep } from './clock.ts';
import { ApiError, ConnectionError, hasStatus } from './errors.ts';
import type { KubeObject } from './objects.ts';
import { pathOf, type Resource } from './resources.ts';
import { decodeWatchStream } from './watch-stream.ts';

export type WatchEvent<T> =
  /** A complete list begins. Pages of an unfinished one are void. */
  | { type: 'listing' }
  | { type: 'page'; objects: T[] }
  | { type: 'listed'; resourceVersion: string }
  | { type: 'changed' | 'deleted'; object: T; resourceVersion: string }
  | { type: 'bookmark'; resourceVersion: string }
  /** For information: the watch goes on by itself. */
  | { type: 'failed'; error: unknown };

export interface WatchOptions extends Query {
  clock: Clock;
  signal: AbortSignal;
  /** About how long each connection lasts, which is also how long a dead one can go unnoticed. */
  connectionLife: number;
}

const LONGEST_BACK_OFF = 5 * SECOND;

/** Lists, then follows changes until `signal` aborts, whatever goes wrong on the way. */
export async function* listAndWatch<T extends KubeObject>(
  client: Client,
  resource: Resource<T>,
  options: WatchOptions,
): AsyncGenerator<WatchEvent<T>> {
  const { clock, signal } = options;
  let resourceVersion: string | undefined;
  let failures = 0;
  while (!signal.aborted) {
    const startedAt = clock.elapsed();
    try {
      resourceVersion ??= yield* list(client, resource, options);
      for await (const event of watchOnce(client, resource, resourceVersion, options)) {
        resourceVersion = event.resourceVersion;
        failures = 0;
        yield event;
      }
    } catch (error) {
      if (signal.aborted) return;
      if (needsRelist(error)) resourceVersion = undefined;
      if (!hasStatus(error, 410)) yield { type: 'failed', error };
    }
    // Also after a clean close: a server that hangs up at once must not be called in a tight loop.
    if (clock.elapsed() - startedAt > 2 * LONGEST_BACK_OFF) failures = 0;
    else await sleep(clock, backOff(++failures, 200, LONGEST_BACK_OFF) * (0.75 + Math.random() / 2), signal);
  }
}

/** A lost connection, or a server that is busy or refuses us for now, leaves our place in its history good. */
function needsRelist(error: unknown): boolean {
  return error instanceof ApiError && !hasStatus(error, 401, 403, 429, 503);
}

async function* list<T extends KubeObject>(
  client: Client,
  resource: Resource<T>,
  query: Query,
): AsyncGenerator<WatchEvent<T>, string> {
  yield { type: 'listing' };
  let resourceVersion = '';
  for await (const page of client.pages(resource, query)) {
    resourceVersion = page.metadata.resourceVersion;
    yield { type: 'page', objects: page.items };
  }
  yield { type: 'listed', resourceVersion };
  return resourceVersion;
}

/** The changes after version `from`, for as long as one connection lasts. */
export async function* watchOnce<T extends KubeObject>(
  client: Client,
  resource: Resource<T>,
  from: string,
  options: WatchOptions,
): AsyncGenerator<WatchEvent<T> & { resourceVersion: string }> {
  const timeoutSeconds = Math.ceil((options.connectionLife / SECOND) * (0.75 + Math.random() / 4));
  const response = await client.transport.stream({
    method: 'GET',
    path: pathOf(resource, { namespace: options.namespace }),
    query: { ...selectorsOf(options), watch: true, resourceVersion: from, allowWatchBookmarks: true, timeoutSeconds },
    accept: options.metadataOnly ? metadataMediaType('PartialObjectMetadata') : undefined,
    // The server's own timeout never reaches us over a dead link.
    deadline: (timeoutSeconds + 5) * SECOND,
    signal: options.signal,
  });
  try {
    for await (const { type, object } of decodeWatchStream(response)) {
      const { resourceVersion } = object.metadata;
      if (type === 'BOOKMARK') yield { type: 'bookmark', resourceVersion };
      else yield { type: type === 'DELETED' ? 'deleted' : 'changed', object: object as T, resourceVersion };
    }
  } catch (error) {
    if (error instanceof ApiError || error instanceof ConnectionError) throw error;
    throw new ConnectionError('the connection to the API server broke or went silent', { cause: error });
  } finally {
    response.destroy();
  }
}
