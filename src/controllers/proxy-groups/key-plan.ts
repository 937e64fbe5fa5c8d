import { HOUR, SECOND } from '../../kube/clock.ts';
import type { AuthKey } from './config-secret.ts';
import { type DeviceIdentity, identityOf } from './own-device.ts';
import type { ReplicaState } from './state-secret.ts';

/** Long enough for a node to be added and an image pulled; short, since a crash can lose track of a key. */
export const KEY_LIFETIME = HOUR;
/** For a replica that rejects one key after another. */
export const REISSUE_INTERVAL = 30 * SECOND;

export type KeyPlan =
  /** The replica has logged in. */
  | { action: 'drop' }
  | { action: 'keep'; until: number }
  | { action: 'mint'; replaces: AuthKey['replaces']; deleteDevice?: DeviceIdentity | undefined; revokeKey?: AuthKey };

export function planKey(key: AuthKey | undefined, state: ReplicaState, now: number): KeyPlan {
  if (hasLoggedIn(key, state)) return { action: 'drop' };
  const asks = state.failedKey !== undefined;
  const mint: KeyPlan = asks
    ? { action: 'mint', replaces: state.deviceId ?? '', deleteDevice: identityOf(state) }
    : { action: 'mint', replaces: key?.replaces };
  if (!key || !isUsable(key, now)) return mint;
  if (state.failedKey !== key.value) return { action: 'keep', until: key.issuedAt + KEY_LIFETIME };

  const due = key.replaces === undefined ? now : key.issuedAt + REISSUE_INTERVAL;
  return now < due ? { action: 'keep', until: due } : { ...mint, revokeKey: key };
}

/** The key, if it could still admit a device, and nobody has used it. */
export function unusedKey(key: AuthKey | undefined, state: ReplicaState, now: number): AuthKey | undefined {
  return key && isUsable(key, now) && !hasLoggedIn(key, state) ? key : undefined;
}

export function isUsable(key: AuthKey, now: number): boolean {
  return now < key.issuedAt + KEY_LIFETIME;
}

/** A pod can withdraw its request and still show its old device, which proves nothing about the new key. */
function hasLoggedIn(key: AuthKey | undefined, { deviceId, failedKey }: ReplicaState): boolean {
  return failedKey === undefined && deviceId !== undefined && deviceId !== key?.replaces;
}
