import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { fleetRegistrations } from '../../src/controllers/fleet/schema.ts';
import { certificateTargets } from '../../src/controllers/gateways/schema.ts';
import { CONTROLLER_NAMES } from '../../src/controllers/names.ts';
import { oauth2Proxies } from '../../src/controllers/oauth2-proxy/schema.ts';
import { proxyGroups } from '../../src/controllers/proxy-groups/group-schema.ts';
import { conditionHolds, findCondition } from '../../src/engine/conditions.ts';
import { namespaces, pods, statefulSets } from '../../src/kube/resources.ts';
import { configMap, fleetCluster, kubeconfigOf, manifests, registration, secret } from '../cluster/fleet/hub.ts';
import { proxy } from '../cluster/oauth2-proxy/support.ts';
import { provider, releaseConfigMap, resourceOf } from '../cluster/providers/small-provider.ts';
import { knockonCommand } from '../support/command.ts';
import { makeAdminCertificates, tlsSecretManifest } from '../support/gateways.ts';
import { haproxyProgram, TestHaproxy } from '../support/haproxy.ts';
import { loadKnockonImage } from '../support/knockon-image.ts';
import { connectToNode, loadImage } from '../support/node.ts';
import { findProgram, root } from '../support/programs.ts';
import { app, helm, installChart, loadAppImage, serving } from '../support/real-pods.ts';
import { until } from '../support/wait.ts';
import { Playground } from '../support/workloads.ts';
import { issue } from '../support/x509.ts';

const cluster = connectToNode();
const example = (name) => join(root, 'examples/gateways', name);

// Other files of tests may have left our CRDs behind, which Helm would not take over.
await cluster.kubectl('delete', 'crds', '--all');
const namespace = 'everything';
const capi = await cluster.namespace('capi');
const proxyNamespace = 'everything-proxies';
loadKnockonImage(await findProgram('helm', 'kubernetes-helm'));
await installChart(
  cluster,
  namespace,
  `controllers={${CONTROLLER_NAMES}}`,
  `providerNamespaces={${capi}}`,
  `proxyNamespace=${proxyNamespace}`,
  'quietPeriod=0s',
);

afterAll(async () => {
  const files = ['target.yaml', 'haproxy.yaml'].flatMap((name) => ['-f', example(name)]);
  await cluster.kubectl('delete', '--ignore-not-found', '--wait=false', ...files);
  await cluster.kubectl('delete', '--ignore-not-found', '-n', 'default', 'secret', 'shop-tls');
  await cluster.kubectl('delete', 'knockon', '--all', '--all-namespaces');
  await helm(cluster, 'uninstall', 'knockon', '-n', namespace, '--wait');
  await cluster.stop();
});

/** Waits until this many pods run, and each presents this certificate. */
function allServe(count: number, { fingerprint }) {
  return until(async () => {
    const running = (await cluster.client.list(pods, { namespace: 'edge' })).filter(
      ({ metadata }) => !metadata.deletionTimestamp,
    );
    const addresses = running.flatMap(({ status }) => status.podIP ?? []);
    const served = await Promise.all(
      addresses.map((ip) => Object.assign(new TestHaproxy('', ip), { port: 8443 }).served('shop.example.com')),
    );
    return served.length === count && served.every((each) => each === fingerprint) && addresses;
  });
}

describe('one pod that the chart has given every controller', () => {
  const apply = (...manifests) => cluster.apply(manifests, namespace);
  const reasonOf = async (resource, name, within = namespace) =>
    findCondition(await cluster.client.get(resource, { namespace: within, name }), 'Ready')?.reason;

  it('installs a provider whose pod runs, and rolls it when a variable changes', async () => {
    const idle = "process.on('SIGTERM', () => process.exit()); setInterval(() => {}, 1e6)";
    loadImage('example.com/cluster-api:v1.11.0', {
      programs: { '/bin/node': process.execPath },
      config: { Entrypoint: ['/bin/node', '-e', idle, '--'] },
    });
    const setVariable = (value) => cluster.apply(secret('variables', { EXP_MACHINE_POOL: value }), capi);
    await setVariable('true');
    await cluster.apply(
      [
        releaseConfigMap('cluster-api', 'v1.11.0'),
        provider('CoreProvider', 'cluster-api', { configSecret: { name: 'variables' } }),
      ],
      capi,
    );
    await expect.poll(() => reasonOf(resourceOf('CoreProvider'), 'cluster-api', capi)).toBe('Available');

    await setVariable('false');
    expect(
      (
        await knockonCommand(cluster, [
          'status',
          'coreprovider/cluster-api',
          '-n',
          capi,
          '--operator-namespace',
          namespace,
          '--wait',
        ])
      ).code,
    ).toBe(0);
    const running = await cluster.client.list(pods, {
      namespace: capi,
      labels: { matchLabels: { app: 'cluster-api' } },
    });
    expect(
      running.filter(({ metadata }) => !metadata.deletionTimestamp).map(({ spec }) => spec.containers[0].args),
    ).toEqual([['--feature-gates=MachinePool=false']]);
  });

  it("carries a fleet's copied source to a running process, by way of the workloads controller", async () => {
    loadAppImage();
    const play = await Playground.open(cluster);
    cluster.onStop(() => cluster.client.delete(namespaces, { name: play.namespace }));
    const web = app('web', 'restart');
    await apply(
      secret('kubeconfig', { value: kubeconfigOf(cluster) }, {}),
      configMap('web', { value: 'one' }),
      manifests('shop', { ...web, metadata: { ...web.metadata, namespace: play.namespace } }),
      fleetCluster('itself', { kubeconfigSecret: { name: 'kubeconfig' } }),
      registration('shop', {
        manifests: [{ configMap: 'shop' }],
        copy: [{ kind: 'ConfigMap', name: 'web', toNamespace: play.namespace }],
      }),
    );
    await serving(play, 'web', 'one');
    await apply(configMap('web', { value: 'two' }));
    await serving(play, 'web', 'two');
    await expect.poll(() => reasonOf(fleetRegistrations.resource, 'shop')).toBe('Current');
  });

  it('makes the objects of a login proxy and of a proxy group', async () => {
    const controlServer = { type: 'headscale', url: 'http://127.0.0.1:1', credentialsSecret: 'headscale' };
    await apply(proxy({ size: 0 }), secret('headscale', { api_key: 'unused' }), {
      apiVersion: 'knockon.dev/v1alpha1',
      kind: 'ProxyGroup',
      metadata: { name: 'edge' },
      spec: { type: 'ingress', replicas: 0, controlServer },
    });
    await expect.poll(() => reasonOf(oauth2Proxies.resource, 'login')).toBe('RolledOut');
    await expect.poll(() => reasonOf(proxyGroups.resource, 'edge')).toBe('ProxyGroupReady');
    expect(await cluster.client.list(statefulSets, { namespace: proxyNamespace })).toHaveLength(1);
  });
});

describe.skipIf(!haproxyProgram)('the gateways example', () => {
  it('fills every pod behind the Service, and new ones as they appear', async () => {
    loadImage('local/haproxy:1', { programs: { '/bin/haproxy': haproxyProgram }, config: { Env: ['PATH=/bin'] } });
    await cluster.apply(
      readFileSync(example('haproxy.yaml'), 'utf8').replace('image: haproxy:2.6', 'image: local/haproxy:1'),
    );
    await cluster.kubectl('apply', '-f', example('target.yaml'));
    await makeAdminCertificates(cluster);
    const [first, renewed] = [issue(), issue()];
    await cluster.apply(tlsSecretManifest('shop-tls', first));
    await allServe(2, first);

    await cluster.apply(tlsSecretManifest('shop-tls', renewed));
    await allServe(2, renewed);
    await cluster.kubectl('scale', '-n', 'edge', 'deployment/haproxy', '--replicas=3');
    await allServe(3, renewed);
    await cluster.kubectl('scale', '-n', 'edge', 'deployment/haproxy', '--replicas=1');
    const [ip] = await allServe(1, renewed);
    const target = () => cluster.client.get(certificateTargets.resource, { name: 'edge' });
    await expect
      .poll(async () => (await target()).status.endpoints)
      .toEqual([{ address: `${ip}:9999`, state: 'Synced', certificates: 1 }]);
    expect(conditionHolds(await target(), 'Ready')).toBe(true);
  });
});
