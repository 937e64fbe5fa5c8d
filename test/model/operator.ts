// knockon's Deployment: one process at a time, which is started again soon after it dies.
import { OperatorProcess } from './operator-process.ts';
import type { ApiRequest } from './cluster/api-server.ts';
import type { Cluster } from './cluster/cluster.ts';

const TIME_TO_RESTART = 500;

export class Operator {
  /** It is killed when the server has made this many more of its writes, before it hears of the last. */
  writesToLive = Infinity;
  /** Every write that it has asked for, Events and refused ones included. */
  readonly writes: { at: number; what: string }[] = [];
  /** The spans of time in which no process ran. */
  readonly outages: { from: number; to: number }[] = [];
  readonly #cluster: Cluster;
  readonly #clockSkew: number;
  readonly #log: (level: string, message: string) => void;
  #process: OperatorProcess | undefined;
  #isKeptDown = false;

  constructor(cluster: Cluster, clockSkew: number, log: (level: string, message: string) => void) {
    this.#cluster = cluster;
    this.#clockSkew = clockSkew;
    this.#log = log;
    const inOwnNamespace = (kind, name, data) =>
      cluster.store.create({ apiVersion: 'v1', kind, metadata: { name, namespace: 'knockon' }, data });
    // With a fixed key, a history gives the same digests and names each time.
    inOwnNamespace('Secret', 'knockon-key', { key: Buffer.alloc(32, 1).toString('base64') });
    inOwnNamespace('ConfigMap', 'knockon-pause', {});
    cluster.admission.webhook = async (request) => this.#process?.review(request);
  }

  get isUp(): boolean {
    return this.#process !== undefined;
  }

  start(): void {
    if (this.#process || this.#isKeptDown) return;
    const { clock } = this.#cluster;
    const onAnswered = (request, status) => this.#noteWrite(request, status);
    this.#process = new OperatorProcess(this.#cluster, { clockSkew: this.#clockSkew, log: this.#log, onAnswered });
    if (this.outages.length > 0) this.outages.at(-1).to = clock.now;
    clock.standStillFor(this.#process.start());
  }

  kill(): void {
    if (!this.#process) return;
    const { clock } = this.#cluster;
    this.#log('info', 'killed');
    this.#process.kill();
    this.#process = undefined;
    this.outages.push({ from: clock.now, to: Infinity });
    clock.after(TIME_TO_RESTART, () => this.start());
  }

  keepDown(on: boolean): void {
    this.#isKeptDown = on;
    if (on) this.kill();
    else this.start();
  }

  #noteWrite({ method, url }: ApiRequest, status: number): void {
    if (method === 'GET' || url.searchParams.has('dryRun')) return;
    this.writes.push({ at: this.#cluster.clock.now, what: `${method} ${url.pathname} ${status}` });
    if (status >= 300 || url.pathname.endsWith('/events') || --this.writesToLive > 0) return;
    this.writesToLive = Infinity;
    this.kill();
  }
}
