import { setTimeout as delay } from 'node:timers/promises';
import { isRolledOut } from '../../../src/controllers/oauth2-proxy/health.ts';
import { oauth2Proxies } from '../../../src/controllers/oauth2-proxy/schema.ts';
import { conditionHolds, findCondition } from '../../../src/engine/conditions.ts';
import { deployments, pods, replicaSets, secrets } from '../../../src/kube/resources.ts';
import type { TestCluster } from '../../support/cluster.ts';
import { until } from '../../support/wait.ts';

export const secret = (name: string, stringData: object, rest = {}) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name },
  stringData,
  ...rest,
});

export const configMap = (name: string, data: object) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data,
});

export const proxy = (spec: object, name = 'login') => ({
  apiVersion: 'knockon.dev/v1alpha1',
  kind: 'OAuth2Proxy',
  metadata: { name },
  spec,
});

/** Ways to look at the proxy `login` of one namespace. */
export function loginIn(cluster: TestCluster, namespace: string) {
  const { client } = cluster;
  const name = { namespace, name: 'login' };
  const get = (resource = oauth2Proxies.resource) => client.get(resource, name);
  return {
    namespace,
    name,
    get,
    apply: (...manifests) => cluster.apply(manifests.flat(), namespace),
    edit: (spec: object) => client.patch(oauth2Proxies.resource, name, { spec }),
    pods: async () => (await client.list(pods, { namespace })).filter(({ metadata }) => !metadata.deletionTimestamp),
    /** The Secret that holds the config of the present pod template. */
    async configSecret() {
      const { volumes } = (await get(deployments)).spec.template.spec;
      return client.get(secrets, { namespace, name: volumes[0].secret.secretName });
    },
    /** The text of each config that is kept in a Secret. */
    configs: async () =>
      (await client.list(secrets, { namespace }))
        .filter(({ metadata }) => metadata.name.startsWith('login-config-'))
        .map(({ data }) => atob(data['config.cfg']))
        .sort(),
    /** How often the pod template has changed. */
    rollouts: async () =>
      Number((await get(deployments)).metadata.annotations['deployment.kubernetes.io/revision']) - 1,
    replicaSets: () => client.list(replicaSets, { namespace }),
    notes: async (wanted: string) =>
      (await cluster.events(namespace, 'login')).filter(({ reason }) => reason === wanted).map(({ note }) => note),
    ready: () => until(async () => isRolledOut(await get(deployments)) && conditionHolds(await get(), 'Ready')),
    /** Waits for this reason on `Ready`, and gives its message. */
    says: (reason: string) =>
      until(async () => {
        const object = await get();
        const ready = findCondition(object, 'Ready');
        return ready.reason === reason && ready.observedGeneration === object.metadata.generation && ready.message;
      }),
  };
}

/** Where there is no node: reports each new pod as ready, unless `statusOf` gives another status, or null for none. */
export function standInForKubelet(cluster: TestCluster, statusOf = (_pod): object | null | undefined => undefined) {
  const ready = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
  let running = true;
  const loop = (async () => {
    while (running) {
      const waiting = await cluster.client.list(pods, { fieldSelector: 'status.phase=Pending' }).catch(() => []);
      for (const pod of waiting) {
        const status = statusOf(pod);
        if (status === null) continue;
        const patch = { status: status ?? ready };
        await cluster.client.patch(pods, pod.metadata, patch, { subresource: 'status' }).catch(() => undefined);
      }
      await delay(100);
    }
  })();
  cluster.onStop(() => ((running = false), loop));
}
