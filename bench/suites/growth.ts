import { startCluster } from '../../test/support/cluster.ts';
import { buildsOf, compare, type Options } from '../compare.ts';
import { pinnedCopies } from '../growth/copies.ts';
import { afterChain, capped, inStages, largeSource, manySources } from '../growth/many-workloads.ts';
import { blockedEviction, newPodOnClass, refresh, rotation, staleAtRest } from '../growth/pods.ts';
import { report, type Row } from '../report.ts';

/** Costs that must not grow faster than their cause. Each case has a cluster of its own, and each build a namespace in it. */
export async function run(options: Options): Promise<void> {
  const measure = async (setUp, ...sizes: number[]) => {
    const cluster = await startCluster();
    try {
      const measures = [];
      for (const binary of buildsOf(options)) measures.push(await setUp(cluster, binary, ...sizes));
      return await compare(options.runs, measures);
    } finally {
      await cluster.stop();
    }
  };
  const cases: Record<string, () => Promise<Row[]>> = {
    async keys() {
      const { row } = await measure(largeSource, 5000, 1000);
      return [
        row('stall', '5,000 keys change under 1,000 dependents: longest stall (CPU s)', 0.2),
        row('cpu', '… in all (CPU s)'),
        row('exits', '… times that the leader exits', 0),
      ];
    },
    async refresh() {
      return [
        (await measure(refresh, 100)).row('megabytes', 'A refresh of 100 pods reads (MB)'),
        (await measure(refresh, 500)).row('megabytes', 'A refresh of 500 pods reads (MB)', 30),
      ];
    },
    async evict() {
      const { row } = await measure(blockedEviction, 500);
      return [row('megabytes', 'An evict of 500 pods waits on a budget (MB a minute)', 2)];
    },
    async stale() {
      return [(await measure(staleAtRest, 200)).row('lists', '200 Stale workloads at rest (lists a second)', 1)];
    },
    async cap() {
      const [few, many] = [await measure(capped, 200), await measure(capped, 2000)];
      return [
        few.row('cpu', 'A cap of 5, with 200 waiting (CPU ms a rollout)'),
        many.row('cpu', 'A cap of 5, with 2,000 waiting (CPU ms a rollout)', 1.5 * few.ours.cpu),
      ];
    },
    async sources() {
      const [few, many] = [await measure(manySources, 20), await measure(manySources, 200)];
      return [
        few.row('cpu', 'A change to one of 20 sources (CPU ms)'),
        many.row('cpu', 'A change to one of 200 sources (CPU ms)', 10 * few.ours.cpu),
      ];
    },
    async csi() {
      const [few, many] = [await measure(rotation, 50), await measure(rotation, 500)];
      return [
        few.row('megabytes', 'A CSI rotation of 50 pods reads (MB)'),
        many.row('megabytes', 'A CSI rotation of 500 pods reads (MB)', 12 * few.ours.megabytes),
        few.row('cpu', '… of 50 pods (CPU ms a pod)'),
        many.row('cpu', '… of 500 pods (CPU ms a pod)', 1.5 * few.ours.cpu),
      ];
    },
    async sharedClass() {
      const [few, many] = [await measure(newPodOnClass, 6), await measure(newPodOnClass, 60)];
      return [
        few.row('lists', 'A new pod on a CSI class that 6 workloads share (lists)'),
        many.row('lists', 'A new pod on a CSI class that 60 workloads share (lists)', few.ours.lists),
      ];
    },
    async copies() {
      const few = await measure(pinnedCopies, 20);
      const many = await measure(pinnedCopies, 200);
      return [
        few.row('cpu', 'A new pod that pins 20 sources, among 200 copies (CPU ms)'),
        many.row('cpu', 'A new pod that pins 200 sources, among 2,000 copies (CPU ms)', 10 * few.ours.cpu),
      ];
    },
    async stages() {
      const [few, many] = [await measure(inStages, 100), await measure(inStages, 1000)];
      return [
        few.row('cpu', 'One source in stages, to 100 dependents (CPU ms each)'),
        many.row('cpu', 'One source in stages, to 1,000 dependents (CPU ms each)', 1.2 * few.ours.cpu),
        few.row('requests', '… to 100 (requests each)'),
        many.row('requests', '… to 1,000 (requests each)', 1.2 * few.ours.requests),
      ];
    },
    async chain() {
      const [few, many] = [await measure(afterChain, 10), await measure(afterChain, 100)];
      return [
        few.row('cpu', 'An `after` chain of 10 (CPU ms a rollout)'),
        many.row('cpu', 'An `after` chain of 100 (CPU ms a rollout)', 1.5 * few.ours.cpu),
      ];
    },
  };
  for (const [name, each] of Object.entries(cases))
    if (options.only?.split(',').includes(name) ?? true) report(await each());
}
