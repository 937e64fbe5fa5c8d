// Tells whether a bundle's owner was deleted with `--cascade=orphan`.
//
// The API server marks such a deletion with the finalizer `orphan`, but the garbage collector takes that off within
// milliseconds, whether or not knockon is running. Before it does, it removes the owner references to the object. So
// each owner has one small dependent, a Lease that nobody holds, and that Lease without its reference is the lasting trace.
import type { Subject } from '../engine/events.ts';
import { hasFinalizer } from '../engine/finalizers.ts';
import { ownerReferenceTo } from '../engine/owned.ts';
import type { Client } from '../kube/client.ts';
import { unlessStatus } from '../kube/errors.ts';
import { keyOf, type KubeObject, type ObjectName } from '../kube/objects.ts';
import { leases, type Resource } from '../kube/resources.ts';

/** The markers of the objects of one kind. */
export class OrphanMarkers {
  readonly #resource: Resource;
  readonly #namespace: string;
  /** By the key of each owner, the uid whose marker is known to exist. */
  readonly #marked = new Map<string, string | undefined>();

  /** `namespace` is for the markers of cluster-scoped owners. */
  constructor(resource: Resource, namespace: string) {
    this.#resource = resource;
    this.#namespace = namespace;
  }

  async ensure(client: Client, { metadata }: KubeObject): Promise<void> {
    if (this.#marked.get(keyOf(metadata)) === metadata.uid) return;
    const name = this.#nameFor(metadata);
    if (!(await client.get(leases, name, { metadataOnly: true }))) {
      const ownerReferences = [ownerReferenceTo({ resource: this.#resource, metadata })];
      const marker = { apiVersion: leases.apiVersion, kind: leases.kind, metadata: { ...name, ownerReferences } };
      await unlessStatus(client.create(leases, marker), 409);
    }
    this.#marked.set(keyOf(metadata), metadata.uid);
  }

  async isOrphaning(client: Client, owner: KubeObject): Promise<boolean> {
    if (!owner.metadata.deletionTimestamp) return false;
    if (hasFinalizer(owner, 'orphan')) return true;
    const marker = await client.get(leases, this.#nameFor(owner.metadata), { metadataOnly: true });
    return marker !== undefined && !marker.metadata.ownerReferences?.length;
  }

  /** Call it when all that the owner installed has been dealt with. */
  async drop(client: Client, { metadata }: KubeObject): Promise<void> {
    await client.delete(leases, this.#nameFor(metadata));
  }

  forget(key: string): void {
    this.#marked.delete(key);
  }

  #nameFor({ namespace = this.#namespace, uid }: Subject['metadata']): ObjectName {
    return { namespace, name: `knockon-owner-${uid}` };
  }
}
