import { type View, watchOf } from '../engine/view.ts';
import { configMaps } from '../kube/resources.ts';

/** The emergency stop. It lies in knockon's namespace, and no chart owns it, so GitOps does not undo it. */
export const PAUSE_CONFIG_MAP = 'knockon-pause';

export const pauseWatch = watchOf(configMaps, { name: PAUSE_CONFIG_MAP });

/** The key that pauses one namespace, or everything. Its value is when the pause began. */
export function pauseKey(namespace: string | undefined): string {
  return namespace === undefined ? 'all' : `namespace.${namespace}`;
}

export function pausesIn(view: View): Record<string, string> {
  return view.list(pauseWatch)[0]?.data ?? {};
}

/** Ask just before a delivery. If it must wait, this says why, and the pass runs again on `knockon resume`. */
export function pauseHolding(view: View, namespace: string | undefined): string | undefined {
  const pauses = pausesIn(view);
  if (pauseKey(undefined) in pauses) return 'all deliveries are paused; run "knockon resume"';
  if (pauseKey(namespace) in pauses)
    return `deliveries in this namespace are paused; run "knockon resume -n ${namespace}"`;
  return undefined;
}
