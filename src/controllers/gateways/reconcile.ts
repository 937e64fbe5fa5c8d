import { Gauge } from 'prom-client';
import { pauseHolding, pausesIn } from '../../delivery/pause.ts';
import { findCondition, newCondition, readiness, statusFieldsOf, writeStatus } from '../../engine/conditions.ts';
import type { Subject } from '../../engine/events.ts';
import { KeyedMutex } from '../../engine/keyed-mutex.ts';
import type { LoopContext, Reconciler, Requeue } from '../../engine/loop.ts';
import { Stalled, Waiting } from '../../engine/not-ready.ts';
import type { View } from '../../engine/view.ts';
import { DryRunStop } from '../../engine/write-guard.ts';
import { SECOND } from '../../kube/clock.ts';
import type { Runtime } from '../controller.ts';
import { ownersOfServed } from './adopt.ts';
import { connect, type Connection } from './connect.ts';
import { readCredentials } from './credentials.ts';
import { endpointsOf } from './endpoints.ts';
import { readOwners, type Owners } from './owners.ts';
import {
  inheritedPlaintextWarning,
  inheritsPlaintext,
  isPlaintextAllowed,
  refusePlaintext,
  sendsInClear,
} from './plaintext.ts';
import { type LoadedPlan, PlanLoader } from './plan-loader.ts';
import type { ServedHost } from './proxy.ts';
import { Pushing } from './pushing.ts';
import { type CertificateTarget, certificateTargets, type TargetSpec } from './schema.ts';
import { summarise, type Summary, targetStatus } from './status.ts';
import { Warnings } from './warnings.ts';

const { resource } = certificateTargets;

/** The status grows with its owners, and so does the time between writes, or they would slow a run of renewals. */
const STATUS_INTERVAL_PER_OWNER = SECOND / 500;

/** What is kept in memory for one target. */
interface Memory {
  subject: Subject;
  planLoader: PlanLoader;
  pushing: Pushing;
  warnings: Warnings;
  /** When the status was last written. */
  publishedAt: number;
  /** What the proxies served, for as long as the status has no owners. */
  served?: ServedHost[] | undefined;
  /** What was learned of each HAProxy's buffer under this generation of the spec. */
  learned: { generation?: number | undefined; limits: Connection['limits'] };
}

/** A reconcile decides what the proxies should hold and hands that to their keepers, which wake it with their reports. */
export class TargetReconciler implements Reconciler<CertificateTarget> {
  readonly watch = certificateTargets.watch;
  readonly #runtime: Runtime;
  readonly #wake: (name: string) => void;
  readonly #memories = new Map<string, Memory>();
  readonly #turns = new KeyedMutex();
  readonly #expiry: Gauge<'target'>;

  constructor(runtime: Runtime, wake: (name: string) => void) {
    this.#runtime = runtime;
    this.#wake = wake;
    this.#expiry = new Gauge({
      name: 'knockon_certificate_expiry_timestamp_seconds',
      help: "When the first of a target's certificates and CAs expires.",
      labelNames: ['target'],
      registers: [runtime.registry],
    });
  }

  async reconcile(given: CertificateTarget, ctx: LoopContext): Promise<Requeue> {
    const { sources, clock } = this.#runtime;
    const { view } = ctx;
    let target = given;
    const memory = this.#memoryOf(target);
    const { spec, problem } = certificateTargets.parseSpec(target);
    if (!spec) {
      memory.pushing.stop();
      const status = { conditions: readiness('stalled', 'InvalidSpec', problem) };
      await this.#publish(target, undefined, ctx, { status, problems: [], soonestExpiry: undefined });
      return undefined;
    }

    // Until the owners are known, the plan is only for the status, and the proxies are only asked what they serve.
    const owners = this.#ownersOf(target, spec, view);
    const state = { metadata: target.metadata, spec, owners: owners ?? new Map() };
    const plan = await memory.planLoader.plan(state, sources, view, clock.now(), (namespace) =>
      pauseHolding(view, namespace),
    );
    const { failures } = plan;
    if (owners) target = await this.#storeOwners(target, plan, ctx);
    const obstacle =
      (await this.#order(target, spec, owners && plan, view)) ??
      (failures.length > 0
        ? new Waiting('SecretUnreadable', 'knockon cannot read a Secret from the API server; its log says why')
        : undefined);

    const reports = memory.pushing.reports();
    const untilDue = memory.publishedAt + plan.storedOwners.length * STATUS_INTERVAL_PER_OWNER - clock.elapsed();
    if (reports && untilDue <= 0)
      await this.#publish(target, spec, ctx, summarise(memory.subject, plan, reports, obstacle));
    if (failures.length > 0) throw failures[0];
    return { requeueAfterMs: Math.min(plan.changesAt - clock.now(), untilDue > 0 ? untilDue : Infinity) };
  }

  forget(name: string): void {
    this.#memories.get(name)?.pushing.stop();
    this.#memories.delete(name);
    this.#expiry.remove({ target: name });
  }

  #ownersOf(target: CertificateTarget, spec: TargetSpec, view: View): Owners | undefined {
    const memory = this.#memoryOf(target);
    const stored = target.status?.owners;
    memory.served = stored ? undefined : (memory.served ?? memory.pushing.served());
    return stored ? readOwners(stored) : memory.served && ownersOfServed(memory.served, spec, view);
  }

  /** This comes before the push, so that no host is served whose owner a crash could make us forget. */
  async #storeOwners(target: CertificateTarget, plan: LoadedPlan, { client }: LoopContext): Promise<CertificateTarget> {
    const { status } = target;
    const update = {
      ...statusFieldsOf(target),
      owners: plan.storedOwners,
      plaintextInherited: inheritsPlaintext(status),
      conditions: [],
      keptConditions: status?.conditions,
      observedGeneration: status?.observedGeneration ?? -1,
    };
    try {
      return await writeStatus(client, resource, target, update, this.#runtime.clock.now());
    } catch (error) {
      // A dry run goes on, to log what it would push.
      if (error instanceof DryRunStop) return target;
      throw error;
    }
  }

  /** Gives each endpoint's keeper its order, or says why there is none to give. */
  async #order(
    target: CertificateTarget,
    spec: TargetSpec,
    plan: LoadedPlan | undefined,
    view: View,
  ): Promise<Stalled | Waiting | undefined> {
    const { sources, clock } = this.#runtime;
    const { planLoader, pushing, learned } = this.#memoryOf(target);
    const desired = plan?.desired;
    if (desired) planLoader.ordered(desired);
    const plaintextAllowed = isPlaintextAllowed(spec, inheritsPlaintext(target.status));
    const credentials = refusePlaintext(spec, plaintextAllowed) ?? (await readCredentials(spec, sources, view));
    const { addresses, problem } = endpointsOf(spec, view);
    if (credentials instanceof Stalled || !addresses) pushing.stop();
    if (credentials instanceof Stalled) return credentials;
    if (!addresses) return new Waiting('NoEndpoints', problem);

    const { name, generation } = target.metadata;
    const signature = JSON.stringify([generation, credentials.digests, pausesIn(view), plan?.fingerprint]);
    const stillHolds = learned.generation === generation ? [...learned.limits] : [];
    learned.generation = generation;
    learned.limits = new Map(stillHolds.filter(([address]) => addresses.includes(address)));
    const connection = {
      target: name,
      spec,
      credentials,
      plaintextAllowed,
      clock,
      turns: this.#turns,
      limits: learned.limits,
    };
    pushing.keep(
      new Map(addresses.map((address) => [address, { signature, desired, proxy: connect(address, connection) }])),
    );
    return undefined;
  }

  async #publish(
    target: CertificateTarget,
    spec: TargetSpec | undefined,
    { client }: LoopContext,
    summary: Summary,
  ): Promise<void> {
    const { problems, soonestExpiry, status } = summary;
    const { name } = target.metadata;
    this.#memoryOf(target).warnings.tell(target, problems);
    if (soonestExpiry === undefined) this.#expiry.remove({ target: name });
    else this.#expiry.set({ target: name }, soonestExpiry / SECOND);

    // The leave to use plain text lasts until TLS has been seen to work, so that a first try at it can be taken back.
    const isSyncedSafely =
      spec && !sendsInClear(spec, true) && status.endpoints?.some(({ state }) => state === 'Synced');
    const plaintextInherited = inheritsPlaintext(target.status) && !isSyncedSafely;
    const warning = spec && inheritedPlaintextWarning(spec, plaintextInherited);
    const conditions = [
      ...status.conditions,
      ...(warning ? [newCondition('Encrypted', false, 'PlaintextInherited', warning)] : []),
    ];
    const owners = target.status?.owners;
    const stored = await targetStatus.publish(this.#runtime, client, target, {
      ...status,
      owners,
      plaintextInherited,
      conditions,
    });
    if (stored !== target) this.#memoryOf(target).publishedAt = this.#runtime.clock.elapsed();
    if (warning && !findCondition(target, 'Encrypted'))
      this.#runtime.events.warning(this.#memoryOf(target).subject, 'PlaintextInherited', warning);
  }

  #memoryOf({ metadata: { name, uid } }: CertificateTarget): Memory {
    const known = this.#memories.get(name);
    if (known?.subject.metadata.uid === uid) return known;
    known?.pushing.stop();
    const subject = { resource, metadata: { name, uid } };
    const memory: Memory = {
      subject,
      planLoader: new PlanLoader(this.#runtime.settings.quietPeriod),
      pushing: new Pushing(this.#runtime, subject, () => this.#wake(name)),
      warnings: new Warnings(this.#runtime.events),
      publishedAt: -Infinity,
      learned: { limits: new Map() },
    };
    this.#memories.set(name, memory);
    return memory;
  }
}
