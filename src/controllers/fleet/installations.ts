import { BundleError } from '../../bundles/errors.ts';
import { RenderError } from '../../bundles/render.ts';
import type { Target } from '../../bundles/target.ts';
import { addFinalizer } from '../../engine/finalizers.ts';
import type { LoopContext, Reconciler, Requeue } from '../../engine/loop.ts';
import { SECOND } from '../../kube/clock.ts';
import { onCluster } from './attempt.ts';
import { ClusterLimiter } from './cluster-limiter.ts';
import { judge, soakOf, waiting } from './delivery.ts';
import { cycleHold, dependencyHold } from './depends-on.ts';
import { ensureInstallation } from './ensure-installation.ts';
import type { Fleet } from './fleet.ts';
import { holdOn } from './holds.ts';
import { type InstallationResult, InstallationStatus } from './installation-status.ts';
import { Installer, type Pass, type Present } from './installer.ts';
import {
  FINALIZER,
  type Hold,
  installationName,
  installations,
  installationWatch,
  isWanted,
  registrationSpecs,
  revisionOf,
  sameRevision,
} from './pairs.ts';
import { awaitRemoval, uninstall } from './removal.ts';
import { isRollbackRequested, ROLLBACK } from './requests.ts';
import { type Cluster, fleetClusters, type Installation, type Registration } from './schema.ts';
import { healthOn, type TargetHealth } from './target-health.ts';
import { maxUnavailableOf } from './waves.ts';

const SHORTEST_POLL = SECOND / 4;
const LONGEST_POLL = 30 * SECOND;
/** A wait for a turn is written down only if it lasts this much longer than the quiet period. */
const TIME_TO_GET_TURN = 2 * SECOND;

/** How long, beyond the quiet period, a knockon on the target is given to begin the restarts that a change causes. */
const TIME_TO_NOTICE = 3 * SECOND;

const AWAITING_TURN: Hold = { reason: 'AwaitingTurn', message: 'a change waits for its turn in the rollout' };

const HELD_BACK: Hold = { reason: 'AwaitingTurn', message: `${ROLLBACK} holds the present content back` };

/** The last time that an installation's objects were all found or made right. Times are `clock.elapsed()`. */
interface Check {
  /** A new connection may lead to another cluster, or follow an outage. */
  target: Target;
  at: number;
  settledAt: number;
  /** What the next change will correct. */
  uncorrected?: string | undefined;
  /** Only the content that it had was looked at, while newer content waited. */
  isMeanwhile?: boolean;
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
  /** The health that has just made an installation Current. The write that says so wakes it, and is no reason to ask again. */
  readonly #justHealthy = new Map<string, TargetHealth>();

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
      const justHealthy = this.#justHealthy.get(metadata.name);
      this.#justHealthy.delete(metadata.name);
      const result = await (installation.metadata.deletionTimestamp
        ? uninstall(this.#fleet, ctx, status)
        : this.#keep(ctx, status, justHealthy));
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
    this.#justHealthy.delete(name);
    this.#fleet.store.forget(name);
  }

  async #keep(
    ctx: LoopContext,
    status: InstallationStatus,
    justHealthy: TargetHealth | undefined,
  ): Promise<InstallationResult | Requeue> {
    const { releases, clock, settings } = this.#fleet;
    const parents = parentsIfWanted(ctx, status.installation);
    if (!parents) return awaitRemoval(this.#fleet, ctx, status);
    const { registration, cluster } = parents;
    status.installation = await addFinalizer(ctx.client, installations, status.installation, FINALIZER);

    const pass = { fleet: this.#fleet, ctx, status, registration, cluster };
    const loaded = await releases.load(ctx.view, registration);
    const hold = holdOn(ctx.view, loaded.spec);
    // A repair must not send a Secret that may no longer leave.
    if (!loaded.release) return this.#wait(pass, loaded.problem, !hold && loaded.problem.reason !== 'NotExported');
    const { spec, release, changedAt } = loaded;
    const given = status.installation.spec.revision;
    const wanted = revisionOf(release, cluster);
    const isTaken = sameRevision(status.progress.taken, wanted);
    const blocker = isTaken ? undefined : this.#blockerOf(pass, loaded);
    if (blocker) return this.#wait(pass, hold ?? blocker, !hold);
    if (sameRevision(given, wanted))
      return onCluster(this.#fleet, ctx, cluster, (target) => this.#install(pass, target, loaded, hold, justHealthy));

    if (given && given.key !== wanted.key && (await this.#hasAlready(pass, loaded))) {
      const member = { cluster: cluster.metadata.name, installation: status.installation, wanted };
      await ensureInstallation(ctx.client, registration.metadata.name, member, wanted);
      return undefined;
    }
    // Without waves every cluster is about to get its turn, and a write here would only be in the way.
    if (!hold && maxUnavailableOf(spec) === undefined) return undefined;
    const patience = changedAt + settings.quietPeriod + TIME_TO_GET_TURN - clock.now();
    if (patience > 0) return { requeueAfterMs: patience };
    return this.#wait(pass, hold ?? AWAITING_TURN, !hold);
  }

  /** Why the cluster may not take the present content, even on its turn. */
  #blockerOf({ ctx: { view }, registration, cluster }: Pass, { release }: Present): Hold | undefined {
    if (isRollbackRequested(registration, release.revision)) return HELD_BACK;
    return cycleHold(view, registration) ?? dependencyHold(view, registration, cluster);
  }

  async #install(
    pass: Pass,
    target: Target,
    present: Present,
    hold: Hold | undefined,
    justHealthy?: TargetHealth,
  ): Promise<InstallationResult> {
    const { clock, settings } = this.#fleet;
    const { status, registration, cluster } = pass;
    const { name } = status.installation.metadata;
    const installer = new Installer(pass, target);
    const revision = revisionOf(present.release, cluster);
    const isTaken = sameRevision(status.progress.taken, revision);
    let check = this.#checks.get(name);
    let health = justHealthy;
    if (!isTaken || !check || check.isMeanwhile || this.#isDue(name, target)) {
      const proposal = await installer.propose(present).catch(async (error: unknown) => {
        // New content that cannot go on, or a registry that is down, is no reason to neglect what runs.
        if (!isTaken && !hold && (error instanceof BundleError || error instanceof RenderError))
          await this.#repairMeanwhile(pass, target);
        throw error;
      });
      const { plan, uncorrected } = proposal;
      this.#checks.delete(name);
      if (hold && plan.changes.length > 0) return waiting(hold);
      await installer.carryOut(proposal, present);
      const at = clock.elapsed();
      // With no earlier check, knockon may have died just after a change.
      const mayHaveChanged = plan.changes.length > 0 || (isTaken && !check);
      const settledAt = mayHaveChanged ? at + settings.quietPeriod + TIME_TO_NOTICE : (check?.settledAt ?? at);
      this.#checks.set(name, (check = { target, at, settledAt, uncorrected }));
      health = undefined;
    }
    const { inventory, appliedAt, mayRollBack, rolledBack } = status.progress;
    health ??= await healthOn(target, inventory, appliedAt);
    const timing = {
      settled: clock.elapsed() >= check.settledAt,
      soak: soakOf(present.spec, mayRollBack),
      now: clock.now(),
    };
    const result = judge(status, health, timing);

    const hasFailed = result.reason === 'Unhealthy' && mayRollBack && present.spec.rollout?.onFailure === 'rollback';
    const because = hasFailed
      ? result.message
      : isRollbackRequested(registration, revision) && `${ROLLBACK} asked for it`;
    if (because && !rolledBack && !hold && (await installer.rollBack(because))) {
      this.#checks.delete(name);
      return this.#install(pass, target, present, hold);
    }
    if (result.phase === 'Current' && status.installation.status?.phase !== 'Current')
      this.#justHealthy.set(name, health);
    return check.uncorrected ? { ...result, message: `${result.message}; ${check.uncorrected}` } : result;
  }

  #wait(pass: Pass, hold: Hold, mayRepair: boolean): Promise<InstallationResult> {
    const { ctx, status, cluster } = pass;
    return onCluster(this.#fleet, ctx, cluster, async (target) => {
      if (mayRepair) await this.#repairMeanwhile(pass, target);
      const { taken, inventory, appliedAt } = status.progress;
      return waiting(hold, taken && (await healthOn(target, inventory, appliedAt)));
    });
  }

  async #repairMeanwhile(pass: Pass, target: Target): Promise<void> {
    const { name } = pass.status.installation.metadata;
    if (!this.#isDue(name, target)) return;
    await new Installer(pass, target).repairMeanwhile();
    const at = this.#fleet.clock.elapsed();
    this.#checks.set(name, { target, at, settledAt: at, isMeanwhile: true });
  }

  #isDue(name: string, target: Target): boolean {
    const check = this.#checks.get(name);
    return check?.target !== target || this.#fleet.clock.elapsed() - check.at >= this.#fleet.settings.resyncPeriod;
  }

  /** Hashes made under a lost key say nothing, so the cluster is asked. If it has the content, no turn is needed. */
  async #hasAlready(pass: Pass, present: Present): Promise<boolean> {
    const same = await onCluster(this.#fleet, pass.ctx, pass.cluster, async (target) => {
      const { plan } = await new Installer(pass, target).propose(present);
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
