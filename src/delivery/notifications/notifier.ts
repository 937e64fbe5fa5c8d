// Tells receivers how changes have ended. Its callers never wait: all requests are made in the background.
import { Counter } from 'prom-client';
import { withFields } from '../../engine/logger.ts';
import type { Manager } from '../../engine/manager.ts';
import { SECOND, sleep } from '../../kube/clock.ts';
import { ExplainedError, isTransient, messageOf } from '../../kube/errors.ts';
import { type HttpReply, sendExternalHttp } from '../../kube/http.ts';
import type { ProxyEnv } from '../../kube/proxy-env.ts';
import { namespaces, secrets } from '../../kube/resources.ts';
import { dataOf } from '../../sources/content.ts';
import type { Cause } from '../record.ts';
import { OutcomeGroups, type Summary } from './groups.ts';
import { formatFor, notificationOf } from './messages.ts';
import { Outbox, TEAMS_POSTS_PER_MINUTE } from './outbox.ts';
import { dependentId, idOf, mostUrgentFirst, type Outcome } from './outcome.ts';
import { pickReceivers, type Receiver, RECEIVER_ANNOTATION, RECEIVERS_SECRET } from './receivers.ts';

const REQUEST_DEADLINE = 10 * SECOND;
/** How long a stopping operator waits for its last notifications. */
const TIME_TO_FINISH = 5 * SECOND;
/** A moment's trouble at the API server must not send a team's outcome to the default receivers. */
const TRIES_FOR_NAMESPACE = 5;

type Engine = Pick<Manager, 'client' | 'clock' | 'log' | 'events' | 'registry' | 'stopping'>;

export interface NotifierSettings {
  receivers: readonly Receiver[];
  operatorNamespace: string;
  proxyEnv: ProxyEnv;
}

export class Notifier {
  readonly #engine: Engine;
  readonly #settings: NotifierSettings;
  readonly #groups = new OutcomeGroups();
  readonly #outboxes: ReadonlyMap<Receiver, Outbox>;
  readonly #unrouted: Summary[] = [];
  /** By dependent: the version of the last outcome that had one. */
  readonly #told = new Map<string, string>();

  constructor(engine: Engine, settings: NotifierSettings) {
    const { clock, log, registry, stopping } = engine;
    this.#engine = engine;
    this.#settings = settings;
    const counter = new Counter({
      name: 'knockon_notifications_total',
      help: 'Notifications that were sent, that were given up on, or that a full queue dropped.',
      labelNames: ['receiver', 'result'],
      registers: [registry],
    });
    const outboxOf = ({ name, type }: Receiver): Outbox => {
      for (const result of ['sent', 'failed', 'dropped']) counter.inc({ receiver: name, result }, 0);
      return new Outbox({
        clock,
        stopping,
        log: withFields(log, { receiver: name }),
        mostPerMinute: type === 'teams' ? TEAMS_POSTS_PER_MINUTE : undefined,
        post: (body) => this.#post(name, body),
        count: (result) => counter.inc({ receiver: name, result }),
      });
    };
    this.#outboxes = new Map(settings.receivers.map((receiver) => [receiver, outboxOf(receiver)]));
  }

  get #isOn(): boolean {
    return this.#outboxes.size > 0;
  }

  /** With a `version`, `tellUnlessTold` will not repeat it. */
  tell(outcome: Outcome, version?: string): void {
    if (!this.#isOn) return;
    if (version !== undefined) this.#told.set(idOf(outcome.subject), version);
    this.#unrouted.push(...this.#groups.add(outcome, this.#engine.clock.elapsed()));
  }

  /** For an outcome that is found again at each reconcile. */
  tellUnlessTold(outcome: Outcome, version: string): void {
    if (this.#told.get(idOf(outcome.subject)) !== version) this.tell(outcome, version);
  }

  /** Says which changes are on their way to a dependent. The summaries of those wait for it. */
  setUnderWay(subject: Outcome['subject'], causes: readonly Cause[]): void {
    if (this.#isOn) this.#groups.setUnderWay(idOf(subject), subject.metadata.namespace, causes);
  }

  forget(kind: string, key: string): void {
    this.#groups.setUnderWay(dependentId(kind, key), undefined, []);
    this.#told.delete(dependentId(kind, key));
  }

  /** Ends soon after the operator stops, having tried once to send all that was waiting. */
  async run(): Promise<void> {
    const { clock, log, stopping } = this.#engine;
    if (!this.#isOn) return;
    while (!stopping.aborted) {
      await sleep(clock, SECOND, stopping);
      if (!this.#groups.isEmpty) this.#unrouted.push(...this.#groups.takeDue(clock.elapsed()));
      if (!stopping.aborted) await this.#routeAll();
    }
    this.#unrouted.push(...this.#groups.takeAll());
    const finished = new AbortController();
    void this.#routeAll()
      .then(() => Promise.all([...this.#outboxes.values()].map((outbox) => outbox.flush())))
      .then(() => finished.abort());
    await sleep(clock, TIME_TO_FINISH, finished.signal);
    for (const [{ name }, { unsent }] of this.#outboxes)
      if (unsent > 0) log.warn({ receiver: name }, `stopping with ${unsent} notifications unsent`);
  }

  /** Each Namespace is read once, when its outcomes are told, so it needs no watch. */
  async #routeAll(): Promise<void> {
    const annotations = new Map<string | undefined, string | undefined>();
    for (const summary of this.#unrouted.splice(0)) {
      const byReceiver = new Map<Receiver, Outcome[]>();
      for (const outcome of summary.outcomes) {
        for (const receiver of await this.#receiversOf(outcome, annotations)) {
          const outcomes = byReceiver.get(receiver) ?? [];
          outcomes.push(outcome);
          byReceiver.set(receiver, outcomes);
        }
      }
      for (const [receiver, outcomes] of byReceiver) this.#send(receiver, outcomes, summary);
    }
  }

  async #receiversOf(
    { receiver, subject }: Outcome,
    annotations: Map<string | undefined, string | undefined>,
  ): Promise<readonly Receiver[]> {
    const { receivers } = this.#settings;
    const { namespace } = subject.metadata;
    const own = pickReceivers(receiver, receivers);
    if (own.warning) this.#engine.events.warning(subject, 'AnnotationSkipped', own.warning);
    if (own.picked) return own.picked;
    if (namespace && !annotations.has(namespace)) annotations.set(namespace, await this.#annotationOf(namespace));
    const { picked, warning } = pickReceivers(annotations.get(namespace), receivers);
    if (warning) this.#engine.events.warning(subject, 'AnnotationSkipped', `On its Namespace, ${warning}`);
    return picked ?? receivers.filter((each) => each.default);
  }

  async #annotationOf(name: string, triesLeft = TRIES_FOR_NAMESPACE): Promise<string | undefined> {
    try {
      const found = await this.#engine.client.get(namespaces, { name }, { metadataOnly: true });
      return found?.metadata.annotations?.[RECEIVER_ANNOTATION];
    } catch (error) {
      if (isTransient(error) && triesLeft > 1) {
        await sleep(this.#engine.clock, SECOND, this.#engine.stopping);
        return this.#annotationOf(name, triesLeft - 1);
      }
      this.#engine.log.warn(
        {},
        `cannot read Namespace ${name}, so the default receivers are told: ${messageOf(error)}`,
      );
      return undefined;
    }
  }

  /** A receiver's `outcomes` decide whether it is sent a summary. What it is sent is always whole. */
  #send(receiver: Receiver, outcomes: readonly Outcome[], { untold, underWay }: Summary): void {
    const [news] = mostUrgentFirst(
      outcomes.filter((each) => untold.has(each) && receiver.outcomes.includes(each.outcome)),
    );
    if (!news) return;
    const concerned = [...new Set(outcomes.map(({ subject }) => subject.metadata.namespace))];
    const notification = notificationOf(
      outcomes,
      concerned.reduce((sum, name) => sum + (underWay.get(name) ?? 0), 0),
    );
    this.#outboxes.get(receiver)?.add({
      namespace: news.subject.metadata.namespace ?? '',
      outcome: news.outcome,
      dependents: new Set(outcomes.map(({ subject }) => idOf(subject))),
      body: (lost) => JSON.stringify(formatFor(receiver.type, { ...notification, lost: lost || undefined })),
    });
  }

  /** The URL is read for each attempt, so a new one needs no restart. */
  async #post(name: string, body: string): Promise<HttpReply> {
    const { client, clock } = this.#engine;
    const { operatorNamespace: namespace, proxyEnv } = this.#settings;
    const secret = await client.get(secrets, { namespace, name: RECEIVERS_SECRET });
    const url = dataOf({ kind: 'Secret' }, secret ?? {})
      .get(name)
      ?.toString()
      .trim();
    if (!url) throw new ExplainedError(`put its URL in Secret ${namespace}/${RECEIVERS_SECRET}, under the key ${name}`);
    const headers = { 'content-type': 'application/json' };
    return sendExternalHttp(clock, { method: 'POST', url, headers, body, proxyEnv, deadline: REQUEST_DEADLINE });
  }
}
