import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { FINALIZER, providerKinds } from '../../../src/controllers/providers/schema.ts';
import { configMaps, defineResource, deployments, secrets } from '../../../src/kube/resources.ts';
import { startGithub } from '../../stand-ins/github.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { findProgram, root } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { startRegistry, USER } from './registry.ts';
import {
  components,
  conditionOf,
  metadata,
  provider,
  releaseConfigMap,
  resourceOf,
  rollOut,
} from './small-provider.ts';

const clusterRoles = defineResource('rbac.authorization.k8s.io/v1', 'ClusterRole', 'clusterroles', 'Cluster');
const crds = defineResource(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
  'customresourcedefinitions',
  'Cluster',
);
const registryProgram = await findProgram('docker-registry');
const namespace = 'capi-system';
const example = readFileSync(join(root, 'examples/providers/cluster-api.yaml'), 'utf8');
const docs = readFileSync(join(root, 'docs/controllers/providers.md'), 'utf8');
let cluster, client, operator, github;

const apply = (...objects: object[]) => cluster.apply(objects, namespace);
const secret = (name: string, stringData: object) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name },
  stringData,
});
const configMap = (name: string, value = 'x') =>
  `{ apiVersion: v1, kind: ConfigMap, metadata: { name: ${name} }, data: { key: ${value} } }`;
const files = (name: string, version: string) => ({
  'metadata.yaml': metadata(),
  'components.yaml': components(name, version),
});

/** One provider of the small kind, and the ways to look at it. */
function subject(name: string, { kind = 'AddonProvider', within = namespace } = {}) {
  const key = { name, namespace: within };
  const get = () => client.get(resourceOf(kind), key);
  const reaches = (reason: string, also = (_object) => true) =>
    until(async () => {
      const object = await get();
      expect(conditionOf(object)).toMatchObject({ reason });
      return also(object) && object;
    });
  return {
    key,
    get,
    reaches,
    declare: (spec?: object) => cluster.apply(provider(kind, name, spec), within),
    installs: (version: string) =>
      reaches('WaitingForComponents', ({ status }) => status.installedVersion === version && status.fingerprint),
    failsWith: async (reason: string) => conditionOf(await reaches(reason)).message,
    container: async () => (await client.get(deployments, key))?.spec.template.spec.containers[0],
    delete: () => client.delete(resourceOf(kind), key),
    isGone: () => until(async () => !(await get())),
  };
}

beforeAll(async () => {
  [cluster, github] = await Promise.all([startCluster(), startGithub()]);
  client = cluster.client;
  cluster.onStop(() => github.stop());
  operator = await startOperator(cluster, {
    controllers: ['providers', 'workloads'],
    providerNamespaces: [namespace, 'second'],
    args: [`--github-url=${github.url}`, '--resync-period=4s', '--quiet-period=100ms'],
  });
});
afterAll(() => cluster?.stop());

it('installs the example, which is the one in the docs, from the built-in URLs', async () => {
  expect(docs).toContain(example);
  github.publish('kubernetes-sigs/cluster-api', 'v1.11.0', {
    'metadata.yaml': metadata(),
    'core-components.yaml': components('cluster-api', 'v1.11.0'),
    'bootstrap-components.yaml': components('kubeadm', 'v1.11.0'),
  });
  await cluster.apply(example);
  const core = subject('cluster-api', { kind: 'CoreProvider' });
  const kubeadm = subject('kubeadm', { kind: 'BootstrapProvider' });
  for (const each of [core, kubeadm]) {
    await each.installs('v1.11.0');
    await rollOut(cluster, namespace);
    const { status } = await each.reaches('Available');
    expect(status.conditions.map(({ type }) => type)).toEqual(['PreflightCheckPassed', 'ProviderInstalled', 'Ready']);
  }
  expect((await kubeadm.container()).args).toContain('--v=2');
  expect(operator.writes.find(({ path }) => path.includes(`/${namespace}/`)).body).toContain(FINALIZER);
});

describe.concurrent('a provider', () => {
  it('of any kind is installed, labelled, and removed but for its CRDs', async () => {
    const labels = [];
    for (const [index, { resource }] of providerKinds.slice(2).entries()) {
      const each = subject(`kind${index}`, resource);
      await apply(releaseConfigMap(each.key.name, 'v1.0.0'));
      await each.declare();
      await each.installs('v1.0.0');
      labels.push((await client.get(clusterRoles, each.key)).metadata.labels['cluster.x-k8s.io/provider']);
      await each.delete();
      await each.isGone();
      expect([await client.get(clusterRoles, each.key), await each.container()]).toEqual([undefined, undefined]);
      expect(await client.get(crds, { name: `things.kind${index}.example.com` })).toBeDefined();
    }
    expect(labels.join(' ')).toBe(
      'control-plane-kind0 infrastructure-kind1 ipam-kind2 addon-kind3 runtime-extension-kind4',
    );
  });

  it('keeps the latest that it found, follows edits to that release, and prunes on an upgrade', async () => {
    const addon = subject('latest');
    const compressed = releaseConfigMap('latest', 'v1.10.0', configMap('latest-old'));
    compressed.binaryData = { components: gzipSync(compressed.data.components).toString('base64') };
    delete compressed.data.components;
    await apply(compressed, releaseConfigMap('latest', 'v1.9.0'));
    await addon.declare();
    expect((await addon.installs('v1.10.0')).spec.version).toBeUndefined();

    await apply(
      releaseConfigMap('latest', 'v1.11.0'),
      releaseConfigMap('latest', 'v1.10.0', configMap('latest-old', 'edited')),
    );
    await until(async () => (await client.get(configMaps, { namespace, name: 'latest-old' })).data.key === 'edited');
    expect((await addon.installs('v1.10.0')).status.resolvedVersion).toBe('v1.10.0');

    await addon.declare({ version: ' v1.11.0 ' });
    expect((await addon.installs('v1.11.0')).status.resolvedVersion).toBeUndefined();
    expect(await client.get(configMaps, { namespace, name: 'latest-old' })).toBeUndefined();
    await rollOut(cluster, namespace, 'latest');
    await addon.reaches('Available');
    await addon.declare({ version: 'v1.9.0' });
    await addon.reaches('UnsupportedProviderDowngradeReason');
  });

  it('is left running by an upgrade that the server would refuse, and runs again on going back', async () => {
    const addon = subject('refused');
    const broken = '{ apiVersion: v1, kind: Service, metadata: { name: refused }, spec: { type: "${PASSWORD}" } }';
    await apply(secret('refused', { PASSWORD: 'hunter2-refused' }));
    await apply(releaseConfigMap('refused', 'v1.0.0'), releaseConfigMap('refused', 'v1.1.0', broken));
    const configSecret = { name: 'refused' };
    await addon.declare({ version: 'v1.0.0', configSecret });
    await addon.installs('v1.0.0');
    await addon.declare({ version: 'v1.1.0', configSecret });
    const failed = await addon.reaches('ComponentsUpgradeError');
    expect(conditionOf(failed, 'ProviderUpgraded').message).toMatch(/Service capi-system\/refused.*spec\.type/);
    expect([failed.status.fingerprint, failed.status.observedGeneration]).toEqual([undefined, 1]);
    expect((await client.get(deployments, addon.key)).metadata.generation).toBe(1);

    await addon.declare({ version: 'v1.0.0', configSecret });
    expect(conditionOf(await addon.installs('v1.0.0'), 'ProviderUpgraded')).toBeUndefined();
  });

  it('names a missing Secret, then all missing variables, and never a value', async () => {
    const addon = subject('variables');
    const manifests = '\uFEFFapiVersion: v1\nkind: ConfigMap\nmetadata: { name: "${NAME}" }\ndata: { key: "${KEY}" }';
    await apply(releaseConfigMap('variables', 'v1.0.0'));
    await apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'more' }, data: { manifests } });
    await addon.declare({ configSecret: { name: 'variables' }, additionalManifests: { name: 'more' } });
    expect(await addon.failsWith('SourceMissing')).toContain('secret/variables does not exist');
    await apply(secret('variables', {}));
    expect(await addon.failsWith('ComponentsFetchError')).toContain('variables KEY, NAME');
    expect((await addon.get()).status.observedGeneration).toBe(1);
    await apply(secret('variables', { NAME: 'hunter2_NAME', KEY: 'hunter2' }));
    expect(await addon.failsWith('InstallFailed')).toContain('ConfigMap capi-system/${NAME}');
    await apply(secret('variables', { NAME: 'additional', KEY: 'hunter2' }));
    await addon.installs('v1.0.0');
    expect((await client.get(configMaps, { namespace, name: 'additional' })).data).toEqual({ key: 'hunter2' });
    const events = async () =>
      (await cluster.events(namespace, 'variables')).map(({ type, reason }) => `${type} ${reason}`);
    await until(async () => (await events()).includes('Normal Installed'));
    expect(await events()).toEqual(expect.arrayContaining(['Warning SourceMissing', 'Warning InstallFailed']));
  });

  it('keeps all that it has when its components or additional manifests become empty, unless it allows that', async () => {
    const addon = subject('emptied');
    const release = releaseConfigMap('emptied', 'v1.0.0');
    const more = (manifests) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'emptied' },
      data: { manifests },
    });
    const added = () => client.get(configMaps, { namespace, name: 'emptied-extra' });
    const additionalManifests = { name: 'emptied' };
    await apply(release, more(configMap('emptied-extra')));
    await addon.declare({ additionalManifests });
    await addon.installs('v1.0.0');

    await apply({ ...release, data: { ...release.data, components: '' } });
    expect(await addon.failsWith('EmptyBundle')).toContain("no objects come from the release's components");
    await apply(release);
    await addon.installs('v1.0.0');
    await apply(more('# nothing'));
    expect(await addon.failsWith('EmptyBundle')).toMatch(/from spec.additionalManifests.*spec.allowEmpty/);
    expect([await added(), await addon.container()]).toEqual([expect.anything(), expect.anything()]);

    await addon.declare({ additionalManifests, allowEmpty: true });
    await addon.installs('v1.0.0');
    expect([await added(), await addon.container()]).toEqual([undefined, expect.anything()]);
  });

  it('is repaired, while what other controllers fill in stays', async () => {
    const addon = subject('repaired');
    await apply(releaseConfigMap('repaired', 'v1.0.0'));
    await addon.declare();
    await addon.installs('v1.0.0');
    const crd = { name: 'things.repaired.example.com' };
    const caBundle = Buffer.from(cluster.ca).toString('base64');
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
    await client.patch(clusterRoles, addon.key, { rules, metadata: { labels: null } });
    await client.patch(crds, crd, {
      metadata: { labels: null },
      spec: { conversion: { webhook: { clientConfig: { caBundle } } } },
    });
    await client.delete(secrets, { namespace, name: 'repaired-credentials' });
    await cluster.kubectl('set', 'image', '-n', namespace, 'deployment/repaired', 'manager=edited');

    await until(async () => (await addon.container()).image === 'example.com/repaired:v1.0.0');
    await until(() => client.get(secrets, { namespace, name: 'repaired-credentials' }));
    const labelledAgain = (resource, name) =>
      until(async () => {
        const object = await client.get(resource, name);
        return object.metadata.labels && object;
      });
    expect((await labelledAgain(clusterRoles, addon.key)).rules).toEqual(rules);
    expect((await labelledAgain(crds, crd)).spec.conversion.webhook.clientConfig.caBundle).toBe(caBundle);

    await addon.installs('v1.0.0');
    const reports = operator.writes
      .filter(({ path, body }) => path.endsWith('/repaired/status') && body.includes('WaitingForComponents'))
      .map(({ body }) => body.includes('"fingerprint"'));
    expect(new Set(reports)).toEqual(new Set([true]));
  });

  it("takes no other's object, and does no harm as a namesake", async () => {
    const [first, rival, namesake] = [subject('first'), subject('rival'), subject('first', { within: 'second' })];
    await apply(
      releaseConfigMap('first', 'v1.0.0', configMap('shared')),
      releaseConfigMap('rival', 'v1.0.0', configMap('shared')),
    );
    await first.declare();
    await first.installs('v1.0.0');
    await Promise.all([rival.declare(), namesake.declare()]);
    expect(await rival.failsWith('Conflict')).toContain('belongs to AddonProvider/capi-system/first');
    expect(await rival.container()).toBeUndefined();
    await namesake.reaches('MoreThanOneExists');
    await namesake.delete();
    await namesake.isGone();
    await first.installs('v1.0.0');
    expect(await client.get(clusterRoles, first.key)).toBeDefined();
    await first.delete();
    await rival.installs('v1.0.0');
  });

  it('takes over an object once it is handed over', async () => {
    const addon = subject('moved');
    await cluster.apply(configMap('moved', 'old'), namespace);
    await apply(releaseConfigMap('moved', 'v1.0.0', configMap('moved', 'new')));
    await addon.declare();
    const [annotation] = /knockon\.dev\/bundle=\S+/.exec(await addon.failsWith('Conflict'));
    await cluster.kubectl('annotate', '-n', namespace, 'configmap/moved', annotation);
    await addon.installs('v1.0.0');
    expect((await client.get(configMaps, addon.key)).data.key).toBe('new');
  });

  it('counts, like its Secret, only in the provider namespaces', async () => {
    const within = await cluster.namespace();
    const [outside, inside] = [subject('outside', { within }), subject('inside')];
    await cluster.apply([releaseConfigMap('outside', 'v1.0.0'), secret('theirs', { A: 'b' })], within);
    await Promise.all([outside.declare(), inside.declare({ configSecret: { name: 'theirs', namespace: within } })]);
    expect(await inside.failsWith('NamespaceNotAllowed')).toContain('spec.configSecret.namespace');
    expect((await outside.reaches('NamespaceNotAllowed')).metadata.finalizers).toBeUndefined();

    const [{ metadata }] = await cluster.apply(configMap('bystander'), within);
    const inventory = [
      { apiVersion: 'v1', kind: 'ConfigMap', namespace: within, name: 'bystander', uid: metadata.uid },
    ];
    await client.patch(resourceOf('AddonProvider'), outside.key, { status: { inventory } }, { subresource: 'status' });
    await client.patch(resourceOf('AddonProvider'), outside.key, { metadata: { finalizers: [FINALIZER] } });
    await outside.delete();
    await outside.isGone();
    expect(operator.proxy.requests.filter(({ path }) => path.startsWith(`/api/v1/namespaces/${within}/`))).toEqual([]);
  });

  it.each([
    ['spec.secretName', { secretName: 'a' }],
    ['spec.manager.gracefulShutDown', { manager: { gracefulShutDown: '1s' } }],
    ['controller.recoverPanic', { additionalDeployments: { a: { manager: { controller: { recoverPanic: false } } } } }],
    ['containers[0].image', { deployment: { containers: [{ name: 'a', image: { tag: 'b' } }] } }],
    ['manifestPatches or patches', { manifestPatches: ['a'], patches: [{ patch: 'b' }] }],
  ])('is refused for %s', async (field, spec) => {
    await expect(subject('unsupported').declare(spec)).rejects.toThrow(field);
  });

  it.each([
    ['IncorrectVersionFormat', { version: 'v1.11' }, 'spec.version'],
    ['InvalidSpec', { manager: { syncPeriod: '10' } }, 'spec.manager.syncPeriod'],
    ['FetchConfigValidationError', { fetchConfig: undefined }, 'is not a well-known addon provider'],
    ['CAPIVersionIncompatibility', { version: 'v2.0.0' }, 'no release series'],
    ['ComponentsCustomizationError', { deployment: { containers: [{ name: 'a' }] } }, 'spec.deployment.containers'],
    ['ComponentsPatchError', { patches: [{ patch: '[{ op: remove, path: /a }]' }] }, 'spec.patches[0]'],
  ])('stalls with %s', async (reason, spec, field) => {
    const addon = subject(reason.toLowerCase());
    await apply(releaseConfigMap(addon.key.name, spec.version === 'v2.0.0' ? spec.version : 'v1.0.0'));
    await addon.declare(spec);
    const stalled = await addon.reaches(reason);
    expect(conditionOf(stalled, 'Stalled').message).toContain(field);
    expect(stalled.status.observedGeneration).toBe(1);
  });

  it('can leave its pods to the workloads controller, for a value that only reaches a Secret', async () => {
    const addon = subject('rotated');
    const [, optIn] = /```yaml\n(patches:[^`]+)```/.exec(docs);
    const env = [{ name: 'A', valueFrom: { secretKeyRef: { name: 'rotated-credentials', key: 'password' } } }];
    const deployment = () => client.get(deployments, addon.key);
    await apply(releaseConfigMap('rotated', 'v1.0.0'), secret('rotated', { PASSWORD: 'hunter2-old' }));
    await addon.declare({
      ...parse(optIn),
      configSecret: { name: 'rotated' },
      deployment: { containers: [{ name: 'manager', env }] },
    });
    await until(async () => (await deployment()).metadata.annotations['knockon.dev/record']);
    await rollOut(cluster, namespace, 'rotated');
    await apply(secret('rotated', { PASSWORD: 'hunter2-new' }));
    const restarted = await until(async () => (await deployment()).spec.template.metadata.annotations);

    await client.patch(deployments, addon.key, { spec: { replicas: 5 } });
    await until(async () => (await deployment()).spec.replicas === 1);
    expect((await deployment()).spec.template.metadata.annotations).toEqual(restarted);
    await addon.delete();
    await addon.isGone();
  });

  it('waits while deliveries are paused', async () => {
    const addon = subject('paused', { within: 'second' });
    const pause = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'knockon-pause' } };
    await cluster.apply({ ...pause, data: { 'namespace.second': 'now' } }, operator.namespace);
    await until(() => operator.metric('knockon_pauses'));
    await cluster.apply(releaseConfigMap('paused', 'v1.0.0'), 'second');
    await addon.declare();
    await addon.reaches('Paused');
    expect(await addon.container()).toBeUndefined();
    await cluster.apply(pause, operator.namespace);
    await addon.installs('v1.0.0');
  });

  it('keeps its finalizer, and says why, while an object cannot be deleted', async () => {
    const addon = subject('held');
    await apply(releaseConfigMap('held', 'v1.0.0'));
    await addon.declare();
    await addon.installs('v1.0.0');
    await client.patch(clusterRoles, addon.key, { metadata: { finalizers: ['example.com/hold'] } });
    await addon.delete();
    expect(await addon.failsWith('OldComponentsDeletionError')).toContain('ClusterRole held');
    await client.patch(clusterRoles, addon.key, { metadata: { finalizers: null } });
    await addon.isGone();
  });

  it('keeps one download, unsubstituted, and is repaired from it', async () => {
    const addon = subject('kept');
    const kept = async () =>
      (await client.list(configMaps, { namespace })).filter(({ metadata }) =>
        metadata.name.startsWith('kept-download'),
      );
    const spec = {
      fetchConfig: { url: 'https://github.com/a/kept/releases/latest/components.yaml' },
      configSecret: { name: 'kept' },
    };
    github.publish('a/kept', 'v1.0.0', files('kept', 'v1.0.0'));
    github.tokens.set('a/kept', 'hunter2-token');
    await apply(secret('kept', { PASSWORD: 'hunter2', 'github-token': 'hunter2-token\n' }));
    await addon.declare(spec);
    await addon.installs('v1.0.0');
    const asked = github.requestsFor('a/kept').length;
    github.publish('a/kept', 'v1.1.0', files('kept', 'v1.1.0'));
    await client.delete(deployments, addon.key);
    expect((await until(addon.container)).image).toMatch(/v1\.0\.0$/);
    expect(github.requestsFor('a/kept')).toHaveLength(asked);

    await addon.declare({ ...spec, version: 'v1.1.0' });
    await addon.installs('v1.1.0');
    const texts = (await kept()).map(({ binaryData }) =>
      gunzipSync(Buffer.from(binaryData.components, 'base64')).toString(),
    );
    expect(texts).toEqual([components('kept', 'v1.1.0')]);
    await addon.delete();
    await addon.isGone();
    expect(await kept()).toEqual([]);
  });

  it('says so when a repair finds a download that it cannot render', async () => {
    const addon = subject('altered');
    github.publish('a/altered', 'v1.0.0', files('altered', 'v1.0.0'));
    await addon.declare({ fetchConfig: { url: 'https://github.com/a/altered/releases/v1.0.0/components.yaml' } });
    await addon.installs('v1.0.0');
    const all = await client.list(configMaps, { namespace });
    const kept = all.find(({ metadata }) => metadata.name.startsWith('altered-download'));
    await client.patch(configMaps, kept.metadata, { binaryData: { components: btoa('${ADDED}') } });
    expect(await addon.failsWith('ComponentsFetchError')).toContain('ADDED');
    await client.delete(configMaps, kept.metadata);
    await addon.installs('v1.0.0');
  });

  it('downloads a latest that it refuses only once, however often it is woken', async () => {
    const addon = subject('unlisted');
    github.publish('a/unlisted', 'v2.0.0', files('unlisted', 'v2.0.0'));
    const fetchConfig = { url: 'https://github.com/a/unlisted/releases/latest/components.yaml' };
    for (const verbosity of [2, 3, 4]) {
      await addon.declare({ fetchConfig, manager: { verbosity } });
      await addon.reaches('CAPIVersionIncompatibility');
    }
    expect(github.requestsFor('a/unlisted').filter(({ url }) => url.pathname.endsWith('/releases'))).toHaveLength(1);
    await addon.delete();
    await addon.isGone();
  });

  it('asks no more until a rate limit ends, however often it is woken', async () => {
    const addon = subject('limited');
    github.intercept = ({ url }) =>
      url.pathname.includes('/a/limited/') ? { status: 429, headers: { 'retry-after': '3600' } } : undefined;
    const fetchConfig = { url: 'https://github.com/a/limited/releases/latest/components.yaml' };
    for (const verbosity of [2, 3, 4]) {
      await addon.declare({ fetchConfig, manager: { verbosity } });
      expect(await addon.failsWith('ComponentsFetchError')).toMatch(/rate limit .* until/);
    }
    expect(github.requestsFor('a/limited')).toHaveLength(1);
    await addon.delete();
  });

  it.skipIf(!registryProgram)('is installed from a real registry', async () => {
    const registry = await startRegistry(registryProgram, 'basic');
    cluster.onStop(() => registry.stop());
    await registry.push('a/oci', 'v1.2.0', files('oci', 'v1.2.0'));
    await apply(secret('oci', { OCI_USERNAME: USER.username, OCI_PASSWORD: USER.password }));
    await subject('oci').declare({
      fetchConfig: { oci: `${registry.url}/a/oci:v1.2.0` },
      configSecret: { name: 'oci' },
    });
    await subject('oci').installs('v1.2.0');
  });
});

describe('knockon', () => {
  const settled = async () => {
    await until(async () => (await operator.metric('knockon_passes_total')) >= (await providers()).length);
    await operator.idle();
  };
  const providers = async () => (await Promise.all(providerKinds.map(({ resource }) => client.list(resource)))).flat();
  const args = () => [`--github-url=${github.url}`];

  it('neither writes nor downloads after a restart', async () => {
    await subject('limited').isGone();
    await operator.idle();
    const [writes, downloads] = [operator.writes.length, github.storage.requests.length];
    await operator.restart(args());
    await settled();
    expect(operator.writes.slice(writes)).toEqual([]);
    expect(github.storage.requests).toHaveLength(downloads);
  });

  it('writes only fingerprints after losing its key', async () => {
    const core = subject('cluster-api', { kind: 'CoreProvider' });
    const before = (await core.get()).status;
    const writes = operator.writes.length;
    await operator.stop();
    await client.delete(secrets, { namespace: operator.namespace, name: 'knockon-key' });
    await operator.start(args());
    await settled();
    const after = (await core.get()).status;
    expect(after.fingerprint).not.toBe(before.fingerprint);
    expect({ ...after, fingerprint: before.fingerprint }).toEqual(before);
    const others = operator.writes.slice(writes).filter(({ path }) => !path.endsWith('/status'));
    expect(others.map(({ path }) => path)).toEqual([`/api/v1/namespaces/${operator.namespace}/secrets`]);
  });

  it('says in a dry run what it would change', async () => {
    await operator.restart([...args(), '--dry-run']);
    const writes = operator.writes.length;
    await apply(secret('refused', { PASSWORD: 'hunter2-dry' }));
    await until(() => operator.log.includes('would re-install, and change Secret capi-system/refused-credentials'));
    expect(await operator.metric('knockon_deliveries_total', { result: 'dry-run' })).toBeGreaterThan(0);
    expect(operator.writes.slice(writes)).toEqual([]);
  });

  it('has shown no value of a Secret', async () => {
    const said = operator.writes.filter(({ path }) => /\/(status|events)$/.test(path)).map(({ body }) => body);
    expect([operator.log, ...said].join()).not.toContain('hunter2');
  });
});
