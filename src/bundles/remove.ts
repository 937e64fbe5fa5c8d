import { groupOf } from '../kube/resources.ts';
import { withoutValues } from './errors.ts';
import { describeEntry, type Inventory, type InventoryEntry, isCrd, isNamespace } from './inventory.ts';
import { belongsTo, BUNDLE_ANNOTATION } from './ownership.ts';
import { readInstalled, type Target } from './target.ts';

/**
 * Deletes what a bundle installed. CRDs and namespaces stay, free for any bundle to take up. Returns, for people, the
 * objects that finalizers still hold: call it again until there are none.
 */
export async function removeBundle(target: Target, owner: string, inventory: Inventory = []): Promise<string[]> {
  // The bundle's own custom objects go first, while the controller that must release them still runs.
  const ownGroups = inventory.filter(isCrd).map(({ name }) => name.slice(name.indexOf('.') + 1));
  const isOwnKind = ({ apiVersion }: InventoryEntry): boolean => ownGroups.includes(groupOf(apiVersion));
  for (const stage of [inventory.filter(isOwnKind), inventory.filter((entry) => !isOwnKind(entry))]) {
    const held = await removeObjects(target, owner, stage);
    if (held.length > 0) return held.map(describeEntry);
  }
  return [];
}

/** Goes in reverse order, leaves alone what is now another's, and returns what finalizers still hold. */
export async function removeObjects(target: Target, owner: string, entries: Inventory): Promise<Inventory> {
  const held: Inventory = [];
  for (const entry of entries.toReversed()) {
    const gone = await removeObject(target, owner, entry).catch((error: unknown) => {
      throw withoutValues(error, `remove ${describeEntry(entry)}`);
    });
    if (!gone) held.push(entry);
  }
  return held;
}

async function removeObject(target: Target, owner: string, entry: InventoryEntry): Promise<boolean> {
  const { client } = target;
  const found = await readInstalled(target, entry, { metadataOnly: true });
  if (!found || !belongsTo(owner, found.live.metadata, entry)) return true;
  const { resource, live } = found;
  const { uid, deletionTimestamp, finalizers = [] } = live.metadata;
  if (isCrd(entry) || isNamespace(entry)) {
    const patch = { metadata: { uid, annotations: { [BUNDLE_ANNOTATION]: '' } } };
    await client.patch(resource, entry, patch, { metadataOnly: true });
    return true;
  }
  if (!deletionTimestamp) await client.delete(resource, live.metadata);
  return finalizers.length === 0;
}
