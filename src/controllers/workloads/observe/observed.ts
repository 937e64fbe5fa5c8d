import type { PodDisruptionBudget } from 'kubernetes-types/policy/v1.js';
import type { OwnedPod } from '../../../delivery/pods.ts';
import type { Noticed } from '../../../delivery/quiet.ts';
import type { Cause } from '../../../delivery/record.ts';
import type { Explanation } from '../../../delivery/workload-state/reasons.ts';
import type { Requests } from '../../../delivery/workload-state/requests.ts';
import type { Action, CheckResult, ClassObject, Delivery } from '../../../delivery/workload-state/state.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import type { DigestKey } from '../../../sources/key.ts';
import type { ClassMetadata } from '../../../sources/metadata.ts';
import type { Settings } from '../../settings.ts';
import type { RolloutStatus, RunStatus, WorkloadKind } from '../kinds/kind.ts';
import type { Policy } from '../policy/policy.ts';
import type { Template } from '../workload.ts';
import type { CopyVersion, Pins } from './copies.ts';

/** All that `step` knows of one workload and its surroundings. */
export interface Observed extends Answers {
  now: number;
  /** The same moment by the API server's clock, which dates pods and sources. */
  serverNow: number;
  settings: Settings;
  key: DigestKey;

  kind: WorkloadKind;
  uid: string;
  namespace: string;
  policy: Policy;
  template: Template;
  /** Of the object that holds the template. */
  generation: number | undefined;
  /** When the watch last reported a change to the workload. */
  updatedAt: number;
  rollout: RolloutStatus;
  run: RunStatus | undefined;
  /** Set if someone else wrote the record (`kubectl rollout undo` does) and we remember no later one: when they did. */
  recordOverwrittenAt: number | undefined;

  consumption: readonly Consumed[];
  /** A digest of the patterns by which sources are matched. */
  patterns: string | undefined;
  /** Why deliveries are paused, if they are and this request may not pass. Only a workload that asks is woken when that changes. */
  pausedBy: (request?: string) => string | undefined;
  requests?: Requests | undefined;
  /** Whether other workloads could make a change to these sources wait. If not, or if this is absent, no turn is asked for. */
  concernsOthers?: ((consumed: readonly Consumed[]) => boolean) | undefined;
  /** Prometheus is polled only for as long as some workload calls this. */
  alerts?: (() => Alerts) | undefined;
  /** What the last step noticed. It is kept only in memory: without it a quiet period begins again. */
  noticed?: NoticedChange | undefined;

  /** Absent for a workload that is not pinned, and has no copies left from when it was. */
  pins?: Pins | undefined;
  /** Absent for a workload that follows no SecretProviderClass. */
  classes?: Readonly<Record<string, ObservedClass>> | undefined;
  /** A digest of the Warnings about its annotations. */
  warned?: string | undefined;
  /** On adoption: a change that fell between Reloader's or Wave's last run and our first. */
  missedChange?: { causes: Cause[]; changedAt: number } | undefined;
  /** The Job that the last delivery launched, if it still exists. */
  launchedJob?: { name: string; phase: RunStatus['phase'] } | undefined;

  /** A request that the API server has refused or altered, and when to try it again. */
  refusal?: { why: Explanation; retryAt: number } | undefined;
  /** The budgets that have just refused an eviction. */
  refusingBudgets?: readonly PodDisruptionBudget[];
  /** Set if a copy has just been refused. */
  copyRefusal?: 'quota' | 'other';
}

/** When the waiting content was first and last seen to move. */
export type NoticedChange = Noticed & { content: string; isMissing: boolean };

export interface Pod extends OwnedPod {
  /** For each source that its own spec names: the containers that get it, and the copy that stands in for it. */
  reads: Readonly<Record<string, { containers: string[]; copy?: CopyVersion | undefined }>>;
}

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

export interface Alerts {
  /** When the request that this answers was sent. */
  askedAt: number;
  /** Every alert that has a rule, with its instances that are pending or firing. */
  byName: Map<string, { namespace: string | undefined; isFiring: boolean; activeAt: number }[]>;
  problem?: string;
}

/** Why a change is not delivered yet. A wait with no explanation is too short to be worth a write. */
export interface Wait {
  why?: Explanation | undefined;
  /** When to look again, if no watch will tell us. */
  requeueAfterMs?: number | undefined;
  /** Set if it holds only these sources. If they are pinned, changes to the others go ahead. */
  sources?: readonly string[] | undefined;
}

/** Facts that cost a request, a Job, or a place under the cap. They are absent until `step` has asked for them. */
export interface Answers {
  pods?: readonly Pod[];
  /** For each pod of the namespace that is on a node: the sources that it uses. */
  sourceUsers?: readonly { uid: string; node: string; sources: readonly string[]; isLeaving?: boolean }[];
  /** The ids of the workload's ReplicaSets or ControllerRevisions. */
  revisions?: readonly string[];
  /** What a delivery must wait for among other workloads, by the `id` of the question. */
  turns?: Readonly<Record<string, TurnAnswer>> | undefined;
  /** How far each check has got, likewise. Where this is absent, as in a prediction, `step` does not ask. */
  checks?: Readonly<Record<string, CheckAnswer>> | undefined;
}

export interface TurnRequest {
  type: 'turn';
  id: string;
  action: Action;
  consumed: readonly Consumed[];
  causes: readonly Cause[];
  /** The sources among them that can be held back while the others go. */
  pinned: readonly string[];
  /** Someone has asked for it to go now, so it waits for no other workload. */
  isRequested: boolean;
  waitingSince: number;
}

export type StageMark = NonNullable<Delivery['stages']>[string];

export interface TurnAnswer {
  wait?: Wait | undefined;
  stages?: Delivery['stages'];
}

export interface CheckRequest {
  type: 'check';
  id: string;
  /** The copy to read in place of a source, by the source's name. */
  copies: ReadonlyMap<string, string>;
}

export type CheckAnswer = CheckResult | { job: string; cannotRun?: string };

/**
 * Thrown inside `step`, which returns it. `step` is then called again, on the same state, with the answer. It is no
 * `Error`, since nobody reads its stack.
 */
export class Question {
  readonly about: 'pods' | 'sourceUsers' | 'revisions' | TurnRequest | CheckRequest;

  constructor(about: Question['about']) {
    this.about = about;
  }
}

export function ask<Fact extends 'pods' | 'sourceUsers' | 'revisions'>(
  observed: Observed,
  fact: Fact,
): NonNullable<Observed[Fact]> {
  const answer = observed[fact];
  if (!answer) throw new Question(fact);
  return answer;
}

/** The pods that are neither being deleted nor in the phase Failed. */
export function livingPods(observed: Observed): Pod[] {
  return ask(observed, 'pods').filter(({ terminating, ended }) => !terminating && !ended);
}

export function recordedClasses({ classes }: Observed): Record<string, ClassObject[]> | undefined {
  const seen = Object.entries(classes ?? {}).filter(([, { objects }]) => objects.length > 0);
  return seen.length > 0 ? Object.fromEntries(seen.map(([name, { objects }]) => [name, objects])) : undefined;
}
