// Runs pods and reports on them as a kubelet does. Unlike a real pod, each one here can be asked which content it holds.
import { isDeepStrictEqual } from 'node:util';
import { type Content, faultOf, read, referencesIn } from '../app.ts';
import { timestamp, type VirtualClock } from '../virtual-clock.ts';
import { isActive } from './pods.ts';
import type { Change, Store } from './store.ts';

const TIME_TO = { start: 500, crash: 300, beReady: 1000, finish: 5000, retry: 5000, pull: 5000, refresh: 100 };
const SYNC_PERIOD = 60_000;

/** The wait before a container is started again: next to none, and then 10 s, 20 s and so on up to 5 minutes. */
const backOff = (exits: number) => (exits === 1 ? 700 : Math.min(300_000, 10_000 * 2 ** (exits - 2)));

/** Trouble that has nothing to do with content. `sidecarCrashes` keeps a pod unready for over a minute. */
export type Flakiness = 'none' | 'exitsOnce' | 'sidecarExitsOnce' | 'sidecarCrashes' | 'slowPull' | 'neverPulls';

export type PodEvent = 'created' | 'cannotStart' | 'started' | 'ready' | 'failed' | 'told' | 'reloaded' | 'rejected';

export class Kubelet {
  /** Every pod that there has been. */
  readonly pods: RunningPod[] = [];
  /** Of the pods that are created from now on. */
  flakiness: Flakiness = 'none';
  /** Whether the app in this pod reloads by itself when its files change. */
  watchesFiles = (_pod: RunningPod): boolean => false;
  onEvent = (_event: PodEvent, _pod: RunningPod): void => undefined;
  readonly store: Store;
  readonly clock: VirtualClock;

  constructor(store: Store, clock: VirtualClock) {
    this.store = store;
    this.clock = clock;
    store.subscribe((change) => this.#refreshFilesAfter(change));
  }

  run(object, template, ownSpec): void {
    const pod = new RunningPod(this, object, template, ownSpec);
    this.pods.push(pod);
    this.onEvent('created', pod);
  }

  /** Files follow their source at the next periodic sync, or as soon as the pod's annotations change. */
  #refreshFilesAfter({ plural, before, after }: Change): void {
    if (
      plural === 'pods' &&
      before &&
      after &&
      !isDeepStrictEqual(before.metadata.annotations, after.metadata.annotations)
    )
      this.pods.find(({ uid }) => uid === after.metadata.uid).refreshFilesIn(TIME_TO.refresh);
    if (plural === 'configmaps' || plural === 'secrets')
      for (const pod of this.pods) if (after && pod.isActive && pod.reads(after)) pod.refreshFilesIn(SYNC_PERIOD);
  }
}

export class RunningPod {
  readonly name: string;
  readonly uid: string;
  readonly workload: string;
  readonly address: string;
  readonly createdAt: number;
  /** What it was made from, the spec that it has, and the spec that it would have without knockon's webhook. */
  readonly template;
  readonly spec;
  readonly ownSpec;
  /** What the app last started with, or reloaded. Absent until it has started. */
  holds: Content | undefined;
  /** What is in its volumes. */
  files: Content = {};
  /** When the app read its content, by a start or a reload. */
  readonly readAt: number[] = [];
  /** How often the app has exited through no fault of its content. */
  innocentExits = 0;
  readonly #kubelet: Kubelet;
  readonly #flakiness: Flakiness;
  readonly #containers;
  #phase = 'Pending';
  #readiness: { type: string; status: string; lastTransitionTime: string } | undefined;

  constructor(kubelet: Kubelet, { metadata, spec }, template, ownSpec) {
    this.#kubelet = kubelet;
    this.#flakiness = kubelet.flakiness;
    Object.assign(this, {
      name: metadata.name,
      uid: metadata.uid,
      workload: metadata.labels.app,
      template,
      spec,
      ownSpec,
    });
    this.address = `127.0.${kubelet.pods.length >> 7}.${1 + (kubelet.pods.length % 128)}`;
    this.createdAt = kubelet.clock.now;
    this.#containers = spec.containers.map(({ name, image }) => ({
      status: {
        name,
        image,
        ready: false,
        started: false,
        restartCount: 0,
        state: { waiting: { reason: 'ContainerCreating' } },
        lastState: {},
      },
      exits: 0,
    }));
    this.#after(TIME_TO.start, () => this.#mountVolumes());
  }

  /** Undefined once it is gone. */
  get object() {
    const object = this.#kubelet.store.get('pods', this.name);
    return object?.metadata.uid === this.uid ? object : undefined;
  }

  get isActive(): boolean {
    return this.object !== undefined && isActive(this.object);
  }

  get isReady(): boolean {
    return this.isActive && this.wasReady;
  }

  /** Whether it is ready, or was when it was told to go. */
  get wasReady(): boolean {
    return this.#readiness?.status === 'True';
  }

  get isPinned(): boolean {
    return !isDeepStrictEqual(referencesIn(this.spec), referencesIn(this.ownSpec));
  }

  /** How the content that it holds makes it fail, if it does. */
  get fault() {
    return this.holds && faultOf(this.spec, this.holds);
  }

  get exits(): number {
    return this.#containers[0].exits;
  }

  reads({ kind, metadata }): boolean {
    return referencesIn(this.spec).some(
      ({ plural, name }) => name === metadata.name && (plural === 'secrets') === (kind === 'Secret'),
    );
  }

  /** As when it runs out of memory once. */
  killApp(): void {
    const [app] = this.#containers;
    if (!app.status.state.running) return;
    this.innocentExits++;
    this.#exit(app, 137);
    this.#report();
  }

  failProbe(): void {
    this.#containers[0].status.ready = false;
    this.#report();
  }

  /** A reload call or a signal. The app keeps what it has if its files are no good. */
  tellToReload(): 'accepted' | 'rejected' | 'unanswered' {
    if (!this.isActive || !this.#containers[0].status.state.running) return 'unanswered';
    this.#kubelet.onEvent('told', this);
    return this.#reload() ? 'accepted' : 'rejected';
  }

  refreshFilesIn(delay: number): void {
    this.#after(delay, () => {
      this.#refreshFiles();
      if (this.#containers[0].status.state.running && this.#kubelet.watchesFiles(this)) this.#reload();
    });
  }

  #reload(): boolean {
    const content = { ...this.holds, ...this.files };
    const isAccepted = !faultOf(this.spec, content);
    if (!isAccepted) this.#kubelet.onEvent('rejected', this);
    else if (!isDeepStrictEqual(content, this.holds)) {
      const wasUnready = this.fault?.how === 'unready';
      this.holds = content;
      this.readAt.push(this.#kubelet.clock.now);
      this.#kubelet.onEvent('reloaded', this);
      if (wasUnready) this.#next(this.#containers[0], TIME_TO.beReady, () => this.#becomeReady(this.#containers[0]));
    }
    return isAccepted;
  }

  /** A volume keeps its files if its source goes. */
  #refreshFiles(): void {
    const { content } = read(this.#kubelet.store, this.spec);
    for (const [key, value] of Object.entries(content)) if (!key.startsWith('env.')) this.files[key] = value;
  }

  #mountVolumes(): void {
    const [app, sidecar] = this.#containers;
    if (read(this.#kubelet.store, this.spec).missing.some((source) => source !== 'env')) {
      this.#kubelet.onEvent('cannotStart', this);
      return void this.#after(TIME_TO.retry, () => this.#mountVolumes());
    }
    this.#refreshFiles();
    if (sidecar) this.#start(sidecar);
    if (this.#flakiness === 'slowPull') this.#wait(app, 'ErrImagePull', TIME_TO.pull);
    else if (this.#flakiness === 'neverPulls') this.#setState(app, { waiting: { reason: 'ImagePullBackOff' } });
    else this.#start(app);
  }

  #start(container): void {
    const { store, clock } = this.#kubelet;
    const isApp = container === this.#containers[0];
    if (isApp) {
      const { content, missing } = read(store, this.spec);
      if (missing.includes('env')) {
        this.#kubelet.onEvent('cannotStart', this);
        return this.#wait(container, 'CreateContainerConfigError', TIME_TO.retry);
      }
      this.#refreshFiles();
      this.holds = { ...this.files, ...content };
      this.readAt.push(clock.now);
      this.#phase = 'Running';
      this.#kubelet.onEvent('started', this);
    }
    this.#setState(container, { running: { startedAt: timestamp(clock.now) } });
    container.status.restartCount = container.exits;

    const exitsAnyway =
      (isApp ? { exitsOnce: 1 } : { sidecarExitsOnce: 1, sidecarCrashes: 4 })[this.#flakiness] > container.exits;
    const how = isApp ? this.fault?.how : undefined;
    if (how) this.#kubelet.onEvent('failed', this);
    if (this.spec.restartPolicy === 'Never')
      this.#next(container, TIME_TO.finish, () => this.#end(how ? 'Failed' : 'Succeeded'));
    else if (how === 'crashes' || exitsAnyway) this.#next(container, TIME_TO.crash, () => this.#exit(container, 1));
    else if (how === 'leaks') this.#next(container, TIME_TO.finish, () => this.#end('Failed'));
    else if (how !== 'unready') this.#next(container, TIME_TO.beReady, () => this.#becomeReady(container));
    if (isApp && exitsAnyway && how !== 'crashes') this.innocentExits++;
  }

  #becomeReady(container): void {
    container.status.ready = true;
    if (container === this.#containers[0]) this.#kubelet.onEvent('ready', this);
  }

  #exit(container, exitCode: number): void {
    this.#terminate(container, exitCode);
    const wait = backOff(++container.exits);
    const restart = () =>
      container.exits === 1 ? this.#start(container) : this.#wait(container, 'CrashLoopBackOff', wait - backOff(1));
    this.#next(container, backOff(1), restart);
  }

  #end(phase: 'Succeeded' | 'Failed'): void {
    this.#phase = phase;
    for (const container of this.#containers) this.#terminate(container, phase === 'Failed' ? 137 : 0);
  }

  #terminate(container, exitCode: number): void {
    const times = {
      startedAt: container.status.state.running?.startedAt,
      finishedAt: timestamp(this.#kubelet.clock.now),
    };
    this.#setState(container, { terminated: { exitCode, reason: exitCode === 0 ? 'Completed' : 'Error', ...times } });
  }

  #wait(container, reason: string, delay: number): void {
    this.#setState(container, { waiting: { reason } });
    this.#next(container, delay, () => this.#start(container));
  }

  #setState({ status }, state): void {
    if (status.state.terminated) status.lastState = status.state;
    Object.assign(status, { state, ready: false, started: 'running' in state });
  }

  /** A container has one thing ahead of it at a time. */
  #next(container, delay: number, action: () => void): void {
    container.cancel?.();
    container.cancel = this.#after(delay, action);
  }

  #after(delay: number, action: () => void): () => void {
    return this.#kubelet.clock.after(delay, () => {
      if (!this.isActive) return;
      action();
      this.#report();
    });
  }

  #report(): void {
    const containerStatuses = this.#containers.map(({ status }) => status);
    const status = containerStatuses.every(({ ready }) => ready) ? 'True' : 'False';
    if (this.#readiness?.status !== status)
      this.#readiness = { type: 'Ready', status, lastTransitionTime: timestamp(this.#kubelet.clock.now) };
    const startTime = timestamp(this.createdAt);
    this.#kubelet.store.setStatus(this.object, {
      phase: this.#phase,
      reason: this.#phase === 'Failed' && this.fault.how === 'leaks' ? 'Evicted' : undefined,
      podIP: this.address,
      startTime,
      conditions: [{ type: 'PodScheduled', status: 'True', lastTransitionTime: startTime }, this.#readiness],
      containerStatuses,
    });
  }
}
