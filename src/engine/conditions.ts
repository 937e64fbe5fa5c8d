import * as z from 'zod';
import type { Client } from '../kube/client.ts';
import { unlessStatus } from '../kube/errors.ts';
import { sameJson } from '../kube/json.ts';
import { formatTime, type KubeObject } from '../kube/objects.ts';
import type { Resource } from '../kube/resources.ts';
import { shorten } from '../kube/wording.ts';
import type { CommonStatus, Condition, ConditionUpdate } from './types.ts';

const conditionSchema = z.object({
  type: z.string().max(316).describe('What the condition is about.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether it holds.'),
  reason: z.string().max(1024).describe('Why, in one word.'),
  message: z.string().max(32_768).describe('Why, for people.'),
  observedGeneration: z.int().optional().describe('The generation that it was judged at.'),
  lastTransitionTime: z.string().meta({ format: 'date-time', description: 'When the status last changed.' }),
});

/** The status fields that every kind has. */
export const commonStatusShape = {
  observedGeneration: z.int().default(-1).describe('The last generation that was acted on in full.'),
  conditions: z
    .array(conditionSchema)
    .optional()
    .meta({
      description: 'The state of the object.',
      'x-kubernetes-list-type': 'map',
      'x-kubernetes-list-map-keys': ['type'],
    }),
};

export function newCondition(type: string, holds: boolean, reason: string, message: string): ConditionUpdate {
  return { type, status: holds ? 'True' : 'False', reason, message };
}

/** What a reconcile has found of an object as a whole. */
export interface Readiness {
  /** `reconciling` is work under way, and `stalled` a failure that waits for a person. */
  state: 'ready' | 'reconciling' | 'stalled';
  reason: string;
  message: string;
}

/** `Ready`, and beside it the condition by which deploy tools tell the other two states apart. */
export function readiness(state: Readiness['state'], reason: string, message: string): ConditionUpdate[] {
  const ready = newCondition('Ready', state === 'ready', reason, message);
  return state === 'ready'
    ? [ready]
    : [ready, newCondition(state === 'stalled' ? 'Stalled' : 'Reconciling', true, reason, message)];
}

export function findCondition(object: { status?: CommonStatus | undefined }, type: string): Condition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === type);
}

/** Whether the condition is True, and was judged on the present spec. */
export function conditionHolds(object: KubeObject & { status?: CommonStatus | undefined }, type: string): boolean {
  const condition = findCondition(object, type);
  return condition?.status === 'True' && condition.observedGeneration === object.metadata.generation;
}

/** The status without the fields that every kind has. */
export function statusFieldsOf<Status extends CommonStatus>({
  status,
}: {
  status?: Status | undefined;
}): Omit<Partial<Status>, keyof CommonStatus> {
  const { conditions, observedGeneration, ...fields }: Partial<Status> = status ?? {};
  return fields;
}

export type StatusUpdate<Status> = Omit<Status, keyof CommonStatus> & {
  conditions: ConditionUpdate[];
  /** Conditions that were not judged again. They stay as they are, with the generation that they were judged at. */
  keptConditions?: Condition[] | undefined;
  /** Default: the object's generation. */
  observedGeneration?: number;
};

/**
 * Replaces the whole status, unless it is equal already, and returns the object as it now is. The write is guarded
 * by the version that was read, so a reconcile that writes twice must pass on what the first write returned.
 */
export async function writeStatus<T extends KubeObject & { status?: CommonStatus | undefined }>(
  client: Client,
  resource: Resource<T>,
  object: T,
  update: StatusUpdate<NonNullable<T['status']>>,
  now: number,
): Promise<T> {
  const { generation, resourceVersion } = object.metadata;
  const conditions = update.conditions.map((found): Condition => {
    const before = findCondition(object, found.type);
    const lastTransitionTime = before?.status === found.status ? before.lastTransitionTime : formatTime(now);
    return { ...found, message: shorten(found.message, 8192), observedGeneration: generation, lastTransitionTime };
  });
  const { keptConditions = [], observedGeneration = generation, ...fields } = update;
  const status = { ...fields, observedGeneration, conditions: [...conditions, ...keptConditions] };
  if (sameJson(status, object.status)) return object;
  const patch = [
    { op: 'replace', path: '/metadata/resourceVersion', value: resourceVersion },
    { op: 'add', path: '/status', value: status },
  ];
  return (await unlessStatus(client.patch(resource, object.metadata, patch, { subresource: 'status' }), 404)) ?? object;
}
