import { keyOf, type KubeObject, nameFromKey, type ObjectName } from '../kube/objects.ts';
import { Multimap } from './multimap.ts';
import type { Filter, Watch } from './view.ts';

export type StoreListener<T> = (before: T | undefined, after: T | undefined) => void;

/** The cached objects of one watch. Listeners are told after the store and its index have changed. */
export class Store<T extends KubeObject> {
  readonly watch: Watch<T>;
  readonly #byNamespace = new Map<string, Map<string, T>>();
  readonly #byTerm = new Multimap<string>();
  readonly #listeners: StoreListener<T>[] = [];
  readonly #servedListeners: (() => void)[] = [];
  #isServed = true;

  constructor(watch: Watch<T>) {
    this.watch = watch;
  }

  subscribe(listener: StoreListener<T>): void {
    this.#listeners.push(listener);
  }

  /** False while the CRD of an optional watch is absent. */
  get isServed(): boolean {
    return this.#isServed;
  }

  set isServed(isServed: boolean) {
    if (isServed === this.#isServed) return;
    this.#isServed = isServed;
    for (const listener of this.#servedListeners) listener();
  }

  onServedChange(listener: () => void): void {
    this.#servedListeners.push(listener);
  }

  get({ namespace = '', name }: ObjectName): T | undefined {
    return this.#byNamespace.get(this.watch.resource.namespaced ? namespace : '')?.get(name);
  }

  list({ namespace, term, where }: Filter<T> = {}): T[] {
    const found: T[] = [];
    for (const object of this.#candidates(namespace, term)) {
      if (object && (namespace === undefined || object.metadata.namespace === namespace) && (where?.(object) ?? true)) {
        found.push(object);
      }
    }
    return found;
  }

  /** Turns an object from the server into what this store keeps of it. */
  trim(object: KubeObject, seenAt?: number): T {
    const known = this.get(object.metadata);
    const previous = known?.metadata.uid === object.metadata.uid ? known : undefined;
    return previous?.metadata.resourceVersion === object.metadata.resourceVersion
      ? previous
      : this.watch.trim(object, previous, seenAt);
  }

  set(object: T): void {
    this.#announce(this.#put(object.metadata, object), object);
  }

  delete(name: ObjectName): void {
    this.#announce(this.#put(name, undefined), undefined);
  }

  /** Swaps in a complete list of one namespace, or of all. What it lacks was deleted while we were not looking. */
  replace(objects: readonly T[], namespace?: string): void {
    const gone = new Set(this.list({ namespace }));
    const changes: [T | undefined, T | undefined][] = [];
    for (const object of objects) {
      const before = this.#put(object.metadata, object);
      if (before) gone.delete(before);
      changes.push([before, object]);
    }
    for (const object of gone) changes.push([this.#put(object.metadata, undefined), undefined]);
    for (const [before, after] of changes) this.#announce(before, after);
  }

  *#candidates(namespace: string | undefined, term: string | undefined): Iterable<T | undefined> {
    if (term !== undefined) for (const key of this.#byTerm.get(term)) yield this.get(nameFromKey(key));
    else if (namespace !== undefined) yield* this.#byNamespace.get(namespace)?.values() ?? [];
    else for (const objects of this.#byNamespace.values()) yield* objects.values();
  }

  /** Returns the object that was there. */
  #put(name: ObjectName, object: T | undefined): T | undefined {
    const namespace = name.namespace ?? '';
    const objects = this.#byNamespace.get(namespace) ?? new Map<string, T>();
    const before = objects.get(name.name);
    if (object) objects.set(name.name, object);
    else objects.delete(name.name);
    if (objects.size > 0) this.#byNamespace.set(namespace, objects);
    else this.#byNamespace.delete(namespace);

    for (const term of (before && this.watch.index?.(before)) ?? []) this.#byTerm.delete(term, keyOf(name));
    for (const term of (object && this.watch.index?.(object)) ?? []) this.#byTerm.add(term, keyOf(name));
    return before;
  }

  #announce(before: T | undefined, after: T | undefined): void {
    if (before !== after) for (const listener of this.#listeners) listener(before, after);
  }
}
