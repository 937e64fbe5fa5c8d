import type { Receiver } from '../delivery/notifications/receivers.ts';
import type { ProxyEnv } from '../kube/proxy-env.ts';
import type { SourceKind } from '../sources/reference.ts';
import type { ProviderSettings } from './providers/flags.ts';
import type { ProxyGroupSettings } from './proxy-groups/flags.ts';
import type { WorkloadSettings } from './workloads/settings.ts';

/** The settings that are just what their flag says. Durations are in milliseconds. */
export interface FlagSettings extends ProviderSettings, ProxyGroupSettings {
  quietPeriod: number;
  /** The longest that a kubelet takes to refresh a mounted file by itself. */
  kubeletRefreshPeriod: number;
  /** How often what lies outside our watches is checked and repaired. */
  resyncPeriod: number;
}

/** What the flags of `knockon run` say to the controllers. */
export interface Settings extends FlagSettings {
  operatorNamespace: string;
  /** Absent: the whole cluster. */
  namespaces?: readonly string[] | undefined;
  /** Kinds of source that are never requested. */
  ignoredSourceKinds: readonly SourceKind[];
  dryRun: boolean;
  /** For calls to servers outside the cluster. */
  proxyEnv: ProxyEnv;
  /** Where programs are looked for. */
  searchPath: string | undefined;
  /** Only the operator itself knows them. */
  receivers: readonly Receiver[];
  workloads: WorkloadSettings;
}
