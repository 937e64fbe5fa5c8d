import { PAUSE_CONFIG_MAP } from '../delivery/pause.ts';
import { LEASE_NAME } from '../engine/leader.ts';
import { allow, READ, type Rule } from '../engine/rbac.ts';
import { configMaps, events, leases, secrets } from '../kube/resources.ts';
import { KEY_SECRET } from '../sources/key.ts';
import type { Controller } from './controller.ts';
import type { ControllerName } from './names.ts';

export async function loadController(name: ControllerName): Promise<Controller> {
  const module = (await import(`./${name}/controller.ts`)) as { controller: Controller };
  return module.controller;
}

/** What the operator needs whichever controllers run. */
export const engineRules: readonly Rule[] = [
  allow('watched', READ, configMaps, { feature: 'configmaps' }),
  allow('watched', READ, secrets, { feature: 'secrets' }),
  allow('watched', ['get', 'create'], events),
  // RBAC cannot limit `create` by name.
  allow('operator', ['create'], leases),
  allow('operator', ['get', 'patch'], leases, { resourceNames: [LEASE_NAME] }),
  allow('operator', ['create'], secrets),
  allow('operator', ['get'], secrets, { resourceNames: [KEY_SECRET] }),
  allow('operator', ['list', 'watch'], configMaps, { resourceNames: [PAUSE_CONFIG_MAP] }),
];
