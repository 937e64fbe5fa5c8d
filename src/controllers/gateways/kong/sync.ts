import { X509Certificate } from 'node:crypto';
import * as z from 'zod';
import { nameSome } from '../../../kube/wording.ts';
import { changeOf, type Changes } from '../changes.ts';
import { type Desired, type Holding, hostsFor, type SyncProxy, type WantedCertificate } from '../proxy.ts';
import type { AdminApi } from './admin-api.ts';
import { syncAuthorities } from './authorities.ts';
import { type Entity, entitySchema, idFor, samePem, secretOf, tagsFor, targetTag } from './ownership.ts';

const sniSchema = z.object({ name: z.string(), certificate: z.object({ id: z.string() }) });

export function kongSync(api: AdminApi, target: string): SyncProxy {
  return async (desired, changes) => {
    await api.requireDatabase();
    const authority = desired.authorities && (await syncAuthorities(api, target, desired.authorities, changes));
    const held = await api.list('/certificates', entitySchema, targetTag(target));
    const snis = await api.list('/snis', sniSchema);
    const sync = new CertificateSync(api, target, changes, held, snis);
    const { expiries, firstHost } = await sync.run(desired);
    // A restart of Kong loses nothing, but its database can be emptied. One entity tells, and carries no key.
    const witness = firstHost ? sniPath(firstHost) : authority ? `/ca_certificates/${authority}` : '/status';
    return { expiries, isIntact: async () => (await api.get(witness, z.object({}))) !== undefined };
  };
}

function sniPath(host: string): string {
  return `/snis/${encodeURIComponent(host)}`;
}

/** Writes certificates, then moves names between them, then removes, so that no host is ever without one. */
class CertificateSync {
  readonly #api: AdminApi;
  readonly #target: string;
  readonly #changes: Changes;
  /** Our certificates in Kong as the sync began, by id. */
  readonly #held = new Map<string, Entity & { secret: string; hosts: string[] }>();
  /** The id of the certificate that has each name, whoever owns it. */
  readonly #owners = new Map<string, string>();

  constructor(
    api: AdminApi,
    target: string,
    changes: Changes,
    held: readonly Entity[],
    snis: readonly z.infer<typeof sniSchema>[],
  ) {
    this.#api = api;
    this.#target = target;
    this.#changes = changes;
    for (const entity of held) {
      const secret = secretOf(target, entity);
      if (secret) this.#held.set(entity.id, { ...entity, secret, hosts: [] });
    }
    for (const { name, certificate } of snis) {
      this.#owners.set(name, certificate.id);
      this.#held.get(certificate.id)?.hosts.push(name);
    }
  }

  async run(desired: Desired): Promise<{ expiries: Holding['expiries']; firstHost: string | undefined }> {
    const expiries: Holding['expiries'] = new Map();
    const served = new Map<string, { secret: string; hosts: string[] }>();
    for (const wanted of desired.certificates) {
      const { secret } = wanted;
      const id = idFor(this.#target, secret);
      const hosts = this.#withoutForeign(secret, hostsFor(wanted, this.#held.get(id)?.hosts ?? [], desired));
      const expiry = hosts.length > 0 ? await this.#provide(wanted, id, hosts) : undefined;
      if (expiry === undefined) continue;
      expiries.set(secret, expiry);
      served.set(id, { secret, hosts });
    }

    let firstHost: string | undefined;
    for (const [id, { secret, hosts }] of served) {
      for (const host of hosts) if (await this.#point(host, id, secret)) firstHost ??= host;
    }
    await this.#removeTheRest(served);
    return { expiries, firstHost };
  }

  #withoutForeign(secret: string, hosts: readonly string[]): string[] {
    const isForeign = (host: string): boolean => {
      const owner = this.#owners.get(host);
      return owner !== undefined && !this.#held.has(owner);
    };
    const taken = hosts.filter(isForeign);
    if (taken.length > 0)
      this.#changes.refuse(
        secret,
        `a certificate in Kong that is not this target's serves ${nameSome(taken)}; remove the SNI there`,
      );
    return hosts.filter((host) => !isForeign(host));
  }

  /** Writes the wanted certificate, or failing that leaves the one that is there. Gives the expiry of the one held. */
  async #provide(
    { secret, pair }: WantedCertificate,
    id: string,
    hosts: readonly string[],
  ): Promise<number | undefined> {
    const held = this.#held.get(id);
    if (pair && held && samePem(held.cert, pair.pem)) return pair.expiresAt;
    if (pair) {
      // A PUT deletes every name that it leaves out, and fails on one that another certificate has.
      const snis = [...(held?.hosts ?? []), ...hosts.filter((host) => !this.#owners.has(host))];
      const entity = { cert: pair.pem, key: pair.keyPem, snis, tags: tagsFor(this.#target, secret) };
      const change = changeOf(secret, `load Secret ${secret} for ${nameSome(hosts)}`);
      if (await this.#changes.attempt(change, () => this.#api.write('PUT', `/certificates/${id}`, entity))) {
        for (const host of snis) this.#owners.set(host, id);
        return pair.expiresAt;
      }
    }
    return held && Date.parse(new X509Certificate(held.cert).validTo);
  }

  /** Gives whether the host then has this certificate. */
  async #point(host: string, id: string, secret: string): Promise<boolean> {
    if (this.#owners.get(host) === id) return true;
    const entity = { certificate: { id }, tags: tagsFor(this.#target, secret) };
    const change = changeOf(secret, `serve ${host} with Secret ${secret}`);
    const pointed = await this.#changes.attempt(change, () => this.#api.write('PUT', sniPath(host), entity));
    if (pointed) this.#owners.set(host, id);
    return pointed;
  }

  async #removeTheRest(served: ReadonlyMap<string, { hosts: string[] }>): Promise<void> {
    for (const [id, { secret, hosts }] of this.#held) {
      const remove = (what: string, path: string): Promise<boolean> =>
        this.#changes.attempt(changeOf(secret, `remove ${what} Secret ${secret}`), () =>
          this.#api.write('DELETE', path),
        );
      const staying = served.get(id)?.hosts;
      if (!staying) await remove('the certificate of', `/certificates/${id}`);
      else
        for (const host of hosts)
          if (this.#owners.get(host) === id && !staying.includes(host)) await remove(`${host} from`, sniPath(host));
    }
  }
}
