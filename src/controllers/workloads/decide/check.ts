// Whether `knockon.dev/check` lets a change through. A check runs once for each command, pod spec and content.
import { entryOf } from '../../../delivery/changes.ts';
import { describeCauses } from '../../../delivery/record.ts';
import type { CheckResult, WorkloadState } from '../../../delivery/workload-state/state.ts';
import { SECOND } from '../../../kube/clock.ts';
import { type CheckAnswer, type Observed, Question, type Wait } from '../observe/observed.ts';
import { STALE_RECHECK } from './progress.ts';
import { SAME_DEPLOY } from './source-changes.ts';
import { targetOf } from './targets.ts';
import type { Undelivered } from './undelivered.ts';
import { goodVersionOf } from './verdicts.ts';

const MOST_RESULTS = 4;

/** Undefined if the change has passed, or the workload has no check. */
export function awaitCheck(changes: Undelivered, state: WorkloadState, observed: Observed): Wait | undefined {
  if (!observed.policy.check || !observed.checks) return undefined;
  const names = changes.causes.map(({ source }) => source);
  const result = resultFor(names, state, observed);
  if (!('exitCode' in result)) return unfinished(result, changes, state);
  if (result.exitCode === 0) return undefined;

  // Pinned sources are left out, the earliest first. If the check then passes, only those are held.
  const pinned = names.filter((source) => targetOf(state, source, observed));
  const changedAt = (source: string): number => changes.history[source]?.at(-1)?.since ?? 0;
  const earliest = pinned.filter((source) => changedAt(source) <= Math.min(...pinned.map(changedAt)) + SAME_DEPLOY);
  for (const sources of pinned.length > 0 ? [earliest, pinned] : []) {
    const without = resultFor(
      names.filter((source) => !sources.includes(source)),
      state,
      observed,
    );
    if (!('exitCode' in without)) return unfinished(without, changes, state);
    if (without.exitCode === 0) return failed(result, sources, changes, true, observed);
  }
  if (pinned.length < names.length) return failed(result, names, changes, false, observed);
  const message = `The check fails without the change to ${describeCauses(changes.causes)} too, so it cannot judge that. It may need a file from a claim, which it does not get. ${logsOf(result, observed)}, and fix or remove knockon.dev/check.`;
  return { why: { reason: 'CheckCannotRun', message } };
}

/** The results that the record keeps while a change waits, so that no check runs twice. */
export function checksToKeep(state: WorkloadState, { checks = {} }: Observed): WorkloadState['checks'] {
  const finished = Object.entries(checks).flatMap(([id, answer]) =>
    'exitCode' in answer ? [[id, answer] as const] : [],
  );
  const all = [...Object.entries(state.checks ?? {}), ...finished].slice(-MOST_RESULTS);
  return state.pending && all.length > 0 ? Object.fromEntries(all) : undefined;
}

/** With the newest version of these sources, and of any that is not pinned. The others are as the next pods get them. */
function resultFor(newest: readonly string[], state: WorkloadState, observed: Observed): CheckAnswer {
  const { key, uid, policy, template, consumption, pins, checks } = observed;
  const copies = new Map<string, string>();
  const digests = consumption.map(({ name, state: content, selection }) => {
    const { bad, revertedBy } = state.verdicts?.[name] ?? {};
    const good = bad && !revertedBy ? goodVersionOf(state, name, observed) : undefined;
    const kept = newest.includes(name) ? undefined : (good ?? targetOf(state, name, observed));
    if (kept && kept.digest !== pins?.sources[name]?.newest?.digest) copies.set(name, kept.name);
    return kept?.digest ?? entryOf(key, content, selection).digest;
  });
  const id = key.digest('check', uid, template.digest, JSON.stringify(policy.check), ...digests);
  const answer = state.checks?.[id] ?? checks?.[id];
  if (!answer) throw new Question({ type: 'check', id, copies });
  return answer;
}

function unfinished(
  answer: Exclude<CheckAnswer, CheckResult>,
  { causes }: Undelivered,
  { pending }: WorkloadState,
): Wait {
  if (answer.cannotRun) {
    const message = `The change to ${describeCauses(causes)} waits, since its check cannot run: ${answer.cannotRun}. knockon tries again every few minutes.`;
    return { why: { reason: 'CheckCannotRun', message }, requeueAfterMs: STALE_RECHECK };
  }
  // Another try is no news until it has ended.
  if (pending?.wait?.reason === 'CheckCannotRun') return { requeueAfterMs: 2 * SECOND };
  const message = `The change to ${describeCauses(causes)} is being checked by job/${answer.job}.`;
  return { why: { reason: 'Checking', message }, requeueAfterMs: SECOND };
}

function failed(
  result: CheckResult,
  sources: string[],
  changes: Undelivered,
  isPinned: boolean,
  observed: Observed,
): Wait {
  const causes = changes.causes.filter(({ source }) => sources.includes(source));
  const exposed = isPinned ? '' : ' What is not pinned still reaches mounted files, restarted containers and new pods.';
  const message = `The check exited with code ${result.exitCode} on the change to ${describeCauses(causes)}, so that is not delivered.${exposed} ${logsOf(result, observed)}, and fix the source.`;
  return { why: { reason: 'CheckFailed', message }, sources };
}

function logsOf({ job }: CheckResult, { namespace }: Observed): string {
  return `Run "kubectl logs -n ${namespace} job/${job}"`;
}
