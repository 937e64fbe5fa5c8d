import { ExplainedError } from '../../kube/errors.ts';
import type { Authority, KeyPair } from './certificates.ts';
import type { Changes } from './changes.ts';
import { allows } from './hosts.ts';

export interface WantedCertificate {
  /** `namespace/name` */
  secret: string;
  /** Absent if we have no good content: whatever the proxy holds for this Secret stays. */
  pair: KeyPair | undefined;
  /** Sorted. No two certificates share a host. */
  hosts: string[];
  /** For a certificate that is served under its own names, which are not known now: those within these patterns stay. */
  keepsWithin: string[];
}

export interface WantedAuthority {
  secret: string;
  authority: Authority;
}

export interface WantedAuthorities {
  good: WantedAuthority[];
  /** CA Secrets of which we have no good content: what the proxy holds for them stays, if it can. */
  broken: string[];
}

export interface Desired {
  certificates: WantedCertificate[];
  /** Absent while one of them cannot be fetched: the proxy's CAs stay as they are. */
  authorities: WantedAuthorities | undefined;
}

/** What a proxy holds after a sync. */
export interface Holding {
  /** When the certificate of each Secret expires. */
  expiries: Map<string, number>;
  /** One cheap request, which says whether the proxy still has what it was given. */
  isIntact(): Promise<boolean>;
}

/** Reads what one proxy holds, and makes our entries there equal to `desired`, each step through `changes`. */
export type SyncProxy = (desired: Desired, changes: Changes) => Promise<Holding>;

/** Ends a sync: nothing more can be done with this endpoint now. */
export class EndpointError extends ExplainedError {
  readonly state: 'Unreachable' | 'Failed' | 'Unsupported';

  constructor(state: EndpointError['state'], message: string) {
    super(message);
    this.state = state;
  }
}

/** The proxy refused one change. The others go on. */
export class Refusal extends ExplainedError {}

/** The hosts to serve with a certificate that now serves `served`. */
export function hostsFor(
  { hosts, keepsWithin }: WantedCertificate,
  served: readonly string[],
  desired: Desired,
): string[] {
  if (keepsWithin.length === 0) return hosts;
  const claimed = new Set(desired.certificates.flatMap((other) => other.hosts));
  const kept = served.filter((host) => allows(keepsWithin, host) && !claimed.has(host));
  return [...new Set([...hosts, ...kept])].sort();
}
