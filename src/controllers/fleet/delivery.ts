import { applyPlan, intendedInventory } from '../../bundles/apply.ts';
import { checkHealth, type Health } from '../../bundles/health.ts';
import type { Inventory } from '../../bundles/inventory.ts';
import { type Plan, planBundle } from '../../bundles/plan.ts';
import type { Target } from '../../bundles/target.ts';
import { RECORD } from '../../delivery/record.ts';
import { workloadStatusOf } from '../../delivery/workload-state/index.ts';
import { SECOND } from '../../kube/clock.ts';
import { formatTime, type KubeObject, type Manifest } from '../../kube/objects.ts';
import { listSome } from '../../kube/wording.ts';
import type { Fleet } from './fleet.ts';
import { HubError, type InstallationResult, type InstallationStatus } from './installation-status.ts';
import { installations, sameRevision } from './pairs.ts';
import type { Revision } from './schema.ts';
import type { Hold } from './summary.ts';

/** How long, beyond the quiet period, a knockon on the target is given to begin the restarts that a change causes. */
const TIME_TO_NOTICE = 3 * SECOND;

export function planFor(target: Target, status: InstallationStatus, objects: Manifest[]): Promise<Plan> {
  return planBundle(target, {
    owner: status.owner,
    objects,
    namespace: 'default',
    inventory: status.progress.inventory,
  });
}

/** Carries out a plan for `revision`. The turn is recorded as taken before the cluster is touched. */
export async function deliver(
  { deliveries, events }: Fleet,
  target: Target,
  status: InstallationStatus,
  plan: Plan,
  revision: Revision,
): Promise<void> {
  const changed = listSome(plan.changes);
  const save = async (inventory: Inventory): Promise<void> => {
    status.progress.inventory = inventory;
    if (!changed) return;
    await status.write({ phase: 'Updating', reason: 'Applying', message: `applying ${changed}` }).catch((cause) => {
      throw new HubError('could not record the turn', { cause });
    });
  };
  if (!sameRevision(status.progress.taken, revision)) {
    status.progress = { ...status.progress, taken: revision, completed: false };
    await save(intendedInventory(plan));
  }
  const action = status.progress.completed ? 'repair' : 're-install';
  try {
    status.progress.inventory = await applyPlan(target, plan, save);
  } catch (error) {
    deliveries.countError(installations.kind, action, error);
    throw error;
  }
  if (!changed) return;
  deliveries.count(installations.kind, action, 'success');
  const subject = { resource: installations, metadata: status.installation.metadata };
  events.normal(subject, action === 'repair' ? 'Repaired' : 'Applied', `Applied or pruned ${changed}`);
}

/** How long after a change its workloads may look healthy only because a knockon there has yet to restart them. */
export function timeToSettle({ settings }: Fleet, { steps }: Plan): number {
  return steps.some(({ live }) => live?.metadata.annotations?.[RECORD]) ? settings.quietPeriod + TIME_TO_NOTICE : 0;
}

export function healthOn(target: Target, status: InstallationStatus): Promise<Health> {
  return checkHealth(target, status.progress.inventory, owedDelivery);
}

interface Timing {
  /** Whether a knockon on the target has had its time to begin restarts. */
  settled: boolean;
  /** The registration's `rollout.soak`, in milliseconds. */
  soak: number;
  now: number;
}

/** Judges an installation whose objects are as they should be. */
export function judge(status: InstallationStatus, health: Health, { settled, soak, now }: Timing): InstallationResult {
  const { state, message } = health;
  if (state === 'failed') return { phase: 'Failed', reason: 'Unhealthy', message, health };
  if (state === 'progressing') return { phase: 'Updating', reason: 'RollingOut', message, health };
  if (!settled && !status.progress.completed)
    return { phase: 'Updating', reason: 'RollingOut', message: 'its workloads may be about to restart', health };
  const since = status.soakingSince ?? now;
  const until = since + soak;
  if (soak > 0 && now < until && !status.progress.completed) {
    const message = `it is healthy, and must stay so until ${formatTime(until)}`;
    return { phase: 'Updating', reason: 'Soaking', message, health, soak: { since, until } };
  }
  status.progress.completed = true;
  return { phase: 'Current', reason: 'Current', message: 'it is applied and healthy', health };
}

export function waiting({ reason, message }: Hold, health?: Health): InstallationResult {
  return { phase: 'Waiting', reason, message, health };
}

/** What a knockon that runs on the target has yet to do for a workload. */
function owedDelivery({ metadata }: KubeObject): string | undefined {
  const state = workloadStatusOf(metadata.annotations?.[RECORD])?.state;
  return state === 'Waiting' || state === 'Delivering'
    ? 'the knockon on that cluster has not yet delivered a change to it'
    : undefined;
}
