import type { View } from '../../engine/view.ts';
import { nameFromKey } from '../../kube/objects.ts';
import type { SourceReader } from '../../sources/sources.ts';
import {
  type Authority,
  AUTHORITY_KEYS,
  type KeyPair,
  PAIR_KEYS,
  parseAuthority,
  parseKeyPair,
  untimely,
} from './certificates.ts';
import { LastGood } from './last-good.ts';
import { referrerKey, storeOwners } from './owners.ts';
import { type Contents, type Plan, planOf, whilePaused } from './plan.ts';
import type { Desired } from './proxy.ts';
import { demandOf, secretsOf, type TargetState } from './references.ts';
import { idOf } from './referrers.ts';
import type { OwnerStatus } from './schema.ts';

export interface LoadedPlan extends Plan {
  /** A keyed digest of `desired`. */
  fingerprint: string;
  /** The owners as the status holds them. */
  storedOwners: OwnerStatus[];
  /** The pause that keeps a change out of `desired`, if one does. */
  pausedBy: string | undefined;
  /** When the plan changes by itself. */
  changesAt: number;
  /** Why Secrets could not be fetched. Each stands as it was last read. */
  failures: unknown[];
}

const TOO_MANY_HOSTS =
  "this namespace's hosts do not fit in the target's status, so they are served but not kept through a slip or against an older claim; list fewer, or spread them over more targets";

/** Says why deliveries from this namespace must wait, if they must. */
type PauseOn = (namespace: string | undefined) => string | undefined;

/** Reads the Secrets that one target needs, and plans with the last good content of each. */
export class PlanLoader {
  readonly #pairs: LastGood<KeyPair>;
  readonly #authorities: LastGood<Authority>;
  #ordered: Desired | undefined;

  constructor(quietPeriod: number) {
    this.#pairs = new LastGood({ keys: PAIR_KEYS, parse: parseKeyPair, quietPeriod });
    this.#authorities = new LastGood({ keys: AUTHORITY_KEYS, parse: parseAuthority, quietPeriod });
  }

  async plan(
    target: TargetState,
    sources: SourceReader,
    view: View,
    now: number,
    pauseOn: PauseOn = () => undefined,
  ): Promise<LoadedPlan> {
    const demand = demandOf(target, view);
    const pairs = await this.#pairs.read(sources, view, secretsOf(demand), now);
    const authorities = await this.#authorities.read(sources, view, demand.authorities, now);
    const serving = new Map<string, KeyPair>();
    for (const { secret, pair } of this.#ordered?.certificates ?? [])
      if (pair && !untimely(pair, now)) serving.set(secret, pair);
    const contents: Contents = { pairs: pairs.bySecret, authorities: authorities.bySecret, serving };

    const unpaused = planOf(demand, contents);
    const plan = whilePaused(unpaused, demand.owners, contents, (namespace) => pauseOn(namespace) !== undefined);
    const pauseOnAuthorities = [undefined, ...(target.spec.caNamespaces ?? [])].map(pauseOn).find(Boolean);
    if (pauseOnAuthorities) plan.desired.authorities = this.#ordered?.authorities ?? plan.desired.authorities;

    const { stored, leftOut } = storeOwners(plan.owners);
    const unrecorded = new Set(leftOut.map(referrerKey));
    for (const referrer of new Set(demand.claims.map((claim) => claim.referrer))) {
      if (unrecorded.has(referrerKey(idOf(referrer))))
        plan.problems.push({ subject: referrer, reason: 'TooManyHosts', message: TOO_MANY_HOSTS });
    }

    const outline = outlineOf(plan.desired);
    const pausedBy =
      outline === outlineOf(unpaused.desired)
        ? undefined
        : ([...unpaused.desired.certificates, ...plan.desired.certificates]
            .map(({ secret }) => pauseOn(nameFromKey(secret).namespace))
            .find(Boolean) ?? pauseOnAuthorities);
    return {
      ...plan,
      fingerprint: sources.key.digest('certificates', outline),
      storedOwners: stored,
      pausedBy,
      changesAt: [...serving.values()].reduce(
        (soonest, { expiresAt }) => Math.min(soonest, expiresAt),
        Math.min(pairs.changesAt, authorities.changesAt),
      ),
      failures: [...pairs.failures, ...authorities.failures],
    };
  }

  /** Notes what the proxies were told to hold, which later plans fall back on. */
  ordered(desired: Desired): void {
    this.#ordered = desired;
  }
}

/** All that tells one desired state from another, without the PEM text. */
function outlineOf({ certificates, authorities }: Desired): string {
  return JSON.stringify([
    certificates.map(({ secret, pair, hosts, lastResort }) => [secret, pair?.digest, hosts, lastResort?.digest]),
    authorities?.good.map(({ secret, authority }) => [secret, authority.digest, authority.id]),
    authorities?.broken,
  ]);
}
