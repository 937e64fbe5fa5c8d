// The loop that the controllers of knockon's own kinds share. It owns the finalizer, fetching the declared sources, the
// pause, the quiet period, the status and the metrics. A controller supplies its references and its delivery.
import { pauseHolding } from '../delivery/pause.ts';
import { nudgePods } from '../delivery/pod-nudge.ts';
import { listPods, livePods, type OwnedPod, type PodOwner } from '../delivery/pods.ts';
import { QuietWaits } from '../delivery/quiet.ts';
import { DeclaredAccess } from '../engine/access.ts';
import type { StatusUpdate } from '../engine/conditions.ts';
import { Context } from '../engine/context.ts';
import type { CustomKind, CustomObject } from '../engine/custom-kind.ts';
import { asNotReady, fromResult, type KindSteps, type Reconciled, reconcileKind } from '../engine/kind-loop.ts';
import type { Loop, LoopContext } from '../engine/loop.ts';
import { Stalled, Waiting } from '../engine/not-ready.ts';
import { allow } from '../engine/rbac.ts';
import type { Result } from '../engine/types.ts';
import { keyOf, type KubeObject } from '../kube/objects.ts';
import { replicaSets } from '../kube/resources.ts';
import { OPERATOR_NAME } from '../names.ts';
import { type Consumed, readConsumption } from '../sources/consumption.ts';
import type { DigestKey } from '../sources/key.ts';
import type { Reference } from '../sources/reference.ts';
import { type ContentOf, fetchReferenced } from '../sources/sources.ts';
import type { DependentKind, Runtime } from './controller.ts';
import type { OwnStatus } from './own-status.ts';

export type { Reconciled };

/** What `listPods` needs for a Deployment, beside the right to list pods. */
export const LIST_REPLICA_SETS = allow('watched', ['list'], replicaSets);

export interface DependentLoop<Spec, Status>
  extends
    Omit<KindSteps<Status, DependentContext<Spec, Status>>, 'kind' | 'notReady'>,
    Partial<Pick<KindSteps<Status, DependentContext<Spec, Status>>, 'notReady'>> {
  kind: CustomKind<Spec, Status>;
  status: OwnStatus<CustomObject<Status>>;
  /** The declaration that the read-only commands use too. */
  dependent?: Pick<DependentKind<CustomObject<Status>>, 'references'>;
  /** For a controller that reads and writes through the public API. */
  access?: DeclaredAccess;
  workers?: number;
  /** The object is gone: drop whatever is kept in memory for it. */
  forget?(key: string): void;
}

export function addDependentLoop<Spec, Status>(
  runtime: Runtime,
  loop: DependentLoop<Spec, Status>,
): Loop<CustomObject<Status>> {
  const { kind, workers, access = new DeclaredAccess(kind, kind.plural, {}) } = loop;
  const parts = { runtime, loop, access, quiet: new QuietWaits(runtime.settings.quietPeriod) };
  const steps: KindSteps<Status, DependentContext<Spec, Status>> = {
    notReady: (ctx, notReady) => ctx.conclude({ notReady }),
    ...loop,
  };
  return runtime.addLoop({
    watch: kind.watch,
    workers,
    reconcile: (object, ctx) => reconcileKind(steps, new DependentContext(parts, ctx, object)),
    forget(key) {
      parts.quiet.forget(key);
      loop.forget?.(key);
    },
  });
}

interface Parts<Spec, Status> {
  runtime: Runtime;
  loop: DependentLoop<Spec, Status>;
  access: DeclaredAccess;
  quiet: QuietWaits;
}

/** The same without the engine's private parts: the public `ReconcileContext`, and what knockon adds to it. */
export type PublicDependentContext<Spec, Status> = Omit<
  DependentContext<Spec, Status>,
  'runtime' | 'view' | 'client' | 'subject' | 'writeStatus'
>;

export class DependentContext<Spec, Status> extends Context<Status> {
  readonly runtime: Runtime;
  /** Status fields that are to be written even if the reconcile then fails. */
  readonly learned: Partial<Status> = {};
  readonly #parts: Parts<Spec, Status>;

  constructor(parts: Parts<Spec, Status>, ctx: LoopContext, object: CustomObject<Status>) {
    super({ manager: parts.runtime.manager, kind: parts.loop.kind, access: parts.access }, ctx, object);
    this.runtime = parts.runtime;
    this.#parts = parts;
  }

  /** Makes the digests in a record. */
  get digestKey(): DigestKey {
    return this.runtime.sources.key;
  }

  now(): number {
    return this.runtime.clock.now();
  }

  /** Throws `Stalled` if the spec is invalid. */
  spec(reason = 'InvalidSpec'): Spec {
    const { spec, problem } = this.#parts.loop.kind.parseSpec(this.object);
    if (problem !== undefined) throw new Stalled(reason, problem);
    return spec;
  }

  /** Fetches every source that the object's declared references name, and subscribes to each. */
  fetchSources(): Promise<ContentOf> {
    const references = this.#parts.loop.dependent?.references(this.object, this.view) ?? [];
    return fetchReferenced(this.runtime.sources, this.view, references);
  }

  /** What is consumed through these references, for comparing with a record. */
  consume(references: readonly Reference[]): Promise<Consumed[]> {
    return readConsumption(this.runtime.sources, this.view, references, this.object.metadata.namespace);
  }

  /** Set while the emergency stop is on. `owed` says what it holds. The namespace defaults to the object's. */
  paused({ owed, namespace = this.object.metadata.namespace }: { owed?: string; namespace?: string } = {}):
    Waiting | undefined {
    const pause = pauseHolding(this.view, namespace);
    return pause === undefined ? undefined : new Waiting('Paused', owed ? `${owed}, but ${pause}` : pause);
  }

  checkNotPaused(options?: { owed?: string; namespace?: string }): void {
    const paused = this.paused(options);
    if (paused) throw paused;
  }

  /** How much longer this version of what is owed must stay the same before it is delivered. */
  quietPeriodLeft(version: string, changedAt?: number): number {
    return this.#parts.quiet.left(keyOf(this.object.metadata), version, this.runtime.clock.now(), changedAt);
  }

  /** Throws during a pause, in a dry run, and until this version of what is owed has outlasted the quiet period. */
  checkMayRestart(cause: string, version: string): void {
    const { runtime, object } = this;
    const { kind } = this.#parts.loop.kind;
    const owed = `A restart is due for ${cause}`;
    this.checkNotPaused({ owed });
    if (runtime.settings.dryRun) {
      runtime.deliveries.count(kind, 'restart', 'dry-run');
      runtime.guardWrite(`restart ${kind} ${keyOf(object.metadata)} for ${cause}`);
    }
    const requeueAfterMs = this.quietPeriodLeft(version);
    if (requeueAfterMs > 0) throw new Waiting('Reconciling', `${owed}, once nothing more changes`, { requeueAfterMs });
  }

  endQuietPeriod(): void {
    this.#parts.quiet.forget(keyOf(this.object.metadata));
  }

  /** Counts a delivery that has begun, and records its Event. With `seenAt`, it has also ended. */
  delivered(action: string, reason: string, message: string, seenAt?: number): void {
    if (seenAt !== undefined)
      this.runtime.deliveries.observeLatency(this.#parts.loop.kind.kind, action, this.now() - seenAt);
    this.runtime.deliveries.count(this.#parts.loop.kind.kind, action, 'success');
    this.event('Normal', reason, message);
  }

  listPods(owner: PodOwner): Promise<OwnedPod[]> {
    return listPods(livePods(this.client), owner);
  }

  /** Makes kubelets refresh these pods' files. Call it again after the time that it gives, until it gives none. */
  nudgePods(pods: readonly KubeObject[], id: string): Promise<number | undefined> {
    return nudgePods(this.client, this.runtime.clock, pods, id);
  }

  /** For a step whose failure must not stop the next. It throws on what an early retry may fix. */
  asNotReady(error: unknown): Stalled | Waiting {
    return asNotReady(error, OPERATOR_NAME);
  }

  conclude(result: Result<Status>): Reconciled<Status> {
    return fromResult(this.object, result);
  }

  /** Writes the result's status at once, for a caller that has more to do when it is stored. */
  async publish(result: Result<Status>): Promise<Reconciled<Status>> {
    const { status, ...rest } = this.conclude(result);
    if (status) await this.writeStatus(status);
    return rest;
  }

  override async writeStatus(update: StatusUpdate<Partial<Status>>): Promise<void> {
    const typed = update as StatusUpdate<NonNullable<CustomObject<Status>['status']>>;
    this.object = await this.#parts.loop.status.publish(this.runtime, this.client, this.object, typed);
  }
}
