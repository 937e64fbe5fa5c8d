// Checks that pinning takes nothing from a pod: neither content that it reads, nor its start.
import { isDeepStrictEqual } from 'node:util';
import { read, referencesIn } from '../app.ts';
import type { RunningPod } from '../cluster/kubelet.ts';
import type { Change } from '../cluster/store.ts';
import type { Simulation } from '../simulation.ts';
import { isCopy } from './past.ts';

export function checkWriteToContent(
  { cluster, past, policies, check }: Simulation,
  { before, after, by }: Change,
): void {
  if (!before || isDeepStrictEqual(before.data, after?.data)) return;
  const { name } = before.metadata;
  if (!isCopy(before))
    return check('content in use is never lost', by !== 'knockon', `knockon wrote the source ${name}`);

  // The collector may get to a deleted workload's copies a moment before it gets to its pods.
  if (by === 'garbage-collector' && past.since((action) => action.do === 'restore') < 1000) return;
  const reader = cluster.kubelet.pods.find((pod) => pod.isActive && pod.reads(before));
  if (!after)
    return check('content in use is never lost', !reader, `${by} deleted ${name}, which ${reader?.name} reads`);
  if (!reader) return;
  const { source } = referencesIn(reader.spec).find((each) => each.name === name);
  const mayReload = source !== 'env' && policies.some((policy) => /^(http|signal|refresh)/.test(policy['on-change']));
  const rewritten = Object.keys(before.data ?? {}).filter((key) => before.data[key] !== after.data?.[key]);
  const isAllowed = mayReload || rewritten.every((key) => past.wasIgnored(`${source}.${key}`));
  check('content in use is never lost', isAllowed, `${by} rewrote ${name}, which ${reader.name} reads`);
}

/** For a pod that lacks a source or a key. */
export function checkCouldNotStartAnyway({ cluster: { store }, check }: Simulation, pod: RunningPod): void {
  const { missing } = read(store, pod.ownSpec);
  check(
    'pods always start',
    missing.length > 0,
    `${pod.name} cannot start on its copy of ${read(store, pod.spec).missing}`,
  );
}
