import { split } from 'shlex';
import { quietFor } from '../../../delivery/quiet.ts';
import { parseDuration } from '../../../kube/durations.ts';
import { isObjectName } from '../../../kube/objects.ts';
import {
  isClass,
  parseSourceKind,
  parseSourceName,
  SOURCE_KINDS,
  sourceName,
  splitList,
} from '../../../sources/reference.ts';
import { type Described, runsToCompletion } from '../kinds/kind.ts';
import { findKind } from '../kinds/catalog.ts';
import { parseWindow } from './window.ts';
import type { WorkloadSettings } from '../settings.ts';
import { readCallOptions } from './call-options.ts';
import { parseMode } from './mode.ts';
import { defaultsFor } from './origins.ts';
import { type Annotated, MOST_LIST_ENTRIES, type Policy, policyFollowing, PREFIX, quoted } from './policy.ts';
import { reloaderExcludes, reloaderPolicy } from './reloader.ts';
import { wavePolicy } from './wave.ts';

const MOST_ALERTS = 20;
const LONGEST_COMMAND = 4000;

/** Gives undefined for a workload that has not opted in. It never throws: what is wrong is in the policy. */
export function policyOf(workload: Annotated, settings: WorkloadSettings): Policy | undefined {
  const inherited = defaultsFor(workload, settings);
  const read = (name: string): string | undefined =>
    workload.own[PREFIX + name] ?? workload.template[PREFIX + name] ?? inherited[name];
  const label = (name: string): string =>
    `${PREFIX}${name}${name in inherited ? ` on Namespace ${workload.namespace}` : ''}`;
  const onChange = read('on-change');
  const policy = onChange === undefined ? peerPolicy(workload, settings) : ownPolicy(onChange, label('on-change'));
  if (!policy) return undefined;
  if ('on-change' in inherited) {
    policy.byDefault = true;
    if (settings.peers.includes('reloader')) policy.ignored.push(...reloaderExcludes(workload, settings));
  }

  const readOne = (name: string, use: (text: string) => string | undefined): void => {
    const text = read(name);
    const problem = text?.trim() ? use(text) : undefined;
    if (problem) policy.problems.push(`${label(name)} is ${quoted(text ?? '')}, but ${problem}.`);
  };
  const readList = (name: string, example: string, use: (entry: string) => boolean): void => {
    const entries = splitList(
      read(name)
        ?.replace(/\s+/g, ' ')
        .replace(/ ?([/:]) ?/g, '$1'),
    );
    const bad = entries.length > MOST_LIST_ENTRIES ? undefined : entries.find((entry) => !use(entry));
    if (entries.length > MOST_LIST_ENTRIES)
      policy.problems.push(`${PREFIX}${name} has more than ${MOST_LIST_ENTRIES} entries.`);
    else if (bad !== undefined)
      policy.problems.push(`${PREFIX}${name} has the entry ${quoted(bad)}; write it like "${example}".`);
  };

  readList('also', 'secret/a, configmap/b', (entry) => {
    const source = parseSourceName(entry, workload.namespace);
    if (source) policy.also.push(source);
    return source !== undefined;
  });
  readList('ignore', 'secret/a, configmap/b:key', (entry) => {
    const [, name = '', key] = /^([^:]+)(?::(\S+))?$/.exec(entry) ?? [];
    const source = parseSourceName(name, workload.namespace);
    // The id of a class's object may be any text.
    const valid = source !== undefined && (isClass(source) || /^[-.\w]*$/.test(key ?? ''));
    if (valid) policy.ignored.push({ source, key });
    return valid;
  });
  readList('after', 'deployment/db, statefulset/cache', (entry) => {
    const [kindText = '', name = '', ...extra] = entry.toLowerCase().split('/');
    const kind = findKind(kindText, settings.describedKinds);
    const valid = kind !== undefined && isObjectName(name) && extra.length === 0;
    if (valid) policy.after.push({ kind, name });
    return valid;
  });
  readOne('quiet-period', (text) => {
    const period = parseDuration(text);
    if (period === undefined) return 'it must be a duration with its unit, like 30s or 5m';
    policy.quiet = quietFor(period);
  });
  readOne('soak', (text) => {
    policy.soak = parseDuration(text);
    if (policy.soak === undefined) return 'it must be a duration with its unit, like 30s or 5m';
  });
  readOne('pin', (text) => {
    const words = splitList(text.toLowerCase()).filter((word) => word !== 'none');
    const kinds = words.flatMap((word) => (word === 'both' ? SOURCE_KINDS : parseSourceKind(word)));
    if (kinds.includes(undefined)) return 'it must be configmaps, secrets, "configmaps, secrets" or none';
    policy.pin = SOURCE_KINDS.filter((kind) => kinds.includes(kind));
  });
  readOne('on-failure', (text) => {
    if (!/^\s*(hold|rollback)\s*$/i.test(text)) return 'it must be hold or rollback';
    policy.rollsBack = /rollback/i.test(text);
    if (policy.rollsBack && !policy.pin.includes('ConfigMap')) policy.pin = ['ConfigMap', ...policy.pin];
  });
  const saysNothing = !read('on-failure')?.trim() && !/^\s*none\s*$/i.test(read('pin') ?? '');
  const canRollBack = policy.mode.action !== 'notify' && workload.kind.revisions !== 'none' && !workload.kind.described;
  if (saysNothing && canRollBack && settings.rollbackExcept?.includes(workload.namespace) === false) {
    policy.pinsByDefault = policy.pin.length === 0;
    policy.rollsBack = true;
    policy.pin = [...new Set(['ConfigMap' as const, ...policy.pin])];
  }
  readOne('check', (text) => {
    const command = splitCommand(text);
    if (typeof command === 'string') return command;
    policy.check = { command, container: read('check-container')?.trim() || undefined };
  });
  if (read('check-container')?.trim() && !read('check')?.trim())
    policy.warnings.push(`${PREFIX}check-container does nothing without ${PREFIX}check.`);
  readOne('fail-on-alerts', (text) => {
    const names = text.split(/[,\n]/).flatMap((name) => name.trim() || []);
    if (names.length > MOST_ALERTS) return `it may name at most ${MOST_ALERTS} alerts`;
    policy.failOnAlerts = names;
  });
  readOne('window', (text) => {
    const window = parseWindow(text);
    if ('problem' in window) return window.problem;
    policy.window = window;
  });
  policy.receiver = read('receiver');

  const { call, problems, warnings } = readCallOptions(policy.mode, workload.namespace, read);
  policy.call = call;
  policy.problems.push(...problems);
  policy.warnings.push(...warnings);

  return fitToKind(keepToNamespace(policy, workload.namespace, settings), workload);
}

/** The words of a command, or what is wrong with it. */
function splitCommand(text: string): string[] | string {
  if (text.length > LONGEST_COMMAND) return `it may have at most ${LONGEST_COMMAND} characters`;
  if (text.trimStart().startsWith('[')) return 'it must be written as words, like nginx -t, and not as a list';
  try {
    const words = split(text);
    const needsShell = words.some((word) => /^(&&|\|\|?|;|\d?[<>]{1,2}(&\d|\/.*)?)$/.test(word));
    return needsShell ? "it is run with no shell. Write it like sh -c 'a && b'" : words;
  } catch {
    return 'a quote in it is not closed';
  }
}

function ownPolicy(onChange: string, label: string): Policy | undefined {
  const mode = parseMode(onChange);
  if (mode === 'never') return undefined;
  const policy = { ...policyFollowing('all'), overridesSuspend: true };
  return 'problem' in mode
    ? { ...policy, problems: [`${label} is ${quoted(onChange)}, but ${mode.problem}.`] }
    : { ...policy, mode };
}

/** Where both have a say, whatever either would restart for counts. */
function peerPolicy(workload: Annotated, settings: WorkloadSettings): Policy | undefined {
  const reloader = settings.peers.includes('reloader') ? reloaderPolicy(workload, settings) : undefined;
  const wave = settings.peers.includes('wave') ? wavePolicy(workload) : undefined;
  if (!reloader || !wave) return reloader ?? wave;
  const { patterns, quiet } = reloader;
  return {
    ...wave,
    patterns,
    quiet,
    also: [...wave.also, ...reloader.also],
    warnings: [...wave.warnings, ...reloader.warnings],
  };
}

/** Naming another namespace's source would tell its author when that source changes, so it takes a flag. */
function keepToNamespace(policy: Policy, namespace: string, { allowCrossNamespace }: WorkloadSettings): Policy {
  const foreign = allowCrossNamespace ? [] : policy.also.filter((source) => source.namespace !== namespace);
  const warnings = foreign.map(
    (source) =>
      `${sourceName(source)} is in another namespace, and counts only if knockon runs with --allow-cross-namespace.`,
  );
  return {
    ...policy,
    also: policy.also.filter((source) => !foreign.includes(source)),
    warnings: [...policy.warnings, ...warnings],
  };
}

function fitToDescribed(policy: Policy, kind: string, { modes }: Described): Policy {
  const { action } = policy.mode;
  const problems = modes.includes(action)
    ? []
    : [`${PREFIX}on-change cannot be ${action} on a ${kind}, which takes ${modes.join(', ')}.`];
  const unused = policy.pin.length > 0 ? [`${PREFIX}pin and on-failure: rollback do nothing on a ${kind}.`] : [];
  return {
    ...policy,
    pin: [],
    rollsBack: false,
    warnings: [...policy.warnings, ...unused],
    problems: [...policy.problems, ...problems],
  };
}

function fitToKind(policy: Policy, { kind }: Annotated): Policy {
  if (kind.described) return fitToDescribed(policy, kind.resource.kind, kind.described);
  if (!runsToCompletion(kind)) return policy;
  const problems =
    policy.mode.action === 'restart'
      ? []
      : [`${PREFIX}on-change on a ${kind.resource.kind} must be restart, which runs it again, or never.`];
  const unused =
    policy.pin.length > 0 || policy.soak || policy.failOnAlerts.length > 0
      ? [`${PREFIX}pin, on-failure, fail-on-alerts and soak do nothing on a ${kind.resource.kind}.`]
      : [];
  return {
    ...policy,
    pin: [],
    rollsBack: false,
    warnings: [...policy.warnings, ...unused],
    mode: { action: 'rerun' },
    failOnAlerts: [],
    problems: [...policy.problems, ...problems],
  };
}
