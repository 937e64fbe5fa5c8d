// What a workload's copies hold, as digests that compare with those of its sources.
import { entryOf } from '../../../delivery/changes.ts';
import type { OwnedPod } from '../../../delivery/pods.ts';
import { isObjectName } from '../../../kube/objects.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import { sourceMetadata } from '../../../sources/metadata.ts';
import { SOURCE_KINDS, type SourceId } from '../../../sources/reference.ts';
import type { Managed } from '../managed.ts';
import type { Surroundings } from './observe.ts';
import { UNKNOWN } from '../../../delivery/workload-state/states.ts';
import type { Observed, Pins } from './observed.ts';
import { copiesOfPod, findCopies, LAST_GOOD, PINNED } from './copies.ts';
import { presentTemplateId } from './revisions.ts';
import { isPinnable, pinnedKinds } from '../policy/pinning.ts';

type Seen = Pick<Observed, 'consumption' | 'key'>;

export async function observePins(managed: Managed, seen: Seen, surroundings: Surroundings): Promise<Pins | undefined> {
  const { view } = surroundings;
  const { uid } = managed.workload.metadata;
  const { kinds } = pinnedKinds(managed, view, surroundings);
  // Only a pinned workload subscribes to its copies. One that is not looks just for what is left over.
  if (kinds.length === 0)
    return SOURCE_KINDS.some((kind) => surroundings.peek.list(sourceMetadata[kind], { term: uid }).length > 0)
      ? { sources: [], present: {}, good: {} }
      : undefined;

  const pinned = seen.consumption.filter(({ references }) =>
    references.some((reference) => isPinnable(reference, kinds)),
  );
  const templateId = presentTemplateId(managed);
  const [present, good]: [Record<string, string>, Record<string, string>] = [{}, {}];
  for (const consumed of pinned) {
    const copies = findCopies(view, consumed.source, uid);
    const [newest, lastGood] = [
      copies.find((copy) => copy.templateId === templateId),
      copies.find(({ revision }) => revision === LAST_GOOD),
    ];
    const [held, kept] = [
      await readCopy(newest, consumed, seen, surroundings),
      await readCopy(lastGood, consumed, seen, surroundings),
    ];
    if (held) present[consumed.name] = held.digest;
    if (kept) good[consumed.name] = kept.digest;
  }
  return { sources: pinned.map(({ name }) => name), present, good };
}

/** Adds to each pinned pod what its copies hold. */
export async function withCopies(
  pods: readonly OwnedPod[],
  seen: Seen,
  surroundings: Surroundings,
): Promise<OwnedPod[]> {
  // The pods of one revision name the same copies, which are read once for them all.
  const byAnnotation = new Map<string, OwnedPod['copies']>();
  const result = [];
  for (const pod of pods) {
    const annotation = pod.metadata.annotations?.[PINNED] ?? '';
    if (!byAnnotation.has(annotation)) byAnnotation.set(annotation, await readCopiesOf(pod, seen, surroundings));
    const copies = byAnnotation.get(annotation);
    result.push(copies ? { ...pod, copies } : pod);
  }
  return result;
}

/** Undefined for a pod that is not pinned. */
async function readCopiesOf(pod: OwnedPod, seen: Seen, surroundings: Surroundings): Promise<OwnedPod['copies']> {
  const names = copiesOfPod(pod.metadata);
  if (names.size === 0) return undefined;
  const copies: OwnedPod['copies'] = {};
  for (const consumed of seen.consumption) {
    const name = names.get(consumed.name);
    if (!name || !isObjectName(name)) continue;
    const held = await readCopy({ ...consumed.source, name }, consumed, seen, surroundings);
    copies[consumed.name] = held ?? { digest: UNKNOWN };
  }
  return copies;
}

async function readCopy(
  copy: SourceId | undefined,
  { selection }: Consumed,
  { key }: Seen,
  { sources, view }: Surroundings,
): Promise<NonNullable<OwnedPod['copies']>[string] | undefined> {
  const state = copy && (await sources.state(view, copy))?.copy;
  return (
    state && {
      digest: entryOf(key, { digests: state.digests, immutable: false }, selection).digest,
      updatedAt: state.updatedAt,
    }
  );
}
