import { OWED } from '../../../delivery/changes.ts';
import type { Observed } from '../observe/observed.ts';
import { findSourceChanges } from './source-changes.ts';
import { type AdoptedState, deliveryStateOf, hasFailed } from '../../../delivery/workload-state/states.ts';

/**
 * Going back to an older template reuses its revision, and so its copies. If those differ from the sources, the content
 * is owed, unless this was an undo. Gives undefined if they do not differ.
 */
export function afterOtherCopies(state: AdoptedState, observed: Observed): AdoptedState | undefined {
  const { pins, consumption, template, now } = observed;
  const last = deliveryStateOf(state);
  if (!pins || last.name === 'TakenBack' || last.name === 'RolledBack') return undefined;
  const { changes, delivered } = findSourceChanges(state, observed);
  const differing = consumption.flatMap(({ name, missing, state: source }) => {
    const [held, wanted] = [pins.present[name], delivered[name]?.digest];
    if (!held || !wanted || held === wanted || missing || changes.some(({ consumed }) => consumed.name === name))
      return [];
    return { name, held, wanted, since: source?.writtenAt ?? now };
  });
  if (differing.length === 0) return undefined;

  const causes = differing.map(({ name }) => ({ source: name }));
  const changedAt = Math.max(...differing.map(({ since }) => since));
  const previous = last.name === 'Current' ? last.last : last.delivery;
  const hasLostFingerprint = previous?.action === 'restart' && previous.id !== template.fingerprint;
  if (template.undone || hasLostFingerprint) {
    const history = Object.fromEntries(
      differing.map(({ name, held, wanted, since }) => [
        name,
        [
          { digest: held, since: 0 },
          { digest: wanted, since },
        ],
      ]),
    );
    const base = previous ?? { action: 'rollout' as const, id: '', seenAt: now, startedAt: now };
    const { finishedAt, ...delivery } = { finishedAt: 0, ...base, causes, changedAt, history };
    return { name: 'TakenBack', baseline: state.baseline, delivery, hadFailed: hasFailed(last) };
  }
  const sources = { ...state.baseline.sources, ...Object.fromEntries(differing.map(({ name }) => [name, OWED])) };
  return { ...state, baseline: { ...state.baseline, sources } };
}
