import * as z from 'zod';
import { type ApiCall, ControlServer, jsonOf, random, type Reply } from './control-server.ts';

const keyRequest = z.strictObject({
  reusable: z.literal(false),
  ephemeral: z.literal(false),
  expiration: z.iso.datetime().optional(),
  aclTags: z.array(z.string().regex(/^tag:[a-z0-9-]+$/)).min(1),
});
const tagsRequest = z.strictObject({ tags: keyRequest.shape.aclTags });
const expiryRequest = z.strictObject({ id: z.string().regex(/^\d+$/) });

const failure = (status: number, code: number, message: string): Reply => ({
  status,
  body: { code, message, details: [] },
});

const nodeOf = ({ id, machineKey, hostname, tags }) => ({ id, machineKey, name: hostname, givenName: hostname, tags });

/** Headscale 0.29's HTTP API, version 1, from its source. */
export class HeadscaleApi extends ControlServer {
  readonly type = 'headscale';
  credentials = { api_key: this.secret('hskey-api-') };

  protected deviceId(serial: number): string {
    return String(serial);
  }

  protected answer(call: ApiCall): Reply {
    if (call.headers.authorization !== `Bearer ${this.credentials.api_key}`)
      return { status: 401, body: 'Unauthorized' };
    const route = `${call.method} ${call.path}`;
    if (route === 'POST /api/v1/preauthkey') return this.#createKey(call);
    if (route === 'POST /api/v1/preauthkey/expire') {
      const { data, error } = expiryRequest.safeParse(jsonOf(call));
      if (!data) return failure(400, 3, error.message);
      this.revoke(data.id);
      return { status: 200, body: {} };
    }
    if (route === 'GET /api/v1/preauthkey') {
      const preAuthKeys = this.keys.map(({ id, key }) => ({ id, key: `${key.slice(0, 23)}-***` }));
      return { status: 200, body: { preAuthKeys } };
    }
    if (route === 'GET /api/v1/node') return { status: 200, body: { nodes: [...this.devices.values()].map(nodeOf) } };
    const [, id, below] = /^\/api\/v1\/node\/(\d+)(\/tags)?$/.exec(call.path) ?? [];
    const device = this.devices.get(id);
    if (id && !device) return failure(404, 5, 'node not found');
    if (device && !below && call.method === 'GET') return { status: 200, body: { node: nodeOf(device) } };
    if (device && !below && call.method === 'DELETE') return (this.devices.delete(id), { status: 200, body: {} });
    if (device && below && call.method === 'POST') {
      const { data, error } = tagsRequest.safeParse(jsonOf(call));
      if (!data) return failure(400, 3, error.message);
      return { status: 200, body: { node: nodeOf(Object.assign(device, data)) } };
    }
    // Not 404, which would pass for a deletion that is done.
    return failure(501, 12, `no route ${route}`);
  }

  #createKey(call: ApiCall): Reply {
    const { data, error } = keyRequest.safeParse(jsonOf(call));
    if (!data) return failure(400, 3, error.message);
    const [id, key] = [String(this.keys.length + 1), `hskey-auth-${random().slice(0, 12)}-${random()}`];
    // A key with no expiration is stored with the zero time.
    this.issue(id, key, data.aclTags, data.expiration ? Date.parse(data.expiration) : 0);
    return { status: 200, body: { preAuthKey: { id, key, used: false, ...data } } };
  }
}
