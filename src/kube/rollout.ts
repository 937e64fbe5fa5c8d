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

export interface CountedRollout extends Rollout {
  /** For people: what its controller has yet to do, even while it waits for a person. */
  lacking: string | undefined;
}

/** The phases that follow from the spec alone, and so hold whether or not a controller has seen it yet. */
export function waitsForPerson(phase: RolloutPhase): boolean {
  return phase === 'paused' || phase === 'on-delete' || phase === 'partitioned';
}

export function deploymentRollout({ spec, status = {} }: Pick<Deployment, 'spec' | 'status'>): CountedRollout {
  const { observedGeneration = 0, replicas: all = 0, updatedReplicas: updated = 0, availableReplicas = 0 } = status;
  const replicas = spec?.replicas ?? 1;
  const lacking =
    shortOf(updated, replicas, 'updated') ??
    (all > updated ? 'old pods are still running' : shortOf(availableReplicas, replicas, 'available'));
  const overdue = status.conditions?.some(({ reason }) => reason === 'ProgressDeadlineExceeded');
  const rolling = !lacking ? 'done' : overdue ? 'failed' : 'progressing';
  return { phase: spec?.paused ? 'paused' : rolling, observedGeneration, replicas, lacking };
}

export function cannotCreatePods({ status }: Pick<Deployment, 'status'>): boolean {
  return status?.conditions?.some(({ type, status }) => type === 'ReplicaFailure' && status === 'True') ?? false;
}

export function statefulSetRollout({ spec, status }: Pick<StatefulSet, 'spec' | 'status'>): CountedRollout {
  const { observedGeneration = 0, updatedReplicas: updated = 0, readyReplicas: ready = 0 } = status ?? {};
  const replicas = spec?.replicas ?? 1;
  const onDelete = spec?.updateStrategy?.type === 'OnDelete';
  const toUpdate = onDelete ? 0 : replicas - (spec?.updateStrategy?.rollingUpdate?.partition ?? 0);
  const lacking = shortOf(updated, toUpdate, 'updated') ?? shortOf(ready, replicas, 'ready');
  const rolling = lacking ? 'progressing' : updated < replicas ? 'partitioned' : 'done';
  return { phase: onDelete ? 'on-delete' : rolling, observedGeneration, replicas, lacking };
}

export function daemonSetRollout({ spec, status }: Pick<DaemonSet, 'spec' | 'status'>): CountedRollout {
  const { observedGeneration = 0, updatedNumberScheduled: updated = 0, numberAvailable = 0 } = status ?? {};
  const replicas = status?.desiredNumberScheduled ?? 0;
  const onDelete = spec?.updateStrategy?.type === 'OnDelete';
  const lacking =
    shortOf(updated, onDelete ? 0 : replicas, 'updated') ?? shortOf(numberAvailable, replicas, 'available');
  return { phase: onDelete ? 'on-delete' : lacking ? 'progressing' : 'done', observedGeneration, replicas, lacking };
}

function shortOf(count: number, wanted: number, state: string): string | undefined {
  return count < wanted ? `${count} of ${wanted} pods are ${state}` : undefined;
}
