import { groupOf } from '../kube/resources.ts';
import { listSome } from '../kube/wording.ts';
import { withoutValues } from './errors.ts';
import { describeEntry, groupKindOf, type Inventory, type InventoryEntry, isCrd } from './inventory.ts';
import { belongsTo, BUNDLE_ANNOTATION } from './ownership.ts';
import { isRetained } from './retention.ts';
import { readInstalled, type Target } from './target.ts';

/** What one pass has done. `held` are deleted, but finalizers still hold them. */
export type Removed = Record<'deleted' | 'released' | 'held', Inventory>;

/** Says which objects to release, beside those that are always retained. */
export type Spares = (entry: InventoryEntry) => boolean | Promise<boolean>;

/** Deletes or releases what a bundle installed. Call it again until nothing is `held`. */
export async function removeBundle(
  target: Target,
  owner: string,
  inventory: Inventory = [],
  spares?: Spares,
): Promise<Removed> {
  // The bundle's own custom objects go first, while the controller that must release them still runs.
  const ownGroups = inventory.filter(isCrd).map(({ name }) => name.slice(name.indexOf('.') + 1));
  const isOwnKind = ({ apiVersion }: InventoryEntry): boolean => ownGroups.includes(groupOf(apiVersion));
  const first = await removeObjects(target, owner, inventory.filter(isOwnKind), spares);
  if (first.held.length > 0) return first;
  const others = inventory.filter((entry) => !isOwnKind(entry));
  const { deleted, released, held } = await removeObjects(target, owner, others, spares);
  return { deleted: [...first.deleted, ...deleted], released: [...first.released, ...released], held };
}

/** Goes in reverse order, and leaves alone what is now another's. */
export async function removeObjects(
  target: Target,
  owner: string,
  entries: Inventory,
  spares?: Spares,
): Promise<Removed> {
  const removed: Removed = { deleted: [], released: [], held: [] };
  for (const entry of entries.toReversed()) {
    const outcomes = await removeObject(target, owner, entry, spares).catch((error: unknown) => {
      throw withoutValues(error, `remove ${describeEntry(entry)}`);
    });
    for (const outcome of outcomes) removed[outcome].push(entry);
  }
  return removed;
}

/** `deleted Deployment shop/web; kept PersistentVolumeClaim shop/data`, or nothing. */
export function describeRemoved({ deleted, released }: Removed): string {
  return Object.entries({ deleted, kept: released })
    .filter(([, entries]) => entries.length > 0)
    .map(([verb, entries]) => `${verb} ${listSome(entries.map(describeEntry))}`)
    .join(', and ');
}

async function removeObject(
  target: Target,
  owner: string,
  entry: InventoryEntry,
  spares: Spares | undefined,
): Promise<(keyof Removed)[]> {
  const { client } = target;
  const found = await readInstalled(target, entry, { metadataOnly: !groupKindOf(entry).startsWith('StatefulSet.') });
  if (!found || !belongsTo(owner, found.live.metadata, entry)) return [];
  const { resource, live } = found;
  const { resourceVersion, deletionTimestamp, finalizers = [] } = live.metadata;
  if (isRetained(entry, live) || (await spares?.(entry))) {
    // The guard keeps this from undoing another bundle's takeover.
    const patch = { metadata: { resourceVersion, annotations: { [BUNDLE_ANNOTATION]: '' } } };
    await client.patch(resource, entry, patch, { metadataOnly: true });
    return ['released'];
  }
  if (deletionTimestamp) return finalizers.length > 0 ? ['held'] : [];
  await client.delete(resource, live.metadata);
  return finalizers.length > 0 ? ['deleted', 'held'] : ['deleted'];
}
