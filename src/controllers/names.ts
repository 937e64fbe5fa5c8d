export const CONTROLLER_NAMES = [
  'workloads',
  'oauth2-proxy',
  'proxy-groups',
  'providers',
  'fleet',
  'gateways',
] as const;

export type ControllerName = (typeof CONTROLLER_NAMES)[number];

/** These have cluster-scoped kinds or install anywhere, so they cannot run under `--namespaces`. */
export const CLUSTER_WIDE_CONTROLLERS: readonly ControllerName[] = ['proxy-groups', 'providers', 'fleet', 'gateways'];
