// A copy stores one version of a source for one workload. It has a label for each revision whose new pods get it.
import { createHash } from 'node:crypto';
import type { View } from '../../../engine/view.ts';
import { cutName, type Metadata } from '../../../kube/objects.ts';
import { compareText } from '../../../kube/ordering.ts';
import type { Consumed } from '../../../sources/consumption.ts';
import { COPY_FOR, COPY_OF, COPY_RELOADED, COPY_WORKLOAD_NAME } from '../../../sources/copy-marks.ts';
import type { DigestKey } from '../../../sources/key.ts';
import { sourceMetadata } from '../../../sources/metadata.ts';
import { SOURCE_KINDS, type SourceId, type SourceKind, splitList } from '../../../sources/reference.ts';
import type { Workload } from '../workload.ts';

/** On a pod: `configmap/app=NAME-OF-COPY`, for each source that it reads from a copy. */
export const PINNED = 'knockon.dev/pinned';
const BINDING = 'pin.knockon.dev/';

export interface Copy extends SourceId {
  uid: string;
  resourceVersion: string;
  createdAt: number;
  /** Like `configmap/app`. */
  source: string;
  /** Whether a hot reload may write to it. Such a copy is never the good version. */
  isRewritable: boolean;
  bindings: Binding[];
}

/** Says that the new pods of a revision get this copy for a source. Of several, the highest serial counts. */
export interface Binding {
  /** From `bindingId`. */
  id: string;
  serial: number;
  /** The label that says so. */
  label: string;
}

/** What a copy holds of one source. */
export interface CopyVersion {
  name: string;
  /** It compares with the digests in a record. */
  digest: string;
  updatedAt?: number | undefined;
  /** Whether it was made with all the keys that count now, and whether pods of the present template could start on it. */
  hasEveryKey: boolean;
  hasRequiredKeys: boolean;
}

export interface PinnedSource {
  consumed: Consumed;
  /** The keys that a new copy gets. Absent: all. */
  keys: readonly string[] | undefined;
  /** Where the pod spec first names it, which stays the same when it is renamed. */
  place: number;
  /** Absent while the source, or a key that pods need, is missing. Its copy may not exist yet. */
  newest: CopyVersion | undefined;
  /** The copy that new pods of the present template get. */
  bound: (Copy & { serial: number }) | undefined;
  /** The copies that the record names, that are bound, or that are the newest, by name. */
  versions: ReadonlyMap<string, CopyVersion>;
}

export interface Pins {
  /** The id of the present template's revision. Undefined until an Argo Rollout's controller has said. */
  revision: string | undefined;
  sources: Readonly<Record<string, PinnedSource>>;
  copies: readonly Copy[];
  /** The copies in which keys that are ignored differ from the source, whether that is still pinned or not. */
  outdated: readonly { name: string; consumed: Consumed; ignoredKeys: readonly string[] }[];
}

/** Those that an earlier workload of the same name left behind count too, unless they are being garbage collected. */
export function findCopies(view: View, workload: Workload): Copy[] {
  const { uid, namespace } = workload.metadata;
  return SOURCE_KINDS.flatMap((kind) => {
    const [own, namesakes] = [uid, workloadNameHash(workload)].map((term) =>
      view.list(sourceMetadata[kind], { namespace, term }).map(({ metadata }) => metadata),
    );
    const orphans = namesakes?.filter(({ labels, ownerReferences }) => labels?.[COPY_FOR] !== uid && !ownerReferences);
    return [...(own ?? []), ...(orphans ?? [])].map((metadata) => describeCopy(kind, metadata));
  });
}

function describeCopy(kind: SourceKind, metadata: Metadata): Copy {
  const { name, namespace = '', uid, resourceVersion, labels = {}, annotations, creationTimestamp = '' } = metadata;
  const source = `${kind.toLowerCase()}/${annotations?.[COPY_OF]}`;
  const bindings = Object.entries(labels).flatMap(([label, value]): Binding | [] => {
    if (label.startsWith(BINDING)) return { id: label.slice(BINDING.length), serial: Number(value) || 0, label };
    // Format 1 made a copy for each revision, and ended its name with the serial.
    if (label !== 'knockon.dev/template' || !value) return [];
    return { id: bindingId(value, source), serial: Number(name.split('-').at(-1)) || 0, label };
  });
  const isRewritable = COPY_RELOADED in labels || (labels['knockon.dev/revision'] ?? 'last-good') !== 'last-good';
  const createdAt = Date.parse(creationTimestamp) || 0;
  return { kind, name, namespace, uid, resourceVersion, createdAt, source, isRewritable, bindings };
}

/** For each binding, the copy that counts and its serial. */
export function boundCopies(copies: readonly Copy[]): Map<string, Copy & { serial: number }> {
  const bound = new Map<string, Copy & { serial: number }>();
  for (const copy of [...copies].sort((a, b) => compareText(a.name, b.name)))
    for (const { id, serial } of copy.bindings)
      if (serial > (bound.get(id)?.serial ?? -1)) bound.set(id, { ...copy, serial });
  return bound;
}

export function bindingId(revision: string, source: string): string {
  return `${revisionPrefix(revision)}${hash(source)}`;
}

/** What the ids of all of a revision's bindings begin with. */
export function revisionPrefix(revision: string): string {
  return `${hash(revision)}-`;
}

export function bindingLabel(id: string): string {
  return BINDING + id;
}

/** The labels by which a workload's copies are found. */
export function labelsFor(workload: Workload): Record<string, string> {
  return { [COPY_FOR]: workload.metadata.uid, [COPY_WORKLOAD_NAME]: workloadNameHash(workload) };
}

/** `what` is a version's digest, or for a rewritable copy its revision. The name tells nothing of the content. */
export function copyName(
  key: DigestKey,
  workloadUid: string,
  { consumed: { name, source, selection }, keys }: Pick<PinnedSource, 'consumed' | 'keys'>,
  what: string,
): string {
  const digest = key.digest('copy', workloadUid, name, what, JSON.stringify([keys, selection.keys, selection.except]));
  return `${cutName(source.name, 200)}-${digest.slice(0, 12)}`;
}

export function copiesOfPod({ annotations }: Pick<Metadata, 'annotations'>): Map<string, string> {
  return new Map(splitList(annotations?.[PINNED]).map((entry) => entry.split('=', 2) as [string, string]));
}

function workloadNameHash({ kind, metadata }: Workload): string {
  return hash(`${kind.resource.kind}/${metadata.name}`);
}

function hash(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 12);
}
