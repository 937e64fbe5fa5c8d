import type { View } from '../../engine/view.ts';
import { keyOf } from '../../kube/objects.ts';
import { nameSome } from '../../kube/wording.ts';
import type { SourceId } from '../../sources/reference.ts';
import { classNameFor } from './classes.ts';
import type { TlsEntry } from './gateway-api.ts';
import { allows, ANY_HOST, parseHost, patternsFor } from './hosts.ts';
import type { CertificateProblem } from './problems.ts';
import { ingresses, isAdmitted, mayUse, type Referrer } from './referrers.ts';
import type { TargetSpec } from './schema.ts';

/** A referrer's wish to have hosts served with a Secret. The Secret need not exist. */
export interface Claim {
  referrer: Referrer;
  entry: TlsEntry;
  /** Absent if the entry's Secret may not be loaded. The claim then only keeps the hosts that its namespace has. */
  secret: SourceId | undefined;
  /** The target's class that the referrer is served under. */
  className: string | undefined;
  /** Valid and allowed. */
  hosts: string[];
  /** Set if the referrer names no host, and so claims its certificate's own names, as far as these patterns allow. */
  ownNamesWithin: string[] | undefined;
}

export interface Claims {
  claims: Claim[];
  problems: CertificateProblem[];
}

type Complain = (reason: CertificateProblem['reason'], message: string) => void;

export function complainer(problems: CertificateProblem[], referrer: Referrer, field: string): Complain {
  return (reason, message) => problems.push({ subject: referrer, reason, message: `${field}: ${message}` });
}

export function claimsOf(referrers: readonly Referrer[], spec: TargetSpec, view: View): Claims {
  const problems: CertificateProblem[] = [];
  const claims = referrers.flatMap((referrer) => {
    const { metadata, parent, entries, unserved = [] } = referrer;
    const complainOf = (field: string): Complain => complainer(problems, referrer, field);
    if (parent && !isAdmitted(view, parent, metadata)) {
      const message = `the spec.allowedListeners of Gateway ${keyOf(parent)} do not admit namespace ${metadata.namespace}`;
      if (entries.length > 0) complainOf('spec.parentRef')('ListenerSetNotAllowed', message);
      return [];
    }
    for (const { field, why } of unserved) complainOf(field)('UnsupportedCertificateRef', why);
    return entries.flatMap((entry) => claimOf(referrer, entry, spec, view, complainOf(entry.field)) ?? []);
  });
  return { claims, problems };
}

function claimOf(
  referrer: Referrer,
  entry: TlsEntry,
  spec: TargetSpec,
  view: View,
  complain: Complain,
): Claim | undefined {
  const secret = loadableSecret(referrer, entry, view, complain);
  const claim = { referrer, entry, secret, className: classNameFor(spec, referrer.resource) };
  const patterns = patternsFor(spec, referrer.metadata.namespace ?? '');
  if (entry.hosts.length > 0) {
    const hosts = permitted(entry.hosts, patterns, complain);
    return hosts.length > 0 ? { ...claim, hosts, ownNamesWithin: undefined } : undefined;
  }
  if (patterns.length === 0) {
    complain('HostNotAllowed', `this namespace may claim no host; ${ASK_FOR_HOSTS}`);
    return undefined;
  }
  const catchesAll = spec.type === 'kong' && referrer.resource !== ingresses && allows(patterns, ANY_HOST);
  return { ...claim, hosts: catchesAll ? [ANY_HOST] : [], ownNamesWithin: patterns };
}

function loadableSecret(
  referrer: Referrer,
  { secret }: TlsEntry,
  view: View,
  complain: Complain,
): SourceId | undefined {
  if (secret && mayUse(view, referrer, secret)) return secret;
  if (secret)
    complain(
      'RefNotPermitted',
      `Secret ${keyOf(secret)} needs a ReferenceGrant in namespace ${secret.namespace} from the ${referrer.resource.kind}s of ${referrer.metadata.namespace}`,
    );
  else complain('InvalidCertificateRef', 'only a Secret can be loaded; leave out group and kind');
  return undefined;
}

export const ASK_FOR_HOSTS = "ask for an entry in the target's spec.allowedHosts";

/** An invalid name is never quoted: it may come from a Secret, and may be anything. */
export function permitted(names: readonly string[], patterns: readonly string[], complain: Complain): string[] {
  const parsed = names.map(parseHost);
  if (parsed.includes(undefined)) complain('InvalidHost', 'a host that is not a DNS name or *.DOMAIN is left out');
  const hosts = [...new Set(parsed.filter((host) => host !== undefined))];
  const denied = hosts.filter((host) => !allows(patterns, host));
  if (denied.length > 0)
    complain('HostNotAllowed', `this namespace may not claim ${nameSome(denied)}; ${ASK_FOR_HOSTS}`);
  return hosts.filter((host) => allows(patterns, host));
}
