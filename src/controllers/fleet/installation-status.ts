import type { Health } from '../../bundles/health.ts';
import { findCondition, newCondition, readiness, statusFieldsOf } from '../../engine/conditions.ts';
import type { LoopContext } from '../../engine/loop.ts';
import type { Fleet } from './fleet.ts';
import { ownerOf, sameRevision } from './pairs.ts';
import type { Installation, Phase } from './schema.ts';
import { installationStatus } from './statuses.ts';

/** What a reconcile has found. */
export interface InstallationResult {
  phase: Phase;
  reason: string;
  message: string;
  /** Absent if it was not checked. */
  health?: Health | undefined;
  /** Set while it soaks. Any other result starts the soak again. */
  soak?: { since: number; until: number };
}

const HEALTH_REASONS = { healthy: 'RolledOut', progressing: 'NotRolledOut', failed: 'Unhealthy' };

/** The fields that outlast a reconcile. */
type Progress = Omit<
  NonNullable<Installation['status']>,
  'phase' | 'soakingSince' | 'conditions' | 'observedGeneration'
>;

/** A write to this cluster failed in the middle of work on another, which is not to be blamed for it. */
export class HubError extends Error {}

/** One reconcile's hold on an installation. Each write is guarded by the one before it. */
export class InstallationStatus {
  installation: Installation;
  /** Goes into the next write. */
  progress: Progress;
  readonly #fleet: Fleet;
  readonly #ctx: LoopContext;

  constructor(fleet: Fleet, ctx: LoopContext, installation: Installation) {
    const { phase, soakingSince, ...progress } = statusFieldsOf(installation);
    this.installation = installation;
    this.progress = progress;
    this.#fleet = fleet;
    this.#ctx = ctx;
  }

  get owner(): string {
    return ownerOf(this.installation);
  }

  /** As the last write said. */
  get wasUnhealthy(): boolean {
    return findCondition(this.installation, 'Healthy')?.reason === HEALTH_REASONS.failed;
  }

  /** When the soak of the content that it has taken began, if the last write said that one is under way. */
  get soakingSince(): number | undefined {
    const { taken, soakingSince = '' } = this.installation.status ?? {};
    return (sameRevision(taken, this.progress.taken) && Date.parse(soakingSince)) || undefined;
  }

  async write({ phase, reason, message, health, soak }: InstallationResult): Promise<void> {
    const state = phase === 'Current' ? 'ready' : phase === 'Failed' ? 'stalled' : 'reconciling';
    const conditions = readiness(state, reason, message);
    if (health) {
      const healthy = health.state === 'healthy';
      const why = health.message || 'its workloads are rolled out';
      conditions.push(newCondition('Healthy', healthy, HEALTH_REASONS[health.state], why));
    }
    const update = { ...this.progress, soakingSince: soak && new Date(soak.since).toISOString(), phase, conditions };
    this.installation = await installationStatus.publish(this.#fleet, this.#ctx.client, this.installation, update);
  }
}
