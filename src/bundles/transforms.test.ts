import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { matchesTarget, parsePatch, patched } from './patches.ts';
import { relocate } from './relocate.ts';
import { render, RenderError, renderInSteps } from './render.ts';

const seeded = { seed: 6, numRuns: 500 };
const object = (apiVersion: string, kind: string, rest = {}, metadata = {}) => ({
  apiVersion,
  kind,
  metadata: { name: 'a', ...metadata },
  ...rest,
});
const move = (manifest, namespaced = false) => relocate([{ manifest, resource: { namespaced } }], 'new')[0];

describe('relocate', () => {
  const annotations = { 'cert-manager.io/inject-ca-from': 'old/serving' };
  const clientConfig = { service: { name: 'hook', namespace: 'old' } };

  it.each([
    object('rbac.authorization.k8s.io/v1', 'ClusterRoleBinding', { subjects: [{ namespace: 'old' }, { name: 'g' }] }),
    object(
      'admissionregistration.k8s.io/v1',
      'ValidatingWebhookConfiguration',
      { webhooks: [{ clientConfig }] },
      { annotations },
    ),
    object(
      'admissionregistration.k8s.io/v1',
      'MutatingWebhookConfiguration',
      { webhooks: [{ clientConfig }] },
      { annotations },
    ),
    object(
      'apiextensions.k8s.io/v1',
      'CustomResourceDefinition',
      { spec: { conversion: { webhook: { clientConfig } } } },
      { annotations },
    ),
  ])('moves what a $kind refers to', (manifest) => {
    const before = JSON.stringify(manifest);
    expect(JSON.stringify(move(manifest))).toBe(before.replaceAll('"old', '"new'));
    expect(JSON.stringify(manifest)).toBe(before);
  });

  it("moves a Certificate's names, and no other text", () => {
    const spec = { dnsNames: ['old.old.svc', 'a.old.svc.old.local'], secretName: 'a.old.b' };
    expect(move(object('cert-manager.io/v1', 'Certificate', { spec }, { namespace: 'old' }), true)).toMatchObject({
      metadata: { namespace: 'new' },
      spec: { dnsNames: ['old.new.svc', 'a.new.svc.old.local'], secretName: 'a.old.b' },
    });
  });

  it('refuses two Namespaces, and a CA source without one', () => {
    const namespace = { manifest: object('v1', 'Namespace'), resource: {} };
    expect(relocate([namespace], 'new')).toEqual([]);
    expect(() => relocate([namespace, namespace], 'new')).toThrow(/more than one Namespace/);
    const crd = object(
      'apiextensions.k8s.io/v1',
      'CustomResourceDefinition',
      {},
      { annotations: { 'cert-manager.io/inject-ca-from': 'a' } },
    );
    expect(() => move(crd)).toThrow(/NAMESPACE\/NAME/);
  });
});

describe('patches', () => {
  const web = object(
    'apps/v1',
    'Deployment',
    { spec: { list: [1, 2], gone: 1, kept: 'hunter2' } },
    { labels: { a: 'b' } },
  );

  it('merges an object, and follows a list of operations', () => {
    expect(patched(web, parsePatch('spec: { list: [3], gone: null }')).spec).toEqual({ list: [3], kept: 'hunter2' });
    expect(patched(web, parsePatch('- { op: add, path: /spec/list/-, value: 3 }')).spec.list).toEqual([1, 2, 3]);
    expect(web.spec.list).toEqual([1, 2]);
  });

  it.each([
    [{}, true],
    [{ group: 'apps', version: 'v1', kind: 'Deployment', name: 'a', labelSelector: 'a in (b, c)' }, true],
    [{ group: 'batch' }, false],
    [{ namespace: 'other' }, false],
    [{ labelSelector: '!a' }, false],
  ])('matches %o: %s', (target, matches) => {
    expect(matchesTarget(web, target)).toBe(matches);
  });

  it.each(['', 'a: [', '&a { b: *a }', '- op: add', 'metadata: null', '- { op: test, path: /spec/kept, value: x }'])(
    'refuses "%s" without quoting the object',
    (text) => {
      expect(() => patched(web, parsePatch(text))).toThrow(/^(it|cannot) (?!.*hunter2)/);
    },
  );

  it('gives an object or a RenderError for any operations, and leaves prototypes alone', () => {
    const path = fc
      .array(fc.constantFrom('spec', 'list', 'kept', '0', '-', '__proto__', 'constructor', 'prototype', 'x'), {
        maxLength: 4,
      })
      .map((steps) => `/${steps.join('/')}`);
    const op = fc.constantFrom('add', 'remove', 'replace', 'move', 'copy', 'test');
    fc.assert(
      fc.property(
        fc.array(fc.record({ op, path, from: path, value: fc.jsonValue() }), { maxLength: 3 }),
        (operations) => {
          try {
            return patched(web, parsePatch(JSON.stringify(operations))).kind === 'Deployment';
          } catch (error) {
            return error instanceof RenderError;
          }
        },
      ),
      seeded,
    );
    expect(Object.keys(Object.prototype)).toEqual([]);
  });
});

describe('renderInSteps', () => {
  it('gives what render gives, errors and their lines included', async () => {
    const document = 'apiVersion: v1\nkind: A\nmetadata: { name: a }';
    const piece = fc.constantFrom(
      document,
      `${document}\ntext: |\n  ---\n  b`,
      '# note',
      '',
      'kind: B',
      `${document}\na: b: c`,
    );
    const separator = fc.constantFrom('\n---\n', '\r\n---\r\n', '\n--- # next\n', '\n...\n---\n', '\n---\n---\n');
    const outcome = (read) => Promise.resolve().then(read).catch(String);
    await fc.assert(
      fc.asyncProperty(fc.array(fc.tuple(piece, separator), { maxLength: 4 }), async (pairs) => {
        const text = pairs.flat().join('');
        expect(await outcome(() => renderInSteps(text, new Map()))).toEqual(
          await outcome(() => render(text, new Map())),
        );
      }),
      seeded,
    );
  });
});
