import { allow } from '../../engine/rbac.ts';
import type { Watch } from '../../engine/view.ts';
import type { Controller } from '../controller.ts';
import { dependents } from './dependents.ts';
import { serviceWatch, sliceWatch } from './endpoints.ts';
import { TargetReconciler } from './reconcile.ts';
import { gatewayWatch, grantWatch, ingressClassWatch, ingressWatch } from './referrers.ts';
import { certificateTargets } from './schema.ts';

const watches: Watch[] = [
  certificateTargets.watch,
  ingressWatch,
  ingressClassWatch,
  gatewayWatch,
  grantWatch,
  serviceWatch,
  sliceWatch,
];

export const controller: Controller = {
  kinds: [certificateTargets],
  rules: [
    ...watches.map(({ resource }) => allow('cluster', ['list', 'watch'], resource)),
    allow('cluster', ['patch'], certificateTargets.resource, { subresource: 'status' }),
  ],
  dependents: () => dependents,
  setUp(runtime) {
    for (const watch of watches) runtime.cache.add(watch);
    const loop = runtime.addLoop(new TargetReconciler(runtime, (name): void => loop.wake(name)));
  },
};
