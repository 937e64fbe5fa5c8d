// What knockon says of files that rotate under a pod, and whose rotations it does not follow.
import type { WorkloadState } from '../../../delivery/workload-state/state.ts';
import { nameSome } from '../../../kube/wording.ts';
import { isClass, sourceName } from '../../../sources/reference.ts';
import type { Settings } from '../../settings.ts';
import type { Managed } from '../managed.ts';

export function notFollowedWarnings(managed: Managed, classes: WorkloadState['classes'], settings: Settings): string[] {
  const volumes = managed.template.certificateVolumes.map(
    (name) =>
      `volume/${name} is not followed: the kubelet renews its pod certificate or trust bundle, and knockon cannot see when. Have the app read those files again.`,
  );
  return [...volumes, ...classWarnings(managed, classes, settings)];
}

function classWarnings(
  { template, policy, workload }: Managed,
  classes: WorkloadState['classes'] = {},
  { workloads }: Settings,
): string[] {
  if (!workloads.csi) {
    const mounted = policy.follows.SecretProviderClass === 'all' ? template.references.map(({ source }) => source) : [];
    const ignored = policy.ignored.flatMap(({ source, key }) => (key === undefined ? sourceName(source) : []));
    const unfollowed = [...mounted, ...policy.also].filter(
      (source) => isClass(source) && !ignored.includes(sourceName(source)),
    );
    return [...new Set(unfollowed.map((source) => sourceName(source, workload.metadata.namespace)))].map(
      (name) =>
        `${name} is not followed, so its rotations reach no process. Run knockon with --enable-csi-integration, or name it in knockon.dev/ignore.`,
    );
  }
  return Object.entries(classes).flatMap(([name, objects]) => {
    const unversioned = objects.filter(({ version }) => version === undefined).map(({ id }) => id);
    const restless = objects.filter(({ held }) => held !== undefined).map(({ id }) => id);
    return [
      unversioned.length > 0 &&
        `${name} is not followed for ${nameSome(unversioned)}: its provider gives no version, so a rotation cannot be seen. Look at the provider's log.`,
      restless.length > 0 &&
        `${name} is not followed for ${nameSome(restless)}: the version keeps changing, and no two pods agree on one, as when each read makes a new credential. Have the app read the file again, and name the object in knockon.dev/ignore.`,
    ].filter((warning) => warning !== false);
  });
}

export function isNotFollowedWarning(warning: string): boolean {
  return /^(secretproviderclass|volume)\//.test(warning);
}
