// Points a pod's references at copies.
import type { Pod } from 'kubernetes-types/core/v1.js';
import { valueAt } from '../../../kube/json.ts';
import type { SourceKind } from '../../../sources/reference.ts';
import { PINNED } from '../observe/copies.ts';

/** Where a pod spec names a source. `*` is each item of a list. */
const PLACES: [path: string, kind: SourceKind][] = [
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

/** A JSON patch. `copies` has the name of the copy for each source, by a name like `configmap/app`. */
export function patchForCopies({ metadata, spec }: Pod, copies: ReadonlyMap<string, string>): object[] {
  const used = new Map<string, string>();
  const replacements = PLACES.flatMap(([path, kind]) =>
    namesAt(spec, path.split('/'), '/spec').flatMap(({ pointer, name }) => {
      const source = `${kind.toLowerCase()}/${name}`;
      const copy = copies.get(source);
      if (copy) used.set(source, copy);
      return copy ? { op: 'replace', path: pointer, value: copy } : [];
    }),
  );
  if (used.size === 0) return [];
  const annotations = { ...metadata?.annotations, [PINNED]: [...used].map((pair) => pair.join('=')).join(',') };
  return [...replacements, { op: 'add', path: '/metadata/annotations', value: annotations }];
}

function namesAt(value: unknown, [step, ...rest]: string[], pointer: string): { pointer: string; name: string }[] {
  if (step === undefined) return typeof value === 'string' ? [{ pointer, name: value }] : [];
  if (step !== '*') return namesAt(valueAt(value, [step]), rest, `${pointer}/${step}`);
  return Array.isArray(value) ? value.flatMap((item, index) => namesAt(item, rest, `${pointer}/${index}`)) : [];
}
