import { DaemonSet, Deployment, StatefulSet } from 'kubernetes-types/apps/v1.js';
import { CronJob, Job } from 'kubernetes-types/batch/v1.js';
import { ConfigMap, Namespace, Pod, Secret, Service, ServiceAccount } from 'kubernetes-types/core/v1.js';
import { LabelSelector, ObjectMeta } from 'kubernetes-types/meta/v1.js';
import { Role, RoleBinding } from 'kubernetes-types/rbac/v1.js';
import * as z from 'zod';

export interface ObjectName {
	name: string;
	namespace?: string | undefined;
}
/** The metadata that every stored object has. */
export interface Metadata extends ObjectMeta {
	name: string;
	uid: string;
	resourceVersion: string;
}
export interface KubeObject {
	metadata: Metadata;
}
type Stored<T> = Omit<T, "metadata"> & KubeObject;
/** An object as it is written or sent: it may not exist yet. */
export interface Manifest {
	apiVersion: string;
	kind: string;
	metadata: ObjectMeta & {
		name: string;
	};
	[field: string]: unknown;
}
/** A collection on the API server, whose objects have type `T`. */
export interface Resource<T extends KubeObject = KubeObject> {
	readonly apiVersion: string;
	readonly group: string;
	readonly kind: string;
	readonly plural: string;
	readonly namespaced: boolean;
	/** Never set: it only carries `T`. */
	readonly objectType?: T;
}
export declare function defineResource<T>(apiVersion: string, kind: string, plural: string, scope?: "Namespaced" | "Cluster"): Resource<Stored<T>>;
export declare const configMaps: Resource<Stored<ConfigMap>>;
export declare const secrets: Resource<Stored<Secret>>;
export declare const pods: Resource<Stored<Pod>>;
export declare const services: Resource<Stored<Service>>;
export declare const serviceAccounts: Resource<Stored<ServiceAccount>>;
export declare const namespaces: Resource<Stored<Namespace>>;
export declare const deployments: Resource<Stored<Deployment>>;
export declare const statefulSets: Resource<Stored<StatefulSet>>;
export declare const daemonSets: Resource<Stored<DaemonSet>>;
export declare const jobs: Resource<Stored<Job>>;
export declare const cronJobs: Resource<Stored<CronJob>>;
export declare const roles: Resource<Stored<Role>>;
export declare const roleBindings: Resource<Stored<RoleBinding>>;
type LogFields = Record<string, string | number | boolean | undefined | readonly string[]>;
/** Fields are flat on purpose: a whole object, which might be a Secret, does not type-check. */
export interface Logger {
	debug(fields: LogFields, message: string): void;
	info(fields: LogFields, message: string): void;
	warn(fields: LogFields, message: string): void;
	error(fields: LogFields, message: string): void;
}
declare class ExplainedError extends Error {
}
declare abstract class NotReady extends ExplainedError {
	/** One word in CamelCase, for programs. */
	readonly reason: string;
	/** When to reconcile again if nothing that was read changes first. `backoff` waits longer each time, up to a minute. */
	readonly requeueAfterMs: number | "backoff" | undefined;
	/** A `cause` goes to the log alone. */
	constructor(reason: string, message: string, options?: {
		requeueAfterMs?: number | "backoff" | undefined;
		cause?: unknown;
	});
}
/** Throw this when a person must act. It also sets the condition `Stalled`, and raises a Warning. */
export declare class Stalled extends NotReady {
	readonly state = "stalled";
}
/** Throw this for what will pass by itself. It also sets the condition `Reconciling`. */
export declare class Waiting extends NotReady {
	readonly state = "reconciling";
}
export interface KindDefinition<Spec extends z.ZodType = z.ZodType, Status extends z.ZodObject = z.ZodObject> {
	/** A domain of yours, such as `example.com`. It is also the prefix of the operator's labels and finalizer. */
	group: string;
	version: string;
	kind: string;
	plural: string;
	scope: "Namespaced" | "Cluster";
	description?: string | undefined;
	shortNames?: string[] | undefined;
	categories?: string[] | undefined;
	spec: Spec;
	/** The fields beside `observedGeneration` and `conditions`. */
	status?: Status | undefined;
	/** For `kubectl get`, between the Ready and Reason columns and Age. A `priority` of 1 shows only with `-o wide`. */
	columns?: {
		name: string;
		type: "string" | "integer" | "boolean" | "date";
		jsonPath: string;
		priority?: number;
	}[] | undefined;
	/** Adds the scale subresource, for `kubectl scale` and autoscalers. Each is a path such as `.spec.replicas`. */
	scale?: {
		specReplicasPath: string;
		statusReplicasPath: string;
		labelSelectorPath?: string;
	} | undefined;
	/** CEL rules on the whole object, which can see `self.metadata.name`. */
	rules?: {
		rule: string;
		message: string;
	}[] | undefined;
}
export interface Condition {
	type: string;
	status: "True" | "False" | "Unknown";
	reason: string;
	message: string;
	observedGeneration?: number | undefined;
	lastTransitionTime: string;
}
/** A condition before the engine adds the generation and the time. */
export type ConditionUpdate = Pick<Condition, "type" | "status" | "reason" | "message">;
/** The status fields that every kind has. */
export interface CommonStatus {
	observedGeneration?: number;
	conditions?: Condition[] | undefined;
}
/** An object of a kind that `defineKind` made. */
export interface KindObject<Spec, Status> extends KubeObject {
	spec: Spec;
	status?: (Partial<Status> & CommonStatus) | undefined;
}
export interface Kind<Spec = unknown, Status = unknown, SpecInput = unknown> extends Resource<KindObject<Spec, Status>> {
	readonly definition: KindDefinition;
	/** Never set: it only carries the type that `ctx.apply` takes, in which a field with a default is optional. */
	readonly inputType?: {
		spec: SpecInput;
	};
}
/** What a controller works with. Its watches and its RBAC rules both follow from this. */
export interface Access {
	/** Cached whole, for `ctx.get` and `ctx.list`. With a `selector`, only the objects that match are cached. */
	reads?: readonly (Resource | {
		resource: Resource;
		selector: LabelSelector | undefined;
	})[] | undefined;
	/** For `ctx.source`. Only names are cached, and content is fetched when it is asked for. */
	sources?: readonly Resource[] | undefined;
	/** For `ctx.apply`, `ctx.getOwned` and `ctx.listOwned`. */
	owns?: readonly Resource[] | undefined;
	/** For `ctx.patch`, on objects that are not the controller's own. */
	patches?: readonly Resource[] | undefined;
	/** For `ctx.delete`. */
	deletes?: readonly Resource[] | undefined;
	/** Those in `reads`, `sources` or `owns` whose CRD may be absent. Ask `ctx.serves` whether it is there. */
	optional?: readonly Resource[] | undefined;
	/** Further rights, such as those that a Role in `owns` passes on. */
	rules?: readonly PolicyRule[] | undefined;
}
/** As in a Role. It is granted in the namespaces that the operator watches, or with `clusterWide` in a ClusterRole. */
export interface PolicyRule {
	apiGroups: readonly string[];
	resources: readonly string[];
	verbs: readonly string[];
	resourceNames?: readonly string[] | undefined;
	clusterWide?: boolean | undefined;
}
export interface Controller<Spec, Status> extends Access {
	for: Kind<Spec, Status>;
	/** How many objects are reconciled at once. The default is 4. */
	workers?: number | undefined;
	/** How long `reconcile` or `finalize` may take before it is abandoned and tried again. The default is 5 minutes. */
	timeoutMs?: number | undefined;
	/**
	 * Makes the cluster match one object. It runs again when the object changes, or anything that it read through `ctx`.
	 * Throw `Stalled` or `Waiting` to say why the object is not ready. Any other error is retried with back-off.
	 */
	reconcile(object: KindObject<Spec, Status>, ctx: ReconcileContext): Awaitable<Result<NoInfer<Status>> | void>;
	/**
	 * Cleans up what garbage collection cannot. The object is deleted only when this has returned without throwing.
	 * It also runs when the spec fails a check that only zod makes, such as `.refine()`.
	 */
	finalize?(object: KindObject<Spec, Status>, ctx: ReconcileContext): Awaitable<void>;
}
export type Awaitable<T> = T | Promise<T>;
export interface Result<Status> {
	/** Replaces the status fields. Left out, they stay as they are. */
	status?: Status | undefined;
	/** Like throwing it, but `status` and `conditions` are written too. */
	notReady?: Stalled | Waiting | undefined;
	/** Conditions of your own. One of type `Ready` takes the place of the engine's, and cannot be True with `notReady`. */
	conditions?: ConditionUpdate[] | undefined;
	/** When to reconcile again if nothing that was read changes first. */
	requeueAfterMs?: number | undefined;
}
export interface ListFilter<T> {
	/** Left out, every namespace that the operator watches is listed. */
	namespace?: string | undefined;
	selector?: LabelSelector | undefined;
	where?: ((object: T) => boolean) | undefined;
}
type OrUndefined<T> = T extends readonly (infer Item)[] ? readonly OrUndefined<Item>[] : T extends object ? {
	[Key in keyof T]: OrUndefined<T[Key]> | (Partial<Pick<T, Key>> extends Pick<T, Key> ? undefined : never);
} : T;
/** An object to apply. The engine adds its `apiVersion`, its `kind` and the owner reference. */
export type Desired<T> = OrUndefined<Omit<T, "apiVersion" | "kind" | "metadata" | "status">> & {
	metadata: OrUndefined<Pick<ObjectMeta, "namespace" | "labels" | "annotations">> & {
		name: string;
	};
};
/** A read is a subscription: the object is reconciled again when the answer may have changed, also from "absent". */
export interface ReconcileContext {
	/** Aborts at the controller's `timeoutMs`, and when the operator stops or loses its Lease. Pass it to whatever may take long. */
	readonly signal: AbortSignal;
	readonly log: Logger;
	get<T extends KubeObject>(resource: Resource<T>, name: ObjectName): T | undefined;
	list<T extends KubeObject>(resource: Resource<T>, filter?: ListFilter<T>): T[];
	/** Whether the cluster has the CRD of a resource in `optional`. */
	serves(resource: Resource): boolean;
	/** Fetches an object once for each version, and keeps it only while some reconcile reads it. */
	source<T extends KubeObject>(resource: Resource<T>, name: ObjectName): Promise<T | undefined>;
	/**
	 * Makes an owned object equal to `desired` by server-side apply, and writes nothing if it is equal already. Others'
	 * edits are undone, but their labels and annotations stay; with `keepForeignFields`, so do the fields that they add.
	 * It throws `Stalled` with the reason `NotOurs` if the name is taken by someone else's object. With `dryRun` it
	 * stores nothing, and gives the object as it would be.
	 */
	apply<T extends KubeObject, Input = T>(resource: Resource<T> & {
		readonly inputType?: Input;
	}, desired: NoInfer<Desired<Input>>, options?: {
		keepForeignFields?: boolean | undefined;
		dryRun?: boolean | undefined;
	}): Promise<T>;
	/** Like `apply`, it throws if the name is taken by someone else's object. */
	getOwned<T extends KubeObject>(resource: Resource<T>, name: ObjectName): Promise<T | undefined>;
	/** All that was applied for the object that is being reconciled. */
	listOwned<T extends KubeObject>(resource: Resource<T>): T[];
	/**
	 * A JSON merge patch, which may have a `status`. With `metadata.resourceVersion` in it, it fails if the object has
	 * changed since. Unless the resource is in `patches`, it takes only the reconciled object and what that owns.
	 */
	patch<T extends KubeObject>(resource: Resource<T>, name: ObjectName, patch: object): Promise<T>;
	/** An object that has gone already counts as deleted. Pass its metadata, and a later namesake is left alone. */
	delete(resource: Resource, name: ObjectName & {
		uid?: string | undefined;
	}): Promise<void>;
	/** Records an Event on the object. The same Warning is not repeated. */
	event(type: "Normal" | "Warning", reason: string, message: string): void;
}
export interface OperatorOptions {
	/** A DNS label. It names the Lease, the field manager, the ServiceAccount, the roles and the metrics. */
	name: string;
	/** Where its Lease and ServiceAccount are. The default is `default`. */
	namespace?: string | undefined;
	/** Watch only these, with Roles in place of a ClusterRole. */
	namespaces?: readonly string[] | undefined;
	/** The default writes lines of text to standard output. A pino logger fits. */
	log?: Logger | undefined;
}
export interface RunOptions {
	/** The default is `KUBECONFIG`, else the pod's service account, else `~/.kube/config`. */
	kubeconfig?: string | undefined;
	context?: string | undefined;
	/** Serves `/healthz`, `/readyz` and `/metrics`. */
	listen?: {
		host?: string | undefined;
		port: number;
	} | undefined;
}
export interface Operator {
	/** Adds a controller. Each kind can have one. */
	controller<Spec, Status>(controller: Controller<Spec, Status>): void;
	/** The CRDs, the ServiceAccount, and the roles and bindings that the controllers need. */
	manifests(): Manifest[];
	/**
	 * Runs until `signal` aborts, then gives reconciles in flight 20 s to end, and releases the Lease. It rejects if it
	 * cannot start, or loses the Lease: let the process exit then, and Kubernetes starts it again.
	 */
	run(signal: AbortSignal, options?: RunOptions): Promise<void>;
}
/** A Kubernetes label selector, as a field of a spec. */
export declare const labelSelectorSchema: z.ZodType<LabelSelector, LabelSelector>;
export declare function createOperator(options: OperatorOptions): Operator;
/** One definition gives a kind's types, its validation and its CRD. */
export declare function defineKind<Spec extends z.ZodType, Status extends z.ZodObject = z.ZodObject<Record<never, never>>>(definition: KindDefinition<Spec, Status>): Kind<z.output<Spec>, z.output<Status>, z.input<Spec>>;

export {
	LabelSelector,
	z,
};

export {};
