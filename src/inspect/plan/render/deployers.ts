// The kinds that stand for other manifests, which a controller renders in the cluster.
import { isJsonObject, valueAt } from '../../../kube/json.ts';
import type { Manifest } from '../../../kube/objects.ts';
import { groupKindOf } from '../objects.ts';
import { renderApplication } from './argo-application.ts';
import { renderFluxKustomization } from './flux-kustomization.ts';
import { renderHelmRelease } from './helm-release.ts';
import type { Rendered, Rendering } from './rendering.ts';

export interface Deployer {
  render(object: Manifest, rendering: Rendering): Promise<Rendered[]>;
  /** Whether its objects are applied on the server's side, or by Helm. */
  serverSide: boolean;
}

const DEPLOYERS = new Map<string, Deployer>([
  ['Kustomization.kustomize.toolkit.fluxcd.io', { render: renderFluxKustomization, serverSide: true }],
  ['HelmRelease.helm.toolkit.fluxcd.io', { render: renderHelmRelease, serverSide: true }],
  ['Application.argoproj.io', { render: renderApplication, serverSide: false }],
]);

export function deployerOf(object: Manifest): Deployer | undefined {
  return DEPLOYERS.get(groupKindOf(object));
}

/** Fields that say when and how to deploy, and not what. */
const PROCEDURE =
  /^(interval|retryInterval|timeout|dependsOn|wait|prune|force|healthChecks|healthCheckExprs|deletionPolicy|install|upgrade|rollback|uninstall|test|driftDetection|maxHistory|verify|syncPolicy|ignoreDifferences|revisionHistoryLimit|project|info)$/;

/** The part of a deployer, or of an object that it uses, on which its manifests depend. */
export function essenceOf({ spec, data, stringData }: Manifest): unknown {
  return [
    Object.entries(isJsonObject(spec) ? spec : {})
      .filter(([field]) => !PROCEDURE.test(field))
      .sort(),
    data,
    stringData,
  ];
}

/** Whether it may take something from another deployer's manifests, and so is best rendered after those. */
export function needsOthers(object: Manifest): boolean {
  return (
    object.kind === 'HelmRelease' ||
    valueAt(object, ['spec', 'postBuild', 'substituteFrom']) !== undefined ||
    valueAt(object, ['spec', 'sourceRef', 'kind']) === 'ExternalArtifact'
  );
}
