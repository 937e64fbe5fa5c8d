import type { OrphanMarkers } from '../../bundles/orphaning.ts';
import type { LoopContext } from '../../engine/loop.ts';
import type { Runtime } from '../controller.ts';
import type { Charts } from './charts/charts.ts';
import type { Connections } from './connections.ts';
import { childrenTerm, installations, installationWatch, type Parent, parentLabel } from './pairs.ts';
import type { ReleaseLoader } from './release-loader.ts';
import type { Installation } from './schema.ts';
import type { Store } from './store.ts';

/** What the three loops share. */
export interface Fleet extends Runtime {
  connections: Connections;
  releases: ReleaseLoader;
  store: Store;
  charts: Charts;
  markers: Record<Parent, OrphanMarkers>;
  /** Asks for a cluster to be probed now. */
  probe(cluster: string): void;
}

/** The installations for which a deleted parent must stay. */
export async function installationsLeft(
  { view, client }: LoopContext,
  parent: Parent,
  name: string,
): Promise<Installation[]> {
  const cached = view.list(installationWatch, { term: childrenTerm(parent, name) });
  // The cache can lack one that was only just made.
  return cached.length > 0
    ? cached
    : client.list(installations, { labels: { matchLabels: parentLabel(parent, name) } });
}
