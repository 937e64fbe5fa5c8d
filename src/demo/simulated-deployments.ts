// The Deployment and ReplicaSet controllers, as far as the demo needs them. Every update is a rolling one with a surge
// of one pod and none unavailable, which is what Kubernetes' defaults come to for up to three replicas.
import type { Deployment, ReplicaSet } from 'kubernetes-types/apps/v1.js';
import type { Pod } from 'kubernetes-types/core/v1.js';
import { isPodReady } from '../delivery/pods.ts';
import type { Client } from '../kube/client.ts';
import type { Stored } from '../kube/objects.ts';
import { deployments, pods, replicaSets } from '../kube/resources.ts';
import { childOf, createPod, hashOf, setStatus } from './simulated-pod-owners.ts';

const HASH_LABEL = 'pod-template-hash';
const REVISION = 'deployment.kubernetes.io/revision';

type Sets = readonly Stored<ReplicaSet>[];
const wanted = ({ spec }: ReplicaSet): number => spec?.replicas ?? 0;
const available = (set: ReplicaSet): number => Math.min(wanted(set), set.status?.availableReplicas ?? 0);
const revisionOf = ({ metadata }: ReplicaSet): number => Number(metadata?.annotations?.[REVISION] ?? 0);
const sum = (sets: Sets, count: (set: ReplicaSet) => number | undefined): number =>
  sets.reduce((total, set) => total + (count(set) ?? 0), 0);

export async function syncDeployment(client: Client, deployment: Stored<Deployment>, sets: Sets): Promise<void> {
  const { metadata, spec: { replicas = 1, template = {}, paused } = {} } = deployment;
  const hash = hashOf(template);
  const newest = sets.find((set) => set.metadata.labels?.[HASH_LABEL] === hash);
  const old = sets.filter((set) => set !== newest);
  if (!paused) {
    // An old ReplicaSet that is wanted again becomes the latest revision.
    const revision = Math.max(0, ...old.map(revisionOf)) + 1;
    if (!newest || revisionOf(newest) < revision) return applyReplicaSet(client, deployment, revision, newest);
    const [set, size] = nextScaling(replicas, newest, old) ?? [];
    if (set) await client.patch(replicaSets, set.metadata, { spec: { replicas: size } });
  }
  const ready = sum(sets, ({ status }) => status?.readyReplicas);
  await setStatus(client, deployments, deployment, {
    observedGeneration: metadata.generation,
    replicas: sum(sets, ({ status }) => status?.replicas),
    updatedReplicas: newest?.status?.replicas ?? 0,
    readyReplicas: ready,
    availableReplicas: ready,
  });
}

/** The next step of a rolling update: which ReplicaSet gets which size. */
function nextScaling(
  replicas: number,
  newest: Stored<ReplicaSet>,
  old: Sets,
): [Stored<ReplicaSet>, number] | undefined {
  const size = Math.min(replicas, Math.max(wanted(newest), replicas + 1 - sum(old, wanted)));
  if (size !== wanted(newest)) return [newest, size];
  // Old pods that have failed make room only while the new ones are not failing too.
  const failing = old.find((set) => wanted(set) > available(set));
  if (failing && sum(old, wanted) + available(newest) > replicas) return [failing, wanted(failing) - 1];
  const serving = old.find((set) => wanted(set) > 0);
  return serving && sum([newest, ...old], available) > replicas ? [serving, wanted(serving) - 1] : undefined;
}

async function applyReplicaSet(
  client: Client,
  deployment: Stored<Deployment>,
  revision: number,
  existing: Stored<ReplicaSet> | undefined,
): Promise<void> {
  const { metadata, spec: { template = {}, selector } = {} } = deployment;
  const hash = hashOf(template);
  const labels = { ...template.metadata?.labels, [HASH_LABEL]: hash };
  // `kubectl rollout undo` gives the Deployment the annotations of the ReplicaSet that it goes back to.
  const annotations = { ...metadata.annotations, [REVISION]: String(revision) };
  if (existing) await client.patch(replicaSets, existing.metadata, { metadata: { annotations } });
  else
    await client.create(replicaSets, {
      apiVersion: replicaSets.apiVersion,
      kind: replicaSets.kind,
      metadata: { ...childOf(deployments, deployment), name: `${metadata.name}-${hash}`, labels, annotations },
      spec: {
        replicas: 0,
        selector: { ...selector, matchLabels: { ...selector?.matchLabels, [HASH_LABEL]: hash } },
        template: { ...template, metadata: { ...template.metadata, labels } },
      },
    });
}

export async function syncReplicaSet(
  client: Client,
  set: Stored<ReplicaSet>,
  owned: readonly Stored<Pod>[],
): Promise<void> {
  const ready = owned.filter(isPodReady);
  if (owned.length < wanted(set)) await createPod(client, replicaSets, set, set.spec?.template ?? {});
  const unreadyLast = [...ready, ...owned.filter((pod) => !isPodReady(pod))];
  for (const { metadata } of unreadyLast.slice(wanted(set))) await client.delete(pods, metadata);
  await setStatus(client, replicaSets, set, {
    observedGeneration: set.metadata.generation,
    replicas: owned.length,
    readyReplicas: ready.length,
    availableReplicas: ready.length,
  });
}
