import type { View, Watch } from '../../engine/view.ts';
import { keyOf } from '../../kube/objects.ts';
import { type Reference, sameSource, type SourceId } from '../../sources/reference.ts';
import type { DependentKind, Effect } from '../controller.ts';
import { award } from './award.ts';
import { AUTHORITY_KEYS, PAIR_KEYS } from './certificates.ts';
import { type Claim, claimsOf } from './claims.ts';
import { credentialSecretsOf } from './credentials.ts';
import { readOwners } from './owners.ts';
import { PlanLoader } from './plan-loader.ts';
import { demandOf, secretsOf, sourceOf, type TargetState } from './references.ts';
import { gatewayWatch, ingressWatch, listenerSetWatch, type Referrer, serves } from './referrers.ts';
import { type CertificateTarget, certificateTargets } from './schema.ts';
import { targetStatus } from './status.ts';

function reference(source: SourceId, keys: readonly string[], route: string): Reference {
  return { source, keys, optional: false, live: true, route };
}

/** Undefined if its spec is not valid. */
function stateOf(target: CertificateTarget): TargetState | undefined {
  const { spec } = certificateTargets.parseSpec(target);
  return spec && { metadata: target.metadata, spec, owners: readOwners(target.status?.owners) };
}

function referencesOf(target: TargetState, view: View): Reference[] {
  const demand = demandOf(target, view);
  const routeOf = ({ entry, referrer: { resource, metadata } }: Claim): string =>
    `${entry.field} of ${resource.kind} ${keyOf(metadata)}`;
  const claimed = demand.claims.flatMap((claim) =>
    claim.secret ? reference(claim.secret, PAIR_KEYS, routeOf(claim)) : [],
  );
  const kept = new Map(secretsOf(demand).map((secret) => [keyOf(secret), secret]));
  for (const { source } of claimed) kept.delete(keyOf(source));
  return [
    ...claimed,
    ...[...kept.values()].map((secret) => ({ ...reference(secret, PAIR_KEYS, 'status.owners'), optional: true })),
    ...demand.authorities.map((secret) => reference(secret, AUTHORITY_KEYS, 'its CA label, in spec.caNamespaces')),
    ...credentialSecretsOf(target.spec).map(({ field, secret, keys }) => reference(sourceOf(secret), keys, field)),
  ];
}

function effectOnTarget(target: TargetState, changed: readonly Reference[], view: View): Effect {
  const isChanged = (secret: SourceId | undefined): boolean =>
    secret !== undefined && changed.some(({ source }) => sameSource(source, secret));
  const demand = demandOf(target, view);
  const affected = award(demand.claims, demand).claims.filter(({ secret }) => isChanged(secret));
  const served = [...demand.authorities, ...secretsOf({ ...demand, claims: [] })];
  if (served.some(isChanged) || affected.some(({ hosts, ownNamesWithin }) => hosts.length > 0 || ownNamesWithin))
    return { action: 'push' };
  return {
    action: 'none',
    why: affected.length > 0 ? 'other referrers hold all its hosts' : 'it is only used to reach the proxy',
  };
}

const targetDependent: DependentKind<CertificateTarget> = {
  watch: certificateTargets.watch,
  references(target, view) {
    const state = stateOf(target);
    return state ? referencesOf(state, view) : [];
  },
  effect(target, changed, view) {
    const state = stateOf(target);
    return state ? effectOnTarget(state, changed, view) : { action: 'none', why: 'its spec is not valid' };
  },
  otherInputs(target, view) {
    const state = stateOf(target);
    // A manifest has no status, so the owners are left out on both sides of a comparison.
    const demand = state && demandOf({ ...state, owners: new Map() }, view);
    return (demand ? award(demand.claims, demand).claims : [])
      .filter(({ secret }) => secret)
      .map(({ referrer, secret, hosts, ownNamesWithin }) => ({
        name: `${referrer.resource.kind.toLowerCase()}/${keyOf(referrer.metadata)}`,
        value: [secret, hosts, ownNamesWithin],
        effect: { action: 'push' },
      }));
  },
  dependentStatus: (target) => targetStatus.dependentStatus(target),
  async isBehind({ object: target, view, sources }, now) {
    const state = stateOf(target);
    if (!state) return undefined;
    const { fingerprint, problems, failures } = await new PlanLoader(0).plan(state, sources, view, now);
    if (failures.length > 0) throw failures[0];
    return problems.length > 0 || fingerprint !== target.status?.fingerprint;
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
    references(referrer, view) {
      const claims = claimsByTarget(referrer, view).flatMap(([, claims]) => claims);
      const byField = new Map(claims.flatMap(({ entry, secret }) => (secret ? [[entry.field, secret] as const] : [])));
      return [...byField].map(([field, secret]) => reference(secret, PAIR_KEYS, field));
    },
    effect(referrer, changed, view) {
      const targets = claimsByTarget(referrer, view)
        .filter(([, claims]) =>
          claims.some(({ secret }) => secret && changed.some(({ source }) => sameSource(source, secret))),
        )
        .map(([name]) => name);
      return { action: 'none', why: `its certificates are pushed by CertificateTarget ${targets.sort().join(', ')}` };
    },
  };
}

export const dependents: DependentKind[] = [
  targetDependent,
  referrerDependent(ingressWatch),
  referrerDependent(gatewayWatch),
  referrerDependent(listenerSetWatch),
];
