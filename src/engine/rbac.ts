import type { Resource } from '../kube/resources.ts';

export type Verb = 'get' | 'list' | 'watch' | 'create' | 'update' | 'patch' | 'delete' | 'bind' | 'escalate' | '*';

/**
 * Where a rule is granted: in the `watched` namespaces (everywhere, unless `--namespaces` is set), across the
 * `cluster` whatever is watched, in the `operator`'s namespace, or in the `proxies`'.
 */
export type RuleScope = 'watched' | 'cluster' | 'operator' | 'proxies';

export interface Rule {
  scope: RuleScope;
  apiGroups: string[];
  resources: string[];
  verbs: Verb[];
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
