import type { Deployment } from 'kubernetes-types/apps/v1.js';
import { causesOf, compare, nextFingerprint, usableSources } from '../../delivery/changes.ts';
import { type Stamp, stampOwnedTemplate } from '../../delivery/owned-template.ts';
import { type DeliveryRecord, FINGERPRINT, parseRecord, RECORD } from '../../delivery/record.ts';
import { type Consumed, consumptionOf } from '../../sources/consumption.ts';
import { type SourceState, stateOfData } from '../../sources/content.ts';
import type { DigestKey } from '../../sources/key.ts';
import { sameSource, type SourceId, sourceName } from '../../sources/reference.ts';
import type { Inputs } from './inputs.ts';
import { referencesOf } from './references.ts';

export function recordOf(deployment: Deployment | undefined): DeliveryRecord | undefined {
  return parseRecord(deployment?.metadata?.annotations?.[RECORD]);
}

/**
 * Whether the pods must restart. It compares the spec with the Deployment's record, never with the ConfigMap, so a
 * restart stays owed if we die between writing the two.
 */
export function planRestart(key: DigestKey, inputs: Inputs, live: Deployment | undefined): Stamp {
  const { config } = inputs.origins;
  const { namespace } = config.source;
  const record = recordOf(live);
  const configState = stateOfData(key, config.source, new Map([[config.key, Buffer.from(inputs.config)]]));
  const stateOf = (source: SourceId): SourceState | undefined =>
    sameSource(source, config.source) ? configState : inputs.contentOf(source)?.state;
  // A kubelet stops following an immutable source, so only a new pod gets its replacement.
  const isFrozen = (source: SourceId): boolean | undefined =>
    stateOf(source)?.immutable || record?.sources[sourceName(source, namespace)]?.immutable;
  const references = referencesOf(inputs.origins).filter(({ live, source }) => !live || isFrozen(source));
  const fingerprint = live?.spec?.template.metadata?.annotations?.[FINGERPRINT];
  const stamp = stampOwnedTemplate(key, { record, fingerprint }, consumptionOf(references, stateOf, namespace));
  return stamp.causes.length > 0 ? stamp : { ...stamp, record: stillFrozen(stamp.record, record) };
}

/** An immutable source that is made again as a mutable one is not followed either, until the pods are replaced. */
function stillFrozen(record: DeliveryRecord, before: DeliveryRecord | undefined): DeliveryRecord {
  const sources = { ...record.sources };
  for (const [name, entry] of Object.entries(sources))
    if (before?.sources[name]?.immutable) sources[name] = { ...entry, immutable: true };
  return { ...record, sources };
}

/** The record of the files that the proxy reads again by itself. Its `pending` says that pods are owed a refresh. */
export function planRefresh(
  key: DigestKey,
  before: DeliveryRecord | undefined,
  files: readonly Consumed[],
  now: number,
): DeliveryRecord {
  const { changes, delivered } = compare(key, usableSources(key, before), files);
  const record: DeliveryRecord = { ...before, v: 1, key: key.id, sources: delivered };
  const causes = causesOf(changes.filter(({ immutable }) => !immutable));
  if (causes.length === 0) return record;
  const earlier = before?.pending?.causes.filter(({ source }) => !causes.some((cause) => cause.source === source));
  const changedAt = Math.max(...changes.map(({ consumed }) => consumed.state?.writtenAt ?? now));
  return {
    ...record,
    fingerprint: nextFingerprint(key, before?.fingerprint, delivered),
    pending: { seenAt: before?.pending?.seenAt ?? now, changedAt, causes: [...(earlier ?? []), ...causes] },
  };
}
