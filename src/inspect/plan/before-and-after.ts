import type { ObservedObject } from '../../controllers/controller.ts';
import { ExplainedError } from '../../kube/errors.ts';
import type { KubeObject, ObjectName } from '../../kube/objects.ts';
import { type Reference, type SourceId, type SourceObject, sourceResources } from '../../sources/reference.ts';
import type { KnownKind } from '../dependents.ts';
import type { Operator } from '../operator.ts';
import type { Snapshot } from '../snapshot.ts';
import type { ClusterScope } from '../survey.ts';
import type { Edit, Finding, Objects } from './objects.ts';
import type { ProducedSource } from './produced-source.ts';
import type { Products } from './products.ts';
import type { ReferenceIndex } from './reference-index.ts';
import { identityOf, type Planned } from './stored-form.ts';

export type ClusterState = Omit<ObservedObject<never>, 'object'>;

/** The same cluster before and after the manifests. Both digest under one key, made for the occasion. */
export interface BeforeAndAfter {
  kinds: KnownKind[];
  before: ClusterState;
  after: ClusterState;
  /** The identities of the watched objects that may differ between the two. */
  touched: Set<string>;
  /** Of `before`. */
  index: ReferenceIndex;
  /** All that the manifests hold, of any kind. */
  manifests: Objects;
  /** A watched object whole, by its identity, as far as it is among the manifests. */
  versionsOf: (identity: string) => { was: KubeObject | undefined; is: KubeObject | undefined };
  /** The keys of the manifests that a kustomization may yet change. */
  inKustomization: Set<string>;
  /** By identity, the fields that differ at each rendering. */
  unstable: Map<string, string[]>;
  /** The identities of the sources that are referred to, and that neither set has. Empty against a cluster. */
  outsideSources: Set<string>;
  /** The objects that differ, among those that knockon does not watch. */
  edits: Edit[];
  /** By identity, the sources that may differ. */
  touchedSources: Map<string, SourceId>;
  /** By identity, the sources that a producer makes or SOPS hides. */
  produced: Map<string, ProducedSource>;
  products: Products;
  /** What could not be compared. */
  unknown: Finding[];
  notes: Set<string>;
}

export interface PlanOptions extends ClusterScope {
  /** In place of what the Lease says. */
  operator: Pick<Operator, 'settings' | 'controllers'> | undefined;
}

export function put(view: Snapshot, { resource, object }: Planned): void {
  try {
    view.put(resource, object);
  } catch {
    // The server never sends such an object, so those who trim it do not check. Their error might quote it.
    throw new ExplainedError(
      `${identityOf(resource, object.metadata)} is not a valid ${resource.kind}; check it with "kubectl apply --dry-run=server"`,
    );
  }
}

/** With no object, the source is taken out. */
export function putSource(view: Snapshot, source: SourceId, object: SourceObject | undefined): void {
  if (object) view.put(sourceResources[source.kind], object);
  else view.delete(sourceResources[source.kind], source);
}

export function sourceIdOf(kind: string, { namespace = '', name }: ObjectName): SourceId | undefined {
  return kind === 'ConfigMap' || kind === 'Secret' ? { kind, namespace, name } : undefined;
}

/** By the identity of each source, the references to it. */
export function bySource(references: readonly Reference[]): Map<string, Reference[]> {
  const groups = new Map<string, Reference[]>();
  for (const reference of references) {
    const identity = identityOf(reference.source, reference.source);
    const group = groups.get(identity) ?? [];
    group.push(reference);
    groups.set(identity, group);
  }
  return groups;
}

export function keysNamedBy(references: readonly Reference[] = []): string[] {
  return [...new Set(references.flatMap(({ keys = [], requiredKeys = [] }) => [...keys, ...requiredKeys]))];
}
