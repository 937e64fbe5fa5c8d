import type { DaemonSet, Deployment, StatefulSet } from 'kubernetes-types/apps/v1.js';

export type RolloutPhase =
  | 'done'
  | 'progressing'
  | 'failed'
  /** In these three, a new template does not reach every pod until a person acts. */
  | 'paused'
  | 'on-delete'
  | 'partitioned';

export interface Rollout {
  /** As of `observedGeneration`: compare that with the generation you wait for. */
  phase: RolloutPhase;
  observedGeneration: number;
  /** How many pods there should be. */
  replicas: number;
}

/** The phases that follow from the spec alone, and so hold whether or not a controller has seen it yet. */
export function waitsForPerson(phase: RolloutPhase): boolean {
  return phase === 'paused' || phase === 'on-delete' || phase === 'partitioned';
}

export function deploymentRollout({ spec, status = {} }: Pick<Deployment, 'spec' | 'status'>): Rollout {
  const {
    observedGeneration = 0,
    replicas: all = 0,
    updatedReplicas: updated = 0,
    availableReplicas: available = 0,
  } = status;
  const replicas = spec?.replicas ?? 1;
  const progress = status.conditions?.find(({ type }) => type === 'Progressing')?.reason;
  const done = all === updated && updated >= replicas && available >= replicas;
  const phase = spec?.paused
    ? 'paused'
    : done
      ? 'done'
      : progress === 'ProgressDeadlineExceeded'
        ? 'failed'
        : 'progressing';
  return { phase, observedGeneration, replicas };
}

export function statefulSetRollout({ spec, status }: Pick<StatefulSet, 'spec' | 'status'>): Rollout {
  const { observedGeneration = 0, updatedReplicas: updated = 0, readyReplicas: ready = 0 } = status ?? {};
  const replicas = spec?.replicas ?? 1;
  const heldBack = spec?.updateStrategy?.rollingUpdate?.partition ?? 0;
  const settled = ready >= replicas && updated >= replicas - heldBack;
  const rolling = !settled ? 'progressing' : updated < replicas ? 'partitioned' : 'done';
  return { phase: spec?.updateStrategy?.type === 'OnDelete' ? 'on-delete' : rolling, observedGeneration, replicas };
}

export function daemonSetRollout({ spec, status }: Pick<DaemonSet, 'spec' | 'status'>): Rollout {
  const {
    observedGeneration = 0,
    desiredNumberScheduled: replicas = 0,
    updatedNumberScheduled = 0,
    numberAvailable = 0,
  } = status ?? {};
  const rolling = updatedNumberScheduled >= replicas && numberAvailable >= replicas ? 'done' : 'progressing';
  return { phase: spec?.updateStrategy?.type === 'OnDelete' ? 'on-delete' : rolling, observedGeneration, replicas };
}
