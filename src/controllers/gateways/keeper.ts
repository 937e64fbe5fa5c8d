import type { Logger } from '../../engine/logger.ts';
import { DryRunStop } from '../../engine/write-guard.ts';
import { backOff, type Clock, MINUTE, SECOND, sleep } from '../../kube/clock.ts';
import { ExplainedError, messageOf } from '../../kube/errors.ts';
import { Changes, type Gate, type Refused } from './changes.ts';
import { type Desired, EndpointError, type Holding, type Proxy, type ServedHost } from './proxy.ts';
import type { EndpointStatus } from './schema.ts';

export interface Order {
  /** Differs whenever a sync could end differently. */
  signature: string;
  /** Absent to ask only what the endpoint serves. */
  desired: Desired | undefined;
  proxy: Proxy;
}

export interface Report {
  state: EndpointStatus['state'];
  message?: string | undefined;
  /** From the last sync that reached its end. */
  expiries?: Holding['expiries'] | undefined;
  refused: readonly Refused[];
  /** The answer to an order that desires nothing. */
  served?: ServedHost[] | undefined;
}

export interface KeeperOptions {
  clock: Clock;
  log: Logger;
  resyncPeriod: number;
  gate: Gate;
  /** Called after each sync, with what ended it early. */
  onSync(changes: Changes, error?: unknown): void;
  /** Called when `report` may have changed. */
  onReport(): void;
}

const POLL_PERIOD = SECOND / 2;
/** A push that is over sooner never shows in the status. */
const BRIEF = SECOND;
/** An endpoint that takes this long to fail is hanging, where one that is down refuses the connection at once. */
const HANG = 2 * SECOND;
const LONGEST_SILENCE_WAIT = 30 * SECOND;

/**
 * Keeps one endpoint equal to its latest order. It works apart from the target's reconcile and from other keepers, so an
 * endpoint that hangs holds up nothing else, and a poll costs one small request.
 */
export class EndpointKeeper {
  readonly #options: KeeperOptions;
  #order: Order;
  #report: Report | undefined;
  /** The signature of the order that `#report` is about. */
  #reported: string | undefined;
  #holding: Holding | undefined;
  #syncAt = 0;
  #setbacks = 0;
  /** How often it has stopped answering since the last sync that reached its end. */
  #silences = 0;
  #nap = new AbortController();
  #stopped = false;

  constructor(order: Order, options: KeeperOptions) {
    this.#order = order;
    this.#options = options;
    void this.#run();
  }

  /** Undefined for the moment that it takes to learn how the endpoint stands against a new order. */
  get report(): Report | undefined {
    const lasting = this.#report?.state === 'Unreachable' || this.#report?.state === 'Syncing';
    return lasting || this.#reported === this.#order.signature ? this.#report : undefined;
  }

  order(order: Order): void {
    if (order.signature === this.#order.signature) return;
    this.#order = order;
    this.#nap.abort();
  }

  /** No change begins after this. */
  stop(): void {
    this.#stopped = true;
    this.#nap.abort();
  }

  async #run(): Promise<void> {
    while (!this.#stopped) {
      this.#nap = new AbortController();
      if (await this.#needsSync()) await this.#sync(this.#order);
      await sleep(this.#options.clock, POLL_PERIOD, this.#nap.signal);
    }
  }

  async #needsSync(): Promise<boolean> {
    if (this.#reported !== this.#order.signature || this.#options.clock.elapsed() >= this.#syncAt) return true;
    return this.#holding !== undefined && !(await this.#holding.isIntact().catch(() => false));
  }

  async #sync({ signature, desired, proxy }: Order): Promise<void> {
    const changes = new Changes(this.#gate());
    const startedAt = this.#options.clock.elapsed();
    let report: Report;
    let failure: unknown;
    try {
      this.#holding = desired && (await proxy.sync(desired, changes));
      report = this.#holding
        ? reportOf(changes, this.#holding)
        : { state: 'Synced', refused: [], served: await proxy.served() };
      this.#silences = 0;
    } catch (error) {
      this.#holding = undefined;
      failure = error;
      report = this.#reportOfFailure(error);
    }
    if (this.#stopped) return;
    this.#options.onSync(changes, failure);
    const now = this.#options.clock.elapsed();
    this.#syncAt = now + this.#waitAfter(report, changes.begun || now - startedAt >= HANG);
    const isNews = failure === undefined || report.message !== this.#report?.message || signature !== this.#reported;
    this.#reported = signature;
    this.#report = report;
    if (isNews) this.#options.onReport();
  }

  #gate(): Gate {
    const { clock, gate } = this.#options;
    const startedAt = clock.elapsed();
    return {
      before: (change) => {
        if (this.#stopped) throw new ExplainedError('stopped');
        return gate.before(change);
      },
      after: (change) => {
        gate.after(change);
        if (clock.elapsed() - startedAt < BRIEF || this.#report?.state === 'Syncing') return;
        this.#report = {
          refused: [],
          ...this.#report,
          served: undefined,
          state: 'Syncing',
          message: 'certificates are being pushed',
        };
        this.#options.onReport();
      },
    };
  }

  #reportOfFailure(error: unknown): Report {
    const message = messageOf(error);
    const state = error instanceof EndpointError ? error.state : error instanceof DryRunStop ? 'Paused' : 'Failed';
    if (message !== this.#report?.message && !this.#stopped) {
      const stack = error instanceof Error && !(error instanceof ExplainedError) ? error.stack : undefined;
      this.#options.log[state === 'Paused' ? 'info' : 'warn']({ stack }, message);
    }
    return { state, message, expiries: this.#report?.expiries, refused: [] };
  }

  #waitAfter({ state }: Report, hungOrDiedInPush: boolean): number {
    // One that is only down comes back empty, so it is asked often. One that our push may have harmed is spared.
    if (state === 'Unreachable') return hungOrDiedInPush ? backOff(++this.#silences, SECOND, LONGEST_SILENCE_WAIT) : 0;
    if (state === 'Synced' || state === 'Paused') {
      this.#setbacks = 0;
      return this.#options.resyncPeriod;
    }
    // After a refusal the polls go on and would notice a restart. After a failure only the next sync can.
    return backOff(++this.#setbacks, SECOND, state === 'Incomplete' ? MINUTE : 3 * SECOND);
  }
}

function reportOf({ refused, heldBy }: Changes, { expiries }: Holding): Report {
  const [first] = refused;
  if (heldBy) return { state: 'Paused', message: heldBy, expiries, refused };
  return { state: first ? 'Incomplete' : 'Synced', message: first?.message, expiries, refused };
}
