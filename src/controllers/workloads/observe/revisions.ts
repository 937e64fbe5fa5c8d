// A revision is a ReplicaSet or a ControllerRevision: one version of a workload's pod template. Its id follows from
// that template alone, so it is known before the revision exists, and outlasts the workload's uid.
import { createHash } from 'node:crypto';
import type { PodTemplateSpec } from 'kubernetes-types/core/v1.js';
import { identifyTemplate, type TemplateIdentity } from '../../../delivery/template.ts';
import type { Client } from '../../../kube/client.ts';
import { controllerOf, type KubeObject, type Metadata } from '../../../kube/objects.ts';
import { controllerRevisions, replicaSets, type Resource } from '../../../kube/resources.ts';
import type { Managed } from '../managed.ts';

export interface Revision {
  id: string;
  metadata: Metadata;
  template: PodTemplateSpec | undefined;
}

type RevisionObject = KubeObject & {
  spec?: { template?: PodTemplateSpec };
  data?: { spec?: { template?: PodTemplateSpec } };
};

/** Undefined while that is not known. */
export function presentRevisionId({ workload: { kind, rollout }, holder, template }: Managed): string | undefined {
  if (!kind.podHashLabel) return idOfTemplate(template);
  return rollout.observedGeneration === holder.metadata.generation ? rollout.podHash : undefined;
}

/** Read live, and only those that the workload really owns. */
export async function listRevisions(client: Client, { workload, holder }: Managed): Promise<Revision[]> {
  const { kind, metadata: owner, selector = holder.selector } = workload;
  const resource: Resource<RevisionObject> = kind.revisions === 'ReplicaSet' ? replicaSets : controllerRevisions;
  const found = await client.list(resource, { namespace: owner.namespace, labels: selector });
  return found
    .filter(({ metadata }) => controllerOf(metadata)?.uid === owner.uid)
    .map(({ metadata, spec, data }) => {
      const template = (spec ?? data?.spec)?.template;
      const { podHashLabel } = kind;
      const id = podHashLabel ? (metadata.labels?.[podHashLabel] ?? '') : idOfTemplate(identifyTemplate(template));
      return { id, metadata, template };
    });
}

function idOfTemplate({ digest, fingerprint = '' }: TemplateIdentity): string {
  return createHash('sha256').update(`${digest}/${fingerprint}`).digest('hex').slice(0, 16);
}
