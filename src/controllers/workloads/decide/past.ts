import { deliveryCondition } from '../../../delivery/workload-state/status.ts';
import { isRollback, type PastDelivery, type WorkloadState } from '../../../delivery/workload-state/state.ts';
import { isUnderWay } from './phases.ts';

/** With the limits on names, this keeps what is stored under about 2 kB. */
const MOST_PAST_DELIVERIES = 9;
const MOST_SOURCES_NAMED = 3;
const MOST_KEYS_NAMED = 3;

/** Every delivery that the record knows of, oldest first. A rollback is the outcome of the one that it takes back. */
export function deliveriesOf(state: WorkloadState): PastDelivery[] {
  const { delivery, past = [] } = state;
  if (!delivery || (isRollback(delivery) && !delivery.rollbackOf)) return past;
  const { startedAt, action, causes, by, copies, requests } = { ...delivery, ...delivery.rollbackOf };
  const outcome = delivery.phase === 'Succeeded' ? 'Delivered' : (deliveryCondition(state)?.reason ?? delivery.phase);
  return [...past, { startedAt, action, causes, by, copies, requests, outcome }];
}

/** What the record keeps of them when another delivery takes the last one's place. */
export function pastAfter(state: WorkloadState): PastDelivery[] | undefined {
  const all = deliveriesOf(state).map(({ causes, copies, ...delivery }) => ({
    ...delivery,
    copies: copies && Object.fromEntries(Object.entries(copies).slice(0, MOST_SOURCES_NAMED)),
    causes: causes
      .slice(0, MOST_SOURCES_NAMED)
      .map(({ source, keys }) => ({ source, keys: keys && keys.length <= MOST_KEYS_NAMED ? keys : undefined })),
  }));
  const last = all.at(-1);
  if (last && state.delivery && isUnderWay(state.delivery)) last.outcome = 'Superseded';
  return last && all.slice(-MOST_PAST_DELIVERIES);
}
