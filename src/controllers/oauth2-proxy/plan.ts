import type { Deployment } from 'kubernetes-types/apps/v1.js';
import type { PodSpec } from 'kubernetes-types/core/v1.js';
import { causesOf, compare, nextFingerprint, usableSources } from '../../delivery/changes.ts';
import { type Stamp, stampOwnedTemplate } from '../../delivery/owned-template.ts';
import { type DeliveryRecord, FINGERPRINT, parseRecord, RECORD } from '../../delivery/record.ts';
import type { ObjectName } from '../../kube/objects.ts';
import { type Consumed, consumptionOf } from '../../sources/consumption.ts';
import { type SourceState, stateOfData } from '../../sources/content.ts';
import type { DigestKey } from '../../sources/key.ts';
import { sameSource, type SourceId, sourceName } from '../../sources/reference.ts';
import type { Inputs } from './inputs.ts';
import { ALPHA_CONFIG_KEY, CONFIG_KEY, CONFIG_VOLUME } from './layout.ts';
import { referencesOf, toKey } from './references.ts';

export function recordOf(deployment: Deployment | undefined): DeliveryRecord | undefined {
  return parseRecord(deployment?.metadata?.annotations?.[RECORD]);
}

/** What the pod template is to be made from. Its `causes` are empty if no content has changed. */
export interface Revision extends Stamp {
  /** The object that holds its config. */
  config: SourceId;
}

export function mountedConfig(spec: PodSpec | undefined, namespace = ''): SourceId | undefined {
  const { secret, configMap } = spec?.volumes?.find(({ name }) => name === CONFIG_VOLUME) ?? {};
  if (secret?.secretName) return { kind: 'Secret', namespace, name: secret.secretName };
  return configMap?.name ? { kind: 'ConfigMap', namespace, name: configMap.name } : undefined;
}

/** Both files as one text, which is the TOML alone where there is no alpha config. TOML cannot hold a NUL. */
export function configText(files: Record<string, string | undefined>): string {
  return [files[CONFIG_KEY], files[ALPHA_CONFIG_KEY]].filter((text) => text !== undefined).join('\0');
}

export interface Running {
  deployment: Deployment | undefined;
  /** The `configText` of what it mounts, which counts only where its record cannot tell. */
  config?: string | undefined;
  /** Whether its template changes in any case. */
  rolls?: boolean;
}

/** Whether the pods must restart, and on which config. The config stays where it is for as long as nothing rolls. */
export function planRestart(key: DigestKey, proxy: ObjectName, inputs: Inputs, running: Running): Revision {
  const { namespace = '' } = proxy;
  const { deployment } = running;
  const record = recordOf(deployment);
  const fingerprint = deployment?.spec?.template.metadata?.annotations?.[FINGERPRINT];
  const text = configText(inputs.configFiles);
  const data = new Map([[CONFIG_KEY, Buffer.from(text)]]);

  const planOn = (config: SourceId): Revision => {
    const stateOf = (source: SourceId): SourceState | undefined =>
      sameSource(source, config) ? stateOfData(key, config, data) : inputs.contentOf(source)?.state;
    // A kubelet stops following an immutable source, so only a new pod gets its replacement.
    const isFrozen = (source: SourceId): boolean | undefined =>
      stateOf(source)?.immutable || record?.sources[sourceName(source, namespace)]?.immutable;
    const references = [
      toKey({ source: config, key: CONFIG_KEY }, 'spec.config', false),
      ...referencesOf(inputs.origins).filter(({ live, source }) => !live || isFrozen(source)),
    ];
    const stamp = stampOwnedTemplate(key, { record, fingerprint }, consumptionOf(references, stateOf, namespace));
    return { ...stamp, config, record: stamp.causes.length > 0 ? stamp.record : stillFrozen(stamp.record, record) };
  };

  const digest = key.digest('config', namespace, proxy.name, text).slice(0, 10);
  const fresh = planOn({ kind: 'Secret', namespace, name: `${proxy.name}-config-${digest}` });
  const mounted = mountedConfig(deployment?.spec?.template.spec, namespace);
  if (!mounted) return fresh;
  const staying = planOn(mounted);
  const name = sourceName(mounted, namespace);
  const hasChanged = usableSources(key, record)[name]
    ? staying.causes.some(({ source }) => source === name)
    : running.config !== text;
  if (hasChanged)
    return {
      ...fresh,
      causes: [
        { source: inputs.spec.alphaConfig ? 'spec.config or spec.alphaConfig' : 'spec.config' },
        ...fresh.causes,
      ],
    };
  return mounted.kind === 'ConfigMap' && (running.rolls || staying.causes.length > 0) ? fresh : staying;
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
