// An object that moves from one installation to another on the same cluster is handed over, and never deleted on the
// way. That covers a manifest that moves between registrations, and a registration or FleetCluster that is renamed.
import { BundleError } from '../../bundles/errors.ts';
import { groupKindOf, type InventoryEntry } from '../../bundles/inventory.ts';
import type { Neighbours } from '../../bundles/plan.ts';
import { RenderError } from '../../bundles/render.ts';
import type { Target } from '../../bundles/target.ts';
import type { LoopContext } from '../../engine/loop.ts';
import { type Content, objectsOf } from './content.ts';
import type { Fleet } from './fleet.ts';
import { removalHold } from './holds.ts';
import {
  installationName,
  installationWatch,
  isWanted,
  ownerOf,
  registrationSpecs,
  revisionOf,
  variablesOf,
} from './pairs.ts';
import type { Release, Rendering } from './release.ts';
import { contentFor } from './rendering.ts';
import { type Cluster, fleetClusters, type Installation, type Registration } from './schema.ts';

/** What a release ships: by `groupKind name`, the namespaces. */
type Shipped = Map<string, string[]>;
/** By release and cluster hash. */
const shippedBy = new WeakMap<Release, Map<string, Shipped>>();

export function neighboursOf(
  fleet: Fleet,
  ctx: LoopContext,
  { installation: own, cluster, target }: { installation: Installation; cluster: Cluster; target: Target },
): Neighbours {
  const { view } = ctx;
  /** Undefined if that cannot be told. */
  const ships = async (
    registration: Registration,
    on: Cluster,
    entry: InventoryEntry,
  ): Promise<boolean | undefined> => {
    const { release } = await fleet.releases.load(view, registration);
    const shipped =
      release &&
      (await shippedOn(
        release,
        on,
        async (rendering) => (await contentFor(fleet, ctx, { registration, target }, rendering)).content,
      ));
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

/** Undefined if the release cannot be rendered. */
async function shippedOn(
  release: Release,
  cluster: Cluster,
  complete: (rendering: Rendering) => Promise<Content>,
): Promise<Shipped | undefined> {
  const byCluster = shippedBy.get(release) ?? new Map<string, Shipped>();
  const { clusterHash } = revisionOf(release, cluster);
  if (byCluster.has(clusterHash)) return byCluster.get(clusterHash);
  try {
    const content = await complete(await release.renderFor(variablesOf(cluster)));
    const shipped: Shipped = new Map();
    for (const object of objectsOf(content)) {
      const key = `${groupKindOf(object)} ${object.metadata.name}`;
      shipped.set(key, [...(shipped.get(key) ?? []), object.metadata.namespace || (content.namespace ?? 'default')]);
    }
    shippedBy.set(release, byCluster.set(clusterHash, shipped));
    return shipped;
  } catch (error) {
    if (error instanceof RenderError || error instanceof BundleError) return undefined;
    throw error;
  }
}
