// An id alone does not say whose a device is. Headscale counts from 1 again when its database is rebuilt, and gives
// out the same addresses too, so the id that a replica remembers may now be someone's laptop.
import type { ControlApi, ServerDevice } from './control/api.ts';
import type { Device } from './group-schema.ts';
import type { ReplicaState } from './state-secret.ts';
import type { Work } from './work.ts';

export type DeviceIdentity = Pick<Device, 'id' | 'machineKey' | 'hostname'>;

export function identityOf({ deviceId, machineKey, hostname }: ReplicaState): DeviceIdentity | undefined {
  return deviceId === undefined ? undefined : { id: deviceId, machineKey, hostname };
}

/** The machine key decides. Where either side lacks it, the device must have the replica's name, and be tagged. */
export function isSameDevice(ours: DeviceIdentity, found: ServerDevice): boolean {
  if (found.id !== ours.id) return false;
  if (ours.machineKey && found.machineKey) return ours.machineKey === found.machineKey;
  return found.tags.length > 0 && found.names.some((name) => name.toLowerCase() === ours.hostname);
}

export async function hasOwnDevice(api: ControlApi, ours: DeviceIdentity): Promise<boolean> {
  const found = await api.getDevice(ours.id);
  return found !== undefined && isSameDevice(ours, found);
}

/** Gives whether there was a device of this replica's to delete. */
export async function deleteOwnDevice(
  { runtime, subject }: Work,
  api: ControlApi,
  replica: string,
  ours: DeviceIdentity,
): Promise<boolean> {
  const found = await api.getDevice(ours.id);
  if (!found) return false;
  if (isSameDevice(ours, found)) {
    await api.deleteDevice(ours.id);
    return true;
  }
  const note = `device ${ours.id} on the control server is not the one that ${replica} joined as, so it was left alone`;
  runtime.events.warning(subject, 'DeviceNotOurs', note);
  return false;
}
