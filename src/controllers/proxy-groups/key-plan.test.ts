import { expect, it } from 'vitest';
import { KEY_LIFETIME, planKey, REISSUE_INTERVAL, unusedKey } from './key-plan.ts';

const key = { id: 'k1', value: 'one', issuedAt: 0 };
const reissued = { ...key, replaces: 'old' };
const keep = { action: 'keep', until: KEY_LIFETIME };

it.each([
  ['a new replica gets a key', undefined, {}, 0, { action: 'mint' }],
  ['it is kept until used', key, {}, KEY_LIFETIME - 1, keep],
  ['or expired', key, {}, KEY_LIFETIME, { action: 'mint' }],
  ['login drops it', key, { deviceId: 'd' }, 0, { action: 'drop' }],
  ['a device needs none', undefined, { deviceId: 'd' }, 0, { action: 'drop' }],
  [
    'an empty request is one',
    undefined,
    { deviceId: 'd', failedKey: '' },
    0,
    { action: 'mint', replaces: 'd', deleteDevice: { id: 'd' } },
  ],
  ['a failed key is revoked', key, { failedKey: 'one' }, 0, { action: 'mint', replaces: '', revokeKey: key }],
  ['a request is answered once', reissued, { deviceId: 'old', failedKey: 'zero' }, 0, keep],
  ['a second request waits', reissued, { failedKey: 'one' }, 1, { action: 'keep', until: REISSUE_INTERVAL }],
  ['the old device is no login', reissued, { deviceId: 'old' }, 0, keep],
  ['a new device is', reissued, { deviceId: 'new' }, 0, { action: 'drop' }],
  ['expiry alone deletes no device', reissued, { deviceId: 'old' }, KEY_LIFETIME, { action: 'mint', replaces: 'old' }],
])('%s', (_name, held, state, now, plan) => {
  expect(planKey(held, state, now)).toEqual(plan);
});

it('only a key that could still be used is worth revoking', () => {
  expect(unusedKey(key, {}, 0)).toBe(key);
  expect(unusedKey(key, {}, KEY_LIFETIME)).toBeUndefined();
  expect(unusedKey(key, { deviceId: 'd' }, 0)).toBeUndefined();
});
