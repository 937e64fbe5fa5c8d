import { applyPlan, intendedInventory } from '../../bundles/apply.ts';
import type { Health } from '../../bundles/health.ts';
import { type Inventory, isNamespace } from '../../bundles/inventory.ts';
import { type Bundle, type Plan, planBundle } from '../../bundles/plan.ts';
import { describeRemoved } from '../../bundles/remove.ts';
import type { Target } from '../../bundles/target.ts';
import { SECOND } from '../../kube/clock.ts';
import { parseDuration } from '../../kube/durations.ts';
import { unlessStatus } from '../../kube/errors.ts';
import { formatTime, type Manifest } from '../../kube/objects.ts';
import { namespaces } from '../../kube/resources.ts';
import { listSome } from '../../kube/wording.ts';
import { type Content, objectsOf } from './content.ts';
import type { Fleet } from './fleet.ts';
import { HubError, type InstallationResult, type InstallationStatus } from './installation-status.ts';
import { type Hold, installations } from './pairs.ts';
import type { RegistrationSpec } from './schema.ts';
import type { TargetHealth } from './target-health.ts';

/** A container that crashes at once can be Ready for a moment, and a rollback must not miss that. */
const SOAK_BEFORE_ROLLBACK = 20 * SECOND;

export async function planFor(
  target: Target,
  { owner, progress: { inventory } }: InstallationStatus,
  content: Content,
  others: Pick<Bundle, 'neighbours' | 'isOutdated'>,
): Promise<Plan> {
  const shipped = objectsOf(content);
  const objects = [...(await namespaceToCreate(target, shipped, content.namespace, inventory)), ...shipped];
  return planBundle(target, { owner, objects, namespace: content.namespace ?? 'default', inventory, ...others });
}

/**
 * The target namespace is created by a first install only. Later, one that does not exist is more likely a typo, for
 * which nothing should be pruned from the namespace that serves.
 */
async function namespaceToCreate(
  { client }: Target,
  objects: readonly Manifest[],
  name: string | undefined,
  inventory: Inventory = [],
): Promise<Manifest[]> {
  if (!name || objects.length === 0 || objects.some((each) => isNamespace(each) && each.metadata.name === name))
    return [];
  const isMissing = async (): Promise<boolean> => !(await client.get(namespaces, { name }, { metadataOnly: true }));
  const isOurs =
    inventory.length > 0
      ? inventory.some((entry) => isNamespace(entry) && entry.name === name)
      : await unlessStatus(isMissing(), 403);
  return isOurs ? [{ apiVersion: namespaces.apiVersion, kind: namespaces.kind, metadata: { name } }] : [];
}

/** Carries out a plan. A turn that `isNew` is recorded as taken before the cluster is touched. */
export async function deliver(
  { deliveries, events }: Fleet,
  target: Target,
  status: InstallationStatus,
  plan: Plan,
  { action, isNew }: { action: 'repair' | 're-install'; isNew: boolean },
): Promise<void> {
  const changed = listSome(plan.changes);
  const save = async (inventory: Inventory): Promise<void> => {
    status.progress.inventory = inventory;
    if (!changed) return;
    await status.write({ phase: 'Updating', reason: 'Applying', message: `applying ${changed}` }).catch((cause) => {
      throw new HubError('could not record the turn', { cause });
    });
  };
  if (isNew) await save(intendedInventory(plan));
  const { inventory, pruned, appliedAt } = await applyPlan(target, plan, save).catch((error: unknown) => {
    deliveries.countError(installations.kind, action, error);
    throw error;
  });
  status.progress.inventory = inventory;
  if (action !== 'repair') status.progress.appliedAt ??= appliedAt;
  if (!changed) return;
  deliveries.count(installations.kind, action, 'success');
  const subject = { resource: installations, metadata: status.installation.metadata };
  const applied = listSome(plan.changes.slice(0, plan.changes.length - plan.obsolete.length));
  const note = [applied && `applied ${applied}`, describeRemoved(pruned)].filter(Boolean).join(', and ');
  if (note) events.normal(subject, action === 'repair' ? 'Repaired' : 'Applied', `knockon ${note}`);
}

export function soakOf({ rollout }: RegistrationSpec, mayRollBack = false): number {
  if (rollout?.soak !== undefined) return parseDuration(rollout.soak) ?? 0;
  return rollout?.onFailure === 'rollback' && mayRollBack ? SOAK_BEFORE_ROLLBACK : 0;
}

interface Timing {
  /** Whether a knockon on the target has had its time to notice the change. */
  settled: boolean;
  /** The registration's `rollout.soak`, in milliseconds. */
  soak: number;
  now: number;
}

/** Judges an installation whose objects are as they should be. */
export function judge(
  status: InstallationStatus,
  health: TargetHealth,
  { settled, soak, now }: Timing,
): InstallationResult {
  const { state, message } = health;
  const { rolledBack } = status.progress;
  if (rolledBack) {
    const since = `it was rolled back, since ${rolledBack.because}`;
    return { phase: 'Failed', reason: 'RolledBack', message: message ? `${since}; now ${message}` : since, health };
  }
  // Until then, what that knockon says is about the content before, whether good or bad.
  if (health.isFollowed && !settled && !status.progress.completed)
    return { phase: 'Updating', reason: 'RollingOut', message: message || 'its workloads may be about to restart' };
  if (state === 'failed') return { phase: 'Failed', reason: 'Unhealthy', message, health };
  if (state === 'progressing') return { phase: 'Updating', reason: 'RollingOut', message, health };
  const since = status.soakingSince ?? now;
  const until = since + soak;
  if (soak > 0 && now < until && !status.progress.completed) {
    const message = `it is healthy, and must stay so until ${formatTime(until)}`;
    return { phase: 'Updating', reason: 'Soaking', message, health, soak: { since, until } };
  }
  status.progress = { ...status.progress, completed: true, mayRollBack: undefined };
  return { phase: 'Current', reason: 'Current', message: 'it is applied and healthy', health };
}

export function waiting({ reason, message }: Hold, health?: Health): InstallationResult {
  return { phase: 'Waiting', reason, message, health };
}
