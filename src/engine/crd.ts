import * as z from 'zod';
import type { Manifest } from '../kube/objects.ts';
import { commonStatusShape } from './conditions.ts';
import { structuralSchemaOf } from './structural-schema.ts';
import type { Kind } from './types.ts';

const readyColumns = [
  { name: 'Ready', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  { name: 'Reason', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
];
const ageColumn = { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' };

export function crdOf({ definition }: Kind): Manifest {
  const {
    group,
    version,
    categories,
    status = z.object({}),
    kind,
    plural,
    shortNames,
    scope,
    description,
    columns = [],
    scale,
    rules,
  } = definition;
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
      spec: {
        description: 'What is wanted.',
        ...structuralSchemaOf(definition.spec, `${kind}.spec`),
        default: defaultSpec,
      },
      // Without this default, a new object with no status would look finished to Flux and Argo CD.
      status: {
        description: status.description ?? 'What the operator last found.',
        ...structuralSchemaOf(z.object({ ...status.shape, ...commonStatusShape }), `${kind}.status`),
        // An object has a status before its first reconcile, and keeps one through a failure.
        required: undefined,
        default: { observedGeneration: -1 },
      },
    },
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: {
        kind,
        plural,
        singular: kind.toLowerCase(),
        listKind: `${kind}List`,
        shortNames,
        categories,
      },
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: { status: {}, ...(scale && { scale }) },
          additionalPrinterColumns: [...readyColumns, ...columns, ageColumn],
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}
