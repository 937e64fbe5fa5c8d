// Which content a pod holds. A pod does not say, so it is worked out from when the pod read its sources, and from the
// history of those sources. Where times leave it open, the pod is taken to be stale. A pinned pod's copy tells exactly.
import { lastProgressOf } from '../../../delivery/pod-progress.ts';
import type { OwnedPod } from '../../../delivery/pods.ts';
import { FINGERPRINT, type History } from '../../../delivery/record.ts';
import type { Observed } from './observed.ts';
import { type Delivery, UNKNOWN } from '../../../delivery/workload-state/states.ts';

/** The contents of one source, oldest first. The first is in force from time 0, and the last is the one that is wanted. */
export type Versions = History[string];

const MOST_VERSIONS = 8;

export type PodTimes = Pick<OwnedPod, 'metadata' | 'createdAt' | 'startedAt' | 'current' | 'terminating' | 'copies'>;

export interface Reading {
  source: string;
  /** Whether a running process can take in this source, by a reload. */
  live: boolean;
  clockSkew: number;
  /** Times are whole seconds. Set this if a pod made in the second of the last change is known to have come after it. */
  tieIsFresh?: boolean;
}

/** Whether the pod may hold any other content than the last. */
export function mayBeStale(
  pod: PodTimes,
  versions: Versions,
  { source, live, clockSkew, tieIsFresh = false }: Reading,
): boolean {
  const [firstChange, wanted] = [versions[1], versions.at(-1)];
  if (!firstChange || !wanted) return false;
  const copy = pod.copies?.[source];
  if (copy) return copy.digest !== wanted.digest || pod.createdAt <= (copy.updatedAt ?? -1);
  // A pod notes only its last reload, so one that has had any since the first change may hold any of the contents.
  const reloadedAt = live ? lastProgressOf(pod)?.at : undefined;
  if (reloadedAt !== undefined && reloadedAt + clockSkew >= firstChange.since) return true;

  return [pod.createdAt, ...pod.startedAt].some((readAt) =>
    versions.some(({ digest, since }, index) => {
      const until = versions[index + 1]?.since ?? Infinity;
      const endedBefore = until < readAt || (tieIsFresh && until === readAt && until === wanted.since);
      return digest !== wanted.digest && since <= readAt && !endedBefore;
    }),
  );
}

/** Whether a pod that is staying has yet to get this delivery. */
export function lacksDelivery(pod: PodTimes, delivery: Delivery, observed: Observed): boolean {
  if (pod.terminating || isMadeBy(delivery, pod, observed)) return false;
  return observed.consumption.some(
    ({ name, references }) =>
      !observed.classes?.[name]?.startedWithIt(pod.metadata.uid) &&
      mayBeStale(pod, delivery.history?.[name] ?? [], {
        source: name,
        live: references.some(({ live }) => live),
        clockSkew: observed.clockSkew,
      }),
  );
}

/** Whether new pods would get other content than this delivery's, from the present revision's copies. */
export function isPinnedToOther({ history = {} }: Delivery, { pins }: Observed): boolean {
  return Object.entries(pins?.present ?? {}).some(
    ([source, digest]) => (history[source]?.at(-1)?.digest ?? digest) !== digest,
  );
}

/** When the first of the changes that a delivery covers was made. */
export function firstChangedAt({ changedAt, history = {} }: Delivery): number {
  return Math.min(changedAt, ...Object.values(history).flatMap((versions) => versions[1]?.since ?? []));
}

/** Whether the pod was created on content that a source had only for a while, such as an edit that has since been fixed. */
export function startedOnInterimContent({ createdAt }: PodTimes, { history = {} }: Delivery): boolean {
  return Object.values(history).some(
    (versions) =>
      versions.length > 2 && createdAt >= (versions[1]?.since ?? 0) && createdAt <= (versions.at(-1)?.since ?? 0),
  );
}

/** A pod of the template that a delivery wrote, or was left to, needs no timestamps to show that it came after. */
function isMadeBy(
  { action, id, template: leftTo, changedAt }: Delivery,
  pod: PodTimes,
  { template, kind }: Observed,
): boolean {
  // Another controller may copy the fingerprint onto a running pod.
  if (kind.described && pod.createdAt < changedAt) return false;
  if (action !== 'restart') return pod.current && leftTo === template.digest;
  return template.fingerprint === id && pod.metadata.annotations?.[FINGERPRINT] === id;
}

/** For a source that goes on changing during a wait: the list ends in "anything from here on", and so stops growing. */
export function keepOldest(versions: Versions): Versions {
  const overflow = versions[MOST_VERSIONS - 1];
  return overflow ? [...versions.slice(0, MOST_VERSIONS - 1), { digest: UNKNOWN, since: overflow.since }] : versions;
}

/** For deliveries that follow one another without finishing: the oldest contents are merged into one. */
export function keepNewest(versions: Versions): Versions {
  return versions.length > MOST_VERSIONS
    ? [{ digest: UNKNOWN, since: 0 }, ...versions.slice(1 - MOST_VERSIONS)]
    : versions;
}
