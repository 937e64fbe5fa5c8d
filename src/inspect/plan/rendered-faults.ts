// A fault in a manifest that the user wrote ends the plan. One in a rendered manifest, which may come from someone
// else's chart or from a made-up variable, only takes that object out of it.
import { ExplainedError } from '../../kube/errors.ts';
import { sameJson } from '../../kube/json.ts';
import type { Resource } from '../../kube/resources.ts';
import { type Finding, finding, keyOfObject } from './objects.ts';
import type { FromFile } from './read-manifests.ts';
import { type StoredFormCache, storedForms } from './stored-form.ts';

export function withoutRenderedFaults(
  [earlier, now]: [readonly FromFile[], readonly FromFile[]],
  resources: readonly Resource[],
  namespace: string,
  cache?: StoredFormCache,
): { earlier: readonly FromFile[]; now: readonly FromFile[]; unknown: Finding[] } {
  const faults = new Map<string, Finding>();
  for (const read of [...earlier, ...now].filter(({ isRendered }) => isRendered)) {
    try {
      storedForms([read], resources, namespace, cache);
    } catch (error) {
      if (!(error instanceof ExplainedError)) throw error;
      faults.set(keyOfObject(read.manifest), finding(read.manifest, `it is not valid as rendered by ${error.message}`));
    }
  }
  if (faults.size === 0) return { earlier, now, unknown: [] };
  const versionsIn = (side: readonly FromFile[], key: string): unknown =>
    side.map(({ manifest }) => manifest).filter((manifest) => keyOfObject(manifest) === key);
  const isSound = ({ manifest }: FromFile): boolean => !faults.has(keyOfObject(manifest));
  return {
    earlier: earlier.filter(isSound),
    now: now.filter(isSound),
    unknown: [...faults].flatMap(([key, fault]) =>
      sameJson(versionsIn(earlier, key), versionsIn(now, key)) ? [] : fault,
    ),
  };
}
