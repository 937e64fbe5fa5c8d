// The StatefulSet controller with its default policy, OrderedReady, and `kubectl rollout undo`.
import type { Cluster } from './cluster.ts';
import { hashOf } from './deployments.ts';
import { hasEnded, isActive, isReady } from './pods.ts';
import { controlledBy, type Store } from './store.ts';

const REVISION = 'controller-revision-hash';

const ordinalOf = ({ metadata }) => Number(metadata.name.split('-').at(-1));
const revisionOf = ({ metadata }) => metadata.labels[REVISION];
const newestFirst = (a, b) => b.revision - a.revision;

function templateOf({ data }) {
  const { $patch, ...template } = data.spec.template;
  return template;
}

/** Takes one step. It is called again after every change. */
export function syncStatefulSet(cluster: Cluster, set): void {
  const { store } = cluster;
  adoptOrphans(store, set);
  const update = keepRevision(store, set);
  const revisions = store.ownedBy(set, 'controllerrevisions').sort(newestFirst);
  const pods = store.ownedBy(set, 'pods');
  const countOn = ({ metadata }) => pods.filter((pod) => isActive(pod) && revisionOf(pod) === metadata.name).length;
  const ready = pods.filter(isReady).length;
  const isComplete = [pods.length, countOn(update), ready].every((count) => count === set.spec.replicas);
  const current =
    (!isComplete && revisions.find(({ metadata }) => metadata.name === set.status?.currentRevision)) || update;

  replaceOnePod(cluster, set, pods, current, update);
  store.setStatus(set, {
    observedGeneration: set.metadata.generation,
    replicas: pods.length,
    readyReplicas: ready,
    availableReplicas: ready,
    currentReplicas: countOn(current),
    updatedReplicas: countOn(update),
    currentRevision: current.metadata.name,
    updateRevision: update.metadata.name,
  });
  const inUse = [current.metadata.name, update.metadata.name, ...pods.map(revisionOf)];
  const unused = revisions.filter(({ metadata }) => !inUse.includes(metadata.name));
  for (const revision of unused.slice(set.spec.revisionHistoryLimit)) store.delete(revision);
}

/** It does nothing past a pod that is not ready, not even to replace that pod with a fixed one. */
function replaceOnePod({ store, admission }: Cluster, set, pods, current, update): void {
  const { replicas, updateStrategy } = set.spec;
  const partition = updateStrategy.rollingUpdate?.partition ?? 0;
  for (let ordinal = 0; ordinal < replicas; ordinal++) {
    const pod = pods.find((each) => ordinalOf(each) === ordinal);
    const revision = ordinal < partition ? current : update;
    const [name, labels] = [`${set.metadata.name}-${ordinal}`, { [REVISION]: revision.metadata.name }];
    if (!pod) return void admission.create(set, templateOf(revision), { name, labels });
    if (hasEnded(pod)) return store.delete(pod);
    if (!isReady(pod)) return;
  }
  const highestFirst = pods.toSorted((a, b) => ordinalOf(b) - ordinalOf(a));
  const isOutdated = (pod) =>
    updateStrategy.type === 'RollingUpdate' && ordinalOf(pod) >= partition && revisionOf(pod) !== update.metadata.name;
  const next = highestFirst.find((pod) => ordinalOf(pod) >= replicas || isOutdated(pod));
  if (next) store.delete(next);
}

/** A template that comes back gets its old ControllerRevision, with a new number. */
function keepRevision(store: Store, set) {
  const { template } = set.spec;
  const name = `${set.metadata.name}-${hashOf(template)}`;
  const [newest] = store.ownedBy(set, 'controllerrevisions').sort(newestFirst);
  if (newest?.metadata.name === name) return newest;
  const revision = (newest?.revision ?? 0) + 1;
  const known = store.get('controllerrevisions', name);
  if (known) return store.update(known, (object) => (object.revision = revision));
  const labels = { ...template.metadata.labels, 'controller.kubernetes.io/hash': hashOf(template) };
  return store.create({
    apiVersion: 'apps/v1',
    kind: 'ControllerRevision',
    metadata: { name, labels, annotations: set.metadata.annotations, ownerReferences: controlledBy(set) },
    data: { spec: { template: { $patch: 'replace', ...template } } },
    revision,
  });
}

function adoptOrphans(store: Store, set): void {
  for (const object of [...store.list('controllerrevisions'), ...store.list('pods')]) {
    if (!object.metadata.ownerReferences && object.metadata.labels.app === set.spec.selector.matchLabels.app)
      store.update(object, ({ metadata }) => (metadata.ownerReferences = controlledBy(set)));
  }
}

export function undoStatefulSet(store: Store, set): void {
  const [, previous] = store.ownedBy(set, 'controllerrevisions').sort(newestFirst);
  if (previous) store.update(set, ({ spec }) => (spec.template = templateOf(previous)), 'kubectl');
}
