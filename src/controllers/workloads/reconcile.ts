// One reconcile runs one way: observe the workload, decide by `step`, perform the effects, and record the new state.
import { receiverWarnings } from '../../delivery/notifications/receivers.ts';
import { livePods } from '../../delivery/pods.ts';
import { RECORD } from '../../delivery/record.ts';
import { annotationsFor, STATE, storedPartOf } from '../../delivery/workload-state/index.ts';
import type { WorkloadState } from '../../delivery/workload-state/state.ts';
import type { LoopContext, Reconciler, Requeue } from '../../engine/loop.ts';
import type { View, Watch } from '../../engine/view.ts';
import { ExplainedError, hasStatus, isRefusal, isTransient, messageOf } from '../../kube/errors.ts';
import { keyOf } from '../../kube/objects.ts';
import { sourceMetadata } from '../../sources/metadata.ts';
import { isClass } from '../../sources/reference.ts';
import type { Runtime } from '../controller.ts';
import { type Effect, type Step, step } from './decide/step.ts';
import { runCheck } from './effects/run-check.ts';
import { touchPods } from './effects/touch-pods.ts';
import { describeNotPinned, writeCopy } from './effects/write-copies.ts';
import { AlteredWriteError, annotateWorkload, launchJob, restart } from './effects/write-workload.ts';
import { asManaged, configurationOf, isInScope, type Managed, type Scope } from './managed.ts';
import type { AlertPoller } from './observe/alerts.ts';
import { PodLists } from './observe/csi/pod-lists.ts';
import { MissedPods } from './observe/missed-pods.ts';
import { notFollowedWarnings } from './observe/not-followed.ts';
import { listPodsOf, listSourceUsers, observe, type Surroundings } from './observe/observe.ts';
import { type Answers, type Observed, Question, recordedClasses } from './observe/observed.ts';
import { observePins, withReads } from './observe/pins.ts';
import { SHORTEST_GATHER } from './observe/pods/follower.ts';
import { needsLiveList, PodFollowers } from './observe/pods/followers.ts';
import type { PodWatches } from './observe/pods/watches.ts';
import { listRevisions } from './observe/revisions.ts';
import { explainStandingBack } from './overlap.ts';
import { predecessorsOf } from './pacing/order.ts';
import { concernsOthers, type Pacers, waitForTurn } from './pacing/turn.ts';
import { missedChange } from './peers/adoption.ts';
import { pinnedKinds } from './policy/pinning.ts';
import { type Refusal, Refusals } from './record/refusals.ts';
import { StateStore } from './record/store.ts';
import { unusedSources } from './references.ts';
import type { Reports } from './reports.ts';
import { CONTESTED_BY, ROLLING, type Workload } from './workload.ts';

/** What the loops of all the kinds share. */
export interface Shared extends Pacers {
  runtime: Runtime;
  scope: Scope;
  reports: Reports;
  alerts: AlertPoller | undefined;
  podWatches: PodWatches;
}

/** One reconcile of one managed workload. */
interface Context {
  managed: Managed;
  ctx: LoopContext;
  surroundings: Surroundings;
  before: WorkloadState | undefined;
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
  readonly #missedPods = new MissedPods();
  readonly #podLists: PodLists;
  readonly #followers: PodFollowers;

  constructor(watch: Watch<Workload>, shared: Shared, wake: (key: string) => void) {
    this.watch = watch;
    this.#shared = shared;
    this.#followers = new PodFollowers(shared.podWatches, wake);
    this.#podLists = new PodLists(shared.runtime.manager.client);
    this.#states = new StateStore(shared.runtime);
  }

  async reconcile(workload: Workload, ctx: LoopContext): Promise<Requeue> {
    const { runtime, scope } = this.#shared;
    const managed = asManaged(workload, ctx.view, scope);
    if (!managed) return this.#letGo(workload, ctx);
    if (workload.keptBy && !runtime.settings.dryRun) return this.#standBack(workload, workload.keptBy, ctx);

    const now = runtime.clock.now();
    const time = { now, serverNow: ctx.client.transport.serverTime(now) };
    const surroundings = { ...scope, ...time, view: ctx.view, peek: runtime.cache, sources: runtime.sources };
    const { predecessors, warnings } = predecessorsOf(managed, ctx.view, scope, runtime.cache);
    warnings.push(...managed.warnings, ...unusedSources(managed), ...pinnedKinds(managed, ctx.view, scope).warnings);
    warnings.push(...receiverWarnings(managed.policy.receiver, runtime.settings.receivers));
    if (managed.policy.failOnAlerts.length > 0 && !this.#shared.alerts)
      warnings.push('knockon.dev/fail-on-alerts lets no soak pass until knockon runs with --prometheus-url.');
    const context = { managed, ctx, surroundings, before: this.#states.read(managed), predecessors, warnings };

    let observed: Observed;
    try {
      observed = await this.#observe(context);
    } catch (error) {
      return this.#reportUnstored(workload, this.#noteRefusal(workload, error));
    }
    const result = await this.#advance(context, observed).catch((error: unknown) =>
      this.#block(context, observed, error),
    );
    return this.#record(context, result);
  }

  /** A rollout rewrites its workload's status several times in a moment, and one look serves for them all. */
  gathersFor({ terms }: Workload): number {
    return terms.includes(ROLLING) ? SHORTEST_GATHER : 0;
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
    this.#missedPods.forget(key);
  }

  async #observe({ managed, ctx, surroundings, before, predecessors, warnings }: Context): Promise<Observed> {
    const { workload } = managed;
    // A rotation changes every pod's mount in turn, which must not cost a list of all the pods each time.
    const pods = this.#followers.isFollowing(workload)
      ? () => listPodsOf(this.#followers.ask(workload), managed, before, surroundings)
      : this.#podLists.of(managed, () => listPodsOf(livePods(ctx.client), managed, before, surroundings));
    const observed = await observe(managed, before, surroundings, pods);
    warnings.push(...notFollowedWarnings(managed, recordedClasses(observed), surroundings.settings));
    for (const { name, state } of observed.consumption)
      warnings.push(...(state?.warnings ?? []).map((text) => `On ${name}, ${text}`));
    return {
      ...observed,
      noticed: this.#states.noticed(workload),
      pins: await observePins(managed, before, observed.consumption, surroundings),
      warned: warnings.length > 0 ? observed.key.digest('warnings', ...warnings) : undefined,
      missedChange: before ? undefined : await missedChange(ctx.client, managed, observed),
      refusal: this.#refusals.active(keyOf(workload.metadata), surroundings.now),
      alerts: this.#shared.alerts?.latest,
      concernsOthers: (consumed) => concernsOthers({ workload, predecessors, consumed }, surroundings, this.#shared),
      checks: surroundings.settings.dryRun ? undefined : {},
    };
  }

  /** Calls `step` until it has no more questions. */
  async #decide(context: Context, observed: Observed): Promise<[Step, Observed]> {
    const result = step(context.before, observed);
    if (result instanceof Question)
      return this.#decide(context, { ...observed, ...(await this.#answer(context, result.about, observed)) });
    const follower = observed.pods && this.#followers.inUse(context.managed.workload);
    if (!follower?.answeredFromWatch || !needsLiveList(context.before, result)) return [result, observed];
    follower.distrust();
    return this.#decide(context, { ...observed, ...(await this.#answer(context, 'pods', observed)) });
  }

  async #answer(context: Context, about: Question['about'], observed: Observed): Promise<Answers> {
    const { managed, ctx, surroundings, before, predecessors } = context;
    const { workload } = managed;
    switch (about) {
      case 'pods': {
        const pods = await listPodsOf(this.#followers.ask(workload), managed, before, surroundings);
        return { pods: await withReads(pods, observed.consumption, surroundings) };
      }
      case 'sourceUsers':
        return { sourceUsers: await listSourceUsers(ctx.client, workload.metadata.namespace) };
      case 'revisions':
        return { revisions: (await listRevisions(ctx.client, managed)).map(({ id }) => id) };
    }
    if (about.type === 'check')
      return { checks: { ...observed.checks, [about.id]: await runCheck(ctx.client, managed, about) } };
    const turn = await waitForTurn({ ...about, ...managed, state: before, predecessors }, surroundings, this.#shared);
    return { turns: { ...observed.turns, [about.id]: turn } };
  }

  async #advance(context: Context, first: Observed): Promise<Performed> {
    const { runtime, cap, reports } = this.#shared;
    const { workload } = context.managed;
    let [result, observed] = await this.#decideAndWriteCopies(context, first);
    const podEffect = result.effects.find((effect) => effect.type === 'evict' || effect.type === 'reload');
    if (podEffect) {
      // Pods are touched once. If the step after that would touch them again, it asks to be called back at once.
      const learned = await touchPods(podEffect, observed, { ...runtime, client: context.ctx.client });
      this.#followers.inUse(workload)?.noteWrites(observed.pods ?? [], learned.pods ?? observed.pods ?? []);
      const now = runtime.clock.now();
      const time = { now, serverNow: observed.serverNow + now - observed.now };
      [result, observed] = await this.#decideAndWriteCopies(context, { ...observed, ...learned, ...time });
    }
    if (this.#missedPods.hasAny(workload.metadata, observed)) reports.webhookMissed(workload);
    const performed = await this.#writeWorkload(context, result);
    if (!result.begun || runtime.settings.dryRun) cap?.release(workload);
    if (!observed.refusal) this.#refusals.forget(keyOf(workload.metadata));
    return performed;
  }

  /** A copy that is refused leaves pods unpinned, which must not stop anything else. */
  async #decideAndWriteCopies(context: Context, given: Observed): Promise<[Step, Observed]> {
    const [result, observed] = await this.#decide(context, given);
    const copyRefusal = await this.#writeCopies(context, result.effects, observed);
    if (!copyRefusal || observed.copyRefusal) return [result, observed];
    return this.#decideAndWriteCopies(context, { ...observed, copyRefusal });
  }

  async #writeCopies(
    context: Context,
    effects: readonly Effect[],
    { key }: Observed,
  ): Promise<Observed['copyRefusal']> {
    const { ctx, managed } = context;
    const { runtime, reports } = this.#shared;
    const now = (): number => ctx.client.transport.serverTime(runtime.clock.now());
    try {
      for (const effect of effects)
        if ('pinned' in effect || 'copy' in effect)
          await writeCopy(effect, { client: ctx.client, workload: managed.workload, key, now });
    } catch (error) {
      const isLasting = error instanceof ExplainedError && !isTransient(error) && !hasStatus(error, 404, 409);
      if (!isLasting) throw error;
      reports.cannotPin(managed.workload, describeNotPinned('its sources', error));
      return messageOf(error).includes('exceeded quota') ? 'quota' : 'other';
    }
  }

  async #writeWorkload({ managed, ctx, before }: Context, result: Step): Promise<Performed> {
    const { state, effects } = result;
    const { delivery } = state;
    const effect = effects.find((each) => each.type === 'restart' || each.type === 'run-job');
    if (!effect || !delivery) return result;
    try {
      if (effect.type === 'run-job') return await launchJob(ctx.client, managed.workload, delivery).then(() => result);
      const annotations = annotationsFor(state);
      const tryFirst = before?.blocked?.reason === 'WriteAltered';
      const record = await restart(ctx.client, managed, effect.fingerprint, annotations, tryFirst);
      // The write wakes us, unless the server dropped all of it.
      return { ...result, requeueAfterMs: record === annotations[RECORD] ? Infinity : 0, written: { record } };
    } catch (error) {
      if (isRefusal(error) || error instanceof AlteredWriteError)
        this.#shared.reports.failed(managed.workload, delivery.action);
      throw error;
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

  async #record({ managed, ctx, before, warnings }: Context, result: Performed): Promise<Requeue> {
    const { reports, cap } = this.#shared;
    const { workload } = managed;
    const { state, requeueAfterMs, written, begun, noticed } = result;
    if (written) this.#states.remember(workload, result, written.record ?? workload.ownRecord);
    const refusal = written ? undefined : await this.#states.save(ctx.client, managed, result);
    this.#followers.conclude(workload, result);
    if (begun && state.delivery) reports.begun(workload, begun, state.delivery.action);
    reports.moved(workload, before, state, warnings);
    const isStored = state.blocked !== undefined || storedPartOf(state).pending?.wait !== undefined;
    if (!refusal) return { requeueAfterMs, unstored: noticed !== undefined && !isStored };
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
    if (!isMarked) await annotateWorkload(ctx.client, workload, { [CONTESTED_BY]: operatorNamespace });
  }

  /** Opting out removes the record, so that opting in again restarts nothing. Pods may still read the copies, which stay. */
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
    if (hasOptedOut && !runtime.settings.dryRun)
      await annotateWorkload(ctx.client, workload, { [RECORD]: null, [STATE]: null, [CONTESTED_BY]: null });
  }
}
