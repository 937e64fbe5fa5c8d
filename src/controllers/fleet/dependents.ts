import type { View } from '../../engine/view.ts';
import { sameJson } from '../../kube/json.ts';
import { nameSome } from '../../kube/wording.ts';
import type { DependentKind, Removal } from '../controller.ts';
import type { Settings } from '../settings.ts';
import { leaversOf, membersOf } from './members.ts';
import { isWanted } from './pairs.ts';
import { kubeconfigReference, pullSecretReferences, registrationReferences } from './references.ts';
import { ReleaseLoader } from './release-loader.ts';
import { type Cluster, fleetClusters, fleetRegistrations, type Registration } from './schema.ts';
import { clusterStatus, registrationStatus } from './statuses.ts';
import { maxUnavailableOf, stateOf } from './waves.ts';

export function dependents({ operatorNamespace }: Settings): DependentKind[] {
  const registrations: DependentKind<Registration> = {
    watch: fleetRegistrations.watch,
    references(registration) {
      const { spec } = fleetRegistrations.parseSpec(registration);
      return spec
        ? [...registrationReferences(spec, operatorNamespace), ...pullSecretReferences(spec, operatorNamespace)]
        : [];
    },
    effect(registration, changed) {
      const { spec } = fleetRegistrations.parseSpec(registration);
      if (changed.length > 0 && changed.every(({ live }) => live))
        return { action: 'none', why: 'the new credentials are used for the next download' };
      if (spec?.suspend) return { action: 'none', why: 'spec.suspend is set' };
      const most = maxUnavailableOf(spec);
      const pace = most === undefined ? 'all at once' : `${most} at a time`;
      return { action: 're-install', why: `the objects that differ are applied to its clusters, ${pace}` };
    },
    otherInputs(registration, view) {
      const effect = this.effect(registration, [], view);
      return view.list(fleetClusters.watch, { where: (cluster) => isWanted(registration, cluster) }).map((cluster) => ({
        name: `fleetcluster/${cluster.metadata.name}`,
        value: fleetClusters.parseSpec(cluster).spec?.variables ?? {},
        effect,
      }));
    },
    removal,
    rollouts: ({ status }) =>
      (status?.history ?? []).map(({ startedAt, changed, outcome }) => ({
        startedAt,
        action: 're-install',
        causes: changed.map((source) => ({ source })),
        outcome,
      })),
    dependentStatus: (registration) => registrationStatus.dependentStatus(registration),
    async isBehind({ object: registration, view, sources }) {
      const loaded = await new ReleaseLoader(sources, operatorNamespace).load(view, registration);
      if (!loaded.release || leaversOf(view, registration).length > 0) return true;
      return membersOf(view, registration, loaded).some((member) => stateOf(member) !== 'current');
    },
  };
  const clusters: DependentKind<Cluster> = {
    watch: fleetClusters.watch,
    references: (cluster) => [kubeconfigReference(cluster, operatorNamespace) ?? []].flat(),
    effect: () => ({ action: 'none', why: 'the new credentials are used, and nothing is re-installed' }),
    dependentStatus: (cluster) => clusterStatus.dependentStatus(cluster),
  };
  return [registrations, clusters];
}

function removal(
  before: { object: Registration; view: View },
  after: { object: Registration | undefined; view: View },
): Removal | undefined {
  const selectedBy = ({ object, view }: typeof after): string[] =>
    view
      .list(fleetClusters.watch, { where: (cluster) => isWanted(object, cluster) })
      .map(({ metadata }) => metadata.name);
  const [had, has] = [selectedBy(before), new Set(selectedBy(after))];
  const lost = had.filter((name) => !has.has(name)).sort();
  const named = `${lost.length === 1 ? 'cluster' : 'clusters'} ${nameSome(lost)}`;
  if (!after.object) return { message: `removes its objects from ${lost.length > 0 ? named : 'all its clusters'}` };

  const [was, is] = [before.object, after.object].map((object) => fleetRegistrations.parseSpec(object).spec);
  if (lost.length === 0) {
    const isUnseen = before.view.list(fleetClusters.watch).length === 0 && is?.clusterSelector;
    return isUnseen && !sameJson(was?.clusterSelector, is.clusterSelector)
      ? { message: 'removes its objects from any cluster that the new selector leaves out', uncertain: true }
      : undefined;
  }
  const isHeld =
    has.size === 0 && !is?.allowEmpty && lost.some((name) => after.view.get(fleetClusters.watch, { name }));
  const held = isHeld
    ? '; the selector would match no cluster, so knockon holds that until spec.allowEmpty is set'
    : '';
  return { message: `removes its objects from ${named}${held}` };
}
