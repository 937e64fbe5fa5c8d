// The writes to copies, for the reconciler and the webhook alike. Each does nothing when it is repeated.
import { entryOf } from '../../../delivery/changes.ts';
import type { Client } from '../../../kube/client.ts';
import { ApiError, ExplainedError, messageOf, unlessStatus } from '../../../kube/errors.ts';
import { formatTime } from '../../../kube/objects.ts';
import { dataOf, stateOfData } from '../../../sources/content.ts';
import { COPY_KEYS, COPY_OF, COPY_RELOADED, COPY_UPDATED_AT, isCopy } from '../../../sources/copy-marks.ts';
import type { DigestKey } from '../../../sources/key.ts';
import { type SourceId, sourceName, type SourceObject, sourceResources } from '../../../sources/reference.ts';
import type { CopyEffect, Pinned } from '../decide/copies.ts';
import { bindingLabel, labelsFor } from '../observe/copies.ts';
import type { Workload } from '../workload.ts';

export type Content = Pick<SourceObject, 'data' | 'binaryData'>;

export interface CopyWriter {
  client: Client;
  workload: Workload;
  key: DigestKey;
  /** The time by the API server's clock. */
  now: () => number;
}

export async function writeCopy(effect: CopyEffect, writer: CopyWriter): Promise<void> {
  const { client } = writer;
  switch (effect.type) {
    case 'check-source':
      return void (await readContent(effect.pinned, undefined, writer));
    case 'store-copy': {
      const { pinned, name, from, isRewritable } = effect;
      const content = await readContent(pinned, from, writer);
      return void (await createCopy(writer, pinned, name, content, { isRewritable }));
    }
    case 'bind-copy':
      return bindCopy(writer, { ...effect.pinned.consumed.source, name: effect.name }, effect.binding, effect.serial);
    case 'rewrite-copy':
      return rewriteCopy(effect, await readContent(effect.pinned, effect.from, writer), writer);
    case 'unbind-copy': {
      const { copy, labels } = effect;
      const metadata = { labels: Object.fromEntries(labels.map((label) => [label, null])) };
      return void (await client.patch(sourceResources[copy.kind], copy, { metadata }, { metadataOnly: true }));
    }
    case 'delete-copy':
      // If the webhook has just given it to a revision, its resource version has moved, and it stays.
      return client.delete(sourceResources[effect.copy.kind], effect.copy, effect.copy.resourceVersion);
  }
}

/** False if the copy was there already. Only the keys that pods can read are copied. */
export async function createCopy(
  { client, workload }: Pick<CopyWriter, 'client' | 'workload'>,
  { consumed: { source }, keys }: Pinned,
  name: string,
  content: Content,
  { isRewritable, binding }: { isRewritable: boolean; binding?: string },
): Promise<boolean> {
  const resource = sourceResources[source.kind];
  const metadata = {
    name,
    namespace: source.namespace,
    // None of the source's own labels or annotations, on which other tools act.
    labels: {
      ...labelsFor(workload),
      ...(isRewritable && { [COPY_RELOADED]: 'true' }),
      ...(binding && { [bindingLabel(binding)]: '0' }),
    },
    annotations: { [COPY_OF]: source.name, ...(keys && { [COPY_KEYS]: keys.join() }) },
    ownerReferences: [ownerOf(workload)],
  };
  const pick = (values: Content['data']): Content['data'] =>
    values && keys ? Object.fromEntries(Object.entries(values).filter(([key]) => keys.includes(key))) : values;
  const manifest = { apiVersion: 'v1', kind: source.kind, metadata };
  const data = { data: pick(content.data), binaryData: pick(content.binaryData) };
  if (await unlessStatus(client.create(resource, { ...manifest, ...data }, { metadataOnly: true }), 409)) return true;
  const existing = await client.get(resource, metadata, { metadataOnly: true });
  if (existing && !isCopy(existing.metadata))
    throw new ExplainedError(
      `${sourceName({ ...source, name }, source.namespace)} exists and is not knockon's; delete it`,
    );
  return false;
}

/** The workload becomes its owner too, so that it cannot go with the revision or namesake that had it before. */
export async function bindCopy(
  { client, workload }: Pick<CopyWriter, 'client' | 'workload'>,
  copy: SourceId,
  binding: string,
  serial: number,
): Promise<void> {
  const labels = { ...labelsFor(workload), [bindingLabel(binding)]: String(serial) };
  const metadata = { labels, ownerReferences: [ownerOf(workload)] };
  await client.patch(sourceResources[copy.kind], copy, { metadata }, { metadataOnly: true });
}

export function describeNotPinned(what: string, error: unknown): string {
  return `knockon cannot copy ${what}, so new pods read the source itself: ${messageOf(error)}`;
}

async function rewriteCopy(
  { pinned, name, only }: Extract<CopyEffect, { type: 'rewrite-copy' }>,
  content: Content,
  { client, now }: CopyWriter,
): Promise<void> {
  const copy = { ...pinned.consumed.source, name };
  const resource = sourceResources[copy.kind];
  const live = await client.get(resource, copy);
  if (!live || !isCopy(live.metadata)) return;
  // The copy of an older revision may have keys that the present template does not read, and that its pods need.
  const own = live.metadata.annotations?.[COPY_KEYS]?.split(',');
  const isWritten = (key: string): boolean => [own, only, pinned.keys].every((keys) => keys?.includes(key) ?? true);
  const changes = (field: keyof Content): Record<string, string | null> | undefined => {
    const [was, is] = [live[field], content[field]].map((values) => new Map(Object.entries(values ?? {})));
    const keys = Object.keys({ ...live[field], ...content[field] });
    const changed = keys.filter((key) => isWritten(key) && was?.get(key) !== is?.get(key));
    return changed.length > 0 ? Object.fromEntries(changed.map((key) => [key, is?.get(key) ?? null])) : undefined;
  };
  const [data, binaryData] = [changes('data'), changes('binaryData')];
  if (!data && !binaryData) return;
  const annotations = only ? undefined : { [COPY_UPDATED_AT]: formatTime(now()) };
  const metadata = { resourceVersion: live.metadata.resourceVersion, annotations };
  await client.patch(resource, copy, { metadata, data, binaryData }, { metadataOnly: true });
}

/** The content that `step` decided on, and no newer one. An optional source that is absent is empty. */
async function readContent({ consumed }: Pinned, from: string | undefined, writer: CopyWriter): Promise<Content> {
  const { client, key } = writer;
  const { source, state, selection } = consumed;
  const object = await client.get(sourceResources[source.kind], { ...source, name: from ?? source.name });
  const digestOf = (found: typeof state): string => entryOf(key, found, selection).digest;
  const isAsDecided = from
    ? object !== undefined
    : digestOf(object && stateOfData(key, source, dataOf(source, object))) === digestOf(state);
  // Our cache is behind, and the reconcile that its update wakes will do better.
  if (!isAsDecided) throw new ApiError(409, 'a source changed while it was being copied');
  return object ?? {};
}

function ownerOf({
  kind: { resource },
  metadata: { name, uid },
}: Workload): Record<'apiVersion' | 'kind' | 'name' | 'uid', string> {
  return { apiVersion: resource.apiVersion, kind: resource.kind, name, uid };
}
