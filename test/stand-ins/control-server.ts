import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener, type Server } from 'node:http';
import { json, text } from 'node:stream/consumers';

export interface Reply {
  status: number;
  headers?: Record<string, string>;
  body?: unknown;
}

export interface ApiCall {
  method: string;
  path: string;
  headers: IncomingMessage['headers'];
  body: string;
  at: number;
  status?: number;
}

export interface IssuedKey {
  id: string;
  key: string;
  tags: string[];
  expiresAt: number;
  used: boolean;
  revoked: boolean;
}

export interface Device {
  id: string;
  hostname: string;
  machineKey?: string;
  addresses: string[];
  tags: string[];
}

export const random = () => randomBytes(12).toString('hex');

/** What the stand-ins for Tailscale and Headscale share: a tailnet's keys and devices, and a record of each API call. */
export abstract class ControlServer {
  readonly calls: ApiCall[] = [];
  readonly keys: IssuedKey[] = [];
  readonly devices = new Map<string, Device>();
  /** Every credential, token and key that it has known, for tests that look for leaks. */
  readonly secrets = new Set<string>();
  /** Runs before each API call, and may answer in its place. `hang up` breaks the connection. */
  intercept: (call: ApiCall) => Reply | 'hang up' | undefined | Promise<Reply | 'hang up' | undefined> = () =>
    undefined;
  url = '';
  /** With none, as Headscale allows, a device's full name is its bare hostname. */
  baseDomain = 'example.ts.net';
  readonly #servers: Server[] = [];
  #logins = 0;

  abstract readonly type: 'tailscale' | 'headscale';
  /** The content of a Secret that it accepts. */
  abstract credentials: Record<string, string>;
  protected abstract answer(call: ApiCall): Reply;
  protected abstract deviceId(serial: number): string;

  async start(): Promise<this> {
    this.url = await this.#listen('127.0.0.1', async (request, response) => {
      const reply = await this.#handle(request).catch((error) => ({ status: 500, body: String(error) }) as Reply);
      if (reply === 'hang up') return void response.destroy();
      const { status, headers, body = '' } = reply;
      response.writeHead(status, headers).end(typeof body === 'string' ? body : JSON.stringify(body));
    });
    return this;
  }

  /** Serves `login`, in place of the real control protocol, to the pods of the one-node cluster. Gives its URL. */
  serveLogins(nodeAddress: string): Promise<string> {
    return this.#listen(nodeAddress, async (request, response) => {
      const device = this.login(await json(request).catch(() => ({})));
      response.writeHead(device ? 200 : 401).end(JSON.stringify(device));
    });
  }

  stop(): void {
    for (const server of this.#servers) server.close().closeAllConnections();
  }

  /** The keys that could still admit a device. */
  get openKeys(): IssuedKey[] {
    return this.keys.filter(({ used, revoked, expiresAt }) => !used && !revoked && expiresAt > Date.now());
  }

  /** With the `id` and machine key of a device it renames that device. Otherwise it uses up the key. Undefined: refused. */
  login({ id, key, hostname, machineKey }: { id?: string; key?: string; hostname: string; machineKey?: string }) {
    const known = this.devices.get(id ?? '');
    const fqdn = this.baseDomain ? `${hostname}.${this.baseDomain}.` : hostname;
    if (known && known.machineKey === machineKey) return Object.assign(known, { hostname, fqdn });
    const issued = this.openKeys.find((each) => each.key === key);
    if (!issued) return undefined;
    issued.used = true;
    return Object.assign(this.addDevice({ hostname, machineKey, tags: issued.tags }), { fqdn });
  }

  /** Starts again with an empty database, in which the same ids and addresses are given out anew. */
  rebuild(): void {
    this.devices.clear();
    this.keys.length = 0;
    this.#logins = 0;
  }

  addDevice(fields: Omit<Device, 'id' | 'addresses'>): Device {
    const serial = ++this.#logins;
    const device = { id: this.deviceId(serial), addresses: [`100.64.0.${serial}`], ...fields };
    this.devices.set(device.id, device);
    return device;
  }

  issue(id: string, key: string, tags: string[], expiresAt: number): void {
    this.secrets.add(key);
    this.keys.push({ id, key, tags, expiresAt, used: false, revoked: false });
  }

  protected revoke(id: string): boolean {
    const issued = this.keys.find((each) => each.id === id && !each.revoked);
    if (issued) issued.revoked = true;
    return issued !== undefined;
  }

  protected secret(prefix: string): string {
    const value = prefix + random();
    this.secrets.add(value);
    return value;
  }

  async #listen(host: string, listener: RequestListener): Promise<string> {
    const server = createServer(listener).listen(0, host);
    this.#servers.push(server);
    await once(server, 'listening');
    return `http://${host}:${server.address().port}`;
  }

  async #handle(request: IncomingMessage): Promise<Reply | 'hang up'> {
    const { method = '', url: path = '', headers } = request;
    const call: ApiCall = { method, path, headers, body: await text(request), at: performance.now() };
    this.calls.push(call);
    const reply = (await this.intercept(call)) ?? this.answer(call);
    if (reply !== 'hang up') call.status = reply.status;
    return reply;
  }
}

/** Gives undefined unless the call declares JSON and holds it. */
export function jsonOf({ headers, body }: ApiCall): unknown {
  try {
    return headers['content-type'] === 'application/json' ? JSON.parse(body) : undefined;
  } catch {
    return undefined;
  }
}
