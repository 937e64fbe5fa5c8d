import type { Consumed } from '../sources/consumption.ts';
import type { DigestKey } from '../sources/key.ts';
import { causesOf, compare, nextFingerprint, usableSources } from './changes.ts';
import type { Cause, DeliveryRecord } from './record.ts';

export interface Stamp {
  /** Goes on the workload, in the same write as the fingerprint. */
  record: DeliveryRecord;
  /** Goes on the pod template. Absent until the first delivery. */
  fingerprint: string | undefined;
  /** Not empty if this write restarts the pods. */
  causes: Cause[];
}

/**
 * The restart decision for a workload whose whole template one of our controllers writes. `live` is what that
 * workload has now. As with any workload, no record, or one under another key, restarts nothing.
 */
export function stampOwnedTemplate(
  key: DigestKey,
  live: { record: DeliveryRecord | undefined; fingerprint: string | undefined },
  consumption: readonly Consumed[],
): Stamp {
  const { changes, delivered } = compare(key, usableSources(key, live.record), consumption);
  const current = live.record ? live.record.fingerprint : live.fingerprint;
  const fingerprint = changes.length > 0 ? nextFingerprint(key, current, delivered) : current;
  return { record: { v: 1, key: key.id, fingerprint, sources: delivered }, fingerprint, causes: causesOf(changes) };
}
