import type { ManagedFieldsEntry } from 'kubernetes-types/meta/v1.js';
import { claimForeignFields } from '../engine/managed-fields.ts';
import { isJsonObject, type JsonObject, parseJson, sameJson } from '../kube/json.ts';
import type { KubeObject, Manifest } from '../kube/objects.ts';
import { OPERATOR_NAME } from '../names.ts';
import { comesWithOtherKeys, holdsOthersData } from './retention.ts';

/**
 * True if we manage exactly the manifest's fields, and they have its values, so that applying it would change nothing.
 * False proves nothing, since the server fills in defaults and rewrites values (`0.5` as `500m`): ask it in a dry run.
 */
export function isPlainlyApplied(manifest: Manifest, live: KubeObject): boolean {
  const ours = live.metadata.managedFields?.find(isOurs);
  const { apiVersion, kind, metadata, ...content } = manifest;
  const { name, namespace, ...managedMetadata } = metadata;
  return ours?.apiVersion === apiVersion && matches({ ...content, metadata: managedMetadata }, live, ours.fieldsV1);
}

/** Compares an object with the result of a dry run on it. */
export function sameContent(live: KubeObject, rehearsed: KubeObject): boolean {
  const contentOf = (object: KubeObject): unknown => {
    const { managedFields, resourceVersion, generation, ...metadata } = object.metadata;
    return { ...object, metadata, status: undefined };
  };
  return sameJson(contentOf(live), contentOf(rehearsed));
}

/**
 * The managed fields that make our next apply remove what people added with kubectl, or undefined if they added
 * nothing. What controllers add is theirs, and so are everyone's labels and annotations.
 */
export function claimManualAdditions(manifest: Manifest, live: KubeObject): ManagedFieldsEntry[] | undefined {
  if (holdsOthersData(manifest, live) || comesWithOtherKeys(manifest, live)) return undefined;
  const entries = live.metadata.managedFields ?? [];
  const isClaimed = (entry: ManagedFieldsEntry): boolean =>
    isOurs(entry) || (entry.manager?.startsWith('kubectl') === true && !entry.subresource);
  const claimed = claimForeignFields(entries.filter(isClaimed), manifest.apiVersion, OPERATOR_NAME);
  return claimed && [...claimed, ...entries.filter((entry) => !isClaimed(entry))];
}

export function isOurs({ manager, operation }: ManagedFieldsEntry): boolean {
  return manager === OPERATOR_NAME && operation === 'Apply';
}

function matches(desired: unknown, live: unknown, fields: unknown): boolean {
  if (!isJsonObject(fields)) return false;
  const { '.': itself, ...members } = fields;
  const count = Object.keys(members).length;
  if (count === 0) return sameJson(desired, live);
  if (Array.isArray(desired) && Array.isArray(live))
    return desired.length === count && itemsMatch(desired, live, members);
  if (!isJsonObject(desired) || !isJsonObject(live)) return false;
  const names = Object.keys(desired).filter((name) => desired[name] !== undefined);
  return names.length === count && names.every((name) => matches(desired[name], live[name], members[`f:${name}`]));
}

/** Items are compared by position, since their order can matter, as that of `env` does. */
function itemsMatch(desired: unknown[], live: unknown[], members: JsonObject): boolean {
  const keyed = Object.entries(members).map(([key, fields]) => ({ key: parseJson(key.slice(2)), fields }));
  return desired.every((item, position) => {
    const found = live[position];
    const member = keyed.find(({ key }) =>
      isJsonObject(key) && isJsonObject(found)
        ? Object.keys(key).every((name) => key[name] === found[name])
        : key === found,
    );
    return matches(item, found, member?.fields);
  });
}
