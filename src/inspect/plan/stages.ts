// The stage of each delivery, by the operator's own plan, if every workload is healthy when the change comes.
import type { PredictedEffect } from '../../controllers/controller.ts';
import { planStages } from '../../controllers/workloads/decide/stages.ts';
import { displayName } from '../dependents.ts';
import type { Prediction } from './prediction.ts';

export function withStages(deliveries: readonly (Prediction & Pick<PredictedEffect, 'ranks'>)[]): Prediction[] {
  const idOf = ({ namespace }: Prediction, source: string): string => `${namespace} ${source}`;
  const bySource = new Map<string, (typeof deliveries)[number][]>();
  for (const delivery of deliveries)
    for (const { source } of delivery.causes) {
      const dependents = bySource.get(idOf(delivery, source)) ?? [];
      bySource.set(idOf(delivery, source), dependents);
      dependents.push(delivery);
    }

  const stageOf = new Map<string, number>();
  for (const [id, dependents] of bySource) {
    const source = id.split(' ')[1] ?? '';
    // One that also gets a shared Secret does not wait.
    const staged = dependents.filter((each) => {
      const isHurried = ({ source: other }: { source: string }): boolean =>
        !each.ranks?.has(other) && (bySource.get(idOf(each, other))?.length ?? 0) > 1;
      return each.ranks?.has(source) && !each.causes.some(isHurried);
    });
    const stages = planStages(
      staged.map((each) => ({ name: idOf(each, displayName(each)), rank: each.ranks?.get(source) })),
      [],
    );
    for (const { number, members } of stages.length > 1 ? stages : [])
      for (const name of members) stageOf.set(name, Math.max(number, stageOf.get(name) ?? 0));
  }
  return deliveries.map(({ ranks, ...delivery }) => {
    const stage = stageOf.get(idOf(delivery, displayName(delivery)));
    return stage ? { ...delivery, stage } : delivery;
  });
}
