import { Counter } from 'prom-client';
import { allow, READ } from '../../engine/rbac.ts';
import { keyOf, type KubeObject } from '../../kube/objects.ts';
import {
  configMaps,
  controllerRevisions,
  disruptionBudgets,
  jobs,
  namespaces,
  pods,
  replicaSets,
  secrets,
  serviceAccounts,
} from '../../kube/resources.ts';
import { classMetadata } from '../../sources/metadata.ts';
import type { Controller } from '../controller.ts';
import { mountWatch } from './observe/csi/mounts.ts';
import { workloadDependents } from './dependents.ts';
import { experiments } from './kinds/argo-rollout.ts';
import { groupKindOf } from './kinds/kind.ts';
import { workloadKinds } from './kinds/catalog.ts';
import { namespaceWatchFor } from './managed.ts';
import { RolloutCap } from './pacing/rollout-cap.ts';
import { Stages } from './pacing/stages.ts';
import { AlertPoller } from './observe/alerts.ts';
import { CERTIFICATE_SECRET, webhookConfigurations, webhookNameFor } from './webhook/names.ts';
import { PodWatches } from './observe/pods/watches.ts';
import { optsIn } from './policy/namespace-defaults.ts';
import { WorkloadReconciler } from './reconcile.ts';
import { Reports } from './reports.ts';
import { PRESET_RESOURCES } from './settings.ts';
import { type Workload, workloadWatches } from './workload.ts';

export const controller: Controller = {
  kinds: [],
  rules: [
    ...[...workloadKinds.values()].map(({ resource, canBeSwitchedOff }) =>
      allow('watched', [...READ, 'patch'], resource, canBeSwitchedOff ? { feature: resource.plural } : {}),
    ),
    ...[...workloadKinds.values()]
      .filter(({ statusStoresAnnotations }) => statusStoresAnnotations)
      .map(({ resource }) => allow('watched', ['patch'], resource, { subresource: 'status' })),
    ...Object.entries(PRESET_RESOURCES).flatMap(([name, { group, plurals }]) =>
      plurals.map((plural) => allow('watched', [...READ, 'patch'], { group, plural }, { feature: `preset:${name}` })),
    ),
    allow('watched', ['list', 'watch'], classMetadata.resource, { feature: 'csi' }),
    allow('watched', ['list', 'watch'], mountWatch.resource, { feature: 'csi' }),
    allow('watched', ['get', 'create', 'patch'], jobs, { feature: 'reruns' }),
    allow('watched', ['list', 'watch', 'patch'], pods),
    allow('watched', ['list'], replicaSets),
    allow('watched', ['list'], controllerRevisions),
    allow('watched', ['list'], disruptionBudgets),
    allow('watched', ['create'], pods, { subresource: 'eviction' }),
    // An exec over WebSocket is a GET, and newer servers ask for `create` as well.
    allow('watched', ['get', 'create'], pods, { subresource: 'exec', feature: 'signals' }),
    allow('cluster', ['list', 'watch'], namespaces, { feature: 'cluster-wide' }),
    allow('cluster', ['list', 'watch'], namespaces, { feature: 'pinning' }),
    allow('cluster', ['get', 'patch'], webhookConfigurations, {
      feature: 'pinning',
      resourceNames: [webhookNameFor()],
    }),
    allow('operator', ['get', 'patch'], secrets, { feature: 'pinning', resourceNames: [CERTIFICATE_SECRET] }),
    allow('watched', ['get'], replicaSets, { feature: 'pinning' }),
    allow('watched', ['get'], experiments, { feature: 'pinning' }),
    allow('watched', ['get'], serviceAccounts, { feature: 'pinning-secrets' }),
    allow('watched', ['create', 'patch', 'delete'], configMaps, { feature: 'pinning' }),
    allow('watched', ['create', 'patch', 'delete'], secrets, { feature: 'pinning-secrets' }),
  ],

  dependents: workloadDependents,

  setUp(runtime) {
    const { settings, cache } = runtime;
    const { maxConcurrentRollouts: limit, stages, prometheus } = settings.workloads;
    const { store: namespaceStore } = cache.add(namespaceWatchFor(settings));
    const isOptedIn = (name: string): boolean => optsIn(namespaceStore.get({ name })?.defaults);
    const scope = { settings, watches: workloadWatches(settings, { isOptedIn }) };
    if (settings.workloads.csi) for (const watch of [classMetadata, mountWatch]) cache.add<KubeObject>(watch);
    const notPinned = new Counter({
      name: 'knockon_pods_not_pinned_total',
      help: 'Times that the webhook left a new pod to read a source itself.',
      registers: [runtime.registry],
    });
    const pins = settings.workloads.pinning.length > 0 && !settings.dryRun;
    if (pins)
      runtime.manager.addService(async (ended) =>
        (await import('./webhook/webhook.ts')).serveWebhook(runtime, scope, notPinned, ended),
      );
    const wakeKey = (kind: string, key: string): void => loops.get(kind)?.wake(key);
    const wake = ({ kind, metadata }: Workload): void => wakeKey(groupKindOf(kind.resource), keyOf(metadata));
    const shared = {
      runtime,
      scope,
      reports: new Reports(runtime, scope),
      podWatches: new PodWatches(runtime.manager),
      alerts: prometheus && new AlertPoller(prometheus, runtime.clock),
      // A dry run writes no records, and stages are read from those.
      stages: stages && !settings.dryRun ? new Stages(runtime, scope, wake) : undefined,
      cap: limit ? new RolloutCap(limit, runtime, scope, wake) : undefined,
    };
    const loops = new Map(
      [...scope.watches].map(([kind, watch]) => [
        kind,
        runtime.addLoop(new WorkloadReconciler(watch, shared, (key) => wakeKey(kind, key))),
      ]),
    );
  },
};
