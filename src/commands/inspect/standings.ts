import type { Standing } from '../../controllers/controller.ts';
import { conditionHolds, findCondition } from '../../engine/conditions.ts';
import { type CustomObject, GROUP } from '../../engine/custom-kind.ts';
import type { Client } from '../../kube/client.ts';
import { hasStatus, unlessStatus } from '../../kube/errors.ts';
import { formatTime } from '../../kube/objects.ts';
import { KEY_SECRET, readKey } from '../../sources/key.ts';
import { sourceResources } from '../../sources/reference.ts';
import type { SourceReader } from '../../sources/sources.ts';
import { type Dependent, type DependentId, idOf } from './dependents.ts';
import { FetchedSources } from './source-readers.ts';
import type { Survey } from './survey.ts';

/** A standing as commands print it. */
export interface Report extends DependentId, Pick<Standing, 'state' | 'reason' | 'message' | 'onChange' | 'warnings'> {
  since?: string | undefined;
}

const CHECKS_AT_ONCE = 16;

/** Says how dependents stand. What the operator last wrote is checked against the sources before it is called current. */
export class Examiner {
  readonly #client: Client;
  #sources: SourceReader | undefined;

  constructor(client: Client) {
    this.#client = client;
  }

  /** In the same order. Undefined for one that knockon does not look after. */
  async examine(survey: Survey, dependents: readonly Dependent[]): Promise<(Standing | undefined)[]> {
    const sources = await this.#sourcesUnderKey(survey);
    const standings: (Standing | undefined)[] = [];
    for (let from = 0; from < dependents.length; from += CHECKS_AT_ONCE) {
      standings.push(
        ...(await Promise.all(
          dependents.slice(from, from + CHECKS_AT_ONCE).map((each) => standingOf(each, survey, sources)),
        )),
      );
    }
    return standings;
  }

  /** Records can be checked only with knockon's own key. */
  async #sourcesUnderKey({ operator }: Survey): Promise<SourceReader | undefined> {
    const key = await unlessStatus(readKey(this.#client, operator.settings.operatorNamespace), 403);
    if (key && key.id !== this.#sources?.key.id)
      this.#sources = new FetchedSources(key, (source) => this.#client.get(sourceResources[source.kind], source));
    return key ? this.#sources : undefined;
  }
}

export function reportOf(
  dependent: Dependent,
  { state, reason, message, since, onChange, warnings }: Standing,
): Report {
  return {
    ...idOf(dependent),
    state,
    reason,
    message,
    since: since ? formatTime(since) : undefined,
    onChange,
    warnings,
  };
}

async function standingOf(
  { kind, object }: Dependent,
  { view, operator }: Survey,
  sources: SourceReader | undefined,
): Promise<Standing | undefined> {
  const said = kind.watch.resource.group === GROUP ? fromConditions(object) : kind.standing?.(object, view);
  if (!said || (said.state !== 'Current' && said.state !== 'Unknown')) return said;
  const instead = (state: Standing['state'], reason: string, message: string): Standing => ({
    ...said,
    state,
    reason,
    message,
    since: undefined,
  });
  const isAtWork = operator.presence === 'running' && kind.enabled;

  if (said.state === 'Unknown' && isAtWork) return instead('Waiting', 'NotSeenYet', 'knockon has not acted on it yet.');
  if (said.state === 'Unknown' && operator.presence === 'absent')
    return instead(
      'Unknown',
      'NotInstalled',
      `knockon would look after it${said.onChange ? `, by ${said.onChange}` : ''}.`,
    );
  if (said.state === 'Unknown' || !kind.isBehind)
    return isAtWork
      ? said
      : instead('Unknown', 'NoOperator', `No knockon is seen to run the ${kind.controller} controller.`);

  if (!sources)
    return instead(
      'Unknown',
      'Unchecked',
      `Its record shows nothing owed, but checking that takes Secret ${KEY_SECRET}, which you cannot read.`,
    );
  try {
    const behind = await kind.isBehind({ object, view, sources });
    if (behind === undefined) return instead('Unknown', 'Unchecked', 'Its record was made under another key.');
    if (!behind) return said;
    return isAtWork
      ? instead('Waiting', 'QuietPeriod', 'A source has just changed.')
      : instead('Stale', 'NoOperator', 'A source has changed, and no knockon is seen to run.');
  } catch (error) {
    if (hasStatus(error, 403))
      return instead('Unknown', 'Unchecked', 'Its record shows nothing owed, but you may not read all its sources.');
    throw error;
  }
}

function fromConditions(object: CustomObject): Standing {
  const ready = findCondition(object, 'Ready');
  if (!ready || ready.observedGeneration !== object.metadata.generation) return { state: 'Unknown' };
  const { reason, message } = ready;
  const since = Date.parse(ready.lastTransitionTime);
  // A CertificateTarget stays Ready while one tenant's Secret is at fault.
  const unresolved = findCondition(object, 'ResolvedRefs');
  if (ready.status === 'True' && unresolved?.status === 'False')
    return { state: 'Stale', reason, message: unresolved.message, since: Date.parse(unresolved.lastTransitionTime) };
  if (ready.status === 'True') return { state: 'Current', since };
  const state = /Stale/.test(reason)
    ? 'Stale'
    : conditionHolds(object, 'Stalled')
      ? 'Blocked'
      : /^(Paused|Suspended|Waiting)/.test(reason)
        ? 'Waiting'
        : 'Delivering';
  return { state, reason, message, since };
}
