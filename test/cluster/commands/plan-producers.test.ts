// No producer runs here. The tests write the Secrets that it would, and its CRD has the defaults that matter.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, test } from 'vitest';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import {
  asYaml,
  certificate,
  custom,
  externalSecret,
  helmRelease,
  outcomes,
  reads,
  sealedSecret,
  sopsSecret,
} from '../../support/producers.ts';
import { controlPlanePrograms, sharedData } from '../../support/programs.ts';
import { configMap, secret } from '../../support/workloads.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());

const object = (properties = {}) => ({ type: 'object', 'x-kubernetes-preserve-unknown-fields': true, properties });
const text = (value) => ({ type: 'string', default: value });
const crd = (group, version, kind, fields = {}) => {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: object({ spec: object(fields) }) };
  return custom('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `${plural}.${group}`, {
    group,
    scope: 'Namespaced',
    names: { kind, plural },
    versions: [{ name: version, served: true, storage: true, schema }],
  });
};
const remoteRef = object({
  conversionStrategy: text('Default'),
  decodingStrategy: text('None'),
  metadataPolicy: text('None'),
  nullBytePolicy: text('Ignore'),
  aLaterPolicy: text('Unheard of'),
});
const apply = (manifests, ...flags) =>
  cluster.run(join(controlPlanePrograms, 'kubectl'), ['apply', '-f-', ...flags], asYaml(manifests));
await apply([
  crd('external-secrets.io', 'v1', 'ExternalSecret', {
    refreshInterval: text('1h'),
    data: { type: 'array', items: object({ remoteRef }) },
    target: { ...object({ creationPolicy: text('Owner') }), default: {} },
  }),
  crd('external-secrets.io', 'v1', 'SecretStore', { controller: text('default') }),
  crd('bitnami.com', 'v1alpha1', 'SealedSecret'),
  crd('helm.toolkit.fluxcd.io', 'v2', 'HelmRelease', {
    timeout: text('5m'),
    valuesFrom: { type: 'array', items: object({ valuesKey: text('values.yaml') }) },
  }),
]);
const certManager = sharedData('providers/cert-manager.crds.yaml');
if (certManager) await cluster.apply(readFileSync(certManager, 'utf8'));
await cluster.kubectl('wait', '--for=condition=Established', 'crd', '--all');

const run = async (namespace, args, manifests = []) =>
  (await knockonCommand(cluster, [...args, '-n', namespace], { input: asYaml(manifests) })).stdout;
const plan = async (namespace, ...manifests) =>
  outcomes(JSON.parse(await run(namespace, ['plan', '-f', '-', '-o', 'json'], manifests)));

const keys = { user: 'u', password: 'p' };
const [written, readers] = [secret('db', { user: 'admin', password: 'hunter2' }), [reads('user'), reads('password')]];
async function namespaceWith(manifests, ...flags) {
  const namespace = await cluster.namespace();
  await apply(manifests, '-n', namespace, ...flags);
  return namespace;
}

describe.concurrent('plan, against a cluster', () => {
  test.for([[[]], [['--server-side']]])(
    'compares a producer with the live one, applied with %j',
    async ([flags], { expect }) => {
      const store = (server) => custom('external-secrets.io/v1', 'SecretStore', 'vault', { provider: { server } });
      const release = (values) => helmRelease({ values, valuesFrom: [{ kind: 'ConfigMap', name: 'values' }] });
      const all = [
        externalSecret(keys),
        store('a'),
        release({ a: 1, b: 1 }),
        configMap('values', { a: '1' }),
        ...readers,
      ];
      const namespace = await namespaceWith([...all, written], ...flags);
      expect(await plan(namespace, ...all)).toEqual([]);
      expect(await plan(namespace, externalSecret({ ...keys, password: 'q' }))).toEqual(['may password']);
      expect(await plan(namespace, externalSecret({ user: 'u', pw: 'p' }))).toEqual(['breaks password']);
      expect(await plan(namespace, store('b'))).toEqual(['may password', 'may user']);
      expect(await plan(namespace, release({ a: 1 }))).toEqual(['unknown shop']);
      expect(await plan(namespace, all[2], configMap('values', { a: '2' }))).toEqual(['unknown shop']);
    },
  );

  test('does not miss a Secret that is yet to be made, but does miss a key that it will lack', async ({ expect }) => {
    const namespace = await cluster.namespace();
    expect(await plan(namespace, ...readers)).toEqual(['breaks password', 'breaks user']);
    expect(await plan(namespace, sealedSecret({ user: 'A' }), ...readers)).toEqual(['breaks password']);
    const open = externalSecret({}, { dataFrom: [{ extract: { key: 'db' } }] });
    expect(await plan(namespace, open, ...readers)).toEqual([]);
    await apply([open], '-n', namespace);
    expect(await plan(namespace, ...readers)).toEqual([]);
  });

  test('compares only the keys of a Secret that SOPS encrypts', async ({ expect }) => {
    const namespace = await namespaceWith([written, ...readers]);
    expect(await plan(namespace, sopsSecret(keys, 'stringData'))).toEqual(['unknown db']);
    expect(await plan(namespace, sopsSecret({ user: 'u' }))).toEqual(['breaks password', 'unknown db']);
  });

  test('reports an invalid annotation on a workload that is live', async ({ expect }) => {
    const namespace = await namespaceWith([written, ...readers]);
    expect(await plan(namespace, reads('user', { annotations: { 'knockon.dev/on-change': 'restrat' } }))).toEqual([
      'invalid user',
    ]);
  });

  test.skipIf(!certManager)("follows a Certificate under cert-manager's own CRD", async ({ expect }) => {
    const namespace = await namespaceWith([
      certificate(),
      secret('db', { 'tls.crt': 'a', 'tls.key': 'b' }),
      reads('tls.crt'),
    ]);
    expect(await plan(namespace, certificate())).toEqual([]);
    expect(await plan(namespace, certificate({ dnsNames: ['a.test'] }))).toEqual(['will tls-crt']);
  });
});

test('who and why name the producer, and who does not call a source unused', async ({ expect }) => {
  const namespace = await namespaceWith([externalSecret(keys), written, ...readers]);
  expect(await run(namespace, ['who', 'secret/db'])).toContain('secret/db is made by externalsecret/db.');
  expect(await run(namespace, ['why', 'deploy/user'])).toContain('secret/db, made by externalsecret/db');
  expect(JSON.parse(await run(namespace, ['who', 'secret/db', '-o', 'json'])).producer).toBe('externalsecret/db');
  expect(await run(namespace, ['who', 'secret/other'])).toMatch(
    /^No dependent that knockon knows uses .* It may still be in use/,
  );
});
