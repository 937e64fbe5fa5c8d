// What becomes of an installation that is no longer wanted. Deleting it is its turn in the removal, which its
// registration gives. Only one that has nothing to remove deletes itself.
import { describeEntry } from '../../bundles/inventory.ts';
import { describeRemoved, removeBundle, type Spares } from '../../bundles/remove.ts';
import type { Target } from '../../bundles/target.ts';
import { removeFinalizer } from '../../engine/finalizers.ts';
import type { LoopContext } from '../../engine/loop.ts';
import { formatTime, type KubeObject } from '../../kube/objects.ts';
import { listSome } from '../../kube/wording.ts';
import { onCluster } from './attempt.ts';
import { soakOf, waiting } from './delivery.ts';
import type { Fleet } from './fleet.ts';
import { holdOn, removalHold } from './holds.ts';
import type { InstallationResult, InstallationStatus } from './installation-status.ts';
import { leaversOf } from './members.ts';
import { neighboursOf } from './neighbours.ts';
import { FINALIZER, type Hold, installationName, installations, isWanted, registrationSpecs } from './pairs.ts';
import { type Cluster, fleetClusters, fleetRegistrations, type Installation, type Registration } from './schema.ts';
import { maxUnavailableOf } from './waves.ts';

const ABANDON = 'knockon.dev/abandon';

const AWAITING_TURN: Hold = { reason: 'AwaitingTurn', message: 'its removal waits for its turn' };

type Fate =
  /** It is still wanted, so its successor takes its objects as they are. */
  | { is: 'wanted' }
  /** Its objects cannot be reached, or it is a stray. */
  | { is: 'abandoned' }
  | { is: 'orphaned'; registration: Registration | undefined; cluster: Cluster }
  | { is: 'removed'; registration: Registration; cluster: Cluster };

/** For an installation that is not being deleted, and that the cache shows as unwanted. */
export async function awaitRemoval(
  fleet: Fleet,
  ctx: LoopContext,
  { installation, progress }: InstallationStatus,
): Promise<InstallationResult | undefined> {
  const fate = await fateOf(fleet, ctx, installation);
  if (fate.is === 'wanted') return undefined;
  if (fate.is !== 'removed' || !progress.inventory?.length) {
    await ctx.client.delete(installations, installation.metadata);
    return undefined;
  }
  const { registration, cluster } = fate;
  const hold = removalHold(ctx.view, registration, cluster);
  if (hold) return waiting(hold);
  return withWayOut(await onCluster(fleet, ctx, cluster, () => Promise.resolve(waiting(AWAITING_TURN))), cluster);
}

/** Removes what a deleted installation installed, and lets it go. Gives a verdict while it must stay. */
export async function uninstall(
  fleet: Fleet,
  ctx: LoopContext,
  status: InstallationStatus,
): Promise<InstallationResult | undefined> {
  const { installation } = status;
  const fate = await fateOf(fleet, ctx, installation);
  fleet.store.forget(installation.metadata.name);
  const hasObjects = Boolean(status.progress.inventory?.length);
  let verdict: InstallationResult | undefined;
  if (fate.is === 'removed') {
    verdict = hasObjects ? await remove(fleet, ctx, status, fate) : undefined;
    verdict ??= soak(fleet, ctx, fate.registration, hasObjects ? fleet.clock.now() : status.soakingSince);
  } else if (fate.is === 'orphaned' && hasObjects) verdict = await orphan(fleet, ctx, status, fate);
  else if (fate.is === 'abandoned' && hasObjects) warnAbandoned(fleet, installation);
  if (!verdict) await removeFinalizer(ctx.client, installations, installation, FINALIZER);
  return verdict;
}

/** Nothing is removed on the word of a cache, so the parents are read live. */
async function fateOf({ markers }: Fleet, { view, client }: LoopContext, installation: Installation): Promise<Fate> {
  const { registrationRef, clusterRef } = installation.spec;
  // These two reads only subscribe.
  view.get(registrationSpecs, registrationRef);
  view.get(fleetClusters.watch, clusterRef);
  const registration = await client.get(fleetRegistrations.resource, registrationRef);
  const cluster = await client.get(fleetClusters.resource, clusterRef);
  if (installation.metadata.name !== installationName(registrationRef.name, clusterRef.name))
    return { is: 'abandoned' };
  if (isWanted(registration, cluster)) return { is: 'wanted' };
  if (!cluster || isAbandoned(cluster) || isAbandoned(installation)) return { is: 'abandoned' };
  // A registration can vanish only if someone takes off its finalizer, which is how people skip a clean-up.
  if (
    !registration ||
    (await markers.registration.isOrphaning(client, registration)) ||
    (await markers.cluster.isOrphaning(client, cluster))
  )
    return { is: 'orphaned', registration, cluster };
  return { is: 'removed', registration, cluster };
}

async function remove(
  fleet: Fleet,
  ctx: LoopContext,
  status: InstallationStatus,
  fate: Extract<Fate, { is: 'removed' }>,
): Promise<InstallationResult | undefined> {
  const { registration, cluster } = fate;
  const hold = removalHold(ctx.view, registration, cluster);
  if (hold) return { phase: 'Removing', ...hold };
  const verdict = await takeOff(fleet, ctx, status, fate, (target) => {
    const neighbours = neighboursOf(fleet, ctx, { installation: status.installation, cluster, target });
    return (entry) => neighbours.wants(entry);
  });
  return verdict && withWayOut(verdict, cluster);
}

/** Releasing the objects is a courtesy to the next bundle, so it does not wait for a cluster that is out of reach. */
async function orphan(
  fleet: Fleet,
  ctx: LoopContext,
  status: InstallationStatus,
  fate: Extract<Fate, { is: 'orphaned' }>,
): Promise<InstallationResult | undefined> {
  const paused = holdOn(ctx.view, undefined);
  if (paused) return { phase: 'Removing', ...paused };
  const verdict = await takeOff(fleet, ctx, status, fate, () => () => true);
  if (verdict?.phase !== 'Unreachable') return verdict;
  warnAbandoned(fleet, status.installation);
  return undefined;
}

function takeOff(
  fleet: Fleet,
  ctx: LoopContext,
  status: InstallationStatus,
  { registration, cluster }: { registration: Registration | undefined; cluster: Cluster },
  sparesOn: (target: Target) => Spares,
): Promise<InstallationResult | undefined> {
  return onCluster(fleet, ctx, cluster, async (target): Promise<InstallationResult | undefined> => {
    const removed = await removeBundle(target, status.owner, status.progress.inventory, sparesOn(target));
    const done = describeRemoved(removed);
    const subject = registration
      ? { resource: fleetRegistrations.resource, metadata: registration.metadata }
      : { resource: installations, metadata: status.installation.metadata };
    if (done) fleet.events.normal(subject, 'Removed', `On cluster ${cluster.metadata.name}, ${done}`);
    if (removed.held.length > 0) {
      const message = `finalizers still hold ${listSome(removed.held.map(describeEntry))}`;
      return { phase: 'Removing', reason: 'Removing', message };
    }
    status.progress.inventory = [];
    return undefined;
  });
}

/** It keeps its place for the soak, so that people can notice the loss before the next cluster suffers it. */
function soak(
  { clock }: Fleet,
  { view }: LoopContext,
  registration: Registration,
  since: number | undefined,
): InstallationResult | undefined {
  const { spec } = fleetRegistrations.parseSpec(registration);
  if (since === undefined || !spec || maxUnavailableOf(spec) === undefined) return undefined;
  const until = since + soakOf(spec);
  if (clock.now() >= until) return undefined;
  if (leaversOf(view, registration).every(({ installation }) => installation.metadata.deletionTimestamp))
    return undefined;
  const message = `its objects are removed, and the next cluster waits until ${formatTime(until)}`;
  return { phase: 'Removing', reason: 'Soaking', message, soak: { since, until } };
}

function withWayOut(verdict: InstallationResult, { metadata }: Cluster): InstallationResult {
  if (verdict.phase !== 'Unreachable') return verdict;
  const fix = `if it is gone for good, annotate FleetCluster ${metadata.name} with ${ABANDON}=true`;
  return { ...verdict, message: `${verdict.message}; ${fix}` };
}

function warnAbandoned({ events }: Fleet, { metadata, spec }: Installation): void {
  const note = `What was installed on cluster ${spec.clusterRef.name} is left there`;
  events.warning({ resource: installations, metadata }, 'Abandoned', note);
}

function isAbandoned({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[ABANDON]?.trim().toLowerCase() === 'true';
}
