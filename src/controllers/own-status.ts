import type { DependentState } from '../delivery/metrics.ts';
import { RECEIVER_ANNOTATION } from '../delivery/notifications/receivers.ts';
import { findCondition, type StatusUpdate, writeStatus } from '../engine/conditions.ts';
import type { CommonStatus } from '../engine/types.ts';
import type { Client } from '../kube/client.ts';
import { keyOf, type KubeObject } from '../kube/objects.ts';
import type { Resource } from '../kube/resources.ts';
import type { DependentStatus, Runtime } from './controller.ts';

type WithStatus = KubeObject & { status?: CommonStatus | undefined };

/** The status of one of our kinds. Metrics, Warnings and the commands all follow from its conditions, and so agree. */
export class OwnStatus<T extends WithStatus> {
  readonly #resource: Resource<T>;
  readonly #states: Readonly<Record<string, DependentState>>;
  readonly #untold: readonly string[] | 'all';

  /**
   * Ready is Current, Stalled is Blocked, Paused is Waiting and all else Delivering, but for the reasons in `states`.
   * The reasons in `untold` send no notification, since the controller sends its own.
   */
  constructor(
    resource: Resource<T>,
    states: Readonly<Record<string, DependentState>> = {},
    untold: readonly string[] | 'all' = [],
  ) {
    this.#untold = untold;
    this.#resource = resource;
    this.#states = { Paused: 'Waiting', ...states };
  }

  dependentStatus(object: T): DependentStatus {
    const ready = findCondition(object, 'Ready');
    if (!ready || ready.observedGeneration !== object.metadata.generation) return { state: 'Unknown' };
    const { status, reason, message } = ready;
    const usual = status === 'True' ? 'Current' : findCondition(object, 'Stalled') ? 'Blocked' : 'Delivering';
    const state = this.#states[reason] ?? usual;
    const changes = object.status?.conditions?.map(({ lastTransitionTime }) => Date.parse(lastTransitionTime)) ?? [];
    const since = Math.max(...changes);
    return state === 'Current' ? { state, since } : { state, reason, message, since };
  }

  /**
   * Writes the status unless it is equal already, and returns the object as it now is. A Warning tells only what is
   * new in it, so a restart of knockon repeats none.
   */
  async publish(
    { clock, deliveries, events, notifier }: Runtime,
    client: Client,
    object: T,
    update: StatusUpdate<NonNullable<T['status']>>,
  ): Promise<T> {
    const resource = this.#resource;
    const { metadata } = object;
    const stored = await writeStatus(client, resource, object, update, clock.now());
    const { state, reason = '', message = '' } = this.dependentStatus(stored);
    if (state !== 'Unknown') deliveries.setState(resource.kind, keyOf(metadata), state, reason);
    const isFault = (state === 'Stale' || state === 'Blocked') && findCondition(stored, 'Ready')?.status === 'False';
    if (isFault && findCondition(object, 'Ready')?.message !== message)
      events.warning({ resource, metadata }, reason, message);
    const isTold = this.#untold !== 'all' && !this.#untold.includes(reason);
    if (isFault && isTold && findCondition(object, 'Ready')?.reason !== reason) {
      const outcome = state === 'Stale' ? 'failed' : 'blocked';
      const receiver = metadata.annotations?.[RECEIVER_ANNOTATION];
      notifier.tell({ outcome, subject: { resource, metadata }, reason, message, causes: [], receiver });
    }
    return stored;
  }
}
