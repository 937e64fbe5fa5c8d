import { findCondition } from '../../engine/conditions.ts';
import type { View } from '../../engine/view.ts';
import { childrenTerm, installationName, installationWatch, isWanted, revisionOf } from './pairs.ts';
import type { LoadResult } from './release-loader.ts';
import { type Cluster, fleetClusters, type Installation, type Registration } from './schema.ts';
import type { Leaver, Member } from './waves.ts';

export function childrenOf(view: View, { metadata }: Registration): Installation[] {
  return view.list(installationWatch, { term: childrenTerm('registration', metadata.name) });
}

/** The clusters that a registration selects, each with its installation. */
export function membersOf(view: View, registration: Registration, { spec, release }: LoadResult): Member[] {
  if (!spec) return [];
  const byName = new Map(childrenOf(view, registration).map((child) => [child.metadata.name, child]));
  return view.list(fleetClusters.watch, { where: (cluster) => isWanted(registration, cluster) }).map((cluster) => ({
    cluster: cluster.metadata.name,
    reachable: isReachable(cluster),
    wanted: release && revisionOf(release, cluster),
    installation: byName.get(installationName(registration.metadata.name, cluster.metadata.name)),
  }));
}

/** A registration's installations that are no longer wanted. */
export function leaversOf(view: View, registration: Registration): Leaver[] {
  return childrenOf(view, registration).flatMap((installation) => {
    const { clusterRef } = installation.spec;
    const cluster = view.get(fleetClusters.watch, clusterRef);
    if (isWanted(registration, cluster)) return [];
    return { cluster: clusterRef.name, reachable: cluster && isReachable(cluster), wanted: undefined, installation };
  });
}

/** Undefined until the cluster has been probed. */
function isReachable(cluster: Cluster): boolean | undefined {
  const condition = findCondition(cluster, 'Reachable');
  return condition && condition.status === 'True';
}
