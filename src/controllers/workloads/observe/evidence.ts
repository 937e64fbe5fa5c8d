// Which version of a source a pod holds. Every other question about pods and content is a comparison with this.
import { lastProgressOf } from '../../../delivery/pod-progress.ts';
import { type History, UNKNOWN, type WorkloadState } from '../../../delivery/workload-state/state.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import type { Observed, Pod } from './observed.ts';

/** The versions of one source, oldest first. The first is in force from time 0. */
export type Timeline = History[string];

/** Times are whole seconds, so they often tie. This is what else is known of when the pod was created. */
export type Order = 'after-last-change' | 'after-if-tied' | 'unknown';

/** Stands for content that is none of the versions in a record. */
const OTHER = 'other';

/** The digests of the versions that the pod may hold. More than one means that it is not known which. */
export function versionsOf(
  pod: Pod,
  { name, references }: Consumed,
  timeline: Timeline,
  { classes, now, serverNow }: Observed,
  order: Order = 'unknown',
): string[] {
  const read = pod.reads[name];
  // A pod of an older template may not read the source at all, as after a kustomize rename.
  if (!read && !pod.current && !classes?.[name] && references.every(({ declared }) => !declared)) return [OTHER];

  // A copy tells exactly, unless a reload has written to it since the pod was created.
  const { copy } = read ?? {};
  const byCopy = !copy ? [] : pod.createdAt <= (copy.updatedAt ?? -1) ? [OTHER, copy.digest] : [copy.digest];
  const [firstChange, last] = [timeline[1], timeline.at(-1)];
  if (!last || copy?.hasEveryKey) return byCopy;

  // The CSI driver reports the versions that it mounted.
  if (order === 'after-last-change' || classes?.[name]?.startedWithIt(pod.metadata.uid))
    return [...byCopy, last.digest];

  // A pod notes only its last reload, so one that has had any since the first change may hold any of the versions.
  const reloadedAt = references.some(({ live }) => live) ? lastProgressOf(pod)?.at : undefined;
  const wasReloaded = reloadedAt !== undefined && reloadedAt + serverNow - now >= (firstChange?.since ?? Infinity);

  // Otherwise it read the source when it was created, and again whenever a container started.
  const wasInForce = (index: number, readAt: number): boolean => {
    const until = timeline[index + 1]?.since ?? Infinity;
    const endedBefore = until < readAt || (order === 'after-if-tied' && until === readAt && until === last.since);
    return (timeline[index]?.since ?? 0) <= readAt && !endedBefore;
  };
  const readTimes = [pod.createdAt, ...pod.startedAt];
  const byTime = timeline.filter((_, index) => wasReloaded || readTimes.some((readAt) => wasInForce(index, readAt)));
  return [...byCopy, ...byTime.map(({ digest }) => digest)];
}

/** The versions that pods may hold, up to the one in the record. That one is under today's choice of keys. */
export function recordedTimeline(
  { history, sources }: WorkloadState,
  source: string,
  digest = sources[source]?.digest ?? UNKNOWN,
): Timeline {
  const versions = history?.[source] ?? [];
  return [...versions.slice(0, -1), { digest, since: versions.at(-1)?.since ?? 0 }];
}
