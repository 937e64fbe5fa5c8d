import * as z from 'zod';
import type { KubeObject } from '../kube/objects.ts';
import { defineResource, type Resource } from '../kube/resources.ts';
import { type CommonStatus, commonStatusShape } from './conditions.ts';
import { type Watch, watchOf } from './view.ts';

export const GROUP = 'knockon.dev';
export const VERSION = 'v1alpha1';

export interface PrinterColumn {
  name: string;
  type: 'string' | 'integer' | 'boolean' | 'date';
  jsonPath: string;
  /** 1 shows it only with `-o wide`. */
  priority?: number;
}

export interface KindDefinition<Spec extends z.ZodType = z.ZodType, Status extends z.ZodRawShape = z.ZodRawShape> {
  kind: string;
  plural: string;
  shortNames?: string[];
  scope: 'Namespaced' | 'Cluster';
  description: string;
  spec: Spec;
  /** Fields beside `observedGeneration` and `conditions`. */
  status: Status;
  /** Shown between the Ready and Reason columns and Age. */
  columns?: PrinterColumn[];
  /** CEL rules on the whole object, which can see `self.metadata.name`. */
  rules?: CelRule[];
}

/** An object of one of our kinds. Its spec is outside data until `parseSpec` has passed it. */
export interface CustomObject<Status = unknown> extends KubeObject {
  spec?: unknown;
  status?: (Partial<Status> & CommonStatus) | undefined;
}

export interface CustomKind<Spec = unknown, Status = unknown> {
  readonly definition: KindDefinition;
  readonly resource: Resource<CustomObject<Status>>;
  readonly watch: Watch<CustomObject<Status>>;
  /** Checks the spec and fills in its defaults. A problem names the field. */
  parseSpec(object: { spec?: unknown }): { spec: Spec; problem?: undefined } | { spec?: undefined; problem: string };
}

/** One definition gives a kind's types, its validation and its CRD. */
export function defineKind<Spec extends z.ZodType, Status extends z.ZodRawShape>(
  definition: KindDefinition<Spec, Status>,
): CustomKind<z.output<Spec>, z.output<z.ZodObject<Status>>> {
  const { kind, plural, scope } = definition;
  const resource = defineResource<CustomObject<z.output<z.ZodObject<Status>>>>(
    `${GROUP}/${VERSION}`,
    kind,
    plural,
    scope,
  );
  return {
    definition: { ...definition, status: { ...definition.status, ...commonStatusShape } },
    resource,
    watch: watchOf(resource),
    parseSpec(object) {
      const result = definition.spec.safeParse(object.spec ?? {});
      if (result.success) return { spec: result.data };
      return {
        problem: result.error.issues
          .map(({ path, message }) => `${['spec', ...path].join('.')}: ${message}`)
          .join('; '),
      };
    },
  };
}

export interface CelRule {
  rule: string;
  message: string;
}

/** Adds rules that the API server enforces. It limits their cost, so bound the lists and strings that they read. */
export function withRules<Schema extends z.ZodType>(schema: Schema, ...rules: CelRule[]): Schema {
  return schema.meta({ ...schema.meta(), 'x-kubernetes-validations': rules });
}

/** An object of a Kubernetes type, such as an Affinity, that is passed on for the server to check where it is used. */
export function embedded<T>(description: string): z.ZodType<T> {
  return z
    .looseObject({})
    .meta({ description, 'x-kubernetes-preserve-unknown-fields': true }) as z.ZodType as z.ZodType<T>;
}

export function intOrString(description: string): z.ZodType<number | string> {
  return z.union([z.int(), z.string()]).meta({ description, 'x-kubernetes-int-or-string': true });
}
