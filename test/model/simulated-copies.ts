// The copies of a simulated workload's sources, written as the webhook and `keep-copies.ts` write the real ones.
import { deliveryStateOf } from '../../src/delivery/workload-state/states.ts';
import { SOURCES } from './histories.ts';
import type { SimulatedWorkload } from './simulated-workload.ts';

const PROVEN_AFTER = 120_000;
const nameOf = (source: string) => `configmap/${source}`;
const keyOf = ({ image, fingerprint }) => `${image}/${fingerprint}`;

export class SimulatedCopies {
  /** For each revision and source, the copy that new pods get. */
  readonly #byRevision = new Map();
  #lastGood = {};
  readonly #workload: SimulatedWorkload;
  readonly #digestOf: (source: string, value: string) => string;

  constructor(workload: SimulatedWorkload, digestOf) {
    this.#workload = workload;
    this.#digestOf = digestOf;
  }

  /** The webhook. It copies the sources only for a revision that has just been made. */
  admit(template, isNewRevision: boolean) {
    const copies = this.#of(template);
    for (const source of isNewRevision ? SOURCES : []) {
      const value = this.#workload.valueOf(source);
      if (value !== undefined) copies[source] ??= { value };
    }
    return { ...copies };
  }

  /** The garbage collector, when the workload is deleted. */
  collect(): void {
    this.#byRevision.clear();
    this.#lastGood = {};
  }

  observe() {
    const digests = (copies) =>
      Object.fromEntries(Object.entries(this.describe(copies)).map(([name, { digest }]) => [name, digest]));
    return { sources: SOURCES.map(nameOf), present: digests(this.#present), good: digests(this.#lastGood) };
  }

  describe(copies) {
    return Object.fromEntries(
      Object.entries(copies).map(([source, { value, updatedAt }]) => [
        nameOf(source),
        { digest: this.#digestOf(source, value), updatedAt },
      ]),
    );
  }

  prepare(before, { action, causes }): void {
    if (deliveryStateOf(before).name === 'Current') this.#saveLastGood(before);
    if (action === 'restart') return;
    for (const source of namedIn(causes)) this.#give(source, this.#workload.valueOf(source), action === 'evict');
  }

  /** Returns how soon there is more to do. */
  keep(state): number {
    const { now, template } = this.#workload;
    const last = deliveryStateOf(state);
    if (
      last.name === 'RolledBack' &&
      (last.delivery.action !== 'restart' || template.fingerprint !== last.delivery.id)
    ) {
      for (const source of namedIn(last.delivery.causes).filter((each) => this.#lastGood[each] && this.#present[each]))
        this.#give(source, this.#lastGood[source].value, last.delivery.action === 'evict');
    }
    if (state.name !== 'Current') return Infinity;
    this.admit(template, true);
    const untilProven = (state.last?.finishedAt ?? 0) + PROVEN_AFTER - now;
    if (untilProven > 0) return untilProven;
    this.#saveLastGood(state);
    return Infinity;
  }

  get #present() {
    return this.#of(this.#workload.template);
  }

  #of(template) {
    if (!this.#byRevision.has(keyOf(template))) this.#byRevision.set(keyOf(template), {});
    return this.#byRevision.get(keyOf(template));
  }

  #saveLastGood({ baseline }): void {
    for (const [source, { value }] of Object.entries(this.#present))
      if (this.#digestOf(source, value) === baseline.sources[nameOf(source)]?.digest)
        this.#lastGood[source] = { value };
  }

  #give(source: string, value: string, asNewCopy: boolean): void {
    const { pods, now } = this.#workload;
    if (asNewCopy && this.#present[source]?.value !== value) this.#present[source] = { value };
    for (const copy of asNewCopy ? [] : [this.#present[source], ...pods.map(({ copies }) => copies?.[source])])
      if (copy && copy.value !== value) Object.assign(copy, { value, updatedAt: now });
  }
}

const namedIn = (causes) => SOURCES.filter((source) => causes.some((cause) => cause.source === nameOf(source)));
