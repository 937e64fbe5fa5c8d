// What a person asks of one workload, in an annotation. It names the version that it is for, and expires, since
// `kubectl rollout undo` brings a Deployment's old annotations back.
import { MINUTE } from '../../kube/clock.ts';
import { formatTime } from '../../kube/objects.ts';
import { type Verb, VERBS, type WorkloadState } from './state.ts';

export const LONGEST_REQUEST = 60 * MINUTE;

/** The text of each annotation. */
export type Requests = Partial<Record<Verb, string | undefined>>;

export const REQUEST_ANNOTATIONS: Record<Verb, string> = {
  deliver: 'knockon.dev/deliver',
  rollback: 'knockon.dev/rollback',
};

/** `deliver` is for the change that waits or, if none does, for the last delivery. `rollback` is for that one. */
export function versionToRequest({ pending, delivery }: WorkloadState, verb: Verb): string | undefined {
  return (verb === 'deliver' ? pending?.version : undefined) ?? delivery?.id;
}

export function formatRequest(version: string, expiresAt: number): string {
  return `${version} ${formatTime(expiresAt)}`;
}

export function parseRequest(text: string): { version: string; expiresAt: number } | undefined {
  const [, version, time = ''] = /^\s*"?([^\s",]+)"?[\s,]+(\d{4}-\S+(?:Z|[+-]\d\d:?\d\d))\s*$/i.exec(text) ?? [];
  const expiresAt = Date.parse(time);
  return version && expiresAt ? { version, expiresAt } : undefined;
}

/** Undefined if there is none. No valid request is long, and the record keeps its text. */
export function requestsIn(annotations: Readonly<Record<string, string>>): Requests | undefined {
  const [deliver, rollback] = VERBS.map((verb) => annotations[REQUEST_ANNOTATIONS[verb]]?.slice(0, 100) || undefined);
  return (deliver ?? rollback) ? { deliver, rollback } : undefined;
}
