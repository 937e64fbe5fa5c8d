import { applyPatch, type Operation } from 'rfc6902';
import * as z from 'zod';
import { isJsonObject, type JsonObject } from '../kube/json.ts';
import { parseDocument } from '../kube/manifests.ts';
import type { Manifest } from '../kube/objects.ts';
import { groupOf } from '../kube/resources.ts';
import { matchesSelector, parseSelector } from '../kube/selectors.ts';
import { RenderError } from './render.ts';
import { strategicMerge } from './strategic-merge.ts';

/** A list is a JSON patch (RFC 6902), and an object a strategic merge patch. */
export type Patch = Operation[] | JsonObject;

/** A field that is absent or empty matches every object. */
export type PatchTarget = Partial<
  Record<'group' | 'version' | 'kind' | 'name' | 'namespace' | 'labelSelector', string | undefined>
>;

const pointer = z.string().startsWith('/');
const operationsSchema = z.array(
  z.union([
    z.object({ op: z.literal('remove'), path: pointer }),
    z.object({ op: z.enum(['move', 'copy']), path: pointer, from: pointer }),
    z.object({ op: z.enum(['add', 'replace', 'test']), path: pointer, value: z.json() }),
  ]),
);
const identitySchema = z.object({ apiVersion: z.string(), kind: z.string(), metadata: z.object({ name: z.string() }) });

/** In characters of JSON. The API server takes no larger request. */
const LARGEST_OBJECT = 3 * 1024 * 1024;

export function parsePatch(text: string): Patch {
  let patch: unknown;
  try {
    // Through JSON, so that no two places share an alias's value.
    patch = JSON.parse(JSON.stringify(parseDocument(text) ?? null));
  } catch {
    throw new RenderError('it is not one valid YAML document');
  }
  if (isJsonObject(patch)) return patch;
  const operations = operationsSchema.safeParse(patch);
  if (operations.success) return operations.data;
  throw new RenderError('it must be an object to merge, or a list of operations with op, path, and value or from');
}

export function matchesTarget({ apiVersion, kind, metadata }: Manifest, target: PatchTarget): boolean {
  const { name, namespace, labels } = metadata;
  const own = { group: groupOf(apiVersion), version: apiVersion.split('/').at(-1), kind, name, namespace };
  return (
    (Object.keys(own) as (keyof typeof own)[]).every((field) => !target[field] || target[field] === own[field]) &&
    matchesSelector(parseSelector(target.labelSelector ?? ''), labels ?? {})
  );
}

/** Gives a patched copy. An error quotes the patch, never the object's values. `replacesLists` makes an object an RFC 7396 patch. */
export function patched(object: Manifest, patch: Patch, replacesLists = false): Manifest {
  const result = Array.isArray(patch)
    ? withOperations(object, patch)
    : (replacesLists ? merged : strategicMerge)(object, patch);
  if (identitySchema.safeParse(result).success) return result as Manifest;
  throw new RenderError(`it leaves ${object.kind} ${object.metadata.name} without an apiVersion, kind or name`);
}

function withOperations(object: Manifest, operations: Operation[]): unknown {
  const copy = structuredClone(object);
  for (const operation of operations) {
    if (!succeeds(copy, operation)) {
      throw new RenderError(
        `cannot ${operation.op} ${operation.path} in ${object.kind} ${object.metadata.name}; check the path and the target`,
      );
    }
    // Each copy can double the object.
    if (operation.op === 'copy' && JSON.stringify(copy).length > LARGEST_OBJECT)
      throw new RenderError(`it makes ${object.kind} ${object.metadata.name} larger than 3 MiB; copy less`);
  }
  return copy;
}

function succeeds(object: Manifest, operation: Operation): boolean {
  try {
    return applyPatch(object, [operation])[0] === null;
  } catch {
    // The library throws where a path leads into a number or a text.
    return false;
  }
}

function merged(value: unknown, patch: unknown): unknown {
  if (!isJsonObject(patch)) return patch;
  const fields = new Map(Object.entries(isJsonObject(value) ? value : {}));
  for (const [name, change] of Object.entries(patch)) {
    if (change === null) fields.delete(name);
    else fields.set(name, merged(fields.get(name), change));
  }
  return Object.fromEntries(fields);
}
