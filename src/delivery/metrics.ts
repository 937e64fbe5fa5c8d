import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import { NotReady } from '../engine/not-ready.ts';
import { DryRunStop } from '../engine/write-guard.ts';
import { SECOND } from '../kube/clock.ts';
import { hasStatus } from '../kube/errors.ts';
import { nameFromKey } from '../kube/objects.ts';

export type DependentState = 'Current' | 'Waiting' | 'Delivering' | 'Stale' | 'Blocked';

/** The most series that name a dependent. */
const MOST_NAMED = 1000;

/** What every controller reports about its dependents. Only those that are not Current are named. */
export class DeliveryMetrics {
  readonly #deliveries: Counter<'kind' | 'action' | 'result'>;
  readonly #latency: Histogram<'kind' | 'action'>;
  readonly #dependents: Gauge<'kind' | 'state' | 'reason'>;
  readonly #notCurrent: Gauge<'kind' | 'namespace' | 'name' | 'state' | 'reason'>;
  /** For each kind, each object's `state reason`. */
  readonly #states = new Map<string, Map<string, string>>();

  constructor(registry: Registry) {
    const registers = [registry];
    this.#deliveries = new Counter({
      name: 'knockon_deliveries_total',
      help: 'Deliveries that were begun (success), that failed, or that a dry run would have begun.',
      labelNames: ['kind', 'action', 'result'],
      registers,
    });
    this.#latency = new Histogram({
      name: 'knockon_change_to_delivery_seconds',
      help: 'The time from seeing a change until its delivery was finished.',
      labelNames: ['kind', 'action'],
      buckets: [0.1, 0.5, 1, 2.5, 5, 15, 60, 120, 300, 1800, 21_600],
      registers,
    });
    this.#dependents = new Gauge({
      name: 'knockon_dependents',
      help: 'Dependents by state and reason. Only the leader reports them.',
      labelNames: ['kind', 'state', 'reason'],
      registers,
      collect: () => this.#countDependents(),
    });
    this.#notCurrent = new Gauge({
      name: 'knockon_dependent_not_current',
      help: `1 for each dependent that is not Current, up to ${MOST_NAMED} of them. Only the leader reports them.`,
      labelNames: ['kind', 'namespace', 'name', 'state', 'reason'],
      registers,
      collect: () => this.#nameNotCurrent(),
    });
  }

  count(kind: string, action: string, result: 'success' | 'failure' | 'dry-run'): void {
    this.#deliveries.inc({ kind, action, result });
  }

  /** A wait, or a conflict with a cache that was a step behind, is no failure. */
  countError(kind: string, action: string, error: unknown): void {
    if (error instanceof NotReady || hasStatus(error, 409)) return;
    this.count(kind, action, error instanceof DryRunStop ? 'dry-run' : 'failure');
  }

  observeLatency(kind: string, action: string, milliseconds: number): void {
    this.#latency.observe({ kind, action }, Math.max(0, milliseconds) / SECOND);
  }

  /** `reason` must come from a fixed set of words. */
  setState(kind: string, key: string, state: DependentState, reason = ''): void {
    const states = this.#states.get(kind) ?? new Map<string, string>();
    this.#states.set(kind, states.set(key, reason ? `${state} ${reason}` : state));
  }

  forget(kind: string, key: string): void {
    this.#states.get(kind)?.delete(key);
  }

  /**
   * Past the bound, those that need a person come first. Namespaces then take turns, so that one team's trouble does
   * not hide another's. The order is steady, since an alert starts its wait again when a series comes and goes.
   */
  #nameNotCurrent(): void {
    const turns = new Map<string, number>();
    const all = [];
    for (const [kind, states] of this.#states) {
      for (const [key, label] of states) {
        const [state = '', reason = ''] = label.split(' ');
        if (state === 'Current') continue;
        const { namespace, name } = nameFromKey(key);
        const rank = state === 'Stale' || state === 'Blocked' ? 0 : 1;
        const turn = turns.get(`${rank} ${namespace}`) ?? 0;
        turns.set(`${rank} ${namespace}`, turn + 1);
        all.push({ rank, turn, labels: { kind, ...(namespace && { namespace }), name, state, reason } });
      }
    }
    all.sort((a, b) => a.rank - b.rank || a.turn - b.turn);
    this.#notCurrent.reset();
    for (const { labels } of all.slice(0, MOST_NAMED)) this.#notCurrent.set(labels, 1);
  }

  #countDependents(): void {
    this.#dependents.reset();
    for (const [kind, states] of this.#states) {
      const counts = new Map<string, number>();
      for (const label of states.values()) counts.set(label, (counts.get(label) ?? 0) + 1);
      for (const [label, count] of counts) {
        const [state, reason = ''] = label.split(' ');
        this.#dependents.set({ kind, state, reason }, count);
      }
    }
  }
}
