// The StatefulSet and Job controllers as far as the demo needs them, and what they share with that of ReplicaSets.
import { createHash } from 'node:crypto';
import type { ControllerRevision, StatefulSet } from 'kubernetes-types/apps/v1.js';
import type { Job, JobCondition } from 'kubernetes-types/batch/v1.js';
import type { Pod, PodTemplateSpec } from 'kubernetes-types/core/v1.js';
import { hasEnded, isPodReady } from '../delivery/pods.ts';
import { ownerReferenceTo } from '../engine/owned.ts';
import type { Client } from '../kube/client.ts';
import { systemClock } from '../kube/clock.ts';
import { canonicalJson } from '../kube/json.ts';
import { formatTime, type KubeObject, type Manifest, type Stored } from '../kube/objects.ts';
import { controllerRevisions, jobs, pods, type Resource, statefulSets } from '../kube/resources.ts';

const REVISION_LABEL = 'controller-revision-hash';

/** One step of a rolling update, from the highest ordinal down. No volume is claimed, and there is no partition. */
export async function syncStatefulSet(
  client: Client,
  set: Stored<StatefulSet>,
  revisions: readonly Stored<ControllerRevision>[],
  owned: readonly Stored<Pod>[],
): Promise<void> {
  const { metadata, spec: { replicas = 1, template = {}, updateStrategy } = {} } = set;
  const updateRevision = `${metadata.name}-${hashOf(template)}`;
  if (!revisions.some((each) => each.metadata.name === updateRevision))
    await client.create(controllerRevisions, {
      apiVersion: controllerRevisions.apiVersion,
      kind: controllerRevisions.kind,
      metadata: { ...childOf(statefulSets, set), name: updateRevision, labels: template.metadata?.labels },
      data: { spec: { template: { ...template, $patch: 'replace' } } },
      revision: Math.max(0, ...revisions.map(({ revision }) => revision)) + 1,
    });

  const names = Array.from({ length: replicas }, (_, ordinal) => `${metadata.name}-${ordinal}`);
  const missing = names.find((name) => !owned.some((pod) => pod.metadata.name === name));
  const surplus = owned.find((pod) => !names.includes(pod.metadata.name));
  const outdated = owned.filter((pod) => pod.metadata.labels?.[REVISION_LABEL] !== updateRevision);
  const ready = owned.filter(isPodReady).length;
  const mayReplace = ready === replicas && updateStrategy?.type !== 'OnDelete';
  const toDelete = surplus ?? (mayReplace ? outdated.at(-1) : undefined);
  if (missing) await createPod(client, statefulSets, set, template, missing, { [REVISION_LABEL]: updateRevision });
  else if (toDelete) await client.delete(pods, toDelete.metadata);
  await setStatus(client, statefulSets, set, {
    observedGeneration: metadata.generation,
    replicas: owned.length,
    updatedReplicas: owned.length - outdated.length,
    readyReplicas: ready,
    availableReplicas: ready,
    updateRevision,
    currentRevision: outdated[0]?.metadata.labels?.[REVISION_LABEL] ?? updateRevision,
  });
}

/** A Job gets one pod and no second try, as knockon's checks do. */
export async function syncJob(client: Client, job: Stored<Job>, [pod]: readonly Stored<Pod>[]): Promise<void> {
  if (job.status?.conditions) return;
  if (!pod) return createPod(client, jobs, job, job.spec?.template ?? {});
  if (!hasEnded(pod)) return;
  const now = formatTime(systemClock.now());
  const holding = (...types: string[]): JobCondition[] => types.map((type) => ({ type, status: 'True' }));
  const outcome =
    pod.status?.phase === 'Succeeded'
      ? { succeeded: 1, completionTime: now, conditions: holding('SuccessCriteriaMet', 'Complete') }
      : { failed: 1, conditions: holding('FailureTarget', 'Failed') };
  await client.patch(jobs, job.metadata, { status: { startTime: now, ...outcome } }, { subresource: 'status' });
}

export function hashOf(template: PodTemplateSpec): string {
  return createHash('sha256').update(canonicalJson(template)).digest('hex').slice(0, 10);
}

export function childOf(resource: Resource, { metadata }: KubeObject): Partial<Manifest['metadata']> {
  return { namespace: metadata.namespace, ownerReferences: [ownerReferenceTo({ resource, metadata })] };
}

/** With no name, the API server makes one up. */
export async function createPod(
  client: Client,
  resource: Resource,
  owner: KubeObject,
  template: PodTemplateSpec,
  name = '',
  moreLabels: Record<string, string> = {},
): Promise<void> {
  const { labels, annotations } = template.metadata ?? {};
  const metadata = {
    ...childOf(resource, owner),
    name,
    generateName: `${owner.metadata.name}-`,
    labels: { ...labels, ...moreLabels },
    annotations,
  };
  await client.create(pods, { apiVersion: pods.apiVersion, kind: pods.kind, metadata, spec: template.spec });
}

/** Writes only if a field differs. The API server leaves out a count of 0. */
export async function setStatus(
  client: Client,
  resource: Resource,
  object: KubeObject & { status?: object },
  status: Record<string, string | number | undefined>,
): Promise<void> {
  const stored = new Map(Object.entries(object.status ?? {}));
  if (Object.entries(status).some(([field, value]) => (stored.get(field) ?? 0) !== value))
    await client.patch(resource, object.metadata, { status }, { subresource: 'status' });
}
