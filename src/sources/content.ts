import { managersOf } from '../engine/managed-fields.ts';
import { intendedName } from '../kube/annotation-names.ts';
import { compareText } from '../kube/ordering.ts';
import { COPY_KEYS, COPY_OF, COPY_UPDATED_AT, isCopy } from './copy-marks.ts';
import type { DigestKey } from './key.ts';
import { type SourceId, type SourceObject, splitList } from './reference.ts';

const IGNORE_KEYS = 'knockon.dev/ignore-keys';
const URGENT = 'knockon.dev/urgent';
const STAGES = 'knockon.dev/stages';
export const RESUME = 'knockon.dev/resume';

/** A source's values by key, `binaryData` included. */
export type SourceData = ReadonlyMap<string, Buffer>;

/** What is known of a source without keeping its values. */
export interface SourceState {
  /** A keyed digest for each key. */
  digests: ReadonlyMap<string, string>;
  immutable: boolean;
  ignoredKeys: readonly string[] | 'all';
  urgent: boolean;
  /** Whether it goes to its dependents in stages. Absent: as is usual for its kind. */
  stages?: boolean | undefined;
  /** When someone let it go on to other workloads although one had failed on it. */
  resumedAt?: number | undefined;
  /** When a key was last added or changed, in whole seconds by the server's clock. A removal leaves no such trace. */
  writtenAt: number | undefined;
  /** The field manager that made that write. */
  writtenBy?: string | undefined;
  /** For a pinned copy: the digests that its source would have with this content, and which keys were copied. */
  copy?:
    | {
        of: string;
        digests: ReadonlyMap<string, string>;
        keys: readonly string[] | undefined;
        updatedAt: number | undefined;
      }
    | undefined;
  /** When the watch reported this content, by our clock. Absent if it was there when we came. */
  seenAt: number | undefined;
  /** The resource version at which we first found this content. */
  version: string | undefined;
  /** About annotations on it that do nothing. */
  warnings: readonly string[];
}

/** A source with its values. */
export interface SourceContent {
  data: SourceData;
  state: SourceState;
  metadata: SourceObject['metadata'];
  /** What a faithful copy needs beside the values: a Secret's type, and which of a ConfigMap's keys are binary. */
  shape: { type: string | undefined; binaryKeys: string[] };
}

const NONE: readonly string[] = [];

export function dataOf(
  { kind }: Pick<SourceId, 'kind'>,
  { data, binaryData }: Pick<SourceObject, 'data' | 'binaryData'>,
): SourceData {
  const decode = (values: Record<string, string> | undefined, encoding: BufferEncoding): [string, Buffer][] =>
    Object.entries(values ?? {}).map(([key, value]) => [key, Buffer.from(value ?? '', encoding)]);
  return new Map([...decode(data, kind === 'Secret' ? 'base64' : 'utf8'), ...decode(binaryData, 'base64')]);
}

/** The digests cover the source's name, so that nobody can test a guess by putting it in a source of their own. */
export function stateOfData(key: DigestKey, source: SourceId, data: SourceData): SourceState {
  const digests = new Map<string, string>();
  for (const [name, value] of data)
    digests.set(name, key.digest('value', source.namespace, source.kind, source.name, name, value));
  return {
    digests,
    immutable: false,
    ignoredKeys: NONE,
    urgent: false,
    writtenAt: undefined,
    seenAt: undefined,
    version: undefined,
    warnings: NONE,
  };
}

export function stateOf(key: DigestKey, source: SourceId, object: SourceObject, seenAt?: number): SourceState {
  const { annotations } = object.metadata;
  const data = dataOf(source, object);
  const original = isCopy(object.metadata) ? annotations?.[COPY_OF] : undefined;
  return {
    digests: stateOfData(key, source, data).digests,
    copy:
      original === undefined
        ? undefined
        : {
            of: original,
            digests: stateOfData(key, { ...source, name: original }, data).digests,
            keys: annotations?.[COPY_KEYS]?.split(','),
            updatedAt: Date.parse(annotations?.[COPY_UPDATED_AT] ?? '') || undefined,
          },
    immutable: object.immutable === true,
    ignoredKeys: ignoredKeysIn(annotations),
    urgent: parseSwitch(annotations?.[URGENT]) === true,
    stages: parseSwitch(annotations?.[STAGES]),
    resumedAt: Date.parse(annotations?.[RESUME] ?? '') || undefined,
    ...lastWriteOf(object),
    seenAt,
    version: object.metadata.resourceVersion,
    warnings: annotations ? warningsAbout(annotations) : NONE,
  };
}

export function lastWriteOf({ metadata }: SourceObject): Pick<SourceState, 'writtenAt' | 'writtenBy'> {
  const writers = ['data', 'binaryData', 'stringData'].flatMap((field) => managersOf(metadata.managedFields, field));
  const last = writers.sort((a, b) => compareText(a.time ?? '', b.time ?? '')).at(-1);
  return { writtenAt: last?.time ? Date.parse(last.time) : undefined, writtenBy: last?.manager?.slice(0, 64) };
}

function parseSwitch(text = ''): boolean | undefined {
  const word = text.trim().toLowerCase();
  return word === 'true' || word === 'false' ? word === 'true' : undefined;
}

function warningsAbout(annotations: Record<string, string>): string[] {
  return Object.entries(annotations).flatMap(([name, value]) => {
    if (name === URGENT && parseSwitch(value) === undefined) return `${name} does nothing unless it is "true".`;
    if (name === STAGES && parseSwitch(value) === undefined)
      return `${name} does nothing unless it is "true" or "false".`;
    if (name === RESUME && !Date.parse(value))
      return `${name} does nothing unless it is a time, like 2030-01-31T12:00:00Z.`;
    if (name === 'knockon.dev/on-change') return `${name} does nothing on a source. Put it on the workload.`;
    const meant =
      name === 'knockon.dev/ignore' ? IGNORE_KEYS : intendedName(name, [IGNORE_KEYS, URGENT, STAGES, RESUME]);
    return meant ? `${name} does nothing on a source. Did you mean ${meant}?` : [];
  });
}

export function ignoredKeysIn(annotations: Record<string, string> | undefined): SourceState['ignoredKeys'] {
  const keys = splitList(annotations?.[IGNORE_KEYS]);
  return keys.includes('*') ? 'all' : keys.length > 0 ? keys : NONE;
}

export function contentOf(source: SourceId, object: SourceObject, state: SourceState): SourceContent {
  const shape = { type: object.type, binaryKeys: Object.keys(object.binaryData ?? {}) };
  return { data: dataOf(source, object), state, metadata: { ...object.metadata, managedFields: undefined }, shape };
}
