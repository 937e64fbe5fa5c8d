import { afterAll } from 'vitest';
import { configMaps, defineResource, deployments, secrets } from '../../src/kube/resources.ts';
import {
  components,
  conditionOf,
  metadata,
  provider,
  releaseConfigMap,
  resourceOf,
  rollOut,
} from '../cluster/providers/small-provider.ts';
import { startGithub } from '../stand-ins/github.ts';
import { startCluster } from '../support/cluster.ts';
import { testUnderFaults } from './under-faults.ts';

const [cluster, github] = await Promise.all([startCluster(), startGithub()]);
const { client } = cluster;
afterAll(() => (github.stop(), cluster.stop()));

const clusterRoles = defineResource('rbac.authorization.k8s.io/v1', 'ClusterRole', 'clusterroles', 'Cluster');
const pruned = '{ apiVersion: v1, kind: ConfigMap, metadata: { name: pruned } }';

testUnderFaults('providers', cluster, {
  expected: {
    // Each is created and restarted by the Secret. Then the addon is stopped, and started at its new version.
    generations: { addon: 4, core: 2 },
    versions: ['v1.11.0', 'v1.1.0'],
    configMaps: ['addon-v1.0.0', 'addon-v1.1.0', 'cluster-api-download', 'leaver-v1.0.0'],
    clusterRoles: ['addon', 'core'],
  },
  async prepare(marker) {
    const namespace = await cluster.namespace('capi');
    const [core, addon, leaver] = ['core', 'addon', 'leaver'].map((name) => `${namespace}-${name}`);
    const plain = (name: string) => name.replace(`${namespace}-`, '').replace(/(?<=download)-\w+/, '');
    const token = marker();
    github.tokens.set(`a/${core}`, token);
    github.publish(`a/${core}`, 'v1.11.0', { 'metadata.yaml': metadata(), 'core.yaml': components(core, 'v1.11.0') });

    const apply = (...objects: object[]) => cluster.apply(objects, namespace);
    const variables = (machinePool: string) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'variables' },
      stringData: { EXP_MACHINE_POOL: machinePool, PASSWORD: marker(), 'github-token': token },
    });
    const configSecret = { name: 'variables' };
    const fetchConfig = { url: `https://github.com/a/${core}/releases/latest/core.yaml` };
    const providers = async () => [
      ...(await client.list(resourceOf('CoreProvider'), { namespace })),
      ...(await client.list(resourceOf('AddonProvider'), { namespace })),
    ];
    const running =
      (count: number, text: string, times = count) =>
      async () => {
        await rollOut(cluster, namespace);
        const templates = (await client.list(deployments, { namespace })).map(({ spec }) =>
          JSON.stringify(spec.template),
        );
        const all = await providers();
        return (
          templates.filter((template) => template.includes(text)).length === times &&
          all.length === count &&
          all.every((each) => conditionOf(each)?.status === 'True')
        );
      };
    const namesOf = async (resource, query) =>
      (await client.list(resource, query)).map(({ metadata }) => metadata.name);

    return {
      operator: { controllers: ['providers'], providerNamespaces: [namespace], args: [`--github-url=${github.url}`] },
      recreatable: [
        { resource: secrets, namespace, name: 'variables' },
        { resource: configMaps, namespace, name: `${addon}-v1.0.0` },
      ],
      steps: [
        {
          act: () =>
            apply(
              variables('true'),
              releaseConfigMap(addon, 'v1.0.0', pruned),
              releaseConfigMap(addon, 'v1.1.0'),
              releaseConfigMap(leaver, 'v1.0.0'),
              provider('AddonProvider', addon, { version: 'v1.0.0', configSecret }),
              provider('AddonProvider', leaver),
              provider('CoreProvider', 'cluster-api', { fetchConfig, configSecret }),
            ),
          settled: running(3, 'MachinePool=true'),
        },
        { act: () => apply(variables('false')), settled: running(3, 'MachinePool=false', 2) },
        {
          act: async () => {
            await apply(provider('AddonProvider', addon, { version: 'v1.1.0', configSecret }));
            await client.delete(resourceOf('AddonProvider'), { namespace, name: leaver });
          },
          settled: running(2, ':v1.1.0', 1),
        },
      ],
      observe: async () => ({
        generations: Object.fromEntries(
          (await client.list(deployments, { namespace })).map(({ metadata }) => [
            plain(metadata.name),
            metadata.generation,
          ]),
        ),
        versions: (await providers()).map(({ status }) => status.installedVersion),
        statuses: (await providers()).map(({ status }) => ({
          resolvedVersion: status.resolvedVersion,
          observedGeneration: status.observedGeneration,
          conditions: status.conditions.map(({ type, status, message }) => `${type} ${status} ${message}`),
          inventory: status.inventory.map(({ kind, uid }) => `${kind} ${Boolean(uid)}`),
        })),
        configMaps: (await namesOf(configMaps, { namespace })).map(plain).sort(),
        secrets: (await namesOf(secrets, { namespace })).map(plain),
        clusterRoles: (await namesOf(clusterRoles, {})).filter((name) => name.startsWith(namespace)).map(plain),
      }),
      async cleanUp() {
        for (const { kind, metadata } of await providers()) {
          await client.patch(resourceOf(kind), metadata, { metadata: { finalizers: null } });
          await client.delete(resourceOf(kind), metadata);
        }
      },
    };
  },
});
