import type { DaemonSet } from 'kubernetes-types/apps/v1.js';
import type { Stored } from '../../../kube/objects.ts';
import { daemonSets } from '../../../kube/resources.ts';
import { daemonSetRollout } from '../../../kube/rollout.ts';
import type { WorkloadKind } from './kind.ts';

export const daemonSet: WorkloadKind<Stored<DaemonSet>> = {
  resource: daemonSets,
  revisions: 'ControllerRevision',
  statusStoresAnnotations: true,
  peerFeatures: ['wave'],
  partsOf({ spec, status }) {
    const { phase, observedGeneration, replicas } = daemonSetRollout({ spec, status });
    const surges = parseInt(String(spec?.updateStrategy?.rollingUpdate?.maxSurge ?? 0)) > 0;
    const readyReplicas = status?.numberReady ?? 0;
    // A pod that is lost leaves its node without any, so no DaemonSet is safe to try a change on.
    return {
      template: spec?.template,
      selector: spec?.selector,
      rollout: {
        phase,
        observedGeneration,
        replicas,
        readyReplicas,
        podsAtRisk: replicas,
        minReadySeconds: spec?.minReadySeconds,
        stopsOldPodFirst: !surges,
      },
    };
  },
};
