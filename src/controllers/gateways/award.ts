import { keyOf } from '../../kube/objects.ts';
import { nameSome } from '../../kube/wording.ts';
import { sameSource, type SourceId } from '../../sources/reference.ts';
import { ASK_FOR_HOSTS, type Claim, type Claims, complainer } from './claims.ts';
import { gateways } from './gateway-api.ts';
import { wildcardOver } from './hosts.ts';
import type { Owners } from './owners.ts';
import type { CertificateProblem } from './problems.ts';

export interface AwardRules {
  /** Who had each host until now. */
  owners: Owners;
  /** Whether the target has `allowedHosts`, which then alone say who may claim a name under a wildcard. */
  hasAllowedHosts: boolean;
  fingerprintOf?: (secret: SourceId) => string | undefined;
}

export interface Awarded extends Claims {
  /** The claim that has each host. */
  holders: Map<string, Claim>;
}

/**
 * A host stays with its namespace while that claims it. Otherwise, and within a namespace, it goes to the first of
 * these claims, whatever state its Secret is in. Returns the claims with the hosts that they keep.
 */
export function award(oldestFirst: readonly Claim[], rules: AwardRules): Awarded {
  const { owners, hasAllowedHosts, fingerprintOf = () => undefined } = rules;
  const loadable = oldestFirst.filter(({ secret }) => secret);
  const holders = new Map<string, Claim>();
  for (const claim of [...loadable, ...oldestFirst.filter(({ secret }) => !secret)]) {
    for (const host of claim.hosts)
      if (!holders.has(host) && owners.get(host)?.namespace === namespaceOf(claim)) holders.set(host, claim);
  }

  const problems: CertificateProblem[] = [];
  const claims = oldestFirst.map((claim) => {
    const { secret } = claim;
    if (!secret) return { ...claim, hosts: claim.hosts.filter((host) => holders.get(host) === claim) };
    const fingerprint = fingerprintOf(secret);
    const hosts: string[] = [];
    const lost = new Map<Claim, string[]>();
    const covered = new Map<Claim, string[]>();
    for (const host of claim.hosts) {
      // A proxy prefers an exact name, so a new one would take traffic from the wildcard.
      const wildcard = hasAllowedHosts ? undefined : holders.get(wildcardOver(host));
      if (!holders.has(host) && (!wildcard || namespaceOf(wildcard) === namespaceOf(claim))) holders.set(host, claim);
      const holder = holders.get(host) ?? wildcard ?? claim;
      const losses = holders.has(host) ? lost : covered;
      // Claims that share a Secret do not compete. Nor do those whose Secrets hold the same certificate.
      if (holder.secret && sameSource(holder.secret, secret)) hosts.push(host);
      else if (!fingerprint || !holder.secret || fingerprint !== fingerprintOf(holder.secret))
        losses
          .set(holder, losses.get(holder) ?? [])
          .get(holder)
          ?.push(host);
    }
    const complain = complainer(problems, claim.referrer, claim.entry.field);
    for (const [holder, taken] of lost) complain('HostConflict', describeConflict(claim, holder, taken));
    for (const [holder, taken] of covered)
      complain(
        'HostNotAllowed',
        `a wildcard of ${nameOf(holder)} covers ${nameSome(taken)}; ${ASK_FOR_HOSTS}, which must then list every namespace's hosts`,
      );
    return { ...claim, hosts };
  });
  return { claims, problems, holders };
}

function describeConflict(loser: Claim, holder: Claim, hosts: readonly string[]): string {
  const { resource, metadata } = holder.referrer;
  const { parent } = loser.referrer;
  const isParent = resource === gateways && parent !== undefined && keyOf(parent) === keyOf(metadata);
  if (!isParent && namespaceOf(holder) !== namespaceOf(loser))
    return `${nameOf(holder)} claims ${nameSome(hosts)}, and its namespace was first; drop this claim, or have that one dropped`;
  const rival =
    holder.referrer === loser.referrer ? holder.entry.field : `the ${isParent ? 'parent' : 'older'} ${nameOf(holder)}`;
  return `${rival} claims ${nameSome(hosts)} with another Secret, and wins; drop one of the claims`;
}

function namespaceOf({ referrer }: Claim): string {
  return referrer.metadata.namespace ?? '';
}

function nameOf({ referrer: { resource, metadata } }: Claim): string {
  return `${resource.kind} ${keyOf(metadata)}`;
}
