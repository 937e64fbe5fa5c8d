import { pauseHolding } from '../../delivery/pause.ts';
import type { Subject } from '../../engine/events.ts';
import { withFields } from '../../engine/logger.ts';
import { DryRunStop } from '../../engine/write-guard.ts';
import { ExplainedError } from '../../kube/errors.ts';
import { listSome } from '../../kube/wording.ts';
import type { Runtime } from '../controller.ts';
import type { Change, Changes } from './changes.ts';
import { EndpointKeeper, type KeeperOptions, type Order, type Report } from './keeper.ts';
import type { ServedHost } from './proxy.ts';

/** The keepers of one target's endpoints, joined to the pause, the write guard, the log, Events and metrics. */
export class Pushing {
  readonly #runtime: Runtime;
  readonly #target: Subject;
  readonly #onReport: () => void;
  #keepers = new Map<string, EndpointKeeper>();

  constructor(runtime: Runtime, target: Subject, onReport: () => void) {
    this.#runtime = runtime;
    this.#target = target;
    this.#onReport = onReport;
  }

  /** Keeps these endpoints, by address, and no others. */
  keep(orders: ReadonlyMap<string, Order>): void {
    const keepers = new Map<string, EndpointKeeper>();
    for (const [address, keeper] of this.#keepers) if (!orders.has(address)) keeper.stop();
    for (const [address, order] of orders) {
      const keeper = this.#keepers.get(address) ?? new EndpointKeeper(order, this.#optionsFor(address));
      keeper.order(order);
      keepers.set(address, keeper);
    }
    this.#keepers = keepers;
  }

  stop(): void {
    this.keep(new Map());
  }

  /** What the endpoints that answered serve, once each has been asked and one has answered. */
  served(): ServedHost[] | undefined {
    const reports = [...this.#keepers.values()].map(({ report }) => report);
    if (reports.includes(undefined) || !reports.some((report) => report?.served)) return undefined;
    return reports.flatMap((report) => report?.served ?? []);
  }

  /** Undefined while a keeper has yet to report, or has only told what it serves. */
  reports(): Map<string, Report> | undefined {
    const reports = new Map<string, Report>();
    for (const [address, { report }] of this.#keepers) {
      if (!report || report.served) return undefined;
      reports.set(address, report);
    }
    return reports;
  }

  #optionsFor(address: string): KeeperOptions {
    const { clock, settings } = this.#runtime;
    const { resource, metadata } = this.#target;
    const log = withFields(this.#runtime.log, { kind: resource.kind, object: metadata.name, endpoint: address });
    return {
      clock,
      log,
      resyncPeriod: settings.resyncPeriod,
      gate: {
        before: (change) => this.#holdOn(change, address),
        after: ({ description }) => log.info({}, `done: ${description}`),
      },
      onSync: (changes, error) => this.#record(address, changes, error),
      onReport: this.#onReport,
    };
  }

  #holdOn({ description, namespaces, refills }: Change, address: string): string | undefined {
    const { cache, guardWrite, stopping } = this.#runtime;
    if (stopping.aborted) throw new ExplainedError('knockon is stopping');
    const hold = (refills ? [] : [undefined, ...namespaces])
      .map((namespace) => pauseHolding(cache, namespace))
      .find(Boolean);
    if (!hold) guardWrite(`${description} at ${address}`);
    return hold;
  }

  #record(address: string, { made, refused, begun }: Changes, error: unknown): void {
    const { deliveries, events } = this.#runtime;
    const { kind } = this.#target.resource;
    if (error instanceof DryRunStop) return deliveries.count(kind, 'push', 'dry-run');
    if (!begun) return;
    const failed = error !== undefined || refused.length > 0;
    deliveries.count(kind, 'push', failed ? 'failure' : 'success');
    // What is refused is tried again and again, and the steps around it are no news.
    if (failed) return;
    events.normal(
      this.#target,
      'Pushed',
      `Pushed to ${address}: ${listSome(made.map(({ description }) => description))}`,
    );
  }
}
