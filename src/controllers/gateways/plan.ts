import { keyOf, nameFromKey } from '../../kube/objects.ts';
import { nameSome } from '../../kube/wording.ts';
import { award, type Awarded } from './award.ts';
import type { Authority, KeyPair } from './certificates.ts';
import { type Claim, complainer } from './claims.ts';
import { isNamedBy } from './hosts.ts';
import type { Reading } from './last-good.ts';
import { withOwnNames } from './own-names.ts';
import type { Owner, Owners } from './owners.ts';
import { planAuthorities } from './plan-authorities.ts';
import type { CertificateProblem, Interested } from './problems.ts';
import type { Desired, WantedCertificate } from './proxy.ts';
import type { Demand } from './references.ts';
import { idOf } from './referrers.ts';

export interface Plan {
  desired: Desired;
  owners: Owners;
  problems: CertificateProblem[];
  interested: Interested;
}

/** Each map is by the Secret's `namespace/name`. */
export interface Contents {
  pairs: ReadonlyMap<string, Reading<KeyPair>>;
  authorities: ReadonlyMap<string, Reading<Authority>>;
  /** What this process last had the proxies serve, unless it has expired. */
  serving: ReadonlyMap<string, KeyPair>;
}

/** Decides what a target's proxies should hold. */
export function planOf(demand: Demand, contents: Contents): Plan {
  const pairOf: PairOf = (secret) => contents.pairs.get(secret)?.good;
  const problems = [...demand.problems];
  const awarded = award(withOwnNames(demand.claims, demand.owners, pairOf, problems), {
    ...demand,
    fingerprintOf: (secret) => pairOf(keyOf(secret))?.fingerprint,
  });
  problems.push(...awarded.problems);

  const owners = ownersOf(awarded, demand, pairOf, contents.serving);
  const interested: Interested = new Map();
  for (const claim of awarded.claims) {
    const secret = claim.secret && keyOf(claim.secret);
    const unnamed = secret ? claim.hosts.filter((host) => losesName(host, owners, pairOf(secret))) : [];
    for (const used of claim.hosts.flatMap((host) => owners.get(host)?.secret ?? secret ?? []))
      interested.set(used, (interested.get(used) ?? new Set()).add(claim.referrer));
    if (secret) complainOfSecret(claim, secret, contents.pairs.get(secret), unnamed, problems);
  }

  const desired = {
    certificates: certificatesFor(owners, contents),
    authorities: planAuthorities(contents.authorities, problems, interested),
  };
  return { desired, owners, problems, interested };
}

type PairOf = (secret: string) => KeyPair | undefined;

/** Whether the host's certificate is valid for it, and this one is not. */
function losesName(host: string, owners: Owners, pair: KeyPair | undefined): boolean {
  const owner = owners.get(host);
  return pair !== undefined && !!owner?.secret && !owner.notInCertificate && !isNamedBy(pair.names, host);
}

/** A renewal that is held back for one host is of no use to another, so the choice is made again without it. */
function ownersOf({ claims, holders }: Awarded, demand: Demand, pairOf: PairOf, serving: Contents['serving']): Owners {
  const secretsInUse = new Set([...demand.owners.values()].map(({ secret }) => secret));
  const heldBack = new Set<string>();
  const usablePairOf: PairOf = (secret) => (heldBack.has(secret) ? undefined : pairOf(secret)) ?? serving.get(secret);
  for (;;) {
    const owners = new Map<string, Owner>();
    for (const claim of claims) {
      const { referrer, entry, className, ownNamesWithin } = claim;
      const owner = { ...idOf(referrer), className, fromCertificate: ownNamesWithin ? true : undefined };
      for (const host of claim.hosts.filter((each) => holders.get(each)?.entry === entry))
        owners.set(host, { ...owner, ...chooseSecret(host, claim, usablePairOf, demand, secretsInUse) });
    }
    const countBefore = heldBack.size;
    for (const [host, { secret }] of owners)
      if (secret && losesName(host, owners, pairOf(secret))) heldBack.add(secret);
    if (heldBack.size === countBefore) return owners;
  }
}

/** A host gets its claim's Secret, unless that would leave it worse off than with the Secret that it has. */
function chooseSecret(
  host: string,
  claim: Claim,
  pairOf: PairOf,
  { owners, mayUse }: Demand,
  secretsInUse: ReadonlySet<string | undefined>,
): Pick<Owner, 'secret' | 'notInCertificate'> {
  const secret = claim.secret && keyOf(claim.secret);
  const pair = secret ? pairOf(secret) : undefined;
  if (pair && isNamedBy(pair.names, host)) return { secret };

  const had = owners.get(host);
  if (had?.secret && had.namespace === claim.referrer.metadata.namespace && mayUse(claim.referrer, had.secret)) {
    if (!had.notInCertificate || isNamedBy(pairOf(had.secret)?.names ?? [], host)) return { secret: had.secret };
    if (!pair) return { secret: had.secret, notInCertificate: true };
  }
  return secret && (pair || secretsInUse.has(secret)) ? { secret, notInCertificate: true } : {};
}

function complainOfSecret(
  { referrer, entry, ownNamesWithin }: Claim,
  secret: string,
  reading: Reading<KeyPair> | undefined,
  unnamed: readonly string[],
  problems: CertificateProblem[],
): void {
  const complain = complainer(problems, referrer, entry.field);
  if (!reading)
    complain('SecretMissing', `Secret ${secret} does not exist; until it does, a host that has a certificate keeps it`);
  if (reading?.problem)
    complain(
      'InvalidCertificate',
      `Secret ${secret}: ${reading.problem}; until that is fixed, a proxy that has its last good certificate keeps it`,
    );
  if (unnamed.length > 0)
    complain(
      'HostNotInCertificate',
      `the certificate in Secret ${secret} is not valid for ${nameSome(unnamed)}, so the one before it keeps serving; issue it for these hosts, or ${ownNamesWithin ? 'list the new hosts here' : 'remove them here'}`,
    );
}

function certificatesFor(owners: Owners, { pairs, serving }: Contents): WantedCertificate[] {
  const hostsBySecret = new Map<string, string[]>();
  for (const [host, { secret }] of owners)
    if (secret)
      hostsBySecret
        .set(secret, hostsBySecret.get(secret) ?? [])
        .get(secret)
        ?.push(host);

  return [...hostsBySecret].map(([secret, hosts]) => {
    const newest = pairs.get(secret)?.good;
    hosts.sort();
    return hosts.some((host) => losesName(host, owners, newest))
      ? { secret, hosts, pair: serving.get(secret), lastResort: newest }
      : { secret, hosts, pair: newest ?? serving.get(secret) };
  });
}

/**
 * The plan with no change to what the Secrets of paused namespaces serve. So a proxy that restarts during a pause can
 * be filled with what it had.
 */
export function whilePaused(
  plan: Plan,
  before: Owners,
  contents: Contents,
  isPaused: (namespace: string | undefined) => boolean,
): Plan {
  const isHeld = (secret: string | undefined): boolean =>
    secret !== undefined && isPaused(nameFromKey(secret).namespace);
  const owners = new Map<string, Owner>();
  for (const host of new Set([...plan.owners.keys(), ...before.keys()])) {
    const [had, next] = [before.get(host), plan.owners.get(host)];
    if (had?.secret && (isHeld(had.secret) || isHeld(next?.secret))) owners.set(host, had);
    else if (next)
      owners.set(host, isHeld(next.secret) ? { ...next, secret: undefined, notInCertificate: undefined } : next);
  }
  const certificates = certificatesFor(owners, contents).map((wanted) =>
    isHeld(wanted.secret) ? { ...wanted, pair: contents.serving.get(wanted.secret) ?? wanted.pair } : wanted,
  );
  return { ...plan, owners, desired: { ...plan.desired, certificates } };
}
