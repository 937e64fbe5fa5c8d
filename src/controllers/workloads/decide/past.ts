import type { PastDelivery } from '../../../delivery/record.ts';
import { type AdoptedState, deliveryStateOf, isUnderWay } from '../../../delivery/workload-state/states.ts';

/** With the limits on names, this keeps what is stored under about 2 kB. */
const MOST_PAST_DELIVERIES = 9;
const MOST_SOURCES_NAMED = 3;
const MOST_KEYS_NAMED = 3;

/** Every delivery that the record knows of, oldest first. The last one has the outcome that it has so far. */
export function deliveriesOf(state: AdoptedState): PastDelivery[] {
  const last = deliveryStateOf(state);
  const delivery = last.name === 'Current' ? last.last : last.delivery;
  const { past = [] } = state.baseline;
  if (!delivery) return past;
  const { startedAt, action, causes, by } = delivery;
  const outcome = last.name === 'Current' ? 'Delivered' : (last.hold?.reason ?? 'UnderWay');
  return [...past, { startedAt, action, causes, by, outcome }];
}

/** What the record keeps of them when another delivery takes the last one's place. */
export function pastAfter(state: AdoptedState): PastDelivery[] | undefined {
  const all = deliveriesOf(state);
  const last = all.pop();
  if (!last) return undefined;
  const causes = last.causes
    .slice(0, MOST_SOURCES_NAMED)
    .map(({ source, keys }) => ({ source, keys: keys && keys.length <= MOST_KEYS_NAMED ? keys : undefined }));
  const outcome = isUnderWay(deliveryStateOf(state)) ? 'Superseded' : last.outcome;
  return [...all, { ...last, causes, outcome }].slice(-MOST_PAST_DELIVERIES);
}
