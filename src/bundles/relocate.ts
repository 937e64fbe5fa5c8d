import { isJsonObject, type JsonObject } from '../kube/json.ts';
import type { Manifest } from '../kube/objects.ts';
import { groupKindOf, isNamespace } from './inventory.ts';
import { RenderError } from './render.ts';
import type { Located } from './target.ts';

const INJECT_CA_FROM = 'cert-manager.io/inject-ca-from';

/**
 * Moves a bundle into one namespace as clusterctl does, with the references that must follow it, and drops its own
 * Namespace. Arguments, variables and other text stay as they are.
 */
export function relocate(objects: readonly Located[], namespace: string): Manifest[] {
  const rest = objects.filter(({ manifest }) => !isNamespace(manifest));
  if (objects.length - rest.length > 1) throw new RenderError('there is more than one Namespace; keep one at most');
  return rest.map(({ manifest, resource }) => {
    // Through JSON, so that a change to one use of a YAML anchor does not reach the others.
    const object = JSON.parse(JSON.stringify(manifest)) as Manifest;
    moveReferences(object, namespace);
    if (resource.namespaced) object.metadata.namespace = namespace;
    else delete object.metadata.namespace;
    return object;
  });
}

/** The objects at the end of a path of fields, through any lists on the way. What has another shape is left out. */
export function objectsAt(value: unknown, ...path: string[]): JsonObject[] {
  if (Array.isArray(value)) return value.flatMap((item) => objectsAt(item, ...path));
  if (!isJsonObject(value)) return [];
  const [field, ...rest] = path;
  return field === undefined ? [value] : objectsAt(value[field], ...rest);
}

function moveReferences(object: Manifest, namespace: string): void {
  const move = (...path: string[]): void => {
    for (const reference of objectsAt(object, ...path)) if (reference.namespace) reference.namespace = namespace;
  };
  switch (groupKindOf(object)) {
    case 'RoleBinding.rbac.authorization.k8s.io':
    case 'ClusterRoleBinding.rbac.authorization.k8s.io':
      return move('subjects');
    case 'MutatingWebhookConfiguration.admissionregistration.k8s.io':
    case 'ValidatingWebhookConfiguration.admissionregistration.k8s.io':
      move('webhooks', 'clientConfig', 'service');
      return moveCaSource(object, namespace);
    case 'CustomResourceDefinition.apiextensions.k8s.io':
      move('spec', 'conversion', 'webhook', 'clientConfig', 'service');
      return moveCaSource(object, namespace);
    case 'Certificate.cert-manager.io':
      return moveDnsNames(object, namespace);
  }
}

function moveCaSource({ kind, metadata: { name, annotations } }: Manifest, namespace: string): void {
  if (annotations?.[INJECT_CA_FROM] === undefined) return;
  const [, certificate] = /^[^/]*\/([^/]+)$/.exec(annotations[INJECT_CA_FROM]) ?? [];
  if (!certificate) throw new RenderError(`${kind} ${name}: annotation ${INJECT_CA_FROM} must be NAMESPACE/NAME`);
  annotations[INJECT_CA_FROM] = `${namespace}/${certificate}`;
}

function moveDnsNames({ metadata, spec }: Manifest, namespace: string): void {
  if (!isJsonObject(spec) || !Array.isArray(spec.dnsNames) || !metadata.namespace) return;
  spec.dnsNames = spec.dnsNames.map((name: unknown) =>
    typeof name === 'string' ? name.replace(`.${metadata.namespace}.`, `.${namespace}.`) : name,
  );
}
