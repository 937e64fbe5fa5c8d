// `knockon/engine`: all that other programs may use. docs/library.md is its manual.
import type * as z from 'zod';
import { check, kindDefinitionSchema } from './arguments.ts';
import { defineCustomKind } from './custom-kind.ts';
import type { Kind, KindDefinition } from './types.ts';

export * as z from 'zod';
export type { KubeObject, Manifest, Metadata, ObjectName } from '../kube/objects.ts';
export {
  configMaps,
  cronJobs,
  daemonSets,
  defineResource,
  deployments,
  jobs,
  namespaces,
  pods,
  type Resource,
  roleBindings,
  roles,
  secrets,
  serviceAccounts,
  services,
  statefulSets,
} from '../kube/resources.ts';
export type { LabelSelector } from '../kube/selectors.ts';
export { labelSelectorSchema } from './label-selector.ts';
export type { Logger } from './logger.ts';
export { Stalled, Waiting } from './not-ready.ts';
export { createOperator } from './operator.ts';
export type * from './types.ts';

/** One definition gives a kind's types, its validation and its CRD. */
export function defineKind<Spec extends z.ZodType, Status extends z.ZodObject = z.ZodObject<Record<never, never>>>(
  definition: KindDefinition<Spec, Status>,
): Kind<z.output<Spec>, z.output<Status>, z.input<Spec>> {
  check('definition', kindDefinitionSchema, definition);
  return { ...defineCustomKind(definition), inputType: undefined };
}
