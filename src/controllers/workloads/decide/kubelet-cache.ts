// A kubelet keeps its copy of an immutable ConfigMap or Secret for as long as any pod on the node uses that name. So
// when the source is re-created, a new pod on that node gets the old content, however late it was created.
import { SECOND } from '../../../kube/clock.ts';
import type { Delivery } from '../../../delivery/workload-state/state.ts';
import { ask, type Observed } from '../observe/observed.ts';
import { type Progress, STALE_RECHECK } from './progress.ts';

const ANY_NODE = '*';
/** More would make the record too large. */
const MOST_NODES_NAMED = 50;

/** For each of these sources, the nodes that have its old content and may keep it through a rollout. */
export function nodesCaching(sources: readonly string[], observed: Observed): Record<string, string[]> {
  const entries = sources.flatMap((source) => {
    const [sourceUsers, pods, { rollout }] = [ask(observed, 'sourceUsers'), ask(observed, 'pods'), observed];
    const users = sourceUsers.filter((user) => user.sources.includes(source));
    const countByNode = new Map<string, number>();
    for (const { node } of users) countByNode.set(node, (countByNode.get(node) ?? 0) + 1);
    const ownPods = new Set(pods.map(({ metadata }) => metadata.uid));
    // The only user on its node takes the kubelet's copy with it, if it is gone before its replacement comes.
    const keepers = users.filter(
      ({ uid, node }) => !(rollout.stopsOldPodFirst && ownPods.has(uid) && countByNode.get(node) === 1),
    );
    const nodes = [...new Set(keepers.map(({ node }) => node))].sort();
    return nodes.length === 0
      ? []
      : [[source, nodes.length > MOST_NODES_NAMED ? [ANY_NODE] : nodes] as [string, string[]]];
  });
  return Object.fromEntries(entries);
}

/** For a delivery whose pods are all new: undefined, unless one is on a node that may have kept the old content. */
export function judgeKubeletCaches({ cachedOn = {} }: Delivery, observed: Observed): Progress | undefined {
  const { consumption } = observed;
  const stillUsed = Object.entries(cachedOn).filter(([source]) => consumption.some(({ name }) => name === source));
  if (stillUsed.length === 0) return undefined;
  const [sourceUsers, pods] = [ask(observed, 'sourceUsers'), ask(observed, 'pods').filter(({ ended }) => !ended)];

  const isAmong = (node: string | undefined, nodes: readonly string[]): boolean =>
    nodes.includes(ANY_NODE) || nodes.includes(node ?? '');
  // A node that is seen with no user of the source has dropped its copy.
  const remaining = stillUsed.map(([source, nodes]): [string, string[]] => {
    const users = sourceUsers.filter(({ sources }) => sources.includes(source));
    return [source, nodes.filter((node) => users.some((user) => isAmong(user.node, [node])))];
  });
  // With no pods at all, the next ones could land on any of those nodes.
  const [affected] =
    remaining.find(([source, nodes]) =>
      pods.length === 0
        ? nodes.length > 0
        : pods.some(({ node, reads }) => !reads[source]?.copy && isAmong(node, nodes)),
    ) ?? [];
  if (!affected) return undefined;

  const message = `${affected} was immutable, so new pods may still get its old content. A kubelet keeps that content while any pod on the node uses it. Give the source a new name, or scale everything that uses it to 0 until this workload is Current.`;
  const isScalingDown =
    pods.every(({ terminating }) => terminating) &&
    sourceUsers.some(({ isLeaving, sources }) => isLeaving && sources.includes(affected));
  return {
    event: 'progressing',
    why: { reason: 'ImmutableSource', message },
    update: { cachedOn: Object.fromEntries(remaining) },
    requeueAfterMs: isScalingDown ? 2 * SECOND : STALE_RECHECK,
  };
}
