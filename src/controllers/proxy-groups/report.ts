import type { Reconciled } from '../dependent-loop.ts';
import { OwnStatus } from '../own-status.ts';
import { assess, type AssessInput } from './assess.ts';
import { type ProxyGroup, proxyGroups } from './group-schema.ts';
import { observe } from './observe.ts';
import type { GroupContext } from './work.ts';

export const groupStatus = new OwnStatus<ProxyGroup>(proxyGroups.resource, {
  StaleConfig: 'Stale',
  ExtraTags: 'Stale',
  ControlServerUnavailable: 'Blocked',
});

export interface Findings extends Pick<AssessInput, 'wanted' | 'obstacle' | 'faults'> {
  refreshing?: boolean;
  /** The ordinals that this reconcile took away, which the cache may still show. */
  retired?: readonly number[];
}

/** The status, and how long until it may change with nothing to announce it. */
export function report(ctx: GroupContext, findings: Findings): Reconciled<NonNullable<ProxyGroup['status']>> {
  const { runtime, object: group } = ctx;
  const { wanted, obstacle, faults, refreshing = false, retired = [] } = findings;
  const { proxyNamespace: namespace, kubeletRefreshPeriod } = runtime.settings;
  const now = runtime.clock.now();
  const cached = observe(ctx.view, group);
  const observed = { ...cached, replicas: cached.replicas.filter(({ ordinal }) => !retired.includes(ordinal)) };
  const knownDevices = group.status?.devices ?? [];
  const input = {
    observed,
    wanted,
    knownDevices,
    faults,
    tags: proxyGroups.parseSpec(group).spec?.tags,
    obstacle,
    refreshing,
    namespace,
    kubeletRefreshPeriod,
    now,
  };
  const { conditions, devices, dueAt } = assess(input);
  return { status: { conditions, devices: devices.length > 0 ? devices : undefined }, requeueAfterMs: dueAt - now };
}
