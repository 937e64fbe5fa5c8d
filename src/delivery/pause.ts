import * as z from 'zod';
import { type View, watchOf } from '../engine/view.ts';
import { MINUTE } from '../kube/clock.ts';
import { parseJson } from '../kube/json.ts';
import { type KubeObject, versionReached } from '../kube/objects.ts';
import { configMaps } from '../kube/resources.ts';
import type { Consumed } from '../sources/consumption.ts';
import { type SourceId, sourceName } from '../sources/reference.ts';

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

/** Ask just before a delivery. If it must wait, this says why, and the reconcile runs again on `knockon resume`. */
export function pauseHolding(view: View, namespace: string | undefined): string | undefined {
  const pauses = pausesIn(view);
  if (pauseKey(undefined) in pauses) return 'all deliveries are paused; run "knockon resume"';
  if (pauseKey(namespace) in pauses)
    return `deliveries in this namespace are paused; run "knockon resume -n ${namespace}"`;
  return undefined;
}

/** On the pause ConfigMap: for a workload's uid, the request that may pass. Whoever can write it could end the pause. */
export const ALLOWED = 'knockon.dev/allowed';
const MOST_ALLOWED = 100;

/** On the pause ConfigMap, where an earlier release stored them: the sources that were resumed, each with its resource version. */
const RESUMED = 'knockon.dev/resumed';

const entriesSchema = z.record(z.string(), z.string()).catch({});

function entriesIn(pauseConfigMap: KubeObject | undefined, annotation: string): Record<string, string> {
  return entriesSchema.parse(parseJson(pauseConfigMap?.metadata.annotations?.[annotation] ?? ''));
}

export function isAllowed(view: View, uid: string, request: string): boolean {
  return entriesIn(view.list(pauseWatch)[0], ALLOWED)[uid] === request;
}

/** The value of the annotation once this request is allowed. The oldest entries make room. */
export function withAllowed(pauseConfigMap: KubeObject, uid: string, request: string): string {
  const others = Object.entries(entriesIn(pauseConfigMap, ALLOWED)).filter(([other]) => other !== uid);
  return JSON.stringify(Object.fromEntries([...others, [uid, request]].slice(-MOST_ALLOWED)));
}

/** Whether someone has released the present content of a source. A time far ahead does not release what is yet to come. */
export function isResumed(view: View, { source, state }: Pick<Consumed, 'source' | 'state'>, now: number): boolean {
  const { resumedAt, writtenAt = 0, version } = state ?? {};
  if (resumedAt !== undefined && resumedAt >= writtenAt && resumedAt <= now + 5 * MINUTE) return true;
  const stored = entriesIn(view.list(pauseWatch)[0], RESUMED)[sourceName(source)];
  return stored !== undefined && version !== undefined && versionReached(stored, version);
}

export function resumeCommandFor(source: SourceId): string {
  return `knockon resume --source ${sourceName(source, source.namespace)} -n ${source.namespace}`;
}
