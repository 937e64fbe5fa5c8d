import type { Deployment } from 'kubernetes-types/apps/v1.js';
import type { Stored } from '../../../kube/objects.ts';
import { deployments } from '../../../kube/resources.ts';
import { deploymentRollout } from '../../../kube/rollout.ts';
import { shorten } from '../../../kube/wording.ts';
import { mostUnavailable, type WorkloadKind } from './kind.ts';

export const deployment: WorkloadKind<Stored<Deployment>> = {
  resource: deployments,
  revisions: 'ReplicaSet',
  hasProgressDeadline: true,
  statusStoresAnnotations: true,
  peerFeatures: ['wave', 'pause-period'],
  partsOf({ spec, status }) {
    const { phase, observedGeneration, replicas } = deploymentRollout({ spec, status });
    const refusal = status?.conditions?.find(
      ({ type, status }) => type === 'ReplicaFailure' && status === 'True',
    )?.message;
    return {
      template: spec?.template,
      selector: spec?.selector,
      rollout: {
        phase: phase === 'progressing' && hasCompleted(status) ? 'done' : phase,
        observedGeneration,
        replicas,
        readyReplicas: status?.readyReplicas ?? 0,
        podsAtRisk:
          spec?.strategy?.type === 'Recreate' ? replicas : mostUnavailable(spec?.strategy?.rollingUpdate, replicas),
        minReadySeconds: spec?.minReadySeconds,
        cannotCreatePods: refusal && shorten(refusal, 300),
        stopsOldPodFirst: spec?.strategy?.type === 'Recreate',
      },
    };
  },
};

/** Once a rollout has completed, Kubernetes sets it no deadline, and a pod that fails later does not reopen it. */
function hasCompleted({ replicas, updatedReplicas, conditions = [] }: Deployment['status'] = {}): boolean {
  const allUpdated = Boolean(replicas) && replicas === updatedReplicas;
  return allUpdated && conditions.some(({ reason }) => reason === 'NewReplicaSetAvailable');
}
