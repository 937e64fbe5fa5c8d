// A download or a ConfigMap that was cut short is still valid YAML. Taken at its word, it would prune the rest.
import { groupKindOf, type InventoryEntry, isNamespace } from '../../bundles/inventory.ts';
import type { Plan } from '../../bundles/plan.ts';
import { Stalled } from '../../engine/not-ready.ts';
import { nameSome } from '../../kube/wording.ts';

/** How many objects there are of each kind. */
export type KindCounts = Record<string, number>;

const WORKLOADS = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps'];
/** A new version may drop a Role or a Service, but hardly the last of one of these. They also come last in a release. */
const ESSENTIAL = [
  ...WORKLOADS,
  'MutatingWebhookConfiguration.admissionregistration.k8s.io',
  'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
];

/** Counts `objects` but for as many of each kind as `except` has. A Namespace is never installed. */
export function countKinds(
  objects: readonly Pick<InventoryEntry, 'apiVersion' | 'kind'>[],
  except: KindCounts = {},
): KindCounts {
  const counts = new Map<string, number>();
  for (const kind of objects.filter((object) => !isNamespace(object)).map(groupKindOf))
    counts.set(kind, (counts.get(kind) ?? -(except[kind] ?? 0)) + 1);
  return Object.fromEntries([...counts].filter(([, count]) => count > 0));
}

/** Throws `Stalled` if a release has lost objects. `before` is what the installed one had, and is empty if there is none. */
export function checkComplete(
  { obsolete }: Pick<Plan, 'obsolete'>,
  { before, now, isSameVersion }: { before: KindCounts; now: KindCounts; isSameVersion: boolean },
): void {
  const pruned = new Set(obsolete.map(groupKindOf));
  const hasLost = (kind: string): boolean =>
    isSameVersion ? (now[kind] ?? 0) < (before[kind] ?? 0) : ESSENTIAL.includes(kind) && !now[kind];
  const lost = Object.keys(before).filter((kind) => pruned.has(kind) && hasLost(kind));
  const servesNothing = Object.keys(before).length === 0 && now.Service && !WORKLOADS.some((kind) => now[kind]);
  if (lost.length === 0 && !servesNothing) return;
  const fault = servesNothing
    ? 'have a Service and no Deployment'
    : `lack objects that are installed (${nameSome(lost.map((kind) => kind.replace(/\..*/, '')))})`;
  throw new Stalled(
    'IncompleteRelease',
    `the release's components ${fault}, so nothing is changed; check that they were not cut short, or set spec.allowEmpty to accept them`,
  );
}
