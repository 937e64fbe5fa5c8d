// Strategic merge patches, as `kubectl patch` applies them to Kubernetes' own kinds.
import { isJsonObject, type JsonObject } from '../kube/json.ts';
import { groupOf } from '../kube/resources.ts';
import { RenderError } from './render.ts';

/** The `patchMergeKey` of each list that has one, by `parent.field` or else by its field. Other lists are replaced. */
const MERGE_KEYS = new Map(
  Object.entries({
    containers: 'name',
    initContainers: 'name',
    ephemeralContainers: 'name',
    env: 'name',
    volumes: 'name',
    volumeMounts: 'mountPath',
    volumeDevices: 'devicePath',
    'containers.ports': 'containerPort',
    'initContainers.ports': 'containerPort',
    'spec.ports': 'port',
    // A ServiceAccount's are replaced.
    'spec.imagePullSecrets': 'name',
    hostAliases: 'ip',
    topologySpreadConstraints: 'topologyKey',
    schedulingGates: 'name',
    resourceClaims: 'name',
    ownerReferences: 'uid',
    '.secrets': 'name',
    '.webhooks': 'name',
    matchConditions: 'name',
    'spec.variables': 'name',
  }),
);

const BUILT_IN_GROUPS = [
  '',
  'apps',
  'batch',
  'policy',
  'autoscaling',
  'admissionregistration.k8s.io',
  'rbac.authorization.k8s.io',
  'networking.k8s.io',
];

/** A custom resource has no merge keys, so its lists are replaced, as by a merge patch. */
export function strategicMerge(object: JsonObject & { apiVersion: string }, patch: JsonObject): unknown {
  return merge(object, patch, '', BUILT_IN_GROUPS.includes(groupOf(object.apiVersion)));
}

/** `field` is the name under which the value, or the list that holds it, stands. */
function merge(value: unknown, patch: unknown, field: string, hasKeys: boolean): unknown {
  if (!isJsonObject(patch)) return patch;
  const { $patch: directive, $retainKeys: retained, ...changes } = patch;
  if (directive === 'delete') return {};
  if (directive !== undefined && directive !== 'replace' && directive !== 'merge')
    throw new RenderError('$patch must be delete, replace or merge');
  const kept = Object.entries(isJsonObject(value) && directive !== 'replace' ? value : {});
  const fields = new Map(kept.filter(([name]) => !Array.isArray(retained) || retained.includes(name)));
  for (const [name, change] of Object.entries(changes)) {
    if (/^\$(setElementOrder|deleteFromPrimitiveList)\//.test(name))
      throw new RenderError(`${name.split('/')[0]} is not supported; use a JSON patch`);
    const before = fields.get(name);
    const key = hasKeys ? (MERGE_KEYS.get(`${field}.${name}`) ?? MERGE_KEYS.get(name)) : undefined;
    if (change === null) fields.delete(name);
    else if (key && Array.isArray(change))
      fields.set(name, mergeList(Array.isArray(before) ? before : [], change, name, key));
    else fields.set(name, merge(before, change, name, hasKeys));
  }
  return Object.fromEntries(fields);
}

function mergeList(list: readonly unknown[], patch: readonly unknown[], field: string, key: string): unknown[] {
  const keyOf = (item: unknown): unknown => (isJsonObject(item) ? item[key] : undefined);
  const says = (item: unknown, directive: string): boolean => isJsonObject(item) && item.$patch === directive;
  const items = patch.filter((item) => !says(item, 'replace'));
  if (items.some((item) => keyOf(item) === undefined))
    throw new RenderError(`each item of ${field} needs ${key}, which says what it is merged with`);
  const base = items.length < patch.length ? [] : list;
  const placeOf = (item: unknown): number => base.findIndex((each) => keyOf(each) === keyOf(item));
  const untouched = base.filter((each) => !items.some((item) => keyOf(item) === keyOf(each)));

  // As for kubectl, the patch's items keep their order, and an untouched one goes before those that it preceded.
  const merged: unknown[] = [];
  for (const item of items.filter((each) => !says(each, 'delete'))) {
    while (untouched.length > 0 && base.indexOf(untouched[0]) < placeOf(item)) merged.push(untouched.shift());
    merged.push(merge(base[placeOf(item)], item, field, true));
  }
  return [...merged, ...untouched];
}
