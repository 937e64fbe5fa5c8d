// Finds the workload and the revision of a new pod. Anyone can call the webhook and write any owner, so the request
// only says where to look: the revision, its references and the opt-in are all read from the cluster.
import type { PodTemplateSpec } from 'kubernetes-types/core/v1.js';
import type { OwnerReference } from 'kubernetes-types/meta/v1.js';
import { identifyTemplate } from '../../../delivery/template.ts';
import type { View } from '../../../engine/view.ts';
import type { Client } from '../../../kube/client.ts';
import { controllerOf } from '../../../kube/objects.ts';
import { groupOf, replicaSets } from '../../../kube/resources.ts';
import { workloadKinds } from '../kinds/catalog.ts';
import { groupKindOf } from '../kinds/kind.ts';
import { asManaged, type Managed, type Scope } from '../managed.ts';
import { listRevisions, type Revision } from '../observe/revisions.ts';
import { pinnedKinds } from '../policy/pinning.ts';
import type { Workload } from '../workload.ts';

export const REVISION_LABEL = 'controller-revision-hash';

export interface NewPod {
  namespace: string;
  owner: OwnerReference;
  revisionLabel: string | undefined;
}

interface Cluster extends Scope {
  client: Client;
  view: View;
}

/** Live, since a cache may not have a workload that was created or edited a moment ago. Undefined unless it is pinned. */
export async function findRevision(
  { namespace, owner, revisionLabel }: NewPod,
  cluster: Cluster,
): Promise<{ managed: Managed; revision: Revision } | undefined> {
  const { client, watches } = cluster;
  const set =
    owner.kind === replicaSets.kind ? await client.get(replicaSets, { namespace, name: owner.name }) : undefined;
  const controller = set ? (set.metadata.uid === owner.uid ? controllerOf(set.metadata) : undefined) : owner;
  const kindOf = ({ kind, apiVersion }: OwnerReference): string => groupKindOf({ kind, group: groupOf(apiVersion) });
  // An Argo Experiment runs a Rollout's templates in ReplicaSets of its own.
  const runner = [...watches.keys()]
    .map((name) => workloadKinds.get(name)?.runsTemplatesIn)
    .find((resource) => resource && controller && groupKindOf(resource) === kindOf(controller));
  const run = runner && controller && (await client.get(runner, { namespace, name: controller.name }));
  const named = run ? controllerOf(run.metadata) : controller;
  const managed = named && (await readManaged(kindOf(named), { namespace, ...named }, cluster));
  if (!managed || pinnedKinds(managed, cluster.view, cluster).kinds.length === 0) return undefined;

  const revisions = await listRevisions(client, managed);
  const revision = revisions.find(({ metadata, template }) => {
    if (run) return isSameRelease(template, set?.spec?.template);
    // A StatefulSet labels its pods with the revision's whole name, and a DaemonSet with the revision's own label.
    return set
      ? metadata.uid === owner.uid
      : [metadata.name, metadata.labels?.[REVISION_LABEL]].includes(revisionLabel ?? '');
  });
  return revision && { managed, revision };
}

async function readManaged(
  kind: string,
  { namespace, name, uid }: { namespace: string; name: string; uid: string },
  cluster: Cluster,
): Promise<Managed | undefined> {
  const read = async (groupKind: string, name: string): Promise<Workload | undefined> => {
    const watch = cluster.watches.get(groupKind);
    const object = watch && (await cluster.client.get(watch.resource, { namespace, name }));
    // The cache remembers the record that `kubectl rollout undo` has just replaced.
    const cached = watch && cluster.view.get(watch, { namespace, name });
    return object && watch?.trim(object, cached?.metadata.uid === object.metadata.uid ? cached : undefined);
  };
  const workload = await read(kind, name);
  const managed =
    workload?.metadata.uid === uid && !workload.keptBy ? asManaged(workload, cluster.view, cluster) : undefined;
  const holder = managed && workload?.templateRef && (await read(workload.templateRef.kind, workload.templateRef.name));
  return managed && holder?.template ? { ...managed, holder, template: holder.template } : managed;
}

/** An Experiment gives its pods other labels, and leaves the rest of the template as it is. */
function isSameRelease(a: PodTemplateSpec | undefined, b: PodTemplateSpec | undefined): boolean {
  const specOf = (template: typeof a): string => identifyTemplate({ spec: template?.spec }).digest;
  const hasAnnotations = Object.entries(a?.metadata?.annotations ?? {}).every(
    ([name, value]) => b?.metadata?.annotations?.[name] === value,
  );
  return (
    hasAnnotations && specOf(a) === specOf(b) && identifyTemplate(a).fingerprint === identifyTemplate(b).fingerprint
  );
}
