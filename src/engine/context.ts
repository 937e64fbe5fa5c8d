import type { ObjectMeta } from 'kubernetes-types/meta/v1.js';
import type { Client } from '../kube/client.ts';
import { ApiError, ExplainedError, unlessStatus } from '../kube/errors.ts';
import { valueAt } from '../kube/json.ts';
import { keyOf, type KubeObject, type ObjectName } from '../kube/objects.ts';
import { type Resource, resourceName } from '../kube/resources.ts';
import { matchesSelector } from '../kube/selectors.ts';
import { type DeclaredAccess, isSame } from './access.ts';
import { type StatusUpdate, writeStatus } from './conditions.ts';
import type { CustomKind, CustomObject } from './custom-kind.ts';
import type { Subject } from './events.ts';
import type { Logger } from './logger.ts';
import type { LoopContext } from './loop.ts';
import type { Manager } from './manager.ts';
import { Stalled } from './not-ready.ts';
import { applyOwned, findOwned } from './owned.ts';
import type { Desired, ListFilter, ReconcileContext } from './types.ts';
import type { View } from './view.ts';
import { explainingRefusal } from './write-errors.ts';

/** What is the same for every reconcile of one controller. */
export interface ControllerParts<Status> {
  manager: Manager;
  kind: CustomKind<unknown, Status>;
  access: DeclaredAccess;
}

/** One reconcile of one custom object. The public reads give copies, so that no controller can change the cache. */
export class Context<Status = unknown> implements ReconcileContext, LoopContext {
  readonly signal: AbortSignal;
  readonly log: Logger;
  readonly view: View;
  readonly client: Client;
  /** As it was last read or written. */
  object: CustomObject<Status>;
  readonly #parts: ControllerParts<Status>;

  constructor(parts: ControllerParts<Status>, { log, view, client }: LoopContext, object: CustomObject<Status>) {
    this.signal = parts.manager.stopping;
    this.log = log;
    this.view = view;
    this.client = client;
    this.object = object;
    this.#parts = parts;
  }

  get subject(): Subject {
    return { resource: this.#parts.kind.resource, metadata: this.object.metadata };
  }

  get<T extends KubeObject>(resource: Resource<T>, name: ObjectName): T | undefined {
    return structuredClone(this.view.get(this.#parts.access.read(resource), this.#checked(resource, name)));
  }

  list<T extends KubeObject>(resource: Resource<T>, { namespace, selector, where }: ListFilter<T> = {}): T[] {
    const watch = this.#parts.access.read(resource);
    if (namespace !== undefined && resource.namespaced) this.#checkWatched(resource, namespace);
    const matches = (object: T): boolean =>
      matchesSelector(selector, object.metadata.labels) && (where?.(structuredClone(object)) ?? true);
    return structuredClone(
      this.view.list(watch, { namespace: resource.namespaced ? namespace : undefined, where: matches }),
    );
  }

  serves(resource: Resource): boolean {
    const { access, manager } = this.#parts;
    access.check(resource, 'optional');
    return manager.cache.of(access.watchFor(resource) ?? manager.onDemand(resource).watch).store.isServed;
  }

  async source<T extends KubeObject>(resource: Resource<T>, name: ObjectName): Promise<T | undefined> {
    const { access, manager } = this.#parts;
    access.check(resource, 'sources');
    return structuredClone(await manager.onDemand(resource).read(this.view, this.#checked(resource, name)));
  }

  async apply<T extends KubeObject, Input = T>(
    resource: Resource<T> & { readonly inputType?: Input },
    desired: NoInfer<Desired<Input>>,
    options?: { keepForeignFields?: boolean | undefined; dryRun?: boolean | undefined },
  ): Promise<T> {
    const watch = this.#parts.access.owned(resource);
    if (watch.optional && !this.serves(resource))
      throw new Stalled('KindMissing', `the cluster does not serve ${resourceName(resource)}; install its CRD`);
    const name = this.#checked(resource, desired.metadata);
    const { namespace } = this.object.metadata;
    if (namespace !== undefined && name.namespace !== namespace) {
      throw new ExplainedError(
        `${resource.kind} ${keyOf(name)} cannot have an owner in namespace ${namespace}; give ${this.#parts.kind.kind} the scope Cluster`,
      );
    }
    // The object may have been read back. What the server and the engine wrote in it changes with every apply.
    const { labels, annotations: given } = desired.metadata as ObjectMeta;
    const annotations = given && { ...given };
    if (annotations) Reflect.deleteProperty(annotations, watch.appliedAnnotation);
    const manifest = { ...(desired as object), status: undefined, metadata: { ...name, labels, annotations } };
    return structuredClone((await applyOwned(this, watch, this.subject, manifest, options)).object);
  }

  async getOwned<T extends KubeObject>(resource: Resource<T>, name: ObjectName): Promise<T | undefined> {
    const watch = this.#parts.access.owned(resource);
    return structuredClone(await findOwned(this, watch, this.subject, this.#checked(resource, name)));
  }

  listOwned<T extends KubeObject>(resource: Resource<T>): T[] {
    return structuredClone(this.view.list(this.#parts.access.owned(resource), { term: this.object.metadata.uid }));
  }

  async patch<T extends KubeObject>(resource: Resource<T>, name: ObjectName, patch: object): Promise<T> {
    const { access, kind } = this.#parts;
    const target = this.#checked(resource, name);
    const send = (body: object): Promise<T> =>
      explainingRefusal(resource, target, this.#patchWithStatus(resource, target, body));
    // With the uid, a namesake that has just taken its place is left alone.
    const sendTo = ({ metadata: { uid } }: KubeObject): Promise<T> =>
      send({ ...patch, metadata: { ...(valueAt(patch, ['metadata']) as object), uid } });
    if (isSame(resource, kind.resource) && keyOf(target) === keyOf(this.object.metadata)) return sendTo(this.object);
    if (access.declares(resource, 'patches') || !access.declares(resource, 'owns')) {
      access.check(resource, 'patches');
      return send(patch);
    }
    const advice = `to patch it anyway, add ${resource.plural} to "patches"`;
    const own = await findOwned(this, access.owned(resource), this.subject, target, advice);
    if (!own) throw new ApiError(404, `cannot patch ${resource.kind} ${keyOf(target)}: it does not exist`, 'NotFound');
    return sendTo(own);
  }

  async delete(resource: Resource, name: ObjectName & { uid?: string | undefined }): Promise<void> {
    this.#parts.access.check(resource, 'deletes');
    await this.client.delete(resource, { ...this.#checked(resource, name), uid: name.uid });
  }

  event(type: 'Normal' | 'Warning', reason: string, message: string): void {
    this.#parts.manager.events[type === 'Normal' ? 'normal' : 'warning'](this.subject, reason, message);
  }

  /** Replaces the whole status, unless it is equal already. */
  async writeStatus(update: StatusUpdate<Partial<Status>>): Promise<void> {
    const { kind, manager } = this.#parts;
    this.object = await writeStatus<CustomObject>(this.client, kind.resource, this.object, update, manager.clock.now());
  }

  /** A resource with a status subresource ignores `status` anywhere else. One without has no such path. */
  async #patchWithStatus<T extends KubeObject>(resource: Resource<T>, name: ObjectName, patch: object): Promise<T> {
    const patched = await this.client.patch(resource, name, patch, { strict: true });
    if (!('status' in patch) || patch.status === undefined) return patched;
    const { uid, resourceVersion } = patched.metadata;
    const isGuarded = valueAt(patch, ['metadata', 'resourceVersion']) !== undefined;
    const body = { metadata: isGuarded ? { uid, resourceVersion } : { uid }, status: patch.status };
    const write = this.client.patch(resource, name, body, { strict: true, subresource: 'status' });
    return (await unlessStatus(write, 404)) ?? patched;
  }

  /** The full name of an object that the operator can see. The namespace defaults to that of the reconciled object. */
  #checked(resource: Resource, { name, namespace = this.object.metadata.namespace }: ObjectName): ObjectName {
    if (!resource.namespaced) return { name };
    if (!namespace) throw new ExplainedError(`${resource.kind} ${name} needs a namespace`);
    this.#checkWatched(resource, namespace);
    return { name, namespace };
  }

  #checkWatched({ plural }: Resource, namespace: string): void {
    if (this.#parts.manager.namespaces?.includes(namespace) !== false) return;
    throw new ExplainedError(
      `cannot use ${plural} in namespace ${namespace}, which the operator does not watch; add it to "namespaces"`,
    );
  }
}
