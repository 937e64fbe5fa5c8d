// Tools that may give a workload its new content where knockon would not.
import { valueAt } from '../../kube/json.ts';
import type { Manifest } from '../../kube/objects.ts';
import type { SourceId } from '../../sources/reference.ts';
import type { DependentId } from '../dependents.ts';
import type { BeforeAndAfter } from './before-and-after.ts';
import { groupKindOf } from './objects.ts';
import { identityOf } from './stored-form.ts';

/** By an annotation on a source, the tool that gives it a new name for each content. */
const RENAMERS = {
  'kapp.k14s.io/versioned': 'kapp',
  'strategy.spinnaker.io/versioned': 'Spinnaker',
  'kustomize.config.k8s.io/needs-hash': 'kustomize',
};

/** By an annotation on a workload or a source, the tool that restarts the workload. */
const RESTARTERS = {
  'configmap.fabric8.io/update-on-change': "fabric8's configmapcontroller",
  'operator.1password.io/auto-restart': "1Password's operator",
  'secrets.doppler.com/reload': "Doppler's operator",
  'secrets.infisical.com/auto-reload': "Infisical's operator",
};

/** Words like "kapp may rename its source", if another tool may act on a change to these sources of a workload. */
export function whatOtherToolMayDo(
  workload: DependentId,
  sources: readonly SourceId[],
  { manifests, versionsOf, inKustomization }: BeforeAndAfter,
): string | undefined {
  const own = versionsOf(identityOf(workload, workload));
  const identities = sources.map((source) => identityOf(source, source));
  const theirs = identities.map((identity) => manifests.get(identity));

  const renamer = toolNamedOn(theirs, RENAMERS);
  if (renamer) return `${renamer} may rename the source, which would roll it`;
  const restarter = toolNamedOn([own.is, ...theirs], RESTARTERS);
  if (restarter) return `${restarter} may restart it`;
  if (identities.some((identity) => inKustomization.has(identity)))
    return "the source's file belongs to a kustomization, which may rename it; give plan that folder";
  if (own.is?.metadata.ownerReferences?.some(({ controller }) => controller)) return 'its owner may roll it';
  const isCanaryOfIt = (object: Manifest): boolean =>
    groupKindOf(object) === 'Canary.flagger.app' &&
    object.metadata.namespace === workload.namespace &&
    valueAt(object, ['spec', 'targetRef', 'name']) === workload.name.replace(/-primary$/, '');
  return [...manifests.values()].some(isCanaryOfIt) ? 'Flagger may roll it' : undefined;
}

function toolNamedOn(objects: readonly unknown[], tools: Record<string, string>): string | undefined {
  return Object.entries(tools).find(([annotation]) =>
    objects.some((object) => (valueAt(object, ['metadata', 'annotations', annotation]) ?? 'false') !== 'false'),
  )?.[1];
}
