import * as z from 'zod';
import { isJsonObject, type JsonObject } from '../kube/json.ts';
import type { Manifest } from '../kube/objects.ts';
import { type CustomKind, GROUP, type PrinterColumn, VERSION } from './custom-kind.ts';

const readyColumns: PrinterColumn[] = [
  { name: 'Ready', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  { name: 'Reason', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
];
const ageColumn: PrinterColumn = { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' };

export function crdOf({ definition }: CustomKind): Manifest {
  const { kind, plural, shortNames, scope, description, columns = [], rules } = definition;
  // Spelled out in full, since the server checks a default against the CEL rules before it fills in nested ones.
  const defaultSpec = definition.spec.safeParse({}).data;
  const openAPIV3Schema = {
    type: 'object',
    description,
    required: defaultSpec ? undefined : ['spec'],
    'x-kubernetes-validations': rules,
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object' },
      spec: { description: 'What is wanted.', ...schemaOf(definition.spec), default: defaultSpec },
      // Without this default, a new object with no status would look finished to Flux and Argo CD.
      status: {
        description: 'What knockon last found.',
        ...schemaOf(z.object(definition.status)),
        default: { observedGeneration: -1 },
      },
    },
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope,
      names: {
        kind,
        plural,
        singular: kind.toLowerCase(),
        listKind: `${kind}List`,
        shortNames,
        categories: ['knockon'],
      },
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: [...readyColumns, ...columns, ageColumn],
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}

function schemaOf(schema: z.ZodType): JsonObject {
  return structural(z.toJSONSchema(schema, { target: 'openapi-3.0', io: 'input' }));
}

/** Rewrites what zod emits into the subset of OpenAPI that Kubernetes calls structural. */
function structural(schema: JsonObject): JsonObject {
  const { properties, items, additionalProperties, propertyNames, anyOf, minimum, maximum, ...rest } = schema;
  if (anyOf && !rest['x-kubernetes-int-or-string'])
    throw new Error('a CRD cannot hold a union; use one object with a CEL rule');
  const fields = isJsonObject(properties) ? Object.entries(properties) : [];
  return {
    ...rest,
    minimum: minimum === Number.MIN_SAFE_INTEGER ? undefined : minimum,
    maximum: maximum === Number.MAX_SAFE_INTEGER ? undefined : maximum,
    properties:
      fields.length > 0
        ? Object.fromEntries(fields.map(([name, field]) => [name, structural(field as JsonObject)]))
        : undefined,
    items: isJsonObject(items) ? structural(items) : undefined,
    additionalProperties:
      isJsonObject(additionalProperties) && Object.keys(additionalProperties).length > 0
        ? structural(additionalProperties)
        : undefined,
  };
}
