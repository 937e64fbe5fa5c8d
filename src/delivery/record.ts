// What a record says of its sources, and the whole record of a workload that one of our own kinds owns. The record of
// a user's workload has more, and is in `workload-state/`.
import * as z from 'zod';
import { parseJson } from '../kube/json.ts';
import { nameSome } from '../kube/wording.ts';

export const RECORD = 'knockon.dev/record';
export const FINGERPRINT = 'knockon.dev/fingerprint';

const names = z.array(z.string());
/** Like `secret/db`. These are used as keys of objects, and no inherited property has such a name. */
export const sourceNameSchema = z.string().includes('/');

export const sourceEntrySchema = z.object({
  /** Of all the content that counts. */
  digest: z.string(),
  /** `key=digest` for each key that counts and exists. Left out for a source with very many. */
  values: names.optional(),
  /** The choice of keys: these, or else all but `except`. */
  keys: names.optional(),
  except: names.optional(),
  /** It is or was immutable, and so a kubelet that has it may never fetch it again. */
  immutable: z.literal(true).optional(),
});

export const causeSchema = z.object({ source: sourceNameSchema, keys: names.optional() });

const recordSchema = z.object({
  v: z.literal(1),
  /** The id of the key that made the digests. */
  key: z.string(),
  /** What we last put on the template. */
  fingerprint: z.string().optional(),
  /** What the workload was last given, by source name. */
  sources: z.record(z.string(), sourceEntrySchema),
  /** A change to files that its pods have yet to get. */
  pending: z.object({ seenAt: z.int(), changedAt: z.int(), causes: z.array(causeSchema) }).optional(),
});

export type DeliveryRecord = z.infer<typeof recordSchema>;
export type SourceEntry = z.infer<typeof sourceEntrySchema>;
export type Cause = z.infer<typeof causeSchema>;

/** Anyone who can edit the workload can write here, so anything unreadable counts as no record. */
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
