import { ExplainedError } from '../../kube/errors.ts';
import { nameFromKey } from '../../kube/objects.ts';
import type { Authority, KeyPair } from './certificates.ts';
import type { Changes } from './changes.ts';

export interface WantedCertificate {
  /** `namespace/name` */
  secret: string;
  /** Absent if we have no good content: whatever the proxy holds for this Secret stays. */
  pair: KeyPair | undefined;
  /** A renewal that lacks one of the hosts' names. It is loaded only where the proxy has nothing else in date. */
  lastResort?: KeyPair | undefined;
  /** Sorted. No two certificates share a host. */
  hosts: string[];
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

export interface ServedHost {
  host: string;
  secret: string;
  /** The DNS names of the certificate that serves it. */
  names: string[];
}

/** One endpoint. Only the target's own entries there are read or written. */
export interface Proxy {
  served(): Promise<ServedHost[]>;
  /** Makes the entries equal to `desired`, each step through `changes`. */
  sync(desired: Desired, changes: Changes): Promise<Holding>;
}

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

/** A host whose new Secret the proxy did not take keeps its certificate, if that is from the same namespace. */
export function mayStandIn(held: string, wanted: WantedCertificate): boolean {
  return wanted.pair !== undefined && nameFromKey(held).namespace === nameFromKey(wanted.secret).namespace;
}
