import type { Rule } from '../../src/engine/rbac.ts';

export interface Grantee {
  /** The ServiceAccount `knockon` of this namespace. */
  namespace: string;
  /** Where each scope but `cluster` and `operator` lies. `watched` is absent for the whole cluster. */
  scopes: { watched?: string[]; proxies: string[] };
}

/** The roles and bindings that grant exactly these rules, placed as the chart places them. */
export function rbacFor(rules: readonly Rule[], { namespace, scopes }: Grantee) {
  const places = { ...scopes, watched: scopes.watched ?? [''], cluster: [''], operator: [namespace] };
  const byNamespace = new Map<string, object[]>();
  for (const { scope, feature, ...rule } of rules) {
    for (const place of places[scope]) byNamespace.set(place, [...(byNamespace.get(place) ?? []), rule]);
  }
  return [...byNamespace].flatMap(([place, granted]) => {
    const kind = place ? 'Role' : 'ClusterRole';
    const common = {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      metadata: { name: namespace, namespace: place || undefined },
    };
    return [
      { ...common, kind, rules: granted },
      {
        ...common,
        kind: `${kind}Binding`,
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind, name: namespace },
        subjects: [{ kind: 'ServiceAccount', name: 'knockon', namespace }],
      },
    ];
  });
}
