import type { DependentStatus } from '../controllers/controller.ts';
import { listOverrulingEvents, overrules } from '../delivery/unstored-state.ts';
import type { Client } from '../kube/client.ts';
import { systemClock } from '../kube/clock.ts';
import { hasStatus, unlessStatus } from '../kube/errors.ts';
import { formatTime, type KubeObject } from '../kube/objects.ts';
import { pods } from '../kube/resources.ts';
import type { LabelSelector } from '../kube/selectors.ts';
import { KEY_SECRET, readKey } from '../sources/key.ts';
import { sourceResources } from '../sources/reference.ts';
import type { SourceReader } from '../sources/sources.ts';
import { type ActedOn, actedOn, hasReconciled } from './acted-on.ts';
import { type Dependent, type DependentId, idOf, isOurs } from './dependents.ts';
import { FetchedSources } from './fetched-sources.ts';
import { areMountsHidden } from './mounts.ts';
import { mayHaveHiddenOptIn } from './namespace-sight.ts';
import type { Survey } from './survey.ts';

/** A standing as commands print it. */
export interface StatusReport
  extends DependentId, Pick<DependentStatus, 'state' | 'reason' | 'message' | 'onChange' | 'warnings' | 'pinnedPods'> {
  since?: string | undefined;
}

const CHECKS_AT_ONCE = 16;
/** For up to this many dependents, pods and Events are asked for one by one. For more, they are listed by namespace. */
const FEW_DEPENDENTS = 10;
/** Past this many, a source is fetched only where the operator's checkpoint does not confirm the record. */
const MANY_DEPENDENTS = 200;

/** Says how dependents stand. What the operator last wrote is checked against the sources before it is called current. */
export class StatusChecker {
  readonly #client: Client;
  /** When waiting: by uid, the version that each object had when it was first looked at. */
  readonly #firstVersions: Map<string, string> | undefined;
  #sources: SourceReader | undefined;
  #isKeyForbidden = false;

  /**
   * With `waiting`, Current also means that knockon has acted on all that was applied before the first check. Later
   * versions are not waited for, since an object that is written every second would never be caught up with.
   */
  constructor(client: Client, { waiting = false } = {}) {
    this.#client = client;
    this.#firstVersions = waiting ? new Map() : undefined;
  }

  /** In the same order. Undefined for one that knockon does not look after. */
  async check(survey: Survey, dependents: readonly Dependent[]): Promise<(DependentStatus | undefined)[]> {
    const sources = await this.#sourcesUnderKey(survey);
    const areMany = dependents.length > MANY_DEPENDENTS;
    const statuses: (DependentStatus | undefined)[] = [];
    for (let from = 0; from < dependents.length; from += CHECKS_AT_ONCE) {
      statuses.push(
        ...(await Promise.all(
          dependents.slice(from, from + CHECKS_AT_ONCE).map((each) => this.#statusOf(each, survey, sources, areMany)),
        )),
      );
    }
    return this.#withPodFacts(dependents, await this.#overruled(dependents, statuses), survey);
  }

  /** Whether what knockon stored on a dependent takes in its sources. `check` confirms that only for one that is Current. */
  hasActedOn(dependent: Dependent, survey: Survey): boolean {
    return actedOn(dependent, survey, (object) => this.#versionOf(object)) === 'yes';
  }

  async #statusOf(
    dependent: Dependent,
    survey: Survey,
    sources: SourceReader | undefined,
    trustsCheckpoint: boolean,
  ): Promise<DependentStatus | undefined> {
    if (mayHaveHiddenOptIn(dependent, survey)) return this.#statusWithHiddenNamespace(dependent, survey);
    const askCheckpoint = (): ActedOn => actedOn(dependent, survey, (object) => this.#versionOf(object));
    if (trustsCheckpoint && askCheckpoint() === 'yes')
      return dependentStatusOf(dependent, survey, undefined, this.#client, 'yes');
    const acted = sources && !this.#firstVersions ? 'unknown' : askCheckpoint();
    return dependentStatusOf(dependent, survey, sources, this.#client, acted);
  }

  #versionOf({ metadata: { uid, resourceVersion } }: KubeObject): string {
    if (this.#firstVersions?.has(uid) === false) this.#firstVersions.set(uid, resourceVersion);
    return this.#firstVersions?.get(uid) ?? resourceVersion;
  }

  /** A record shows that the Namespace has opted it in. That it has none shows the opposite, once knockon has seen it. */
  #statusWithHiddenNamespace(dependent: Dependent, { operator }: Survey): DependentStatus | undefined {
    const { kind, object } = dependent;
    if (kind.storedRecord?.(object) !== undefined) {
      const message = `Its opt-in seems to be on the Namespace ${object.metadata.namespace}, which you may not get.`;
      return { state: 'Unknown', reason: 'Unchecked', message };
    }
    return this.#firstVersions && hasReconciled(dependent, operator, this.#versionOf(object)) === false
      ? {
          state: 'Unknown',
          reason: 'NotSeenYet',
          message: 'knockon has not seen it yet, and its Namespace may opt it in.',
        }
      : undefined;
  }

  #withPodFacts(
    dependents: readonly Dependent[],
    statuses: (DependentStatus | undefined)[],
    { view }: Survey,
  ): Promise<(DependentStatus | undefined)[]> {
    const lists = new Map<string | undefined, Promise<KubeObject[] | undefined>>();
    const podsIn = (namespace: string | undefined, labels?: LabelSelector): Promise<KubeObject[] | undefined> => {
      if (dependents.length <= FEW_DEPENDENTS)
        return unlessStatus(listPodMetadata(this.#client, namespace, labels), 403);
      const list = lists.get(namespace) ?? unlessStatus(listPodMetadata(this.#client, namespace), 403);
      lists.set(namespace, list);
      return list;
    };
    return Promise.all(
      dependents.map(async ({ kind, object }, index) => {
        const status = statuses[index];
        const { pinnedPods, doubt } =
          (status &&
            (await kind.describePods?.(object, (labels) => podsIn(object.metadata.namespace, labels), view))) ??
          {};
        return status && { ...status, pinnedPods, message: status.state === 'Current' ? doubt : status.message };
      }),
    );
  }

  /** A record that cannot be written goes on saying what it said. An Event then has the truth. */
  async #overruled(
    dependents: readonly Dependent[],
    statuses: (DependentStatus | undefined)[],
  ): Promise<(DependentStatus | undefined)[]> {
    const inDoubt = dependents.filter(
      ({ kind }, index) => kind.storedRecord && (statuses[index]?.state ?? 'Current') !== 'Current',
    );
    if (inDoubt.length === 0) return statuses;
    const [namespace, ...others] = new Set(inDoubt.map(({ object }) => object.metadata.namespace));
    const lists =
      inDoubt.length <= FEW_DEPENDENTS
        ? inDoubt.map(({ object: { metadata } }) =>
            listOverrulingEvents(this.#client, metadata.namespace, metadata.uid),
          )
        : [listOverrulingEvents(this.#client, others.length === 0 ? namespace : undefined)];
    const events = (await Promise.all(lists)).flat();
    return dependents.map(({ kind, object }, index) => {
      const dependentStatus = statuses[index];
      if (!dependentStatus || dependentStatus.state === 'Current') return dependentStatus;
      const event = events.find((each) => overrules(each, object.metadata.uid, kind.storedRecord?.(object)));
      if (!event) return dependentStatus;
      return { ...dependentStatus, state: 'Blocked', reason: event.reason, message: event.note, since: undefined };
    });
  }

  /** Records can be compared with content only under knockon's own key. A refusal is not asked for again. */
  async #sourcesUnderKey({ operator }: Survey): Promise<SourceReader | undefined> {
    if (this.#isKeyForbidden) return undefined;
    const key = await readKey(this.#client, operator.settings.operatorNamespace).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      this.#isKeyForbidden = true;
    });
    if (key && key.id !== this.#sources?.key.id)
      this.#sources = new FetchedSources(key, (source) => this.#client.get(sourceResources[source.kind], source));
    return key ? this.#sources : undefined;
  }
}

async function listPodMetadata(
  client: Client,
  namespace: string | undefined,
  labels?: LabelSelector,
): Promise<KubeObject[]> {
  const found: KubeObject[] = [];
  for await (const { items } of client.pages(pods, { namespace, labels, metadataOnly: true }))
    found.push(...items.map(({ metadata }) => ({ metadata: { ...metadata, managedFields: undefined } })));
  return found;
}

export function reportOf(
  dependent: Dependent,
  { state, reason, message, since, onChange, warnings, pinnedPods }: DependentStatus,
): StatusReport {
  return {
    ...idOf(dependent),
    state,
    reason,
    message,
    since: since ? formatTime(since) : undefined,
    onChange,
    warnings,
    pinnedPods,
  };
}

async function dependentStatusOf(
  { kind, object }: Dependent,
  { view, operator, isConclusive }: Survey,
  sources: SourceReader | undefined,
  client: Client,
  acted: ActedOn,
): Promise<DependentStatus | undefined> {
  const said = kind.dependentStatus?.(object, view);
  if (!said || (said.state !== 'Current' && said.state !== 'Unknown')) return said;
  const instead = (state: DependentStatus['state'], reason: string, message: string): DependentStatus => ({
    ...said,
    state,
    reason,
    message,
    since: undefined,
    basis: undefined,
  });
  const isAtWork = operator.presence === 'running' && kind.enabled;

  if (said.state === 'Unknown' && isAtWork) return instead('Waiting', 'NotSeenYet', 'knockon has not acted on it yet.');
  if (said.state === 'Unknown' && operator.presence === 'absent')
    return instead(
      'Unknown',
      'NotInstalled',
      `knockon would look after it${said.onChange ? `, with on-change: ${said.onChange}` : ''}.`,
    );
  // A record can be checked with no operator. Conditions also speak of health, which cannot.
  if (!isAtWork && (said.state === 'Unknown' || isOurs(kind)))
    return instead('Unknown', 'NoOperator', `No running knockon was found with the ${kind.controller} controller.`);
  if (!kind.isBehind) return said;

  const unchecked = (why: string): DependentStatus =>
    instead('Unknown', 'Unchecked', `Its record shows no pending change, but ${why}.`);
  const notSeenYet = isAtWork
    ? instead(
        'Unknown',
        'NotSeenYet',
        'This object or one of its sources has just been written. knockon has not yet confirmed that it acted on that write.',
      )
    : instead(
        'Unknown',
        'NoOperator',
        'This object or one of its sources has been written, and no running knockon was found.',
      );
  if (areMountsHidden(kind.references(object, view), isConclusive))
    return unchecked('you may not list SecretProviderClassPodStatuses, which show its rotations');
  if (!sources) {
    if (acted === 'yes') return said;
    if (acted === 'not-yet') return notSeenYet;
    if (acted === 'unreadable') return unchecked('you may not read all its sources');
    return unchecked(
      operator.presence === 'hidden'
        ? "you cannot read knockon's Lease to confirm that"
        : `knockon's Lease does not confirm that, and you cannot read Secret ${KEY_SECRET}`,
    );
  }
  try {
    const behind = await kind.isBehind({ object, view, sources, client }, systemClock.now());
    if (behind === undefined)
      return instead('Unknown', 'Unchecked', 'You may not read its record, or the record was made under another key.');
    if (!behind) return acted === 'not-yet' ? notSeenYet : said;
    return isAtWork
      ? instead('Waiting', 'QuietPeriod', 'A source has just changed.')
      : instead('Stale', 'NoOperator', 'A source has changed, and no running knockon was found.');
  } catch (error) {
    if (hasStatus(error, 403)) return unchecked('you may not read all its sources');
    throw error;
  }
}
