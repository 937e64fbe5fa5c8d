import { expect, it } from 'vitest';
import { inheritsPlaintext, kongOrigin, refusePlaintext } from './plaintext.ts';

const haproxy = { crtList: '/list' };
const service = { namespace: 'edge', name: 'admin', port: 1 };

it.each([
  [false, { haproxy, addresses: ['localhost:1', '127.8.0.1:1', '[::1]:1', '[0:0:0:0:0:0:0:1]:1', 'LOCALHOST:1'] }],
  [true, { haproxy, addresses: ['127.0.0.1:1', '10.0.0.1:1'] }],
  [true, { haproxy, addresses: ['127.0.0.1.example.com:1'] }],
  [true, { haproxy, addresses: ['localhost.example.com:1'] }],
  [true, { haproxy, service }],
  [false, { haproxy: { ...haproxy, tlsSecret: {} }, service }],
  [false, { service }],
  [false, { addresses: ['kong:1', 'https://kong:2', 'http://localhost:3/'] }],
  [true, { addresses: ['http://kong:1'], kong: { caSecret: {} } }],
])('refuses plain text: %s, for %j', (refused, spec) => {
  expect(refusePlaintext(spec, false) !== undefined).toBe(refused);
  expect(refusePlaintext(spec, true)).toBeUndefined();
});

it.each([
  ['https://kong:1', 'kong:1', {}, false],
  ['http://kong:1', 'kong:1', {}, true],
  ['https://kong:1', 'kong:1', { kong: { caSecret: {} } }, true],
  ['https://kong:1', 'https://kong:1', {}, true],
  ['http://127.0.0.1:1', '127.0.0.1:1', {}, false],
])('reaches Kong at %s for %s', (origin, address, spec, allowed) => {
  expect(kongOrigin(address, spec, allowed)).toBe(origin);
});

it('lets only a target that an earlier release worked on inherit plain text', () => {
  const statuses = [undefined, { conditions: [] }, { certificates: 1, plaintextInherited: false }, { certificates: 0 }];
  expect(statuses.map(inheritsPlaintext)).toEqual([false, false, false, true]);
});
