// What Prometheus's alerts say of a delivery, for a workload with `fail-on-alerts`.
import type { Explanation } from '../../../delivery/workload-state/reasons.ts';
import type { Delivery } from '../../../delivery/workload-state/state.ts';
import { SECOND } from '../../../kube/clock.ts';
import { nameSome } from '../../../kube/wording.ts';
import type { Alerts, Observed } from '../observe/observed.ts';
import { HEALTH_RECHECK, type Trouble } from './blame.ts';

const NO_PROMETHEUS: Alerts = {
  askedAt: 0,
  byName: new Map(),
  problem: 'knockon has no Prometheus to ask. Have it run with --prometheus-url, or remove knockon.dev/fail-on-alerts',
};

/** An alert that was active before the delivery began says nothing about it. */
export function findAlert({ startedAt }: Delivery, { policy, namespace, alerts }: Observed): Trouble | undefined {
  const name = policy.failOnAlerts.find((each) => {
    const active = (alerts?.().byName.get(each) ?? []).filter((alert) => alert.namespace === namespace);
    return active.some(({ isFiring }) => isFiring) && active.every(({ activeAt }) => activeAt >= startedAt);
  });
  return name === undefined ? undefined : { type: 'alert', detail: name };
}

/** Undefined once an answer from after `time` has shown that each alert exists. Only then does the silence count. */
export function awaitAlerts(
  time: number,
  { policy, alerts }: Observed,
): { why?: Explanation; requeueAfterMs: number } | undefined {
  if (policy.failOnAlerts.length === 0) return undefined;
  const { askedAt, byName, problem } = alerts?.() ?? NO_PROMETHEUS;
  if (askedAt < time && !problem) return { requeueAfterMs: 2 * SECOND };
  const unknown = policy.failOnAlerts.filter((name) => !byName.has(name));
  const cause =
    problem ??
    (unknown.length > 0 && `Prometheus has no alert named ${nameSome(unknown)}. Fix knockon.dev/fail-on-alerts`);
  if (!cause) return undefined;
  return {
    why: { reason: 'AlertsUnknown', message: `The soak cannot pass: ${cause}.` },
    requeueAfterMs: HEALTH_RECHECK,
  };
}
