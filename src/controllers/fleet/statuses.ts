import { OwnStatus } from '../own-status.ts';
import { installations } from './pairs.ts';
import { fleetClusters, fleetRegistrations } from './schema.ts';

export const clusterStatus = new OwnStatus(fleetClusters.resource);

/** How a rollout has ended is told with its history. */
export const registrationStatus = new OwnStatus(
  fleetRegistrations.resource,
  {
    Suspended: 'Waiting',
    AwaitingDependency: 'Waiting',
    ClustersUnreachable: 'Stale',
    RolledBack: 'Stale',
  },
  ['ClustersFailed', 'RolledBack'],
);

/** What is wrong with a parent is warned of there, once, so its installations only wait. It also tells of their failures. */
export const installationStatus = new OwnStatus(
  installations,
  {
    AwaitingTurn: 'Waiting',
    Suspended: 'Waiting',
    ClusterUnreachable: 'Waiting',
    AwaitingDependency: 'Waiting',
    AwaitingDependents: 'Waiting',
    DependencyCycle: 'Waiting',
    EmptySelection: 'Waiting',
    InvalidSpec: 'Waiting',
    SourceMissing: 'Waiting',
    NotExported: 'Waiting',
    InvalidManifests: 'Waiting',
  },
  'all',
);
