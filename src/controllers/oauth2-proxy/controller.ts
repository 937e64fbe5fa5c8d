import { allow, READ } from '../../engine/rbac.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { configMaps, deployments, pods, replicaSets, secrets, services } from '../../kube/resources.ts';
import type { Controller } from '../controller.ts';
import { proxies } from './dependents.ts';
import { proxyReconciler } from './reconcile.ts';
import { oauth2Proxies } from './schema.ts';
import { ownedConfigMaps, ownedDeployments, ownedSecrets, ownedServices, podHealth } from './watches.ts';

export const controller: Controller = {
  kinds: [oauth2Proxies],
  rules: [
    allow('watched', READ, oauth2Proxies.resource),
    allow('watched', ['patch'], oauth2Proxies.resource, { subresource: 'status' }),
    ...[configMaps, secrets, services, deployments].map((owned) =>
      allow('watched', [...READ, 'create', 'patch'], owned),
    ),
    allow('watched', ['list'], replicaSets),
    allow('watched', ['list', 'watch', 'patch'], pods),
  ],
  dependents: () => [proxies],
  setUp(runtime) {
    for (const watch of [ownedConfigMaps, ownedSecrets, ownedServices, ownedDeployments, podHealth])
      runtime.cache.add<KubeObject>(watch);
    runtime.addLoop(proxyReconciler(runtime));
  },
};
