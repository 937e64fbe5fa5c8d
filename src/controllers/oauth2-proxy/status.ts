import type { DependentState } from '../../delivery/metrics.ts';
import { finding, type Finding, readiness } from '../../engine/conditions.ts';

/** What one step of a pass found. */
export interface Verdict {
  state: 'ready' | 'reconciling' | 'stalled';
  reason: string;
  message: string;
  /** Set where nothing that we watch will tell us when to look again. */
  againIn?: number | undefined;
}

export const READY: Verdict = { state: 'ready', reason: 'RolledOut', message: 'Every pod has the present config' };

export function reconciling(message: string, againIn?: number): Verdict {
  return { state: 'reconciling', reason: 'Reconciling', message, againIn };
}

export function paused(message: string): Verdict {
  return { state: 'reconciling', reason: 'Paused', message };
}

export function stalled(reason: string, message: string, againIn?: number): Verdict {
  return { state: 'stalled', reason, message, againIn };
}

/** The one that a person most needs to hear, with the sooner of the two times. */
export function graver(first: Verdict, second: Verdict): Verdict {
  const gravity = ({ state, reason }: Verdict): number =>
    state === 'stalled' ? 3 : reason === 'Paused' ? 2 : Number(state === 'reconciling');
  const againIn = Math.min(first.againIn ?? Infinity, second.againIn ?? Infinity);
  return { ...(gravity(second) > gravity(first) ? second : first), againIn };
}

/** `Available` is upstream's name for `Ready`, so it is False too while only old pods serve. */
export function conditionsOf({ state, reason, message }: Verdict): Finding[] {
  return [...readiness(state, reason, message), finding('Available', state === 'ready', reason, message)];
}

export function dependentStateOf({ state, reason }: Verdict): DependentState {
  if (state === 'ready') return 'Current';
  if (state === 'reconciling') return reason === 'Paused' ? 'Waiting' : 'Delivering';
  return reason === 'RolloutFailed' ? 'Stale' : 'Blocked';
}
