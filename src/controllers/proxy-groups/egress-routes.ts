// A pod is ready as soon as it has logged in, which is before it has its rules. So each egress Service selects a label
// of its own, which a pod carries only while it reports that target.
import type { Client } from '../../kube/client.ts';
import { hasStatus } from '../../kube/errors.ts';
import { pods } from '../../kube/resources.ts';
import { type DeviceFault, faultOf } from './device-faults.ts';
import { sameTarget } from './egress-targets.ts';
import { ROUTE_LABEL_PREFIX } from './names.ts';
import type { Observed, Replica } from './observe.ts';

/** The Services that should send traffic to each replica, by the replica's name. */
export function planRoutes(
  { replicas, egress }: Pick<Observed, 'replicas' | 'egress'>,
  faults: readonly DeviceFault[],
): Map<string, string[]> {
  const routes = new Map(replicas.map(({ name }): [string, string[]] => [name, []]));
  const usable = replicas.filter(
    (replica) => replica.pod && !replica.pod.metadata.deletionTimestamp && !faultOf(replica, faults)?.missing,
  );
  for (const [service, wanted] of egress ?? []) {
    const reaching = usable.filter(({ carries }) => {
      const reported = carries.get(service);
      return reported?.resolved && reported.address === wanted.address;
    });
    const current = reaching.filter(({ carries }) => sameTarget(carries.get(service), wanted));
    // Until one has taken an edit to the ports, the ports that stay must go on working.
    for (const { name } of current.some(({ pod }) => pod?.ready) ? current : reaching) routes.get(name)?.push(service);
  }
  return routes;
}

export async function keepRoutes(client: Client, observed: Observed, faults: readonly DeviceFault[]): Promise<void> {
  // While the ConfigMap is being put back, the pods keep the rules that they have.
  if (!observed.egress) return;
  const routes = planRoutes(observed, faults);
  for (const replica of observed.replicas) await label(client, replica, routes.get(replica.name) ?? []);
}

async function label(client: Client, { pod }: Replica, services: readonly string[]): Promise<void> {
  if (!pod) return;
  const { uid, labels: live = {} } = pod.metadata;
  const wanted = services.map((service) => ROUTE_LABEL_PREFIX + service);
  const added = wanted.filter((name) => live[name] !== 'true');
  const removed = Object.keys(live).filter((name) => name.startsWith(ROUTE_LABEL_PREFIX) && !wanted.includes(name));
  if (added.length + removed.length === 0) return;
  const labels = Object.fromEntries<string | null>([
    ...added.map((name) => [name, 'true'] as const),
    ...removed.map((name) => [name, null] as const),
  ]);
  // With the uid, the patch fails on a successor of the same name, whose arrival wakes us anyway.
  await client.patch(pods, pod.metadata, { metadata: { uid, labels } }).catch((error: unknown) => {
    const isGone = hasStatus(error, 404) || (hasStatus(error, 422) && error.fields.includes('metadata.uid'));
    if (!isGone) throw error;
  });
}
