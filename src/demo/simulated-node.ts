import type { ContainerStatus, Pod, PodStatus } from 'kubernetes-types/core/v1.js';
import type { Client } from '../kube/client.ts';
import { MINUTE, SECOND, systemClock as clock } from '../kube/clock.ts';
import { formatTime, type Stored } from '../kube/objects.ts';
import { pods } from '../kube/resources.ts';
import { listAndWatch } from '../kube/watch.ts';
import { dataOf } from '../sources/content.ts';
import { podReferences } from '../sources/pod-references.ts';
import { countsKey, type Reference, sourceResources } from '../sources/reference.ts';

/** A crash is shown as a loop at once, which spares the wait for the restarts. */
const CRASH_LOOP = 3;

/** A pod that is not restarted, such as a Job's, may end with an exit code. */
export type Outcome = 'ready' | 'unready' | 'crashes' | { exitCode: number };

/** What an app does when it starts with these values, one for each reference of its pod. */
export type App = (values: readonly string[], pod: Pod) => Outcome;

export interface NodePod {
  /** As last seen. */
  pod: Stored<Pod>;
  startedAt?: number;
  isSyncing?: boolean;
}

/** The values that a pod's app has loaded. The simulated node keeps them in `status.message`. */
export function valuesHeldBy({ status }: Pod): string[] {
  return JSON.parse(status?.message ?? '[]') as string[];
}

/**
 * Plays the kubelet on a cluster that has no node. No container runs. The node reads the
 * config that a pod's spec names, asks the app what it would do with it, and writes that as the pod's status. A pod
 * that has crashed reads its config again every second.
 */
export class SimulatedNode {
  protected readonly client: Client;
  protected readonly pods = new Map<string, NodePod>();
  readonly #app: App;

  constructor(client: Client, app: App) {
    this.client = client;
    this.#app = app;
  }

  /** Runs until `signal` aborts. `onStart` hears of each pod that has started, with its new status. */
  async run(signal: AbortSignal, onStart?: (pod: Stored<Pod>) => void): Promise<void> {
    const sync = (pod: Stored<Pod>): void => {
      const known = Object.assign(this.pods.get(pod.metadata.uid) ?? {}, { pod }) as NodePod;
      this.pods.set(pod.metadata.uid, known);
      if (known.isSyncing || pod.metadata.deletionTimestamp) return;
      known.isSyncing = true;
      this.syncPod(known)
        .then((started) => started && onStart?.(started))
        // The pod may have gone meanwhile, and all else is tried again in a second.
        .catch(() => undefined)
        .finally(() => (known.isSyncing = false));
    };
    const timer = setInterval(() => this.pods.forEach(({ pod }) => sync(pod)), SECOND);
    for await (const event of listAndWatch(this.client, pods, { clock, signal, connectionLife: 10 * MINUTE })) {
      if (event.type === 'page') event.objects.forEach(sync);
      if (event.type === 'changed') sync(event.object);
      if (event.type === 'deleted') this.forget(event.object.metadata.uid);
    }
    clearInterval(timer);
  }

  /** Starts the pod if that is due, and then returns it. */
  protected async syncPod(known: NodePod): Promise<Stored<Pod> | undefined> {
    const { pod, startedAt } = known;
    const hasCrashed = pod.status?.containerStatuses?.[0]?.state?.waiting !== undefined;
    const isDue =
      startedAt === undefined
        ? pod.status?.phase === 'Pending' || hasCrashed
        : hasCrashed && clock.now() - startedAt > 0.9 * SECOND;
    if (!isDue) return undefined;
    const started = await this.#start(pod);
    known.startedAt = clock.now();
    return started;
  }

  protected forget(uid: string): void {
    this.pods.delete(uid);
  }

  protected async read(reference: Reference): Promise<string> {
    const { source } = reference;
    const object = await this.client.get(sourceResources[source.kind], source);
    if (!object && !reference.optional) throw new Error('the pod cannot start yet');
    const counted = [...dataOf(source, object ?? {})].filter(([key]) => countsKey(reference, key));
    return counted.map(([, value]) => value.toString()).join();
  }

  protected setStatus({ metadata }: Pick<Stored<Pod>, 'metadata'>, status: PodStatus): Promise<Stored<Pod>> {
    return this.client.patch(pods, metadata, { metadata: { uid: metadata.uid }, status }, { subresource: 'status' });
  }

  async #start(pod: Stored<Pod>): Promise<Stored<Pod> | undefined> {
    const references = podReferences(pod.spec, pod.metadata.namespace ?? '');
    const values = await Promise.all(references.map((reference) => this.read(reference)));
    const [outcome, message] = [this.#app(values, pod), JSON.stringify(values)];
    if (outcome === 'crashes' && pod.status?.message === message) return undefined;
    return this.setStatus(pod, { ...statusAfterStart(pod, outcome, formatTime(clock.now())), message });
  }
}

function statusAfterEnd({ spec }: Pod, exitCode: number, now: string): PodStatus {
  const containerStatuses = spec?.containers.map(({ name, image = '' }): ContainerStatus => ({
    name,
    image,
    imageID: '',
    ready: false,
    restartCount: 0,
    state: { terminated: { exitCode, startedAt: now, finishedAt: now } },
  }));
  return { phase: exitCode === 0 ? 'Succeeded' : 'Failed', containerStatuses };
}

function statusAfterStart(pod: Pod, outcome: Outcome, now: string): PodStatus {
  if (typeof outcome === 'object') return statusAfterEnd(pod, outcome.exitCode, now);
  const { spec, status } = pod;
  const [ready, crashes] = [outcome === 'ready', outcome === 'crashes'];
  const before = status?.containerStatuses?.[0];
  const crash = { terminated: { exitCode: 1, reason: 'Error', startedAt: now, finishedAt: now } };
  const containerStatuses = spec?.containers.map(({ name, image = '' }): ContainerStatus => ({
    name,
    image,
    imageID: '',
    ready,
    restartCount: crashes ? CRASH_LOOP + (before?.restartCount ?? 0) : before ? before.restartCount + 1 : 0,
    state: crashes ? { waiting: { reason: 'CrashLoopBackOff' } } : { running: { startedAt: now } },
    lastState: crashes ? crash : before?.lastState,
  }));
  const conditions = [{ type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: now }];
  return { phase: 'Running', conditions, containerStatuses };
}
