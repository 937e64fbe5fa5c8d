import { afterAll } from 'vitest';
import { proxyGroups } from '../../src/controllers/proxy-groups/group-schema.ts';
import { PROGRESS } from '../../src/delivery/pod-progress.ts';
import { configMaps, pods, roles, secrets, services } from '../../src/kube/resources.ts';
import { TestGroup } from '../cluster/proxy-groups/test-group.ts';
import { TailscaleApi } from '../stand-ins/tailscale-api.ts';
import { startCluster } from '../support/cluster.ts';
import { findProgram } from '../support/programs.ts';
import { testUnderFaults } from './under-faults.ts';

const controllerManager = (await findProgram('kube-controller-manager')) !== undefined;
const cluster = await startCluster({ controllerManager });
afterAll(() => cluster.stop());

const target = (name) => ({ name, ip: '100.64.9.9', ports: [{ port: 80 }] });

testUnderFaults('proxy-groups', cluster, {
  skip: !controllerManager,
  expected: {
    rollouts: 1,
    nudgedTwice: true,
    secrets: ['main-0', 'main-0-config'],
    services: ['main-b'],
    routed: ['main-0'],
    devices: ['third-0'],
    keys: { made: 4, open: 0 },
    keyInConfig: false,
  },
  async prepare() {
    const [namespace, proxyNamespace] = [await cluster.namespace('knockon'), await cluster.namespace('proxies')];
    const server = await new TailscaleApi().start();
    const known = [];
    let group: TestGroup, brief: TestGroup, nudgedTwice: boolean;

    /** Plays each new pod's part, with an image too old to reload. */
    const reached = (reason) => async () => {
      for (const { metadata, status } of await group.list(pods)) {
        if (status.phase === 'Pending') await group.boot(Number(metadata.name.at(-1)), { capver: 109 });
      }
      return (await group.condition())?.reason === reason;
    };

    return {
      operator: { controllers: ['proxy-groups'], namespace, proxyNamespace },
      recreatable: [{ resource: secrets, namespace, name: 'main' }],
      secrets: known,
      steps: [
        {
          async act(operator) {
            group = await new TestGroup(operator, 'main', server).create({ type: 'egress', egress: [target('a')] });
          },
          settled: reached('ProxyGroupReady'),
        },
        // By itself, or a death after one group's write could fall between the other's minting a key and storing it.
        // That key is lost until it expires, which no controller can prevent.
        {
          async act(operator) {
            brief = await new TestGroup(operator, 'brief', server).create({ replicas: 1 });
          },
          settled: () => brief.get(pods, '-0'),
        },
        {
          async act() {
            server.rotate();
            for (const each of [group, brief]) await each.storeCredentials();
            await group.edit({ replicas: 1 });
            await brief.delete();
          },
          settled: async () => (await reached('ProxyGroupReady')()) && !(await brief.read()),
        },
        {
          act: () => group.edit({ hostnamePrefix: 'second', egress: [target('b')] }),
          async settled() {
            nudgedTwice = /"id":"\d+-\d+","done":2/.test(
              (await group.get(pods, '-0')).metadata.annotations?.[PROGRESS],
            );
            return nudgedTwice && reached('StaleConfig')();
          },
        },
        {
          act: () => group.edit({ hostnamePrefix: 'third', onConfigChange: 'restart' }),
          settled: reached('ProxyGroupReady'),
        },
        {
          act: () => group.writeState(0, { reissue_authkey: '' }),
          settled: async () => (await group.config(0)).AuthKey,
        },
        {
          async act() {
            await group.writeState(0, { reissue_authkey: null, device_id: null, device_fqdn: null });
            await cluster.client.delete(pods, { namespace: proxyNamespace, name: 'main-0' });
          },
          settled: async () => (await reached('ProxyGroupReady')()) && !(await group.config(0)).AuthKey,
        },
      ],
      async observe() {
        known.push(...server.secrets);
        return {
          rollouts: await group.rollouts(),
          nudgedTwice,
          secrets: [...(await group.names(secrets)), ...(await brief.names(secrets))],
          services: await group.names(services),
          routed: await group.routed('b'),
          rules: (await group.get(roles)).rules,
          traffic: (await group.get(configMaps, '-egress-config')).data,
          devices: [...server.devices.values()].map(({ hostname }) => hostname),
          status: (await group.read()).status.devices.map((device) => ({ ...device, machineKey: 'random' })),
          keys: { made: server.keys.length, open: server.openKeys.length },
          keyInConfig: 'AuthKey' in (await group.config(0)),
        };
      },
      async cleanUp() {
        server.stop();
        for (const { metadata } of await cluster.client.list(proxyGroups.resource)) {
          await cluster.client.patch(proxyGroups.resource, metadata, { metadata: { finalizers: [] } });
          await cluster.client.delete(proxyGroups.resource, metadata);
        }
      },
    };
  },
});
