import type { Pod } from 'kubernetes-types/core/v1.js';
import { CONTROLLER_LABEL, ownedWatchOf } from '../../engine/owned.ts';
import { trimmedWatchOf } from '../../engine/view.ts';
import { bareMetadata, type KubeObject, type Stored } from '../../kube/objects.ts';
import { configMaps, deployments, pods, secrets, services } from '../../kube/resources.ts';
import { troubleOf } from './health.ts';
import { CONTROLLER, INSTANCE_LABEL } from './manifests.ts';

export const ownedConfigMaps = ownedWatchOf(configMaps, CONTROLLER);
export const ownedSecrets = ownedWatchOf(secrets, CONTROLLER);
export const ownedServices = ownedWatchOf(services, CONTROLLER);
export const ownedDeployments = ownedWatchOf(deployments, CONTROLLER);

interface PodHealth extends KubeObject {
  proxy: string;
  trouble: string | undefined;
}

/** Only pods with our label, indexed by their proxy's name. A label proves nothing, so check the owners too. */
export const podHealth = trimmedWatchOf<Stored<Pod>, PodHealth>(pods, {
  labels: { matchLabels: { [CONTROLLER_LABEL]: CONTROLLER } },
  trim: ({ metadata, status }) => ({
    metadata: bareMetadata(metadata),
    proxy: metadata.labels?.[INSTANCE_LABEL] ?? '',
    trouble: troubleOf(metadata, status),
  }),
  index: ({ proxy }) => [proxy],
});
