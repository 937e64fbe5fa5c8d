// An object that moves from one installation to another on the same cluster is handed over, and never deleted on the
// way. That covers a manifest that moves between registrations, and a registration or FleetCluster that is renamed.
import { groupKindOf, type InventoryEntry } from '../../bundles/inventory.ts';
import type { Neighbours } from '../../bundles/plan.ts';
import { RenderError } from '../../bundles/render.ts';
import type { View } from '../../engine/view.ts';
import type { Fleet } from './fleet.ts';
import { removalHold } from './holds.ts';
import { installationName, installationWatch, isWanted, ownerOf, registrationSpecs, variablesOf } from './pairs.ts';
import type { Release } from './release.ts';
import { type Cluster, fleetClusters, type Installation, type Registration } from './schema.ts';

/** For each release and cluster hash, what it ships, as `groupKind name` with the namespaces. Undefined if it has a fault. */
type Shipped = Map<string, string[]> | undefined;
const shippedBy = new WeakMap<Release, Map<string, Promise<Shipped>>>();

export function neighboursOf({ releases }: Fleet, view: View, own: Installation, cluster: Cluster): Neighbours {
  /** Undefined if that cannot be told. */
  const ships = async (
    registration: Registration,
    on: Cluster,
    entry: InventoryEntry,
  ): Promise<boolean | undefined> => {
    const { release } = await releases.load(view, registration);
    const shipped = release && (await shippedOn(release, on));
    if (!shipped) return undefined;
    const namespaces = shipped.get(`${groupKindOf(entry)} ${entry.name}`);
    return namespaces !== undefined && (entry.namespace === undefined || namespaces.includes(entry.namespace));
  };
  const isSameCluster = ({ metadata, status }: Cluster): boolean =>
    metadata.name === cluster.metadata.name || (status?.id !== undefined && status.id === cluster.status?.id);
  let others: [Registration, Cluster][] | undefined;
  const findOthers = (): [Registration, Cluster][] =>
    view.list(fleetClusters.watch, { where: isSameCluster }).flatMap((on) =>
      view
        .list(registrationSpecs, { where: (registration) => isWanted(registration, on) })
        .filter(({ metadata }) => installationName(metadata.name, on.metadata.name) !== own.metadata.name)
        .map((registration): [Registration, Cluster] => [registration, on]),
    );
  return {
    async wants(entry) {
      for (const [registration, on] of (others ??= findOthers())) if (await ships(registration, on, entry)) return true;
      return false;
    },
    async hasGivenUp(owner, entry) {
      const other = view.get(installationWatch, { name: owner.slice(owner.indexOf('/') + 1) });
      if (!other || ownerOf(other) !== owner) return false;
      const registration = view.get(registrationSpecs, other.spec.registrationRef);
      const on = view.get(fleetClusters.watch, other.spec.clusterRef);
      if (!registration || !on || removalHold(view, registration, on)) return false;
      return !isWanted(registration, on) || (await ships(registration, on, entry)) === false;
    },
  };
}

function shippedOn(release: Release, cluster: Cluster): Promise<Shipped> {
  const byCluster = shippedBy.get(release) ?? new Map<string, Promise<Shipped>>();
  const { clusterHash } = release.revisionFor(variablesOf(cluster));
  const shipped = byCluster.get(clusterHash) ?? findShipped(release, cluster);
  shippedBy.set(release, byCluster.set(clusterHash, shipped));
  return shipped;
}

async function findShipped(release: Release, cluster: Cluster): Promise<Shipped> {
  try {
    const { objects, namespace = 'default' } = await release.renderFor(variablesOf(cluster));
    const shipped = new Map<string, string[]>();
    for (const object of objects) {
      const key = `${groupKindOf(object)} ${object.metadata.name}`;
      shipped.set(key, [...(shipped.get(key) ?? []), object.metadata.namespace || namespace]);
    }
    return shipped;
  } catch (error) {
    if (error instanceof RenderError) return undefined;
    throw error;
  }
}
