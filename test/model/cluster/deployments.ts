// The Deployment and ReplicaSet controllers, and `kubectl rollout undo`. A rolling update has a surge of one, and
// none unavailable, which is what the defaults come to for up to three replicas.
import { createHash } from 'node:crypto';
import { canonicalJson } from '../../../src/kube/json.ts';
import { timestamp } from '../virtual-clock.ts';
import type { Cluster } from './cluster.ts';
import { hasEnded, isActive, isReady } from './pods.ts';
import { clone, controlledBy, type Store } from './store.ts';

const REVISION = 'deployment.kubernetes.io/revision';
const HASH = 'pod-template-hash';

const hashes = new WeakMap<object, string>();
export function hashOf(template): string {
  if (!hashes.has(template))
    hashes.set(template, createHash('sha256').update(canonicalJson(template)).digest('hex').slice(0, 6));
  return hashes.get(template);
}

const sum = (sets, count) => sets.reduce((total, set) => total + (count(set) ?? 0), 0);
const wanted = (set) => set.spec.replicas;
const available = (set) => set.status?.availableReplicas ?? 0;
const revisionOf = ({ metadata }) => Number(metadata.annotations?.[REVISION] ?? 0);

/** Takes one step. It is called again after every change. */
export function syncDeployment(cluster: Cluster, deployment): void {
  const { store } = cluster;
  const { paused, strategy, replicas, template } = deployment.spec;
  const sets = store.ownedBy(deployment, 'replicasets');
  const old = sets.filter(({ metadata }) => metadata.labels[HASH] !== hashOf(template));
  const oldPodsRun = old.some((set) => wanted(set) > 0 || !store.ownedBy(set, 'pods').every(hasEnded));
  const mustWait = strategy.type === 'Recreate' && oldPodsRun;
  let newest = sets.find((set) => !old.includes(set));
  if (!newest && !paused && !mustWait) newest = createReplicaSet(store, deployment);
  if (newest) newest = copyAnnotations(store, deployment, newest, Math.max(0, ...old.map(revisionOf)) + 1);

  const scale = (set, size: number) => wanted(set) === size || store.update(set, ({ spec }) => (spec.replicas = size));
  const active = sets.filter((set) => wanted(set) > 0);
  if (paused) {
    const only = active.length > 1 ? undefined : (active[0] ?? newest ?? old.at(-1));
    if (only) scale(only, replicas);
  } else if (mustWait) for (const set of old) scale(set, 0);
  else if (strategy.type === 'Recreate') scale(newest, replicas);
  else rollingUpdate(replicas, newest, old, scale);

  const isComplete = reportStatus(cluster, deployment, newest, old);
  const surplus = old.toSorted((a, b) => revisionOf(b) - revisionOf(a)).slice(deployment.spec.revisionHistoryLimit);
  if (isComplete || paused)
    for (const set of surplus) if (wanted(set) === 0 && !set.status?.replicas) store.delete(set);
}

function rollingUpdate(replicas: number, newest, old, scale): void {
  const total = sum([newest, ...old], wanted);
  const size = Math.min(replicas, wanted(newest) + Math.max(0, replicas + 1 - total));
  if (size !== wanted(newest)) return scale(newest, size);

  let removable = total - replicas - Math.max(0, wanted(newest) - available(newest));
  let spare = sum([newest, ...old], (set) => Math.min(wanted(set), available(set))) - replicas;
  if (removable <= 0) return;
  for (const set of old) {
    const unhealthy = Math.min(removable, Math.max(0, wanted(set) - available(set)));
    const healthy = Math.max(0, Math.min(spare, wanted(set) - unhealthy));
    [removable, spare] = [removable - unhealthy, spare - healthy];
    scale(set, wanted(set) - unhealthy - healthy);
  }
}

function createReplicaSet(store: Store, deployment) {
  const { template, selector } = deployment.spec;
  const hash = hashOf(template);
  const labels = { ...template.metadata.labels, [HASH]: hash };
  return store.create({
    apiVersion: 'apps/v1',
    kind: 'ReplicaSet',
    metadata: { name: `${deployment.metadata.name}-${hash}`, labels, ownerReferences: controlledBy(deployment) },
    spec: {
      replicas: 0,
      selector: { matchLabels: { ...selector.matchLabels, [HASH]: hash } },
      template: { ...template, metadata: { ...template.metadata, labels } },
    },
  });
}

/** The newest ReplicaSet gets the Deployment's annotations, and loses none. The Deployment gets its revision number. */
function copyAnnotations(store: Store, deployment, set, nextRevision: number) {
  const revision = String(Math.max(revisionOf(set), nextRevision));
  const annotations = { ...set.metadata.annotations, ...deployment.metadata.annotations, [REVISION]: revision };
  if (deployment.metadata.annotations[REVISION] !== revision)
    store.update(deployment, ({ metadata }) => (metadata.annotations[REVISION] = revision), undefined, 'status');
  if (Object.entries(annotations).every(([name, value]) => set.metadata.annotations?.[name] === value)) return set;
  return store.update(set, ({ metadata }) => (metadata.annotations = annotations));
}

/** Returns whether the rollout is complete. */
function reportStatus(cluster: Cluster, deployment, newest, old): boolean {
  const { spec, metadata, status: was = {} } = deployment;
  const sets = newest ? [newest, ...old] : old;
  const is = {
    observedGeneration: metadata.generation,
    replicas: sum(sets, ({ status }) => status?.replicas),
    updatedReplicas: newest?.status?.replicas ?? 0,
    readyReplicas: sum(sets, available),
    availableReplicas: sum(sets, available),
  };
  const isComplete = [is.replicas, is.updatedReplicas, is.availableReplicas].every((count) => count === spec.replicas);
  const hasProgressed =
    is.updatedReplicas > was.updatedReplicas ||
    is.readyReplicas > was.readyReplicas ||
    is.replicas - is.updatedReplicas < was.replicas - was.updatedReplicas;
  const message = `ReplicaSet "${newest?.metadata.name}"`;
  const now = timestamp(cluster.clock.now);
  const saying = (reason: string, status = 'True') => ({
    type: 'Progressing',
    status,
    reason,
    message,
    lastUpdateTime: now,
  });

  let [condition = saying('NewReplicaSetCreated')] = was.conditions ?? [];
  const { reason, lastUpdateTime } = condition;
  const deadline = Date.parse(lastUpdateTime) + spec.progressDeadlineSeconds * 1000;
  if (spec.paused) {
    if (!['DeploymentPaused', 'ProgressDeadlineExceeded'].includes(reason))
      condition = saying('DeploymentPaused', 'Unknown');
  } else if (reason === 'DeploymentPaused') condition = saying('DeploymentResumed', 'Unknown');
  else if (reason === 'NewReplicaSetAvailable' && is.replicas === is.updatedReplicas && condition.message === message) {
    // A rollout that has completed gets no new deadline when its pods fail.
  } else if (isComplete) condition = saying('NewReplicaSetAvailable');
  else if (hasProgressed || condition.message !== message) condition = saying('ReplicaSetUpdated');
  else if (cluster.clock.now < deadline) cluster.syncAt(deadline);
  else if (reason !== 'ProgressDeadlineExceeded') condition = saying('ProgressDeadlineExceeded', 'False');
  cluster.store.setStatus(deployment, { ...is, conditions: [condition] });
  return isComplete;
}

export function syncReplicaSet({ store, admission }: Cluster, set): void {
  const pods = store.ownedBy(set, 'pods').filter(isActive);
  const ready = pods.filter(isReady);
  if (pods.length < wanted(set)) void admission.create(set, set.spec.template);
  // Unready pods go first, and then the youngest.
  for (const pod of [...ready, ...pods.filter((each) => !isReady(each))].slice(wanted(set))) store.delete(pod);
  const counts = { replicas: pods.length, readyReplicas: ready.length, availableReplicas: ready.length };
  store.setStatus(set, { ...counts, observedGeneration: set.metadata.generation });
}

/** It brings back the earlier revision's annotations too. kubectl refuses a paused Deployment. */
export function undoDeployment(store: Store, deployment): void {
  const [, previous] = store.ownedBy(deployment, 'replicasets').sort((a, b) => revisionOf(b) - revisionOf(a));
  if (!previous || deployment.spec.paused) return;
  const template = clone(previous.spec.template);
  delete template.metadata.labels[HASH];
  if (hashOf(template) === hashOf(deployment.spec.template)) return;
  const undo = ({ metadata, spec }) => {
    metadata.annotations = { ...previous.metadata.annotations, [REVISION]: metadata.annotations[REVISION] };
    spec.template = template;
  };
  store.update(deployment, undo, 'kubectl');
}
