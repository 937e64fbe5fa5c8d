// Three API servers: a target with real pods, a bare one, and the hub, which is the third target.
import { dirname } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { configMaps, namespaces } from '../../src/kube/resources.ts';
import {
  finishRollouts,
  fleetCluster,
  hubOn,
  kubeconfigOf,
  readyOf,
  registration,
  secret,
} from '../cluster/fleet/hub.ts';
import { helm, inConfigMap, packageChart } from '../cluster/fleet/test-chart.ts';
import { startCluster } from '../support/cluster.ts';
import { connectToNode } from '../support/node.ts';
import { startOperator } from '../support/operator.ts';
import { app, ask, loadAppImage, serving } from '../support/real-pods.ts';

const node = connectToNode();
const [home, other] = await Promise.all([startCluster(), startCluster()]);
const play = { cluster: node, namespace: 'fleet-shop' };
afterAll(async () => {
  await Promise.all([home.stop(), other.stop()]);
  await node.client.delete(namespaces, { name: play.namespace });
  await node.stop();
});

/** Each version has a ConfigMap of its own, as a checksum annotation would give it. */
function chartWith(version, value) {
  const source = `web-${version.replaceAll('.', '-')}`;
  const web = app('web', 'never', { source, annotations: {} });
  const settings = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: source }, data: { value } };
  const files = {
    'templates/web.yaml': JSON.stringify(web, null, 1),
    'templates/settings.yaml': JSON.stringify(settings, null, 1),
  };
  return inConfigMap('chart', packageChart('shop', version, files));
}

test(
  'a chart upgrade whose pods crash is rolled back on the first cluster, and reaches no other',
  { timeout: 400_000 },
  async () => {
    loadAppImage();
    const operator = await startOperator(home, {
      controllers: ['fleet'],
      args: ['--quiet-period=0'],
      env: { PATH: dirname(helm) },
    });
    const hub = hubOn(home, operator.namespace);
    for (const [name, cluster] of Object.entries({ first: node, second: other, third: home }))
      await hub.apply(
        secret(name, { value: kubeconfigOf(cluster) }, {}),
        fleetCluster(name, { kubeconfigSecret: { name } }),
      );
    const spec = {
      targetNamespace: play.namespace,
      manifests: [{ helm: { configMap: 'chart' } }],
      rollout: { onFailure: 'rollback' },
    };
    await hub.apply(chartWith('1.0.0', 'one'), registration('shop', spec));
    const before = await serving(play, 'web', 'one');
    const counts = async () => {
      for (const cluster of [other, home]) await finishRollouts(cluster, play.namespace);
      return hub.counts('shop');
    };
    await expect.poll(counts).toEqual({ current: 3 });

    await hub.apply(chartWith('2.0.0', 'crash'));
    await expect
      .poll(() => readyOf(hub.registration('shop')), { timeout: 200_000, interval: 500 })
      .toMatch(
        /^RolledBack: .*first \(it was rolled back, since Deployment fleet-shop\/web: container \w+ keeps crashing/,
      );
    const uids = (pods) => pods.map(({ uid }) => uid).sort();
    await expect.poll(async () => uids(await ask(play, 'web'))).toEqual(uids(before));
    expect(await counts()).toEqual({ failed: 1, waiting: 2 });
    for (const { client } of [node, other, home]) {
      const names = (await client.list(configMaps, { namespace: play.namespace })).map(({ metadata }) => metadata.name);
      expect(names.filter((name) => name.startsWith('web-'))).toEqual(['web-1-0-0']);
    }
  },
);
