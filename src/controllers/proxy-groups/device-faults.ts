import type { ServerDevice } from './control/api.ts';
import type { Device } from './group-schema.ts';
import type { Replica } from './observe.ts';
import { identityOf, isSameDevice } from './own-device.ts';

/** What only the control server can tell of a replica's device. */
export type DeviceFault = Pick<Device, 'replica' | 'id' | 'missing' | 'extraTags'>;

/** A replica that has asked for a new key is being seen to, and knockon itself has deleted its device. */
export function faultOf({ ordinal, state }: Replica, faults: readonly DeviceFault[] = []): DeviceFault | undefined {
  if (state.failedKey !== undefined) return undefined;
  return faults.find(({ replica, id }) => replica === ordinal && id === state.deviceId);
}

export function findFaults(
  replicas: readonly Replica[],
  tags: readonly string[],
  devices: readonly ServerDevice[],
): DeviceFault[] {
  return replicas.flatMap(({ ordinal: replica, state }): DeviceFault[] => {
    const ours = identityOf(state);
    if (!ours) return [];
    const found = devices.find((device) => isSameDevice(ours, device));
    if (!found) return [{ replica, id: ours.id, missing: true }];
    const extraTags = tagsBeyond(found.tags, tags);
    return extraTags.length > 0 ? [{ replica, id: ours.id, extraTags }] : [];
  });
}

/** Headscale keeps tags in lower case. */
export function tagsBeyond(tags: readonly string[], allowed: readonly string[]): string[] {
  return tags.filter((tag) => !allowed.some((each) => each.toLowerCase() === tag.toLowerCase()));
}

/** Whether `spec.tags` has been edited since the replica's key or device was last given tags. */
export function hasOutdatedTags({ config }: Replica, tags: readonly string[]): boolean {
  const given = config.tags ?? tags;
  return tagsBeyond(given, tags).length + tagsBeyond(tags, given).length > 0;
}
