import { writeStatus } from '../../engine/conditions.ts';
import type { Subject } from '../../engine/events.ts';
import type { Client } from '../../kube/client.ts';
import { keyOf } from '../../kube/objects.ts';
import type { Runtime } from '../controller.ts';
import type { Failure, Reason } from './failure.ts';
import type { ProviderFacts, ProviderKind, ProviderObject } from './schema.ts';
import { failedStatus, type ProviderStatus } from './status.ts';

const ORDINARY_WAITS: readonly Reason[] = ['WaitingForCoreProviderReady', 'StoppingOldVersion', 'Paused'];

/** Tells the world about one provider during one pass: status, Events and metrics. */
export class Report {
  /** As it was last read or written. */
  object: ProviderObject;
  /** What the pass has learnt so far, and that is kept even if it fails. */
  readonly facts: ProviderFacts = {};
  readonly #runtime: Runtime;
  readonly #client: Client;
  readonly #subject: Subject;
  readonly #kind: ProviderKind;

  constructor(runtime: Runtime, client: Client, kind: ProviderKind, object: ProviderObject) {
    this.object = object;
    this.#runtime = runtime;
    this.#client = client;
    this.#kind = kind;
    this.#subject = { resource: kind.resource, metadata: object.metadata };
  }

  async write(status: ProviderStatus): Promise<void> {
    const { clock, deliveries } = this.#runtime;
    const { resource } = this.#kind;
    const key = keyOf(this.object.metadata);
    const { type, reason } = status.conditions.at(-1) ?? {};
    if (type === 'Ready') deliveries.setState(resource.kind, key, 'Current');
    else if (type === 'Stalled') deliveries.setState(resource.kind, key, 'Blocked', reason);
    else {
      const underWay = reason === 'Installing' || reason === 'WaitingForComponents';
      deliveries.setState(resource.kind, key, underWay ? 'Delivering' : 'Waiting', reason);
    }
    this.object = await writeStatus(this.#client, resource, this.object, status, clock.now());
  }

  async failure(failure: Failure): Promise<void> {
    const { reason, message } = failure;
    const before = this.object;
    await this.write(failedStatus(before, this.facts, failure));
    // An unchanged status means that it has been said, perhaps before a restart.
    if (this.object !== before && !ORDINARY_WAITS.includes(reason)) this.warning(reason, message);
  }

  warning(reason: string, note: string): void {
    this.#runtime.events.warning(this.#subject, reason, note);
  }

  normal(reason: string, note: string): void {
    this.#runtime.events.normal(this.#subject, reason, note);
  }
}
