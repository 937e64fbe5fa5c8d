// Observes one workload, calls `step`, performs the effects, and stores and reports the new state.
import { receiverWarnings } from '../../delivery/notifications/receivers.ts';
import { livePods } from '../../delivery/pods.ts';
import { formatRecord, RECORD } from '../../delivery/record.ts';
import type { LoopContext, Reconciler, Requeue } from '../../engine/loop.ts';
import type { View, Watch } from '../../engine/view.ts';
import { ExplainedError, hasStatus, isRefusal, isTransient } from '../../kube/errors.ts';
import { keyOf } from '../../kube/objects.ts';
import { sourceMetadata } from '../../sources/metadata.ts';
import { isClass } from '../../sources/reference.ts';
import type { Runtime } from '../controller.ts';
import { AlteredWriteError, beginDelivery, beginRollback, patchWorkload } from './effects/begin.ts';
import { STALE_RECHECK } from './decide/progress.ts';
import { touchPods } from './effects/touch-pods.ts';
import { PodLists } from './observe/csi/pod-lists.ts';
import { classWarnings } from './observe/csi/warnings.ts';
import { asManaged, configurationOf, isInScope, type Managed, type Scope } from './managed.ts';
import { listPodsOf, listSourceUsers, observe, type Surroundings } from './observe/observe.ts';
import { explainStandingBack } from './overlap.ts';
import { predecessorsOf } from './pacing/order.ts';
import type { RolloutCap } from './pacing/rollout-cap.ts';
import { mayWaitForTurn, waitForTurn } from './pacing/turn.ts';
import { missedChange } from './peers/adoption.ts';
import { describeNotPinned } from './observe/copies.ts';
import { dropLastGood, keepCopies, prepareCopies } from './effects/write-copies.ts';
import { observePins, withCopies } from './observe/pins.ts';
import { pinnedKinds } from './policy/pinning.ts';
import { needsLiveList, PodFollowers } from './observe/pods/followers.ts';
import type { PodWatches } from './observe/pods/watches.ts';
import { unusedSources } from './references.ts';
import { type Refusal, Refusals } from './record/refusals.ts';
import type { Reports } from './reports.ts';
import { StateStore } from './record/store.ts';
import { type Answers, type Observed, type Question, recordedClasses } from './observe/observed.ts';
import {
  type AdoptedState,
  type Delivery,
  deliveryStateOf,
  type WorkloadState,
} from '../../delivery/workload-state/states.ts';
import { type Effect, type Step, step } from './decide/step.ts';
import { hasUnstoredChange, recordOfState } from '../../delivery/workload-state/stored.ts';
import { CONTESTED_BY, type Workload } from './workload.ts';

/** What the loops of all the kinds share. */
export interface Shared {
  runtime: Runtime;
  scope: Scope;
  reports: Reports;
  cap: RolloutCap | undefined;
  podWatches: PodWatches;
}

/** One reconcile of one managed workload. */
interface Context {
  managed: Managed;
  ctx: LoopContext;
  surroundings: Surroundings;
  before: WorkloadState;
  predecessors: readonly Managed[];
  warnings: string[];
}

/** A step whose effects have been performed. `written` is set if one of them wrote the workload's record as well. */
interface Performed extends Omit<Step, 'effects'> {
  written?: { record: string | undefined };
}

export class WorkloadReconciler implements Reconciler<Workload> {
  readonly watch: Watch<Workload>;
  readonly workers = 16;
  readonly #shared: Shared;
  readonly #states: StateStore;
  readonly #refusals = new Refusals();
  readonly #podLists = new PodLists();
  readonly #followers: PodFollowers;

  constructor(watch: Watch<Workload>, shared: Shared, wake: (key: string) => void) {
    this.watch = watch;
    this.#shared = shared;
    this.#followers = new PodFollowers(shared.podWatches, wake);
    this.#states = new StateStore(shared.runtime);
  }

  async reconcile(workload: Workload, ctx: LoopContext): Promise<Requeue> {
    const { runtime, scope } = this.#shared;
    const managed = asManaged(workload, ctx.view, scope);
    if (!managed) return this.#letGo(workload, ctx);
    if (workload.keptBy && !runtime.settings.dryRun) return this.#standBack(workload, workload.keptBy, ctx);

    const time = { now: runtime.clock.now(), clockSkew: ctx.client.transport.serverTime(0) };
    const surroundings = { ...scope, ...time, view: ctx.view, peek: runtime.cache, sources: runtime.sources };
    const { predecessors, warnings } = predecessorsOf(managed, ctx.view, scope, runtime.cache);
    warnings.push(...managed.warnings, ...unusedSources(managed), ...pinnedKinds(managed, ctx.view, scope).warnings);
    warnings.push(...receiverWarnings(managed.policy.receiver, runtime.settings.receivers));
    const context = { managed, ctx, surroundings, before: this.#states.read(workload), predecessors, warnings };

    let observed: Observed;
    try {
      observed = await this.#observe(context);
    } catch (error) {
      return this.#reportUnstored(workload, this.#noteRefusal(workload, error));
    }
    const result = await this.#advance(context, observed).catch((error: unknown) =>
      this.#block(context, observed, error),
    );
    const { requeueAfterMs, unstored } = await this.#conclude(context, result);
    const copiesDueIn =
      observed.pins && !result.written ? await this.#keepCopies(context, observed, result.state) : Infinity;
    return { requeueAfterMs: Math.min(requeueAfterMs, copiesDueIn), unstored };
  }

  subscribe(workload: Workload, view: View): void {
    const { policy, template } = asManaged(workload, view, this.#shared.scope) ?? {};
    const sources = policy ? [...policy.also, ...(template?.references.map(({ source }) => source) ?? [])] : [];
    for (const source of sources) if (!isClass(source)) view.get(sourceMetadata[source.kind], source);
  }

  forget(key: string): void {
    this.#states.forget(key);
    this.#refusals.forget(key);
    this.#followers.forget(key);
    this.#podLists.forget(key);
  }

  async #observe({ managed, ctx, surroundings, before, predecessors, warnings }: Context): Promise<Observed> {
    const { workload } = managed;
    // A rotation changes every pod's mount in turn, which must not cost a list of all the pods each time.
    const pods = this.#followers.isFollowing(workload)
      ? () => listPodsOf(this.#followers.ask(workload, surroundings.now), managed, before, surroundings)
      : this.#podLists.of(workload.metadata, () => listPodsOf(livePods(ctx.client), managed, before, surroundings));
    const observed = await observe(managed, before, surroundings, pods);
    warnings.push(...classWarnings(managed, recordedClasses(observed), surroundings.settings));
    for (const { name, state } of observed.consumption)
      warnings.push(...(state?.warnings ?? []).map((text) => `On ${name}, ${text}`));
    return {
      ...observed,
      pins: await observePins(managed, observed, surroundings),
      warned: warnings.length > 0 ? observed.key.digest('warnings', ...warnings) : undefined,
      missedChange: before.name === 'Adopting' ? await missedChange(ctx.client, managed, observed) : undefined,
      podsListedAt: this.#followers.lastAskedAt(workload),
      podsCanBeWatched: this.#shared.podWatches.areUsable,
      refusal: this.#refusals.active(keyOf(workload.metadata), surroundings.now),
      // With nobody to wait for, the answer is known, and `step` need not run a second time for it.
      turn: mayWaitForTurn(predecessors, this.#shared.cap) ? undefined : { wait: undefined },
    };
  }

  /** Calls `step` until it has no more questions. */
  async #decide(context: Context, observed: Observed): Promise<[Step, Observed]> {
    const result = step(context.before, observed);
    if ('ask' in result)
      return this.#decide(context, { ...observed, ...(await this.#answer(context, result, observed)) });
    const follower = observed.pods && this.#followers.inUse(context.managed.workload);
    if (!follower?.answeredFromWatch || !needsLiveList(context.before, result)) return [result, observed];
    follower.distrust();
    return this.#decide(context, { ...observed, ...(await this.#answer(context, { ask: 'pods' }, observed)) });
  }

  async #answer(
    { managed, ctx, surroundings, before, predecessors }: Context,
    question: Question,
    observed: Observed,
  ): Promise<Answers> {
    const { workload } = managed;
    switch (question.ask) {
      case 'pods': {
        const pods = await listPodsOf(this.#followers.ask(workload, surroundings.now), managed, before, surroundings);
        return { pods: await withCopies(pods, observed, surroundings) };
      }
      case 'sourceUsers':
        return { sourceUsers: await listSourceUsers(ctx.client, workload.metadata.namespace) };
      case 'turn': {
        const request = { ...question, workload, earlier: deliveryStateOf(before), predecessors };
        return { turn: { wait: await waitForTurn(request, surroundings, this.#shared.cap) } };
      }
    }
  }

  async #advance(context: Context, first: Observed): Promise<Performed> {
    const { runtime, cap } = this.#shared;
    const { workload } = context.managed;
    const [decided, observed] = await this.#decide(context, first);
    let result = decided;
    const podEffect = decided.effects.find((effect) => effect.type === 'evict' || effect.type === 'reload');
    if (podEffect) {
      // Pods are touched once. If the step after that would touch them again, it asks to be called back at once.
      const learned = await touchPods(podEffect, observed, { ...runtime, client: context.ctx.client });
      this.#followers.inUse(workload)?.noteWrites(observed.pods ?? [], learned.pods ?? observed.pods ?? []);
      [result] = await this.#decide(context, { ...observed, ...learned, now: runtime.clock.now() });
    }
    const begin = result.effects.find((effect) => effect.type === 'begin');
    const rollback = result.effects.find((effect) => effect.type === 'roll-back');
    let performed: Performed = result;
    if (begin) performed = await this.#begin(context, observed, result, begin);
    if (rollback) performed = await this.#rollBack(context, result, rollback.delivery);
    if (!begin || runtime.settings.dryRun) cap?.release(workload);
    if (!observed.refusal) this.#refusals.forget(keyOf(workload.metadata));
    return performed;
  }

  async #begin(
    { managed, ctx, before, surroundings }: Context,
    observed: Observed,
    { state }: Step,
    { delivery, owed }: Extract<Effect, { type: 'begin' }>,
  ): Promise<Performed> {
    const { runtime, reports } = this.#shared;
    if (observed.pins && before.name !== 'Adopting')
      await prepareCopies({ client: ctx.client, managed, observed, surroundings }, before, delivery);
    const text = formatRecord(recordOfState(state));
    const tryFirst = before.name === 'Blocked' && before.hold.reason === 'WriteAltered';
    const record = runtime.settings.dryRun
      ? text
      : await beginDelivery(ctx.client, managed, delivery, text, tryFirst).catch((error: unknown) => {
          if (isRefusal(error) || error instanceof AlteredWriteError) reports.failed(managed.workload, delivery.action);
          throw error;
        });
    reports.begun(managed.workload, owed);
    // The write wakes us, unless the server dropped all of it.
    return { state, requeueAfterMs: record === text ? Infinity : 0, written: { record } };
  }

  async #rollBack({ managed, ctx }: Context, { state }: Step, delivery: Delivery): Promise<Performed> {
    const record = await beginRollback(ctx.client, managed, delivery, formatRecord(recordOfState(state)));
    return { state, requeueAfterMs: 0, written: { record } };
  }

  /** A copy that cannot be written leaves pods unpinned, which must not stop anything else. */
  async #keepCopies({ managed, ctx, surroundings }: Context, observed: Observed, state: AdoptedState): Promise<number> {
    const { workload, policy } = managed;
    try {
      const unwanted = surroundings.settings.workloads.pinning.filter((kind) => !policy.pin.includes(kind));
      if (policy.problems.length === 0) await dropLastGood(ctx.client, surroundings.peek, workload, unwanted);
      return await keepCopies({ client: ctx.client, managed, observed, surroundings }, state);
    } catch (error) {
      if (!(error instanceof ExplainedError) || hasStatus(error, 404, 409) || isTransient(error)) throw error;
      this.#shared.reports.cannotPin(workload, describeNotPinned('its sources', error));
      return STALE_RECHECK;
    }
  }

  /** A request has failed. If that is going to last, the step is made again, knowing it. */
  async #block(context: Context, observed: Observed, error: unknown): Promise<Performed> {
    // Some pods may have been written to.
    this.#followers.inUse(context.managed.workload)?.distrust();
    const refusal = this.#noteRefusal(context.managed.workload, error);
    const [result] = await this.#decide(context, { ...observed, refusal });
    const record = error instanceof AlteredWriteError ? error.storedRecord : undefined;
    // The record of a restart that did not happen is replaced by the next reconcile, which that write wakes.
    return record === undefined ? result : { ...result, written: { record } };
  }

  /** Throws the error on if it may pass. A write with no clear answer may have been made, so it keeps its place under the cap. */
  #noteRefusal(workload: Workload, error: unknown): Refusal {
    const { runtime, cap } = this.#shared;
    const refusal = this.#refusals.note(keyOf(workload.metadata), error, runtime.clock.now());
    if (refusal || hasStatus(error, 404)) cap?.release(workload, { refused: true });
    if (!refusal) throw error;
    return refusal;
  }

  async #conclude(
    { managed: { workload }, ctx, before, warnings }: Context,
    { state, requeueAfterMs, written }: Performed,
  ): Promise<NonNullable<Requeue>> {
    const { reports, cap } = this.#shared;
    if (written) this.#states.remember(workload, state, written.record ?? workload.ownRecord);
    const refusal = written ? undefined : await this.#states.save(ctx.client, workload, state);
    this.#followers.conclude(workload, { state, requeueAfterMs });
    reports.moved(workload, before, state, warnings);
    if (!refusal) return { requeueAfterMs, unstored: hasUnstoredChange(state) };
    // Its record may still show it in the line.
    cap?.release(workload, { refused: true });
    const retry = this.#reportUnstored(workload, refusal);
    return { ...retry, requeueAfterMs: Math.min(requeueAfterMs, retry.requeueAfterMs) };
  }

  #reportUnstored(workload: Workload, { why, retryAt }: Refusal): NonNullable<Requeue> {
    this.#shared.reports.blockedOutsideRecord(workload, why);
    return { requeueAfterMs: retryAt - this.#shared.runtime.clock.now(), unstored: true };
  }

  /** Leaves a workload to the installation whose record it bears, with a mark by which that one learns of us. */
  async #standBack(workload: Workload, keptBy: string, ctx: LoopContext): Promise<undefined> {
    const { runtime, reports, cap } = this.#shared;
    const { operatorNamespace } = runtime.settings;
    this.forget(keyOf(workload.metadata));
    cap?.release(workload);
    reports.standingBack(workload, explainStandingBack(keptBy, operatorNamespace));
    const isMarked = workload.contestedBy !== undefined && workload.contestedBy !== keptBy;
    if (!isMarked) await patchWorkload(ctx.client, workload, { [CONTESTED_BY]: operatorNamespace });
  }

  /** Opting out removes the record, so that opting in again restarts nothing. Removing the fingerprint would be a rollout. */
  async #letGo(workload: Workload, ctx: LoopContext): Promise<undefined> {
    const { runtime, scope, cap, reports } = this.#shared;
    const { metadata, storedRecord, annotations, keptBy } = workload;
    const { policy, warnings } = configurationOf(workload, ctx.view, scope);
    this.forget(keyOf(metadata));
    reports.forget(workload);
    cap?.release(workload);
    const hasOptedOut = storedRecord !== undefined && !policy && annotations !== undefined && !keptBy;
    if ((!hasOptedOut && warnings.length === 0) || metadata.deletionTimestamp || !isInScope(workload, ctx.view, scope))
      return;
    reports.warn(workload, warnings);
    if (!hasOptedOut || runtime.settings.dryRun) return;
    await dropLastGood(ctx.client, runtime.cache, workload, runtime.settings.workloads.pinning);
    await patchWorkload(ctx.client, workload, { [RECORD]: null, [CONTESTED_BY]: null });
  }
}
