import * as z from 'zod';
import type { SeenMetadata } from '../engine/on-demand.ts';
import { trimmedWatchOf, type Watch } from '../engine/view.ts';
import { valueAt } from '../kube/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { COPY_FOR, COPY_OF, COPY_WORKLOAD_NAME, isCopy } from './copy-marks.ts';
import { type SourceKind, sourceResources } from './reference.ts';

/** All that is kept of a source that nothing refers to. */
export type SourceMetadata = SeenMetadata;

const NO_TERMS: readonly string[] = [];

function metadataWatch(kind: SourceKind): Watch<SourceMetadata> {
  return trimmedWatchOf<KubeObject, SourceMetadata>(sourceResources[kind], {
    metadataOnly: true,
    // Copies are found by their workload's uid, and by its name if it has been re-created.
    index: ({ metadata: { labels } }) =>
      labels?.[COPY_FOR] ? [labels[COPY_FOR], labels[COPY_WORKLOAD_NAME] ?? ''] : NO_TERMS,
    trim({ metadata }, _previous, seenAt) {
      const { name, namespace, uid, resourceVersion, labels, annotations } = metadata;
      const kept = { name, namespace, uid, resourceVersion, labels, annotations: switchesIn(annotations) };
      if (!isCopy(metadata)) return { metadata: kept, seenAt };
      const { ownerReferences, creationTimestamp } = metadata;
      const marks = { [COPY_OF]: annotations?.[COPY_OF] ?? '' };
      return { metadata: { ...kept, annotations: marks, ownerReferences, creationTimestamp }, seenAt };
    },
  });
}

/** An annotation can hold a copy of the data, so only those that say `true` are kept. */
function switchesIn(annotations: Record<string, string> = {}): Record<string, string> | undefined {
  const switches = Object.entries(annotations).filter(([, value]) => value === 'true');
  return switches.length > 0 ? Object.fromEntries(switches) : undefined;
}

/** A SecretProviderClass, with the Secrets that the driver mirrors its files into. */
export interface ClassMetadata extends SourceMetadata {
  syncs: { secretName: string; data: { objectName: string; key: string }[] }[];
}

const syncsSchema = z
  .array(
    z.object({
      secretName: z.string().catch(''),
      data: z.array(z.object({ objectName: z.string(), key: z.string() })).catch([]),
    }),
  )
  .catch([]);

export const classMetadata = trimmedWatchOf<KubeObject, ClassMetadata>(sourceResources.SecretProviderClass, {
  optional: true,
  trim(object, _previous, seenAt) {
    const { name, namespace, uid, resourceVersion, labels, annotations } = object.metadata;
    const syncs = syncsSchema.parse(valueAt(object, ['spec', 'secretObjects']));
    return {
      metadata: { name, namespace, uid, resourceVersion, labels, annotations: switchesIn(annotations) },
      seenAt,
      syncs,
    };
  },
});

/** List these in a `references` function to match sources by label or pattern. */
export const sourceMetadata: Record<SourceKind, Watch<SourceMetadata>> = {
  ConfigMap: metadataWatch('ConfigMap'),
  Secret: metadataWatch('Secret'),
  SecretProviderClass: classMetadata,
};
