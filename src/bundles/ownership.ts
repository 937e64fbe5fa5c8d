import type { Metadata } from '../kube/objects.ts';
import { describeEntry, type InventoryEntry } from './inventory.ts';

/** On every installed object: the bundle that it belongs to. Empty on what a bundle left behind for any other. */
export const BUNDLE_ANNOTATION = 'knockon.dev/bundle';

/** An object that has lost its annotation, as after `kubectl replace`, is still known by its uid. */
export function belongsTo(owner: string, live: Metadata, recorded: InventoryEntry | undefined): boolean {
  const mark = live.annotations?.[BUNDLE_ANNOTATION];
  return mark === undefined ? live.uid === recorded?.uid : mark === owner;
}

export function isLeftBehind(live: Metadata): boolean {
  return live.annotations?.[BUNDLE_ANNOTATION] === '';
}

export function describeConflict(owner: string, entry: InventoryEntry, live: Metadata): string {
  const mark = live.annotations?.[BUNDLE_ANNOTATION];
  return mark
    ? `${describeEntry(entry)} belongs to ${mark}: take it out of one of the two or, if that is gone, hand it over with the annotation ${BUNDLE_ANNOTATION}=${owner}`
    : `${describeEntry(entry)} exists and was not installed by knockon: delete it, or hand it over with the annotation ${BUNDLE_ANNOTATION}=${owner}`;
}
