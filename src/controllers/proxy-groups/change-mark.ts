import * as z from 'zod';
import { parseJson } from '../../kube/json.ts';
import type { KubeObject } from '../../kube/objects.ts';

/** On a config Secret or the ConfigMap: its last change that running pods must see. */
export const CHANGED = 'knockon.dev/changed';
/** On a config Secret: the last change to its settings, as opposed to its auth key. */
export const RECONFIGURED = 'knockon.dev/reconfigured';

const markSchema = z.object({ at: z.int(), pods: z.array(z.string()) });

/**
 * When a mounted object changed, and the uids of the pods that were there by then. It goes in the same write as the
 * change, so no crash can part them, and uids leave no tie to break, as times would.
 */
export type ChangeMark = z.infer<typeof markSchema>;

export function readMark(object: KubeObject | undefined, annotation: string): ChangeMark | undefined {
  return markSchema.safeParse(parseJson(object?.metadata.annotations?.[annotation] ?? '')).data;
}

export function formatMark(mark: ChangeMark | undefined): string | undefined {
  return mark && mark.pods.length > 0 ? JSON.stringify({ at: mark.at, pods: mark.pods }) : undefined;
}

export function predates(pod: KubeObject, mark: ChangeMark | undefined): mark is ChangeMark {
  return mark?.pods.includes(pod.metadata.uid) ?? false;
}
