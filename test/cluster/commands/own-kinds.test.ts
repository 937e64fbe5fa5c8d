import { afterAll, describe, expect, test } from 'vitest';
import { formatYaml } from '../../../src/kube/manifests.ts';
import { KongStandIn } from '../../stand-ins/kong.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { ingressManifest, targetManifest, tlsSecretManifest } from '../../support/gateways.ts';
import { installOperator } from '../../support/operator.ts';
import { until } from '../../support/wait.ts';
import { issue } from '../../support/x509.ts';
import { fleetCluster, kubeconfigOf, registration, secret } from '../fleet/hub.ts';
import { proxy } from '../oauth2-proxy/support.ts';
import { provider, releaseConfigMap, rollOut } from '../providers/small-provider.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());
const kong = await KongStandIn.start();
cluster.onStop(() => kong.stop());

const namespace = 'knockon';
const operator = await installOperator(cluster, {
  namespace,
  controllers: ['oauth2-proxy', 'providers', 'fleet', 'gateways'],
  providerNamespaces: [namespace],
  args: ['--quiet-period=0s'],
});
/** While this is pending, the operator hears of no change to a Secret. */
let deafness;
operator.proxy.intercept = ({ isWatch, path }) =>
  isWatch && path.endsWith('/secrets') ? { editLine: async (line) => (await deafness, [line]) } : undefined;
await operator.start();

const apply = (...manifests) => cluster.apply(manifests, namespace);
const knockon = (args, input?) => knockonCommand(cluster, [...args, '-n', namespace], { input });
const json = async (args, input?) => JSON.parse((await knockon([...args, '-o', 'json'], input)).stdout);

async function notCurrent() {
  const { dependents } = await json(['status', '-A']);
  expect(dependents).toHaveLength(5);
  return dependents.filter(({ state }) => state !== 'Current').map(({ kind, state }) => `${kind} ${state}`);
}
const allCurrent = () => until(async () => (await rollOut(cluster, namespace), (await notCurrent()).length === 0));

await apply(
  secret('env', { OAUTH2_PROXY_CLIENT_ID: '1' }),
  secret('client', { value: '1' }),
  proxy({
    envFromExistingSecret: { secretRef: { name: 'env' } },
    clientSecret: { secretKeyRef: { name: 'client', key: 'value' } },
  }),
  secret('variables', { PASSWORD: 'first' }),
  releaseConfigMap('cluster-api', 'v1.11.0'),
  provider('CoreProvider', 'cluster-api', { configSecret: { name: 'variables' } }),
  secret('kubeconfig', { value: kubeconfigOf(cluster) }, {}),
  secret('copied', { value: '1' }),
  fleetCluster('itself', { kubeconfigSecret: { name: 'kubeconfig' } }),
  registration('copies', { copy: [{ kind: 'Secret', name: 'copied', toNamespace: 'default' }] }),
  tlsSecretManifest('tls', issue()),
  ingressManifest('shop', 'edge', { tls: ['shop.example.com'] }),
  targetManifest('edge', { type: 'kong', addresses: [`127.0.0.1:${kong.port}`] }),
);

describe('our own kinds', () => {
  test.for([
    ['OAuth2Proxy', 'env', secret('env', { OAUTH2_PROXY_CLIENT_ID: '2' })],
    ['OAuth2Proxy', 'file', secret('client', { value: '2' })],
    ['CoreProvider', 'variable', secret('variables', { PASSWORD: 'second' })],
    ['FleetRegistration', 'copy', secret('copied', { value: '2' })],
    ['CertificateTarget', 'certificate', tlsSecretManifest('tls', issue())],
  ])('status does not call a %s current whose %s changed unseen by the operator', async ([kind, , changed]) => {
    await allCurrent();
    let hear;
    deafness = new Promise((resolve) => (hear = resolve));
    try {
      await apply(changed);
      expect(await notCurrent()).toEqual([`${kind} Waiting`]);
    } finally {
      hear();
    }
    await allCurrent();
  });

  test('why gives the last delivery with its cause', async () => {
    await expect
      .poll(async () => (await knockon(['why', 'oauth2proxy/login'])).stdout)
      .toMatch(/Last delivery: +ConfigUpdated at .*secret\/client \(key value\)/);
  });

  test('plan sees that a cookie secret in the env Secret would replace the generated one', async () => {
    const env = secret('env', { OAUTH2_PROXY_CLIENT_ID: '2', OAUTH2_PROXY_COOKIE_SECRET: 'x'.repeat(16) });
    expect((await json(['plan', '-f', '-'], formatYaml(env))).deliveries).toMatchObject([
      { name: 'login', action: 'restart', causes: [{ source: 'secret/env', keys: ['OAUTH2_PROXY_COOKIE_SECRET'] }] },
    ]);
  });

  test('status and the metric give the same state', async () => {
    await apply(secret('copied', { value: '2' }, {}));
    await expect.poll(notCurrent).toEqual(['FleetRegistration Blocked']);
    const labels = { kind: 'FleetRegistration', state: 'Blocked', reason: 'NotExported' };
    await expect.poll(() => operator.metric('knockon_dependents', labels)).toBe(1);
  });
});
