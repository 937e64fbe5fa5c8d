import { createPrivateKey, randomUUID, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type { AddressInfo } from 'node:net';

type Reply = [status: number, body?: object];

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const SNI = /^(\*|(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*|[a-z0-9-]+(\.[a-z0-9-]+)*\.\*)$/;

const violation = (fields: object): Reply => [
  400,
  { code: 2, name: 'schema violation', message: `schema violation (${JSON.stringify(fields)})`, fields },
];
const notFound: Reply = [404, { message: 'Not found' }];

export interface KongOptions {
  token?: string;
  tls?: { cert: string; key: string };
  dbLess?: boolean;
}

/**
 * The certificate, SNI and CA endpoints of Kong's Admin API in database mode, after Kong 3.9's source. It is strict
 * where Kong is, and its pages hold two entities at most, so that a client which does not page fails.
 */
export class KongStandIn {
  readonly certificates = new Map<string, { id: string; cert: string; key: string; tags: string[] | null }>();
  readonly snis = new Map<string, { id: string; name: string; certificate: { id: string }; tags: string[] | null }>();
  readonly authorities = new Map<string, { id: string; cert: string; cert_digest: string; tags: string[] | null }>();
  /** Ids of certificates and CAs that a service uses. */
  readonly inUse = new Set<string>();
  readonly requests: { method: string; path: string; status: number }[] = [];
  /** May answer in Kong's place. */
  intercept: (method: string, path: string, body?: object) => Reply | undefined = () => undefined;
  afterWrite: () => void = () => undefined;
  readonly #options: KongOptions;
  readonly #server: http.Server;

  static async start(options: KongOptions = {}): Promise<KongStandIn> {
    const kong = new KongStandIn(options);
    await once(kong.#server.listen(0, '127.0.0.1'), 'listening');
    return kong;
  }

  private constructor(options: KongOptions) {
    this.#options = options;
    const serve = (request, response) => void this.#serve(request, response).catch(() => response.destroy());
    this.#server = options.tls ? https.createServer(options.tls, serve) : http.createServer(serve);
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  get writes() {
    return this.requests.filter(({ method }) => method !== 'GET');
  }

  /** The fingerprint of the certificate that has exactly this SNI. */
  served(host: string): string | undefined {
    const certificate = this.certificates.get(this.snis.get(host)?.certificate.id);
    return certificate && new X509Certificate(certificate.cert).fingerprint256;
  }

  stop(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  /** One request, as another client of the Admin API would make it. */
  call(method: string, target: string, body?): Reply {
    const { pathname, searchParams } = new URL(target, 'http://kong');
    const [, collection, key] = pathname.split('/').map(decodeURIComponent);
    const { dbLess } = this.#options;
    if (pathname === '/status')
      return [200, dbLess ? { configuration_hash: '0'.repeat(32) } : { database: { reachable: true } }];
    const table = { certificates: this.certificates, snis: this.snis, ca_certificates: this.authorities }[collection];
    if (!table) return notFound;
    if (method === 'GET' && !key) return this.#page(collection, [...table.values()], searchParams);
    if (method === 'GET') return table.has(key) ? [200, this.#shown(collection, table.get(key))] : notFound;
    if (dbLess) return [405, { code: 12, name: 'operation unsupported' }];
    if (!key || (collection !== 'snis' && !UUID.test(key))) return violation({ id: 'expected a valid UUID' });
    if (method === 'DELETE') return this.#delete(collection, table, key);
    if (method !== 'PUT') return [405, { message: 'Method not allowed' }];

    const known = { certificates: ['cert', 'key', 'snis'], snis: ['certificate'], ca_certificates: ['cert'] }[
      collection
    ];
    const unknown = Object.keys(body).find((field) => field !== 'tags' && !known.includes(field));
    if (unknown) return violation({ [unknown]: 'unknown field' });
    if (body.tags?.some((tag) => /[,/]|[^ -~]/.test(tag))) return violation({ tags: 'invalid tag' });
    if (collection === 'certificates') return this.#putCertificate(key, body);
    return collection === 'snis' ? this.#putSni(key, body) : this.#putAuthority(key, body);
  }

  async #serve(request: http.IncomingMessage, response: http.ServerResponse) {
    const { method, url, headers } = request;
    const text = String(Buffer.concat(await request.toArray()));
    const body = text && headers['content-type'] === 'application/json' ? JSON.parse(text) : {};
    const [status, reply] =
      headers['kong-admin-token'] !== this.#options.token
        ? [401, { message: 'Invalid credentials. Token or User credentials required' }]
        : (this.intercept(method, url, body) ?? this.call(method, url, body));
    this.requests.push({ method, path: url, status });
    if (method !== 'GET') this.afterWrite();
    response.writeHead(status, { 'content-type': 'application/json' }).end(reply && JSON.stringify(reply));
  }

  #page(collection: string, all, query: URLSearchParams): Reply {
    const size = Number(query.get('size') ?? 100);
    if (!(size >= 1 && size <= 1000)) return [400, { code: 9, name: 'invalid size' }];
    const tags = query.get('tags');
    const has = (entity) => (tag) => entity.tags?.includes(tag);
    const matching = all.filter(
      (entity) =>
        !tags || (tags.includes('/') ? tags.split('/').some(has(entity)) : tags.split(',').every(has(entity))),
    );
    // Opaque, and in need of escaping, as Kong's is.
    const from = query.has('offset') ? Number(/^(\d+)\+\/=$/.exec(query.get('offset'))?.[1]) : 0;
    if (Number.isNaN(from)) return [400, { code: 7, name: 'invalid offset' }];
    const to = from + Math.min(size, 2);
    const offset = to < matching.length ? `${to}+/=` : undefined;
    const next = offset ? `/${collection}?offset=${encodeURIComponent(offset)}` : null;
    return [200, { data: matching.slice(from, to).map((entity) => this.#shown(collection, entity)), next, offset }];
  }

  #shown(collection: string, entity) {
    return collection === 'certificates' ? { ...entity, snis: this.#namesOf(entity.id) } : entity;
  }

  #namesOf(id: string): string[] {
    return [...this.snis.values()].filter(({ certificate }) => certificate.id === id).map(({ name }) => name);
  }

  #putCertificate(id: string, { cert, key, snis = [], tags = null }): Reply {
    try {
      if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key)))
        return violation({ '@entity': ['certificate does not match key'] });
    } catch {
      return violation({ cert: 'invalid certificate' });
    }
    if (new Set(snis).size < snis.length) return violation({ snis: 'duplicated' });
    for (const name of snis) {
      if (!SNI.test(name)) return violation({ name: 'invalid value' });
      const owner = this.snis.get(name)?.certificate.id ?? id;
      if (owner !== id) return violation({ snis: `${name} already associated with existing certificate '${owner}'` });
    }
    this.certificates.set(id, { id, cert, key, tags });
    for (const name of this.#namesOf(id)) if (!snis.includes(name)) this.snis.delete(name);
    for (const name of snis) if (!this.snis.has(name)) this.#putSni(name, { certificate: { id } });
    return [200, this.#shown('certificates', this.certificates.get(id))];
  }

  #putSni(name: string, { certificate, tags = null }): Reply {
    if (!SNI.test(name)) return violation({ name: 'invalid value' });
    if (!this.certificates.has(certificate?.id)) return [400, { code: 4, name: 'foreign key violation' }];
    this.snis.set(name, { id: this.snis.get(name)?.id ?? randomUUID(), name, certificate, tags });
    return [200, this.snis.get(name)];
  }

  #putAuthority(id: string, { cert, tags = null }): Reply {
    const parsed = new X509Certificate(cert);
    if (!parsed.ca || Date.parse(parsed.validTo) < Date.now() || cert.split('BEGIN').length > 2)
      return violation({ '@entity': ['not one valid CA'] });
    const cert_digest = parsed.fingerprint256.replaceAll(':', '').toLowerCase();
    if ([...this.authorities.values()].some((other) => other.id !== id && other.cert_digest === cert_digest))
      return [409, { code: 5, name: 'unique constraint violation', fields: { cert_digest } }];
    this.authorities.set(id, { id, cert, cert_digest, tags });
    return [200, this.authorities.get(id)];
  }

  #delete(collection: string, table: Map<string, unknown>, key: string): Reply {
    if (collection === 'certificates') for (const name of this.#namesOf(key)) this.snis.delete(name);
    if (this.inUse.has(key)) {
      const [code, name] = collection === 'certificates' ? [4, 'foreign key violation'] : [19, 'referenced by others'];
      return [400, { code, name }];
    }
    table.delete(key);
    return [204];
  }
}
