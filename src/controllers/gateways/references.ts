import type { View } from '../../engine/view.ts';
import { type KubeObject, type Metadata, nameFromKey, type ObjectName } from '../../kube/objects.ts';
import { sourceMetadata } from '../../sources/metadata.ts';
import type { SourceId } from '../../sources/reference.ts';
import { type Claims, claimsOf } from './claims.ts';
import { unmatchedOwners } from './classes.ts';
import type { Owners } from './owners.ts';
import type { CertificateProblem } from './problems.ts';
import { mayUse, type Referrer, referrersOf } from './referrers.ts';
import { certificateTargets, type TargetSpec } from './schema.ts';

const CA_LABELS = ['knockon.dev/ca-cert', 'konghq.com/ca-cert'];

export interface TargetState {
  metadata: Metadata;
  spec: TargetSpec;
  /** Who had each host until now. */
  owners: Owners;
}

/** What a target takes from the cluster. Its reconcile and the read-only commands both start from this. */
export interface Demand extends Claims {
  authorities: SourceId[];
  owners: Owners;
  hasAllowedHosts: boolean;
  /** Takes the Secret's `namespace/name`. */
  mayUse: (referrer: Referrer, secret: string) => boolean;
}

export function demandOf({ metadata, spec, owners }: TargetState, view: View): Demand {
  const authorities = [...new Set(spec.caNamespaces)].flatMap((namespace) =>
    view.list(sourceMetadata.Secret, { namespace, where: isLabelledCa }).map((secret) => sourceOf(secret.metadata)),
  );
  const { claims, problems } = claimsOf(referrersOf(spec, view), spec, view);

  const target = { resource: certificateTargets.resource, metadata };
  const ownProblems = new Map<string, CertificateProblem>();
  for (const { referrer, className, mistypedIn, message } of unmatchedOwners(owners, spec, view)) {
    for (const claim of claimsOf([referrer], spec, view).claims)
      claims.push({ ...claim, className, secret: undefined });
    if (mistypedIn === 'target') ownProblems.set(message, { subject: target, reason: 'UnknownClass', message });
    else problems.push({ subject: referrer, reason: 'UnknownClass', message });
  }
  return {
    claims,
    problems: [...ownProblems.values(), ...problems],
    authorities,
    owners,
    hasAllowedHosts: spec.allowedHosts !== undefined,
    mayUse: (referrer, secret) => mayUse(view, referrer, sourceOf(nameFromKey(secret))),
  };
}

/** The TLS Secrets that are claimed, and those that serve a host. One may be listed more than once. */
export function secretsOf({ claims, owners }: Demand): SourceId[] {
  return [
    ...claims.flatMap(({ secret }) => secret ?? []),
    ...[...owners.values()].flatMap(({ secret }) => (secret ? sourceOf(nameFromKey(secret)) : [])),
  ];
}

function isLabelledCa({ metadata: { labels } }: KubeObject): boolean {
  return CA_LABELS.some((label) => labels?.[label]?.toLowerCase() === 'true');
}

export function sourceOf({ namespace = '', name }: ObjectName): SourceId {
  return { kind: 'Secret', namespace, name };
}
