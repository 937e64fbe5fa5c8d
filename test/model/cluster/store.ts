// What the API server stores, and the rules that hold whoever writes. A stored object is never changed in place.
import { isDeepStrictEqual } from 'node:util';
import { timestamp, type VirtualClock } from '../virtual-clock.ts';
import { managedFieldsAfter } from './managed-fields.ts';

export const NAMESPACE = 'shop';

const WITH_MANAGED_FIELDS = ['configmaps', 'secrets', 'deployments', 'statefulsets'];
const TIME_TO_TERMINATE = 1000;
const TIME_TO_COLLECT = 100;

export const clone = (value) => JSON.parse(JSON.stringify(value));
export const pluralOf = (kind: string) => `${kind.toLowerCase()}s`;

/** The server stores no empty map, so a template that has lost its only annotation equals one that never had it. */
function withoutEmptyMaps(object) {
  const isEmpty = (name, value) =>
    ['annotations', 'labels', 'data'].includes(name) && Object.values(value ?? {}).every((each) => each === undefined);
  return JSON.parse(JSON.stringify(object, (name, value) => (isEmpty(name, value) ? undefined : value)));
}

export function controlledBy({ apiVersion, kind, metadata: { name, uid } }) {
  return [{ apiVersion, kind, name, uid, controller: true }];
}

export interface Change {
  plural: string;
  before?;
  after?;
  /** The field manager that made it. */
  by: string;
  version: number;
}

export class Store {
  /** Every change so far, oldest first. */
  readonly changes: Change[] = [];
  readonly #clock: VirtualClock;
  readonly #collections = new Map<string, Map<string, object>>();
  readonly #listeners = new Set<(change: Change) => void>();
  readonly #livingUids = new Set<string>();

  constructor(clock: VirtualClock) {
    this.#clock = clock;
  }

  /** Returns a function that ends the subscription. */
  subscribe(listener: (change: Change) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  get(plural: string, name: string, namespace = NAMESPACE) {
    return this.#collections.get(plural)?.get(`${namespace}/${name}`);
  }

  list(plural: string) {
    return [...(this.#collections.get(plural)?.values() ?? [])];
  }

  ownedBy({ metadata: { uid } }, plural: string) {
    return this.list(plural).filter(({ metadata }) => metadata.ownerReferences?.[0]?.uid === uid);
  }

  create(manifest, by = 'kube-controller-manager') {
    const object = withoutEmptyMaps(manifest);
    const serial = this.changes.length + 1;
    object.metadata = {
      ...object.metadata,
      namespace: object.kind === 'Namespace' ? undefined : (object.metadata.namespace ?? NAMESPACE),
      name: object.metadata.name ?? `${object.metadata.generateName}${serial}`,
      uid: `00000000-0000-4000-8000-${String(serial).padStart(12, '0')}`,
      creationTimestamp: timestamp(this.#clock.now),
      generation: object.spec && 1,
    };
    if (object.kind === 'Job') generateSelector(object);
    this.#livingUids.add(object.metadata.uid);
    if (object.metadata.ownerReferences) this.#collectSoon();
    return this.#commit(undefined, clone(object), by);
  }

  /** `edit` changes a copy of the object as it is stored now. */
  update({ kind, metadata }, edit: (object) => void, by = 'kube-controller-manager', subresource?: string) {
    const before = this.get(pluralOf(kind), metadata.name, metadata.namespace ?? '');
    const edited = clone(before);
    edit(edited);
    return this.replace(before, edited, by, subresource);
  }

  /** As a controller writes it. */
  setStatus({ kind, metadata }, status: object): void {
    const before = this.get(pluralOf(kind), metadata.name, metadata.namespace);
    const text = JSON.stringify(status);
    if (text === JSON.stringify(before.status)) return;
    this.#publish(before, { ...before, metadata: { ...before.metadata }, status: JSON.parse(text) }, 'status');
  }

  /** A write to `/status` keeps the spec and labels, but stores annotations, and never raises the generation. */
  replace(before, after, by: string, subresource?: string) {
    const next = this.resultOf(before, after, subresource);
    if (isDeepStrictEqual(before, next)) return before;
    if (!isDeepStrictEqual(before.metadata.ownerReferences, next.metadata.ownerReferences)) this.#collectSoon();
    return this.#commit(before, next, by, subresource);
  }

  /** What `replace` would store. */
  resultOf(before, written, subresource?: string) {
    const after = withoutEmptyMaps(written);
    if (subresource === 'status')
      return clone({ ...after, spec: before.spec, metadata: { ...after.metadata, labels: before.metadata.labels } });
    const isNewGeneration =
      !isDeepStrictEqual(before.spec, after.spec) ||
      (before.kind === 'Deployment' && !isDeepStrictEqual(before.metadata.annotations, after.metadata.annotations));
    if (isNewGeneration) after.metadata.generation++;
    return before.status ? { ...after, status: before.status } : after;
  }

  /** A pod that still runs takes a moment to go. */
  delete(object, by = 'kube-controller-manager'): void {
    const { kind, metadata } = object;
    if (kind !== 'Pod' || ['Succeeded', 'Failed'].includes(object.status?.phase)) return this.#remove(object, by);
    if (metadata.deletionTimestamp) return;
    this.update(object, (pod) => (pod.metadata.deletionTimestamp = timestamp(this.#clock.now + 30_000)), by);
    this.#clock.after(TIME_TO_TERMINATE, () => this.#remove(object, 'kubelet'));
  }

  #remove({ kind, metadata: { name, namespace, uid } }, by: string): void {
    if (!this.#livingUids.delete(uid)) return;
    this.#publish(this.get(pluralOf(kind), name, namespace), undefined, by);
    this.#collectSoon();
  }

  #collectSoon(): void {
    this.#clock.after(TIME_TO_COLLECT, () => {
      for (const object of [...this.#collections.keys()].flatMap((plural) => this.list(plural))) {
        const owners = object.metadata.ownerReferences ?? [];
        if (owners.length > 0 && !owners.some(({ uid }) => this.#livingUids.has(uid)))
          this.delete(object, 'garbage-collector');
      }
    });
  }

  #commit(before, after, manager: string, subresource?: string) {
    if (WITH_MANAGED_FIELDS.includes(pluralOf(after.kind))) {
      const entries = managedFieldsAfter(before, after, { manager, subresource }, timestamp(this.#clock.now));
      after.metadata.managedFields = clone(entries);
    }
    this.#publish(before, after, manager);
    return after;
  }

  #publish(before, after, by: string): void {
    const { kind, metadata } = after ?? before;
    const change = { plural: pluralOf(kind), before, after, by, version: this.changes.length + 1 };
    if (!this.#collections.has(change.plural)) this.#collections.set(change.plural, new Map());
    const [collection, key] = [this.#collections.get(change.plural), `${metadata.namespace ?? ''}/${metadata.name}`];
    if (after) after.metadata.resourceVersion = String(change.version);
    if (after) collection.set(key, after);
    else collection.delete(key);
    this.changes.push(change);
    for (const listener of this.#listeners) listener(change);
  }
}

function generateSelector({ metadata, spec }): void {
  const matchLabels = { 'batch.kubernetes.io/controller-uid': metadata.uid };
  spec.selector = { matchLabels };
  spec.template.metadata = { ...spec.template.metadata, labels: { ...spec.template.metadata?.labels, ...matchLabels } };
}
