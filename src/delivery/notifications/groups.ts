// Gathers the outcomes that share a source, and decides when they are told. Nothing here does any I/O.
import { HOUR, MINUTE, SECOND } from '../../kube/clock.ts';
import { parseSourceName, sourceName } from '../../sources/reference.ts';
import type { Cause } from '../record.ts';
import { idOf, type Outcome } from './outcome.ts';

/** Once nothing is under way, a group still waits this long for dependents that have not been reconciled yet. */
const SETTLE = 5 * SECOND;
/** The longest that a group waits for the dependents that are under way: with its first problem, a later one, or none. */
const LONGEST_WAIT = { firstProblem: 30 * SECOND, laterProblem: 5 * MINUTE, delivered: HOUR };
/** With more, the oldest is told at once. */
const MOST_GROUPS = 1000;

/** All the outcomes of one change so far. */
export interface Summary {
  outcomes: Outcome[];
  /** Those that no earlier summary had. */
  untold: ReadonlySet<Outcome>;
  /** For each of these namespaces, how many dependents the change is still on its way to. */
  underWay: ReadonlyMap<string | undefined, number>;
}

interface Group {
  topics: Set<string>;
  /** The latest of each dependent. */
  outcomes: Map<string, Outcome>;
  untold: Set<Outcome>;
  lastAt: number;
  /** When the untold ones must be told, whatever is under way. */
  deadline: number;
  /** The namespaces of the problems that have been told. Another namespace's first problem is still a first. */
  toldProblemsIn: Set<string | undefined>;
}

export class OutcomeGroups {
  readonly #groups = new Set<Group>();
  readonly #byTopic = new Map<string, Group>();
  /** By dependent: the sources whose changes are on their way to it. */
  readonly #underWay = new Map<string, { namespace: string | undefined; sources: string[] }>();

  get isEmpty(): boolean {
    return this.#groups.size === 0;
  }

  /** `id` is the same for every call about one dependent. */
  setUnderWay(id: string, namespace: string | undefined, causes: readonly Cause[]): void {
    if (causes.length === 0) this.#underWay.delete(id);
    else this.#underWay.set(id, { namespace, sources: sourcesOf(causes, namespace) });
  }

  /** Gives the summaries that cannot wait for `takeDue`. */
  add(outcome: Outcome, now: number): Summary[] {
    const { metadata } = outcome.subject;
    const id = idOf(outcome.subject);
    const sources = sourcesOf(outcome.causes, metadata.namespace);
    // What has no source behind it, such as a mistyped annotation, goes with its like in the same namespace.
    const topics = sources.length > 0 ? sources : [`${metadata.namespace} ${outcome.reason}`];
    const summaries: Summary[] = [];

    let group = topics.map((topic) => this.#byTopic.get(topic)).find((each) => each !== undefined);
    const earlier = group?.outcomes.get(id);
    // A quick recovery must not hide that something failed.
    if (group && earlier && group.untold.has(earlier) && isProblem(earlier) && !isProblem(outcome))
      summaries.push(...this.#tell(group));
    if (!group) {
      const [oldest] = this.#groups;
      if (oldest && this.#groups.size >= MOST_GROUPS) summaries.push(...this.#close(oldest));
      group = {
        topics: new Set(),
        outcomes: new Map(),
        untold: new Set(),
        lastAt: now,
        deadline: Infinity,
        toldProblemsIn: new Set(),
      };
      this.#groups.add(group);
    }
    for (const topic of topics.filter((each) => !this.#byTopic.has(each))) {
      group.topics.add(topic);
      this.#byTopic.set(topic, group);
    }
    if (earlier) group.untold.delete(earlier);
    group.outcomes.set(id, outcome);
    group.untold.add(outcome);
    group.lastAt = now;
    const problem = group.toldProblemsIn.has(metadata.namespace) ? 'laterProblem' : 'firstProblem';
    const wait = isProblem(outcome) ? problem : 'delivered';
    group.deadline = Math.min(group.deadline, now + LONGEST_WAIT[wait]);
    return summaries;
  }

  takeDue(now: number): Summary[] {
    const busy = new Set([...this.#underWay.values()].flatMap(({ sources }) => sources));
    return [...this.#groups].flatMap((group) => {
      const isUnderWay = [...group.topics].some((topic) => busy.has(topic));
      if (!isUnderWay && now - group.lastAt >= SETTLE) return this.#close(group);
      return now >= group.deadline ? this.#tell(group) : [];
    });
  }

  takeAll(): Summary[] {
    return [...this.#groups].flatMap((group) => this.#close(group));
  }

  #close(group: Group): Summary[] {
    this.#groups.delete(group);
    for (const topic of group.topics) this.#byTopic.delete(topic);
    return this.#tell(group);
  }

  #tell(group: Group): Summary[] {
    const { untold, topics } = group;
    if (untold.size === 0) return [];
    group.untold = new Set();
    group.deadline = Infinity;
    for (const { subject } of [...untold].filter(isProblem)) group.toldProblemsIn.add(subject.metadata.namespace);
    const underWay = new Map<string | undefined, number>();
    for (const { namespace, sources } of this.#underWay.values())
      if (sources.some((source) => topics.has(source))) underWay.set(namespace, (underWay.get(namespace) ?? 0) + 1);
    return [{ outcomes: [...group.outcomes.values()], untold, underWay }];
  }
}

function isProblem({ outcome }: Outcome): boolean {
  return outcome !== 'delivered';
}

/** With their namespaces, so that dependents in several namespaces agree on them. */
function sourcesOf(causes: readonly Cause[], namespace = ''): string[] {
  return causes.flatMap(({ source }) => parseSourceName(source, namespace) ?? []).map((source) => sourceName(source));
}
