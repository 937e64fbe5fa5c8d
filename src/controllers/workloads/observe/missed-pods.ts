// Finds the pods that the webhook never saw. It fails open, so nothing else tells that the API server cannot reach it.
import { keyOf, type ObjectName } from '../../../kube/objects.ts';
import { copiesOfPod } from './copies.ts';
import type { Observed } from './observed.ts';

export const WEBHOOK_MISSED =
  "A new pod was not pinned, since the API server got no answer from knockon's webhook. If this lasts, a restart will not help: let the control plane reach the webhook's port in your firewall and network policies, or choose an open one with the chart value webhook.port.";

export class MissedPods {
  /** By the server's clock: since when this process has seen each workload pinned. Older pods prove nothing. */
  readonly #pinnedSince = new Map<string, number>();

  /** Call for every reconcile. It can tell only when the pods have been listed, as they are for each rollout. */
  hasAny(workload: ObjectName, { pins, pods = [], serverNow }: Observed): boolean {
    const key = keyOf(workload);
    const sources = Object.entries(pins?.sources ?? {});
    if (sources.length === 0) {
      this.forget(key);
      return false;
    }
    const since = this.#pinnedSince.get(key) ?? serverNow;
    this.#pinnedSince.set(key, since);
    // A copy that could not be written has a Warning of its own.
    const withCopy = sources.filter(([, { bound }]) => bound).map(([name]) => name);
    return pods.some(
      ({ current, createdAt, reads, metadata }) =>
        current && createdAt > since && copiesOfPod(metadata).size === 0 && withCopy.some((name) => reads[name]),
    );
  }

  forget(key: string): void {
    this.#pinnedSince.delete(key);
  }
}
