import * as z from 'zod';
import { parseJson } from '../kube/json.ts';
import { nameSome } from '../kube/wording.ts';

export const RECORD = 'knockon.dev/record';
export const FINGERPRINT = 'knockon.dev/fingerprint';

/** Milliseconds since 1970. */
const time = z.int().min(0).max(8e15);
const names = z.array(z.string());

const sourceEntrySchema = z.object({
  /** Of all the content that counts. */
  digest: z.string(),
  /** `key=digest` for each key that counts and exists. Left out for a source with very many. */
  values: names.optional(),
  /** The choice of keys: these, or else all but `except`. */
  keys: names.optional(),
  except: names.optional(),
  immutable: z.literal(true).optional(),
});

const causeSchema = z.object({ source: z.string(), keys: names.optional() });

const deliverySchema = z.object({
  /** `rollout`: left to a rollout that someone else began. `none`: the change was missed before we came. */
  action: z.enum(['restart', 'refresh', 'http', 'signal', 'evict', 'rerun', 'rollout', 'none']),
  causes: z.array(causeSchema),
  /** Names this delivery on the pods that have had it. */
  id: z.string(),
  /** When we first saw the change, by our clock. */
  seenAt: time,
  /** When the content changed, by the server's clock. A pod created later has it. */
  changedAt: time,
  startedAt: time,
  /** The workload's generation once the delivery was written. */
  generation: z.int().optional(),
  /** For a `rollout`: the template whose pods have the change. */
  template: z.string().optional(),
  /** Absent while pods may still lack the change. */
  finishedAt: time.optional(),
  /** It has stopped making progress, and so no longer counts against the cap on rollouts. */
  stalled: z.literal(true).optional(),
  /** Its rollout failed, or the app rejected it. This outlasts an undo, since the content is as bad as before. */
  failed: z.literal(true).optional(),
  /** Someone undid it, so it is never repeated. */
  takenBack: z.literal(true).optional(),
});

const holdSchema = z.object({
  state: z.enum(['Waiting', 'Delivering', 'Stale', 'Blocked']),
  reason: z.string(),
  message: z.string(),
  since: time,
});

const recordSchema = z.object({
  v: z.literal(1),
  /** The id of the key that made the digests. */
  key: z.string(),
  /** A digest of the pod template, without our fingerprint. */
  template: z.string().optional(),
  /** What we last saw or put on the template. */
  fingerprint: z.string().optional(),
  /** What the dependent was last given, by source name. */
  sources: z.record(z.string(), sourceEntrySchema),
  /** A digest of the patterns by which sources were matched, if any were. */
  patterns: z.string().optional(),
  /** A change whose delivery has not begun. */
  pending: z.object({ seenAt: time, changedAt: time, causes: z.array(causeSchema) }).optional(),
  /** The last delivery that began. */
  delivery: deliverySchema.optional(),
  /** Why the dependent is not current. */
  hold: holdSchema.optional(),
  /** When the last few restarts began, and how far they are being spaced out. */
  restarts: z.object({ times: z.array(time), slowed: z.int().min(0).max(64) }).optional(),
  /** A digest of the Warnings last raised about its annotations, so that they are raised once. */
  warned: z.string().optional(),
  /** Rises when we take back a record that someone else wrote, which the write must change in order to own. */
  reclaimed: z.int().optional(),
});

/** What was last delivered to a dependent, and what is still owed. It is stored on the dependent. */
export type DeliveryRecord = z.infer<typeof recordSchema>;
export type SourceEntry = z.infer<typeof sourceEntrySchema>;
export type Cause = z.infer<typeof causeSchema>;
export type Delivery = z.infer<typeof deliverySchema>;
export type Action = Delivery['action'];
export type Hold = z.infer<typeof holdSchema>;

/** Anyone who can edit the dependent can write here, so anything unreadable counts as no record. */
export function parseRecord(text: string | undefined): DeliveryRecord | undefined {
  return text === undefined ? undefined : recordSchema.safeParse(parseJson(text)).data;
}

export function formatRecord(record: DeliveryRecord): string {
  return JSON.stringify(record);
}

/** `configmap/app (keys a, b), secret/db` */
export function describeCauses(causes: readonly Cause[]): string {
  return causes
    .map(({ source, keys = [] }) =>
      keys.length > 0 ? `${source} (${keys.length === 1 ? 'key' : 'keys'} ${nameSome(keys, 10)})` : source,
    )
    .join(', ');
}
