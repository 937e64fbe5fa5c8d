// Which version of one object of a class a workload should have. Each pod rotates on its own clock, and some providers
// give every pod a version of its own, so pods that disagree prove nothing. Only a pod whose own version moved does.
import type { ClassObject } from '../../../../delivery/workload-state/state.ts';
import { MINUTE } from '../../../../kube/clock.ts';
import { versionReached } from '../../../../kube/objects.ts';
import type { MountedObject } from './mounts.ts';

/** A version that one pod has kept for five of the driver's usual polls is not minted anew at each. */
export const SETTLES_AFTER = 10 * MINUTE;
/** How many rotations of one pod are followed with no other pod to confirm them. */
const MOST_UNCONFIRMED = 2;

/** What one pod has of the object. `version` is a digest, or empty. */
export interface Sighting extends MountedObject {
  pod: string;
  podCreatedAt: number;
  /** Of its status. */
  writtenAt: number;
  resourceVersion: string;
  /** The pod is being replaced already, so its rotation calls for nothing. */
  isLeaving: boolean;
}

export function followObject(
  id: string,
  before: ClassObject | undefined,
  sightings: readonly Sighting[],
  now: number,
): ClassObject {
  const known = sightings.filter(({ version }) => version);
  if (before?.version === undefined) return firstSight(id, known);

  const isConfirmed = (version: string | undefined, by: string | undefined): boolean =>
    known.some((other) => other.version === version && other.pod !== by);
  const { unconfirmed, held, ...plain } = before;
  const hasSettled =
    now >= before.at + SETTLES_AFTER && known.some(({ version }) => version === before.version) && held === undefined;
  const isTrusted =
    hasSettled ||
    isConfirmed(before.version, unconfirmed?.pod) ||
    known.some(({ version, rotatedAt }) => version === held && rotatedAt === undefined);
  const kept: ClassObject = isTrusted ? plain : before;

  const latest = known
    .filter(({ rotatedAt, isLeaving }) => rotatedAt !== undefined && rotatedAt >= before.at && !isLeaving)
    .sort(
      (a, b) =>
        (a.rotatedAt ?? 0) - (b.rotatedAt ?? 0) || (versionReached(a.resourceVersion, b.resourceVersion) ? 1 : -1),
    )
    .at(-1);
  if (latest?.rotatedAt === undefined) return kept;
  const { version, pod, rotatedAt: at } = latest;
  // An older pod is only catching up. A newer one had started on a version that was never recorded.
  const hasReturned =
    version === before.version && latest.isSeen === true && latest.podCreatedAt > before.at && at > before.at;
  if (version === before.version && !hasReturned) return kept;

  const rotated = { ...plain, version, at, returns: hasReturned ? (before.returns ?? 0) + 1 : before.returns };
  if (isConfirmed(version, pod)) return rotated;
  const doubt = kept.unconfirmed;
  const isSamePod = doubt?.pod === pod;
  if (!doubt || (isSamePod && now >= at + SETTLES_AFTER)) return { ...rotated, unconfirmed: { count: 1, pod } };
  if (isSamePod && doubt.count < MOST_UNCONFIRMED) return { ...rotated, unconfirmed: { count: doubt.count + 1, pod } };
  return { ...kept, held: known.length === 1 ? version : '' };
}

/** The oldest version is taken, so that a rotation which is half way is still followed. What came before is no change. */
function firstSight(id: string, known: readonly Sighting[]): ClassObject {
  const [oldest] = [...known].sort((a, b) => a.writtenAt - b.writtenAt);
  const rotations = known.flatMap(({ rotatedAt }) => (rotatedAt === undefined ? [] : rotatedAt + 1));
  return { id, version: oldest?.version, first: oldest?.version, at: Math.max(0, ...rotations) };
}

/** When its state may change with no event to tell of it. */
export function settlesAt({ at, unconfirmed, held }: ClassObject, sightings: readonly Sighting[]): number {
  if (!unconfirmed) return Infinity;
  const since = held === undefined ? at : sightings.find(({ pod }) => pod === unconfirmed.pod)?.rotatedAt;
  return (since ?? Infinity) + SETTLES_AFTER;
}
