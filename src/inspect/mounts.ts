// The content of a SecretProviderClass is not in the class, but in the status of each pod that mounts it.
import { type Mount, mountWatch } from '../controllers/workloads/observe/csi/mounts.ts';
import type { View } from '../engine/view.ts';
import { keyOf } from '../kube/objects.ts';
import { isClass, type Reference } from '../sources/reference.ts';
import { isIgnored } from './dependents.ts';
import type { Survey } from './survey.ts';

/** Those of the classes that these references follow. */
export function readMounts(references: readonly Reference[], view: View): Mount[] {
  return followedClasses(references).flatMap(({ source }) =>
    view.list(mountWatch, { namespace: source.namespace, term: keyOf(source) }),
  );
}

export function areMountsHidden(references: readonly Reference[], isConclusive: Survey['isConclusive']): boolean {
  return followedClasses(references).some(
    ({ source: { namespace } }) => !isConclusive(mountWatch.resource, { namespace, name: '' }),
  );
}

function followedClasses(references: readonly Reference[]): Reference[] {
  return references.filter((reference) => isClass(reference.source) && !isIgnored(reference));
}
