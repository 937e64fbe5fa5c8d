import type { Client } from '../kube/client.ts';
import { type Clock, SECOND } from '../kube/clock.ts';
import type { KubeObject } from '../kube/objects.ts';
import { annotatePod } from './pods.ts';

/** On a pod: `ID@TIME` after the first nudge of a delivery, and `ID` after the second. */
export const NUDGED = 'knockon.dev/nudged';

const BETWEEN_NUDGES = 2 * SECOND;

/** What to write on a pod now, if anything, and how long until the step after. No `againIn`: it has had both. */
export function nextNudge(written: string | undefined, id: string, now: number): { write?: string; againIn?: number } {
  if (written === id) return {};
  if (!written?.startsWith(`${id}@`)) return { write: `${id}@${now}`, againIn: BETWEEN_NUDGES };
  const left = Number(written.slice(id.length + 1)) + BETWEEN_NUDGES - now;
  // A time in the future is from a leader with another clock, and is not waited for.
  return left > 0 && left <= BETWEEN_NUDGES ? { againIn: left } : { write: id };
}

/**
 * Makes kubelets refresh these pods' mounted files now, not in a minute, by changing an annotation on each. It does
 * so twice, since the first nudge can outrun the kubelet's own cache of the source. Progress is kept on the pods:
 * call it with the same `id` after the time that it gives, until it gives undefined.
 */
export async function nudgePods(
  client: Client,
  clock: Clock,
  targets: readonly KubeObject[],
  id: string,
): Promise<number | undefined> {
  let soonest: number | undefined;
  for (const { metadata } of targets) {
    const { write, againIn } = nextNudge(metadata.annotations?.[NUDGED], id, clock.now());
    if (againIn !== undefined) soonest = Math.min(soonest ?? againIn, againIn);
    if (write !== undefined) await annotatePod(client, metadata, { [NUDGED]: write });
  }
  return soonest;
}
