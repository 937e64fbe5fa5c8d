import { keyOf } from '../../kube/objects.ts';
import type { KeyPair } from './certificates.ts';
import { type Claim, complainer, permitted } from './claims.ts';
import { allows, isNamedBy } from './hosts.ts';
import { type Owner, type Owners, referrerKey } from './owners.ts';
import type { CertificateProblem } from './problems.ts';
import { idOf } from './referrers.ts';

type Owned = readonly [host: string, owner: Owner];

/**
 * Gives hosts to the claims that list none: the names in their certificates. While a certificate cannot be read, or
 * its renewal has none of its names, the claim keeps the hosts that it had.
 */
export function withOwnNames(
  claims: readonly Claim[],
  owners: Owners,
  pairOf: (secret: string) => KeyPair | undefined,
  problems: CertificateProblem[],
): Claim[] {
  const listed = new Set(
    claims.flatMap(({ referrer, hosts }) => hosts.map((host) => `${referrer.metadata.namespace} ${host}`)),
  );
  const index = new Map<string, Owned[]>();
  for (const owned of owners) {
    const [host, owner] = owned;
    if (!owner.fromCertificate && listed.has(`${owner.namespace} ${host}`)) continue;
    for (const key of [referrerKey(owner), `${owner.namespace} ${owner.secret}`])
      index
        .set(key, index.get(key) ?? [])
        .get(key)
        ?.push(owned);
  }

  return claims.map((claim) => {
    const { referrer, entry, ownNamesWithin } = claim;
    if (!ownNamesWithin) return claim;
    const pair = claim.secret && pairOf(keyOf(claim.secret));
    const hadWithSecret = (entry.secret && index.get(`${referrer.metadata.namespace} ${keyOf(entry.secret)}`)) ?? [];
    const keeping = (owned: readonly Owned[]): Claim => {
      const kept = owned.map(([host]) => host).filter((host) => allows(ownNamesWithin, host));
      return { ...claim, hosts: [...new Set([...claim.hosts, ...kept])].sort() };
    };

    if (!pair) {
      const stillNamed = referrer.entries.map(({ secret }) => secret && keyOf(secret));
      const hadWithEarlierSecret = (index.get(referrerKey(idOf(referrer))) ?? []).filter(
        ([, { secret, fromCertificate }]) => fromCertificate && !stillNamed.includes(secret),
      );
      return keeping([...hadWithSecret, ...hadWithEarlierSecret]);
    }
    const names = hadWithSecret.filter(([, owner]) => owner.fromCertificate && !owner.notInCertificate);
    if (names.length > 0 && !names.some(([host]) => isNamedBy(pair.names, host))) return keeping(names);

    const complain = complainer(problems, referrer, entry.field);
    if (claim.hosts.length + pair.names.length === 0)
      complain('InvalidHost', 'neither it nor its certificate names a host; list the hosts here');
    return { ...claim, hosts: [...claim.hosts, ...permitted(pair.names, ownNamesWithin, complain)].sort() };
  });
}
