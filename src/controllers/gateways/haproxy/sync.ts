import type { KeyedMutex } from '../../../engine/keyed-mutex.ts';
import type { Clock } from '../../../kube/clock.ts';
import { nameSome } from '../../../kube/wording.ts';
import type { KeyPair } from '../certificates.ts';
import { changeOf, type Changes } from '../changes.ts';
import { parseHost } from '../hosts.ts';
import {
  type Desired,
  EndpointError,
  type Holding,
  mayStandIn,
  type Proxy,
  type ServedHost,
  type WantedCertificate,
} from '../proxy.ts';
import { type CaFile, syncCaFile } from './authorities.ts';
import { entryName, parseEntryName } from './names.ts';
import type { Binding } from './replies.ts';
import type { RequestLimit } from './request-limit.ts';
import { bytesToLoad, RuntimeApi } from './runtime-api.ts';
import type { SendCommand } from './socket.ts';

export interface HaproxyOptions {
  /** Called for each sync and each poll, since a host name may have moved. */
  dial: () => SendCommand;
  limit: RequestLimit;
  target: string;
  crtList: string;
  caFile: CaFile | undefined;
  /** Shared by all targets: a process has one transaction, by whatever address it is reached. */
  turns: KeyedMutex;
  clock: Clock;
}

/** So that a line of the longest names fits HAProxy's default buffer. */
const HOSTS_PER_LINE = 50;

export function haproxyAt(options: HaproxyOptions): Proxy {
  return { served: () => readServed(options), sync: (desired, changes) => sync(options, desired, changes) };
}

async function readServed({ dial, target, crtList }: HaproxyOptions): Promise<ServedHost[]> {
  const api = new RuntimeApi(dial());
  await api.process();
  const served: ServedHost[] = [];
  for (const { store, hosts } of await api.bindings(crtList)) {
    const secret = parseEntryName(target, store)?.secret;
    if (!secret) continue;
    const names = await api.names(store);
    served.push(...hosts.map((host) => ({ host, secret, names })));
  }
  return served;
}

async function sync(options: HaproxyOptions, desired: Desired, changes: Changes): Promise<Holding> {
  const api = new RuntimeApi(options.dial());
  const running = await api.process();
  const expiries = await options.turns.take(running, async () => {
    const { target, caFile, limit } = options;
    if (caFile && desired.authorities) await syncCaFile({ api, limit }, target, caFile, desired.authorities, changes);
    return new CertificateSync(api, options, desired, changes).run();
  });
  const isIntact = async (): Promise<boolean> => (await new RuntimeApi(options.dial()).process()) === running;
  // A new process refuses to go on with what the old one began, which is no fault of any certificate.
  if (changes.refused.length > 0 && !(await isIntact()))
    throw new EndpointError('Unreachable', 'HAProxy was replaced during a push');
  return { expiries, isIntact };
}

/**
 * A store's name says whose it is and what it holds. So two listings tell all, and a store that serves a host is
 * never written to again: a renewal is loaded beside it, checked and bound, and only then is the old one removed.
 */
class CertificateSync {
  readonly #api: RuntimeApi;
  readonly #limit: RequestLimit;
  readonly #list: string;
  readonly #target: string;
  readonly #desired: Desired;
  readonly #changes: Changes;
  readonly #clock: Clock;
  /** The line of ours that served each host as the sync began. */
  readonly #servedBy = new Map<string, Binding>();
  /** The lines that are to stay, as `lineOf` spells them. */
  readonly #staying = new Set<string>();
  #added = false;

  constructor(api: RuntimeApi, { target, crtList, limit, clock }: HaproxyOptions, desired: Desired, changes: Changes) {
    this.#api = api;
    this.#clock = clock;
    this.#limit = limit;
    this.#list = crtList;
    this.#target = target;
    this.#desired = desired;
    this.#changes = changes;
  }

  async run(): Promise<Holding['expiries']> {
    let bindings = await this.#api.bindings(this.#list);
    let stores = await this.#api.stores();
    const bySecret = new Map<string, Binding[]>();
    for (const binding of bindings) {
      const secret = this.#secretOf(binding.store);
      if (!secret) continue;
      bySecret.set(secret, [...(bySecret.get(secret) ?? []), binding]);
      for (const host of binding.hosts) if (!this.#servedBy.has(host)) this.#servedBy.set(host, binding);
    }

    const expiries: Holding['expiries'] = new Map();
    for (const wanted of this.#desired.certificates) {
      const bound = bySecret.get(wanted.secret) ?? [];
      const expiry = await this.#provide(wanted, await this.#pairFor(wanted, bound), bound);
      if (expiry === undefined) await this.#keepStandIns(wanted, bySecret);
      else expiries.set(wanted.secret, expiry);
    }
    if (this.#added) [bindings, stores] = [await this.#api.bindings(this.#list), await this.#api.stores()];
    await this.#removeTheRest(bindings, stores);
    this.#reportShadows(bindings);
    return expiries;
  }

  async #pairFor({ pair, lastResort }: WantedCertificate, bound: readonly Binding[]): Promise<KeyPair | undefined> {
    if (pair || !lastResort) return pair;
    const last = bound.at(-1)?.store;
    const expiry = last === undefined ? 0 : ((await this.#api.expiry(last)) ?? Infinity);
    return expiry > this.#clock.now() ? undefined : lastResort;
  }

  /** Serves this certificate, or failing that the one that is there. Gives the expiry of the one served. */
  async #provide(
    { secret, hosts }: WantedCertificate,
    pair: KeyPair | undefined,
    bound: readonly Binding[],
  ): Promise<number | undefined> {
    const store = pair && entryName(this.#target, secret, pair.digest);
    if (store) {
      const load = (): Promise<void> => {
        this.#added = true;
        return this.#api.load(store, pair);
      };
      // This is said also of one that is loaded, since it would be lost at HAProxy's next restart.
      const tooLarge = this.#limit.whyTooLarge(bytesToLoad(store, pair));
      if (tooLarge) this.#changes.refuse(secret, `Secret ${secret} cannot be sent: ${tooLarge}`);
      const refills = bound.length === 0 && this.#lacksAny(hosts);
      const loaded =
        bound.some((binding) => binding.store === store) ||
        (!tooLarge && (await this.#changes.attempt(changeOf(secret, `load Secret ${secret}`, { refills }), load)));
      if (loaded && (await this.#bind(secret, store, hosts, bound))) return pair.expiresAt;
    }

    const last = bound.at(-1)?.store;
    if (!last) return undefined;
    if (last === store || !(await this.#bind(secret, last, hosts, bound)))
      for (const binding of bound) this.#staying.add(lineOf(binding));
    return this.#api.expiry(last);
  }

  /** Keeps the other Secrets' certificates that serve these hosts, for these hosts alone. */
  async #keepStandIns(wanted: WantedCertificate, bySecret: ReadonlyMap<string, Binding[]>): Promise<void> {
    for (const binding of new Set(wanted.hosts.flatMap((host) => this.#servedBy.get(host) ?? []))) {
      const secret = this.#secretOf(binding.store);
      if (!secret || !mayStandIn(secret, wanted)) continue;
      const hosts = wanted.hosts.filter((host) => this.#servedBy.get(host) === binding);
      if (!(await this.#bind(secret, binding.store, hosts, bySecret.get(secret) ?? [])))
        this.#staying.add(lineOf(binding));
    }
  }

  #lacksAny(hosts: readonly string[]): boolean {
    return hosts.some((host) => !this.#servedBy.has(host));
  }

  async #bind(secret: string, store: string, allHosts: readonly string[], bound: readonly Binding[]): Promise<boolean> {
    const lines: string[] = [];
    for (let from = 0; from < allHosts.length; from += HOSTS_PER_LINE) {
      const hosts = allHosts.slice(from, from + HOSTS_PER_LINE);
      const line = lineOf({ store, hosts });
      lines.push(line);
      if (bound.some((binding) => lineOf(binding) === line)) continue;
      this.#added = true;
      const change = changeOf(secret, `serve ${nameSome(hosts)} with Secret ${secret}`, {
        refills: this.#lacksAny(hosts),
      });
      if (!(await this.#changes.attempt(change, () => this.#api.bind(this.#list, store, hosts)))) return false;
    }
    for (const line of lines) this.#staying.add(line);
    return true;
  }

  async #removeTheRest(bindings: readonly Binding[], stores: readonly string[]): Promise<void> {
    const inUse = new Set<string>();
    for (const binding of bindings) {
      const secret = this.#secretOf(binding.store);
      const unbind = (secret: string): Promise<boolean> =>
        this.#changes.attempt(changeOf(secret, `drop an outdated crt-list line of Secret ${secret}`), () =>
          this.#api.unbind(this.#list, binding),
        );
      if (!secret || this.#staying.delete(lineOf(binding)) || !(await unbind(secret))) inUse.add(binding.store);
    }
    for (const store of stores.filter((name) => !inUse.has(name))) {
      const secret = this.#secretOf(store);
      if (secret)
        await this.#changes.attempt(changeOf(secret, `remove an unused certificate of Secret ${secret}`), () =>
          this.#api.remove(store),
        );
    }
  }

  /** HAProxy takes a second line for a host without a word, and serves the first. */
  #reportShadows(bindings: readonly Binding[]): void {
    const foreign = new Set<string | undefined>();
    for (const { store, hosts } of bindings) {
      const secret = this.#secretOf(store);
      if (!secret) for (const host of hosts) foreign.add(parseHost(host));
      const shadowed = hosts.filter((host) => foreign.has(host));
      if (secret && shadowed.length > 0)
        this.#changes.refuse(
          secret,
          `an earlier line of ${this.#list}, which is not this target's, serves ${nameSome(shadowed)}; remove that line`,
        );
    }
  }

  /** Gives undefined for a store that is not ours. */
  #secretOf(store: string): string | undefined {
    return parseEntryName(this.#target, store)?.secret;
  }
}

function lineOf({ store, hosts }: Pick<Binding, 'store' | 'hosts'>): string {
  return [store, ...hosts].join(' ');
}
