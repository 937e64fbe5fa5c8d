// A registration's last few rollouts, which `knockon history` and notifications tell of.
import type { ConditionUpdate } from '../../engine/types.ts';
import { formatTime } from '../../kube/objects.ts';
import type { Registration, Rollout } from './schema.ts';

type Past = Pick<NonNullable<Registration['status']>, 'revision' | 'key' | 'inputs' | 'history'>;

const MOST_ROLLOUTS = 10;
const MOST_CAUSES = 20;

const OUTCOME_OF: Record<string, Rollout['outcome'] | undefined> = {
  Current: 'Delivered',
  ClustersFailed: 'Failed',
  RolledBack: 'RolledBack',
};

export interface Seen {
  revision: string;
  key: string;
  /** A keyed digest of each source, and of the spec. */
  inputs: Record<string, string>;
  /** Whether any cluster has been given this revision. */
  hasBegun: boolean;
  ready: Pick<ConditionUpdate, 'reason'> | undefined;
  now: number;
}

/** `ended` is the last rollout, if it has just come to an outcome. */
export function advanceHistory(before: Past, seen: Seen): { past: Past; ended: Rollout | undefined } {
  const { revision, key, inputs, hasBegun, ready, now } = seen;
  let history = before.history ?? [];
  const outcome = OUTCOME_OF[ready?.reason ?? ''];
  if (before.revision !== revision) {
    if (!hasBegun) return { past: before, ended: undefined };
    // What an upgrade or a lost key finds in place is no delivery.
    const isFound = before.key === undefined ? outcome === 'Delivered' : before.key !== key;
    if (isFound) return { past: { revision, key, inputs, history: before.history }, ended: undefined };
    const changed = Object.keys({ ...before.inputs, ...inputs }).filter(
      (name) => before.inputs?.[name] !== inputs[name],
    );
    history = [
      ...history.map((each): Rollout => (each.outcome === 'UnderWay' ? { ...each, outcome: 'Superseded' } : each)),
      { revision, startedAt: formatTime(now), changed: changed.slice(0, MOST_CAUSES), outcome: 'UnderWay' as const },
    ].slice(-MOST_ROLLOUTS);
  }
  if (history.length === 0 && outcome && outcome !== 'Delivered')
    history = [{ revision, startedAt: formatTime(now), changed: [], outcome: 'UnderWay' }];
  const last = history.at(-1);
  const ended = last && outcome && last.outcome !== outcome ? { ...last, outcome } : undefined;
  if (ended) history = [...history.slice(0, -1), ended];
  return { past: { revision, key, inputs, history: history.length > 0 ? history : undefined }, ended };
}
