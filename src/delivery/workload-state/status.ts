// What users are told of a state. The record, the metric, Events and the commands all take it from here.
import type { DependentState } from '../metrics.ts';
import { type Action, describeCauses, type Hold } from '../record.ts';
import { type AdoptedState, deliveryStateOf } from './states.ts';

export interface WorkloadStatus {
  state: DependentState;
  reason?: string | undefined;
  message?: string | undefined;
  since?: number | undefined;
  /** For Current: what that claim rests on. */
  basis?: string | undefined;
}

const NEWER_PODS = 'Every pod was created after the last change.';

/** What Current rests on, by the means of the last delivery. */
const BASIS: Record<Action, string> = {
  restart: NEWER_PODS,
  evict: NEWER_PODS,
  rollout: 'Every pod started with the content that the sources have now.',
  none: NEWER_PODS,
  http: 'Every pod answered 2xx to a reload after its files were refreshed.',
  signal: 'Every pod was sent the signal after its files were refreshed. knockon cannot tell whether the app reloaded.',
  refresh: "Every pod's files were refreshed. knockon cannot tell whether the app has read them.",
  rerun: 'The workload was run again after the last change.',
};
const SINCE_OPT_IN =
  'No source has changed since the workload opted in. knockon assumes that its pods were up to date then.';

export function statusOf(state: AdoptedState): WorkloadStatus {
  const hold = shownHold(state);
  if (hold) return hold;
  if (state.name === 'Pending') return { state: 'Waiting', reason: 'QuietPeriod' };
  const last = deliveryStateOf(state);
  if (last.name === 'Current')
    return {
      state: 'Current',
      since: last.last?.finishedAt,
      basis: last.last ? BASIS[last.last.action] : SINCE_OPT_IN,
    };
  const { causes, startedAt } = last.delivery;
  const message = `Pods are getting the change to ${describeCauses(causes)}.`;
  return { state: 'Delivering', reason: 'UnderWay', message, since: startedAt };
}

/** The one hold that is shown. A failure is not hidden by a later change that merely waits. */
export function shownHold(state: AdoptedState): Hold | undefined {
  if (state.name === 'Current') return undefined;
  if (state.name !== 'Pending') return state.hold;
  const { hold, earlier } = state;
  const failure = earlier.name === 'Failed' || earlier.name === 'RolledBack' ? earlier.hold : undefined;
  if (!failure || (hold && hold.state !== 'Waiting')) return hold;
  return hold ? { ...failure, message: `${failure.message} ${hold.message}` } : failure;
}
