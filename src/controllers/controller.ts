import type { DeliveryMetrics, DependentState } from '../delivery/metrics.ts';
import type { Notifier } from '../delivery/notifications/notifier.ts';
import type { Cause } from '../delivery/record.ts';
import type { Delivery, PastDelivery } from '../delivery/workload-state/state.ts';
import type { CustomKind } from '../engine/custom-kind.ts';
import type { Loop, Reconciler } from '../engine/loop.ts';
import type { Manager } from '../engine/manager.ts';
import type { Rule } from '../engine/rbac.ts';
import type { View, Watch } from '../engine/view.ts';
import type { Client } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { LabelSelector } from '../kube/selectors.ts';
import type { Reference } from '../sources/reference.ts';
import type { SourceReader, Sources } from '../sources/sources.ts';
import type { Settings } from './settings.ts';

/** What `NAME/controller.ts` exports as `controller`. */
export interface Controller {
  kinds: readonly CustomKind[];
  /** All that it needs beyond the engine's own rules. The chart's roles are generated from these. */
  rules: readonly Rule[];
  dependents(settings: Settings): DependentKind[];
  /** Adds its watches and loops. It runs on a standby too, before anything is cached, so it must not read or write. */
  setUp(runtime: Runtime): void;
}

/** One kind of object that uses sources. The operator and the read-only commands ask the same functions. */
export interface DependentKind<T extends KubeObject = KubeObject> {
  readonly watch: Watch<T>;
  readonly shortNames?: readonly string[] | undefined;
  /** What else its functions read from the view, beside the sources' metadata. */
  readonly alsoReads?: readonly Watch[];
  /** Pure, and never throws: an object that makes no sense refers to nothing. */
  references(object: T, view: View): Reference[];
  /** What a change in the content behind these references would cause. */
  effect(object: T, changed: readonly Reference[], view: View): Effect;
  /** The objects other than sources that its delivery is made from. `plan` compares these too. */
  otherInputs?(object: T, view: View): OtherInput[];
  /** What would be uninstalled in going from one state to the other. `after` has no object if it is deleted. */
  removal?(before: { object: T; view: View }, after: { object: T | undefined; view: View }): Removal | undefined;
  /** For one that is no workload: its last few rollouts, oldest first, for `knockon history`. */
  rollouts?(object: T): { startedAt: string; action: string; causes: Cause[]; outcome: string }[];
  /** What the operator last recorded. Undefined for an object that it does not look after. */
  dependentStatus?(object: T, view: View): DependentStatus | undefined;
  /** Asked of one that is not looked after: whether that is on purpose. */
  isLeftAlone?(object: T, view: View): boolean;
  /** Whether a default on its Namespace could opt it in. */
  mayInheritOptIn?(object: T, view: View): boolean;
  /** Settings on it that do nothing, also where it is not looked after. */
  warnings?(object: T, view: View): readonly string[];
  /** For one of whose pods there is more to say. `pods` lists the metadata of at least the pods that match, unless that is forbidden. */
  describePods?(
    object: T,
    pods: (selector: LabelSelector | undefined) => Promise<KubeObject[] | undefined>,
    view: View,
  ): Promise<PodFacts> | undefined;
  /** Faults in its settings that hold its deliveries. */
  problems?(object: T, view: View): readonly string[];
  /** The text of its record, by which an Event that tells of a state that could not be stored is matched to it. */
  storedRecord?(object: T): string | undefined;
  /** Asked of one that stands as current: whether its sources have moved on. Undefined if it has no usable record. */
  isBehind?(observedObject: ObservedObject<T>, now: number): Promise<boolean | undefined>;
  /**
   * Whether its record has yet to take in that the sources of these references are gone. With this, and the operator's
   * checkpoint, a user who lacks the key can check it. It suits a kind whose reconcile stores all that it has seen.
   */
  countsOnDeleted?(object: T, absent: readonly Reference[]): boolean;
  /** What the operator would do if it were settled on `before`, and found `after`. Default: the `effect` of what differs. */
  predict?(before: ObservedObject<T>, after: ObservedObject<T>): Promise<PredictedEffect>;
}

/** An object in one state of the world. */
export interface ObservedObject<T> {
  object: T;
  view: View;
  sources: SourceReader;
  /** Absent where there is no cluster to ask. */
  client?: Client;
}

export interface DependentStatus {
  /** `Unknown` is for what could not be checked. */
  state: DependentState | 'Unknown';
  reason?: string | undefined;
  message?: string | undefined;
  since?: number | undefined;
  /** For Current: what that claim rests on. */
  basis?: string | undefined;
  pinnedPods?: PinnedPods | undefined;
  /** Oldest first. */
  deliveries?: PastDelivery[];
  /** How it gets changes. */
  onChange?: string;
  /** The annotations that are in force, and where each was written. */
  settings?: readonly { annotation: string; value: string; from: string }[];
  lastDelivery?: Pick<Delivery, 'action' | 'causes' | 'startedAt' | 'finishedAt'> | undefined;
  /** About its annotations. */
  warnings?: readonly string[];
}

export interface PodFacts {
  pinnedPods?: PinnedPods | undefined;
  /** Why its pods may lack something even though it is Current. */
  doubt?: string | undefined;
}

export interface PinnedPods {
  pinned: number;
  total: number;
}

export interface OtherInput {
  /** Like `proxyclass/small`. */
  name: string;
  /** The part of it that counts, and what a change to that part would cause. */
  value: unknown;
  effect: Effect;
}

export interface Removal {
  /** Like `removes its objects from cluster paris`. */
  message: string;
  /** It depends on objects that are not among those compared. */
  uncertain?: boolean;
}

export interface Effect {
  /** `restart`, `refresh`, `re-install`, `push` and the like, or `none`. */
  action: string;
  why?: string | undefined;
}

export interface PredictedEffect extends Effect {
  causes: Cause[];
  /** The command that must pass first. */
  check?: string;
  /** For each of the sources that goes in stages: how early this dependent would get it. Undefined is last. */
  ranks?: ReadonlyMap<string, number | undefined>;
}

/** What a controller works with. The watches of the sources and the pause are in the cache already. */
export interface Runtime extends Pick<
  Manager,
  'cache' | 'events' | 'registry' | 'clock' | 'log' | 'guardWrite' | 'stopping'
> {
  manager: Manager;
  settings: Settings;
  sources: Sources;
  deliveries: DeliveryMetrics;
  notifier: Notifier;
  addLoop<T extends KubeObject>(reconciler: Reconciler<T>): Loop<T>;
}
