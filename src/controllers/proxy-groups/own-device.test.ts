import { expect, test } from 'vitest';
import { isSameDevice } from './own-device.ts';
import { readState } from './state-secret.ts';

const ours = { id: '1', machineKey: 'mkey:a', hostname: 'shop-0' };
const found = { id: '1', machineKey: 'mkey:a', names: ['shop-0'], tags: ['tag:k8s'] };

test.for([
  ['renamed', {}, { names: ['other'] }, true],
  ['with another key', {}, { machineKey: 'mkey:b' }, false],
  ['with another id', {}, { id: '2' }, false],
  ['known only by its name', { machineKey: undefined }, {}, true],
  ['of that name, but untagged', { machineKey: undefined }, { tags: [] }, false],
  ['with no key and another name', {}, { machineKey: '', names: ['shop-1'] }, false],
  ['of which nothing is known', { machineKey: undefined, hostname: undefined }, { names: [''] }, false],
])('a device %s', ([, ourFields, foundFields, isSame]) => {
  expect(isSameDevice({ ...ours, ...ourFields }, { ...found, ...foundFields })).toBe(isSame);
});

test('the machine key is the public half of the one in the state Secret, as in RFC 7748', () => {
  const data = { _machinekey: btoa('privkey:77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a') };
  expect(readState({ data }).machineKey).toBe('mkey:8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a');
});
