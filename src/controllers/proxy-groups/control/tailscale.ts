import * as z from 'zod';
import { type Clock, SECOND } from '../../../kube/clock.ts';
import type { HttpReply } from '../../../kube/http.ts';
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
import type { Credentials } from './credentials.ts';

export const TAILSCALE_API = 'https://api.tailscale.com';

const tokenSchema = z.object({ access_token: z.string().regex(/^[!-~]+$/), expires_in: z.number().default(3600) });
const deviceSchema = z
  .object({
    nodeId: z.string(),
    machineKey: z.string().optional(),
    hostname: z.string().default(''),
    name: z.string().default(''),
    tags: z.array(z.string()).nullish(),
  })
  .transform(({ nodeId, machineKey, hostname, name, tags }): ServerDevice => ({
    id: nodeId,
    machineKey,
    names: [hostname, name.replace(/\..*/s, '')],
    tags: tags ?? [],
  }));
const devicesSchema = z.object({ devices: z.array(deviceSchema) });

const CHECK_TAGS = 'check that the credentials own every tag in spec.tags';
const CHECK_SCOPE = 'check that the credentials have the scope devices:core';

/** The share of a token's life for which it is used. */
const TOKEN_USE = 0.9;

export class TailscaleApi implements ControlApi {
  readonly #endpoint: Endpoint;
  readonly #credentials: Credentials;
  readonly #clock: Clock;
  #token: { value: string; renewAt: number } | undefined;

  constructor(endpoint: Endpoint, credentials: Credentials, clock: Clock) {
    this.#endpoint = endpoint;
    this.#credentials = credentials;
    this.#clock = clock;
  }

  async mintKey(tags: readonly string[], lifetime: number): Promise<MintedKey> {
    const create = { reusable: false, ephemeral: false, preauthorized: true, tags };
    const body = { capabilities: { devices: { create } }, expirySeconds: lifetime / SECOND, description: 'knockon' };
    const call: Call = {
      method: 'POST',
      path: '/api/v2/tailnet/-/keys',
      headers: JSON_BODY,
      body: JSON.stringify(body),
      purpose: 'make an auth key',
      fix: CHECK_TAGS,
    };
    return this.#endpoint.read(call, await this.#send(call), mintedKeySchema);
  }

  /** Tailscale's ids are random, and never come again. */
  revokeKey({ id }: MintedKey): Promise<void> {
    return this.#delete(`/api/v2/tailnet/-/keys/${id}`, 'revoke an auth key');
  }

  deleteDevice(id: string): Promise<void> {
    return this.#delete(`/api/v2/device/${id}`, `delete device ${id}`);
  }

  async getDevice(id: string): Promise<ServerDevice | undefined> {
    const call: Call = { path: `/api/v2/device/${id}`, purpose: `show device ${id}`, fix: CHECK_SCOPE };
    return this.#endpoint.readIfFound(call, await this.#send(call), deviceSchema);
  }

  async listDevices(): Promise<ServerDevice[]> {
    const path = '/api/v2/tailnet/-/devices';
    const call: Call = { path, largestReply: LARGEST_LIST, purpose: 'list devices', fix: CHECK_SCOPE };
    return this.#endpoint.read(call, await this.#send(call), devicesSchema).devices;
  }

  async setTags(id: string, tags: readonly string[]): Promise<void> {
    const call: Call = {
      method: 'POST',
      path: `/api/v2/device/${id}/tags`,
      headers: JSON_BODY,
      body: JSON.stringify({ tags }),
      purpose: `set the tags of device ${id}`,
      fix: CHECK_TAGS,
    };
    this.#endpoint.confirm(call, await this.#send(call));
  }

  async #delete(path: string, purpose: string): Promise<void> {
    const call: Call = { method: 'DELETE', path, purpose, fix: 'check that the credentials are for the same tailnet' };
    this.#endpoint.confirmGone(call, await this.#send(call));
  }

  /** A token can end before its time, so one that was held gets a second try with a new one. */
  async #send(call: Call): Promise<HttpReply> {
    const held = this.#token;
    const authorization = await this.#authorization();
    const reply = await this.#endpoint.send({ ...call, headers: { ...call.headers, authorization } });
    if (reply.status !== 401) return reply;
    const wasHeld = held !== undefined && held === this.#token;
    this.#token = undefined;
    return wasHeld ? this.#send(call) : reply;
  }

  async #authorization(): Promise<string> {
    const credentials = this.#credentials;
    if ('apiKey' in credentials) return `Basic ${Buffer.from(`${credentials.apiKey}:`).toString('base64')}`;
    if (!this.#token || this.#clock.elapsed() >= this.#token.renewAt) {
      const { clientId: client_id, clientSecret: client_secret } = credentials;
      const call: Call = {
        method: 'POST',
        path: '/api/v2/oauth/token',
        headers: { 'content-type': 'application/x-www-form-urlencoded' },
        body: new URLSearchParams({ grant_type: 'client_credentials', client_id, client_secret }).toString(),
        purpose: 'give an OAuth token',
        fix: 'check client_id and client_secret',
      };
      const token = this.#endpoint.read(call, await this.#endpoint.send(call), tokenSchema);
      this.#token = {
        value: token.access_token,
        renewAt: this.#clock.elapsed() + token.expires_in * SECOND * TOKEN_USE,
      };
    }
    return `Bearer ${this.#token.value}`;
  }
}
