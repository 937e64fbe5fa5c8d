import { impossibleSelectors } from '../controllers/workloads/flags.ts';
import { namespaceWatchFor } from '../controllers/workloads/managed.ts';
import type { View } from '../engine/view.ts';
import type { Client } from '../kube/client.ts';
import type { KubeObject, ObjectName } from '../kube/objects.ts';
import { namespaces, type Resource, resourceName } from '../kube/resources.ts';
import { type LabelSelector, matchesSelector } from '../kube/selectors.ts';
import { ignoredKeysIn, type SourceState } from '../sources/content.ts';
import { sourceMetadata } from '../sources/metadata.ts';
import { ignoring, isClass, parseSourceKind, type Reference, sourceName } from '../sources/reference.ts';
import {
  type Dependent,
  dependentsIn,
  isOurs,
  type KnownKind,
  loadKinds,
  parseDependentKind,
  parseDependentName,
  watchesFor,
} from './dependents.ts';
import { Loader } from './loader.ts';
import { readMounts } from './mounts.ts';
import { dropUnreadNamespaces, mayHaveHiddenOptIn } from './namespace-sight.ts';
import { findOperators, notesOn, type Operator, watches } from './operator.ts';
import { Snapshot } from './snapshot.ts';

/** What `-n`, `-A`, `-l` and `--operator-namespace` say. */
export interface ClusterScope {
  namespace?: string | undefined;
  allNamespaces?: boolean | undefined;
  selector?: LabelSelector | undefined;
  operatorNamespace?: string | undefined;
}

/** A cluster, reached with the user's own rights. */
export interface Connection {
  client: Client;
  server: URL;
  flags: ClusterScope;
  /** From `-n`, or the context. */
  namespace: string;
}

export interface Survey {
  operator: Operator;
  kinds: KnownKind[];
  view: Snapshot;
  /** Whether it has the labels, and is of the kinds, that were asked for. */
  isSelected: (dependent: Dependent) => boolean;
  /** The same reference without the keys that its source's `ignore-keys` names. */
  lessIgnoredKeys: (reference: Reference) => Reference;
  /** Whether the view would have this object if it existed. */
  isConclusive: (resource: Resource, name: ObjectName) => boolean;
  /** What the reader should know, such as what had to be left out. */
  notes: Set<string>;
  /** Whether something could not be read. */
  partial: boolean;
  /** Why there may be dependents that this survey does not show as looked after. */
  blindSpots: string[];
}

export interface Reach {
  /** Absent: the whole cluster, or as much as the user may see, which may be only the namespace of the connection. */
  namespace?: string | undefined;
  /** The dependents that will be asked about, like `deploy/web`. All else may be left out. */
  only?: readonly string[] | undefined;
  /** The kinds that will be asked about, like `deploy`. Default: all. */
  kinds?: readonly string[] | undefined;
  /** In place of what the Lease says. */
  operator?: Pick<Operator, 'settings' | 'controllers'> | undefined;
  /** Sees each object whole, before it is trimmed. */
  onObject?: (resource: Resource, object: KubeObject) => void;
}

/**
 * Reads all that any controller's references rest on. Of sources it takes only the metadata. The Lease is read first,
 * so every object is at least as new as the operator's checkpoint.
 */
export async function survey({ client, flags, namespace: home }: Connection, reach: Reach = {}): Promise<Survey> {
  const [found, ...others] = await findOperators(
    client,
    flags.operatorNamespace,
    flags.allNamespaces ? undefined : home,
  );
  const { operatorNamespace } = found.settings;
  // A checkpoint is true only under the flags that it was made with.
  const operator = reach.operator
    ? {
        ...found,
        ...reach.operator,
        settings: { ...reach.operator.settings, operatorNamespace },
        checkpoint: undefined,
      }
    : found;
  const kinds = await loadKinds(operator);
  const view = new Snapshot(watchesFor(kinds));

  const ignoredKeys = new Map<string, SourceState['ignoredKeys']>();
  const lessIgnoredKeys = (reference: Reference): Reference =>
    ignoring(reference, ignoredKeys.get(sourceName(reference.source)) ?? []);
  // A trimmed object may have lost its labels.
  const unselected = new Set<string>();
  const loader = new Loader(client, view, home, (resource, object) => {
    const kind = parseSourceKind(resource.kind);
    const { name, namespace = '', annotations } = object.metadata;
    if (kind) ignoredKeys.set(sourceName({ kind, namespace, name }), ignoredKeysIn(annotations));
    if (!matchesSelector(flags.selector, object.metadata.labels)) unselected.add(object.metadata.uid);
    reach.onObject?.(resource, object);
  });
  const named = reach.only?.map((text) => parseDependentName(text, kinds)) ?? [];
  const chosen = reach.kinds?.map((text) => parseDependentKind(text, kinds)) ?? [];
  const askedAbout = [...named.map(({ kind }) => kind), ...chosen];
  const relevant = askedAbout.length > 0 ? askedAbout : kinds.filter(({ enabled }) => enabled);
  const isSelected = ({ kind, object }: Dependent): boolean =>
    (chosen.length === 0 || chosen.includes(kind)) && !unselected.has(object.metadata.uid);
  // Our own kinds may rest on objects in any namespace, so only workloads are read narrowly.
  if (named.length > 0 && !named.some(({ kind }) => isOurs(kind)))
    await loader.loadWhatIsRead((asked) => named.forEach(({ kind, name }) => readAbout(kind, name, home, asked)));
  else await loader.loadAll(chosen.every(({ watch }) => watch.resource.namespaced) ? reach.namespace : undefined);

  const blindSpots: string[] = [];
  if (!flags.allNamespaces && !watches(operator, home)) blindSpots.push(`knockon does not watch namespace ${home}`);
  if (others.some((other) => other.presence === 'running' && watches(other, flags.allNamespaces ? undefined : home)))
    blindSpots.push(
      `several knockons run, and this covers only the one in namespace ${operatorNamespace}; choose with --operator-namespace`,
    );
  const isConclusive: Survey['isConclusive'] = (resource, name) => loader.isConclusive(resource, name);
  const withoutEffect = dropUnreadNamespaces(view, operator);
  // Where Namespaces hold only defaults, the user misses them only if a record shows that one opts a workload in.
  const missesNamespaces = (): boolean =>
    !namespaceWatchFor(operator.settings).ifForbidden ||
    dependentsIn(view, kinds).some(
      (each) => each.kind.storedRecord?.(each.object) && mayHaveHiddenOptIn(each, { operator, view, isConclusive }),
    );
  const needed = new Set(watchesFor(relevant).map(({ resource }) => resourceName(resource)));
  // Kubernetes' own kinds do not bear on each other, whereas an Argo Rollout may have taken over a Deployment.
  for (const kind of kinds)
    if (chosen.length > 0 && !chosen.includes(kind) && !kind.watch.optional)
      needed.delete(resourceName(kind.watch.resource));
  const thatMatter = (names: Set<string>): string[] =>
    [...names].filter((name) => needed.has(name) && (name !== resourceName(namespaces) || missesNamespaces())).sort();
  const [unseen, seenAtHomeOnly] = [thatMatter(loader.unseen), thatMatter(loader.seenAtHomeOnly)];
  if (operator.settings.workloads.namespaceSelector && unseen.includes(resourceName(namespaces)))
    blindSpots.push(`knockon chooses namespaces by their labels, and you may not get the Namespace ${home}`);
  const notes = new Set([
    ...notesOn(operator, { askedIn: flags.operatorNamespace, flagsGiven: reach.operator !== undefined }),
    ...impossibleSelectors(operator.settings.workloads),
    ...blindSpots,
    ...withoutEffect,
  ]);
  if (unseen.length > 0) notes.add(`left out, since you may not list them: ${unseen.join(', ')}`);
  if (seenAtHomeOnly.length > 0)
    notes.add(`left out beyond namespace ${home}, since you may not list them there: ${seenAtHomeOnly.join(', ')}`);
  const missed = [...unseen, ...seenAtHomeOnly];
  const unlisted = relevant
    .filter((kind) => kind.enabled && kind.dependentStatus !== undefined)
    .map(({ watch }) => resourceName(watch.resource))
    .filter((name) => missed.includes(name));
  if (unlisted.length > 0) blindSpots.push(`you may not list ${unlisted.join(', ')}; name the dependents to wait for`);
  return {
    operator,
    kinds,
    view,
    isSelected,
    lessIgnoredKeys,
    isConclusive,
    notes,
    partial: missed.length > 0,
    blindSpots,
  };
}

/** Asks of the view all that a command will ask about one dependent. */
function readAbout(kind: KnownKind, name: string, namespace: string, view: View): void {
  const object = view.get(kind.watch, { namespace, name });
  if (!object) return;
  const references = kind.references(object, view);
  for (const { source } of references) if (!isClass(source)) view.get(sourceMetadata[source.kind], source);
  readMounts(references, view);
  kind.effect(object, references, view);
  kind.dependentStatus?.(object, view);
  kind.warnings?.(object, view);
}
