import type { Health } from '../../bundles/health.ts';
import { newCondition, readiness, statusFieldsOf, type StatusUpdate } from '../../engine/conditions.ts';
import { Stalled, Waiting } from '../../engine/not-ready.ts';
import type { ConditionUpdate } from '../../engine/types.ts';
import { OwnStatus } from '../own-status.ts';
import { strategicFrom } from './components.ts';
import { availableVersionsOf, withAvailable } from './downgrade.ts';
import { CONDITION_OF } from './failure.ts';
import type { ProviderFacts, ProviderKind, ProviderObject } from './schema.ts';

export type ProviderStatus = StatusUpdate<ProviderFacts>;

const ORDINARY_WAITS = ['WaitingForCoreProviderReady', 'StoppingOldVersion', 'Paused'];

/** A failure that is retried blocks a provider no less than one that waits for an edit. */
export function providerStatus({ resource }: ProviderKind): OwnStatus<ProviderObject> {
  const states = Object.keys(CONDITION_OF).map(
    (reason) => [reason, ORDINARY_WAITS.includes(reason) ? 'Waiting' : 'Blocked'] as const,
  );
  return new OwnStatus(resource, Object.fromEntries(states));
}

const PREFLIGHT_PASSED = newCondition('PreflightCheckPassed', true, 'PreflightCheckPassed', 'all checks have passed');
const PHASE_CONDITIONS = ['PreflightCheckPassed', 'ProviderInstalled', 'ProviderUpgraded'];

/** Written before anything is touched. With no fingerprint, whatever spec comes next is run in full. */
export function installingStatus(object: ProviderObject, facts: ProviderFacts, version: string): ProviderStatus {
  return {
    ...factsOf(object),
    ...facts,
    fingerprint: undefined,
    observedGeneration: object.status?.observedGeneration ?? -1,
    conditions: [
      ...phaseConditions(object, [PREFLIGHT_PASSED]),
      ...readiness('reconciling', 'Installing', `installing ${version}`),
    ],
  };
}

export function failedStatus(object: ProviderObject, facts: ProviderFacts, failure: Stalled | Waiting): ProviderStatus {
  const { state, reason, message } = failure;
  const found = [newCondition(CONDITION_OF[reason] ?? 'ProviderInstalled', false, reason, message), PREFLIGHT_PASSED];
  return {
    ...factsOf(object),
    ...facts,
    fingerprint: undefined,
    // It advances only when nothing but an edit can help.
    observedGeneration: state === 'stalled' ? object.metadata.generation : (object.status?.observedGeneration ?? -1),
    conditions: [...phaseConditions(object, found), ...readiness(state, reason, message)],
  };
}

export function installedStatus(object: ProviderObject, facts: ProviderFacts, health: Health): ProviderStatus {
  const before = factsOf(object);
  const after = { ...before, ...facts };
  if (health.state === 'healthy' && after.installedVersion)
    after.availableVersions = withAvailable(after.availableVersions, after.installedVersion);
  const installed = `${after.installedVersion} is installed`;
  const found = [PREFLIGHT_PASSED, newCondition('ProviderInstalled', true, 'ProviderInstalled', installed)];
  if (before.installedVersion && before.installedVersion !== after.installedVersion) {
    const message = `went from ${before.installedVersion} to ${after.installedVersion}`;
    found.push(newCondition('ProviderUpgraded', true, 'ProviderUpgraded', message));
  }
  const ready = {
    healthy: readiness('ready', 'Available', `${installed} and available`),
    progressing: readiness('reconciling', 'WaitingForComponents', health.message),
    failed: readiness('stalled', 'ComponentsUnhealthy', health.message),
  }[health.state];
  return { ...after, conditions: [...phaseConditions(object, found), ...ready] };
}

function factsOf(object: ProviderObject): ProviderFacts {
  return {
    ...statusFieldsOf(object),
    availableVersions: availableVersionsOf(object),
    strategicFrom: strategicFrom(object),
  };
}

/** For each phase, the first of what was just found, or else what held before. Only the latest failure is shown. */
function phaseConditions({ status }: ProviderObject, found: readonly ConditionUpdate[]): ConditionUpdate[] {
  const known = [...found, ...(status?.conditions ?? []).filter((condition) => condition.status === 'True')];
  return PHASE_CONDITIONS.flatMap((type) => known.find((each) => each.type === type) ?? []);
}
