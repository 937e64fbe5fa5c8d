// The driver can mirror a class's files into a Secret. One rotation then arrives twice, and must be delivered once.
import type { WorkloadState } from '../../../delivery/workload-state/state.ts';
import { MINUTE } from '../../../kube/clock.ts';
import { countsKey } from '../../../sources/reference.ts';
import type { Observed } from '../observe/observed.ts';
import type { Changes } from './undelivered.ts';

/** The driver writes the Secret straight after the status. If it has not by now, it is not going to. */
const SECRET_FOLLOWS_WITHIN = MINUTE;
/** A rotation reaches every pod within about one poll, which is 2 minutes by default. */
const ROTATION_SPREADS_WITHIN = 5 * MINUTE;

/** What the delivery should wait for, and until when by our clock. Undefined if nothing. */
export function awaitSyncedSecret(
  changes: Changes,
  { delivery: last }: WorkloadState,
  since: number,
  observed: Observed,
): { what: string; until: number } | undefined {
  const waits = Object.entries(observed.classes ?? {}).flatMap(([name, { objects, syncs, podsDisagree }]) =>
    syncs.flatMap(({ secretName, data }) => {
      const secret = observed.consumption.find((each) => each.name === `secret/${secretName}`);
      const used = secret?.state ? data.filter(({ key }) => countsKey(secret.selection, key)) : [];
      if (!secret || used.length === 0) return [];
      const wasJustDelivered = last?.causes.some(({ source }) => source === secret.name) === true;
      if (changes.causes.some(({ source }) => source === secret.name)) {
        // The driver rebuilds the Secret from each pod in turn, so it can go back and forth while they disagree.
        const what = `the rotation of ${name} has not reached every pod, so ${secret.name} may change again`;
        return last && wasJustDelivered && podsDisagree
          ? { what, until: last.startedAt + ROTATION_SPREADS_WITHIN }
          : [];
      }
      const rotation = changes.causes.find(({ source }) => source === name);
      // Only some providers use the file's name as the id.
      const idsAreFiles = data.every(({ objectName }) => objects.some(({ id }) => id === objectName));
      const isMirrored = !idsAreFiles || used.some(({ objectName }) => rotation?.keys?.includes(objectName) ?? true);
      const what = `the CSI driver has not yet written it to ${secret.name}`;
      return rotation && isMirrored ? { what, until: since + SECRET_FOLLOWS_WITHIN } : [];
    }),
  );
  return waits.find(({ until }) => until > observed.now);
}
