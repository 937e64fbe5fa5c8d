import { pods } from '../../src/kube/resources.ts';
import { heldBy, type Kubelet, RELOAD_PORT } from '../stand-ins/kubelet.ts';
import type { TestCluster } from './cluster.ts';
import { knockonCommand } from './command.ts';
import { startOperator } from './operator.ts';
import { until } from './wait.ts';
import { Playground, uses, workload } from './workloads.ts';

export const BY_HTTP = `http://:${RELOAD_PORT}/reload`;

/** A workload for the stand-in kubelet. It mounts the ConfigMap of its own name; `settings` are knockon's annotations. */
export function standInApp(name, onChange, { source = name, settings = {}, container = {}, pod = {}, ...rest } = {}) {
  const mounted = uses.volume({ configMap: { name: source } });
  const annotations = Object.entries({ 'on-change': onChange, ...settings });
  return workload(name, {
    annotations: Object.fromEntries(annotations.map(([key, value]) => [`knockon.dev/${key}`, value])),
    container: {
      ports: onChange.includes('http:') ? [{ containerPort: RELOAD_PORT }] : undefined,
      env: onChange === 'refresh' ? [{ name: 'WATCH', value: '1' }] : undefined,
      ...mounted.container,
      ...container,
    },
    pod: { ...mounted.pod, ...pod },
    ...rest,
  });
}

/**
 * For tests that count requests. A Deployment's controller answers each new record with a status write, which may
 * conflict with knockon's next write and so cost one more list. A StatefulSet's controller does not.
 */
export function countableApp(name, onChange, replicas, rest = {}) {
  return standInApp(name, onChange, {
    kind: 'StatefulSet',
    spec: { replicas, podManagementPolicy: 'Parallel' },
    ...rest,
  });
}

export async function podsOf({ cluster, namespace }: Pick<Playground, 'cluster' | 'namespace'>, name: string) {
  const found = await cluster.client.list(pods, { namespace, labels: { matchLabels: { app: name } } });
  return found.filter(({ metadata }) => !metadata.deletionTimestamp);
}

/** Waits until the workload has all its pods and no more, and each holds this. Returns them. */
export function holding(play: Playground, name: string, value: string) {
  return until(async () => {
    const all = await podsOf(play, name);
    if (all.length === play.get(name).spec.replicas && all.every((pod) => heldBy(pod) === value)) return all;
    throw new Error(`${name} holds ${all.map(heldBy)}, and its record is ${JSON.stringify(play.record(name))}`);
  });
}

/** `Current`, or the reason that the record gives. */
export function reasonOf(play: Playground, name: string): string | undefined {
  const status = play.status(name);
  return status?.reason ?? status?.state;
}

/** Waits until the record gives this reason, and returns its message. */
export async function reaches(play: Playground, name: string, reason: string): Promise<string | undefined> {
  await until(() => {
    if (reasonOf(play, name) === reason) return true;
    throw new Error(`${name} should be ${reason}, and its record is ${JSON.stringify(play.record(name))}`);
  });
  return play.condition(name)?.message;
}

/** Creation times are whole seconds, so this makes what comes next clearly later than what came before. */
export async function nextSecond(): Promise<void> {
  const second = Math.floor(Date.now() / 1000);
  await until(() => Math.floor(Date.now() / 1000) > second, { interval: 20 });
}

/** A namespace with an operator of its own, on a cluster with the stand-in kubelet. */
export async function openPlayground(cluster: TestCluster, kubelet: Kubelet, { args = [], ...options } = {}) {
  const play = await Playground.open(cluster);
  const operator = await startOperator(cluster, {
    namespaces: [play.namespace],
    args: ['--quiet-period=100ms', '--kubelet-refresh-period=1s', ...args],
    ...options,
  });
  operator.proxy.exec = kubelet.exec;
  const flags = ['-n', play.namespace, '--operator-namespace', operator.namespace];
  const knockon = (...words) => knockonCommand(cluster, [...words, ...flags]);
  return {
    play,
    operator,
    knockon,
    kubectl: (...words) => cluster.kubectl('-n', play.namespace, ...words),
    statusOf: async (name) => JSON.parse((await knockon('status', name, '-o', 'json')).stdout).dependents[0],
    /** Starts these apps, and returns when each pod is ready, and clearly older than what comes next. */
    async start(...manifests) {
      await play.adopt(...manifests);
      for (const { metadata, spec } of manifests.filter(({ spec }) => spec?.template)) {
        await until(() => (play.get(metadata.name).status?.readyReplicas ?? 0) === (spec.replicas ?? 1));
      }
      await nextSecond();
    },
  };
}
