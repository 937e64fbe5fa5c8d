import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, describe, expect, test } from 'vitest';
import { parseManifests } from '../../../src/kube/manifests.ts';
import { configMaps, secrets } from '../../../src/kube/resources.ts';
import { serveOnLoopback } from '../../stand-ins/loopback-server.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { allThatIsSaidBy, leaksIn, newMarker } from '../../support/leaks.ts';
import { startOperator } from '../../support/operator.ts';
import { findProgram, root } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { startRegistry, USER } from '../providers/registry.ts';
import { configMap, fleetCluster, hubOn, kubeconfigOf, manifests, registration, secret } from './hub.ts';
import { fleetsOn } from './one-server.ts';
import { helm, inConfigMap, packageChart, SHOP } from './test-chart.ts';

const registryProgram = await findProgram('docker-registry');
const cluster = await startCluster();
afterAll(() => cluster.stop());
const { client } = cluster;
const { folder } = cluster.access;

// The real Helm, behind a script that notes the release of each run.
const runs = join(folder, 'helm-runs');
writeFileSync(runs, '');
writeFileSync(join(folder, 'helm'), `#!/bin/sh\necho "$2" >>${runs}\nexec ${helm} "$@"\n`, { mode: 0o755 });
const renderings = (release) =>
  readFileSync(runs, 'utf8')
    .split('\n')
    .filter((name) => name === release).length;

const operator = await startOperator(cluster, {
  controllers: ['fleet'],
  args: ['--quiet-period=0', '--resync-period=2s'],
  env: { PATH: folder },
});
const hub = hubOn(cluster, operator.namespace);
const fleetOf = fleetsOn(cluster, hub);
const password = newMarker();
const kept = async (name) => {
  const { uid } = (await hub.registration(name)).metadata;
  const labels = { matchLabels: { 'knockon.dev/kept-for': uid } };
  return (await client.list(secrets, { namespace: operator.namespace, labels }))
    .map(({ metadata }) => metadata.name.split('-')[1])
    .sort();
};

describe.skipIf(!helm || !registryProgram)('a chart', () => {
  test('from a registry is rendered for its cluster, once, and is kept and repaired when the registry is down', async () => {
    const { register, counts, ready, get, values, writes } = await fleetOf('oci', 'a');
    const registry = await startRegistry(registryProgram, 'basic');
    const crd = {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'carts.shop.test' },
      spec: {
        group: 'shop.test',
        scope: 'Namespaced',
        names: { kind: 'Cart', plural: 'carts' },
        versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
      },
    };
    const repository = `${registry.url.replace('http', 'oci')}/charts`;
    writeFileSync(join(folder, 'shop.tgz'), packageChart('shop', '1.2.3+b1', { ...SHOP, 'crds/cart.yaml': crd }));
    const login = [`--username=${USER.username}`, `--password=${USER.password}`];
    const pushed = await promisify(execFile)(helm, ['push', 'shop.tgz', repository, '--plain-http', ...login], {
      cwd: folder,
      env: { HOME: folder },
    });
    const [digest] = /sha256:\w+/.exec(pushed.stdout + pushed.stderr);

    // The example in the docs, with this registry.
    const example = readFileSync(join(root, 'examples/fleet/chart.yaml'), 'utf8');
    expect(readFileSync(join(root, 'docs/controllers/fleet-charts.md'), 'utf8')).toContain(example);
    const [shown] = parseManifests(example).at(-1).spec.manifests;
    const own = { value: '${NS}', replicas: '${N:=3}' };
    const chart = { ...shown.helm, repository, plainHttp: true, version: '1.2.3+b1', values: own, pullSecret: 'pull' };
    const use = (more = {}, others = []) =>
      register({ targetNamespace: '${NS}', manifests: [{ helm: { ...chart, ...more } }, ...others] });
    const file = { 'values.yaml': `value: loses\nnested: { dropped: null, password: ${password} }` };
    await hub.apply(secret('shop-values', file, {}));
    await use({ digest: `sha256:${'0'.repeat(64)}` });
    await expect.poll(ready).toMatch(/^NotExported: spec.manifests\[0\].helm.valuesFrom\[0\]/);
    await hub.apply(secret('shop-values', file));
    await expect.poll(ready).toMatch(/helm.pullSecret: Secret .*pull does not exist/);
    const pull = (word) => {
      const auths = { [new URL(registry.url).host]: { auth: btoa(`${USER.username}:${word}`) } };
      return hub.apply(secret('pull', { '.dockerconfigjson': JSON.stringify({ auths }) }, {}));
    };
    await pull('wrong');
    await expect.poll(ready).toMatch(/answers 401 .*check pullSecret/);
    await pull(USER.password);
    await expect.poll(ready).toMatch(/does not match its digest/);
    chart.digest = digest;
    await use();
    await expect.poll(counts).toEqual({ current: 1 });
    const { data } = await get(configMaps, 'a', 'settings');
    expect(data).toMatchObject({
      value: 'oci-a',
      nested: JSON.stringify({ kept: 'kept', password }),
      replicas: 'float64',
      about: 'oci oci-a 1.2.3+b1',
      cluster: `${(await hub.cluster('oci-a')).status.version} true`,
      script: 'echo ${HOME} $${HOME}',
    });
    expect(await cluster.kubectl('get', 'crd', 'carts.shop.test', '-o', 'name')).toContain('carts');
    const who = await knockonCommand(cluster, ['who', 'secret/shop-values', '-n', operator.namespace]);
    expect(who.stdout).toMatch(/fleetregistration\/oci.*valuesFrom/);

    expect(renderings('oci')).toBe(1);
    await registry.stop();
    const [before, { taken }] = [writes().length, (await hub.installation('oci', 'oci-a')).status];
    await operator.stop();
    await client.delete(secrets, { namespace: operator.namespace, name: 'knockon-key' });
    await operator.start();
    await until(async () => (await hub.installation('oci', 'oci-a')).status.taken.key !== taken.key);
    await expect.poll(counts).toEqual({ current: 1 });
    expect([writes().length, renderings('oci')]).toEqual([before, 1]);

    await use({ values: { value: 'offline' } });
    await expect.poll(values).toEqual(['offline']);
    const { random } = (await get(configMaps, 'a', 'settings')).data;
    await hub.apply(manifests('oci', configMap('beside', {})));
    await use({ values: { value: 'offline' } }, [{ configMap: 'oci' }]);
    await until(() => get(configMaps, 'a', 'beside'));
    await expect.poll(() => kept('oci')).toEqual(['chart', 'content', 'content']);
    await use({ version: '1.2.4', digest: undefined });
    await expect.poll(ready).toMatch(/^ClustersFailed: .*cannot reach/);
    await client.delete(configMaps, { namespace: 'oci-a', name: 'settings' });
    await expect
      .poll(async () => (await get(configMaps, 'a', 'settings'))?.data)
      .toMatchObject({ value: 'offline', random });
    expect(renderings('oci')).toBe(2);
    expect(leaksIn(await allThatIsSaidBy(operator), [password, USER.password])).toEqual([]);
  });

  test('from a chart repository is downloaded once, and its values may not become empty', async () => {
    const { register, counts, ready, values } = await fleetOf('index', 'ab');
    const chart = packageChart('shop', '1.0.0', SHOP);
    const entry = {
      version: '1.0.0',
      urls: ['files/shop.tgz'],
      digest: createHash('sha256').update(chart).digest('hex'),
    };
    const server = await serveOnLoopback(({ url, headers }) => {
      if (headers.authorization !== `Basic ${btoa('robot:word')}`) return { status: 401 };
      return { body: url.pathname === '/charts/files/shop.tgz' ? chart : { entries: { shop: [entry] } } };
    });
    cluster.onStop(server.stop);
    await hub.apply(
      secret('index', { username: 'robot', password: 'word\n' }, {}),
      configMap('index', { a: 'value: ${NS} #1' }),
    );
    const helm = {
      repository: `${server.url}/charts`,
      chart: 'shop',
      version: '1.0.0',
      pullSecret: 'index',
      valuesFrom: [{ configMap: 'index' }],
    };
    const use = (more) => register({ targetNamespace: '${NS}', manifests: [{ helm: { ...helm, ...more } }] });
    await use({});
    await expect.poll(ready).toMatch(/^InvalidManifests: spec.manifests\[0\].helm.repository: .*plainHttp/);
    await use({ plainHttp: true, version: '^1.0' });
    await expect.poll(ready).toMatch(/^InvalidManifests: .*version: it must be exact/);
    await use({ plainHttp: true });
    await expect.poll(counts).toEqual({ current: 2 });
    expect([await values(), server.requests.length]).toEqual([['index-a', 'index-b'], 2]);

    for (const data of [{ a: '' }, {}]) {
      await hub.apply(configMap('index', data));
      await expect.poll(ready).toContain(`no values come from ConfigMap index${data.a === '' ? ', key a' : ''}, so`);
    }
    expect(await values()).toEqual(['index-a', 'index-b']);
    await expect(register({ manifests: [{ helm: { chart: 'shop' } }] })).rejects.toThrow(
      'set repository, chart and version',
    );
  });

  test('from a ConfigMap is rendered and kept once for clusters that share its values', async () => {
    const names = Array.from({ length: Number(process.env.FLEET_CLUSTERS ?? 12) }, (_, index) => `many-${index}`);
    // These clusters are one server, so the chart's only object must be one that several may ship.
    const template = 'apiVersion: v1\nkind: Namespace\nmetadata: { name: default, labels: { a: {{ .Values.value }} } }';
    await hub.apply(
      secret('many', { value: kubeconfigOf(cluster) }, {}),
      inConfigMap('many', packageChart('shop', '1.0.0', { 'templates/a.yaml': template })),
      ...names.map((name) =>
        fleetCluster(name, { kubeconfigSecret: { name: 'many' }, variables: { UNUSED: name } }, { fleet: 'many' }),
      ),
    );
    for (const [index, value] of ['first', 'second'].entries()) {
      const spec = {
        clusterSelector: { matchLabels: { fleet: 'many' } },
        manifests: [{ helm: { configMap: 'many', values: { value } } }],
      };
      await hub.apply(registration('many', spec));
      await until(async () => (await hub.registration('many')).status.history?.[index]?.outcome === 'Delivered', {
        timeout: 150_000,
      });
      expect([await hub.counts('many'), renderings('many')]).toEqual([{ current: names.length }, index + 1]);
    }
    await expect.poll(() => kept('many')).toEqual(['content']);
    const { uid } = (await hub.registration('many')).metadata;
    await hub.deleteRegistration('many');
    await expect.poll(() => hub.registration('many')).toBeUndefined();
    expect(await client.list(secrets, { labels: { matchLabels: { 'knockon.dev/kept-for': uid } } })).toEqual([]);
  });
});
