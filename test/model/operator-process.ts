// The real operator, as one process that runs against the model's cluster. Only its edges are replaced: the clock, the
// network and the election. Import this before anything from src/.
import { EventEmitter } from 'node:events';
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
vi.mock('../../src/kube/http.ts', async (original) => ({
  ...(await original()),
  send: (clock, url, options) => clock.process.send({ ...options, url }),
  readBody: async ({ body }) => body,
  sendHttp: async (clock, { url }) => clock.process.askPrometheus(url),
  sendExternalHttp: () => Promise.reject(new Error('the model has no other servers')),
}));
// Not exec.ts itself: of two imports at once on demand, vitest gives the second the real module.
vi.mock('ws', () => ({
  WebSocket: function (url) {
    return latest.process.exec(url);
  },
}));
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
      this.#webhook(
        Object.assign(new EventEmitter(), { method: 'POST', url: '/?timeout=3s', headers: {}, body }),
        response,
      );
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

  /** Stands for every request that it sends, to the API server or to a pod. */
  async send(request: ApiRequest & { onConnected?: () => void }) {
    const { api, clock, kubelet } = this.#cluster;
    await new Promise((resolve) => this.clock.after(LATENCY, resolve));
    if (request.url.host !== SERVER.host) {
      const answer =
        kubelet.pods.find(({ address }) => address === request.url.hostname)?.tellToReload() ?? 'unanswered';
      if (answer === 'unanswered') throw new Error('no answer', { cause: { code: 'ECONNREFUSED' } });
      request.onConnected?.();
      return { statusCode: answer === 'accepted' ? 200 : 500, headers: {}, destroy: () => undefined };
    }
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
    const head = { statusCode: status, headers: { date: new Date(clock.now).toUTCString() } };
    return Object.assign(events ?? { body: JSON.stringify(body) }, head);
  }

  askPrometheus(url: string) {
    if (!url.startsWith(PROMETHEUS)) throw new Error('the model has no other servers');
    return { status: 200, body: Buffer.from(JSON.stringify(this.#cluster.prometheus.rules())) };
  }

  /** Stands for the WebSocket of `kill -HUP 1` in a pod, which succeeds whatever the app makes of it. */
  exec({ pathname }: URL) {
    const socket = Object.assign(new EventEmitter(), { terminate: () => undefined });
    this.clock.after(LATENCY, () => {
      const answer = this.#cluster.kubelet.pods
        .findLast(({ name }) => pathname.endsWith(`/${name}/exec`))
        .tellToReload();
      const status = answer === 'unanswered' ? { status: 'Failure', message: 'no container' } : { status: 'Success' };
      socket.emit('message', Buffer.from(`\x03${JSON.stringify(status)}`));
    });
    return socket;
  }
}
