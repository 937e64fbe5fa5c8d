import { hash } from 'node:crypto';
import { trimmedWatchOf, watchOf } from '../../engine/view.ts';
import { sameJson } from '../../kube/json.ts';
import { cutName } from '../../kube/objects.ts';
import type { Resource } from '../../kube/resources.ts';
import { matchesSelector } from '../../kube/selectors.ts';
import type { Release } from './release.ts';
import { requestsOn } from './requests.ts';
import {
  type Cluster,
  fleetClusters,
  fleetInstallations,
  fleetRegistrations,
  type Installation,
  type Registration,
  type Revision,
} from './schema.ts';

export const FINALIZER = 'knockon.dev/fleet';

/** Why a cluster is not given a turn. */
export interface Hold {
  reason: string;
  message: string;
}

export type Parent = 'registration' | 'cluster';

export const installations = fleetInstallations.resource as Resource<Installation>;

export const installationWatch = watchOf(installations, {
  index: ({ spec }) => [
    childrenTerm('registration', spec.registrationRef.name),
    childrenTerm('cluster', spec.clusterRef.name),
  ],
});

/**
 * Registrations as installations read them. It shows no change of status: that follows from each installation's,
 * and would wake all the others.
 */
export const registrationSpecs = trimmedWatchOf<Registration, Registration>(fleetRegistrations.resource, {
  trim(object, previous) {
    const { name, uid, resourceVersion, generation, deletionTimestamp } = object.metadata;
    const metadata = { name, uid, generation, deletionTimestamp, annotations: requestsOn(object) };
    if (previous && sameJson({ ...previous.metadata, resourceVersion: undefined }, metadata)) return previous;
    return { metadata: { ...metadata, resourceVersion }, spec: object.spec };
  },
});

export function childrenTerm(parent: Parent, name: string): string {
  return `${parent}/${name}`;
}

/** One name for each pair, so that the API server itself refuses a second installation. */
export function installationName(registration: string, cluster: string): string {
  return `${cutName(registration, 60)}-${cutName(cluster, 60)}-${hashOf(`${registration}/${cluster}`)}`;
}

/** Marks an installation's objects on its cluster. */
export function ownerOf({ metadata }: Installation): string {
  return `${installations.kind}/${metadata.name}`;
}

export function variablesOf(cluster: Cluster): Record<string, string> | undefined {
  return fleetClusters.parseSpec(cluster).spec?.variables;
}

/** Neither a release nor a cached cluster ever changes, and each reconcile of a registration asks about all of its pairs. */
const revisions = new WeakMap<Release, WeakMap<Cluster, Revision>>();

export function revisionOf(release: Release, cluster: Cluster): Revision {
  const byCluster = revisions.get(release) ?? new WeakMap<Cluster, Revision>();
  const revision = byCluster.get(cluster) ?? release.revisionFor(variablesOf(cluster), cluster.status?.version);
  revisions.set(release, byCluster.set(cluster, revision));
  return revision;
}

/** A name can be longer than a label's value. */
export function parentLabel(parent: Parent, name: string): Record<string, string> {
  return { [`knockon.dev/${parent}`]: name.length <= 63 ? name : `${cutName(name, 46)}_${hashOf(name)}` };
}

export function labelsFor(registration: string, cluster: string, revision: Revision): Record<string, string> {
  return {
    ...parentLabel('registration', registration),
    ...parentLabel('cluster', cluster),
    'knockon.dev/registration-hash': revision.registrationHash,
    'knockon.dev/cluster-hash': revision.clusterHash,
  };
}

/** Whether the pair should have an installation. A spec that makes no sense removes nothing. */
export function isWanted(registration: Registration | undefined, cluster: Cluster | undefined): boolean {
  if (!registration || !cluster) return false;
  if (registration.metadata.deletionTimestamp || cluster.metadata.deletionTimestamp) return false;
  return matchesSelector(fleetRegistrations.parseSpec(registration).spec?.clusterSelector, cluster.metadata.labels);
}

export function sameRevision(a: Revision | undefined, b: Revision | undefined): boolean {
  return a?.key === b?.key && a?.registrationHash === b?.registrationHash && a?.clusterHash === b?.clusterHash;
}

function hashOf(text: string): string {
  return hash('sha256', text).slice(0, 16);
}
