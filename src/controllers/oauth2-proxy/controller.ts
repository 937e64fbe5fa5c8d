import { allow, READ } from '../../engine/rbac.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { configMaps, deployments, pods, replicaSets, secrets, services } from '../../kube/resources.ts';
import type { Controller, DependentKind } from '../controller.ts';
import { proxyReconciler } from './reconcile.ts';
import { CONFIG_ROUTE, originsOf, referencesOf } from './references.ts';
import { type OAuth2Proxy, oauth2Proxies } from './schema.ts';
import { ownedConfigMaps, ownedDeployments, ownedSecrets, ownedServices, podHealth } from './watches.ts';

const proxies: DependentKind<OAuth2Proxy> = {
  watch: oauth2Proxies.watch,
  references(proxy) {
    const { spec } = oauth2Proxies.parseSpec(proxy);
    const generated = proxy.status?.generatedCookieSecret !== undefined;
    return spec ? referencesOf(originsOf(proxy.metadata, spec, generated)) : [];
  },
  effect(_proxy, changed) {
    const consumed = changed.filter(({ route }) => route !== CONFIG_ROUTE);
    if (consumed.length === 0) return { action: 'none', why: 'knockon writes this ConfigMap from spec.config' };
    return consumed.every(({ live }) => live)
      ? { action: 'refresh', why: 'the proxy reads these files again by itself' }
      : { action: 'restart', why: 'the proxy reads its environment only when it starts' };
  },
};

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
