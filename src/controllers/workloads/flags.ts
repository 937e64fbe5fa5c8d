import { type Command, InvalidArgumentError, Option } from 'commander';
import type { ListenAddress } from '../../engine/health-server.ts';
import { ExplainedError, messageOf } from '../../kube/errors.ts';
import { type LabelSelector, parseSelector, whyNothingMatches } from '../../kube/selectors.ts';
import { parseSourceKind, SOURCE_KINDS, type SourceKind, splitList } from '../../sources/reference.ts';
import {
  durationOption,
  parseChoice,
  parseCount,
  parseDurationFlag,
  parseListenAddress,
  parseNamespaces,
} from '../flag-values.ts';
import {
  type AlertSettings,
  defaultWorkloadSettings,
  parseWorkloadKind,
  PEERS,
  PRESET_RESOURCES,
  RELOADER_ANNOTATIONS,
  WORKLOAD_KINDS,
  type WorkloadKindName,
  type WorkloadSettings,
} from './settings.ts';

export interface WorkloadFlags extends Partial<typeof RELOADER_ANNOTATIONS> {
  compat: WorkloadSettings['peers'];
  allowCrossNamespace?: boolean;
  maxConcurrentRollouts?: number;
  rolloutTimeout: number;
  soak: number;
  stages?: boolean;
  onFailure?: 'hold' | 'rollback';
  prometheusUrl?: string;
  prometheusTokenFile?: string;
  prometheusCaFile?: string;
  pinning?: SourceKind[];
  webhookListen?: ListenAddress;
  autoReloadAll?: boolean;
  namespacesToIgnore?: string[];
  namespaceSelector?: LabelSelector;
  resourceLabelSelector?: LabelSelector;
  resourcesToIgnore?: SourceKind[];
  ignoredWorkloadTypes?: WorkloadKindName[];
  isArgoRollouts?: boolean;
  isOpenshift?: boolean;
  enableCsiIntegration?: boolean;
  workloadKinds?: string[];
}

/** Reloader's and Wave's flags for what knockon always does. */
const ALWAYS: Record<string, string> = {
  'reload-on-create': 'a source that appears is always noticed',
  'reload-on-delete': 'deleting an optional source always counts as a change, and deleting any other never does',
  'sync-after-restart': 'changes made while knockon was down are always delivered',
  'enable-ha': 'leader election is always on',
  'leader-election': 'leader election is always on',
  'leader-election-release-on-cancel': 'the Lease is always released on a clean stop',
  'reload-strategy': 'a restart always sets one annotation on the pod template',
  'sync-period': 'knockon watches for changes, and needs no periodic sync',
};

/** Their other flags, each with what to do instead. */
const REFUSED: Record<string, string> = {
  'webhook-url': 'use knockon.dev/on-change: notify, or set ALERT_WEBHOOK_URL',
  'enable-pprof': 'use /metrics, or NODE_OPTIONS=--inspect',
  'pprof-addr': 'use /metrics, or NODE_OPTIONS=--inspect',
  'enable-webhooks': 'no webhook is needed, since --quiet-period avoids the second rollout',
  'update-rate': 'use --max-concurrent-rollouts',
  'update-burst': 'use --max-concurrent-rollouts',
  'leader-election-id': 'the Lease is always named knockon; choose its place with --operator-namespace',
  'leader-election-namespace': 'use --operator-namespace',
  'leader-election-lease-duration': 'remove it: the Lease always lasts 15s',
  'leader-election-renew-deadline': 'remove it: a leader always gives up after 10s',
  'leader-election-retry-period': 'remove it: the Lease is always tried every 2s',
  'metrics-addr': 'use --listen, which serves /metrics, /healthz and /readyz on one port',
  'health-addr': 'use --listen, which serves /healthz, /readyz and /metrics on one port',
  // Flags are published on the Lease, and a webhook's URL is a credential.
  'alert-on-reload': 'set the environment variable ALERT_ON_RELOAD=true',
  'alert-webhook-url': 'set the environment variables ALERT_WEBHOOK_URL and ALERT_ON_RELOAD=true',
  'alert-sink': 'set the environment variable ALERT_SINK',
  'alert-proxy': 'set the environment variable ALERT_WEBHOOK_PROXY',
  'alert-additional-info': 'set the environment variable ALERT_ADDITIONAL_INFO',
  'alert-structured': 'set the environment variable ALERT_SINK=teams, which sends the text as JSON',
  'zap-log-level': 'use --log-level',
  'zap-encoder': 'use --log-format',
  'zap-devel': 'use --log-level debug',
  'zap-stacktrace-level': 'use --log-level',
  'zap-time-encoding': 'times are always RFC 3339',
};

const camelCase = (flag: string): string => flag.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
const kebabCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);

export function addWorkloadFlags(command: Command): void {
  const { rolloutTimeout, peers } = defaultWorkloadSettings;
  command
    .addOption(
      new Option('--compat <peers>', 'also obey the annotations of these tools: reloader, wave, or none')
        .argParser(parsePeers)
        .default(peers, peers.join()),
    )
    .option(
      '--workload-kinds <kinds>',
      `more kinds to look after: files that describe them, or ${Object.keys(PRESET_RESOURCES).join(', ')}`,
      parseKindEntries,
    )
    .option(
      '--enable-csi-integration [bool]',
      'follow the rotations of the Secrets Store CSI driver',
      (text) => text !== '' && parseBool(text),
    )
    .option('--allow-cross-namespace', "let a workload name another namespace's source")
    .option(
      '--max-concurrent-rollouts <count>',
      'how many rollouts may be unfinished at once (default: no cap)',
      parseCount,
    )
    .addOption(
      durationOption(
        '--rollout-timeout <duration>',
        'how long a rollout with no deadline of its own may go without a new pod',
        rolloutTimeout,
      ),
    );
  command
    .addOption(
      durationOption(
        '--soak <duration>',
        'how long pods must stay ready before a delivery is finished',
        0,
        parseDurationFlag,
      ),
    )
    .option('--stages [bool]', 'with false, a shared ConfigMap goes to all its dependents at once', parseBool)
    .option(
      '--on-failure <action>',
      'hold or rollback, for workloads that do not say (default: hold)',
      parseChoice(['hold', 'rollback']),
    )
    .option('--prometheus-url <url>', 'the Prometheus that knockon.dev/fail-on-alerts asks', parsePrometheusUrl)
    .option('--prometheus-token-file <file>', 'a bearer token for it')
    .option('--prometheus-ca-file <file>', "the CA of its certificate (default: the system's)")
    .option(
      '--pinning <kinds>',
      'let workloads pin configmaps, secrets or both',
      listOf(parseSourceKind, 'configmaps or secrets'),
    )
    .option(
      '--webhook-listen <host:port>',
      'where the webhook for pinning is served (default: :8443)',
      parseListenAddress,
    );
  addScopeFlags(command);
  for (const option of hiddenPeerOptions()) command.addOption(option.hideHelp());
}

/** These have Reloader's names, and choose what knockon looks after. */
function addScopeFlags(command: Command): void {
  command
    .option('--auto-reload-all [bool]', 'restart every workload on a change, unless it opts out', parseBool)
    .option('--namespaces-to-ignore <names>', 'leave the workloads in these namespaces alone', parseNamespaces)
    .option(
      '--namespace-selector <selector>',
      'look after only the namespaces with these labels',
      parseReloaderSelector,
    )
    .option('--resource-label-selector <selector>', 'follow only the sources with these labels', parseReloaderSelector)
    .option(
      '--resources-to-ignore <kinds>',
      'do not watch configmaps, or do not watch secrets',
      listOf(parseSourceKind, 'configmaps or secrets'),
    )
    .option(
      '--ignored-workload-types <kinds>',
      'do not watch these kinds, such as jobs,cronjobs',
      listOf(parseWorkloadKind, 'jobs, cronjobs, rollouts, daemonsets, statefulsets or deployments'),
    );
}

/** The rest of Reloader's and Wave's flags. They are in the reference, but would crowd `--help`. */
function hiddenPeerOptions(): Option[] {
  return [
    new Option('--is-Argo-Rollouts [bool]', 'with false, do not watch Argo Rollouts').argParser(parseBool),
    // Where the cluster does not serve the kind, watching it finds nothing, which is all that `auto` asks for.
    new Option('--is-openshift [bool]', 'the same as --workload-kinds deploymentconfigs').argParser(
      (text) => /^\s*(auto)?\s*$/i.test(text) || parseBool(text),
    ),
    ...Object.entries(RELOADER_ANNOTATIONS).map(([name, usual]) =>
      new Option(`--${kebabCase(name)} <annotation>`, `read this in place of ${usual}`).argParser((text) =>
        text.trim(),
      ),
    ),
    ...Object.entries(ALWAYS).map(([flag, why]) => new Option(`--${flag} [value]`, `has no effect: ${why}`)),
    ...Object.entries(REFUSED).map(([flag, advice]) => new Option(`--${flag} [value]`, `is refused; ${advice}`)),
  ];
}

/** One line for each flag that was given and has no effect. */
export function notesOn(flags: WorkloadFlags): string[] {
  return Object.entries(ALWAYS).flatMap(([flag, why]) =>
    camelCase(flag) in flags ? `--${flag} has no effect: ${why}` : [],
  );
}

/** One line for each selector that nothing can match. Reloader starts with such a selector, so knockon does too. */
export function impossibleSelectors({ namespaceSelector, sourceSelector }: WorkloadSettings): string[] {
  const selectors = { '--namespace-selector': namespaceSelector, '--resource-label-selector': sourceSelector };
  return Object.entries(selectors).flatMap(([flag, selector]) => {
    const why = selector && whyNothingMatches(selector);
    return why ? `${flag} can match nothing, so no workload gets any change: ${why}` : [];
  });
}

export function workloadSettingsFrom(
  flags: WorkloadFlags,
  env: NodeJS.ProcessEnv,
  operatorNamespace: string,
): WorkloadSettings {
  for (const [flag, alternative] of Object.entries(REFUSED)) {
    const value: unknown = Reflect.get(flags, camelCase(flag));
    if (value !== undefined && value !== 'false' && value !== '')
      throw new ExplainedError(`--${flag} is not supported; ${alternative}`);
  }
  if (SOURCE_KINDS.every((kind) => flags.resourcesToIgnore?.includes(kind))) {
    throw new ExplainedError('--resources-to-ignore names both kinds, which leaves nothing to watch; name one');
  }
  const { prometheusUrl: url, prometheusTokenFile: tokenFile, prometheusCaFile: caFile } = flags;
  if (!url && (tokenFile ?? caFile))
    throw new ExplainedError('a token or CA for Prometheus does nothing without --prometheus-url');
  const rollsBack = flags.onFailure === 'rollback';
  const switchedOff = [...(flags.ignoredWorkloadTypes ?? []), ...(flags.isArgoRollouts === false ? ['Rollout'] : [])];
  const renamed = Object.entries(RELOADER_ANNOTATIONS).map(([name, usual]) => [
    name,
    flags[name as keyof typeof RELOADER_ANNOTATIONS] || usual,
  ]);
  return {
    peers: flags.compat,
    kinds: WORKLOAD_KINDS.filter((kind) => !switchedOff.includes(kind)),
    workloadKinds: [...(flags.workloadKinds ?? []), ...(flags.isOpenshift ? ['deploymentconfigs'] : [])],
    describedKinds: [],
    csi: flags.enableCsiIntegration === true,
    allowCrossNamespace: flags.allowCrossNamespace === true,
    maxConcurrentRollouts: flags.maxConcurrentRollouts,
    rolloutTimeout: flags.rolloutTimeout,
    soak: flags.soak,
    stages: flags.stages ?? true,
    prometheus: url ? { url, tokenFile, caFile } : undefined,
    rollbackExcept: rollsBack ? ['kube-system', operatorNamespace] : undefined,
    pinning: [...new Set([...(rollsBack ? ['ConfigMap' as const] : []), ...(flags.pinning ?? [])])],
    webhookAddress: flags.webhookListen ?? defaultWorkloadSettings.webhookAddress,
    autoReloadAll: flags.autoReloadAll === true,
    ignoredNamespaces: flags.namespacesToIgnore ?? [],
    namespaceSelector: flags.namespaceSelector?.matchExpressions?.length ? flags.namespaceSelector : undefined,
    sourceSelector: flags.resourceLabelSelector?.matchExpressions?.length ? flags.resourceLabelSelector : undefined,
    reloaderAnnotations: Object.fromEntries(renamed) as typeof RELOADER_ANNOTATIONS,
    alerts: alertsFrom(env),
  };
}

function alertsFrom(env: NodeJS.ProcessEnv): AlertSettings | undefined {
  if (env.ALERT_ON_RELOAD?.trim().toLowerCase() !== 'true') return undefined;
  const [url = '', proxy] = [env.ALERT_WEBHOOK_URL?.trim(), env.ALERT_WEBHOOK_PROXY?.trim() || undefined];
  const isHttp = (text: string): boolean => /^https?:\/\//i.test(text) && URL.canParse(text);
  if (!isHttp(url))
    throw new ExplainedError('ALERT_ON_RELOAD is true, so ALERT_WEBHOOK_URL must be an http:// or https:// URL');
  if (proxy && !isHttp(proxy)) throw new ExplainedError('ALERT_WEBHOOK_PROXY must be an http:// or https:// URL');
  return {
    url,
    proxy,
    sink: env.ALERT_SINK?.trim().toLowerCase() ?? '',
    prefix: env.ALERT_ADDITIONAL_INFO?.trim() ?? '',
  };
}

/** Flags are published on the Lease, so the URL must hold no password. */
function parsePrometheusUrl(text: string): string {
  const url = /^\s*https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (!url || url.search || url.hash)
    throw new InvalidArgumentError('It must be like http://prometheus.monitoring:9090.');
  if (url.username || url.password)
    throw new InvalidArgumentError('It must hold no login; use --prometheus-token-file.');
  return url.href;
}

function parsePeers(text: string): WorkloadSettings['peers'] {
  return splitList(text)
    .map(parseChoice([...PEERS, 'none'] as const))
    .filter((peer) => peer !== 'none');
}

/** A list of presets and files, or one value of JSON. The flag may be repeated. */
function parseKindEntries(text: string, earlier: string[] = []): string[] {
  const entries = /^\s*[[{]/.test(text) ? [text] : text.split(',');
  return [...earlier, ...entries.map((entry) => entry.trim()).filter(Boolean)];
}

function parseBool(text: string): boolean {
  return ['true', 't', '1'].includes(parseChoice(['true', 'false', 't', 'f', '1', '0'])(text));
}

function listOf<T>(parse: (text: string) => T | undefined, choices: string): (text: string, earlier?: T[]) => T[] {
  return (text, earlier = []) =>
    splitList(text).reduce((all, entry) => {
      const value = parse(entry);
      if (value === undefined) throw new InvalidArgumentError(`"${entry}" is not one of ${choices}.`);
      return [...all, value];
    }, earlier);
}

/** Reloader also takes `key:value`, and `key:*` or `key=*` for any value. Its chart leaves quotes in the argument. */
function parseReloaderSelector(text: string, earlier?: LabelSelector): LabelSelector {
  try {
    const { matchExpressions = [] } = parseSelector(
      text
        .replaceAll('"', '')
        .replaceAll(':', '=')
        .replace(/=\s*\*/g, ''),
    );
    return { matchExpressions: [...(earlier?.matchExpressions ?? []), ...matchExpressions] };
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}
