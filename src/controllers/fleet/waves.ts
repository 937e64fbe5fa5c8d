import { findCondition } from '../../engine/conditions.ts';
import { sameRevision } from './pairs.ts';
import type { Counts, Installation, RegistrationSpec, Revision } from './schema.ts';

/** One cluster that a registration selects. */
export interface Member {
  cluster: string;
  /** Undefined until it has been probed. */
  reachable: boolean | undefined;
  /** Undefined while the registration has a problem. */
  wanted: Revision | undefined;
  installation: Installation | undefined;
  /** It waits for another registration, so a turn would only keep the next cluster waiting too. */
  isBlocked?: boolean;
}

/** A cluster that the registration is to be removed from. */
export type Leaver = Member & { installation: Installation };

/** The new `spec.revision` of each cluster whose revision changes. */
export type WaveRevisions = Map<string, Revision | undefined>;

export type MemberState = Exclude<keyof Counts, 'total'>;

/** A rollback is of little use if every cluster fails at once. */
export function maxUnavailableOf(spec: RegistrationSpec | undefined): number | string | undefined {
  return spec?.rollout?.maxUnavailable ?? (spec?.rollout?.onFailure === 'rollback' ? 1 : undefined);
}

/** A percentage is rounded down, but never to nothing. */
export function waveSize(maxUnavailable: number | string | undefined, clusters: number): number {
  if (maxUnavailable === undefined) return Infinity;
  const size = typeof maxUnavailable === 'number' ? maxUnavailable : (parseInt(maxUnavailable) * clusters) / 100;
  return size >= clusters ? Infinity : Math.max(1, Math.floor(size) || 1);
}

/** Decides whose turn it is, from hashes and health alone. `size` is what removals under way leave of the wave. */
export function planWave(members: readonly Member[], size: number): WaveRevisions {
  const turns: WaveRevisions = new Map();
  const outdated = members.filter((member) => isOutdated(member) && !isLeaving(member));
  if (size === Infinity) return new Map(outdated.map(({ cluster, wanted }) => [cluster, wanted]));

  // A turn that an unreachable cluster has not begun is taken back, or it would begin out of turn on its return.
  for (const member of members.filter((each) => isUnreachable(each) && !hasTaken(each) && !isLeaving(each)))
    turns.set(member.cluster, member.installation?.status?.taken);

  let free = size - members.filter(holdsPlace).length;
  const relapsed = members.filter(hasRelapsed).length;
  const failed = members.filter(hasFailed);
  const isHalted = (member: Member): boolean =>
    wouldLoseOldContent(member) ? failed.length > 0 || free <= relapsed : !failed.every(isFinished) || free <= 0;
  for (const member of outdated.filter(isAnswering).sort(byUrgency)) {
    if (!holdsPlace(member)) {
      // One that is broken has nothing more to lose, so a fix goes to all of those at once.
      if (member.isBlocked || (!isBroken(member) && isHalted(member))) continue;
      free--;
    }
    turns.set(member.cluster, member.wanted);
  }
  return turns;
}

/** How many places the removals that have begun take. */
export function removalsUnderWay(leavers: readonly Leaver[]): number {
  return leavers.filter((leaver) => isLeaving(leaver) && isAnswering(leaver)).length;
}

/** Which of the leavers that are `due` may go now. They get the places that changes leave, after those have had their turns. */
export function planRemovals(members: readonly Member[], due: readonly Leaver[], size: number): Leaver[] {
  const waiting = due.filter((leaver) => !isLeaving(leaver)).sort((a, b) => (a.cluster < b.cluster ? -1 : 1));
  // A cluster that has yet to be probed may be one of these under a new name, to which its objects are handed over.
  if (members.some(({ reachable }) => reachable === undefined)) return [];
  if (size === Infinity) return waiting;
  if (members.some(hasFailed)) return [];
  const free = size - members.filter((member) => holdsPlace(member) || hasRelapsed(member)).length;
  return waiting.filter(isAnswering).slice(0, Math.max(0, free));
}

export function stateOf(member: Member): MemberState {
  const { installation } = member;
  if (isUnreachable(member)) return 'unreachable';
  if (!installation || !member.wanted || isOutdated(member)) return 'waiting';
  if (installation.status?.observedGeneration !== installation.metadata.generation) return 'updating';
  if (installation.status?.rolledBack && hasTaken(member)) return 'failed';
  const phase = installation.status?.phase;
  if (phase === 'Current') return 'current';
  return phase === 'Failed' ? 'failed' : phase === 'Waiting' ? 'waiting' : 'updating';
}

export function isBeginningTurn(member: Member): boolean {
  return stateOf(member) === 'updating' && !hasTaken(member);
}

/** It was given this change and has not been healthy on it. Under a lost key, any change may be this one. */
function holdsPlace(member: Member): boolean {
  const given = member.installation?.spec.revision;
  if (isLeaving(member)) return isAnswering(member);
  if (!given || isFinished(member)) return false;
  return given.key !== member.wanted?.key || hasRegistration(member);
}

/** It was healthy on this change and no longer is, which may be the change's doing. */
function hasRelapsed(member: Member): boolean {
  return (
    hasRegistration(member) && isFinished(member) && !isLeaving(member) && (isUnreachable(member) || isAiling(member))
  );
}

/** It has been given the present content, and has failed on it. */
function hasFailed(member: Member): boolean {
  return !isLeaving(member) && stateOf(member) === 'failed';
}

/** Its workloads have failed, or have never been healthy on the content that it has. */
function isBroken({ installation }: Member): boolean {
  const healthy = installation && findCondition(installation, 'Healthy');
  return healthy?.status === 'False' && (healthy.reason === 'Unhealthy' || !installation?.status?.completed);
}

/** A relapse halts the change that went before it, but not a new cluster, nor an edit to one cluster's variables. */
function wouldLoseOldContent(member: Member): boolean {
  return member.installation?.status?.taken !== undefined && !hasRegistration(member);
}

/** A correction goes first to those that the last change broke. */
function byUrgency(a: Member, b: Member): number {
  const rank = (member: Member): number => {
    if (!member.installation?.spec.revision) return 1;
    return !isFinished(member) || isAiling(member) ? 0 : 2;
  };
  return rank(a) - rank(b) || (a.cluster < b.cluster ? -1 : 1);
}

function isOutdated({ installation, wanted }: Member): boolean {
  return wanted !== undefined && !sameRevision(installation?.spec.revision, wanted);
}

function hasRegistration({ installation, wanted }: Member): boolean {
  return wanted !== undefined && installation?.spec.revision?.registrationHash === wanted.registrationHash;
}

function hasTaken({ installation }: Member): boolean {
  return sameRevision(installation?.spec.revision, installation?.status?.taken);
}

function isFinished(member: Member): boolean {
  return hasTaken(member) && member.installation?.status?.completed === true;
}

function isAiling({ installation }: Member): boolean {
  if (!installation) return false;
  return installation.status?.phase === 'Failed' || findCondition(installation, 'Healthy')?.status === 'False';
}

function isUnreachable({ reachable, installation }: Member): boolean {
  return reachable === false || installation?.status?.phase === 'Unreachable';
}

function isAnswering(member: Member): boolean {
  return member.reachable === true && !isUnreachable(member);
}

function isLeaving({ installation }: Member): boolean {
  return installation?.metadata.deletionTimestamp !== undefined;
}
