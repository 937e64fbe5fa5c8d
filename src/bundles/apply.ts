import { SECOND, sleep } from '../kube/clock.ts';
import { hasStatus } from '../kube/errors.ts';
import { sameJson } from '../kube/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { claimManualAdditions, isOurs } from './drift.ts';
import { withoutValues } from './errors.ts';
import { describeEntry, entryOf, type Inventory, isCrd } from './inventory.ts';
import type { Plan, Step } from './plan.ts';
import { type Removed, removeObjects } from './remove.ts';
import { comesWithOtherKeys, PRUNE } from './retention.ts';
import type { Target } from './target.ts';

const TIME_TO_ESTABLISH = 10 * SECOND;

/** No object has this version, so an apply that carries it can create an object, but not take over a rival's. */
const CREATE_ONLY = '1';

export interface Applied {
  inventory: Inventory;
  pruned: Removed;
  /** When the first object was written, by its cluster's clock. */
  appliedAt: string | undefined;
}

/**
 * Applies what is due, in order, then prunes, and returns the inventory to keep. Before anything is applied,
 * `saveInventory` must durably store one that covers the old objects and the new; it is not called if the last one does.
 * A plan without changes writes nothing.
 */
export async function applyPlan(
  target: Target,
  plan: Plan,
  saveInventory: (inventory: Inventory) => Promise<unknown>,
): Promise<Applied> {
  const { bundle, steps, obsolete } = plan;
  const intended = intendedInventory(plan);
  if (!sameJson(intended, bundle.inventory ?? [])) await saveInventory(intended);

  const newCrds = steps
    .filter(({ manifest, due }) => due && isCrd(manifest))
    .map(({ manifest }) => manifest.metadata.name);
  const inventory: Inventory = [];
  let appliedAt: string | undefined;
  for (const step of steps) {
    const { manifest, resource } = step;
    const patience = newCrds.includes(`${resource.plural}.${resource.group}`) ? TIME_TO_ESTABLISH : 0;
    const stored = step.due ? await applyOnceServed(target, step, patience) : step.live;
    if (step.due) appliedAt ??= stored?.metadata.managedFields?.find(isOurs)?.time;
    inventory.push(entryOf(manifest, stored?.metadata.uid));
  }
  const pruned = await removeObjects(
    target,
    bundle.owner,
    obsolete,
    (entry) => bundle.neighbours?.wants(entry) ?? false,
  );
  return { inventory, pruned, appliedAt };
}

/** Covers all that is on the cluster at any moment of applying the plan. */
export function intendedInventory({ steps, obsolete }: Plan): Inventory {
  return [...steps.map(({ manifest, live }) => entryOf(manifest, live?.metadata.uid)), ...obsolete];
}

async function applyOnceServed(target: Target, step: Step, patience: number): Promise<KubeObject> {
  const giveUpAt = target.clock.elapsed() + patience;
  for (;;) {
    try {
      return await applyStep(target, step);
    } catch (error) {
      if (!hasStatus(error, 404) || target.clock.elapsed() >= giveUpAt)
        throw withoutValues(error, `apply ${describeEntry(entryOf(step.manifest))}`);
      await sleep(target.clock, SECOND / 10);
    }
  }
}

async function applyStep({ client }: Target, { manifest, resource, live }: Step): Promise<KubeObject> {
  if (live && comesWithOtherKeys(manifest, live)) {
    // Those keys are someone's data. The mark is no part of what we apply, so it stays, and saves them from repairs and pruning.
    const mark = { metadata: { uid: live.metadata.uid, annotations: { [PRUNE]: 'disabled' } } };
    await client.patch(resource, live.metadata, mark, { metadataOnly: true });
  }
  const managedFields = live && claimManualAdditions(manifest, live);
  if (managedFields) {
    const { resourceVersion } = live.metadata;
    await client.patch(resource, live.metadata, { metadata: { resourceVersion, managedFields } });
  }
  const guard = live ? { uid: live.metadata.uid } : { resourceVersion: CREATE_ONLY };
  return client.apply(resource, { ...manifest, metadata: { ...manifest.metadata, ...guard } }, { metadataOnly: true });
}
