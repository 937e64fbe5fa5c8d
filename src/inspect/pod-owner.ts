// Lets the name of a pod stand for its workload.
import type { OwnerReference } from 'kubernetes-types/meta/v1.js';
import { Discovery } from '../kube/discovery.ts';
import { ExplainedError, unlessStatus } from '../kube/errors.ts';
import { isNamedBy } from '../kube/kind-names.ts';
import { controllerOf, isObjectName } from '../kube/objects.ts';
import { groupOf, pods } from '../kube/resources.ts';
import { displayName, type KnownKind, loadKinds, splitName } from './dependents.ts';
import { findOperators } from './operator.ts';
import type { Connection } from './survey.ts';

/** Owners can be made to form a circle. A Knative Service is five levels above its pods. */
const MOST_OWNERS = 8;

/** Gives the outermost owner that is a dependent, like `deployment/web`. Undefined if `text` does not name a pod. */
export async function workloadOfPod(
  { client, flags, namespace }: Connection,
  text: string,
): Promise<string | undefined> {
  const [kindText = '', name = '', ...extra] = splitName(text);
  if (!isNamedBy(kindText, pods, ['po'])) return undefined;
  if (!isObjectName(name) || extra.length > 0)
    throw new ExplainedError('name one pod, like pod/web-6d5f9c7b8-x2x7q, or its workload, like deploy/web');
  const pod = await client.get(pods, { namespace, name }, { metadataOnly: true });
  if (!pod) throw new ExplainedError(`found no pod/${name} in namespace ${namespace}; pass -n if it is elsewhere`);

  const discovery = new Discovery(client);
  const owners: OwnerReference[] = [];
  for (let owner = controllerOf(pod.metadata); owner && owners.length < MOST_OWNERS;) {
    owners.unshift(owner);
    const resource = await discovery.find(owner);
    const request = resource && client.get(resource, { namespace, name: owner.name }, { metadataOnly: true });
    const object = request && (await unlessStatus(request, 403));
    owner = object && controllerOf(object.metadata);
  }

  const [operator] = await findOperators(client, flags.operatorNamespace, namespace);
  const kinds = await loadKinds(operator);
  for (const owner of owners) {
    const { resource } = kinds.find((kind) => isOfKind(owner, kind))?.watch ?? {};
    if (!resource) continue;
    const isAmbiguous = kinds.filter(({ watch }) => watch.resource.kind === resource.kind).length > 1;
    return displayName({ kind: isAmbiguous ? `${owner.kind}.${resource.group}` : owner.kind, name: owner.name });
  }
  const [outermost] = owners;
  throw new ExplainedError(
    outermost
      ? `pod/${name} belongs to ${displayName(outermost)}, and knockon knows no workload above that, or you may not get it`
      : `pod/${name} belongs to no workload, and knockon does not look after bare pods`,
  );
}

function isOfKind({ kind, apiVersion }: OwnerReference, { watch: { resource } }: KnownKind): boolean {
  return resource.kind === kind && resource.group === groupOf(apiVersion);
}
