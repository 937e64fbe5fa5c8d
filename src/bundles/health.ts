import type { DaemonSet, Deployment, StatefulSet } from 'kubernetes-types/apps/v1.js';
import type { Job } from 'kubernetes-types/batch/v1.js';
import type { KubeObject } from '../kube/objects.ts';
import {
  cannotCreatePods,
  type CountedRollout,
  daemonSetRollout,
  deploymentRollout,
  statefulSetRollout,
} from '../kube/rollout.ts';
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
  'Deployment.apps': (live: Deployment) => rolloutHealth(live, deploymentRollout(live), cannotCreatePods(live)),
  'StatefulSet.apps': (live: StatefulSet) => rolloutHealth(live, statefulSetRollout(live)),
  'DaemonSet.apps': (live: DaemonSet) => rolloutHealth(live, daemonSetRollout(live)),
  'Job.batch': jobHealth,
};

export function isJudged(entry: InventoryEntry): boolean {
  return judges[groupKindOf(entry)] !== undefined;
}

/**
 * Reads the bundle's Deployments, StatefulSets, DaemonSets and Jobs live. Other kinds have no health. `alsoJudge` may
 * find a problem with one that Kubernetes does not show.
 */
export async function checkHealth(
  target: Target,
  inventory: Inventory = [],
  alsoJudge?: (workload: KubeObject, own: Health) => Promise<Health | undefined>,
): Promise<Health> {
  const problems: Health[] = [];
  for (const entry of inventory.filter(isJudged)) {
    const live = (await readInstalled(target, entry))?.live;
    const own = healthOf(entry, live);
    const other = live && (await alsoJudge?.(live, own));
    const { state, message } = other && (own.state === 'healthy' || other.state === 'failed') ? other : own;
    if (state !== 'healthy') problems.push({ state, message: `${describeEntry(entry)}: ${message}` });
  }
  return worstOf(problems);
}

export function worstOf(problems: readonly Health[]): Health {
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

function rolloutHealth(
  { metadata }: Deployment | StatefulSet | DaemonSet,
  { phase, observedGeneration, lacking }: CountedRollout,
  podsRefused = false,
): Health {
  if (observedGeneration < (metadata?.generation ?? 0))
    return progressing('its controller has not yet seen the latest change');
  if (phase === 'failed') return { state: 'failed', message: 'its rollout has passed its progress deadline' };
  if (podsRefused) return { state: 'failed', message: 'its pods cannot be created' };
  return lacking ? progressing(lacking) : HEALTHY;
}

function jobHealth({ spec, status }: Job): Health {
  const holds = (wanted: string): boolean =>
    status?.conditions?.some(({ type, status }) => type === wanted && status === 'True') ?? false;
  if (holds('Failed')) return { state: 'failed', message: 'it has failed' };
  return holds('Complete') || spec?.suspend ? HEALTHY : progressing('it has not completed');
}

function progressing(message: string): Health {
  return { state: 'progressing', message };
}
