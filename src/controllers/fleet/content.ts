import * as z from 'zod';
import { entryOf, identityOf, isCrd } from '../../bundles/inventory.ts';
import { isStorage } from '../../bundles/retention.ts';
import type { Manifest } from '../../kube/objects.ts';

const objectsSchema = z.array(
  z.looseObject({ apiVersion: z.string(), kind: z.string(), metadata: z.looseObject({ name: z.string() }) }),
) as z.ZodType as z.ZodType<Manifest[]>;

const renderedChartSchema = z.object({
  /** Digests of the chart with its values, and of the cluster's versions. They are unkeyed, so they stay in a Secret. */
  input: z.string(),
  capabilities: z.string(),
  objects: objectsSchema,
  /** For people: the hooks that were left out. */
  hooks: z.array(z.string()),
});

export const contentSchema = z.object({
  v: z.literal(1),
  /** For the objects that name none. */
  namespace: z.string().optional(),
  /** The copies and the manifests. */
  objects: objectsSchema,
  charts: z.array(renderedChartSchema),
});

/** All that one cluster is given for one registration. */
export type Content = z.infer<typeof contentSchema>;
export type RenderedChart = z.infer<typeof renderedChartSchema>;

export function objectsOf({ objects, charts }: Content): Manifest[] {
  return [...objects, ...charts.flatMap((chart) => chart.objects)];
}

/** What a rollback applies. An older CRD can drop stored fields, and a volume cannot shrink, so those stay as they are. */
export function rolledBack(failed: Content, good: Content): Content {
  const identify = (object: Manifest, { namespace = 'default' }: Content): string =>
    identityOf({ ...entryOf(object), namespace: isCrd(object) ? '' : object.metadata.namespace || namespace });
  const staying = objectsOf(failed).filter((object) => isCrd(object) || isStorage(object));
  const newer = new Map(staying.map((object) => [identify(object, failed), object]));
  const mend = (objects: Manifest[]): Manifest[] => objects.map((each) => newer.get(identify(each, good)) ?? each);
  const charts = good.charts.map((chart) => ({ ...chart, objects: mend(chart.objects) }));
  return { ...good, objects: mend(good.objects), charts };
}
