import { nextFingerprint } from '../../../delivery/changes.ts';
import type { Action } from '../../../delivery/record.ts';
import { nodesCaching } from './kubelet-cache.ts';
import { restartRaisesGeneration } from '../kinds/kind.ts';
import { formatMode, isHot } from '../policy/mode.ts';
import type { Observed } from '../observe/observed.ts';
import type { Covered } from './undelivered.ts';
import { mergeCauses } from './source-changes.ts';
import {
  type AdoptedState,
  type Baseline,
  type Delivery,
  deliveryStateOf,
  failedSources,
  pendingOf,
} from '../../../delivery/workload-state/states.ts';

/** The delivery that follows `state`, and brings the workload to `sources`. Its id holds no time, so a retry repeats it. */
export function newDelivery(
  state: AdoptedState,
  action: Action,
  covered: Covered,
  sources: Baseline['sources'],
  observed: Observed,
): Delivery {
  const { key, now, template, generation = 0 } = observed;
  const earlier = deliveryStateOf(state);
  const open = earlier.name === 'Current' ? undefined : earlier.delivery;
  const previous = earlier.name === 'Current' ? earlier.last : earlier.delivery;
  const id = nextFingerprint(key, `${state.baseline.fingerprint ?? ''}/${previous?.id ?? ''}`, sources);
  const isTemplateRolledOut =
    (observed.rollout.phase === 'done' && observed.rollout.observedGeneration >= generation) ||
    open?.baseTemplate === template.digest;
  const cachedOn = { ...open?.cachedOn, ...nodesCaching(covered.immutable, observed) };
  const writers = [...new Set(covered.consumed.flatMap((consumed) => consumed.state?.writtenBy ?? []))].slice(0, 3);
  const isOwnTemplateOpen = open?.id === template.fingerprint;
  // Content that has failed is not cleared by a change to another source, only by pods that work with it.
  const suspects = failedSources(earlier).filter((source) => !covered.consumed.some(({ name }) => name === source));
  return {
    action,
    causes: mergeCauses(covered.causes, open?.causes.filter(({ source }) => suspects.includes(source)) ?? []),
    suspects: suspects.length > 0 ? suspects : undefined,
    by: writers.length > 0 ? writers : undefined,
    fallback: observed.pins && ((isOwnTemplateOpen ? open?.fallback : undefined) ?? template.fingerprint ?? ''),
    mode: isHot(action) ? formatMode(observed.policy.mode) : undefined,
    id,
    seenAt: pendingOf(state)?.seenAt ?? now,
    changedAt: covered.changedAt,
    startedAt: now,
    // A borrowed template has the fingerprint already if we died between the two writes.
    generation:
      action === 'restart'
        ? generation + Number(template.fingerprint !== id && restartRaisesGeneration(observed.kind))
        : undefined,
    baseTemplate: isTemplateRolledOut ? template.digest : undefined,
    history: action === 'rerun' ? {} : covered.history,
    cachedOn: Object.keys(cachedOn).length > 0 ? cachedOn : undefined,
  };
}
