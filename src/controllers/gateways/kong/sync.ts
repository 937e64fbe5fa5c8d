import { X509Certificate } from 'node:crypto';
import * as z from 'zod';
import type { Clock } from '../../../kube/clock.ts';
import { nameSome } from '../../../kube/wording.ts';
import { dnsNamesIn } from '../certificates.ts';
import { changeOf, type Changes } from '../changes.ts';
import {
  type Desired,
  type Holding,
  mayStandIn,
  type Proxy,
  type ServedHost,
  type WantedCertificate,
} from '../proxy.ts';
import type { AdminApi } from './admin-api.ts';
import { syncAuthorities } from './authorities.ts';
import { type Entity, entitySchema, idFor, samePem, secretOf, tagsFor, targetTag } from './ownership.ts';

const sniSchema = z.object({ name: z.string(), certificate: z.object({ id: z.string() }) });

export function kongAt(api: AdminApi, target: string, clock: Clock): Proxy {
  const takeInventory = async (): Promise<Inventory> =>
    inventoryOf(
      target,
      await api.list('/certificates', entitySchema, targetTag(target)),
      await api.list('/snis', sniSchema),
    );
  return {
    async served() {
      await api.requireDatabase();
      const { held } = await takeInventory();
      return [...held.values()].flatMap(({ secret, hosts, cert }): ServedHost[] => {
        const names = dnsNamesIn(new X509Certificate(cert).subjectAltName);
        return hosts.map((host) => ({ host, secret, names }));
      });
    },
    async sync(desired, changes) {
      await api.requireDatabase();
      const authority = desired.authorities && (await syncAuthorities(api, target, desired.authorities, changes));
      const sync = new CertificateSync(api, target, changes, await takeInventory(), clock.now());
      const { expiries, firstHost } = await sync.run(desired);
      // A restart of Kong loses nothing, but its database can be emptied. One entity tells, and carries no key.
      const witness = firstHost ? sniPath(firstHost) : authority ? `/ca_certificates/${authority}` : '/status';
      return { expiries, isIntact: async () => (await api.get(witness, z.object({}))) !== undefined };
    },
  };
}

interface Inventory {
  /** Our certificates in Kong, by id. */
  held: Map<string, Entity & { secret: string; hosts: string[] }>;
  /** The id of the certificate that has each name, whoever owns it. */
  owners: Map<string, string>;
}

function inventoryOf(
  target: string,
  entities: readonly Entity[],
  snis: readonly z.infer<typeof sniSchema>[],
): Inventory {
  const inventory: Inventory = { held: new Map(), owners: new Map() };
  for (const entity of entities) {
    const secret = secretOf(target, entity);
    if (secret) inventory.held.set(entity.id, { ...entity, secret, hosts: [] });
  }
  for (const { name, certificate } of snis) {
    inventory.owners.set(name, certificate.id);
    inventory.held.get(certificate.id)?.hosts.push(name);
  }
  return inventory;
}

function sniPath(host: string): string {
  return `/snis/${encodeURIComponent(host)}`;
}

/** Writes certificates, then moves names between them, then removes, so that no host is ever without one. */
class CertificateSync {
  readonly #api: AdminApi;
  readonly #target: string;
  readonly #changes: Changes;
  /** As the sync began. */
  readonly #held: Inventory['held'];
  readonly #owners: Inventory['owners'];
  readonly #now: number;

  constructor(api: AdminApi, target: string, changes: Changes, { held, owners }: Inventory, now: number) {
    this.#api = api;
    this.#target = target;
    this.#changes = changes;
    this.#held = held;
    this.#owners = owners;
    this.#now = now;
  }

  async run(desired: Desired): Promise<{ expiries: Holding['expiries']; firstHost: string | undefined }> {
    const expiries: Holding['expiries'] = new Map();
    const served = new Map<string, { secret: string; hosts: string[] }>();
    for (const wanted of desired.certificates) {
      const { secret } = wanted;
      const id = idFor(this.#target, secret);
      const hosts = this.#withoutForeign(secret, wanted.hosts);
      const expiry = hosts.length > 0 ? await this.#provide(wanted, id, hosts) : undefined;
      if (expiry === undefined) continue;
      expiries.set(secret, expiry);
      served.set(id, { secret, hosts });
    }

    let firstHost: string | undefined;
    for (const [id, { secret, hosts }] of served) {
      for (const host of hosts) if (await this.#point(host, id, secret)) firstHost ??= host;
    }
    await this.#removeTheRest(desired, new Set(served.keys()));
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
  async #provide(wanted: WantedCertificate, id: string, hosts: readonly string[]): Promise<number | undefined> {
    const { secret } = wanted;
    const held = this.#held.get(id);
    const heldExpiry = (): number | undefined => held && Date.parse(new X509Certificate(held.cert).validTo);
    const pair = wanted.pair ?? ((heldExpiry() ?? 0) > this.#now ? undefined : wanted.lastResort);
    if (pair && held && samePem(held.cert, pair.pem)) return pair.expiresAt;
    if (pair) {
      // A PUT deletes every name that it leaves out, and fails on one that another certificate has.
      const snis = [...(held?.hosts ?? []), ...hosts.filter((host) => !this.#owners.has(host))];
      const entity = { cert: pair.pem, key: pair.keyPem, snis, tags: tagsFor(this.#target, secret) };
      const change = changeOf(secret, `load Secret ${secret} for ${nameSome(hosts)}`, {
        refills: !held && snis.length > 0,
      });
      if (await this.#changes.attempt(change, () => this.#api.write('PUT', `/certificates/${id}`, entity))) {
        for (const host of snis) this.#owners.set(host, id);
        return pair.expiresAt;
      }
    }
    return heldExpiry();
  }

  /** Gives whether the host then has this certificate. */
  async #point(host: string, id: string, secret: string): Promise<boolean> {
    if (this.#owners.get(host) === id) return true;
    const entity = { certificate: { id }, tags: tagsFor(this.#target, secret) };
    const change = changeOf(secret, `serve ${host} with Secret ${secret}`, { refills: !this.#owners.has(host) });
    const pointed = await this.#changes.attempt(change, () => this.#api.write('PUT', sniPath(host), entity));
    if (pointed) this.#owners.set(host, id);
    return pointed;
  }

  async #removeTheRest({ certificates }: Desired, provided: ReadonlySet<string>): Promise<void> {
    const wantedFor = new Map(certificates.flatMap((wanted) => wanted.hosts.map((host) => [host, wanted])));
    const named = new Map<string, string[]>();
    for (const [host, id] of this.#owners)
      named
        .set(id, named.get(id) ?? [])
        .get(id)
        ?.push(host);
    for (const [id, { secret }] of this.#held) {
      const remove = (what: string, path: string): Promise<boolean> =>
        this.#changes.attempt(changeOf(secret, `remove ${what} Secret ${secret}`), () =>
          this.#api.write('DELETE', path),
        );
      const hosts = named.get(id) ?? [];
      const leaving = hosts.filter((host) => {
        const wanted = wantedFor.get(host);
        return !wanted || (wanted.secret !== secret && !mayStandIn(secret, wanted));
      });
      if (!provided.has(id) && leaving.length === hosts.length)
        await remove('the certificate of', `/certificates/${id}`);
      else for (const host of leaving) await remove(`${host} from`, sniPath(host));
    }
  }
}
