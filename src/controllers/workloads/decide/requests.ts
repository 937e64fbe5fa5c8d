// Answers `knockon deliver` and `knockon rollback`. A request is answered once, in the step that first sees it.
import { formatRequest, LONGEST_REQUEST, parseRequest } from '../../../delivery/workload-state/requests.ts';
import {
  type Delivery,
  isRollback,
  isSettled,
  revertedSources,
  type Verb,
  VERBS,
  type WorkloadState,
} from '../../../delivery/workload-state/state.ts';
import type { Observed } from '../observe/observed.ts';
import { deliverAgain } from './outside-edits.ts';
import { phaseAfter } from './phases.ts';
import { asPending, contentOf, findSourceChanges } from './source-changes.ts';
import { goodVersionOf, withBlame, withVerdicts } from './verdicts.ts';

/** The next state, or why the request is refused. */
type Answer = WorkloadState | string;

const OUTDATED = 'it names another version than the workload has now';

export function answerRequests(before: WorkloadState, observed: Observed): WorkloadState {
  let state = before;
  for (const verb of VERBS) {
    const request = observed.requests?.[verb];
    if (request === undefined || request === state.answers?.[verb]?.request) continue;
    const paused = observed.pausedBy(request);
    const answer = answerRequest(verb, request, paused, state, observed);
    const [next, refusal] = typeof answer === 'string' ? [state, answer] : [answer, undefined];
    // One that a pause holds is looked at again, since it may be allowed through a moment later.
    const isFinal = refusal === undefined || refusal !== paused;
    state = { ...next, answers: { ...state.answers, [verb]: { request: isFinal ? request : '', refusal } } };
  }
  return state;
}

/** Why a pause holds this delivery, if one does. It passes only for a request that was allowed through that pause. */
export function pauseOn({ requests = [] }: Pick<Delivery, 'requests'>, observed: Observed): string | undefined {
  const verb = requests.at(-1);
  return observed.pausedBy(verb && observed.requests?.[verb]);
}

function answerRequest(
  verb: Verb,
  text: string,
  paused: string | undefined,
  state: WorkloadState,
  observed: Observed,
): Answer {
  const { serverNow } = observed;
  const { version, expiresAt = 0 } = parseRequest(text) ?? {};
  if (!version)
    return `it must be a version and the time at which it expires, like "${formatRequest('VERSION', 2e12)}"`;
  if (expiresAt <= serverNow) return 'it has expired';
  if (expiresAt > serverNow + LONGEST_REQUEST) return 'it must expire within an hour';
  if (paused) return paused;
  return verb === 'deliver' ? deliver(version, expiresAt, state, observed) : rollBack(version, state, observed);
}

function deliver(version: string, until: number, before: WorkloadState, observed: Observed): Answer {
  const { delivery } = before;
  const waiting = findSourceChanges(before, observed).changes;
  if (version !== (waiting.length > 0 ? asPending(waiting, 0, observed).version : delivery?.id)) return OUTDATED;
  const open = delivery && !isSettled(delivery) ? delivery.causes.map(({ source }) => source) : [];
  const lacked = [...new Set([...open, ...revertedSources(before)])].filter((source) => source in before.sources);
  const isRetry = waiting.length === 0 && lacked.length > 0;
  const state = isRetry ? deliverAgain(before, lacked, 'A retry was requested', observed) : before;
  const { changes } = findSourceChanges(state, observed);
  if (changes.length === 0) return 'nothing is waiting, and nothing has failed';
  const reason = before.pending?.wait?.reason;
  const pastCheck = reason === 'CheckFailed' || reason === 'CheckCannotRun' || undefined;
  const pending = state.pending ?? asPending(changes, observed.now, observed);
  return { ...state, pending: { ...pending, requested: { content: contentOf(changes, observed), until, pastCheck } } };
}

/** The delivery is made to fail, which `planRollback` then takes back like any other. */
function rollBack(version: string, state: WorkloadState, observed: Observed): Answer {
  const { pins, template, now } = observed;
  const { delivery } = state;
  if (version !== delivery?.id) return OUTDATED;
  if (isRollback(delivery) || delivery.phase === 'Undone') return 'the last change has been taken back already';
  const pinned = delivery.causes.map(({ source }) => source).filter((source) => pins?.sources[source]);
  if (pinned.length === 0) return 'what the last delivery changed is not pinned. Revert the source instead';

  // The present version may have become the good one since. The one that was good before it takes its place again.
  const restored = withVerdicts(state, pinned, (verdict, source) => ({
    good: delivery.goodBefore?.[source] ?? verdict.good,
  }));
  if (!pinned.some((source) => goodVersionOf(restored, source, observed)))
    return 'knockon has no copy of an earlier version that worked with this pod spec. Revert the source, or run "kubectl rollout undo"';
  const failure = { type: 'requested' as const, reason: 'RolloutFailed' as const, since: now };
  const requests = [...(delivery.requests ?? []), 'rollback' as const].slice(-2);
  return {
    ...withBlame(restored, delivery, failure, template.spec),
    delivery: { ...delivery, phase: phaseAfter(delivery, 'failed'), failure, condition: undefined, requests },
  };
}
