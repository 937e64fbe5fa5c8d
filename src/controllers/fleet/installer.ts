// Gives one cluster new content, keeps it as it was given, and puts the last good content back.
import { checkNotEmptied, renderedFrom } from '../../bundles/emptiness.ts';
import { BundleError } from '../../bundles/errors.ts';
import type { Neighbours, Plan } from '../../bundles/plan.ts';
import { RenderError } from '../../bundles/render.ts';
import type { Target } from '../../bundles/target.ts';
import type { LoopContext } from '../../engine/loop.ts';
import { sameJson } from '../../kube/json.ts';
import { listSome } from '../../kube/wording.ts';
import { type Content, rolledBack } from './content.ts';
import { checkCopiesNotEmptied } from './copies.ts';
import { deliver, planFor } from './delivery.ts';
import type { Fleet } from './fleet.ts';
import { HubError, type InstallationStatus } from './installation-status.ts';
import { neighboursOf } from './neighbours.ts';
import { revisionOf, sameRevision, variablesOf } from './pairs.ts';
import type { Release, Rendering } from './release.ts';
import { contentFor } from './rendering.ts';
import { type Cluster, fleetRegistrations, type Registration, type RegistrationSpec } from './schema.ts';
import { healthOn } from './target-health.ts';
import { uncorrected, withoutMissingHooks } from './uncorrected.ts';

/** One reconcile of an installation that is wanted. */
export interface Pass {
  fleet: Fleet;
  ctx: LoopContext;
  status: InstallationStatus;
  registration: Registration;
  cluster: Cluster;
}

/** What the registration holds now. */
export interface Present {
  spec: RegistrationSpec;
  release: Release;
}

/** What a cluster should have, and what that would change. */
export interface Proposal {
  content: Content;
  plan: Plan;
  /** Absent if the content comes from the store. */
  rendering?: Pick<Rendering, 'inputs' | 'copies' | 'hooks'>;
  /** What the next change will correct. */
  uncorrected?: string;
}

export class Installer {
  readonly #pass: Pass;
  readonly #target: Target;
  readonly #neighbours: Neighbours;

  constructor(pass: Pass, target: Target) {
    const { fleet, ctx, status, cluster } = pass;
    this.#pass = pass;
    this.#target = target;
    this.#neighbours = neighboursOf(fleet, ctx, { installation: status.installation, cluster, target });
  }

  /** Plans the present content or, once that has been taken, what the cluster was given for it. It writes nothing. */
  async propose({ spec, release }: Present): Promise<Proposal> {
    const { status, cluster } = this.#pass;
    const isTaken = sameRevision(status.progress.taken, revisionOf(release, cluster));
    const proposal =
      (await this.#uncorrected(release, isTaken)) ??
      (isTaken ? await this.#kept() : undefined) ??
      (await this.#render(release));
    const { plan, rendering } = proposal;
    if (rendering && !spec.allowEmpty) {
      checkNotEmptied(plan, rendering.inputs, status.progress.renderedFrom);
      if (!isTaken) checkCopiesNotEmptied(plan, rendering.copies);
    }
    return proposal;
  }

  async carryOut({ content, plan, rendering, uncorrected }: Proposal, { spec, release }: Present): Promise<void> {
    const { fleet, ctx, status, registration, cluster } = this.#pass;
    const revision = revisionOf(release, cluster);
    const before = status.progress;
    const isTaken = sameRevision(before.taken, revision);
    const isChange = !isTaken && plan.changes.length > 0;
    const name = await fleet.store.save(ctx, registration, status.installation.metadata.name, content);

    const hooks = [...(rendering?.hooks ?? []), ...content.charts.flatMap((chart) => chart.hooks)];
    if (uncorrected && before.asWritten === undefined)
      this.#warn('CorrectionPending', `On cluster ${cluster.metadata.name}, ${uncorrected}`);
    if (isChange && hooks.length > 0)
      this.#warn('HooksLeftOut', `These Helm hooks are not installed: ${listSome(hooks)}`);
    if (isChange && !name)
      this.#warn(
        'ContentTooLarge',
        'Even compressed, the content is over the 1 MiB that a Secret holds, so knockon cannot roll back to it; split the registration',
      );

    status.progress = {
      ...before,
      ...(isChange && (await this.#wayBack(spec))),
      ...(!isTaken && { taken: revision, completed: false }),
      // Content that was rendered is the registration's own, so nothing is rolled back any more.
      ...(rendering && { rolledBack: undefined, renderedFrom: renderedFrom(rendering.inputs) }),
      asWritten: !uncorrected,
      content: name,
    };
    const action = !isTaken || !(before.completed || before.rolledBack) ? 're-install' : 'repair';
    await deliver(fleet, this.#target, status, plan, { action, isNew: !isTaken });
  }

  /** Repairs what the cluster was given, while newer content waits or cannot go on. */
  async repairMeanwhile(): Promise<void> {
    const { fleet, ctx, status } = this.#pass;
    const content = await fleet.store.load(ctx, status.progress.content);
    if (!content) return;
    try {
      const plan = await this.#plan(content, true);
      await deliver(fleet, this.#target, status, withoutMissingHooks(plan), { action: 'repair', isNew: false });
    } catch (error) {
      if (!(error instanceof BundleError)) throw error;
      this.#warn('RepairFailed', `On cluster ${this.#pass.cluster.metadata.name}, ${error.message}`);
    }
  }

  /** Makes the last good content the one that the cluster is given, for the next pass to apply. False if there is none. */
  async rollBack(because: string): Promise<boolean> {
    const { fleet, ctx, status, registration, cluster } = this.#pass;
    const { content: from, lastGood } = status.progress;
    const [failed, good] = [await fleet.store.load(ctx, from), await fleet.store.load(ctx, lastGood)];
    const name =
      good &&
      (await fleet.store.save(
        ctx,
        registration,
        status.installation.metadata.name,
        failed ? rolledBack(failed, good) : good,
      ));
    if (!name) {
      this.#warn(
        'NoWayBack',
        `Cluster ${cluster.metadata.name} is not rolled back, since no earlier content that worked there is kept`,
      );
      return false;
    }
    status.progress = {
      ...status.progress,
      content: name,
      completed: false,
      mayRollBack: undefined,
      rolledBack: { from, because },
    };
    await status
      .write({ phase: 'Updating', reason: 'Applying', message: `rolling back, since ${because}` })
      .catch((cause) => {
        throw new HubError('could not record the rollback', { cause });
      });
    return true;
  }

  /** What a change leaves to go back to. A failure that was there before it is not the change's doing. */
  async #wayBack({ rollout }: RegistrationSpec): Promise<Partial<InstallationStatus['progress']>> {
    const { content, completed, lastGood: older, inventory, appliedAt } = this.#pass.status.progress;
    const mustKnow = content !== undefined && rollout?.onFailure === 'rollback';
    const wasFailing = mustKnow
      ? (await healthOn(this.#target, inventory, appliedAt)).state === 'failed'
      : this.#pass.status.wasUnhealthy;
    const lastGood = completed && !wasFailing ? content : older;
    return { lastGood, mayRollBack: (lastGood !== undefined && !wasFailing) || undefined, appliedAt: undefined };
  }

  async #kept(): Promise<Proposal | undefined> {
    const { fleet, ctx, status } = this.#pass;
    const content = await fleet.store.load(ctx, status.progress.content);
    const isRolledBack = status.progress.rolledBack !== undefined;
    if (content) return { content, plan: withoutMissingHooks(await this.#plan(content, isRolledBack)) };
    if (!isRolledBack) return undefined;
    throw new RenderError('the Secret that kept the content that it was rolled back to is gone; change the content');
  }

  async #render(release: Release): Promise<Proposal> {
    const { fleet, ctx, status, registration, cluster } = this.#pass;
    const { taken, content: given, lastGood, rolledBack } = status.progress;
    const rendering = await release.renderFor(variablesOf(cluster));
    const isKeyLost = taken !== undefined && taken.key !== revisionOf(release, cluster).key;
    const failed = await fleet.store.load(ctx, rolledBack?.from);
    const others =
      rendering.charts.length > 0 ? [await fleet.store.load(ctx, given), await fleet.store.load(ctx, lastGood)] : [];
    const earlier = {
      charts: [failed, ...others].flatMap((each) => each?.charts ?? []),
      despiteCapabilities: isKeyLost,
    };
    const { content, inputs } = await contentFor(
      fleet,
      ctx,
      { registration, target: this.#target },
      rendering,
      earlier,
    );
    // A new key makes a new revision of the same content, which is no reason to try again what has failed.
    const stays = isKeyLost && sameJson(content, failed) ? await this.#kept() : undefined;
    return stays ?? { content, plan: await this.#plan(content), rendering: { ...rendering, inputs } };
  }

  /** For a cluster that still has what an earlier knockon made of the present text. */
  async #uncorrected(release: Release, isTaken: boolean): Promise<Proposal | undefined> {
    const { status, cluster } = this.#pass;
    const { taken, asWritten } = status.progress;
    if (!taken || asWritten || (!isTaken && taken.key === revisionOf(release, cluster).key)) return undefined;
    const earlier = await uncorrected(release, variablesOf(cluster));
    if (!earlier) return undefined;
    const { rendering, message } = earlier;
    const content: Content = { v: 1, objects: rendering.objects, charts: [] };
    const plan = withoutMissingHooks(await this.#plan(content));
    // Under a lost key, only the cluster can tell whether the content is still the one that was taken.
    return isTaken || plan.changes.length === 0 ? { content, plan, rendering, uncorrected: message } : undefined;
  }

  #plan(content: Content, isOutdated = false): Promise<Plan> {
    return planFor(this.#target, this.#pass.status, content, { neighbours: this.#neighbours, isOutdated });
  }

  #warn(reason: string, note: string): void {
    const { fleet, registration } = this.#pass;
    fleet.events.warning({ resource: fleetRegistrations.resource, metadata: registration.metadata }, reason, note);
  }
}
