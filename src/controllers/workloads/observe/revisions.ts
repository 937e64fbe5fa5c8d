// A revision is a ReplicaSet or a ControllerRevision: one version of a workload's pod template.
import { createHash } from 'node:crypto';
import type { PodTemplateSpec } from 'kubernetes-types/core/v1.js';
import type { OwnerReference } from 'kubernetes-types/meta/v1.js';
import { identifyTemplate, type TemplateIdentity } from '../../../delivery/template.ts';
import type { Client } from '../../../kube/client.ts';
import { controllerOf, type KubeObject } from '../../../kube/objects.ts';
import { controllerRevisions, replicaSets, type Resource } from '../../../kube/resources.ts';
import type { Managed } from '../managed.ts';
import type { Workload } from '../workload.ts';

export const REVISION_LABEL = 'controller-revision-hash';

export interface Revision {
  /** The same as `revisionIdOf` gives for its pods. */
  id: string;
  /** The same as `presentTemplateId` gives while this is the workload's template. */
  templateId: string;
  template: PodTemplateSpec | undefined;
  createdAt: number;
  asOwner: OwnerReference;
}

type RevisionObject = KubeObject & {
  spec?: { template?: PodTemplateSpec };
  data?: { spec?: { template?: PodTemplateSpec } };
};

/** From the pod's controller and, if that is a StatefulSet or DaemonSet, the pod's revision label. */
export function revisionIdOf(ownerUid: string, label = ''): string {
  return createHash('sha256').update(`${ownerUid}/${label}`).digest('hex').slice(0, 16);
}

/** Undefined while that is not known. */
export function presentTemplateId({ workload: { kind, rollout }, holder, template }: Managed): string | undefined {
  if (!kind.podHashLabel) return idOfTemplate(template);
  return rollout.observedGeneration === holder.metadata.generation ? rollout.podHash : undefined;
}

export function describeRevision(
  { kind, metadata: workload }: Workload,
  { metadata, spec, data }: RevisionObject,
): Revision {
  const { name, uid, labels } = metadata;
  const template = (spec ?? data?.spec)?.template;
  const isReplicaSet = kind.revisions === 'ReplicaSet';
  return {
    // A StatefulSet's pods are labelled with their revision's whole name, and a DaemonSet's with its label.
    id: isReplicaSet ? revisionIdOf(uid) : revisionIdOf(workload.uid, labels?.[REVISION_LABEL] ?? name),
    templateId: kind.podHashLabel ? (labels?.[kind.podHashLabel] ?? '') : idOfTemplate(identifyTemplate(template)),
    template,
    createdAt: Date.parse(metadata.creationTimestamp ?? ''),
    asOwner: { apiVersion: 'apps/v1', kind: kind.revisions, name, uid },
  };
}

/** Read live, and only those that the workload really owns. */
export async function listRevisions(client: Client, { workload, holder }: Managed): Promise<Revision[]> {
  const { kind, metadata } = workload;
  const resource: Resource = kind.revisions === 'ReplicaSet' ? replicaSets : controllerRevisions;
  const found = await client.list(resource, {
    namespace: metadata.namespace,
    labels: workload.selector ?? holder.selector,
  });
  return found
    .filter((each) => controllerOf(each.metadata)?.uid === metadata.uid)
    .map((each) => describeRevision(workload, each));
}

function idOfTemplate({ digest, fingerprint }: TemplateIdentity): string {
  return revisionIdOf(digest, fingerprint);
}
