// The flags of `knockon run`. Those of one controller alone are in its own folder.
import { Command, Option } from 'commander';
import { receiversFrom } from '../delivery/notifications/receivers.ts';
import type { ListenAddress } from '../engine/health-server.ts';
import { LOG_FORMATS, LOG_LEVELS, type LogOptions } from '../engine/logger.ts';
import { MINUTE, SECOND } from '../kube/clock.ts';
import { ExplainedError, messageOf } from '../kube/errors.ts';
import { proxyEnvFrom } from '../kube/proxy-env.ts';
import type { ConnectionFlags } from '../kube/find-credentials.ts';
import {
  durationOption,
  parseChoice,
  parseControllers,
  parseDurationFlag,
  parseListenAddress,
  parseNamespace,
  parseNamespaces,
} from './flag-values.ts';
import { CLUSTER_WIDE_CONTROLLERS, CONTROLLER_NAMES, type ControllerName } from './names.ts';
import { addProviderFlags, checkProviderFlags } from './providers/flags.ts';
import { addProxyGroupFlags, checkProxyGroupFlags } from './proxy-groups/flags.ts';
import type { FlagSettings, Settings } from './settings.ts';
import { addWorkloadFlags, type WorkloadFlags, workloadSettingsFrom } from './workloads/flags.ts';

export interface RunFlags extends ConnectionFlags, LogOptions, FlagSettings, WorkloadFlags {
  operatorNamespace?: string;
  controllers: ControllerName[];
  namespaces?: string[];
  listen?: ListenAddress;
  dryRun?: boolean;
  watchTimeout: number;
}

export function addRunFlags(command: Command): Command {
  const controllers = new Option('--controllers <names>', `any of ${CONTROLLER_NAMES.join(', ')}`);
  command
    .option('--kubeconfig <file>', "default: KUBECONFIG, else the pod's service account, else ~/.kube/config")
    .option('--context <name>', 'the kubeconfig context to use')
    .option(
      '--operator-namespace <name>',
      'where knockon keeps its key and Lease (default: the namespace of the pod or context)',
      parseNamespace,
    )
    .addOption(controllers.argParser(parseControllers).default(['workloads'], 'workloads'))
    .option(
      '--namespaces <names>',
      'watch only these namespaces, which needs no ClusterRole (default: all)',
      parseNamespaces,
    )
    .addOption(
      durationOption(
        '--quiet-period <duration>',
        'how long sources must stay unchanged before a delivery',
        2 * SECOND,
        parseDurationFlag,
      ),
    )
    .addOption(
      durationOption(
        '--kubelet-refresh-period <duration>',
        'the longest a kubelet takes to refresh a file by itself',
        90 * SECOND,
      ),
    )
    .addOption(
      durationOption('--resync-period <duration>', 'how often installed bundles are checked and repaired', 5 * MINUTE),
    )
    .option('--listen <host:port>', 'serve /healthz, /readyz and /metrics', parseListenAddress)
    .option('--dry-run', 'write nothing; log and count what would be delivered')
    .option('--log-level <level>', LOG_LEVELS.join(', '), parseLogLevel, 'info')
    .option(
      '--log-format <format>',
      LOG_FORMATS.join(' or '),
      (text) => parseChoice(LOG_FORMATS)(text || 'text'),
      'text',
    )
    .addOption(durationOption('--watch-timeout <duration>', 'how long a dead connection can go unnoticed', MINUTE));
  for (const addFlags of [addWorkloadFlags, addProxyGroupFlags, addProviderFlags]) addFlags(command);
  return command;
}

/** Reloader's names for levels work too. */
function parseLogLevel(text: string): RunFlags['logLevel'] {
  return parseChoice(LOG_LEVELS)(
    text
      .replace(/^trace$/i, 'debug')
      .replace(/^warning$/i, 'warn')
      .replace(/^(fatal|panic)$/i, 'error'),
  );
}

export function settingsFrom(flags: RunFlags, contextNamespace: string, env: NodeJS.ProcessEnv): Settings {
  const { controllers, operatorNamespace = contextNamespace } = flags;
  const namespaces = flags.namespaces?.length ? flags.namespaces : undefined;
  const clusterWide = controllers.find((name) => CLUSTER_WIDE_CONTROLLERS.includes(name));
  if (namespaces && clusterWide) {
    throw new ExplainedError(
      `the ${clusterWide} controller works across the cluster; drop --namespaces, or run it in a knockon of its own`,
    );
  }
  if (flags.resourcesToIgnore?.length && controllers.some((name) => name !== 'workloads')) {
    throw new ExplainedError(
      '--resources-to-ignore works only with the workloads controller; the others need both ConfigMaps and Secrets',
    );
  }
  if (controllers.includes('providers')) checkProviderFlags(flags);
  if (controllers.includes('proxy-groups')) checkProxyGroupFlags(flags, operatorNamespace);
  return {
    ...flags,
    operatorNamespace,
    namespaces,
    ignoredSourceKinds: flags.resourcesToIgnore ?? [],
    workloads: workloadSettingsFrom(flags, env, operatorNamespace),
    dryRun: flags.dryRun === true,
    proxyEnv: proxyEnvFrom(env),
    searchPath: env.PATH,
    receivers: receiversFrom(env),
  };
}

/** Throws on a flag or value that it does not know, and prints nothing. */
export function parseRunFlags(args: readonly string[]): RunFlags {
  return addRunFlags(new Command())
    .exitOverride()
    .configureOutput({ writeErr: () => undefined, writeOut: () => undefined })
    .parse(args, { from: 'user' })
    .opts<RunFlags>();
}

/** What `knockon run` would make of these arguments. */
export function operatorRunWith(
  args: readonly string[],
  namespace = 'knockon',
): { settings: Settings; controllers: ControllerName[] } {
  try {
    const flags = parseRunFlags(args);
    return { settings: settingsFrom(flags, namespace, {}), controllers: flags.controllers };
  } catch (error) {
    throw new ExplainedError(`the operator's flags are not understood: ${messageOf(error).replace(/^error: /, '')}`);
  }
}
