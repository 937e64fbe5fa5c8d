// Flagger copies a target's sources as NAME-primary, serves from a workload TARGET-primary, and analyses each change
// before it promotes it. All of that shows in the primary, so no Canary is read.
import type { View, Watch } from '../../../engine/view.ts';
import type { SourceId } from '../../../sources/reference.ts';
import type { Workload } from '../workload.ts';

const SUFFIX = '-primary';

export function isFlaggerPrimary({ controlledBy, metadata }: Workload): boolean {
  return controlledBy === 'Canary.flagger.app' && metadata.name.endsWith(SUFFIX);
}

/** A target is never restarted: a fingerprint on it would be a new revision, and so an analysis of its own. */
export function isFlaggerTarget(
  { metadata: { namespace, name } }: Workload,
  view: View,
  watch: Watch<Workload>,
): boolean {
  const primary = view.get(watch, { namespace, name: name + SUFFIX });
  return primary !== undefined && isFlaggerPrimary(primary);
}

export function targetOf(
  { metadata: { namespace, name } }: Workload,
  view: View,
  watch: Watch<Workload>,
): Workload | undefined {
  return view.get(watch, { namespace, name: name.slice(0, -SUFFIX.length) });
}

/** Whether Flagger delivers this source to this workload: it is one of the copies, or the original of one. */
export function isTrackedByFlagger(
  workload: Workload,
  target: Workload | undefined,
  { kind, name }: SourceId,
): boolean {
  if (!isFlaggerPrimary(workload)) return false;
  const reads = ({ template }: Workload, wanted: string): boolean =>
    template?.references.some(({ source }) => source.kind === kind && source.name === wanted) === true;
  // A source of the user's own may have such a name too, and then the target reads it under that name.
  const isCopy = (copy: string): boolean => copy.endsWith(SUFFIX) && !(target && reads(target, copy));
  return isCopy(name) || (reads(workload, name + SUFFIX) && isCopy(name + SUFFIX));
}
