import { expect, test } from 'vitest';
import { DigestKey } from '../../sources/key.ts';
import { Release } from './release.ts';

const key = new DigestKey(Buffer.alloc(32));
const data = (values) => new Map(Object.entries(values).map(([name, value]) => [name, Buffer.from(value)]));
const object = (name) => `{ apiVersion: v1, kind: ConfigMap, metadata: { name: "${name}" } }`;
const copy = { kind: 'Secret', name: 's', toNamespace: 'n', type: 'Opaque', binaryKeys: [], data: data({ a: '1' }) };
const manifests = (values, configMap = 'm') => ({ manifests: [{ configMap, data: data(values) }] });
const texts = { b: object('${B:=${C}}'), a: object('${A}') };

const release = (edits = {}) =>
  new Release(key, { name: 'shop', ...manifests(texts), variables: data({ A: 'a' }), copies: [copy], ...edits });

test.for([
  ['a manifest', manifests({ ...texts, a: object('other') })],
  ['the order of manifests', manifests({ a: texts.b, b: texts.a })],
  ['a variable', { variables: data({ A: 'other' }) }],
  ['a variable that only a default uses', { variables: data({ A: 'a', C: 'c' }) }],
  ['a copied value', { copies: [{ ...copy, data: data({ a: '2' }) }] }],
  ['a copied key', { copies: [{ ...copy, data: data({ b: '1' }) }] }],
  ["a copy's type", { copies: [{ ...copy, type: 'other' }] }],
  ["a copy's namespace", { copies: [{ ...copy, toNamespace: 'other' }] }],
  ['the target namespace', { targetNamespace: 'shop' }],
  ['substitute: false', { manifests: [{ configMap: 'm', data: data(texts), substitute: false }] }],
  ['the list of copies', { copies: [copy, { ...copy, name: 't' }] }],
])('the registration hash covers %s', ([, edits]) => {
  expect(release(edits).revisionFor().registrationHash).not.toBe(release().revisionFor().registrationHash);
});

test.for([
  ['a variable that nothing uses', { variables: data({ A: 'a', UNUSED: 'x' }) }],
  ['where the manifests are kept', manifests({ 1: texts.a, 2: texts.b }, 'renamed')],
])('the hashes leave out %s', ([, edits]) => {
  expect(release(edits).revisionFor()).toEqual(release().revisionFor());
});

test("the cluster hash covers the cluster's variables as far as they are used", () => {
  const hashOf = (variables) => release().revisionFor(variables).clusterHash;
  expect(new Set([{}, { A: '' }, { A: '1' }, { B: '1' }].map(hashOf)).size).toBe(4);
  expect(hashOf({ B: '1', UNUSED: 'x', A: '2' })).toBe(hashOf({ A: '2', B: '1' }));
});

test("keys are read in sorted order, and a cluster's variables win", async () => {
  const shared = release();
  const namesFor = async (variables) =>
    (await shared.renderFor(variables)).objects.map(({ metadata }) => metadata.name);
  expect(await namesFor({ B: 'b' })).toEqual(['s', 'a', 'b']);
  expect(await namesFor({ A: 'own', C: 'c' })).toEqual(['s', 'own', 'c']);
});

test('other work runs while a bundle is rendered', async () => {
  let ran = false;
  setImmediate(() => (ran = true));
  await release().renderFor({ B: 'b' });
  expect(ran).toBe(true);
});

test('an error names the ConfigMap and the key', async () => {
  expect(() => release(manifests({ bad: '${A:=' }))).toThrow('ConfigMap m, key bad: ');
  await expect(release({ variables: data({}) }).renderFor()).rejects.toThrow('key a: no value for the variables A');
});

test('the hashes are those that release 19ca37a stored, so an upgrade starts no rollout', () => {
  const text = '${A} ${ B } $${C} $$${D} ${E#x} ${#F} ${G:=$${H}} ${I:-${J}}';
  const all = Object.fromEntries([...'ABCDEFGHIJN'].map((name) => [name, name]));
  const stored = release({ ...manifests({ text }), variables: data(all), copies: [{ ...copy, toNamespace: '${N}' }] });
  expect(stored.revisionFor(all)).toEqual({
    key: '03f2932a',
    registrationHash: 'dd35e68b93592ee2',
    clusterHash: 'b8f9d33d33f80458',
  });
});
