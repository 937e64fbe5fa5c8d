import type { DependentState } from '../../delivery/metrics.ts';
import { writeStatus } from '../../engine/conditions.ts';
import type { Pass } from '../../engine/loop.ts';
import type { Runtime } from '../controller.ts';
import { assess, type Situation, type Verdict } from './assess.ts';
import { proxyGroups, type ProxyGroup } from './group-schema.ts';
import { observe } from './observe.ts';

export interface Findings extends Pick<Situation, 'wanted' | 'obstacle'> {
  refreshing?: boolean;
  /** The ordinals that this pass took away, which the cache may still show. */
  retired?: readonly number[];
}

/** Writes the status, if it differs. Returns how long until it may change with nothing to announce it. */
export async function report(runtime: Runtime, pass: Pass, group: ProxyGroup, findings: Findings): Promise<number> {
  const { wanted, obstacle, refreshing = false, retired = [] } = findings;
  const { proxyNamespace: namespace, kubeletRefreshPeriod } = runtime.settings;
  const { resource } = proxyGroups;
  const now = runtime.clock.now();
  const cached = observe(pass.view, group);
  const observed = { ...cached, replicas: cached.replicas.filter(({ ordinal }) => !retired.includes(ordinal)) };
  const knownDevices = group.status?.devices ?? [];
  const situation = { observed, wanted, knownDevices, obstacle, refreshing, namespace, kubeletRefreshPeriod, now };
  const { verdict, conditions, devices, dueAt } = assess(situation);

  const { state, reason, message } = verdict;
  runtime.deliveries.setState(resource.kind, group.metadata.name, stateOf(verdict), state === 'ready' ? '' : reason);
  // The loop warns of a refused request by itself.
  if ((state === 'stalled' && reason !== 'RequestRefused') || reason === 'ControlServerUnavailable')
    runtime.events.warning({ resource, metadata: group.metadata }, reason, message);
  await writeStatus(
    pass.client,
    resource,
    group,
    { conditions, devices: devices.length > 0 ? devices : undefined },
    now,
  );
  return dueAt - now;
}

function stateOf({ state, reason }: Verdict): DependentState {
  if (state === 'ready') return 'Current';
  if (state === 'stalled') return reason === 'StaleConfig' ? 'Stale' : 'Blocked';
  return reason === 'Paused' || reason === 'ControlServerUnavailable' ? 'Waiting' : 'Delivering';
}
