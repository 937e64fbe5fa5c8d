import type { Quiet } from '../../../delivery/quiet.ts';
import type { SourceId, SourceKind } from '../../../sources/reference.ts';
import type { RunStatus, WorkloadKind } from '../kinds/kind.ts';
import type { Window } from './window.ts';
import type { Mode } from './mode.ts';

export const PREFIX = 'knockon.dev/';

/** Our annotations for a workload, without their prefix. */
export const SETTINGS = [
  'on-change',
  'also',
  'ignore',
  'quiet-period',
  'window',
  'after',
  'soak',
  'pin',
  'on-failure',
  'check',
  'check-container',
  'fail-on-alerts',
  'receiver',
  'reload-ca',
  'reload-server-name',
  'reload-skip-verify',
  'reload-token',
  'reload-user',
  'reload-password',
];

export interface SourceKey {
  source: SourceId;
  key: string;
}

/** What a reload by HTTP needs beside its URL. */
export interface CallOptions {
  /** Absent for plain HTTP, and where the check is waived. */
  ca?: SourceKey | undefined;
  serverName?: string | undefined;
  skipVerify?: boolean | undefined;
  /** A password if there is a `user`, and otherwise a bearer token. */
  credential?: (SourceKey & { user?: string | undefined }) | undefined;
}

/** A command that must succeed on a change before any pod gets it. */
export interface Check {
  command: readonly string[];
  container: string | undefined;
}

/** One setting that is in force, and where it was written. */
export interface Origin {
  annotation: string;
  value: string;
  from: 'workload' | 'pod template' | 'namespace';
}

/** What a workload's annotations ask for, whether they are ours, Reloader's or Wave's. */
export interface Policy {
  mode: Mode;
  call?: CallOptions | undefined;
  /** Which of the sources in its pod spec count: all, those that carry Reloader's `match`, or none. */
  follows: Record<SourceKind, 'all' | 'matching' | 'none'>;
  /** Sources that count whole, in its pod spec or not: by name, and by pattern. */
  also: SourceId[];
  patterns: { kind: SourceKind; text: string; matches: (name: string) => boolean }[];
  /** Without a key, the whole source. `byPeer` is set for an entry of Reloader's exclude lists. */
  ignored: { source: SourceId; key?: string | undefined; byPeer?: true }[];
  /** It follows its sources only because of `--auto-reload-all`, or of its namespace. */
  byDefault?: boolean;
  /** Whether Reloader's `ignore` on a source applies. */
  heedsIgnoreOnSource: boolean;
  /** Whether a suspended CronJob or Job is run all the same. */
  overridesSuspend: boolean;
  /** The kinds of source of which each revision gets its own copy. */
  pin: readonly SourceKind[];
  rollsBack: boolean;
  /** Both are only the operator's default, so it is no mistake if there is nothing to pin. */
  pinsByDefault?: boolean;
  check?: Check | undefined;
  failOnAlerts: readonly string[];
  /** Absent: the operator's default. */
  soak?: number | undefined;
  quiet?: Quiet | undefined;
  window?: Window | undefined;
  after: { kind: WorkloadKind; name: string }[];
  /** `knockon.dev/receiver` as it was written. Only the operator knows which receivers there are. */
  receiver?: string | undefined;
  /** Faults that hold every delivery, since guessing might restart something needlessly. */
  problems: string[];
  /** Faults that only cost the entry that they are in. */
  warnings: string[];
}

/** The annotations that may hold a policy. */
export interface Annotated {
  kind: WorkloadKind;
  namespace: string;
  own: Readonly<Record<string, string>>;
  template: Readonly<Record<string, string>>;
  /** Those of its namespace. */
  defaults?: { values: Readonly<Record<string, string>> } | undefined;
}

export const MOST_LIST_ENTRIES = 500;

export function policyFollowing(follows: 'all' | 'none'): Policy {
  return {
    mode: { action: 'restart' },
    follows: { ConfigMap: follows, Secret: follows, SecretProviderClass: follows },
    also: [],
    patterns: [],
    ignored: [],
    heedsIgnoreOnSource: false,
    overridesSuspend: false,
    pin: [],
    rollsBack: false,
    failOnAlerts: [],
    after: [],
    problems: [],
    warnings: [],
  };
}

/** A change to a suspended Job or CronJob is taken in without a run, unless its policy says otherwise. */
export function staysSuspended({ overridesSuspend }: Policy, run: RunStatus | undefined): boolean {
  return run?.suspended === true && !overridesSuspend;
}

/** Users' text, short enough for a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
}
