import { allow } from '../../engine/rbac.ts';
import { declareController, type DeclaredWatch } from '../declare.ts';
import { gatewayClassWatch } from './classes.ts';
import { dependents } from './dependents.ts';
import { serviceWatch, sliceWatch } from './endpoints.ts';
import { TargetReconciler } from './reconcile.ts';
import {
  gatewayWatch,
  grantWatch,
  ingressClassWatch,
  ingressWatch,
  listenerSetWatch,
  namespaceWatch,
} from './referrers.ts';
import { certificateTargets } from './schema.ts';

const referrers = [
  certificateTargets.watch,
  ingressWatch,
  ingressClassWatch,
  gatewayWatch,
  listenerSetWatch,
  grantWatch,
];

export const controller = declareController({
  kinds: [certificateTargets],
  watches: [
    ...referrers.map((watch): DeclaredWatch => ({ watch, scope: 'cluster', inspected: true })),
    ...[serviceWatch, sliceWatch, namespaceWatch, gatewayClassWatch].map((watch): DeclaredWatch => ({
      watch,
      scope: 'cluster',
    })),
  ],
  rules: [allow('cluster', ['patch'], certificateTargets.resource, { subresource: 'status' })],
  dependents: () => dependents,
  setUp(runtime) {
    // This is not the shared loop for dependents. A proxy forgets its certificates when it restarts, so each endpoint
    // is synced without end, and the pause and the quiet period apply to each certificate, not to the target.
    const loop = runtime.addLoop(new TargetReconciler(runtime, (name): void => loop.wake(name)));
  },
});
