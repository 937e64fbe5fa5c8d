import { decide, type Decision, type Situation } from '../../delivery/decide.ts';
import { actionFor, formatMode } from '../../delivery/mode.ts';
import type { Cause, DeliveryRecord } from '../../delivery/record.ts';
import type { View } from '../../engine/view.ts';
import type { DependentKind, Effect, Moment, Standing } from '../controller.ts';
import type { Settings } from '../settings.ts';
import { predecessorsOf } from './order.ts';
import {
  asManaged,
  type Managed,
  namespaceLabels,
  referencesOf,
  type Scope,
  staysSuspended,
  templateHolder,
} from './references.ts';
import { stateOf } from './reports.ts';
import { hasUndelivered, situationOf } from './situation.ts';
import { recordOf, type Workload, workloadWatches } from './workload.ts';

/** Workloads as the read-only commands see them: opted in or not, and judged by the operator's own functions. */
export function workloadDependents(settings: Settings): DependentKind[] {
  const scope = { settings, watches: workloadWatches(settings.workloads, { everyTemplate: true }) };
  const alsoReads = [...scope.watches.values(), ...(settings.workloads.namespaceSelector ? [namespaceLabels] : [])];
  return [...scope.watches.values()].map((watch): DependentKind<Workload> => ({
    watch,
    alsoReads,
    references(workload, view) {
      const managed = asManaged(workload, view, scope);
      return managed
        ? referencesOf(managed, recordOf(workload), view, scope)
        : [...(templateHolder(workload, view, scope)?.template?.references ?? [])];
    },
    effect(workload, changed, view) {
      const managed = asManaged(workload, view, scope);
      return managed ? (whyNothing(managed) ?? actionFor(managed.policy.mode, changed, false)) : unmanaged(workload);
    },
    standing: (workload, view) => standingOf(workload, view, scope),
    async isBehind(now) {
      const record = recordOf(now.object);
      const situation = record?.key === now.sources.key.id ? await situationAt(now, record, scope) : undefined;
      return situation && hasUndelivered(situation);
    },
    foresee: (before, after) => foresee(before, after, scope),
  }));
}

function unmanaged({ leftAlone }: Workload): Effect {
  return { action: 'none', why: leftAlone ? 'its owner looks after it' : 'it has not opted in' };
}

function whyNothing(managed: Managed): Effect | undefined {
  const [problem] = managed.policy.problems;
  if (problem) return { action: 'none', why: problem };
  return staysSuspended(managed) ? { action: 'none', why: 'it is suspended' } : undefined;
}

function standingOf(workload: Workload, view: View, scope: Scope): Standing | undefined {
  const managed = asManaged(workload, view, scope);
  if (!managed) return undefined;
  const { mode, problems, warnings } = managed.policy;
  const record = recordOf(workload);
  const unrecorded: Standing =
    problems.length > 0
      ? { state: 'Blocked', reason: 'InvalidAnnotation', message: problems.join(' ') }
      : { state: 'Unknown', reason: 'NoRecord' };
  return {
    ...(record ? stateOf(record) : unrecorded),
    onChange: formatMode(mode),
    lastDelivery: record?.delivery,
    warnings: [...warnings, ...predecessorsOf(managed, view, scope).warnings],
  };
}

async function situationAt(
  { object, view, sources }: Moment<Workload>,
  record: DeliveryRecord | undefined,
  scope: Scope,
): Promise<Situation | undefined> {
  const managed = asManaged(object, view, scope);
  // No time that matters is read here: the pods that are assumed below are older than anything.
  return (
    managed &&
    situationOf(managed, record, { ...scope, view, sources }, { now: 0, clockSkew: 0 }).then((situation) => ({
      ...situation,
      rewrittenAt: undefined,
    }))
  );
}

async function foresee(
  before: Moment<Workload>,
  after: Moment<Workload>,
  scope: Scope,
): Promise<Effect & { causes: Cause[] }> {
  const managed = asManaged(after.object, after.view, scope);
  const earlier = await situationAt(before, undefined, scope);
  const later = earlier && (await situationAt(after, withOldPods(earlier).record, scope));
  if (!managed) return { ...unmanaged(after.object), causes: [] };
  if (!later) return { action: 'none', why: 'opting in restarts nothing', causes: [] };
  if (later.consumption.some(({ missing }) => missing))
    return { action: 'none', why: 'a source or key that it needs is missing', causes: [] };
  const { owed, record } = withOldPods(later);
  if (owed) return { ...(whyNothing(managed) ?? { action: owed.action, why: owed.why }), causes: owed.causes };
  if (later.template.digest === earlier.template.digest || managed.policy.mode.action === 'rerun')
    return { action: 'none', causes: [] };
  return {
    action: 'rollout',
    why: 'its pod template changes, so it rolls by itself',
    causes: record.delivery?.causes ?? [],
  };
}

function withOldPods(situation: Situation): Decision {
  const decision = decide(situation);
  return typeof decision === 'function'
    ? decision([{ createdAt: -Infinity, current: false, terminating: false }])
    : decision;
}
