import type { StatefulSet } from 'kubernetes-types/apps/v1.js';
import { type Stamp, stampOwnedTemplate } from '../../delivery/owned-template.ts';
import { FINGERPRINT, parseRecord, RECORD } from '../../delivery/record.ts';
import { canonicalJson, type JsonObject } from '../../kube/json.ts';
import { consumptionOf } from '../../sources/consumption.ts';
import { stateOfData } from '../../sources/content.ts';
import type { DigestKey } from '../../sources/key.ts';
import type { SourceId } from '../../sources/reference.ts';
import type { GroupSpec } from './group-schema.ts';

/**
 * The first replica's settings stand for all, whether or not it exists, so neither scaling nor an auth key counts.
 * Under `refresh` the record still follows them and the template stays as it is, so that a switch either way
 * restarts nothing.
 */
export function planRestart(
  key: DigestKey,
  policy: GroupSpec['onConfigChange'],
  first: { secret: SourceId; settings: JsonObject },
  live: StatefulSet | undefined,
): Stamp {
  const fields = Object.entries(first.settings).map(
    ([name, value]) => [name, Buffer.from(canonicalJson(value))] as const,
  );
  const state = stateOfData(key, first.secret, new Map(fields));
  const reference = { source: first.secret, optional: false, live: true, route: 'config' };
  const record = parseRecord(live?.metadata?.annotations?.[RECORD]);
  const fingerprint = live?.spec?.template.metadata?.annotations?.[FINGERPRINT];
  const consumption = consumptionOf([reference], () => state, first.secret.namespace);
  const stamp = stampOwnedTemplate(key, { record, fingerprint }, consumption);
  if (policy === 'restart') return stamp;
  const kept = record ? record.fingerprint : fingerprint;
  return { record: { ...stamp.record, fingerprint: kept }, fingerprint: kept, causes: [] };
}
