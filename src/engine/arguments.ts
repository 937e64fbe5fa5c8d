// Checks what programs pass to the public API. The compiler misses a misspelt key in many places, and JavaScript in all.
import * as z from 'zod';
import { HOUR } from '../kube/clock.ts';
import { ExplainedError } from '../kube/errors.ts';
import { isDnsLabel, isObjectName } from '../kube/objects.ts';
import { describeIssues } from './custom-kind.ts';
import { isNotReady } from './not-ready.ts';

/** `what` names the value in the error. */
export function check(what: string, schema: z.ZodType, value: unknown): void {
  const { error } = schema.safeParse(value);
  if (error) throw new ExplainedError(describeIssues(what, error));
}

/** An object whose keys may each be left out. An unknown key is refused, with the list of known ones. */
function options<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodObject<{ -readonly [Key in keyof Shape]: z.ZodOptional<Shape[Key]> }, z.core.$strict> {
  const known = Object.keys(shape).join(', ');
  return z
    .strictObject(shape, {
      error: (issue) =>
        issue.code === 'unrecognized_keys' ? `unknown key "${issue.keys[0]}"; the keys are ${known}` : undefined,
    })
    .partial();
}

const callback = z.custom((value) => typeof value === 'function', 'must be a function');
const dnsLabel = z.string().refine(isDnsLabel, 'use up to 63 lower-case letters, digits and dashes');
const lowerCaseName = z.string().regex(/^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/, 'use lower-case letters and digits');
const delay = z.custom((value) => typeof value === 'number' && !Number.isNaN(value), 'must be a number, and not NaN');
const resource = z.object({ apiVersion: z.string(), kind: z.string(), plural: z.string() });
/** In a rule, an empty list of names would mean every name. */
const words = z.array(z.string()).min(1, 'must not be empty');
const camelCase = z.string().regex(/^[A-Z][A-Za-z0-9]{0,127}$/, 'must be one word in CamelCase, such as NotFound');

const selector = options({
  matchLabels: z.record(z.string(), z.string()),
  matchExpressions: z.array(
    options({
      key: z.string(),
      operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
      values: z.array(z.string()),
    }).required({ key: true, operator: true }),
  ),
});

export const kindDefinitionSchema = options({
  group: z.string().refine((group) => isObjectName(group) && group.includes('.'), 'use a domain, such as example.com'),
  version: lowerCaseName,
  kind: camelCase,
  plural: lowerCaseName,
  scope: z.enum(['Namespaced', 'Cluster']),
  description: z.string(),
  shortNames: z.array(lowerCaseName),
  categories: z.array(lowerCaseName),
  spec: z.instanceof(z.ZodType, { error: 'must be a zod schema' }),
  status: z
    .instanceof(z.ZodObject, { error: 'must be a z.object()' })
    .refine(
      ({ shape }) => !('conditions' in shape || 'observedGeneration' in shape),
      'the engine adds "conditions" and "observedGeneration"; leave them out',
    ),
  columns: z.array(z.object({})),
  scale: options({
    specReplicasPath: z.string(),
    statusReplicasPath: z.string(),
    labelSelectorPath: z.string(),
  }).required({ specReplicasPath: true, statusReplicasPath: true }),
  rules: z.array(z.object({})),
}).required({ group: true, version: true, kind: true, plural: true, scope: true, spec: true });

export const operatorOptionsSchema = options({
  name: dnsLabel,
  namespace: dnsLabel,
  namespaces: z.array(dnsLabel).min(1, 'is empty; leave it out to watch all namespaces'),
  log: z.object({ debug: callback, info: callback, warn: callback, error: callback }),
}).required({ name: true });

export const controllerSchema = options({
  for: resource,
  reads: z.array(
    z.preprocess(
      (read) => (resource.safeParse(read).success ? { resource: read } : read),
      options({ resource, selector }).required({ resource: true }),
    ),
  ),
  sources: z.array(resource),
  owns: z.array(resource),
  patches: z.array(resource),
  deletes: z.array(resource),
  optional: z.array(resource),
  rules: z.array(
    options({
      apiGroups: words,
      resources: words,
      verbs: words,
      resourceNames: words,
      clusterWide: z.boolean(),
    }).required({ apiGroups: true, resources: true, verbs: true }),
  ),
  timeoutMs: z
    .int()
    .min(1)
    .max(24 * HOUR, 'must be at most a day'),
  workers: z.int().min(1, 'must be at least 1'),
  reconcile: callback,
  finalize: callback,
}).required({ for: true, reconcile: true });

export const runOptionsSchema = options({
  kubeconfig: z.string(),
  context: z.string(),
  listen: options({ host: z.string(), port: z.int().min(0).max(65_535) }).required({ port: true }),
});

/** Other keys pass, since an object's whole metadata serves as its name. */
export const objectNameSchema = z.object({
  name: z.string().regex(/^[^/]+$/, 'must not be empty, or have a "/" in it'),
  namespace: z
    .string()
    .regex(/^[^/]*$/, 'must not have a "/" in it')
    .optional(),
});

export const listFilterSchema = options({ namespace: z.string(), selector, where: callback });
export const applyOptionsSchema = options({ keepForeignFields: z.boolean(), dryRun: z.boolean() });
export const mergePatchSchema = z.object({});
export const eventSchema = z.object({ type: z.enum(['Normal', 'Warning']), reason: camelCase, message: z.string() });
export const notReadySchema = z.object({
  reason: camelCase,
  requeueAfterMs: z.union([z.literal('backoff'), delay], 'must be a number or "backoff"').optional(),
});

const conditionSchema = z.object({
  type: z.string().refine((type) => !['Stalled', 'Reconciling'].includes(type), 'the engine sets it; use "notReady"'),
  status: z.enum(['True', 'False', 'Unknown']),
  reason: camelCase,
  message: z.string(),
});

export const resultSchema = options({
  status: z.object({}),
  notReady: z.custom<z.input<typeof notReadySchema>>(isNotReady, 'must be a Stalled or a Waiting').pipe(notReadySchema),
  conditions: z.array(conditionSchema),
  requeueAfterMs: delay,
}).refine(
  ({ notReady, conditions }) =>
    !notReady || !conditions?.some(({ type, status }) => type === 'Ready' && status === 'True'),
  'a condition Ready=True contradicts "notReady"; leave one of them out',
);
