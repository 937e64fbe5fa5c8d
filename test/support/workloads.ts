import { FINGERPRINT, RECORD } from '../../src/delivery/record.ts';
import { parseState, workloadStatusOf } from '../../src/delivery/workload-state/index.ts';
import { configMaps, daemonSets, deployments, secrets, statefulSets } from '../../src/kube/resources.ts';
import { listAndWatch } from '../../src/kube/watch.ts';
import { systemClock } from '../../src/kube/clock.ts';
import { podReferences } from '../../src/sources/pod-references.ts';
import { sourceName } from '../../src/sources/reference.ts';
import type { TestCluster } from './cluster.ts';
import { until } from './wait.ts';

export const resources = { Deployment: deployments, StatefulSet: statefulSets, DaemonSet: daemonSets };
export const optIn = { 'knockon.dev/on-change': 'restart' };

export const configMap = (name, data = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  data,
});
export const secret = (name, values = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, ...metadata },
  data: Object.fromEntries(Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')])),
});

/** Parts of a container, and of its pod, that use a source. */
export const uses = {
  all: (name, extra = {}) => ({ container: { envFrom: [{ configMapRef: { name, ...extra } }] } }),
  key: (name, key) => ({ container: { env: [{ name: 'VALUE', valueFrom: { configMapKeyRef: { name, key } } }] } }),
  secret: (name) => ({ container: { envFrom: [{ secretRef: { name } }] } }),
  both: (name) => ({ container: { envFrom: [{ configMapRef: { name } }, { secretRef: { name } }] } }),
  volume: (volume, mount = {}) => ({
    container: { volumeMounts: [{ name: 'config', mountPath: '/config', ...mount }] },
    pod: { volumes: [{ name: 'config', ...volume }] },
  }),
};

export function workload(
  name,
  { kind = 'Deployment', annotations = optIn, podAnnotations = undefined, container = {}, pod = {}, spec = {} } = {},
) {
  const labels = { app: name };
  const template = {
    metadata: { labels, annotations: podAnnotations },
    spec: { containers: [{ name: 'app', image: 'app:1', ...container }], ...pod },
  };
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: { name, annotations },
    spec: { selector: { matchLabels: labels }, template, ...spec },
  };
}

/** A namespace of workloads in which every change to a pod template is counted, from a watch of the test's own. */
export class Playground {
  readonly cluster: TestCluster;
  readonly namespace: string;
  readonly #seen = new Map();
  readonly #stopping = new AbortController();
  readonly #watched = new Set();
  #sentinels = 0;

  static async open(cluster: TestCluster, labels?) {
    return new Playground(cluster, await cluster.namespace('play', labels));
  }

  constructor(cluster: TestCluster, namespace: string) {
    this.cluster = cluster;
    this.namespace = namespace;
    cluster.onStop(() => this.close());
  }

  close() {
    this.#stopping.abort();
  }

  async apply(...manifests) {
    for (const { kind } of manifests) if (resources[kind]) await this.count(resources[kind]);
    return this.cluster.apply(manifests, this.namespace);
  }

  /**
   * Applies, and waits until each workload among them has a record of the sources among them that it uses. A first
   * record may lack one that knockon had not heard of yet, and an edit to that one would then be no change.
   */
  async adopt(...manifests) {
    await this.apply(...manifests);
    const applied = manifests.map(({ kind, metadata }) => `${kind.toLowerCase()}/${metadata.name}`);
    for (const { metadata, spec } of manifests.filter(({ kind }) => resources[kind])) {
      const used = podReferences(spec.template.spec, this.namespace).map(({ source }) =>
        sourceName(source, this.namespace),
      );
      await until(() => this.hasRecorded(metadata.name, ...used.filter((source) => applied.includes(source))));
    }
  }

  /** The workload as the watch last showed it. */
  get(name) {
    return this.#seen.get(name)?.object;
  }

  rollouts(name): number {
    return this.#seen.get(name)?.rollouts;
  }

  /** Those of its rollouts that knockon began. */
  restarts(name): number {
    return this.#seen.get(name).restarts;
  }

  record(name) {
    return parseState(this.get(name)?.metadata.annotations?.[RECORD]);
  }

  status(name) {
    return workloadStatusOf(this.get(name)?.metadata.annotations?.[RECORD]);
  }

  /** Its status, unless it is Current or is being delivered to with nothing more to say. */
  condition(name) {
    const status = this.status(name);
    return status?.reason && (status.reason !== 'UnderWay' || this.record(name).delivery.condition)
      ? status
      : undefined;
  }

  /** Whether it has a record, and these sources are in it. */
  hasRecorded(name, ...sources: string[]): boolean {
    const record = this.record(name);
    return record !== undefined && sources.every((source) => source in record.sources);
  }

  fingerprint(name) {
    return this.get(name).spec.template.metadata.annotations?.[FINGERPRINT];
  }

  patch(name, patch, options = {}) {
    return this.cluster.client.patch(
      this.#seen.get(name).resource,
      { namespace: this.namespace, name },
      patch,
      options,
    );
  }

  setImage(name, image) {
    return this.patch(name, [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: image }]);
  }

  /** Plays a Deployment's controller, where there is none. */
  async setRollout(name, outcome: 'done' | 'failed') {
    const conditions = [
      {
        type: 'Progressing',
        status: outcome === 'done' ? 'True' : 'False',
        reason: outcome === 'done' ? 'NewReplicaSetAvailable' : 'ProgressDeadlineExceeded',
      },
    ];
    const unready = outcome === 'done' ? {} : { readyReplicas: 0, availableReplicas: 0 };
    const { metadata, spec } = this.get(name);
    const replicas = spec.replicas ?? 1;
    const counts = { replicas, updatedReplicas: replicas, readyReplicas: replicas, availableReplicas: replicas };
    const status = { observedGeneration: metadata.generation, ...counts, ...unready, conditions };
    await this.patch(name, { status }, { subresource: 'status' });
  }

  setKeys(name, data) {
    return this.cluster.client.patch(configMaps, { namespace: this.namespace, name }, { data });
  }

  setSecret(name, values) {
    return this.cluster.client.patch(secrets, { namespace: this.namespace, name }, { data: secret(name, values).data });
  }

  events(name) {
    return this.cluster.events(this.namespace, name);
  }

  event(name, reason) {
    return until(async () => (await this.events(name)).find((event) => event.reason === reason));
  }

  /**
   * Returns once knockon has delivered two changes in a row that were made after this call. By then it has seen all
   * that came before, and any quiet period for that has passed, so what has not happened is not going to.
   */
  async settle() {
    const name = `sentinel-${++this.#sentinels}`;
    // A pod that happened to start after the second change would rightly spare it the second restart.
    await this.adopt(configMap(name), secret(name), workload(name, { ...uses.both(name), spec: { replicas: 0 } }));
    await this.setKeys(name, { first: 'change' });
    await until(() => this.rollouts(name) === 1);
    await this.setSecret(name, { second: 'change' });
    await until(() => this.rollouts(name) === 2);
  }

  async count(resource) {
    if (this.#watched.has(resource)) return;
    this.#watched.add(resource);
    const see = (object) => {
      const before = this.#seen.get(object.metadata.name);
      const template = JSON.stringify(object.spec.template);
      const rollouts =
        before?.object.metadata.uid === object.metadata.uid
          ? before.rollouts + Number(before.template !== template)
          : 0;
      const fingerprint = object.spec.template?.metadata?.annotations?.[FINGERPRINT];
      const restarts =
        (before?.restarts ?? 0) + Number(fingerprint !== undefined && fingerprint !== before?.fingerprint);
      this.#seen.set(object.metadata.name, { resource, object, template, rollouts, fingerprint, restarts });
    };
    const options = {
      namespace: this.namespace,
      clock: systemClock,
      signal: this.#stopping.signal,
      connectionLife: 600_000,
    };
    const follow = async (onListed) => {
      for await (const event of listAndWatch(this.cluster.client, resource, options)) {
        if (event.type === 'listed') onListed();
        if (event.type === 'page') event.objects.forEach(see);
        if (event.type === 'changed') see(event.object);
      }
    };
    await new Promise((resolve) => void follow(resolve));
  }
}
