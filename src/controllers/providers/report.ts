import type { Subject } from '../../engine/events.ts';
import type { Client } from '../../kube/client.ts';
import type { Runtime } from '../controller.ts';
import { OwnStatus } from '../own-status.ts';
import { type Failure, type Reason, REASONS } from './failure.ts';
import type { ProviderFacts, ProviderKind, ProviderObject } from './schema.ts';
import { failedStatus, type ProviderStatus } from './status.ts';

const ORDINARY_WAITS: readonly Reason[] = ['WaitingForCoreProviderReady', 'StoppingOldVersion', 'Paused'];

/** A failure that is retried blocks a provider no less than one that waits for an edit. */
export function providerStatus({ resource }: ProviderKind): OwnStatus<ProviderObject> {
  const states = REASONS.map((reason) => [reason, ORDINARY_WAITS.includes(reason) ? 'Waiting' : 'Blocked'] as const);
  return new OwnStatus(resource, Object.fromEntries(states));
}

/** Tells the world about one provider during one pass: status, Events and metrics. */
export class Report {
  /** As it was last read or written. */
  object: ProviderObject;
  /** What the pass has learnt so far, and that is kept even if it fails. */
  readonly facts: ProviderFacts = {};
  readonly #runtime: Runtime;
  readonly #client: Client;
  readonly #subject: Subject;
  readonly #status: OwnStatus<ProviderObject>;

  constructor(runtime: Runtime, client: Client, kind: ProviderKind, object: ProviderObject) {
    this.object = object;
    this.#runtime = runtime;
    this.#client = client;
    this.#status = providerStatus(kind);
    this.#subject = { resource: kind.resource, metadata: object.metadata };
  }

  async write(status: ProviderStatus): Promise<void> {
    this.object = await this.#status.publish(this.#runtime, this.#client, this.object, status);
  }

  failure(failure: Failure): Promise<void> {
    return this.write(failedStatus(this.object, this.facts, failure));
  }

  normal(reason: string, note: string): void {
    this.#runtime.events.normal(this.#subject, reason, note);
  }
}
