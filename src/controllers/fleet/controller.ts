import { OrphanMarkers } from '../../bundles/orphaning.ts';
import { allow } from '../../engine/rbac.ts';
import { leases, secrets } from '../../kube/resources.ts';
import { declareController, ownKindRules } from '../declare.ts';
import { addDependentLoop } from '../dependent-loop.ts';
import { Charts } from './charts/charts.ts';
import { clusterLoop } from './clusters.ts';
import { Connections } from './connections.ts';
import { dependents } from './dependents.ts';
import type { Fleet } from './fleet.ts';
import { InstallationReconciler } from './installations.ts';
import { installationWatch, registrationSpecs } from './pairs.ts';
import { registrationLoop } from './registrations.ts';
import { ReleaseLoader } from './release-loader.ts';
import { fleetClusters, fleetInstallations, fleetRegistrations } from './schema.ts';
import { Store } from './store.ts';

export const controller = declareController({
  kinds: [fleetClusters, fleetRegistrations, fleetInstallations],
  watches: [
    { watch: registrationSpecs },
    { watch: fleetClusters.watch, inspected: true },
    { watch: installationWatch, inspected: true },
  ],
  // What it may do on another cluster is up to that cluster's kubeconfig.
  rules: [
    ...ownKindRules(fleetClusters, 'patch'),
    ...ownKindRules(fleetRegistrations, 'patch'),
    ...ownKindRules(fleetInstallations, 'patch', 'create', 'delete'),
    allow('operator', ['get', 'create', 'delete'], leases),
    allow('operator', ['get', 'create', 'delete'], secrets),
  ],
  dependents,
  setUp(runtime) {
    const { operatorNamespace } = runtime.settings;
    const store = new Store(runtime);
    const fleet: Fleet = {
      ...runtime,
      connections: new Connections(runtime),
      releases: new ReleaseLoader(runtime.sources, operatorNamespace),
      store,
      charts: new Charts(runtime, store),
      markers: {
        registration: new OrphanMarkers(fleetRegistrations.resource, operatorNamespace),
        cluster: new OrphanMarkers(fleetClusters.resource, operatorNamespace),
      },
      probe: (cluster) => clusters.wake(cluster),
    };
    const clusters = addDependentLoop(runtime, clusterLoop(fleet));
    addDependentLoop(runtime, registrationLoop(fleet));
    // An installation has no sources of its own, and is read again after it has queued behind others on its cluster.
    runtime.addLoop(new InstallationReconciler(fleet));
  },
});
