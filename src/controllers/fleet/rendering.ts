import type { Input } from '../../bundles/emptiness.ts';
import type { Target } from '../../bundles/target.ts';
import type { LoopContext } from '../../engine/loop.ts';
import { type Capabilities, capabilitiesOf } from './charts/capabilities.ts';
import { inputDigest } from './charts/chart.ts';
import type { Content, RenderedChart } from './content.ts';
import type { Fleet } from './fleet.ts';
import type { Rendering } from './release.ts';
import type { Registration } from './schema.ts';

/** The charts that a cluster has been given before. */
export interface EarlierCharts {
  charts: readonly RenderedChart[];
  /** Whether one serves even if the cluster's versions have changed since. */
  despiteCapabilities: boolean;
}

/** Completes a rendering with its charts, as they come out for this cluster. */
export async function contentFor(
  { charts }: Fleet,
  ctx: LoopContext,
  { registration, target }: { registration: Registration; target: Target },
  rendering: Rendering,
  earlier: EarlierCharts = { charts: [], despiteCapabilities: false },
): Promise<{ content: Content; inputs: Input[] }> {
  const content: Content = { v: 1, namespace: rendering.namespace, objects: rendering.objects, charts: [] };
  const inputs = [...rendering.inputs];
  let capabilities: Capabilities | undefined;
  for (const request of rendering.charts) {
    const kept = earlier.despiteCapabilities && earlier.charts.find(({ input }) => input === inputDigest(request));
    const chart =
      kept ||
      (await charts.render(
        ctx,
        registration,
        request,
        (capabilities ??= await capabilitiesOf(target.client)),
        earlier.charts,
      ));
    content.charts.push(chart);
    inputs.push({ name: request.field, isEmpty: chart.objects.length === 0 });
  }
  return { content, inputs };
}
