// Which of a workload's sources are pinned.
import type { View } from '../../../engine/view.ts';
import { isClass, type Reference, SOURCE_KINDS, type SourceKind } from '../../../sources/reference.ts';
import { type Managed, namespaceWatchFor, type Scope, stateOf } from '../managed.ts';

export const NAMESPACE_LABEL = 'knockon.dev/pinning';

/** The kinds of source that it asks to pin and may, and a warning with the fix for the rest. */
export function pinnedKinds(
  managed: Managed,
  view: View,
  { settings }: Scope,
): { kinds: SourceKind[]; warnings: string[] } {
  const { workload, policy, template } = managed;
  const wanted = policy.problems.length > 0 ? kindsInRecord(managed) : policy.pin;
  if (wanted.length === 0) return { kinds: [], warnings: [] };
  const { namespace = '' } = workload.metadata;
  const allowed = settings.dryRun ? [] : settings.workloads.pinning;
  const upgrade = `helm upgrade knockon CHART -n ${settings.operatorNamespace} --reuse-values --set pinning.enabled=true`;
  const label = `kubectl label namespace ${namespace} ${NAMESPACE_LABEL}=enabled --overwrite`;
  const secrets = wanted.includes('Secret') ? ',pinning.secrets=true' : '';
  if (allowed.length === 0)
    return {
      kinds: [],
      warnings: [`This workload asks for pinning, which is off. Run "${upgrade}${secrets}", and "${label}".`],
    };
  const labelled = view.get(namespaceWatchFor(settings), { name: namespace })?.metadata.labels?.[NAMESPACE_LABEL];
  if (settings.workloads.rollbackExcept?.includes(namespace))
    return {
      kinds: [],
      warnings: ['This workload asks for pinning, which --on-failure=rollback leaves off in this namespace.'],
    };
  if (labelled !== 'enabled' && !settings.workloads.rollbackExcept)
    return {
      kinds: [],
      warnings: [`This workload asks for pinning, which its namespace has not enabled. Run "${label}".`],
    };
  const kinds = wanted.filter((kind) => allowed.includes(kind));
  const refused = wanted.filter((kind) => !kinds.includes(kind));
  const warnings = refused.map(
    (kind) => `This workload asks to pin ${kind}s, which knockon may not write. Run "${upgrade}${secrets}".`,
  );
  const other = template.references.find(({ source }) => !isClass(source))?.source.kind;
  if (other && wanted === policy.pin && !policy.pinsByDefault && !hasSourceToPin(managed))
    warnings.push(
      `Nothing is pinned or rolled back, since this workload reads only ${other}s. To pin those, set knockon.dev/pin: ${other.toLowerCase()}s.`,
    );
  return { kinds, warnings };
}

/** While an annotation cannot be read, what was pinned stays pinned, so that a typo does not undo a rollback. */
function kindsInRecord(managed: Managed): SourceKind[] {
  const pinned = Object.keys(stateOf(managed)?.targets ?? {});
  return SOURCE_KINDS.filter((kind) => pinned.some((source) => source.startsWith(`${kind.toLowerCase()}/`)));
}

/** Whether its pods read any source of a kind that it asks to pin. */
export function hasSourceToPin({ policy, template }: Managed): boolean {
  return template.references.some(({ source }) => policy.pin.includes(source.kind));
}

/** Whether a pod would read this source through its spec, with some key that counts. */
export function isPinnable({ source, declared, keys }: Reference, kinds: readonly SourceKind[]): boolean {
  return kinds.includes(source.kind) && !declared && keys?.length !== 0;
}
