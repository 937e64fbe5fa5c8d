// The real operator, as one process that runs against the model's cluster. Only its edges are replaced: the clock, the
// network and the election. Import this before anything from src/.
import { EventEmitter } from 'node:events';
import { Readable } from 'node:stream';
import { vi } from 'vitest';
import { assemble } from '../../src/controllers/assemble.ts';
import { operatorRunWith } from '../../src/controllers/flags.ts';
import { HOUR } from '../../src/kube/clock.ts';
// It is otherwise loaded at the first signal, in real time.
import '../../src/kube/exec.ts';
import type { ApiRequest, EventStream } from './cluster/api-server.ts';
import type { Cluster } from './cluster/cluster.ts';

/** The process that was started last. One that was killed keeps its own clock, and so reaches nothing. */
const latest = vi.hoisted(() => ({ process: undefined, hasLoadedWebhook: false }));

vi.mock('../../src/kube/clock.ts', async (original) => ({
  ...(await original()),
  get systemClock() {
    return latest.process?.clock;
  },
}));
vi.mock('../../src/kube/connections.ts', () => ({ trusting: () => ({}), connectTo: async () => ({ end() {} }) }));
vi.mock('../../src/kube/exchange.ts', async (original) => ({
  ...(await original()),
  exchange: (clock, _dispatcher, request) => clock.process.exchange(request),
}));
vi.mock('node:http', async (original) => {
  const real = await original();
  return { ...real, default: { ...real.default, request: (options) => latest.process.callPod(options) } };
});
vi.mock('node:https', async (original) => ({
  ...(await original()),
  createServer: (_options, handler) => latest.process.serve(handler),
}));
// It measures real time, which would make a history play differently each time.
vi.mock('../../src/engine/time-slice.ts', () => ({ yieldIfDue: () => undefined }));
// These two make a request every few seconds, which would be most of the model's work.
vi.mock('../../src/sources/key-keeper.ts', () => ({ keepKey: () => new Promise(() => undefined) }));
vi.mock('../../src/engine/leader.ts', () => ({
  Election: class {
    leading = true;
    acquire = async () => undefined;
    hold = (signal) => new Promise((resolve) => signal.addEventListener('abort', resolve));
    release = async () => undefined;
  },
}));

const SERVER = new URL('http://api.invalid');
const PROMETHEUS = 'http://prometheus.invalid';
const LATENCY = 3;
const WEBHOOK_TIMEOUT = 3000;
const NEVER = new Promise<never>(() => undefined);

const { controllers, settings } = operatorRunWith(['--pinning=configmaps,secrets', `--prometheus-url=${PROMETHEUS}`]);

export interface ProcessOptions {
  /** How far its clock is ahead of the cluster's. */
  clockSkew: number;
  log(level: string, message: string): void;
  /** Called when the server has answered a request, and before the process hears of it. */
  onAnswered(request: ApiRequest, status: number): void;
}

export class OperatorProcess {
  isAlive = true;
  readonly clock;
  readonly #cluster: Cluster;
  readonly #options: ProcessOptions;
  readonly #watches: EventStream[] = [];
  #webhook: ((request, response) => void) | undefined;
  #hasCheckedCertificate = false;

  constructor(cluster: Cluster, options: ProcessOptions) {
    this.#cluster = cluster;
    this.#options = options;
    this.clock = {
      process: this,
      now: () => cluster.clock.now + options.clockSkew,
      elapsed: () => cluster.clock.now,
      after: (delay, action) => cluster.clock.after(delay, () => this.isAlive && action()),
    };
  }

  async start(): Promise<void> {
    latest.process = this;
    const levels = ['debug', 'info', 'warn', 'error'];
    const log = Object.fromEntries(
      levels.map((level) => [
        level,
        ({ stack }, message) => this.isAlive && this.#options.log(level, stack ?? message),
      ]),
    );
    const credentials = {
      server: SERVER,
      namespace: 'knockon',
      identity: () => ({ headers: {}, tls: {} }),
    };
    const operator = await assemble(controllers, settings, { credentials, log, watchTimeout: 100 * HOUR });
    operator.run(new AbortController().signal).catch((error) => log.error(error, 'it has exited'));
  }

  /** `kill -9`: its timers never fire, and no request of it is answered. */
  kill(): void {
    this.isAlive = false;
    for (const watch of this.#watches) watch.abandon();
  }

  /** Gives undefined if the API server would have given up. */
  review(request: object): Promise<{ allowed: boolean; patch?: string } | undefined> {
    return new Promise((resolve) => {
      if (!this.isAlive || !this.#webhook) return resolve(undefined);
      const cancel = this.#cluster.clock.after(WEBHOOK_TIMEOUT, () => resolve(undefined));
      const response = Object.assign(new EventEmitter(), {
        writeHead: () => response,
        end: (text: string) => {
          cancel();
          resolve(this.isAlive && text.startsWith('{') ? JSON.parse(text).response : undefined);
        },
      });
      const body = Buffer.from(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request }));
      this.#webhook(Object.assign([body], { method: 'POST', url: '/?timeout=3s', headers: {} }), response);
    });
  }

  /** Stands for the webhook's HTTPS server. */
  serve(handler) {
    const server = Object.assign(new EventEmitter(), {
      setSecureContext: () => undefined,
      closeAllConnections: () => undefined,
      close: () => server,
      listen: () => {
        this.#webhook = handler;
        latest.hasLoadedWebhook = true;
        queueMicrotask(() => server.emit('listening'));
        return server;
      },
    });
    return server;
  }

  /** Stands for every request that it sends to a server. */
  async exchange({ origin, path, ...rest }) {
    const { api, clock, prometheus } = this.#cluster;
    if (origin === PROMETHEUS) return { status: 200, body: Buffer.from(JSON.stringify(prometheus.rules())) };
    if (origin !== SERVER.origin) throw new Error('the model has no other servers');
    const request: ApiRequest = { ...rest, url: new URL(origin + path) };
    await new Promise((resolve) => this.clock.after(LATENCY, resolve));
    if (rest.upgrade) return this.#exec(request.url);
    // The webhook needs no certificate here. Leaving the second check unanswered ends its periodic checks.
    if (request.url.pathname.includes('mutatingwebhookconfigurations')) {
      if (this.#hasCheckedCertificate) return NEVER;
      this.#hasCheckedCertificate = true;
    }
    // The first process to start imports the webhook's modules, which takes real time.
    if (!latest.hasLoadedWebhook) clock.standStillFor(vi.dynamicImportSettled());
    const { status, body, events } = api.answer(request);
    if (events) this.#watches.push(events);
    this.#options.onAnswered(request, status);
    if (!this.isAlive) return NEVER;
    return { status, headers: { date: new Date(clock.now).toUTCString() }, body: JSON.stringify(body), stream: events };
  }

  /** Stands for Node's request to a pod. */
  callPod({ host }) {
    const request = Object.assign(new EventEmitter(), { end: () => request, destroy: () => undefined });
    this.clock.after(LATENCY, () => {
      const answer = this.#cluster.kubelet.pods.find(({ address }) => address === host)?.tellToReload() ?? 'unanswered';
      if (answer === 'unanswered') request.emit('error', { code: 'ECONNREFUSED' });
      else request.emit('response', { statusCode: answer === 'accepted' ? 200 : 500, destroy: () => undefined });
    });
    return request;
  }

  /** Stands for the WebSocket of `kill -HUP 1` in a pod, which succeeds whatever the app makes of it. */
  #exec({ pathname }: URL) {
    const answer = this.#cluster.kubelet.pods.findLast(({ name }) => pathname.endsWith(`/${name}/exec`)).tellToReload();
    const status = answer === 'unanswered' ? { status: 'Failure', message: 'no container' } : { status: 'Success' };
    const message = Buffer.from(`\x03${JSON.stringify(status)}`);
    const frame = Buffer.concat([Buffer.of(0x82, message.length), message]);
    return { status: 101, headers: {}, stream: Readable.from([frame]) };
  }
}
