// Keeps the plan of stages for each shared source whose change is under way, and wakes a workload when its stage may
// begin. A plan is worked out from the records alone, so it survives a restart. Each namespace has its own.
import { compare } from '../../../delivery/changes.ts';
import { isResumed } from '../../../delivery/pause.ts';
import { recordedSourceNames } from '../../../delivery/workload-state/index.ts';
import type { Reason } from '../../../delivery/workload-state/reasons.ts';
import type { WorkloadState } from '../../../delivery/workload-state/state.ts';
import { keyOf } from '../../../kube/objects.ts';
import { nameSome } from '../../../kube/wording.ts';
import { type Consumed, consumptionOf, type Selection } from '../../../sources/consumption.ts';
import { countsKey, sameSource } from '../../../sources/reference.ts';
import type { Runtime } from '../../controller.ts';
import { type Due, type Given, holdsNextStage, PATIENCE, planStages, rankOf } from '../decide/stages.ts';
import { asManaged, type Managed, type Scope, stateOf } from '../managed.ts';
import type { StageMark } from '../observe/observed.ts';
import { opensAt } from '../policy/window.ts';
import { referencesOf } from '../references.ts';
import type { Workload } from '../workload.ts';
import { shortName } from './order.ts';

/** A burst of writes to the dependents costs one new plan. */
const REPLAN_AFTER = 100;

/** Waits that are the same for every dependent, or that end without anyone's help. */
const COMMON_WAITS: readonly Reason[] = ['Paused', 'OtherRolloutFailed', 'RolloutCap'];
const SHORT_WAITS: readonly Reason[] = ['Stage', 'Checking'];

export interface StageAnswer {
  waitsFor?: string | undefined;
  /** For a delivery that others will wait for. One that goes out of turn, on request, joins the present stage. */
  mark?: StageMark | undefined;
}

interface Dependent extends Managed {
  state: WorkloadState;
  selection: Selection;
  lacksChange: boolean;
}

interface Plan {
  namespace: string;
  /** The source as the last workload to ask saw it. */
  consumed: Consumed;
  version: string;
  /** The last stage that has begun, or else the first. */
  stage: number;
  dependents: WeakMap<Workload, Dependent | undefined>;
  /** This and the other maps are by the workload's short name. */
  answers: Map<string, StageAnswer>;
  /** The record that a workload had when it asked, which shows that nothing of its own was holding it. */
  asked: Map<string, string | undefined>;
  /** The longest quiet period among those that have asked. It has ended for the others too. */
  quietPeriod: number;
  /** Since when a workload has been free to begin. */
  released: Map<string, number>;
  cancelTimer?: (() => void) | undefined;
  replansAt: number;
}

export class Stages {
  readonly #runtime: Runtime;
  readonly #scope: Scope;
  readonly #wake: (workload: Workload) => void;
  /** For each namespace that has had a change: the workloads whose record names a source, by uid. */
  readonly #index = new Map<string, Map<string, Map<string, Workload>>>();
  readonly #plans = new Map<string, Plan>();

  constructor(runtime: Runtime, scope: Scope, wake: (workload: Workload) => void) {
    this.#runtime = runtime;
    this.#scope = scope;
    this.#wake = wake;
    for (const watch of scope.watches.values())
      runtime.cache.add(watch).store.subscribe((before, after) => this.#onChange(before, after));
  }

  isShared({ metadata: { namespace = '' } }: Workload, { name }: Consumed): boolean {
    return this.#dependentsOf(namespace, name).size > 1;
  }

  /** Call when nothing of the workload's own holds the change. If it must wait, it is woken when that may have ended. */
  ask({ workload, policy }: Managed, consumed: Consumed): StageAnswer {
    if (!this.isShared(workload, consumed)) return {};
    const { namespace = '' } = workload.metadata;
    const [id, name] = [keyOf({ namespace, name: consumed.name }), shortName(workload)];
    const plan = this.#plans.get(id) ?? emptyPlan(namespace, consumed);
    this.#plans.set(id, plan);
    const dependent = plan.dependents.get(workload);
    const isExpected = dependent !== undefined && this.#isExpected(dependent, plan);
    const isNewContent = plan.consumed.state !== consumed.state;
    if (isNewContent) Object.assign(plan, { consumed, dependents: new WeakMap() });
    plan.asked.set(name, workload.ownRecord);
    plan.quietPeriod = Math.max(plan.quietPeriod, policy.quiet?.period ?? this.#runtime.settings.quietPeriod);
    if (isNewContent || !isExpected || !plan.answers.has(name)) this.#replan(plan, name);
    const answer = plan.answers.get(name);
    if (answer && !answer.waitsFor) return answer;
    const isAwaited = plan.answers.size > (answer ? 1 : 0);
    return { ...answer, mark: isAwaited ? { number: plan.stage, version: plan.version } : undefined };
  }

  #replan(plan: Plan, asking?: string): void {
    const { clock, cache, sources } = this.#runtime;
    const { consumed, released } = plan;
    const dependents = [...this.#dependentsOf(plan.namespace, consumed.name).values()].flatMap((workload) => {
      if (!plan.dependents.has(workload)) plan.dependents.set(workload, this.#describe(workload, consumed));
      return plan.dependents.get(workload) ?? [];
    });
    // A write to a key that nobody reads does not begin the stages again.
    const read = [...(consumed.state?.digests ?? [])].filter(([key]) =>
      dependents.some(({ selection }) => countsKey(selection, key)),
    );
    const version = sources.key.digest('stages', ...read.sort().flat());
    if (version !== plan.version) released.clear();
    plan.version = version;

    const resumed = isResumed(cache, consumed, clock.now());
    const lacking = dependents.filter(({ lacksChange }) => lacksChange);
    const due = lacking.map((dependent): Due => ({
      name: shortName(dependent.workload),
      rank: this.#rank(dependent, plan),
    }));
    const given = dependents.flatMap(({ workload, state: { delivery }, lacksChange }): Given | [] => {
      const mark = delivery?.stages?.[consumed.name];
      if (lacksChange || !delivery || mark?.version !== version) return [];
      const [name, isSkipped] = [shortName(workload), delivery.trial === 'skipped'];
      return { name, stage: mark.number, holdsNextStage: holdsNextStage(delivery, resumed), isSkipped };
    });
    plan.stage = Math.max(1, ...given.map(({ stage }) => stage));
    for (const { name } of given) released.delete(name);

    const before = plan.answers;
    plan.answers = new Map();
    for (const { number, members, earlier, mayBegin, isTrial } of planStages(due, given)) {
      const answer = mayBegin
        ? { mark: isTrial ? { number, version } : undefined }
        : { waitsFor: `it is in stage ${number}, after ${nameSome(earlier)}` };
      for (const name of members) plan.answers.set(name, answer);
    }
    for (const { workload, state } of lacking) {
      const name = shortName(workload);
      const [was, is] = [before.get(name), plan.answers.get(name)];
      const isCommonWait = COMMON_WAITS.some((reason) => reason === state.pending?.wait?.reason);
      if (is && !is.waitsFor && (isCommonWait || !released.has(name))) released.set(name, clock.now());
      if (plan.asked.has(name) && name !== asking && JSON.stringify(was) !== JSON.stringify(is)) this.#wake(workload);
    }

    plan.cancelTimer?.();
    plan.replansAt = Infinity;
    const isAwaited = due.some(({ name, rank }) => rank !== undefined || plan.asked.has(name));
    if (!isAwaited) return void this.#plans.delete(keyOf({ namespace: plan.namespace, name: consumed.name }));
    const deadlines = due.flatMap(({ name, rank }) => (rank === undefined ? [] : (released.get(name) ?? [])));
    this.#replanIn(plan, Math.min(...deadlines) + PATIENCE - clock.now());
  }

  #replanIn(plan: Plan, delay: number): void {
    const { clock } = this.#runtime;
    if (clock.now() + delay >= plan.replansAt) return;
    plan.cancelTimer?.();
    plan.replansAt = clock.now() + delay;
    plan.cancelTimer = clock.after(delay, () => this.#replan(plan));
  }

  /** One that has been released keeps its place, since its write may be on its way. It loses that if it never begins. */
  #rank(dependent: Dependent, plan: Plan): number | undefined {
    const { workload, policy, state } = dependent;
    const rank = rankOf(policy, workload.rollout, state, plan.consumed.name);
    const releasedAt = plan.released.get(shortName(workload));
    if (rank === undefined || !this.#isExpected(dependent, plan)) return undefined;
    if (releasedAt === undefined) return rank;
    const isCommonWait = COMMON_WAITS.some((reason) => reason === state.pending?.wait?.reason);
    return isCommonWait || this.#runtime.clock.now() < releasedAt + PATIENCE ? -1 : undefined;
  }

  /** Whether it has asked for its stage, or is about to. Nobody waits for one that waits itself, so `after` cannot deadlock. */
  #isExpected({ workload, policy, state: { pending, blocked } }: Dependent, { asked, quietPeriod }: Plan): boolean {
    const name = shortName(workload);
    if (asked.has(name) && asked.get(name) === workload.ownRecord) return true;
    const { reason } = pending?.wait ?? {};
    if (blocked) return false;
    if (reason && reason !== 'QuietPeriod' && reason !== 'Window')
      return [...COMMON_WAITS, ...SHORT_WAITS].includes(reason);
    const now = this.#runtime.clock.now();
    const isWindowOpen = !policy.window || opensAt(policy.window, now) <= now;
    return isWindowOpen && (policy.quiet?.period ?? 0) <= quietPeriod && policy.after.length === 0;
  }

  /** Undefined for a workload that knockon gives this source to only on request, or not at all. */
  #describe(workload: Workload, { source, name, state: content }: Consumed): Dependent | undefined {
    const { cache, sources } = this.#runtime;
    const managed = workload.keptBy ? undefined : asManaged(workload, cache, this.#scope);
    const state = managed && stateOf(managed);
    if (!managed || state?.key !== sources.key.id || managed.policy.mode.action === 'notify') return undefined;
    const references = referencesOf(managed, state, cache, this.#scope).filter((each) =>
      sameSource(each.source, source),
    );
    const contentOf = (other: typeof source): typeof content =>
      sameSource(other, source) ? content : sources.peek(other);
    const [consumed] = consumptionOf(references, contentOf, workload.metadata.namespace);
    if (consumed?.name !== name) return undefined;
    const lacksChange = compare(sources.key, state.sources, [consumed]).changes.length > 0;
    return { ...managed, state, selection: consumed.selection, lacksChange };
  }

  #dependentsOf(namespace: string, source: string): ReadonlyMap<string, Workload> {
    if (!this.#index.has(namespace)) {
      this.#index.set(namespace, new Map());
      for (const watch of this.#scope.watches.values())
        for (const workload of this.#runtime.cache.list(watch, { namespace })) this.#onChange(undefined, workload);
    }
    return this.#index.get(namespace)?.get(source) ?? new Map();
  }

  #onChange(before: Workload | undefined, after: Workload | undefined): void {
    const namespace = (before ?? after)?.metadata.namespace ?? '';
    const bySource = this.#index.get(namespace);
    if (!bySource) return;
    const [were, are] = [before, after].map((each) => recordedSourceNames(each?.ownRecord));
    for (const source of were ?? []) bySource.get(source)?.delete(before?.metadata.uid ?? '');
    for (const source of are ?? [])
      if (after)
        bySource.set(source, (bySource.get(source) ?? new Map<string, Workload>()).set(after.metadata.uid, after));
    for (const source of [...(were ?? []), ...(are ?? [])]) {
      if (bySource.get(source)?.size === 0) bySource.delete(source);
      const plan = this.#plans.get(keyOf({ namespace, name: source }));
      if (plan) this.#replanIn(plan, REPLAN_AFTER);
    }
    if (bySource.size === 0 && !after) this.#index.delete(namespace);
  }
}

function emptyPlan(namespace: string, consumed: Consumed): Plan {
  return {
    namespace,
    consumed,
    version: '',
    stage: 1,
    dependents: new WeakMap(),
    answers: new Map(),
    asked: new Map(),
    quietPeriod: 0,
    released: new Map(),
    replansAt: Infinity,
  };
}
