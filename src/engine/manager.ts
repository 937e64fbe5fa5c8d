// Puts the engine's parts together, and runs them: sync the caches, take the Lease, reconcile, and stop.
import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { hostname } from 'node:os';
import { Registry } from 'prom-client';
import { Client } from '../kube/client.ts';
import { aborted, MINUTE, SECOND, sleep, systemClock } from '../kube/clock.ts';
import type { Credentials } from '../kube/credentials.ts';
import { ApiError, ExplainedError, messageOf } from '../kube/errors.ts';
import type { KubeObject } from '../kube/objects.ts';
import { type Resource, resourceName } from '../kube/resources.ts';
import { Transport } from '../kube/transport.ts';
import { Cache } from './cache.ts';
import { formatCheckpoint } from './checkpoint.ts';
import { EventRecorder } from './events.ts';
import { type ListenAddress, serveHealth } from './health-server.ts';
import { Election } from './leader.ts';
import type { Logger } from './logger.ts';
import { Loop, type Reconciler } from './loop.ts';
import { EngineMetrics } from './metrics.ts';
import { type OnDemand, wholeOnDemand } from './on-demand.ts';
import { dryRunGuard, type WriteGuard } from './write-guard.ts';

/** Within the 30 s that a pod is given by default. */
const TIME_TO_FINISH = 20 * SECOND;

export interface ManagerOptions {
  /** Of its Lease and its field manager, and the prefix of its metrics. */
  name: string;
  /** Where the Lease is. */
  namespace: string;
  /** Absent: the whole cluster. */
  namespaces?: readonly string[] | undefined;
  credentials: Credentials;
  log: Logger;
  listen?: ListenAddress | undefined;
  /** The `reportingController` of its Events. The default is `name`. */
  reporter?: string;
  /** Takes no Lease, and stops each reconcile at its first write. */
  dryRun?: boolean;
  /** How long a dead connection can go unnoticed. */
  watchTimeout?: number;
  crdHint?: string;
  /** The name of the metric that counts reconciles, after the prefix. The default is `reconciles_total`. */
  reconcilesMetric?: string;
  leaseAnnotations?: Record<string, string>;
  /** The annotation of the Lease in which the leader publishes its checkpoint. */
  checkpointAnnotation?: string;
}

/** What an operator does as the leader, beside reconciling. */
export interface LeaderTasks {
  beforeReconciling?(): Promise<void>;
  /** Ends when `stopping` aborts. If it rejects, the operator stops with that error. */
  whileReconciling?(): Promise<void>;
}

export class Manager {
  readonly name: string;
  readonly namespaces: readonly string[] | undefined;
  readonly log: Logger;
  readonly clock = systemClock;
  /** How long each connection of a watch lasts. */
  readonly watchTimeout: number;
  readonly registry = new Registry();
  readonly metrics: EngineMetrics;
  readonly client: Client;
  readonly cache: Cache;
  readonly events: EventRecorder;
  /** Call before each change to anything but this cluster. */
  readonly guardWrite: WriteGuard;
  /** Aborts when the operator stops. Reconciles in flight are still waited for. */
  readonly stopping: AbortSignal;
  readonly #options: ManagerOptions;
  readonly #election: Election;
  readonly #transports: Transport[] = [];
  readonly #loops: Pick<Loop<KubeObject>, 'start' | 'stop' | 'unfinished'>[] = [];
  readonly #services: ((ended: AbortSignal) => Promise<void>)[] = [];
  readonly #onDemand = new Map<string, OnDemand<KubeObject>>();
  readonly #stop = new AbortController();
  readonly #ended = new AbortController();

  constructor(options: ManagerOptions) {
    const { name, namespace, namespaces, log, dryRun, watchTimeout = MINUTE, leaseAnnotations = {} } = options;
    const { clock } = this;
    this.#options = options;
    this.name = name;
    this.namespaces = namespaces;
    this.log = log;
    this.watchTimeout = watchTimeout;
    this.stopping = this.#stop.signal;
    setMaxListeners(0, this.stopping, this.#ended.signal);
    this.metrics = new EngineMetrics(this.registry, name, options.reconcilesMetric);

    const identity = `${hostname()}_${randomBytes(4).toString('hex')}`;
    const lease = { name, namespace };
    // With a short deadline, one lost request does not use up the time to renew.
    const election = new Election({
      client: this.#connect(3 * SECOND),
      clock,
      log,
      lease,
      identity,
      annotations: () => ({ ...leaseAnnotations, ...this.#checkpoint() }),
    });
    this.#election = election;
    const leaderGuard: WriteGuard = (description) => {
      if (!election.leading) throw new ExplainedError(`did not ${description}: this replica no longer leads`);
    };
    this.guardWrite = dryRun ? dryRunGuard : leaderGuard;
    this.client = this.#connect().with({ beforeWrite: this.guardWrite });
    this.cache = new Cache(
      { client: this.client, clock, log, connectionLife: watchTimeout, crdHint: options.crdHint },
      namespaces,
    );
    const reporter = options.reporter ?? name;
    this.events = new EventRecorder({
      client: dryRun ? undefined : this.client,
      clock,
      log,
      reporter,
      instance: identity,
    });

    this.metrics.addGauge('leader', '1 on the replica that leads.', () => Number(election.leading));
    this.metrics.addGauge('failing_watches', 'Watches that are being retried.', () => this.cache.failingWatches);
    this.metrics.addGauge('unsent_events', 'Events that wait to be recorded.', () => this.events.unsent);
  }

  /** Call before `run`. `onGone` is told, like the reconciler, of each object that is gone. */
  addLoop<T extends KubeObject>(reconciler: Reconciler<T>, onGone?: (key: string) => void): Loop<T> {
    const { cache, client, clock, log, events, metrics } = this;
    const loop = new Loop(reconciler, { cache, client, clock, log, events, metrics, onGone });
    this.#loops.push(loop);
    return loop;
  }

  /** `start` runs on every replica once the caches are synced. The replica is ready when that has resolved. */
  addService(start: (ended: AbortSignal) => Promise<void>): void {
    this.#services.push(start);
  }

  /** The first call for a resource adds its watch, and so must come before `run`. */
  onDemand<T extends KubeObject>(resource: Resource<T>, { optional = false } = {}): OnDemand<T> {
    const name = resourceName(resource);
    const known = this.#onDemand.get(name) ?? wholeOnDemand<KubeObject>(this, resource, optional);
    this.#onDemand.set(name, known);
    return known as OnDemand<T>;
  }

  /** Runs once, until `signal` aborts. It leaves no connection or timer behind. */
  async run(signal: AbortSignal, tasks: LeaderTasks = {}): Promise<void> {
    const { listen, dryRun } = this.#options;
    void aborted(signal, this.#ended.signal).then(() => this.#stop.abort());
    let synced = false;
    const server = listen && (await serveHealth(listen, this.registry, () => synced, this.log));
    try {
      await Promise.race([this.#sync().then(() => (synced = true)), aborted(this.stopping)]);
      if (!signal.aborted) await (dryRun ? this.#work(tasks) : this.#lead(tasks));
    } finally {
      this.#stop.abort();
      this.#ended.abort();
      server?.close().closeAllConnections();
      for (const transport of this.#transports) transport.close();
    }
  }

  /** A loop that does not run takes no note of changes, so there is no checkpoint before the start or after the stop. */
  #checkpoint(): Record<string, string | undefined> {
    const { checkpointAnnotation } = this.#options;
    if (!checkpointAnnotation) return {};
    const unfinished = this.#loops.map((loop) => loop.unfinished);
    const isRunning = unfinished.every((uids) => uids !== undefined);
    return {
      [checkpointAnnotation]: isRunning ? formatCheckpoint(this.cache.positions, unfinished.flat()) : undefined,
    };
  }

  #connect(deadline?: number): Client {
    const transport = new Transport(this.#options.credentials, {
      clock: this.clock,
      deadline,
      userAgent: this.name,
      onResponse: (method, status) => this.metrics.countRequest(method, status),
    });
    this.#transports.push(transport);
    return new Client(transport);
  }

  async #sync(): Promise<void> {
    try {
      await this.client.transport.json({ method: 'GET', path: '/version', deadline: 10 * SECOND });
    } catch (error) {
      // A server that is only busy is there, and the watches will wait for it.
      if (!(error instanceof ApiError) || error.status === 401) throw error;
    }
    await this.cache.start(this.#ended.signal);
    for (const start of this.#services) await start(this.#ended.signal);
  }

  /** The Lease is held until the last reconcile has ended. Losing it ends the run at once. */
  async #lead(tasks: LeaderTasks): Promise<void> {
    const election = this.#election;
    await election.acquire(this.stopping);
    if (!election.leading) return;
    const finished = new AbortController();
    const holding = election.hold(finished.signal);
    try {
      await Promise.all([this.#work(tasks).finally(() => finished.abort()), holding]);
    } finally {
      if (election.leading) {
        await holding;
        await election
          .release()
          .catch((error: unknown) => this.log.warn({}, `could not release the Lease: ${messageOf(error)}`));
      }
    }
  }

  async #work(tasks: LeaderTasks): Promise<void> {
    await tasks.beforeReconciling?.();
    this.log.info({}, this.#options.dryRun ? 'dry run: nothing will be written' : 'leading');
    for (const loop of this.#loops) loop.start();
    const background = tasks.whileReconciling?.() ?? aborted(this.stopping);
    try {
      await Promise.race([aborted(this.stopping), background, this.cache.broken]);
    } finally {
      this.#stop.abort();
      const finishing = Promise.all(this.#loops.map((loop) => loop.stop())).then(() => this.events.flush());
      await Promise.race([finishing, sleep(this.clock, TIME_TO_FINISH, this.#ended.signal)]);
    }
    await background;
  }
}
