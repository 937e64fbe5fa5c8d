// Plays the controller manager, which envtest's archive lacks: Deployments, StatefulSets and Jobs get their pods.
import type { Client } from '../kube/client.ts';
import { MINUTE, sleep, systemClock as clock } from '../kube/clock.ts';
import { controllerOf, type KubeObject } from '../kube/objects.ts';
import {
  controllerRevisions,
  deployments,
  jobs,
  pods,
  replicaSets,
  type Resource,
  statefulSets,
} from '../kube/resources.ts';
import { listAndWatch } from '../kube/watch.ts';
import { syncDeployment, syncReplicaSet } from './simulated-deployments.ts';
import { syncJob, syncStatefulSet } from './simulated-pod-owners.ts';

const WATCHED: readonly Resource[] = [pods, replicaSets, jobs, deployments, statefulSets];

/** Runs until `signal` aborts. Each write is a change too, so a pass need take only one step. */
export async function simulateControllers(client: Client, signal: AbortSignal): Promise<void> {
  let isDue = true;
  const watch = async (resource: Resource): Promise<void> => {
    for await (const { type } of listAndWatch(client, resource, { clock, signal, connectionLife: 10 * MINUTE }))
      if (type === 'page' || type === 'changed' || type === 'deleted') isDue = true;
  };
  for (const resource of WATCHED) void watch(resource);
  for (; !signal.aborted; await sleep(clock, 100, signal)) {
    if (!isDue) continue;
    isDue = false;
    // After a conflict, or an object that has gone meanwhile, the next pass starts from what is there now.
    await syncAll(client).catch(async () => {
      isDue = true;
      await sleep(clock, 400, signal);
    });
  }
}

async function syncAll(client: Client): Promise<void> {
  // Owners are listed after what they own, so one that is missing has been deleted.
  const allPods = await client.list(pods);
  const [sets, revisions, allJobs] = await Promise.all([
    client.list(replicaSets),
    client.list(controllerRevisions),
    client.list(jobs),
  ]);
  const [deployed, stateful] = await Promise.all([client.list(deployments), client.list(statefulSets)]);

  const owners = new Set([...sets, ...allJobs, ...deployed, ...stateful].map(({ metadata }) => metadata.uid));
  const deleteOrphans = (resource: Resource, objects: readonly KubeObject[]): Promise<void>[] =>
    objects.flatMap(({ metadata }) => {
      const owner = controllerOf(metadata);
      const isOrphan = owner && WATCHED.some(({ kind }) => kind === owner.kind) && !owners.has(owner.uid);
      return isOrphan ? client.delete(resource, metadata) : [];
    });
  const steps = [
    ...deployed.map((each) => syncDeployment(client, each, ownedBy(each, sets))),
    ...sets.map((each) => syncReplicaSet(client, each, ownedBy(each, allPods))),
    ...stateful.map((each) => syncStatefulSet(client, each, ownedBy(each, revisions), ownedBy(each, allPods))),
    ...allJobs.map((each) => syncJob(client, each, ownedBy(each, allPods))),
    ...deleteOrphans(pods, allPods),
    ...deleteOrphans(replicaSets, sets),
    ...deleteOrphans(controllerRevisions, revisions),
    ...deleteOrphans(jobs, allJobs),
  ];
  // Even if one fails, none may still be writing when the next pass lists.
  await Promise.allSettled(steps);
  await Promise.all(steps);
}

function ownedBy<T extends KubeObject>(owner: KubeObject, objects: readonly T[]): T[] {
  return objects.filter(({ metadata }) => controllerOf(metadata)?.uid === owner.metadata.uid);
}
