import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { consumptionOf } from './consumption.ts';
import { stateOfData } from './content.ts';
import { DigestKey } from './key.ts';
import { podReferences } from './pod-references.ts';
import { countsKey } from './reference.ts';

const key = new DigestKey();
const sources = { app: ['a', 'b', 'c'], later: ['b', 'X_c'] };
const stateOf = (source) =>
  sources[source.name] &&
  stateOfData(key, source, new Map(sources[source.name].map((name) => [name, Buffer.from('1')])));

/** The keys of ConfigMap "app" that count, and whether a running process sees them change. */
function consumed(container, pod = {}) {
  const found = consumptionOf(
    podReferences({ containers: [{ name: 'app', ...container }], ...pod }, 'shop'),
    stateOf,
    'shop',
  ).find(({ name }) => name === 'configmap/app');
  return (
    found &&
    `${sources.app.filter((name) => countsKey(found.selection, name)).join('')} ${found.references.every(({ live }) => live) ? 'live' : 'fixed'}${found.missing ? ` lacking ${found.missing}` : ''}`
  );
}

const all = (name, prefix?) => ({ configMapRef: { name }, prefix });
const one = (name, key, optional?) => ({ name, valueFrom: { configMapKeyRef: { name: 'app', key, optional } } });
const mount = (extra = {}) => ({ volumeMounts: [{ name: 'v', ...extra }] });
const volume = (items?) => ({ volumes: [{ name: 'v', configMap: { name: 'app', items } }] });
const items = [
  { key: 'a', path: 'dir/a' },
  { key: 'b', path: 'dirty/b' },
];

describe('what a pod consumes', () => {
  test.for([
    ['env', { env: [one('V', 'a')] }, {}, 'a fixed'],
    ['a required key that is absent', { env: [one('V', 'z'), one('W', 'y', true)] }, {}, ' fixed lacking z'],
    ['envFrom', { envFrom: [all('app')] }, {}, 'abc fixed'],
    [
      'envFrom under env',
      {
        envFrom: [all('app', 'P')],
        env: [
          { name: 'Pa', value: 'x' },
          { name: 'b', value: 'x' },
        ],
      },
      {},
      'bc fixed',
    ],
    [
      'envFrom under env that builds on it',
      { envFrom: [all('app')], env: [{ name: 'a', value: '$(a):x' }] },
      {},
      'abc fixed',
    ],
    ['envFrom under optional env', { envFrom: [all('app')], env: [one('a', 'z', true)] }, {}, 'abc fixed'],
    ['envFrom under a later one', { envFrom: [all('app'), all('later')] }, {}, 'ac fixed'],
    ['envFrom with a prefix under a later one', { envFrom: [all('app', 'X_'), all('later')] }, {}, 'ab fixed'],
    ['envFrom over an earlier one', { envFrom: [all('later'), all('app')] }, {}, 'abc fixed'],
    ['a volume', mount(), volume(), 'abc live'],
    ['items', mount(), volume(items), 'ab live'],
    ['subPath', mount({ subPath: 'b' }), volume(), 'b fixed'],
    ['subPath through items', mount({ subPath: './dir/' }), volume(items), 'a fixed'],
    [
      'subPath beside an absent item',
      mount({ subPath: 'dir' }),
      volume([...items, { key: 'z', path: 'z' }]),
      'a fixed lacking z',
    ],
    ['subPathExpr', mount({ subPathExpr: '$(POD)' }), volume(), 'abc fixed'],
    [
      'a projected volume',
      mount(),
      {
        volumes: [{ name: 'v', projected: { sources: [{ downwardAPI: {} }, { configMap: { name: 'app', items } }] } }],
      },
      'ab live',
    ],
    ['an init container', {}, { initContainers: [mount()], ...volume() }, 'abc fixed'],
    ['a sidecar', {}, { initContainers: [{ ...mount(), restartPolicy: 'Always' }], ...volume() }, 'abc live'],
    ['a volume that nothing mounts', {}, volume(), undefined],
    ['an ephemeral container', {}, { ephemeralContainers: [{ envFrom: [all('app')] }] }, undefined],
  ])('%s', ([, container, pod, expected]) => expect(consumed(container, pod)).toBe(expected));
});

describe('a digest', () => {
  test('cannot be made equal by moving a boundary', () => {
    const property = fc.property(
      fc.string(),
      fc.string({ minLength: 1 }),
      fc.string(),
      (a, b, c) => key.digest(a + b, c) !== key.digest(a, b + c),
    );
    fc.assert(property, { seed: 2 });
  });

  test('depends on the key and on where the value is', () => {
    const source = { kind: 'Secret', namespace: 'a', name: 'b' };
    const digest = (under, change) =>
      stateOfData(under, { ...source, ...change }, new Map([['k', Buffer.from('v')]])).digests.get('k');
    const digests = [
      digest(new DigestKey(), {}),
      ...[{}, { kind: 'ConfigMap' }, { namespace: 'x' }, { name: 'x' }].map((change) => digest(key, change)),
    ];
    expect(new Set(digests).size).toBe(5);
  });
});
