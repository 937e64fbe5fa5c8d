import * as z from 'zod';
import { type Clock, SECOND } from '../../../kube/clock.ts';
import { HttpError, sendHttp } from '../../../kube/http.ts';
import { parseJson } from '../../../kube/json.ts';
import { EndpointError, Refusal } from '../proxy.ts';

export interface AdminAccess {
  /** `SCHEME://HOST:PORT` */
  origin: string;
  /** The name that its TLS certificate must have, if that is not the origin's host. */
  serverName: string | undefined;
  token: string | undefined;
  ca: Buffer | undefined;
}

const DEADLINE = 10 * SECOND;
const LARGEST_REPLY = 64 * 1024 * 1024;
const PAGE_SIZE = 500;
const MOST_PAGES = 1000;

const statusSchema = z.object({
  configuration_hash: z.string().optional(),
  database: z.object({ reachable: z.boolean() }).optional(),
});

/** Kong's messages can quote what was sent, so only the error's name and the names of its fields are read. */
const errorSchema = z.object({
  name: z.string().regex(/^[a-z ]{1,40}$/),
  fields: z
    .record(z.string().regex(/^[@a-z_]{1,20}$/), z.unknown())
    .optional()
    .catch(undefined),
});

export class AdminApi {
  readonly #access: AdminAccess;
  readonly #clock: Clock;

  constructor(access: AdminAccess, clock: Clock) {
    this.#access = access;
    this.#clock = clock;
  }

  async requireDatabase(): Promise<void> {
    const status = await this.get('/status', statusSchema);
    if (status?.configuration_hash !== undefined) {
      throw new EndpointError(
        'Unsupported',
        'this Kong is DB-less, where every write replaces its whole configuration, routes included; knockon needs Kong in database mode',
      );
    }
    if (!status?.database) throw new EndpointError('Failed', "what answers is not Kong's Admin API");
    if (!status.database.reachable) throw new EndpointError('Unreachable', 'Kong cannot reach its database');
  }

  /** Gives undefined for a 404. */
  async get<T>(path: string, schema: z.ZodType<T>): Promise<T | undefined> {
    const { status, body } = await this.#send('GET', path);
    if (status === 404) return undefined;
    const value = status === 200 ? schema.safeParse(body).data : undefined;
    if (value === undefined) throw unexpected('GET', path, status);
    return value;
  }

  /** Pages by `offset`, so that the server never chooses where the token goes next. */
  async list<T>(collection: string, item: z.ZodType<T>, tag?: string): Promise<T[]> {
    const pageSchema = z.object({ data: z.array(item), offset: z.string().nullish() });
    const query = new URLSearchParams({ size: String(PAGE_SIZE), ...(tag && { tags: tag }) });
    const items: T[] = [];
    for (let pages = 0; pages < MOST_PAGES; pages++) {
      const page = await this.get(`${collection}?${query.toString()}`, pageSchema);
      if (!page) throw unexpected('GET', collection, 404);
      items.push(...page.data);
      if (!page.offset) return items;
      query.set('offset', page.offset);
    }
    throw new EndpointError('Failed', `Kong's list of ${collection} has more than ${MOST_PAGES} pages`);
  }

  async write(method: 'PUT' | 'DELETE', path: string, entity?: object): Promise<void> {
    const { status, body } = await this.#send(method, path, entity);
    if (status >= 200 && status < 300) return;
    if (![400, 404, 409, 413].includes(status)) throw unexpected(method, path, status);
    const { name = 'an error', fields = {} } = errorSchema.safeParse(body).data ?? {};
    const blamed = Object.keys(fields).join(', ');
    throw new Refusal(`Kong answers ${status}, ${name}${blamed && ` (${blamed})`}`);
  }

  async #send(
    method: 'GET' | 'PUT' | 'DELETE',
    path: string,
    entity?: object,
  ): Promise<{ status: number; body: unknown }> {
    const { origin, serverName, token, ca } = this.#access;
    try {
      const { status, body } = await sendHttp(this.#clock, {
        method,
        url: origin + path,
        // Node checks the server's certificate against the Host header.
        headers: { host: serverName, 'kong-admin-token': token, 'content-type': entity && 'application/json' },
        body: entity && JSON.stringify(entity),
        ca,
        deadline: DEADLINE,
        largestReply: LARGEST_REPLY,
      });
      return { status, body: parseJson(body.toString()) };
    } catch (error) {
      if (!(error instanceof HttpError)) throw error;
      // This is how OpenSSL reports an answer that is not TLS.
      if (error.message.includes('wrong version number'))
        throw new EndpointError(
          'Failed',
          `${origin} does not speak HTTPS; use the Admin API's TLS port, or accept keys in clear with spec.allowPlaintext: true`,
        );
      throw new EndpointError(error.problem === 'unreachable' ? 'Unreachable' : 'Failed', error.message);
    }
  }
}

function unexpected(method: string, path: string, status: number): EndpointError {
  const request = `${method} /${path.split(/[/?]/)[1]}`;
  if (status === 401 || status === 403)
    return new EndpointError('Failed', `Kong answers ${status} to ${request}; check spec.kong.tokenSecret`);
  if (status === 200) return new EndpointError('Failed', `the answer to ${request} is not that of Kong's Admin API`);
  return new EndpointError(
    status >= 500 || status === 429 ? 'Unreachable' : 'Failed',
    `Kong answers ${status} to ${request}`,
  );
}
