import * as z from 'zod';
import { type ApiCall, ControlServer, jsonOf, random, type Reply } from './control-server.ts';

/** Stricter than the real one: it makes only the single-use, lasting, preauthorized keys that a proxy should get. */
const keyRequest = z.strictObject({
  capabilities: z.strictObject({
    devices: z.strictObject({
      create: z.strictObject({
        reusable: z.literal(false),
        ephemeral: z.literal(false),
        preauthorized: z.literal(true),
        tags: z.array(z.string()).min(1),
      }),
    }),
  }),
  expirySeconds: z
    .int()
    .min(1)
    .default(90 * 86_400),
  description: z
    .string()
    .regex(/^[a-zA-Z0-9 -]{0,50}$/)
    .optional(),
});

const failure = (status: number, message: string): Reply => ({ status, body: { message } });

/** `id` is an older, numeric id, which a pod never reports. */
const deviceOf = ({ id: nodeId, machineKey, hostname, tags }) => ({
  id: '92960230385',
  nodeId,
  machineKey,
  hostname,
  name: `${hostname}.example.ts.net`,
  tags,
});

/** Tailscale's HTTP API, version 2, from its reference. */
export class TailscaleApi extends ControlServer {
  readonly type = 'tailscale';
  credentials: Record<string, string> = {};
  ownedTags = ['tag:k8s', 'tag:Prod'];
  tokenSeconds = 3600;
  /** Each token's end. */
  readonly tokens = new Map<string, number>();

  constructor() {
    super();
    this.rotate();
  }

  /** Ends the present credentials and their tokens. */
  rotate(kind: 'oauth' | 'api key' = 'oauth'): void {
    this.tokens.clear();
    this.credentials =
      kind === 'oauth'
        ? { client_id: this.secret('client'), client_secret: this.secret('tskey-client-&=+') }
        : { api_key: this.secret('tskey-api-') };
  }

  protected deviceId(serial: number): string {
    return `n${serial}CNTRL`;
  }

  protected answer(call: ApiCall): Reply {
    const route = `${call.method} ${call.path}`;
    if (route === 'POST /api/v2/oauth/token') return this.#token(call);
    if (!this.#accepts(call.headers.authorization ?? '')) return failure(401, 'API token invalid');
    if (route === 'POST /api/v2/tailnet/-/keys') return this.#createKey(call);
    if (route === 'GET /api/v2/tailnet/-/devices')
      return { status: 200, body: { devices: [...this.devices.values()].map(deviceOf) } };
    const key = /^DELETE \/api\/v2\/tailnet\/-\/keys\/(\w+)$/.exec(route)?.[1];
    if (key) return this.revoke(key) ? { status: 200 } : failure(404, 'not found');
    const [, id, below] = /^\/api\/v2\/device\/(\w+)(\/tags)?$/.exec(call.path) ?? [];
    const device = this.devices.get(id);
    if (id && !device) return failure(404, 'not found');
    if (device && !below && call.method === 'GET') return { status: 200, body: deviceOf(device) };
    if (device && !below && call.method === 'DELETE') return (this.devices.delete(id), { status: 200 });
    if (device && below && call.method === 'POST') {
      const { tags } = jsonOf(call);
      if (!tags.every((tag) => this.ownedTags.includes(tag)))
        return failure(400, `requested tags [${tags}] are invalid or not permitted`);
      device.tags = tags;
      return { status: 200 };
    }
    // Not 404, which would pass for a deletion that is done.
    return failure(405, `no route ${route}`);
  }

  #token({ headers, body }: ApiCall): Reply {
    const form = new URLSearchParams(headers['content-type'] === 'application/x-www-form-urlencoded' ? body : '');
    if (form.get('grant_type') !== 'client_credentials') return failure(400, 'unsupported grant type');
    if (['client_id', 'client_secret'].some((name) => form.get(name) !== this.credentials[name]))
      return failure(401, `invalid client ${form.get('client_secret')}`);
    const token = this.secret('tskey-api-');
    this.tokens.set(token, Date.now() + this.tokenSeconds * 1000);
    return { status: 200, body: { access_token: token, token_type: 'Bearer', expires_in: this.tokenSeconds } };
  }

  #accepts(authorization: string): boolean {
    const [scheme, value = ''] = authorization.split(' ');
    if (scheme === 'Basic') return Buffer.from(value, 'base64').toString() === `${this.credentials.api_key}:`;
    return scheme === 'Bearer' && (this.tokens.get(value) ?? 0) > Date.now();
  }

  #createKey(call: ApiCall): Reply {
    const { data, error } = keyRequest.safeParse(jsonOf(call));
    if (!data) return failure(400, error.message);
    const { tags } = data.capabilities.devices.create;
    if (!tags.every((tag) => this.ownedTags.includes(tag)))
      return failure(400, `requested tags [${tags}] are invalid or not permitted`);
    const id = `k${this.keys.length + 1}CNTRL`;
    const [key, expiresAt] = [`tskey-auth-${id}-${random()}`, Date.now() + data.expirySeconds * 1000];
    this.issue(id, key, tags, expiresAt);
    return { status: 200, body: { id, key, expires: new Date(expiresAt), capabilities: data.capabilities } };
  }
}
