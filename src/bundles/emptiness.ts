// A broken pipeline often writes an empty file. Taken at its word, that would prune everything that the file held.
import * as z from 'zod';
import { listSome } from '../kube/wording.ts';
import { BundleError } from './errors.ts';
import type { Plan } from './plan.ts';

/** One place that a bundle's objects come from, such as a ConfigMap or one of its keys. */
export interface Input {
  /** For people. It is also stored, so it must stay the same from release to release. */
  name: string;
  isEmpty: boolean;
  /** A chart's values give no objects of their own. Without them it falls back to its defaults, which prunes nothing. */
  holds?: 'values';
}

/** A field for the status of whatever owns a bundle. */
export const renderedFromSchema = z
  .array(z.string())
  .optional()
  .describe('The inputs that last gave objects. If one of them is empty later, nothing is pruned.');

export const allowEmptySchema = z
  .boolean()
  .optional()
  .describe(
    'Lets an input that has become empty, or a release that has lost objects, take away what it gave. Default: that is reported, and nothing changes.',
  );

/** What to store as `renderedFrom` once the plan is accepted. */
export function renderedFrom(inputs: readonly Input[]): string[] {
  return inputs.filter(({ isEmpty }) => !isEmpty).map(({ name }) => name);
}

/**
 * Throws a `BundleError` if the whole bundle is empty, or if the plan would prune while an input that gave objects
 * before gives none. `before` is the stored `renderedFrom`; without one, any input may have given objects.
 */
export function checkNotEmptied(
  { bundle, obsolete }: Pick<Plan, 'bundle' | 'obsolete'>,
  inputs: readonly Input[],
  before: readonly string[] | undefined,
): void {
  const hadContent = (name: string): boolean =>
    before?.some((each) => each === name || each.startsWith(`${name}, key `)) === true;
  const blank = inputs.find(({ name, isEmpty, holds }) => holds && isEmpty && hadContent(name));
  if (blank) {
    const fix = "put them back, or set spec.allowEmpty to use the chart's defaults";
    throw new BundleError('EmptyBundle', `no values come from ${blank.name}, so nothing is changed; ${fix}`);
  }
  const empty = inputs.filter(({ isEmpty, holds }) => isEmpty && !holds).map(({ name }) => name);
  const prunes = obsolete.length > 0;
  if (bundle.objects.length === 0 && (prunes || inputs.length > 0)) throw emptyBundleError(empty);
  const emptied = empty.filter((name) => before?.includes(name) ?? true);
  if (prunes && emptied.length > 0) throw emptyBundleError(emptied);
}

export function emptyBundleError(inputs: readonly string[]): BundleError {
  return new BundleError(
    'EmptyBundle',
    `no objects come from ${listSome(inputs, 3) || 'the spec'}, so nothing is changed; put the manifests back, or set spec.allowEmpty to prune what they held`,
  );
}
