import { afterAll } from 'vitest';
import { configMaps, deployments, secrets } from '../../src/kube/resources.ts';
import {
  configMap,
  deployment,
  finishRollouts,
  fleetCluster,
  hubOn,
  kubeconfigOf,
  manifests,
  registration,
  secret,
} from '../cluster/fleet/hub.ts';
import { startCluster } from '../support/cluster.ts';
import { testUnderFaults } from './under-faults.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());
const { client } = cluster;

const bundle = (image, ...more) =>
  manifests('bundle', deployment('web', '${NS}', { image, env: [{ name: 'TOKEN', value: '${TOKEN}' }] }), ...more);

testUnderFaults('fleet', cluster, {
  expected: {
    installations: ['Current'],
    stays: { generations: [2], configMaps: [], secrets: ['db'] },
    leaves: { generations: [], configMaps: [], secrets: [] },
  },
  async prepare(marker) {
    const [namespace, leaves, stays] = await Promise.all(['knockon', 'a', 'b'].map((name) => cluster.namespace(name)));
    const hub = hubOn(cluster, namespace);
    const countsAre = async (counts) => {
      for (const each of [leaves, stays]) await finishRollouts(cluster, each);
      return JSON.stringify(await hub.counts(namespace)) === JSON.stringify(counts);
    };
    const contentOf = async (target) => {
      const namesOf = async (resource) =>
        (await client.list(resource, { namespace: target })).map(({ metadata }) => metadata.name);
      const generations = (await client.list(deployments, { namespace: target })).map(
        ({ metadata }) => metadata.generation,
      );
      return { generations, configMaps: await namesOf(configMaps), secrets: await namesOf(secrets) };
    };
    return {
      operator: { controllers: ['fleet'], namespace, args: ['--quiet-period=100ms'] },
      recreatable: [
        { resource: configMaps, namespace, name: 'bundle' },
        ...['db', 'variables', 'kubeconfig'].map((name) => ({ resource: secrets, namespace, name })),
      ],
      secrets: [cluster.access.token],
      steps: [
        {
          // The targets are reached through the operator's own proxy, so the faults strike writes to them too.
          act: ({ proxy }) =>
            hub.apply(
              secret('kubeconfig', { value: kubeconfigOf(cluster, proxy.url) }, {}),
              secret('db', { password: marker() }),
              secret('variables', { TOKEN: marker() }),
              bundle('v1', configMap('old', {}, '${NS}')),
              ...[leaves, stays].map((name) =>
                fleetCluster(name, { kubeconfigSecret: { name: 'kubeconfig' }, variables: { NS: name } }),
              ),
              registration(namespace, {
                manifests: [{ configMap: 'bundle' }],
                configSecret: { name: 'variables' },
                copy: [{ kind: 'Secret', name: 'db', toNamespace: '${NS}' }],
                rollout: { maxUnavailable: 1 },
              }),
            ),
          settled: () => countsAre({ current: 2 }),
        },
        // The cluster that stays comes second, so its generation would show if the bad change had reached it.
        { act: () => hub.apply(bundle('bad')), settled: () => countsAre({ failed: 1, waiting: 1 }) },
        { act: () => hub.apply(bundle('v2')), settled: () => countsAre({ current: 2 }) },
        {
          act: () => hub.deleteCluster(leaves),
          settled: async () =>
            !(await hub.cluster(leaves)) &&
            (await hub.registration(namespace)).status.conditions.length === 1 &&
            countsAre({ current: 1 }),
        },
      ],
      observe: async () => ({
        installations: (await hub.installations(namespace)).map(({ status }) => status.phase),
        stays: await contentOf(stays),
        leaves: await contentOf(leaves),
      }),
      async cleanUp() {
        const kinds = 'fleetregistrations,fleetclusters,fleetinstallations';
        const names = (await cluster.kubectl('get', kinds, '-o', 'name')).split('\n').filter(Boolean);
        await cluster.kubectl('patch', ...names, '--type=merge', '--patch={"metadata":{"finalizers":null}}');
        await cluster.kubectl('delete', kinds, '--all', '--wait=false');
      },
    };
  },
});
