// What the operator would do if a workload were Current in one state of the cluster, and it then found another.
import type { OwnedPod } from '../../delivery/pods.ts';
import type { Cause } from '../../delivery/record.ts';
import type { View } from '../../engine/view.ts';
import { waitsForPerson } from '../../kube/rollout.ts';
import type { Effect, ObservedObject } from '../controller.ts';
import { runsToCompletion } from './kinds/kind.ts';
import { asManaged, isInScope, isLeftToFlagger, type Managed, type Scope, templateHolder } from './managed.ts';
import { observe } from './observe/observe.ts';
import { staysSuspended } from './policy/policy.ts';
import type { PodTimes } from './observe/evidence.ts';
import type { Observed } from './observe/observed.ts';
import { findNeed } from './decide/undelivered.ts';
import { findSourceChanges } from './decide/source-changes.ts';
import type { WorkloadState } from '../../delivery/workload-state/states.ts';
import { adopt } from './decide/step.ts';
import type { Workload } from './workload.ts';

/** Stands for the pods that run now: older than any change, and of the old template. */
const OLD_POD: PodTimes = {
  metadata: { name: '', uid: '', resourceVersion: '' },
  createdAt: 0,
  startedAt: [],
  current: false,
  terminating: false,
};

export async function predict(
  before: ObservedObject<Workload>,
  after: ObservedObject<Workload>,
  scope: Scope,
): Promise<Effect & { causes: Cause[] }> {
  const rollout = ownRollout(before, after, scope);
  const managed = asManaged(after.object, after.view, scope);
  if (!managed) return { ...(rollout ?? whyNotManaged(after.object, after.view, scope)), causes: [] };
  const managedBefore = asManaged(before.object, before.view, scope);
  if (!managedBefore) return { ...(rollout ?? { action: 'none', why: 'opting in restarts nothing' }), causes: [] };

  const state = adopt(await observeAt(before, managedBefore, { name: 'Adopting' }, scope));
  const observed = { ...(await observeAt(after, managed, state, scope)), pods: [OLD_POD as OwnedPod] };
  if (observed.consumption.some(({ missing }) => missing))
    return { action: 'none', why: 'a source or key that it needs is missing', causes: [] };
  const need = findNeed(state, findSourceChanges(state, observed).changes, observed);
  if ('owed' in need && 'need' in need) {
    const { action, why, causes } = need.owed;
    return { ...(whyNotDelivered(managed) ?? { action, why }), causes };
  }
  return rollout
    ? { ...rollout, causes: 'covered' in need ? need.covered.causes : [] }
    : { action: 'none', causes: [] };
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

async function observeAt(
  { view, sources }: ObservedObject<Workload>,
  managed: Managed,
  state: WorkloadState,
  scope: Scope,
): Promise<Observed> {
  const observed = await observe(managed, state, { ...scope, view, peek: view, sources, now: 0, clockSkew: 0 });
  return { ...observed, rewrittenAt: undefined };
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
