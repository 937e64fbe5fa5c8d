import * as z from 'zod';
import type { Clock } from '../../../kube/clock.ts';
import { formatTime } from '../../../kube/objects.ts';
import {
  type Call,
  type ControlApi,
  type Endpoint,
  JSON_BODY,
  LARGEST_LIST,
  type MintedKey,
  mintedKeySchema,
  type ServerDevice,
} from './api.ts';

const keyReplySchema = z.object({ preAuthKey: mintedKeySchema });
const keysSchema = z.object({ preAuthKeys: z.array(z.object({ id: z.string(), key: z.string().default('') })) });
const nodeSchema = z
  .object({
    id: z.string(),
    machineKey: z.string().optional(),
    name: z.string().default(''),
    givenName: z.string().default(''),
    tags: z.array(z.string()).nullish(),
  })
  .transform(({ id, machineKey, name, givenName, tags }): ServerDevice => ({
    id,
    machineKey,
    names: [name, givenName],
    tags: tags ?? [],
  }));
const nodeReplySchema = z.object({ node: nodeSchema });
const nodesSchema = z.object({ nodes: z.array(nodeSchema) });
const CHECK_SERVER = 'check that Headscale is 0.28 or newer, and read its log';

export class HeadscaleApi implements ControlApi {
  readonly #endpoint: Endpoint;
  readonly #headers: Record<string, string>;
  readonly #clock: Clock;

  constructor(endpoint: Endpoint, apiKey: string, clock: Clock) {
    this.#endpoint = endpoint;
    this.#headers = { authorization: `Bearer ${apiKey}` };
    this.#clock = clock;
  }

  async mintKey(tags: readonly string[], lifetime: number): Promise<MintedKey> {
    const call = this.#post('/api/v1/preauthkey', 'make an auth key', {
      reusable: false,
      ephemeral: false,
      expiration: formatTime(this.#clock.now() + lifetime),
      aclTags: tags.map((tag) => tag.toLowerCase()),
    });
    return this.#endpoint.read(call, await this.#endpoint.send(call), keyReplySchema).preAuthKey;
  }

  /** Ids start again at 1 in a new database. The list shows the start of each key, followed by `***`. */
  async revokeKey({ id, key }: MintedKey): Promise<void> {
    const list = this.#get('/api/v1/preauthkey', 'list auth keys');
    const { preAuthKeys } = this.#endpoint.read(list, await this.#endpoint.send(list), keysSchema);
    const start = preAuthKeys.find((each) => each.id === id)?.key.replace(/\*+$/, '');
    if (!start || !key.startsWith(start)) return;
    const call = this.#post('/api/v1/preauthkey/expire', 'revoke an auth key', { id });
    this.#endpoint.confirmGone(call, await this.#endpoint.send(call));
  }

  async deleteDevice(id: string): Promise<void> {
    const call: Call = {
      method: 'DELETE',
      path: `/api/v1/node/${id}`,
      headers: this.#headers,
      purpose: `delete device ${id}`,
      fix: CHECK_SERVER,
    };
    this.#endpoint.confirmGone(call, await this.#endpoint.send(call));
  }

  async getDevice(id: string): Promise<ServerDevice | undefined> {
    const call = this.#get(`/api/v1/node/${id}`, `show device ${id}`);
    return this.#endpoint.readIfFound(call, await this.#endpoint.send(call), nodeReplySchema)?.node;
  }

  async listDevices(): Promise<ServerDevice[]> {
    const call = this.#get('/api/v1/node', 'list devices');
    return this.#endpoint.read(call, await this.#endpoint.send(call), nodesSchema).nodes;
  }

  async setTags(id: string, tags: readonly string[]): Promise<void> {
    const body = { tags: tags.map((tag) => tag.toLowerCase()) };
    const call = {
      ...this.#post(`/api/v1/node/${id}/tags`, `set the tags of device ${id}`, body),
      fix: "check that tagOwners in Headscale's policy has every tag in spec.tags",
    };
    this.#endpoint.confirm(call, await this.#endpoint.send(call));
  }

  #get(path: string, purpose: string): Call {
    return { path, headers: this.#headers, largestReply: LARGEST_LIST, purpose, fix: CHECK_SERVER };
  }

  #post(path: string, purpose: string, body: object): Call {
    const headers = { ...this.#headers, ...JSON_BODY };
    return { method: 'POST', path, headers, body: JSON.stringify(body), purpose, fix: CHECK_SERVER };
  }
}
