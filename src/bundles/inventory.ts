import * as z from 'zod';
import { keyOf, type Manifest } from '../kube/objects.ts';
import { groupOf } from '../kube/resources.ts';

const entrySchema = z.object({
  apiVersion: z.string().describe('The version that it was applied at.'),
  kind: z.string().describe('Its kind.'),
  namespace: z.string().optional().describe('Absent if it is cluster-scoped.'),
  name: z.string().describe('Its name.'),
  uid: z.string().optional().describe('Absent until it is known to exist.'),
});

/** A field for the status of whatever owns a bundle. */
export const inventorySchema = z
  .array(entrySchema)
  .optional()
  .describe('Every object that may have been installed. An object is listed before it is applied.');

export type InventoryEntry = z.infer<typeof entrySchema>;
export type Inventory = InventoryEntry[];

export function entryOf({ apiVersion, kind, metadata: { namespace, name } }: Manifest, uid?: string): InventoryEntry {
  return { apiVersion, kind, namespace, name, uid };
}

/** `Deployment.apps`, or `Secret` */
export function groupKindOf({ apiVersion, kind }: Pick<InventoryEntry, 'apiVersion' | 'kind'>): string {
  const group = groupOf(apiVersion);
  return group ? `${kind}.${group}` : kind;
}

/** The same for one object at any of its API versions. */
export function identityOf(entry: InventoryEntry): string {
  return `${groupKindOf(entry)} ${keyOf(entry)}`;
}

/** `Deployment shop/web` */
export function describeEntry(entry: InventoryEntry): string {
  return `${entry.kind} ${keyOf(entry)}`;
}

export function isCrd(object: Pick<InventoryEntry, 'apiVersion' | 'kind'>): boolean {
  return groupKindOf(object) === 'CustomResourceDefinition.apiextensions.k8s.io';
}

export function isNamespace(object: Pick<InventoryEntry, 'apiVersion' | 'kind'>): boolean {
  return groupKindOf(object) === 'Namespace';
}
