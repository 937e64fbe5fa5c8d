// Which version of each pinned source the pods should have: the newest; the last good one, if the newest is bad; or
// the one that they have, while the newest waits. The reconciler and the webhook both decide by this file.
import type { TemplateIdentity } from '../../../delivery/template.ts';
import type { Verdict, WorkloadState } from '../../../delivery/workload-state/state.ts';
import type { CopyVersion } from '../observe/copies.ts';
import type { Observed } from '../observe/observed.ts';
import { findSourceChanges } from './source-changes.ts';

export function isRecordedRevision(state: WorkloadState, { digest, fingerprint }: TemplateIdentity): boolean {
  return state.template === digest && state.fingerprint === fingerprint;
}

/**
 * For a revision that has no copy of this source yet: the name of the copy that it gets, or `newest`. Undefined leaves
 * its pods to read the source itself. `hasChanged` says that the source differs from the version in the record.
 */
export function versionForRevision(
  state: WorkloadState | undefined,
  template: TemplateIdentity & { spec: string },
  source: string,
  hasChanged: boolean,
): string | undefined {
  if (!state) return 'newest';
  const [target, isReverted] = [state.targets?.[source], state.verdicts?.[source]?.revertedBy !== undefined];
  // A revision that was running before an edit must never get that edit as its own content.
  if (isRecordedRevision(state, template))
    return target ?? (hasChanged || isReverted || state.delivery?.phase === 'Undone' ? undefined : 'newest');
  // A new pod spec may need the newest, so it tries that whatever became of the spec before it.
  if (state.spec !== template.spec) return 'newest';
  const { wait, causes = [] } = state.pending ?? {};
  const isWaiting = wait && wait.reason !== 'QuietPeriod' && causes.some((cause) => cause.source === source);
  return ((hasChanged ? isWaiting : isReverted) ? target : undefined) ?? 'newest';
}

/** What the copy that is this source's target holds. Undefined if the source is not pinned, or has no target. */
export function targetOf(state: WorkloadState, source: string, { pins }: Observed): CopyVersion | undefined {
  return pins?.sources[source]?.versions.get(state.targets?.[source] ?? '');
}

/**
 * Takes in the copies that the present revision has. Going back to an earlier template brings back that revision's
 * copies, and nothing else shows an undo reliably: so a target that is not the newest, for no other reason, is one.
 */
export function withTargets(state: WorkloadState, observed: Observed): WorkloadState {
  const { pins, template } = observed;
  if (!pins && !state.targets) return state;
  const changed = new Set(findSourceChanges(state, observed).changes.map(({ consumed }) => consumed.name));
  const verdicts = { ...state.verdicts };
  // A rollback outlasts an edit to the policy, since the pods are still on their copies.
  const targets = Object.fromEntries(
    Object.entries(state.targets ?? {}).filter(([source]) => verdicts[source]?.revertedBy),
  );
  for (const [source, { bound, newest, versions }] of Object.entries(pins?.sources ?? {})) {
    const verdict: Verdict = verdicts[source] ?? {};
    const hasChanged = changed.has(source) || !newest;
    const recorded = targetOf(state, source, observed);
    const held = versions.get(bound?.name ?? '');
    const name = versionForRevision({ ...state, targets: recorded && state.targets }, template, source, hasChanged);
    const chosen = name === 'newest' ? newest : versions.get(name ?? '');
    // Without a recorded target, the revision's copy may be left over from before pinning was last turned off.
    const target = isRecordedRevision(state, template)
      ? (recorded ?? (name === 'newest' && held?.digest !== newest?.digest ? newest : held) ?? chosen)
      : (held ?? chosen);
    if (target) targets[source] = target.name;
    else delete targets[source];
    if (hasChanged || !target) continue;

    const isNewest = ({ copy }: { copy: string }): boolean => versions.get(copy)?.digest === newest?.digest;
    if (isNewest({ copy: target.name })) verdicts[source] = { ...verdict, revertedBy: undefined };
    else if (!verdict.revertedBy) {
      const good = verdict.good && !isNewest(verdict.good) ? verdict.good : undefined;
      verdicts[source] = { bad: verdict.bad, good, revertedBy: 'undo' };
    }
  }
  return { ...state, targets, verdicts };
}
