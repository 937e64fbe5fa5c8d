// What the operator would do if a workload were Current in one state of the cluster, and it then found another.
import { join } from 'shlex';
import { describePod } from '../../delivery/pods.ts';
import type { WorkloadState } from '../../delivery/workload-state/state.ts';
import type { View } from '../../engine/view.ts';
import { HOUR } from '../../kube/clock.ts';
import { formatTime } from '../../kube/objects.ts';
import { waitsForPerson } from '../../kube/rollout.ts';
import type { Effect, ObservedObject, PredictedEffect } from '../controller.ts';
import { adopt } from './decide/outside-edits.ts';
import { isStaged, rankOf } from './decide/stages.ts';
import { step } from './decide/step.ts';
import { runsToCompletion } from './kinds/kind.ts';
import { asManaged, isInScope, isLeftToFlagger, type Managed, type Scope, templateHolder } from './managed.ts';
import { observe } from './observe/observe.ts';
import { type Observed, type Pod, Question } from './observe/observed.ts';
import { staysSuspended } from './policy/policy.ts';
import type { Workload } from './workload.ts';

/** Stands for the pods that run now: older than any change, and of the old template. */
const OLD_POD: Pod = {
  ...describePod({ metadata: { name: '', uid: '', resourceVersion: '', creationTimestamp: formatTime(0) } }),
  ready: true,
  reads: {},
};

export async function predict(
  before: ObservedObject<Workload>,
  after: ObservedObject<Workload>,
  scope: Scope,
): Promise<PredictedEffect> {
  const rollout = ownRollout(before, after, scope);
  const managed = asManaged(after.object, after.view, scope);
  if (!managed) return { ...(rollout ?? whyNotManaged(after.object, after.view, scope)), causes: [] };
  const managedBefore = asManaged(before.object, before.view, scope);
  if (!managedBefore) return { ...(rollout ?? { action: 'none', why: 'opting in restarts nothing' }), causes: [] };

  const state = adopt(await observeAt(before, managedBefore, undefined, scope));
  const observed = await observeAt(after, managed, state, scope);
  if (observed.consumption.some(({ missing }) => missing))
    return { action: 'none', why: 'a source or key that it needs is missing', causes: [] };
  const result = step(state, observed);
  if (result instanceof Question) throw new Error('step asked a question that a prediction cannot answer');
  const { pending, delivery } = result.state;
  const causes = (pending ?? delivery)?.causes.filter(({ source }) => source in state.sources) ?? [];
  if (result.begun) {
    const { action, why, consumed } = result.begun;
    const { policy, workload } = managed;
    const healthy = { ...workload.rollout, readyReplicas: workload.rollout.replicas };
    const rank = policy.after.length > 0 ? undefined : rankOf(policy, healthy, state, '');
    const ranks = new Map(consumed.filter((each) => isStaged(each, scope)).map(({ name }) => [name, rank]));
    return { action, why, causes, ranks, ...(policy.check && { check: join([...policy.check.command]) }) };
  }
  if (!pending) return rollout ? { ...rollout, causes } : { action: 'none', causes: [] };
  const isNotified = pending.wait?.reason === 'Notify';
  return {
    ...(whyNotDelivered(managed) ??
      (isNotified ? { action: 'notify' } : { action: 'none', why: pending.wait?.message })),
    causes,
  };
}

export function whyNotManaged(workload: Workload, view: View, scope: Scope): Effect {
  if (!workload.annotations) return { action: 'none', why: 'its owner looks after it' };
  if (isLeftToFlagger(workload, view, scope)) return { action: 'none', why: 'Flagger looks after it' };
  return {
    action: 'none',
    why: isInScope(workload, view, scope) ? 'it has not opted in' : 'its namespace is not watched',
  };
}

export function whyNotDelivered({ workload, policy, template }: Managed): Effect | undefined {
  const problem = template.problem ?? policy.problems[0];
  if (problem) return { action: 'none', why: problem };
  return staysSuspended(policy, workload.run) ? { action: 'none', why: 'it is suspended' } : undefined;
}

/** A prediction is of what happens in the end, so all that would only put a delivery off is left out. */
async function observeAt(
  { view, sources }: ObservedObject<Workload>,
  managed: Managed,
  state: WorkloadState | undefined,
  scope: Scope,
): Promise<Observed> {
  const now = Date.now() + HOUR;
  const observed = await observe(managed, state, { ...scope, view, peek: view, sources, now, serverNow: now });
  const { policy, settings, rollout, run, consumption } = observed;
  const reads = Object.fromEntries(consumption.map(({ name }) => [name, { containers: [] }]));
  return {
    ...observed,
    // Sources that were read from a file have no time of writing, and count as changed just now.
    consumption: consumption.map((each) => ({ ...each, state: each.state && { ...each.state, seenAt: now - HOUR } })),
    policy: { ...policy, quiet: undefined, window: undefined },
    settings: { ...settings, quietPeriod: 0, dryRun: false },
    rollout: { ...rollout, aborted: false },
    run: run && { ...run, mayOverlap: true },
    recordOverwrittenAt: undefined,
    pausedBy: () => undefined,
    requests: undefined,
    pods: [{ ...OLD_POD, reads }],
    sourceUsers: [],
  };
}

/** What Kubernetes does by itself, opted in or not. */
function ownRollout(
  before: ObservedObject<Workload>,
  after: ObservedObject<Workload>,
  scope: Scope,
): Effect | undefined {
  const { kind, rollout } = after.object;
  const [was, is] = [before, after].map(({ object, view }) => templateHolder(object, view, scope)?.template?.digest);
  if (was === is || runsToCompletion(kind)) return undefined;
  const outcome = waitsForPerson(rollout.phase) ? 'but its rollout waits for you' : 'so it rolls by itself';
  return { action: 'rollout', why: `its pod template changes, ${outcome}` };
}
