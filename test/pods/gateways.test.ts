import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { certificateTargets } from '../../src/controllers/gateways/schema.ts';
import { conditionHolds } from '../../src/engine/conditions.ts';
import { pods } from '../../src/kube/resources.ts';
import { tlsSecretManifest } from '../support/gateways.ts';
import { haproxyProgram, TestHaproxy } from '../support/haproxy.ts';
import { connectToNode, loadImage } from '../support/node.ts';
import { startOperator } from '../support/operator.ts';
import { root } from '../support/programs.ts';
import { until } from '../support/wait.ts';
import { issue } from '../support/x509.ts';

const cluster = connectToNode();
const example = (name) => join(root, 'examples/gateways', name);

afterAll(async () => {
  const files = ['target.yaml', 'haproxy.yaml'].flatMap((name) => ['-f', example(name)]);
  await cluster.kubectl('delete', '--ignore-not-found', '--wait=false', ...files);
  await cluster.kubectl('delete', '--ignore-not-found', '-n', 'default', 'secret', 'shop-tls');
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

describe.skipIf(!haproxyProgram)('the gateways example', () => {
  it('fills every pod behind the Service, and new ones as they appear', async () => {
    loadImage('local/haproxy:1', { programs: { '/bin/haproxy': haproxyProgram }, config: { Env: ['PATH=/bin'] } });
    await startOperator(cluster, { controllers: ['gateways'], args: ['--quiet-period=0s'] });
    await cluster.apply(
      readFileSync(example('haproxy.yaml'), 'utf8').replace('image: haproxy:2.6', 'image: local/haproxy:1'),
    );
    await cluster.kubectl('apply', '-f', example('target.yaml'));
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
