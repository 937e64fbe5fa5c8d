import { OwnStatus } from '../own-status.ts';
import { installations } from './pairs.ts';
import { fleetClusters, fleetRegistrations } from './schema.ts';

export const clusterStatus = new OwnStatus(fleetClusters.resource);

export const registrationStatus = new OwnStatus(fleetRegistrations.resource, {
  Suspended: 'Waiting',
  ClustersUnreachable: 'Stale',
});

/** What is wrong with a parent is warned of there, once, so its installations only wait. */
export const installationStatus = new OwnStatus(installations, {
  AwaitingTurn: 'Waiting',
  Suspended: 'Waiting',
  ClusterUnreachable: 'Waiting',
  EmptySelection: 'Waiting',
  InvalidSpec: 'Waiting',
  SourceMissing: 'Waiting',
  NotExported: 'Waiting',
  InvalidManifests: 'Waiting',
});
