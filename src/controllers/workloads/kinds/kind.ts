import type { Job } from 'kubernetes-types/batch/v1.js';
import type { PodTemplateSpec } from 'kubernetes-types/core/v1.js';
import type { PodOwner } from '../../../delivery/pods.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import type { Resource } from '../../../kube/resources.ts';
import type { RolloutPhase } from '../../../kube/rollout.ts';
import type { LabelSelector } from '../../../kube/selectors.ts';

/** How far a workload's own controller has got with its pod template. */
export interface RolloutStatus {
  phase: RolloutPhase;
  /** Of whichever object holds the template. */
  observedGeneration: number;
  replicas: number;
  readyReplicas: number;
  /** How many ready pods a rollout takes away if its new pods never turn ready. Absent: one. */
  podsAtRisk?: number | undefined;
  /** How long a pod must have been ready before its controller would replace the next. */
  minReadySeconds?: number | undefined;
  /** Whether an old pod is gone from its node before its replacement starts there. */
  stopsOldPodFirst: boolean;
  /** Why its controller cannot create a pod, as when a quota is used up. */
  cannotCreatePods?: string | undefined;
  /** Someone, or an analysis, has rejected the present template. A change to the template would try it again. */
  aborted?: boolean | undefined;
  /** The rollout goes on only when a person promotes it. */
  awaitsPromotion?: boolean | undefined;
  /** The present template is the stable one, so any other, even the one before, would be a new release. */
  isPromoted?: boolean | undefined;
  /** A StatefulSet makes its pods below this ordinal from an older revision. */
  firstUpdatedOrdinal?: number | undefined;
  /** What the controller labels the pods of the present template with, for a kind with a `podHashLabel`. */
  podHash?: string | undefined;
  /** In a phase that waits for a person: why, and what to do, where the usual words would not fit. */
  heldBecause?: string | undefined;
  /** Why a new fingerprint would replace no pod, so that a restart must evict them. */
  evictsBecause?: string | undefined;
  /** Why its controller would refuse a new fingerprint. */
  refusesBecause?: string | undefined;
}

/** How a workload that runs to completion stands. */
export interface RunStatus {
  phase: 'idle' | 'running' | 'succeeded' | 'failed';
  suspended: boolean;
  /** Whether a new run may start beside one that is still going. */
  mayOverlap: boolean;
  /** Whether a run is deleted by itself some time after it has ended. */
  expires: boolean;
  lastSucceededAt?: number | undefined;
}

/** What all kinds have in common, wherever each keeps it. */
export interface WorkloadParts {
  template: PodTemplateSpec | undefined;
  /** Those that some of its pods are made from instead. */
  otherTemplates?: PodTemplateSpec[] | undefined;
  /** Why knockon cannot look after it. */
  problem?: string | undefined;
  /** The object whose template it uses in place of its own. `kind` is as `groupKindOf` spells it. */
  templateRef?: { kind: string; name: string } | undefined;
  selector?: LabelSelector | undefined;
  rollout: RolloutStatus;
  run?: RunStatus | undefined;
}

export type NewJob = Pick<Job, 'metadata' | 'spec'>;

/** What is particular to a kind that `--workload-kinds` names. */
export interface Described {
  shortNames: readonly string[];
  /** The fields that lead to the annotation which restarts it. */
  annotationPath: readonly string[];
  /** The values of `on-change` that it can have. */
  modes: readonly string[];
  /** The label of the workloads that its controller makes, and copies annotations onto. */
  childLabel: string | undefined;
  /** The kinds that stand between it and its pods. */
  podsControlledBy: readonly string[];
  /** False for a kind that scales by itself, whose `replicas` is then 0. */
  countsPods: boolean;
}

/** All that is particular to one kind of workload. Nothing outside this folder asks for a kind by its name. */
export interface WorkloadKind<T extends KubeObject = KubeObject> {
  resource: Resource<T>;
  /** Its kind, with its group if another kind has the same name. See `labelOf`. */
  label?: string;
  described?: Described;
  /** Its CRD may be absent. */
  isCustom?: true;
  /** The chart can withhold the rights on it. */
  canBeSwitchedOff?: true;
  partsOf(object: T): WorkloadParts;
  /** Whether it is another controller's to run, whatever its annotations say. */
  isRunByAnother?(object: T): boolean;
  /** The kind that its `templateRef` must name. */
  borrowsTemplateFrom?: Resource;

  revisions: PodOwner['revisions'];
  /** For a kind whose revisions do not keep the template as it was given: the label that has `rollout.podHash`. */
  podHashLabel?: string;
  /** Its controller reports a rollout that takes too long. Otherwise `--rollout-timeout` applies. */
  hasProgressDeadline?: true;
  /** Its controller replaces no pod while one is not ready, not even that one. */
  stopsAtUnreadyPod?: true;
  /** Its controller may call a rollout done while pods of the old template still run. */
  keepsOldPods?: true | undefined;
  /** A patch to its status stores annotations, and cannot change its template. */
  statusStoresAnnotations?: true;
  /** A kind that it controls, and that runs its templates in ReplicaSets of its own. */
  runsTemplatesIn?: Resource;
  /** For a kind that runs to completion: the Job that runs it once more. */
  nextJob?(object: T): NewJob | undefined;

  /** The annotations of Reloader and Wave that only some kinds take. */
  peerFeatures: readonly ('wave' | 'pause-period' | 'rollout-strategy')[];
}

/** `Deployment.apps` */
export function groupKindOf({ kind, group }: Pick<Resource, 'kind' | 'group'>): string {
  return group ? `${kind}.${group}` : kind;
}

/** Whether a restart raises its `metadata.generation`, which an annotation on a custom resource itself does not. */
export function restartRaisesGeneration({ described }: WorkloadKind): boolean {
  return described?.annotationPath[0] !== 'metadata';
}

export function runsToCompletion(kind: WorkloadKind): boolean {
  return kind.nextJob !== undefined;
}

/** A percentage is rounded down. With no surge either, one pod goes all the same. */
export function mostUnavailable(
  {
    maxUnavailable = '25%',
    maxSurge,
  }: Partial<Record<'maxUnavailable' | 'maxSurge', number | string | undefined>> = {},
  replicas: number,
): number {
  const count = parseInt(String(maxUnavailable)) || 0;
  const pods = String(maxUnavailable).endsWith('%') ? Math.floor((count * replicas) / 100) : count;
  return Math.max(pods, Number(parseInt(String(maxSurge)) === 0));
}
