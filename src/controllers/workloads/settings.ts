import type { ListenAddress } from '../../engine/health-server.ts';
import { MINUTE } from '../../kube/clock.ts';
import type { LabelSelector } from '../../kube/selectors.ts';
import type { SourceKind } from '../../sources/reference.ts';
import type { WorkloadKind } from './kinds/kind.ts';

export const WORKLOAD_KINDS = ['Deployment', 'StatefulSet', 'DaemonSet', 'Rollout', 'CronJob', 'Job'] as const;
export type WorkloadKindName = (typeof WORKLOAD_KINDS)[number];

const SHORT_NAMES: Record<string, WorkloadKindName> = {
  deploy: 'Deployment',
  sts: 'StatefulSet',
  ds: 'DaemonSet',
  ro: 'Rollout',
  cj: 'CronJob',
};

/** Takes kubectl's spellings, in any case. */
export function parseWorkloadKind(text: string): WorkloadKindName | undefined {
  const word = text.toLowerCase().replace(/\..*/, '');
  return Object.hasOwn(SHORT_NAMES, word)
    ? SHORT_NAMES[word]
    : WORKLOAD_KINDS.find((kind) => [kind.toLowerCase(), `${kind.toLowerCase()}s`].includes(word));
}

/** What each preset of `--workload-kinds` needs rights on. The presets themselves are loaded only when one is used. */
export const PRESET_RESOURCES = {
  deploymentconfigs: { group: 'apps.openshift.io', plurals: ['deploymentconfigs'] },
  kruise: { group: 'apps.kruise.io', plurals: ['clonesets', 'statefulsets'] },
  'knative-services': { group: 'serving.knative.dev', plurals: ['services'] },
  leaderworkersets: { group: 'leaderworkerset.x-k8s.io', plurals: ['leaderworkersets'] },
  'cnpg-clusters': { group: 'postgresql.cnpg.io', plurals: ['clusters'] },
};
export type PresetName = keyof typeof PRESET_RESOURCES;

export const PEERS = ['reloader', 'wave'] as const;

/** Reloader's annotations that its flags can rename, by the name of the flag. */
export const RELOADER_ANNOTATIONS = {
  autoAnnotation: 'reloader.stakater.com/auto',
  configmapAutoAnnotation: 'configmap.reloader.stakater.com/auto',
  secretAutoAnnotation: 'secret.reloader.stakater.com/auto',
  configmapAnnotation: 'configmap.reloader.stakater.com/reload',
  secretAnnotation: 'secret.reloader.stakater.com/reload',
  configmapExcludeAnnotation: 'configmaps.exclude.reloader.stakater.com/reload',
  secretExcludeAnnotation: 'secrets.exclude.reloader.stakater.com/reload',
  secretproviderclassAutoAnnotation: 'secretproviderclass.reloader.stakater.com/auto',
  secretproviderclassAnnotation: 'secretproviderclass.reloader.stakater.com/reload',
  secretproviderclassExcludeAnnotation: 'secretproviderclasses.exclude.reloader.stakater.com/reload',
  autoSearchAnnotation: 'reloader.stakater.com/search',
  searchMatchAnnotation: 'reloader.stakater.com/match',
  ignoreAnnotation: 'reloader.stakater.com/ignore',
  pauseDeploymentAnnotation: 'deployment.reloader.stakater.com/pause-period',
  pauseDeploymentTimeAnnotation: 'deployment.reloader.stakater.com/paused-at',
};

/** Reloader's `ALERT_*` webhook. */
export interface AlertSettings {
  url: string;
  sink: string;
  prefix: string;
  proxy: string | undefined;
}

export interface PrometheusSettings {
  url: string;
  tokenFile: string | undefined;
  caFile: string | undefined;
}

export interface WorkloadSettings {
  /** Whose annotations count beside our own. */
  peers: readonly (typeof PEERS)[number][];
  /** The built-in kinds that are watched. No other is ever requested. */
  kinds: readonly WorkloadKindName[];
  /** Presets, files and JSON, as the flag gave them, and the kinds that `withDescribedKinds` makes of them. */
  workloadKinds: readonly string[];
  describedKinds: readonly WorkloadKind[];
  /** Whether SecretProviderClasses are followed. If not, nothing of the driver's is requested. */
  csi: boolean;
  allowCrossNamespace: boolean;
  maxConcurrentRollouts?: number | undefined;
  rolloutTimeout: number;
  soak: number;
  stages: boolean;
  prometheus?: PrometheusSettings | undefined;
  /** Set with `--on-failure=rollback`: the namespaces that it leaves out, since the webhook depends on their pods. */
  rollbackExcept?: readonly string[] | undefined;
  /** The kinds of source that may be pinned. With none, there is no webhook. */
  pinning: readonly SourceKind[];
  webhookAddress: ListenAddress;
  autoReloadAll: boolean;
  ignoredNamespaces: readonly string[];
  namespaceSelector?: LabelSelector | undefined;
  sourceSelector?: LabelSelector | undefined;
  reloaderAnnotations: typeof RELOADER_ANNOTATIONS;
  alerts?: AlertSettings | undefined;
}

export const defaultWorkloadSettings: WorkloadSettings = {
  peers: PEERS,
  kinds: WORKLOAD_KINDS,
  workloadKinds: [],
  describedKinds: [],
  csi: false,
  allowCrossNamespace: false,
  rolloutTimeout: 10 * MINUTE,
  soak: 0,
  stages: true,
  pinning: [],
  webhookAddress: { port: 8443 },
  autoReloadAll: false,
  ignoredNamespaces: [],
  reloaderAnnotations: RELOADER_ANNOTATIONS,
};
