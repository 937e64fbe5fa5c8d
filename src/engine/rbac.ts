import type { Manifest } from '../kube/objects.ts';
import { events, leases, type Resource, roles } from '../kube/resources.ts';

export type Verb = 'get' | 'list' | 'watch' | 'create' | 'update' | 'patch' | 'delete' | 'bind' | 'escalate' | '*';

/**
 * Where a rule is granted: in the `watched` namespaces (everywhere, if the operator names none), across the `cluster`
 * whatever is watched, in the `operator`'s own namespace, or in a place that the operator has a name of its own for.
 */
export type RuleScope = 'watched' | 'cluster' | 'operator' | (string & {});

export interface Rule {
  scope: RuleScope;
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
  /** Granted only if this feature is in use; the chart decides from its values. */
  feature?: string;
}

export const READ: Verb[] = ['get', 'list', 'watch'];

export function allow(
  scope: RuleScope,
  verbs: Verb[],
  { group, plural }: Pick<Resource, 'group' | 'plural'>,
  { subresource, ...limits }: Pick<Rule, 'resourceNames' | 'feature'> & { subresource?: string } = {},
): Rule {
  return {
    scope,
    apiGroups: [group],
    resources: [subresource ? `${plural}/${subresource}` : plural],
    verbs,
    ...limits,
  };
}

/** What every operator needs, for its Events and its Lease. */
export function baseRules(operatorName: string): Rule[] {
  return [
    allow('watched', ['get', 'create'], events),
    // RBAC cannot limit `create` by name.
    allow('operator', ['create'], leases),
    allow('operator', ['get', 'patch'], leases, { resourceNames: [operatorName] }),
  ];
}

export interface Grantee {
  serviceAccount: { name: string; namespace: string };
  roleName: string;
  /** The namespaces of each scope but `cluster` and `operator`. A scope that is left out is the whole cluster. */
  scopes: Record<string, readonly string[] | undefined>;
}

/** The roles and bindings that grant exactly these rules. */
export function rolesFor(rules: readonly Rule[], { serviceAccount, roleName, scopes }: Grantee): Manifest[] {
  const byNamespace = new Map<string | undefined, object[]>();
  for (const { scope, feature, ...rule } of rules) {
    const namespaces = scope === 'operator' ? [serviceAccount.namespace] : (scopes[scope] ?? [undefined]);
    for (const namespace of namespaces) byNamespace.set(namespace, [...(byNamespace.get(namespace) ?? []), rule]);
  }
  return [...byNamespace].flatMap(([namespace, granted]) => {
    const kind = namespace ? 'Role' : 'ClusterRole';
    const { apiVersion, group: apiGroup } = roles;
    const metadata = { name: roleName, ...(namespace && { namespace }) };
    const [roleRef, subjects] = [{ apiGroup, kind, name: roleName }, [{ kind: 'ServiceAccount', ...serviceAccount }]];
    return [
      { apiVersion, kind, metadata, rules: granted },
      { apiVersion, kind: `${kind}Binding`, metadata, roleRef, subjects },
    ];
  });
}
