import type { View, Watch } from '../../engine/view.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { sourceMetadata } from '../../sources/metadata.ts';
import { type Reference, sameSource, type SourceId } from '../../sources/reference.ts';
import type { DependentKind, Effect } from '../controller.ts';
import { AUTHORITY_KEYS, PAIR_KEYS } from './certificates.ts';
import { award, type Claim, type Claims, claimsOf } from './claims.ts';
import {
  gatewayWatch,
  grantWatch,
  ingressClassWatch,
  ingressWatch,
  type Referrer,
  referrersOf,
  serves,
} from './referrers.ts';
import { type CertificateTarget, certificateTargets, type SecretKey, type TargetSpec } from './schema.ts';

const CA_LABELS = ['knockon.dev/ca-cert', 'konghq.com/ca-cert'];

/** What a target takes from the cluster. Its pass and the read-only commands both start from this. */
export interface Demand extends Claims {
  authorities: SourceId[];
}

export function demandOf(spec: TargetSpec, view: View): Demand {
  const authorities = [...new Set(spec.caNamespaces)].flatMap((namespace) =>
    view
      .list(sourceMetadata.Secret, { namespace, where: isLabelledCa })
      .map(({ metadata: { name } }): SourceId => ({ kind: 'Secret', namespace, name })),
  );
  return { ...claimsOf(referrersOf(spec, view), spec, view), authorities };
}

function isLabelledCa({ metadata: { labels } }: KubeObject): boolean {
  return CA_LABELS.some((label) => labels?.[label]?.toLowerCase() === 'true');
}

export function sourceOf({ namespace, name }: SecretKey): SourceId {
  return { kind: 'Secret', namespace, name };
}

function reference(source: SourceId, keys: readonly string[], route: string): Reference {
  return { source, keys, optional: false, live: true, route };
}

function referencesOf(spec: TargetSpec, view: View): Reference[] {
  const { claims, authorities } = demandOf(spec, view);
  const routeOf = ({ field, referrer: { resource, metadata } }: Claim): string =>
    `${field} of ${resource.kind} ${metadata.namespace}/${metadata.name}`;
  return [
    ...claims.map((claim) => reference(claim.secret, PAIR_KEYS, routeOf(claim))),
    ...authorities.map((secret) => reference(secret, AUTHORITY_KEYS, 'its CA label, in spec.caNamespaces')),
    ...Object.entries(spec.kong ?? {}).flatMap(([field, secret]) =>
      secret ? reference(sourceOf(secret), [secret.key], `spec.kong.${field}`) : [],
    ),
  ];
}

function effectOnTarget(spec: TargetSpec, changed: readonly Reference[], view: View): Effect {
  const isChanged = (secret: SourceId): boolean => changed.some(({ source }) => sameSource(source, secret));
  const { claims, authorities } = demandOf(spec, view);
  const affected = award(claims).claims.filter(({ secret }) => isChanged(secret));
  if (authorities.some(isChanged) || affected.some(({ hosts, ownNamesWithin }) => hosts.length > 0 || ownNamesWithin))
    return { action: 'push' };
  return {
    action: 'none',
    why: affected.length > 0 ? 'older referrers hold all its hosts' : 'it is only used to reach the Admin API',
  };
}

const alsoReads = [certificateTargets.watch, ingressWatch, gatewayWatch, ingressClassWatch, grantWatch];

const targetDependent: DependentKind<CertificateTarget> = {
  watch: certificateTargets.watch,
  alsoReads,
  references(target, view) {
    const { spec } = certificateTargets.parseSpec(target);
    return spec ? referencesOf(spec, view) : [];
  },
  effect(target, changed, view) {
    const { spec } = certificateTargets.parseSpec(target);
    return spec ? effectOnTarget(spec, changed, view) : { action: 'none', why: 'its spec is not valid' };
  },
};

/** The referrer's claims, by the name of each target that serves it. */
function claimsByTarget(referrer: Referrer, view: View): [string, Claim[]][] {
  return view.list(certificateTargets.watch).flatMap((target): [string, Claim[]][] => {
    const { spec } = certificateTargets.parseSpec(target);
    return spec && serves(spec, referrer, view)
      ? [[target.metadata.name, claimsOf([referrer], spec, view).claims]]
      : [];
  });
}

function referrerDependent(watch: Watch<Referrer>): DependentKind<Referrer> {
  return {
    watch,
    alsoReads,
    references(referrer, view) {
      const claims = claimsByTarget(referrer, view).flatMap(([, claims]) => claims);
      const byField = new Map(claims.map(({ field, secret }) => [field, secret]));
      return [...byField].map(([field, secret]) => reference(secret, PAIR_KEYS, field));
    },
    effect(referrer, changed, view) {
      const targets = claimsByTarget(referrer, view)
        .filter(([, claims]) => claims.some(({ secret }) => changed.some(({ source }) => sameSource(source, secret))))
        .map(([name]) => name);
      return { action: 'none', why: `its certificates are pushed by CertificateTarget ${targets.sort().join(', ')}` };
    },
  };
}

export const dependents: DependentKind[] = [
  targetDependent,
  referrerDependent(ingressWatch),
  referrerDependent(gatewayWatch),
];
