import type { Client } from '../kube/client.ts';
import { unlessStatus } from '../kube/errors.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Resource } from '../kube/resources.ts';

export function hasFinalizer({ metadata }: KubeObject, finalizer: string): boolean {
  return metadata.finalizers?.includes(finalizer) ?? false;
}

/** Returns the object as it now is. Add it before making anything that needs cleaning up. */
export async function addFinalizer<T extends KubeObject>(
  client: Client,
  resource: Resource<T>,
  object: T,
  finalizer: string,
): Promise<T> {
  if (hasFinalizer(object, finalizer)) return object;
  return setFinalizers(client, resource, object, [...(object.metadata.finalizers ?? []), finalizer]);
}

export async function removeFinalizer<T extends KubeObject>(
  client: Client,
  resource: Resource<T>,
  object: T,
  finalizer: string,
): Promise<void> {
  if (!hasFinalizer(object, finalizer)) return;
  const others = object.metadata.finalizers?.filter((each) => each !== finalizer) ?? [];
  await unlessStatus(setFinalizers(client, resource, object, others), 404);
}

/** The list is shared with other controllers, so the write is guarded by the version that it was read at. */
function setFinalizers<T extends KubeObject>(
  client: Client,
  resource: Resource<T>,
  { metadata }: T,
  finalizers: string[],
): Promise<T> {
  return client.patch(resource, metadata, { metadata: { resourceVersion: metadata.resourceVersion, finalizers } });
}
