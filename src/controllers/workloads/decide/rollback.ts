// Decides whether a failed delivery is rolled back to the last good copies, and what its pods then still need.
import { entryOf } from '../../../delivery/changes.ts';
import { progressOf } from '../../../delivery/pod-progress.ts';
import type { OwnedPod } from '../../../delivery/pods.ts';
import { SECOND } from '../../../kube/clock.ts';
import { nameSome } from '../../../kube/wording.ts';
import { isHot } from '../policy/mode.ts';
import { holdFor } from './holds.ts';
import type { Observed, Question } from '../observe/observed.ts';
import type { Delivery, DeliveryState, OpenDelivery } from '../../../delivery/workload-state/states.ts';
import { evictOrExplain } from './evict.ts';
import type { Progress } from './progress.ts';
import { planSteps } from './reload-plan.ts';

const POLL = 2 * SECOND;

/** Failed → RolledBack, or the same failure with the reason that it stays. Undefined if there is nothing to add. */
export function planRollback(state: DeliveryState, observed: Observed): OpenDelivery | undefined {
  const { policy, pins, pods = [], now, clockSkew } = observed;
  if (state.name !== 'Failed' || !state.hold || !policy.rollsBack || policy.problems.length > 0 || observed.refusal)
    return undefined;
  const { delivery, hold } = state;
  const [failure = ''] = hold.message.split(/ (?:Look at|Fix the source|It is not rolled back)/);
  const undone = sourcesToUndo(delivery, observed);
  const obstacle = whyNotRolledBack(delivery, undone, observed);
  if (obstacle)
    return {
      ...state,
      hold: { ...hold, message: `${failure} It is not rolled back, since ${obstacle}. Fix the source.` },
    };

  const kept = delivery.causes.map(({ source }) => source).filter((source) => !pins?.good[source]);
  const unpinned = pods.filter(
    ({ terminating, copies }) => !terminating && !undone.every((source) => copies?.[source]),
  );
  const message = [
    failure,
    `It was rolled back to the last good content of ${nameSome(undone)}.`,
    ...(kept.length > 0 ? [`The change to ${nameSome(kept)} was not pinned, and so is not undone.`] : []),
    ...(unpinned.length > 0 ? ['Pods that are not pinned still read the source itself.'] : []),
    'Fix or revert the source.',
  ].join(' ');
  return {
    name: 'RolledBack',
    delivery: { ...delivery, rolledBackAt: Math.round(now + clockSkew) },
    hold: holdFor({ reason: 'RolledBack', message }, undefined, now),
  };
}

/** Those of the delivery's sources whose last good content differs from what they have now. */
function sourcesToUndo({ causes }: Delivery, { pins, key, consumption }: Observed): string[] {
  return consumption
    .filter(({ name }) => causes.some(({ source }) => source === name))
    .filter(
      ({ name, state, selection }) =>
        (pins?.good[name] ?? '') !== '' && pins?.good[name] !== entryOf(key, state, selection).digest,
    )
    .map(({ name }) => name);
}

function whyNotRolledBack(
  { action, baseTemplate, fallback, causes }: Delivery,
  undone: readonly string[],
  observed: Observed,
): string | undefined {
  const { template, settings, policy } = observed;
  if (action === 'rollout' || action === 'none' || baseTemplate !== template.digest)
    return 'you changed the pod template too, and that template has not been seen to work';
  const changed = causes.map(({ source }) => source);
  const isOfPinnedKind = (source: string): boolean =>
    policy.pin.some((kind) => source.startsWith(`${kind.toLowerCase()}/`));
  if (!changed.some(isOfPinnedKind)) return `knockon.dev/pin does not cover ${nameSome(changed)}`;
  if (undone.length === 0 || fallback === undefined) return 'there is no good copy to go back to';
  return settings.dryRun ? 'this is a dry run' : observed.pausedBy();
}

/** The reconciler puts the good content back in the copies. Pods that had the bad content are then reloaded or evicted. */
export function judgeRollback(delivery: Delivery, observed: Observed): Progress | Question {
  const { pins, pods, kind, rollout, now, settings } = observed;
  const sources = delivery.causes.map(({ source }) => source).filter((source) => pins?.good[source]);
  if (sources.length === 0 || (delivery.action === 'restart' && !kind.stopsAtUnreadyPod))
    return { outcome: 'unchanged' };
  const isRestored = sources.every((source) => (pins?.present[source] ?? pins?.good[source]) === pins?.good[source]);
  const hasSeenIt = rollout.observedGeneration >= (observed.generation ?? 0);
  if (!isRestored || (delivery.action === 'restart' && !hasSeenIt))
    return { outcome: 'unchanged', requeueAfterMs: POLL };
  if (!pods) return { ask: 'pods' };

  const living = pods.filter(({ terminating }) => !terminating);
  if (isHot(delivery.action)) {
    const back = { ...delivery, id: `${delivery.id}-back` };
    const mayHaveBadFiles = ({ copies, createdAt }: OwnedPod): boolean =>
      sources.some((source) => createdAt <= (copies?.[source]?.updatedAt ?? -1));
    const targets = living.filter(mayHaveBadFiles).map((pod) => ({ pod, progress: progressOf(pod, back.id) }));
    const { steps, isDone, requeueAfterMs } = planSteps(targets, back, now, settings.kubeletRefreshPeriod);
    const isSameMode = observed.policy.mode.action === delivery.action;
    if (isDone || !isSameMode) return { outcome: 'unchanged' };
    return {
      outcome: 'unchanged',
      effects: steps.length > 0 ? [{ type: 'reload', delivery: back, steps }] : [],
      requeueAfterMs,
    };
  }

  const isBad = ({ copies, current, ready, createdAt }: OwnedPod): boolean => {
    if (delivery.action === 'restart') return !current;
    // A pod that missed the webhook is replaced just once, since its replacement may miss it too.
    const isFailingUnpinned = !ready && createdAt < (delivery.rolledBackAt ?? 0) - SECOND;
    return sources.some((source) =>
      copies?.[source] ? copies[source].digest !== pins?.good[source] : isFailingUnpinned,
    );
  };
  const bad = living.filter(isBad);
  // A StatefulSet replaces its ready pods by itself.
  const mayEvictReady =
    delivery.action === 'evict' &&
    pods.length >= rollout.replicas &&
    pods.every(({ ready, terminating }) => ready && !terminating);
  const next = bad.find(({ ready }) => !ready) ?? (mayEvictReady ? bad[0] : undefined);
  if (next) return evictOrExplain(next, false, observed);
  return { outcome: 'unchanged', requeueAfterMs: bad.length > 0 ? POLL : Infinity };
}
