import type { PodDisruptionBudget } from 'kubernetes-types/policy/v1.js';
import type { OwnedPod } from '../../../delivery/pods.ts';
import type { Action, Cause, ClassObject } from '../../../delivery/record.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import type { DigestKey } from '../../../sources/key.ts';
import type { ClassMetadata } from '../../../sources/metadata.ts';
import type { Settings } from '../../settings.ts';
import type { RolloutStatus, RunStatus, WorkloadKind } from '../kinds/kind.ts';
import type { Policy } from '../policy/policy.ts';
import type { Template } from '../workload.ts';
import type { Explanation, Wait } from '../decide/holds.ts';
import type { Owed } from '../decide/undelivered.ts';

/** All that `step` knows of one workload and its surroundings. */
export interface Observed extends Answers {
  now: number;
  /** How far the API server's clock is ahead of ours. */
  clockSkew: number;
  settings: Settings;
  key: DigestKey;

  kind: WorkloadKind;
  uid: string;
  policy: Policy;
  template: Template;
  /** Of the object that holds the template. */
  generation: number | undefined;
  /** When the watch last reported a change to the workload. */
  updatedAt: number;
  rollout: RolloutStatus;
  run: RunStatus | undefined;
  /** Set if someone else wrote the record (`kubectl rollout undo` does) and we remember no later one: when they did. */
  rewrittenAt: number | undefined;

  consumption: readonly Consumed[];
  /** A digest of the patterns by which sources are matched. */
  patterns: string | undefined;
  /** Why deliveries are paused, if they are. Only a workload that asks is woken when that changes. */
  pausedBy: () => string | undefined;

  /** Absent for a workload that is not pinned, and has no copies left from when it was. */
  pins?: Pins | undefined;
  /** Absent for a workload that follows no SecretProviderClass. */
  classes?: Classes | undefined;
  /** A digest of the Warnings about its annotations. */
  warned?: string | undefined;
  /** On adoption: a change that fell between Reloader's or Wave's last run and our first. */
  missedChange?: { causes: Cause[]; changedAt: number } | undefined;
  /** The Job that the last delivery launched, if it still exists. */
  launchedJob?: { name: string; phase: RunStatus['phase'] } | undefined;
  /** When its pods were last asked for. */
  podsListedAt?: number | undefined;
  /** If so, asking for the pods again costs no request. */
  podsCanBeWatched?: boolean;
  /** A request that the API server has refused or altered, and when to try it again. */
  refusal?: { why: Explanation; retryAt: number } | undefined;
}

/** A workload's pinned copies, by the name of their source. The digests are like those in a record. */
export interface Pins {
  /** The sources that are to be pinned. */
  sources: readonly string[];
  /** What a new pod of the present template would get. */
  present: Readonly<Record<string, string>>;
  /** What a rollback would go back to. */
  good: Readonly<Record<string, string>>;
}

/** By the name of the source. */
export type Classes = Readonly<Record<string, ObservedClass>>;

export interface ObservedClass {
  /** What the record is to keep. */
  objects: ClassObject[];
  /** Whether the pod with this uid has had the wanted versions from its start. */
  startedWithIt(pod: string): boolean;
  /** Whether the driver has brought that pod's files up to date, for these objects or for all. */
  hasFiles(pod: string, keys: readonly string[] | undefined): boolean;
  /** Whether a rotation has reached only some of the namespace's pods. */
  podsDisagree: boolean;
  syncs: ClassMetadata['syncs'];
  /** When to look again, by the server's clock. */
  settlesAt: number;
}

/** Facts that cost a request, or a place in a line. They are absent until `step` has asked for them. */
export interface Answers {
  pods?: readonly OwnedPod[];
  /** For each pod of the namespace that is on a node: the sources that it uses. */
  sourceUsers?: readonly { uid: string; node: string; sources: readonly string[]; isLeaving?: boolean }[];
  /** What the delivery must wait for among other workloads, if anything. */
  turn?: { wait: Wait | undefined };
  /** The budgets that have just refused an eviction. */
  refusingBudgets?: readonly PodDisruptionBudget[];
}

/** What `step` returns when it cannot decide yet. It is called again, on the same state, with the answer. */
export type Question =
  { ask: 'pods' } | { ask: 'sourceUsers' } | { ask: 'turn'; owed: Owed & { action: Action }; waitingSince: number };

export function recordedClasses({ classes }: Observed): Record<string, ClassObject[]> | undefined {
  const seen = Object.entries(classes ?? {}).filter(([, { objects }]) => objects.length > 0);
  return seen.length > 0 ? Object.fromEntries(seen.map(([name, { objects }]) => [name, objects])) : undefined;
}
