import type * as core from 'kubernetes-types/core/v1.js';
import * as z from 'zod';
import { embedded } from '../engine/custom-kind.ts';

export const objectNameSchema = z
  .string()
  .max(253)
  .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/, 'must be the name of an object');

export const labelSelectorSchema = z.object({
  matchLabels: z.record(z.string(), z.string()).optional().describe('Labels that must have these values.'),
  matchExpressions: z
    .array(
      z
        .object({
          key: z.string().describe('The name of a label.'),
          operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']).describe('What must hold of it.'),
          values: z.array(z.string()).optional().describe('For In and NotIn.'),
        })
        .refine(({ operator, values = [] }) => operator.endsWith('In') === values.length > 0, {
          message: 'In and NotIn need values, and Exists and DoesNotExist take none',
        }),
    )
    .optional()
    .describe('Requirements that must all hold.'),
});

/** The fields that say where the pods of one of our kinds run. */
export const placementShape = {
  nodeSelector: z.record(z.string(), z.string()).optional().describe('As in a pod.'),
  affinity: embedded<core.Affinity>('As in a pod.').optional(),
  tolerations: z.array(embedded<core.Toleration>('A toleration.')).optional().describe('As in a pod.'),
  topologySpreadConstraints: z
    .array(embedded<core.TopologySpreadConstraint>('A constraint.'))
    .optional()
    .describe('As in a pod.'),
  priorityClassName: z.string().optional().describe('As in a pod.'),
};
