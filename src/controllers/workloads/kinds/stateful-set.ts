import type { StatefulSet } from 'kubernetes-types/apps/v1.js';
import type { Stored } from '../../../kube/objects.ts';
import { statefulSets } from '../../../kube/resources.ts';
import { statefulSetRollout } from '../../../kube/rollout.ts';
import type { WorkloadKind } from './kind.ts';

export const statefulSet: WorkloadKind<Stored<StatefulSet>> = {
  resource: statefulSets,
  revisions: 'ControllerRevision',
  stopsAtUnreadyPod: true,
  statusStoresAnnotations: true,
  peerFeatures: ['wave'],
  partsOf({ spec, status }) {
    const { phase, observedGeneration, replicas } = statefulSetRollout({ spec, status });
    const readyReplicas = status?.readyReplicas ?? 0;
    const firstUpdatedOrdinal = (spec?.ordinals?.start ?? 0) + (spec?.updateStrategy?.rollingUpdate?.partition ?? 0);
    return {
      template: spec?.template,
      selector: spec?.selector,
      rollout: {
        phase,
        observedGeneration,
        replicas,
        readyReplicas,
        minReadySeconds: spec?.minReadySeconds,
        stopsOldPodFirst: true,
        firstUpdatedOrdinal,
      },
    };
  },
};
