import { checkNotEmptied, renderedFrom } from '../../bundles/emptiness.ts';
import type { Plan } from '../../bundles/plan.ts';
import type { Target } from '../../bundles/target.ts';
import { addFinalizer } from '../../engine/finalizers.ts';
import type { LoopContext, Reconciler, Requeue } from '../../engine/loop.ts';
import { SECOND } from '../../kube/clock.ts';
import { listSome } from '../../kube/wording.ts';
import { onCluster } from './attempt.ts';
import { ClusterLimiter } from './cluster-limiter.ts';
import { checkCopiesNotEmptied } from './copies.ts';
import { deliver, judge, planFor, soakOf, waiting } from './delivery.ts';
import { ensureInstallation } from './ensure-installation.ts';
import type { Fleet } from './fleet.ts';
import { type Hold, holdOn } from './holds.ts';
import { type InstallationResult, InstallationStatus } from './installation-status.ts';
import { neighboursOf } from './neighbours.ts';
import {
  FINALIZER,
  installationName,
  installations,
  installationWatch,
  isWanted,
  registrationSpecs,
  sameRevision,
  variablesOf,
} from './pairs.ts';
import type { Release, Rendering } from './release.ts';
import { awaitRemoval, uninstall } from './removal.ts';
import {
  type Cluster,
  fleetClusters,
  fleetRegistrations,
  type Installation,
  type Registration,
  type RegistrationSpec,
} from './schema.ts';
import { healthOn } from './target-health.ts';
import { uncorrected, withoutMissingHooks } from './uncorrected.ts';

const SHORTEST_POLL = SECOND / 4;
const LONGEST_POLL = 30 * SECOND;
/** A wait for a turn is written down only if it lasts this much longer than the quiet period. */
const TIME_TO_GET_TURN = 2 * SECOND;

/** How long, beyond the quiet period, a knockon on the target is given to begin the restarts that a change causes. */
const TIME_TO_NOTICE = 3 * SECOND;

const AWAITING_TURN: Hold = { reason: 'AwaitingTurn', message: 'a change waits for its turn in the rollout' };

/** The last time that an installation's objects were all found or made right. Times are `clock.elapsed()`. */
interface Check {
  /** A new connection may lead to another cluster, or follow an outage. */
  target: Target;
  at: number;
  settledAt: number;
  /** What the next change will correct. */
  uncorrected: string | undefined;
}

/** One reconcile of an installation that is wanted, and whose registration can be rendered. */
interface Pass {
  ctx: LoopContext;
  status: InstallationStatus;
  registration: Registration;
  spec: RegistrationSpec;
  release: Release;
  cluster: Cluster;
}

/** Applies, repairs, checks and removes one registration's objects on one cluster. */
export class InstallationReconciler implements Reconciler<Installation> {
  readonly watch = installationWatch;
  /** The lanes set the limit. */
  readonly workers = Infinity;
  readonly #fleet: Fleet;
  readonly #limiter: ClusterLimiter;
  readonly #checks = new Map<string, Check>();
  /** When each installation that is being polled was last at rest or given something new. */
  readonly #busySince = new Map<string, { generation: number | undefined; at: number }>();

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
    this.#limiter = new ClusterLimiter(fleet.clock);
  }

  reconcile({ metadata, spec }: Installation, ctx: LoopContext): Promise<Requeue> {
    return this.#limiter.run(spec.clusterRef.name, async () => {
      // It may have changed while it waited in its lane.
      const installation = this.#fleet.cache.get(installationWatch, metadata);
      if (!installation || this.#fleet.stopping.aborted) return undefined;
      const status = new InstallationStatus(this.#fleet, ctx, installation);
      const result = await (installation.metadata.deletionTimestamp
        ? uninstall(this.#fleet, ctx, status)
        : this.#keep(ctx, status));
      if (!result || 'requeueAfterMs' in result) return result;
      await status.write(result).catch((error: unknown) => {
        // What the check found has not been recorded.
        this.#checks.delete(metadata.name);
        throw error;
      });
      return { requeueAfterMs: this.#nextPassIn(installation, result) };
    });
  }

  forget(name: string): void {
    this.#checks.delete(name);
    this.#busySince.delete(name);
  }

  async #keep(ctx: LoopContext, status: InstallationStatus): Promise<InstallationResult | Requeue> {
    const { releases, clock, settings } = this.#fleet;
    const parents = parentsIfWanted(ctx, status.installation);
    if (!parents) return awaitRemoval(this.#fleet, ctx, status);
    const { registration, cluster } = parents;
    status.installation = await addFinalizer(ctx.client, installations, status.installation, FINALIZER);

    const loaded = await releases.load(ctx.view, registration);
    if (!loaded.release) return this.#wait(ctx, status, cluster, loaded.problem);
    const { spec, release, changedAt } = loaded;
    const pass = { ctx, status, registration, spec, release, cluster };
    const hold = holdOn(ctx.view, spec);
    const given = status.installation.spec.revision;
    const wanted = release.revisionFor(variablesOf(cluster));
    if (sameRevision(given, wanted))
      return onCluster(this.#fleet, ctx, cluster, (target) => this.#install(pass, target, hold));

    if (given && given.key !== wanted.key && (await this.#hasAlready(pass))) {
      const member = { cluster: cluster.metadata.name, installation: status.installation, wanted };
      await ensureInstallation(ctx.client, registration.metadata.name, member, wanted);
      return undefined;
    }
    // Without waves every cluster is about to get its turn, and a write here would only be in the way.
    if (!hold && spec.rollout?.maxUnavailable === undefined) return undefined;
    const patience = changedAt + settings.quietPeriod + TIME_TO_GET_TURN - clock.now();
    if (patience > 0) return { requeueAfterMs: patience };
    return this.#wait(ctx, status, cluster, hold ?? AWAITING_TURN);
  }

  async #install(pass: Pass, target: Target, hold: Hold | undefined): Promise<InstallationResult> {
    const { clock, settings, events } = this.#fleet;
    const { status, spec, release, cluster, registration } = pass;
    const { name } = status.installation.metadata;
    const revision = release.revisionFor(variablesOf(cluster));
    let check = this.#checks.get(name);
    const isTaken = sameRevision(status.progress.taken, revision);
    if (!isTaken || check?.target !== target || clock.elapsed() - check.at >= settings.resyncPeriod) {
      this.#checks.delete(name);
      const { rendering, plan, uncorrected } = await this.#plan(pass, target);
      if (!spec.allowEmpty) checkNotEmptied(plan, rendering.inputs, status.progress.renderedFrom);
      if (!spec.allowEmpty && !isTaken) checkCopiesNotEmptied(plan, rendering.copies);
      if (hold && plan.changes.length > 0) return waiting(hold);

      const subject = { resource: fleetRegistrations.resource, metadata: registration.metadata };
      if (uncorrected && status.progress.asWritten === undefined)
        events.warning(subject, 'CorrectionPending', `On cluster ${cluster.metadata.name}, ${uncorrected}`);
      if (!isTaken && rendering.hooks.length > 0)
        events.warning(subject, 'HooksLeftOut', `These Helm hooks are not installed: ${listSome(rendering.hooks)}`);
      status.progress.asWritten = !uncorrected;
      status.progress.renderedFrom = renderedFrom(rendering.inputs);
      await deliver(this.#fleet, target, status, plan, revision);
      const at = clock.elapsed();
      // With no earlier check, knockon may have died just after a change.
      const mayHaveChanged = plan.changes.length > 0 || (isTaken && !check);
      const settledAt = mayHaveChanged ? at + settings.quietPeriod + TIME_TO_NOTICE : (check?.settledAt ?? at);
      this.#checks.set(name, (check = { target, at, settledAt, uncorrected }));
    }
    const health = await healthOn(target, status.progress.inventory);
    const timing = { settled: clock.elapsed() >= check.settledAt, soak: soakOf(spec), now: clock.now() };
    const result = judge(status, health, timing);
    return check.uncorrected ? { ...result, message: `${result.message}; ${check.uncorrected}` } : result;
  }

  /** What it takes to give the cluster the present content. */
  async #plan(
    { ctx, status, release, cluster }: Pass,
    target: Target,
  ): Promise<{ rendering: Rendering; plan: Plan; uncorrected?: string }> {
    const variables = variablesOf(cluster);
    const neighbours = neighboursOf(this.#fleet, ctx.view, status.installation, cluster);
    const { taken, asWritten } = status.progress;
    const wanted = release.revisionFor(variables);
    const isTaken = sameRevision(taken, wanted);
    // Under a lost key, only the cluster can tell whether the content is still the one that was taken.
    const earlier =
      taken && !asWritten && (isTaken || taken.key !== wanted.key) && (await uncorrected(release, variables));
    if (earlier) {
      const plan = withoutMissingHooks(await planFor(target, status, earlier.rendering, neighbours));
      if (isTaken || plan.changes.length === 0)
        return { rendering: earlier.rendering, plan, uncorrected: earlier.message };
    }
    const rendering = await release.renderFor(variables);
    return { rendering, plan: await planFor(target, status, rendering, neighbours) };
  }

  /** The old content is not kept, so it cannot be repaired meanwhile. Its health can still be checked. */
  #wait(ctx: LoopContext, status: InstallationStatus, cluster: Cluster, hold: Hold): Promise<InstallationResult> {
    return onCluster(this.#fleet, ctx, cluster, async (target) =>
      waiting(hold, status.progress.taken && (await healthOn(target, status.progress.inventory))),
    );
  }

  /** Hashes made under a lost key say nothing, so the cluster is asked. If it has the content, no turn is needed. */
  async #hasAlready(pass: Pass): Promise<boolean> {
    const same = await onCluster(this.#fleet, pass.ctx, pass.cluster, async (target) => {
      const { plan } = await this.#plan(pass, target);
      return plan.changes.length === 0;
    });
    return same === true;
  }

  /** Nothing watches the other cluster, so it is polled: often at first, and less so as time goes by. */
  #nextPassIn({ metadata: { name, generation } }: Installation, { phase, reason, soak }: InstallationResult): number {
    const { clock, settings } = this.#fleet;
    const now = clock.elapsed();
    const untilResync = settings.resyncPeriod - (now - (this.#checks.get(name)?.at ?? now));
    if (phase === 'Current' || phase === 'Waiting' || reason === 'InvalidBundle' || reason === 'EmptyBundle') {
      this.#busySince.delete(name);
      return untilResync > 0 ? untilResync : settings.resyncPeriod;
    }
    let since = this.#busySince.get(name);
    if (!since || since.generation !== generation) this.#busySince.set(name, (since = { generation, at: now }));
    const poll = Math.min((now - since.at) / 4, (soak?.until ?? Infinity) - clock.now());
    return Math.min(LONGEST_POLL, settings.resyncPeriod, Math.max(SHORTEST_POLL, poll));
  }
}

function parentsIfWanted(
  { view }: LoopContext,
  { metadata, spec: { registrationRef, clusterRef } }: Installation,
): { registration: Registration; cluster: Cluster } | undefined {
  const registration = view.get(registrationSpecs, registrationRef);
  const cluster = view.get(fleetClusters.watch, clusterRef);
  const isNamedRight = metadata.name === installationName(registrationRef.name, clusterRef.name);
  return isNamedRight && registration && cluster && isWanted(registration, cluster)
    ? { registration, cluster }
    : undefined;
}
