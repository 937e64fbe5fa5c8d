import { pauseHolding } from '../../delivery/pause.ts';
import type { View } from '../../engine/view.ts';
import { dependentsHold } from './depends-on.ts';
import { type Hold, isWanted } from './pairs.ts';
import { type Cluster, fleetClusters, fleetRegistrations, type Registration, type RegistrationSpec } from './schema.ts';

export const EMPTY_SELECTION: Hold = {
  reason: 'EmptySelection',
  message:
    'spec.clusterSelector no longer matches any cluster, so nothing is removed; fix it, or set spec.allowEmpty to remove everything',
};

export function holdOn(view: View, spec: RegistrationSpec | undefined): Hold | undefined {
  if (spec?.suspend) return { reason: 'Suspended', message: "the registration's spec.suspend is set" };
  const paused = pauseHolding(view, undefined);
  return paused === undefined ? undefined : { reason: 'Paused', message: paused };
}

/** Why a registration's objects may not leave a cluster now. */
export function removalHold(view: View, registration: Registration, cluster: Cluster): Hold | undefined {
  const { spec } = fleetRegistrations.parseSpec(registration);
  const isDeleted = registration.metadata.deletionTimestamp ?? cluster.metadata.deletionTimestamp;
  const matchesNone = (): boolean =>
    view.list(fleetClusters.watch, { where: (each) => isWanted(registration, each) }).length === 0;
  return !isDeleted && !spec?.allowEmpty && matchesNone()
    ? EMPTY_SELECTION
    : (holdOn(view, spec) ?? dependentsHold(view, registration, cluster));
}
