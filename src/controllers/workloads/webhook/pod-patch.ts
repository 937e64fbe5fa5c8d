// Points a pod's references at copies.
import type { Pod, PodSpec } from 'kubernetes-types/core/v1.js';
import { canonicalJson } from '../../../kube/json.ts';
import { podReferences } from '../../../sources/pod-references.ts';
import { type Reference, sourceName } from '../../../sources/reference.ts';
import { type SourcePlace, sourcePlaces } from '../../../sources/source-places.ts';
import { PINNED } from '../observe/copies.ts';

/**
 * A JSON patch. `copies` has the name of the copy for each source, by a name like `configmap/app`. A copy has only the
 * keys that the revision's template reads, so a reference that another webhook has added or changed is left alone.
 */
export function patchForCopies(
  { metadata, spec }: Pod,
  template: PodSpec | undefined,
  copies: ReadonlyMap<string, string>,
): object[] {
  const identityOf = ({ path, holder }: SourcePlace): string => `${path} ${canonicalJson(holder)}`;
  const ofTemplate = new Set(sourcePlaces(template).map(identityOf));
  const widened = sourcesMountedMoreWidely(spec, template);
  const used = new Map<string, string>();
  const replacements = sourcePlaces(spec).flatMap((place) => {
    const source = `${place.kind.toLowerCase()}/${place.name}`;
    const isWidened = place.pointer.startsWith('/volumes/') && widened.has(source);
    const copy = ofTemplate.has(identityOf(place)) && !isWidened ? copies.get(source) : undefined;
    if (copy) used.set(source, copy);
    return copy ? { op: 'replace', path: `/spec${place.pointer}`, value: copy } : [];
  });
  if (used.size === 0) return [];
  const annotations = { ...metadata?.annotations, [PINNED]: [...used].map((pair) => pair.join('=')).join(',') };
  return [...replacements, { op: 'add', path: '/metadata/annotations', value: annotations }];
}

/** An injected container may mount one of the template's volumes, and read files of it that the template does not. */
function sourcesMountedMoreWidely(spec: PodSpec | undefined, template: PodSpec | undefined): Set<string> {
  const nameOf = ({ source }: Reference): string => sourceName(source, '');
  const own = podReferences(template, '');
  const isCovered = (mount: Reference): boolean => {
    const readable = own.filter((each) => nameOf(each) === nameOf(mount)).map(({ keys }) => keys);
    return readable.includes(undefined) || mount.keys?.every((key) => readable.flat().includes(key)) === true;
  };
  const volumes = spec?.volumes?.filter(({ name }) => template?.volumes?.some((each) => each.name === name));
  const mounts = podReferences(spec && { ...spec, volumes }, '').filter(({ route }) => route.includes('volume '));
  return new Set(mounts.filter((mount) => !isCovered(mount)).map(nameOf));
}
