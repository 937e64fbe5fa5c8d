import * as z from 'zod';
import type { KubeObject } from '../../../kube/objects.ts';
import { defineResource, deployments, groupOf } from '../../../kube/resources.ts';
import type { RolloutPhase } from '../../../kube/rollout.ts';
import { groupKindOf, mostUnavailable, type WorkloadKind } from './kind.ts';

export const rollouts = defineResource<KubeObject & { spec?: unknown; status?: unknown }>(
  'argoproj.io/v1alpha1',
  'Rollout',
  'rollouts',
);

export const experiments = defineResource('argoproj.io/v1alpha1', 'Experiment', 'experiments');

/** The CRD checks little, so a field that makes no sense reads as absent. */
const lenient = <Schema extends z.ZodType>(schema: Schema): z.ZodCatch<z.ZodOptional<Schema>> =>
  schema.optional().catch(undefined);

const rolloutSchema = z.object({
  spec: lenient(
    z.object({
      replicas: lenient(z.int()),
      minReadySeconds: lenient(z.int()),
      paused: lenient(z.boolean()),
      selector: lenient(z.looseObject({})),
      strategy: lenient(
        z.object({
          canary: lenient(
            z.object({
              maxUnavailable: lenient(z.union([z.int(), z.string()])),
              steps: lenient(z.array(z.object({ pause: lenient(z.looseObject({})) }))),
            }),
          ),
          blueGreen: lenient(z.object({ autoPromotionEnabled: lenient(z.boolean()) })),
        }),
      ),
      template: lenient(z.looseObject({})),
      workloadRef: lenient(
        z.object({ apiVersion: z.string().catch('apps/v1'), kind: z.string().catch(''), name: z.string().catch('') }),
      ),
    }),
  ),
  status: lenient(
    z.object({
      phase: lenient(z.string()),
      abort: lenient(z.boolean()),
      readyReplicas: lenient(z.int()),
      observedGeneration: lenient(z.string()),
      workloadObservedGeneration: lenient(z.string()),
      currentPodHash: lenient(z.string()),
      stableRS: lenient(z.string()),
      currentStepIndex: lenient(z.int()),
      pauseConditions: lenient(z.array(z.object({ reason: z.string() }))),
    }),
  ),
});

/** A canary that rests at a step is `Paused` to Argo. Here it is still progressing. */
const PHASES: Record<string, RolloutPhase> = { Healthy: 'done', Degraded: 'failed' };

export const argoRollout: WorkloadKind = {
  resource: rollouts,
  isCustom: true,
  canBeSwitchedOff: true,
  borrowsTemplateFrom: deployments,
  revisions: 'ReplicaSet',
  hasProgressDeadline: true,
  // It is Healthy while the old pods wait out `scaleDownDelaySeconds`.
  keepsOldPods: true,
  peerFeatures: ['rollout-strategy'],
  partsOf(object) {
    const { spec, status } = rolloutSchema.parse(object);
    const ref = spec?.workloadRef;
    return {
      template: spec?.template,
      templateRef: ref && { kind: groupKindOf({ kind: ref.kind, group: groupOf(ref.apiVersion) }), name: ref.name },
      selector: spec?.selector,
      rollout: {
        phase: spec?.paused ? 'paused' : (PHASES[status?.phase ?? ''] ?? 'progressing'),
        observedGeneration: Number(ref ? status?.workloadObservedGeneration : status?.observedGeneration) || 0,
        replicas: spec?.replicas ?? 1,
        readyReplicas: status?.readyReplicas ?? 0,
        podsAtRisk: spec?.strategy?.blueGreen ? 0 : mostUnavailable(spec?.strategy?.canary, spec?.replicas ?? 1),
        minReadySeconds: spec?.minReadySeconds,
        stopsOldPodFirst: false,
        aborted: status?.abort,
        awaitsPromotion: awaitsPromotion({ spec, status }),
        isPromoted: status?.stableRS !== undefined && status.stableRS === status.currentPodHash,
        podHash: status?.currentPodHash,
      },
    };
  },
  // The server fills in defaults on a ReplicaSet's template and not on a Rollout's, so the two never compare equal.
  podHashLabel: 'rollouts-pod-template-hash',
  runsTemplatesIn: experiments,
};

/** A pause with a duration ends by itself. Any other, as after an inconclusive analysis, takes a person. */
function awaitsPromotion({ spec, status }: z.infer<typeof rolloutSchema>): boolean {
  const { canary, blueGreen } = spec?.strategy ?? {};
  return (status?.pauseConditions ?? []).some(({ reason }) => {
    if (reason === 'BlueGreenPause') return blueGreen?.autoPromotionEnabled === false;
    return (
      reason !== 'CanaryPauseStep' || canary?.steps?.[status?.currentStepIndex ?? 0]?.pause?.duration === undefined
    );
  });
}
