import { createHash, randomUUID } from 'node:crypto';
import type { Client } from '../kube/client.ts';
import { type Clock, MINUTE, SECOND, sleep } from '../kube/clock.ts';
import { messageOf } from '../kube/errors.ts';
import { cutName, formatMicroTime, keyOf, type Metadata } from '../kube/objects.ts';
import { events, type Resource } from '../kube/resources.ts';
import { shorten } from '../kube/wording.ts';
import type { Logger } from './logger.ts';

/** The object that an Event is about. */
export interface Subject {
  resource: Resource;
  metadata: Pick<Metadata, 'name' | 'namespace' | 'uid'>;
}

interface Unsent {
  subject: Subject;
  type: 'Normal' | 'Warning';
  reason: string;
  note: string;
  time: number;
  annotations?: Record<string, string> | undefined;
}

export interface RecorderOptions {
  /** Absent in a dry run, which only logs. */
  client: Client | undefined;
  clock: Clock;
  log: Logger;
  reporter: string;
  instance: string;
}

const LONGEST_BACKLOG = 10_000;
const LONGEST_NOTE = 1000;
const REPEAT_WARNINGS_AFTER = 30 * MINUTE;
/** Events wait for a lull in the work that they tell of, but not for long, since a crash loses those that are unsent. */
const LULL = 20;
const LONGEST_WAIT_FOR_LULL = 3 * SECOND;
/** In a lull. Otherwise they go one at a time, so that the deliveries themselves go first. */
const SENT_AT_ONCE = 8;

/** Logs what happened, and records it as an Event in the background. An Event never delays or fails a reconcile. */
export class EventRecorder {
  readonly #options: RecorderOptions;
  readonly #backlog: Unsent[] = [];
  /** When each recent Warning was raised, oldest first. */
  readonly #warned = new Map<string, number>();
  #sending: Promise<void> | undefined;

  constructor(options: RecorderOptions) {
    this.#options = options;
  }

  get unsent(): number {
    return this.#backlog.length + (this.#sending ? 1 : 0);
  }

  normal(subject: Subject, reason: string, note: string): void {
    this.#record({ subject, type: 'Normal', reason, note, time: this.#options.clock.now() });
  }

  /** The same Warning is not repeated while the cluster still has it, so a retry loop, or a restarted operator, may call this freely. */
  warning(subject: Subject, reason: string, note: string, annotations?: Record<string, string>): void {
    const time = this.#options.clock.now();
    const event: Unsent = { subject, type: 'Warning', reason, note, time, annotations };
    for (const [warning, raisedAt] of this.#warned) {
      if (time - raisedAt < REPEAT_WARNINGS_AFTER && this.#warned.size < LONGEST_BACKLOG) break;
      this.#warned.delete(warning);
    }
    const warning = identityOf(event);
    if (this.#warned.has(warning)) return;
    this.#warned.set(warning, time);
    this.#record(event);
  }

  async flush(): Promise<void> {
    await this.#sending;
  }

  #record(event: Unsent): void {
    const { client, log } = this.#options;
    const { subject, reason, note } = event;
    log[event.type === 'Normal' ? 'info' : 'warn'](
      { kind: subject.resource.kind, object: keyOf(subject.metadata), reason },
      note,
    );
    if (!client || this.#backlog.length >= LONGEST_BACKLOG) return;
    this.#backlog.push(event);
    this.#sending ??= this.#sendAll(client);
  }

  async #sendAll(client: Client): Promise<void> {
    const { clock, log } = this.#options;
    const isBusy = (): boolean => Math.abs(clock.now() - (this.#backlog.at(-1)?.time ?? 0)) < LULL;
    for (let [oldest] = this.#backlog; oldest; [oldest] = this.#backlog) {
      while (isBusy() && clock.now() - oldest.time < LONGEST_WAIT_FOR_LULL) await sleep(clock, LULL);
      const sends = this.#backlog
        .splice(0, isBusy() ? 1 : SENT_AT_ONCE)
        .map((event) =>
          this.#send(client, event).catch((error: unknown) =>
            log.warn({}, `could not record an Event: ${messageOf(error)}`),
          ),
        );
      await Promise.all(sends);
    }
    this.#sending = undefined;
  }

  async #send(client: Client, unsent: Unsent): Promise<void> {
    const { subject, type, reason, note, time, annotations } = unsent;
    const { name, namespace, uid } = subject.metadata;
    const { apiVersion, kind } = subject.resource;
    // A Warning is named for what it says, which is how a later process finds that it was raised.
    const hex =
      type === 'Warning'
        ? createHash('sha256').update(identityOf(unsent)).digest('hex')
        : randomUUID().replaceAll('-', '');
    const event = {
      apiVersion: events.apiVersion,
      kind: events.kind,
      metadata: {
        name: `${cutName(name, 200)}.${hex.slice(0, 16)}`,
        namespace: namespace ?? 'default',
        annotations,
      },
      eventTime: formatMicroTime(time),
      type,
      reason,
      action: reason,
      note: shorten(note, LONGEST_NOTE),
      regarding: { apiVersion, kind, name, namespace, uid },
      reportingController: this.#options.reporter,
      reportingInstance: this.#options.instance.slice(0, 128),
    };
    if (type === 'Warning' && (await client.get(events, event.metadata, { metadataOnly: true }))) return;
    await client.create(events, event, { metadataOnly: true });
  }
}

function identityOf({ subject, reason, note, annotations = {} }: Unsent): string {
  return [subject.metadata.uid, reason, note, ...Object.values(annotations)].join(' ');
}
