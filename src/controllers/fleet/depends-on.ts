// `dependsOn`: on each cluster, a registration comes after those that it names, and leaves before them.
import { findCondition } from '../../engine/conditions.ts';
import type { View } from '../../engine/view.ts';
import { nameSome } from '../../kube/wording.ts';
import { type Hold, installationName, installationWatch, isWanted, registrationSpecs, sameRevision } from './pairs.ts';
import { type Cluster, fleetRegistrations, type Installation, type Registration } from './schema.ts';

/** The names around a cycle that leads back to this registration, beginning and ending with its own. */
export function cycleThrough(view: View, registration: Registration): string[] | undefined {
  const { name: start } = registration.metadata;
  // The loop also visits what is added to the map on the way.
  const paths = new Map([[start, [start]]]);
  for (const [name, path] of paths) {
    for (const next of dependenciesOf(name === start ? registration : view.get(registrationSpecs, { name }))) {
      if (next === start) return [...path, start];
      if (!paths.has(next)) paths.set(next, [...path, next]);
    }
  }
  return undefined;
}

export function cycleHold(view: View, registration: Registration): Hold | undefined {
  const cycle = cycleThrough(view, registration);
  const message = `spec.dependsOn makes a cycle, ${cycle?.join(' → ')}; take one of these out`;
  return cycle && { reason: 'DependencyCycle', message };
}

/** Why a registration may not yet be installed or changed on a cluster. */
export function dependencyHold(view: View, registration: Registration, cluster: Cluster): Hold | undefined {
  const whyNot = (name: string): string | undefined => {
    const other = view.get(registrationSpecs, { name });
    if (!other) return 'does not exist';
    if (!isWanted(other, cluster)) return 'is not for this cluster';
    return isServing(installationOn(view, name, cluster)) ? undefined : 'is not yet healthy on this cluster';
  };
  for (const name of dependenciesOf(registration)) {
    const why = whyNot(name);
    if (why) return { reason: 'AwaitingDependency', message: `it depends on ${name}, which ${why}` };
  }
  return undefined;
}

/** Why a registration may not yet be removed from a cluster. A cycle has no first, so it holds nothing. */
export function dependentsHold(view: View, registration: Registration, cluster: Cluster): Hold | undefined {
  const { name } = registration.metadata;
  const cycle = cycleThrough(view, registration) ?? [];
  const dependents = view
    .list(registrationSpecs, { where: (other) => dependenciesOf(other).includes(name) })
    .map(({ metadata }) => metadata.name)
    .filter((other) => !cycle.includes(other) && installationOn(view, other, cluster)?.status?.inventory?.length);
  if (dependents.length === 0) return undefined;
  const message = `it stays until what depends on it has left this cluster: ${nameSome(dependents.sort())}`;
  return { reason: 'AwaitingDependents', message };
}

function dependenciesOf(registration: Registration | undefined): readonly string[] {
  return (registration && fleetRegistrations.parseSpec(registration).spec?.dependsOn) ?? [];
}

function installationOn(view: View, registration: string, { metadata }: Cluster): Installation | undefined {
  return view.get(installationWatch, { name: installationName(registration, metadata.name) });
}

/** It is healthy on what it has, and is not in the middle of a change. */
function isServing(installation: Installation | undefined): boolean {
  const { taken, completed, rolledBack } = installation?.status ?? {};
  if (!installation || !sameRevision(taken, installation.spec.revision) || (!completed && !rolledBack)) return false;
  return findCondition(installation, 'Healthy')?.status === 'True';
}
