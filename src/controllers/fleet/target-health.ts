// A cluster's health, with what a knockon that runs there says of its workloads. Kubernetes alone does not show that
// an app has rejected a reload, or that a change was rolled back.
import type { Deployment } from 'kubernetes-types/apps/v1.js';
import { checkHealth, type Health, isJudged, worstOf } from '../../bundles/health.ts';
import {
  describeEntry,
  groupKindOf,
  identityOf,
  type Inventory,
  type InventoryEntry,
} from '../../bundles/inventory.ts';
import { isKeyed } from '../../bundles/retention.ts';
import { readInstalled, type Target } from '../../bundles/target.ts';
import { RECORD } from '../../delivery/record.ts';
import { STATE, workloadStatusOf } from '../../delivery/workload-state/index.ts';
import { unlessStatus } from '../../kube/errors.ts';
import { valueAt } from '../../kube/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { daemonSets, deployments, groupOf, statefulSets } from '../../kube/resources.ts';
import { shorten } from '../../kube/wording.ts';
import { podReferences } from '../../sources/pod-references.ts';
import { crashOf } from './crashes.ts';

export interface TargetHealth extends Health {
  /** Whether a knockon on the cluster looks after a workload that the bundle may affect. */
  isFollowed: boolean;
}

/** Pods lack the change because their owner wants it so. Nothing has failed, but nothing has tried the change either. */
const AWAITS_A_PERSON = ['Notify', 'RolloutPaused', 'OnDelete', 'Partitioned', 'ChangedBeforeAdoption'];

/** Crashes count in the pods that were made since `appliedAt`. */
export async function healthOn(target: Target, inventory: Inventory = [], appliedAt?: string): Promise<TargetHealth> {
  let isFollowed = false;
  const judge = (live: KubeObject): Health | undefined => {
    isFollowed ||= live.metadata.annotations?.[RECORD] !== undefined;
    return deliveryHealth(live);
  };
  const own = await checkHealth(target, inventory, async (live, { state }) => {
    const reported = judge(live);
    // A Job may try again as often as its spec says.
    const mayCrash =
      appliedAt && state === 'progressing' && valueAt(live, ['kind']) !== 'Job' && reported?.state !== 'failed';
    return (mayCrash ? await crashOf(target.client, live, appliedAt) : undefined) ?? reported;
  });
  if (own.state !== 'healthy') return { ...own, isFollowed };

  const problems: Health[] = [];
  const add = (entry: InventoryEntry, { state, message }: Health): void =>
    void problems.push({ state, message: `${describeEntry(entry)}: ${message}` });
  for (const entry of inventory.filter(mayBeOtherWorkload)) {
    const found = await readInstalled(target, entry, { metadataOnly: true });
    const problem = found && judge(found.live);
    if (problem) add(entry, problem);
  }
  for await (const { entry, live, readsBundle } of workloadsBeside(target, inventory)) {
    const problem = judge(live);
    if (problem && (await readsBundle())) add(entry, problem);
  }
  return { ...worstOf(problems), isFollowed };
}

/** Undefined if the workload is current, or no knockon looks after it. */
export function deliveryHealth({ metadata }: KubeObject): Health | undefined {
  const { [STATE]: label, [RECORD]: record } = metadata.annotations ?? {};
  // An earlier release of knockon wrote only the record.
  const stored = label === undefined ? workloadStatusOf(record) : undefined;
  const [state, reason = ''] = label?.split('/') ?? [stored?.state, stored?.reason];
  if (state === undefined || state === 'Current') return undefined;
  const hasFailed = state === 'Blocked' || (state === 'Stale' && !AWAITS_A_PERSON.includes(reason));
  return {
    state: hasFailed ? 'failed' : 'progressing',
    message: `the knockon on that cluster reports ${shorten(state, 16)} (${shorten(reason, 64)})`,
  };
}

/** A CronJob, or a custom kind such as a Rollout. */
function mayBeOtherWorkload(entry: InventoryEntry): boolean {
  const group = groupOf(entry.apiVersion);
  const isCustom = group.includes('.') && !group.endsWith('.k8s.io');
  return !isJudged(entry) && (isCustom || groupKindOf(entry) === 'CronJob.batch');
}

/** The workloads that others installed next to the bundle's Secrets and ConfigMaps, as far as we may list them. */
async function* workloadsBeside(
  { client }: Target,
  inventory: Inventory,
): AsyncGenerator<{ entry: InventoryEntry; live: KubeObject; readsBundle: () => Promise<boolean> }> {
  const ours = new Set(inventory.map(identityOf));
  for (const namespace of new Set(inventory.filter(isKeyed).flatMap((entry) => entry.namespace ?? []))) {
    for (const resource of [deployments, statefulSets, daemonSets]) {
      const listing = client.list<KubeObject>(resource, { namespace, metadataOnly: true });
      for (const live of (await unlessStatus(listing, 403)) ?? []) {
        const entry = { apiVersion: resource.apiVersion, kind: resource.kind, namespace, name: live.metadata.name };
        const readsBundle = async (): Promise<boolean> => {
          const whole = await unlessStatus(client.get<KubeObject & Pick<Deployment, 'spec'>>(resource, entry), 403);
          const references = podReferences(whole?.spec?.template.spec, namespace);
          return references.some(({ source }) => ours.has(identityOf({ apiVersion: 'v1', ...source })));
        };
        if (!ours.has(identityOf(entry))) yield { entry, live, readsBundle };
      }
    }
  }
}
