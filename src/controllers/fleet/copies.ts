import { BundleError } from '../../bundles/errors.ts';
import { entryOf, identityOf } from '../../bundles/inventory.ts';
import type { Plan } from '../../bundles/plan.ts';
import { RenderError } from '../../bundles/render.ts';
import { valuesOf } from '../../bundles/retention.ts';
import type { KubeObject, Manifest } from '../../kube/objects.ts';
import { listSome, nameSome } from '../../kube/wording.ts';
import type { SourceContent, SourceData } from '../../sources/content.ts';
import type { Copy } from './schema.ts';

export type CopySource = Copy & SourceContent['shape'] & { data: SourceData };

/** Labels and annotations are not copied: one of them can hold the data again. */
export function copyOf({ kind, name, type, binaryKeys, data }: CopySource, namespace: string): Manifest {
  if (!namespace) throw new RenderError(`the toNamespace of ${kind} ${name} is empty`);
  const encode = (encoding: BufferEncoding, wanted: (key: string) => boolean): Record<string, string> | undefined => {
    const entries = [...data].filter(([key]) => wanted(key));
    if (entries.length === 0) return undefined;
    return Object.fromEntries(entries.map(([key, value]) => [key, value.toString(encoding)]));
  };
  const common = { apiVersion: 'v1', kind, metadata: { name, namespace } };
  if (kind === 'Secret') return { ...common, type, data: encode('base64', () => true) };
  return {
    ...common,
    data: encode('utf8', (key) => !binaryKeys.includes(key)),
    binaryData: encode('base64', (key) => binaryKeys.includes(key)),
  };
}

/** Throws a `BundleError` if the plan would leave a copy with no value at all, or blank one that the cluster has. */
export function checkCopiesNotEmptied({ steps }: Pick<Plan, 'steps'>, copies: readonly Manifest[]): void {
  const copied = new Set(copies.map((copy) => identityOf(entryOf(copy))));
  const emptied = steps.flatMap(({ manifest, live, due }) => {
    if (!live || !due || !copied.has(identityOf(entryOf(manifest)))) return [];
    const named = `${manifest.kind} ${manifest.metadata.name}`;
    const [had, has] = [filledKeys(manifest.kind, live), filledKeys(manifest.kind, manifest)];
    if (has.length === 0 && had.length > 0) return `${named} is empty`;
    const blanked = had.filter((key) => valuesOf(manifest).has(key) && !has.includes(key));
    return blanked.length > 0 ? `${named} has nothing under ${nameSome(blanked)}` : [];
  });
  if (emptied.length === 0) return;
  throw new BundleError(
    'EmptyBundle',
    `spec.copy: ${listSome(emptied, 3)}, so nothing is changed; put the data back, or set spec.allowEmpty to empty the copies too`,
  );
}

/** `echo "$UNSET"` writes a line feed, so white space alone counts as nothing. */
function filledKeys(kind: string, object: KubeObject | Manifest): string[] {
  const textOf = (value: string): string => (kind === 'Secret' ? Buffer.from(value, 'base64').toString() : value);
  return [...valuesOf(object)].flatMap(([key, value]) =>
    typeof value === 'string' && textOf(value).trim() ? key : [],
  );
}
