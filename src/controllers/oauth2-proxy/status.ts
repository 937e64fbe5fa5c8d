import { type Finding, finding, readiness, type Verdict } from '../../engine/conditions.ts';
import { OwnStatus } from '../own-status.ts';
import { oauth2Proxies } from './schema.ts';

export const proxyStatus = new OwnStatus(oauth2Proxies.resource, { RolloutFailed: 'Stale' });

/** What one step of a pass found. */
export interface StepVerdict extends Verdict {
  /** Set where nothing that we watch will tell us when to look again. */
  againIn?: number | undefined;
}

export const READY: StepVerdict = { state: 'ready', reason: 'RolledOut', message: 'Every pod has the present config' };

export function reconciling(message: string, againIn?: number): StepVerdict {
  return { state: 'reconciling', reason: 'Reconciling', message, againIn };
}

export function paused(message: string): StepVerdict {
  return { state: 'reconciling', reason: 'Paused', message };
}

export function stalled(reason: string, message: string, againIn?: number): StepVerdict {
  return { state: 'stalled', reason, message, againIn };
}

/** The one that a person most needs to hear, with the sooner of the two times. */
export function graver(first: StepVerdict, second: StepVerdict): StepVerdict {
  const gravity = ({ state, reason }: StepVerdict): number =>
    state === 'stalled' ? 3 : reason === 'Paused' ? 2 : Number(state === 'reconciling');
  const againIn = Math.min(first.againIn ?? Infinity, second.againIn ?? Infinity);
  return { ...(gravity(second) > gravity(first) ? second : first), againIn };
}

/** `Available` is upstream's name for `Ready`, so it is False too while only old pods serve. */
export function conditionsOf({ state, reason, message }: StepVerdict): Finding[] {
  return [...readiness(state, reason, message), finding('Available', state === 'ready', reason, message)];
}
