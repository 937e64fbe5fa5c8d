// Who has each host, and which Secret serves it. This is stored in the target's status, since neither the referrers
// nor a proxy that restarts can tell who came first, or what served before a slip.
import type { OwnerStatus } from './schema.ts';

export type Owner = Omit<OwnerStatus, 'hosts'>;

/** By host. */
export type Owners = ReadonlyMap<string, Owner>;

/** etcd takes 1.5 MiB for the whole target. */
const MOST_BYTES = 900_000;

export function readOwners(stored: readonly OwnerStatus[] = []): Owners {
  return new Map(stored.flatMap(({ hosts, ...owner }) => hosts.map((host) => [host, owner] as const)));
}

/**
 * If they do not all fit, the namespaces that take the most room are left out, so that one tenant's long list costs
 * the others nothing.
 */
export function storeOwners(owners: Owners): { stored: OwnerStatus[]; leftOut: OwnerStatus[] } {
  const groups = new Map<string, OwnerStatus>();
  for (const [host, { kind, namespace, name, className, secret, fromCertificate, notInCertificate }] of owners) {
    const owner = { kind, namespace, name, className, secret, fromCertificate, notInCertificate };
    const key = JSON.stringify(owner);
    const group = groups.get(key) ?? { ...owner, hosts: [] };
    group.hosts.push(host);
    groups.set(key, group);
  }
  const all = [...groups.values()];

  const sizes = new Map<string, number>();
  for (const group of all) sizes.set(group.namespace, (sizes.get(group.namespace) ?? 0) + JSON.stringify(group).length);
  const fitting = new Set<string>();
  let total = 0;
  for (const [namespace, size] of [...sizes].sort(([, a], [, b]) => a - b)) {
    total += size;
    if (total <= MOST_BYTES) fitting.add(namespace);
  }
  return {
    stored: all.filter(({ namespace }) => fitting.has(namespace)),
    leftOut: all.filter(({ namespace }) => !fitting.has(namespace)),
  };
}

/** Like `Ingress shop/web`. */
export function referrerKey({ kind, namespace, name }: Pick<Owner, 'kind' | 'namespace' | 'name'>): string {
  return `${kind} ${namespace}/${name}`;
}
