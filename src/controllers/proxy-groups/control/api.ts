import * as z from 'zod';
import { Stalled, Waiting } from '../../../engine/not-ready.ts';
import { type Clock, SECOND } from '../../../kube/clock.ts';
import { HttpError, type HttpReply, type HttpRequest, retryAfter, sendExternalHttp } from '../../../kube/http.ts';
import { parseJson } from '../../../kube/json.ts';
import type { ProxyEnv } from '../../../kube/proxy-env.ts';

/** Ids go into URLs, and a key into a config file, where `file:` would name a path. */
export const idSchema = z.string().regex(/^[\w-]{1,128}$/);
export const mintedKeySchema = z.object({ id: idSchema, key: z.string().regex(/^[\w-]{1,1024}$/) });

export type MintedKey = z.infer<typeof mintedKeySchema>;

/** A device as the control server has it. */
export interface ServerDevice {
  id: string;
  machineKey: string | undefined;
  /** The hostname that it gave, and the first label of its DNS name. */
  names: string[];
  tags: string[];
}

/** What a group needs of a control server. Each call throws `Stalled` or `Waiting`, and what is gone already counts as done. */
export interface ControlApi {
  /** Makes a key that admits one device. */
  mintKey(tags: readonly string[], lifetime: number): Promise<MintedKey>;
  /** Leaves alone another key that has come to have the same id. */
  revokeKey(key: MintedKey): Promise<void>;
  getDevice(id: string): Promise<ServerDevice | undefined>;
  listDevices(): Promise<ServerDevice[]>;
  deleteDevice(id: string): Promise<void>;
  /** Replaces all of the device's tags. */
  setTags(id: string, tags: readonly string[]): Promise<void>;
}

export interface Call extends Pick<HttpRequest, 'method' | 'headers' | 'body' | 'largestReply'> {
  path: string;
  /** Words that follow "refused to". */
  purpose: string;
  /** What to check if it is refused. */
  fix: string;
}

/** Neither server's lists have pages. */
export const LARGEST_LIST = 32 * 1024 * 1024;

export const JSON_BODY = { 'content-type': 'application/json' };

/** One control server's HTTP. It judges by status alone: a body may quote a credential, so none is ever shown. */
export class Endpoint {
  readonly #url: string;
  readonly #clock: Clock;
  readonly #proxyEnv: ProxyEnv;

  constructor(url: string, clock: Clock, proxyEnv: ProxyEnv) {
    this.#url = url;
    this.#clock = clock;
    this.#proxyEnv = proxyEnv;
  }

  async send({ path, method, headers, body, largestReply }: Call): Promise<HttpReply> {
    try {
      return await sendExternalHttp(this.#clock, {
        url: this.#url + path,
        method,
        headers,
        body,
        largestReply,
        proxyEnv: this.#proxyEnv,
        deadline: 15 * SECOND,
      });
    } catch (error) {
      if (!(error instanceof HttpError)) throw error;
      throw new Waiting('ControlServerUnavailable', `${error.message}; running proxies stay as they are`);
    }
  }

  read<T>(call: Call, reply: HttpReply, schema: z.ZodType<T>): T {
    this.confirm(call, reply);
    const { data } = schema.safeParse(parseJson(reply.body.toString()));
    if (data) return data;
    throw new Stalled(
      'ControlServerRefused',
      `${this.#url} gave a strange reply when asked to ${call.purpose}; check spec.controlServer's type and url`,
    );
  }

  /** Gives undefined for a 404. */
  readIfFound<T>(call: Call, reply: HttpReply, schema: z.ZodType<T>): T | undefined {
    return reply.status === 404 ? undefined : this.read(call, reply, schema);
  }

  confirmGone(call: Call, reply: HttpReply): void {
    if (reply.status !== 404) this.confirm(call, reply);
  }

  confirm({ purpose, fix }: Call, reply: HttpReply): void {
    const { status } = reply;
    if (status >= 200 && status < 300) return;
    const refused = `${this.#url} refused to ${purpose} (HTTP ${status})`;
    if (status === 401 || status === 403) {
      const advice =
        'put credentials that are valid and may do so in the Secret of spec.controlServer.credentialsSecret';
      throw new Stalled('CredentialsRejected', `${refused}; ${advice}`);
    }
    if (status === 408 || status === 429 || (status >= 500 && status !== 501)) {
      // Headscale answers 500 to much that is the caller's fault.
      const advice = `running proxies stay as they are${status === 500 ? `; if it lasts, ${fix}` : ''}`;
      throw new Waiting('ControlServerUnavailable', `${refused}; ${advice}`, {
        requeueAfterMs: retryAfter(reply, this.#clock.now()),
      });
    }
    const redirected = 'credentials never follow a redirect, so spec.controlServer.url must be the final address';
    const notFound = "check spec.controlServer's type and url";
    throw new Stalled(
      'ControlServerRefused',
      `${refused}; ${status < 400 ? redirected : status === 404 ? notFound : fix}`,
    );
  }
}
