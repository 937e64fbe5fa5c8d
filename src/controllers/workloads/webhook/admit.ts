// Decides which copies a new pod gets, and makes a new revision's. Anyone can call the webhook and write any owner, so
// the request only says where to look: the revision, its references and the opt-in are all read from the cluster.
import type { Cause } from '../../../delivery/record.ts';
import type { View } from '../../../engine/view.ts';
import type { Client } from '../../../kube/client.ts';
import { SECOND } from '../../../kube/clock.ts';
import { controllerOf } from '../../../kube/objects.ts';
import { groupOf, replicaSets } from '../../../kube/resources.ts';
import { dataOf, ignoredKeysIn, lastWriteOf } from '../../../sources/content.ts';
import { COPY_TEMPLATE, COPY_WORKLOAD } from '../../../sources/copy-marks.ts';
import { sourceMetadata } from '../../../sources/metadata.ts';
import { podReferences } from '../../../sources/pod-references.ts';
import {
  type Reference,
  sameSource,
  SOURCE_KINDS,
  type SourceId,
  sourceName,
  sourceResources,
} from '../../../sources/reference.ts';
import { groupKindOf } from '../kinds/kind.ts';
import { asManaged, type Managed, type Scope } from '../managed.ts';
import { referencesOf } from '../references.ts';
import { deliveryStateOf, pendingOf } from '../../../delivery/workload-state/states.ts';
import { stateOf, type Workload } from '../workload.ts';
import { type Content, copyOf, createCopy, describeNotPinned, findCopies, LAST_GOOD } from '../observe/copies.ts';
import { listRevisions, presentTemplateId, type Revision, revisionIdOf } from '../observe/revisions.ts';
import { isPinnable, pinnedKinds } from '../policy/pinning.ts';

/** A deploy may write its sources this much later than its workloads. */
const SAME_DEPLOY = 10 * SECOND;

export interface NewPod {
  namespace: string;
  owner: { apiVersion: string; kind: string; name: string; uid: string };
  revisionLabel: string | undefined;
  dryRun: boolean;
}

export interface Admission extends Scope {
  client: Client;
  view: View;
  warn(workload: Workload, message: string): void;
}

/** For each source that is pinned, by a name like `configmap/app`: the name of its copy. */
export async function copiesFor(pod: NewPod, admission: Admission): Promise<Map<string, string>> {
  const { owner } = pod;
  const revisionId = revisionIdOf(owner.uid, owner.kind === replicaSets.kind ? undefined : pod.revisionLabel);
  const cached = cachedWorkload(revisionId, pod.namespace, admission);
  const known = cached && existingCopies(cached, revisionId, admission);
  if (known?.missing.length === 0) return known.copies;

  const managed = await readWorkload(pod, admission);
  if (!managed || pinnedKinds(managed, admission.view, admission).kinds.length === 0) return new Map();
  const revision = (await listRevisions(admission.client, managed)).find(({ id }) => id === revisionId);
  if (!revision) return new Map();
  const references = podReferences(revision.template?.spec, pod.namespace);
  const { copies, missing } = existingCopies(
    { ...managed, template: { ...managed.template, references } },
    revisionId,
    admission,
  );
  const makeCopy = async (source: SourceId): Promise<void> => {
    const content = await contentFor(source, references, managed, revision, admission);
    const copy = content && (await createCopy(admission.client, managed.workload, source, content, revision));
    if (copy) copies.set(sourceName(source, pod.namespace), copy.name);
  };
  const failOpen = (source: SourceId, error: unknown): void =>
    admission.warn(managed.workload, describeNotPinned(sourceName(source, pod.namespace), error));
  if (!pod.dryRun)
    await Promise.all(missing.map((source) => makeCopy(source).catch((error: unknown) => failOpen(source, error))));
  return copies;
}

/** The workload for which this revision has copies, if it has any. That spares all requests for most pods. */
function cachedWorkload(revisionId: string, namespace: string, { view, ...scope }: Admission): Managed | undefined {
  const [copy] = SOURCE_KINDS.flatMap((kind) => view.list(sourceMetadata[kind], { namespace, term: revisionId }));
  const term = copy?.metadata.labels?.[COPY_WORKLOAD];
  const [workload] = term ? [...scope.watches.values()].flatMap((watch) => view.list(watch, { namespace, term })) : [];
  const managed = workload && asManaged(workload, view, scope);
  // An older revision may use other sources than the present template does.
  return managed && copy?.metadata.labels?.[COPY_TEMPLATE] === presentTemplateId(managed) ? managed : undefined;
}

function existingCopies(
  managed: Managed,
  revisionId: string,
  admission: Admission,
): { copies: Map<string, string>; missing: SourceId[] } {
  const { view } = admission;
  const { uid, namespace } = managed.workload.metadata;
  const { kinds } = pinnedKinds(managed, view, admission);
  const pinnable = referencesOf(managed, { name: 'Adopting' }, view, admission).filter((each) =>
    isPinnable(each, kinds),
  );
  const [copies, missing] = [new Map<string, string>(), new Array<SourceId>()];
  for (const [name, source] of new Map(pinnable.map(({ source }) => [sourceName(source, namespace), source]))) {
    const copy = findCopies(view, source, uid).find(({ revision }) => revision === revisionId);
    if (copy) copies.set(name, copy.name);
    else missing.push(source);
  }
  return { copies, missing };
}

/** Live, since the cache may not have a workload that was created or edited a moment ago. */
async function readWorkload({ namespace, owner }: NewPod, admission: Admission): Promise<Managed | undefined> {
  const { client, view, watches } = admission;
  const set =
    owner.kind === replicaSets.kind
      ? await client.get(replicaSets, { namespace, name: owner.name }, { metadataOnly: true })
      : undefined;
  const named = set ? controllerOf(set.metadata) : owner;
  const watch = named && watches.get(groupKindOf({ kind: named.kind, group: groupOf(named.apiVersion) }));
  const object = watch && (await client.get(watch.resource, { namespace, name: named.name }));
  const workload = object?.metadata.uid === named?.uid ? object && watch?.trim(object) : undefined;
  return workload && !workload.keptBy ? asManaged(workload, view, admission) : undefined;
}

/** Undefined where no copy is to be made. The pod then reads the source itself, as it would without knockon. */
async function contentFor(
  source: SourceId,
  references: readonly Reference[],
  managed: Managed,
  revision: Revision,
  { client }: Admission,
): Promise<Content | undefined> {
  const { workload } = managed;
  if ((presentTemplateId(managed) ?? revision.templateId) !== revision.templateId) return undefined;
  const resource = sourceResources[source.kind];
  const object = await client.get(resource, source);
  const required = references.filter((each) => sameSource(each.source, source) && !each.optional);
  const keys = object && dataOf(source, object);
  if (required.some(({ requiredKeys = [] }) => !keys || !requiredKeys.every((key) => keys.has(key)))) return undefined;
  if (ignoredKeysIn(object?.metadata.annotations) === 'all') return undefined;

  const { writtenAt = 0 } = object ? lastWriteOf(object) : {};
  const isNamedIn = (causes: readonly Cause[] = []): boolean =>
    causes.some((cause) => cause.source === sourceName(source, source.namespace));
  const state = stateOf(workload);
  const last = deliveryStateOf(state);
  if (last.name === 'RolledBack' && isNamedIn(last.delivery.causes) && writtenAt <= last.delivery.changedAt)
    return client.get(resource, copyOf(source, workload.metadata.uid, LAST_GOOD));
  // A revision that was running before an edit must never get that edit as its own content.
  const isRecorded = state.name !== 'Adopting' && state.baseline.template === managed.template.digest;
  const isHeldBack =
    writtenAt > revision.createdAt + SAME_DEPLOY || (isRecorded && isNamedIn(pendingOf(state)?.causes));
  return isHeldBack ? undefined : (object ?? {});
}
