// The fields in which a pod spec names a ConfigMap or Secret.
import type { PodSpec } from 'kubernetes-types/core/v1.js';
import { isJsonObject, type JsonObject, valueAt } from '../kube/json.ts';
import type { SourceKind } from './reference.ts';

export interface SourcePlace {
  kind: SourceKind;
  name: string;
  /** The object that has the name, and under which field. */
  holder: JsonObject;
  field: string;
  /** A JSON pointer to that field, from the pod spec. */
  pointer: string;
  /** The same path with the names of containers, variables and volumes in place of their positions. */
  path: string;
}

/** `*` is each item of a list. */
const PATHS: [path: string, kind: SourceKind][] = [
  ...['containers', 'initContainers'].flatMap((containers): [string, SourceKind][] => [
    [`${containers}/*/env/*/valueFrom/configMapKeyRef/name`, 'ConfigMap'],
    [`${containers}/*/env/*/valueFrom/secretKeyRef/name`, 'Secret'],
    [`${containers}/*/envFrom/*/configMapRef/name`, 'ConfigMap'],
    [`${containers}/*/envFrom/*/secretRef/name`, 'Secret'],
  ]),
  ['volumes/*/configMap/name', 'ConfigMap'],
  ['volumes/*/secret/secretName', 'Secret'],
  ['volumes/*/projected/sources/*/configMap/name', 'ConfigMap'],
  ['volumes/*/projected/sources/*/secret/name', 'Secret'],
];

export function sourcePlaces(spec: PodSpec | undefined): SourcePlace[] {
  return PATHS.flatMap(([path, kind]) => placesAt(spec, path.split('/'), { kind, pointer: '', path: '' }));
}

function placesAt(
  value: unknown,
  [field = '', ...rest]: string[],
  { kind, pointer, path }: Pick<SourcePlace, 'kind' | 'pointer' | 'path'>,
): SourcePlace[] {
  if (field === '*')
    return (Array.isArray(value) ? value : []).flatMap((item, index) => {
      const name = valueAt(item, ['name']);
      const itemPath = `${path}/${typeof name === 'string' ? name : ''}`;
      return placesAt(item, rest, { kind, pointer: `${pointer}/${index}`, path: itemPath });
    });
  if (!isJsonObject(value)) return [];
  const [below, here] = [value[field], { kind, pointer: `${pointer}/${field}`, path: `${path}/${field}` }];
  if (rest.length > 0) return placesAt(below, rest, here);
  return typeof below === 'string' ? [{ ...here, name: below, holder: value, field }] : [];
}
