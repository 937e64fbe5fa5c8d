import { matchesTarget, parsePatch, type Patch, patched, type PatchTarget } from '../../bundles/patches.ts';
import { objectsAt, relocate } from '../../bundles/relocate.ts';
import { RenderError } from '../../bundles/render.ts';
import type { Located } from '../../bundles/target.ts';
import type { Manifest } from '../../kube/objects.ts';
import { groupOf } from '../../kube/resources.ts';
import { blame } from './failure.ts';
import { withOverrides } from './overrides.ts';
import { labelOf, type Provider, PROVIDER_LABEL } from './provider.ts';
import type { ProviderObject } from './schema.ts';

/** Turns a release's parsed objects into what is installed: moved, labelled, overridden and patched, in that order. */
export function customise(provider: Provider, shipped: readonly Located[], replacesLists = false): Manifest[] {
  const { namespace, spec } = provider;
  const labels = { 'clusterctl.cluster.x-k8s.io': '', [PROVIDER_LABEL]: labelOf(provider) };
  let objects = relocate(shipped, namespace);
  for (const { metadata } of objects) metadata.labels = { ...metadata.labels, ...labels };
  objects = withOverrides(objects, spec);
  for (const [index, text] of (spec.manifestPatches ?? []).entries())
    objects = withPatch(objects, `spec.manifestPatches[${index}]`, text, targetNamedIn, replacesLists);
  for (const [index, { patch, target = {} }] of (spec.patches ?? []).entries())
    objects = withPatch(objects, `spec.patches[${index}]`, patch, () => target, replacesLists);
  return objects;
}

/**
 * The first generation of a provider whose patches merge lists. An earlier knockon replaced them, and upgrading knockon
 * must apply nothing, so a spec that it installed is read its way until the next edit.
 */
export function strategicFrom({ status }: ProviderObject): number {
  return status?.strategicFrom ?? (status?.installedVersion ? (status.observedGeneration ?? 0) + 1 : 0);
}

function withPatch(
  objects: readonly Manifest[],
  field: string,
  text: string,
  targetOf: (patch: Patch) => PatchTarget,
  replacesLists: boolean,
): Manifest[] {
  try {
    const patch = parsePatch(text);
    const target = targetOf(patch);
    return objects.map((object) => (matchesTarget(object, target) ? patched(object, patch, replacesLists) : object));
  } catch (error) {
    throw blame(error, 'ComponentsPatchError', field);
  }
}

/** One of `manifestPatches` says itself what it is for. */
function targetNamedIn(patch: Patch): PatchTarget {
  if (Array.isArray(patch) || typeof patch.kind !== 'string') throw new RenderError('it must be an object with a kind');
  const name = objectsAt(patch, 'metadata')[0]?.name;
  const apiVersion = typeof patch.apiVersion === 'string' ? patch.apiVersion : '';
  return {
    group: groupOf(apiVersion),
    version: apiVersion.split('/').at(-1),
    kind: patch.kind,
    name: typeof name === 'string' ? name : undefined,
  };
}
