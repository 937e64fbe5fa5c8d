// How copies are named, found and written. Each revision has its own, and a workload has one more for each source: the
// last good one, which it owns itself, and which no pod reads.
import type { View } from '../../../engine/view.ts';
import type { Client } from '../../../kube/client.ts';
import { ExplainedError, messageOf, unlessStatus } from '../../../kube/errors.ts';
import { cutName, formatTime, type Metadata } from '../../../kube/objects.ts';
import {
  copiesTerm,
  COPY_OF,
  COPY_REVISION,
  COPY_TEMPLATE,
  COPY_UPDATED_AT,
  COPY_WORKLOAD,
  isCopy,
} from '../../../sources/copy-marks.ts';
import { sourceMetadata } from '../../../sources/metadata.ts';
import {
  type SourceId,
  sourceName,
  type SourceObject,
  sourceResources,
  splitList,
} from '../../../sources/reference.ts';
import type { Workload } from '../workload.ts';
import { type Revision, revisionIdOf } from './revisions.ts';

/** On a pod: `configmap/app=NAME-OF-COPY`, for each source that it reads from a copy. */
export const PINNED = 'knockon.dev/pinned';
export const LAST_GOOD = 'last-good';

export type Content = Pick<SourceObject, 'data' | 'binaryData'>;

export interface Copy extends SourceId {
  /** An eviction gives a revision a further copy. New pods get the one with the highest serial. */
  serial: number;
}

/** The name holds nothing of the content. `revision` is a revision's id, or `LAST_GOOD`. */
export function copyOf(source: SourceId, workloadUid: string, revision: string, serial = 0): Copy {
  const hash = revisionIdOf(workloadUid, `${revision}/${source.name}`).slice(0, 10);
  return {
    ...source,
    serial,
    name: `${cutName(source.name, 200)}-${revision === LAST_GOOD ? 'good-' : ''}${hash}-${serial}`,
  };
}

/** A workload's copies of one source, highest serial first. An object without our labels is not among them. */
export function findCopies(
  view: View,
  source: SourceId,
  workloadUid: string,
): (Copy & { revision: string; templateId: string })[] {
  const term = copiesTerm(workloadUid, copyOf(source, workloadUid, LAST_GOOD).name);
  return view
    .list(sourceMetadata[source.kind], { namespace: source.namespace, term })
    .flatMap(({ metadata: { name, labels = {} } }) => {
      const [revision = '', templateId = ''] = [labels[COPY_REVISION], labels[COPY_TEMPLATE]];
      const copy = copyOf(source, workloadUid, revision, Number(name.slice(name.lastIndexOf('-') + 1)));
      return copy.name === name ? { ...copy, revision, templateId } : [];
    })
    .sort((a, b) => b.serial - a.serial);
}

export function copiesOfPod({ annotations }: Pick<Metadata, 'annotations'>): Map<string, string> {
  return new Map(splitList(annotations?.[PINNED]).map((entry) => entry.split('=', 2) as [string, string]));
}

/** Undefined `revision` makes the last good copy. An existing copy is left as it is, and a stranger's object is an error. */
export async function createCopy(
  client: Client,
  workload: Workload,
  source: SourceId,
  content: Content,
  revision: Pick<Revision, 'id' | 'templateId' | 'asOwner'> | undefined,
  serial = 0,
): Promise<Copy> {
  const { uid, name: workloadName } = workload.metadata;
  const copy = copyOf(source, uid, revision?.id ?? LAST_GOOD, serial);
  const resource = sourceResources[source.kind];
  const { apiVersion, kind } = workload.kind.resource;
  const metadata = {
    name: copy.name,
    namespace: copy.namespace,
    // None of the source's own labels or annotations, on which other tools act.
    labels: {
      [COPY_WORKLOAD]: uid,
      [COPY_REVISION]: revision?.id ?? LAST_GOOD,
      [COPY_TEMPLATE]: revision?.templateId ?? '',
    },
    annotations: { [COPY_OF]: source.name },
    ownerReferences: [revision?.asOwner ?? { apiVersion, kind, name: workloadName, uid }],
  };
  const manifest = {
    apiVersion: 'v1',
    kind: source.kind,
    metadata,
    data: content.data,
    binaryData: content.binaryData,
  };
  if (await unlessStatus(client.create(resource, manifest, { metadataOnly: true }), 409)) return copy;
  const existing = await client.get(resource, copy, { metadataOnly: true });
  if (existing?.metadata.labels?.[COPY_WORKLOAD] === uid) return copy;
  throw new ExplainedError(`${sourceName(copy, copy.namespace)} exists and is not knockon's; delete it`);
}

/** Replaces a copy's content, or only the keys that `only` picks. With `at`, pods made until then count as lacking it. */
export async function updateCopy(
  client: Client,
  copy: SourceId,
  content: Content,
  { at, only = () => true }: { at?: number; only?: (key: string) => boolean },
): Promise<void> {
  const resource = sourceResources[copy.kind];
  const live = await client.get(resource, copy);
  if (!live || !isCopy(live.metadata)) return;
  const changes = (field: keyof Content): Record<string, string | null> | undefined => {
    const [was = {}, is = {}] = [live[field], content[field]];
    const keys = Object.keys({ ...was, ...is }).filter((key) => only(key) && was[key] !== is[key]);
    return keys.length > 0
      ? Object.fromEntries(keys.map((key) => [key, Object.hasOwn(is, key) ? (is[key] ?? null) : null]))
      : undefined;
  };
  const [data, binaryData] = [changes('data'), changes('binaryData')];
  if (!data && !binaryData) return;
  const annotations = at === undefined ? undefined : { [COPY_UPDATED_AT]: formatTime(at) };
  await client.patch(
    resource,
    copy,
    { metadata: { resourceVersion: live.metadata.resourceVersion, annotations }, data, binaryData },
    { metadataOnly: true },
  );
}

export function describeNotPinned(what: string, error: unknown): string {
  return `knockon cannot copy ${what}, so new pods read the source itself: ${messageOf(error)}`;
}
