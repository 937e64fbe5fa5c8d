import type { DaemonSet, Deployment, StatefulSet } from 'kubernetes-types/apps/v1.js';
import type { Job } from 'kubernetes-types/batch/v1.js';
import type { KubeObject } from '../kube/objects.ts';
import { listSome } from '../kube/wording.ts';
import { describeEntry, groupKindOf, type Inventory, type InventoryEntry } from './inventory.ts';
import { readInstalled, type Target } from './target.ts';

/** `healthy` means rolled out too: old pods can keep a workload available while its new ones crash. */
export interface Health {
  state: 'healthy' | 'progressing' | 'failed';
  /** What is lacking. Empty when healthy. */
  message: string;
}

const HEALTHY: Health = { state: 'healthy', message: '' };

const judges: Record<string, ((object: KubeObject) => Health) | undefined> = {
  'Deployment.apps': deploymentHealth,
  'StatefulSet.apps': statefulSetHealth,
  'DaemonSet.apps': daemonSetHealth,
  'Job.batch': jobHealth,
};

/**
 * Reads the bundle's Deployments, StatefulSets, DaemonSets and Jobs live. Other kinds have no health. `stillAwaits`
 * may say why one that looks healthy is not done yet.
 */
export async function checkHealth(
  target: Target,
  inventory: Inventory = [],
  stillAwaits?: (workload: KubeObject) => string | undefined,
): Promise<Health> {
  const problems: Health[] = [];
  for (const entry of inventory.filter((each) => judges[groupKindOf(each)])) {
    const live = (await readInstalled(target, entry))?.live;
    const own = healthOf(entry, live);
    const awaited = live && own.state === 'healthy' ? stillAwaits?.(live) : undefined;
    const { state, message } = awaited ? progressing(awaited) : own;
    if (state !== 'healthy') problems.push({ state, message: `${describeEntry(entry)}: ${message}` });
  }
  const failures = problems.filter(({ state }) => state === 'failed');
  const worst = failures.length > 0 ? failures : problems;
  return { state: worst[0]?.state ?? 'healthy', message: listSome(worst.map(({ message }) => message)) };
}

/** Judges one object. It quotes none of the object's own messages, which can hold values. */
export function healthOf(type: Pick<InventoryEntry, 'apiVersion' | 'kind'>, live: KubeObject | undefined): Health {
  if (!live) return progressing('it does not exist');
  if (live.metadata.deletionTimestamp) return progressing('it is being deleted');
  return judges[groupKindOf(type)]?.(live) ?? HEALTHY;
}

function deploymentHealth(deployment: Deployment): Health {
  if (!isObserved(deployment)) return UNOBSERVED;
  const { replicas = 0, updatedReplicas = 0, availableReplicas = 0, conditions = [] } = deployment.status ?? {};
  if (conditions.some(({ reason }) => reason === 'ProgressDeadlineExceeded'))
    return { state: 'failed', message: 'its rollout has passed its progress deadline' };
  if (conditions.some(({ type, status }) => type === 'ReplicaFailure' && status === 'True'))
    return { state: 'failed', message: 'its pods cannot be created' };
  const wanted = deployment.spec?.replicas ?? 1;
  return (
    shortOf(updatedReplicas, wanted, 'updated') ??
    (replicas > updatedReplicas ? progressing('old pods are still running') : undefined) ??
    shortOf(availableReplicas, wanted, 'available') ??
    HEALTHY
  );
}

function statefulSetHealth(set: StatefulSet): Health {
  if (!isObserved(set)) return UNOBSERVED;
  const { replicas: wanted = 1, updateStrategy } = set.spec ?? {};
  const toUpdate = updateStrategy?.type === 'OnDelete' ? 0 : wanted - (updateStrategy?.rollingUpdate?.partition ?? 0);
  const { updatedReplicas = 0, readyReplicas = 0 } = set.status ?? {};
  return shortOf(updatedReplicas, toUpdate, 'updated') ?? shortOf(readyReplicas, wanted, 'ready') ?? HEALTHY;
}

function daemonSetHealth(set: DaemonSet): Health {
  if (!isObserved(set)) return UNOBSERVED;
  const { desiredNumberScheduled: wanted = 0, updatedNumberScheduled = 0, numberAvailable = 0 } = set.status ?? {};
  const toUpdate = set.spec?.updateStrategy?.type === 'OnDelete' ? 0 : wanted;
  return (
    shortOf(updatedNumberScheduled, toUpdate, 'updated') ?? shortOf(numberAvailable, wanted, 'available') ?? HEALTHY
  );
}

function jobHealth({ spec, status }: Job): Health {
  const holds = (wanted: string): boolean =>
    status?.conditions?.some(({ type, status }) => type === wanted && status === 'True') ?? false;
  if (holds('Failed')) return { state: 'failed', message: 'it has failed' };
  return holds('Complete') || spec?.suspend ? HEALTHY : progressing('it has not completed');
}

const UNOBSERVED = progressing('its controller has not yet seen the latest change');

function isObserved({ metadata, status }: Deployment | StatefulSet | DaemonSet): boolean {
  return (status?.observedGeneration ?? 0) >= (metadata?.generation ?? 0);
}

function shortOf(count: number, wanted: number, state: string): Health | undefined {
  return count < wanted ? progressing(`${count} of ${wanted} pods are ${state}`) : undefined;
}

function progressing(message: string): Health {
  return { state: 'progressing', message };
}
