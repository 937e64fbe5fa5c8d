// A Deployment owns up to a failure only at its progress deadline, and a StatefulSet or DaemonSet never does.
import type { Pod } from 'kubernetes-types/core/v1.js';
import type { Health } from '../../bundles/health.ts';
import { labelSelectorSchema } from '../../engine/label-selector.ts';
import type { Client } from '../../kube/client.ts';
import { unlessStatus } from '../../kube/errors.ts';
import { valueAt } from '../../kube/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { pods } from '../../kube/resources.ts';

/** An app often exits once or twice while what it needs is starting. The kubelet's back-off makes this about 45 s. */
const RESTARTS = 3;

/** Whether a pod that was made at or after `since`, by its cluster's clock, keeps crashing. Without the right to list pods, none is seen. */
export async function crashOf(client: Client, workload: KubeObject, since: string): Promise<Health | undefined> {
  const labels = labelSelectorSchema.safeParse(valueAt(workload, ['spec', 'selector'])).data;
  if (!labels) return undefined;
  const own = await unlessStatus(client.list(pods, { namespace: workload.metadata.namespace, labels }), 403);
  const [container] = (own ?? [])
    .filter(({ metadata }) => !metadata.deletionTimestamp && (metadata.creationTimestamp ?? '') >= since)
    .flatMap(crashingContainers);
  return container === undefined ? undefined : { state: 'failed', message: `container ${container} keeps crashing` };
}

function crashingContainers({ status }: Pick<Pod, 'status'>): string[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])]
    .filter(({ ready, restartCount, state }) => !ready && restartCount >= RESTARTS && !state?.running)
    .map(({ name }) => name);
}
