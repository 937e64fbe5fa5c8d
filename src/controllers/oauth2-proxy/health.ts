import type { Deployment } from 'kubernetes-types/apps/v1.js';
import type { PodStatus } from 'kubernetes-types/core/v1.js';
import { Stalled, Waiting } from '../../engine/index.ts';
import type { ObjectName } from '../../kube/objects.ts';
import { cannotCreatePods, deploymentRollout } from '../../kube/rollout.ts';
import { CONTAINER, INSTANCE_LABEL } from './layout.ts';
import type { NotReady } from './status.ts';

const PULL_FAILURES = ['ErrImagePull', 'ImagePullBackOff', 'ErrImageNeverPull', 'InvalidImageName'];

/**
 * Why a pod does not serve, if waiting is unlikely to help. The words stay the same through a crash loop, so that
 * it causes no writes. They hold nothing that the proxy printed, since it quotes its config.
 */
export function troubleOf({ name, namespace }: ObjectName, status: PodStatus | undefined): string | undefined {
  const container = status?.containerStatuses?.find((each) => each.name === CONTAINER);
  if (!container || container.ready) return undefined;
  const waiting = container.state?.waiting?.reason ?? '';
  if (PULL_FAILURES.includes(waiting))
    return `pod ${name} cannot pull its image; check spec.image and spec.imagePullSecrets`;
  const ended = container.state?.terminated ?? container.lastState?.terminated;
  if (ended?.reason === 'OOMKilled') return `pod ${name} ran out of memory; raise the limit in spec.resources`;
  return (
    ended && `the proxy exits with status ${ended.exitCode}; to see why, run "kubectl logs -n ${namespace} ${name}"`
  );
}

export function isRolledOut(deployment: Deployment): boolean {
  const { phase, observedGeneration } = deploymentRollout(deployment);
  return phase === 'done' && observedGeneration === deployment.metadata?.generation;
}

/** `trouble` is that of a pod made from the present template. */
export function judgeRollout(deployment: Deployment, trouble: string | undefined): NotReady {
  if (isRolledOut(deployment)) return undefined;
  const failure = trouble ?? failureOf(deployment);
  if (failure === undefined) return new Waiting('Reconciling', 'Waiting for the pods to be current and ready');
  const state = deployment.status?.readyReplicas ? 'Other pods keep serving, but new ones do not' : 'No pod is serving';
  return new Stalled('RolloutFailed', `${state}: ${failure}`);
}

function failureOf(deployment: Deployment): string | undefined {
  const { phase, observedGeneration } = deploymentRollout(deployment);
  if (observedGeneration !== deployment.metadata?.generation) return undefined;
  const see = `see "kubectl describe -n ${deployment.metadata.namespace} replicasets,pods -l ${INSTANCE_LABEL}=${deployment.metadata.name}"`;
  if (cannotCreatePods(deployment)) return `the cluster refuses to create them; ${see}`;
  return phase === 'failed' ? `they were not ready by the Deployment's deadline; ${see}` : undefined;
}
