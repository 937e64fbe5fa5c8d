import { configMaps } from '../../../src/kube/resources.ts';
import type { TestCluster } from '../../support/cluster.ts';
import { FaultProxy } from '../../support/fault-proxy.ts';
import { until } from '../../support/wait.ts';
import {
  configMap,
  fleetCluster,
  type hubOn,
  kubeconfigOf,
  manifests,
  namespaceOf,
  readyOf,
  registration,
  secret,
} from './hub.ts';

export const settings = (value) => configMap('settings', { value }, '${NS}');

export const fleetsOn = (cluster: TestCluster, hub: ReturnType<typeof hubOn>) =>
  /** A registration `id`, and clusters `id-a`, `id-b`… that are namespaces of one server, each behind its own proxy. */
  async function fleetOf(id: string, letters: string) {
    const proxies: Record<string, FaultProxy> = {};
    for (const letter of letters) {
      const name = `${id}-${letter}`;
      const proxy = (proxies[letter] = await FaultProxy.start(cluster.access));
      cluster.onStop(() => proxy.stop());
      await hub.apply(
        namespaceOf(name),
        secret(name, { value: kubeconfigOf(cluster, proxy.url) }, {}),
        fleetCluster(name, { kubeconfigSecret: { name }, variables: { NS: name } }, { fleet: id }),
      );
      await until(async () => (await readyOf(hub.cluster(name))).startsWith('Reachable'));
    }
    const get = (resource, letter, name) => cluster.client.get(resource, { namespace: `${id}-${letter}`, name });
    const spec = { clusterSelector: { matchLabels: { fleet: id } }, manifests: [{ configMap: id }] };
    return {
      proxies,
      spec,
      get,
      register: (more = {}) => hub.apply(registration(id, { ...spec, ...more })),
      publish: (...objects) => hub.apply(manifests(id, ...objects)),
      counts: () => hub.counts(id),
      ready: () => readyOf(hub.registration(id)),
      writes: () => Object.values(proxies).flatMap(({ requests }) => requests.filter(({ isWrite }) => isWrite)),
      /** Each cluster's `settings`. */
      values: () =>
        Promise.all([...letters].map(async (each) => (await get(configMaps, each, 'settings'))?.data.value)),
      cut: (letter) => void (proxies[letter].intercept = () => ({ respond: { status: 503 } })),
      fix: (letter) => void (proxies[letter].intercept = () => undefined),
    };
  };
