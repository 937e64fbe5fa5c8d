import type { Deployment } from 'kubernetes-types/apps/v1.js';
import { type DeliveryRecord, describeCauses } from '../../delivery/record.ts';
import { Waiting } from '../../engine/index.ts';
import type { Stored } from '../../kube/objects.ts';
import { podReferences } from '../../sources/pod-references.ts';
import type { Reference } from '../../sources/reference.ts';
import { FILE_NAMES } from './layout.ts';
import { planRefresh } from './plan.ts';
import type { ProxyContext } from './schema.ts';
import type { NotReady } from './status.ts';

export interface Refresh {
  notReady?: NotReady;
  /** To be stored in the status. */
  record: DeliveryRecord | undefined;
  /** What this reconcile finished delivering. */
  finished?: DeliveryRecord['pending'];
}

/** The files that the Deployment mounts, and that the proxy reads again by itself. */
export function fileReferences({ metadata, spec }: Stored<Deployment>): Reference[] {
  const pod = spec?.template.spec;
  const volumes = pod?.volumes?.filter(({ name }) => Object.values(FILE_NAMES).includes(name)) ?? [];
  return podReferences(pod && { ...pod, volumes }, metadata.namespace ?? '').filter(({ live }) => live);
}

/**
 * Carries changed files to running pods. It goes by what the Deployment mounts, not by the spec, so that a user
 * can be locked out even while the spec is broken.
 */
export async function refreshFiles(
  ctx: ProxyContext,
  deployment: Stored<Deployment> | undefined,
  before: DeliveryRecord | undefined,
): Promise<Refresh> {
  if (!deployment) return { record: before };
  const { metadata, spec } = deployment;
  const references = fileReferences(deployment);
  if (references.length === 0) return { record: undefined };
  const files = await ctx.consume(references);
  const record = planRefresh(ctx.digestKey, before, files, ctx.now());
  const { pending, fingerprint = '' } = record;
  if (!pending) return { record };

  const causes = describeCauses(pending.causes);
  const paused = ctx.paused({ owed: `A refresh is due for ${causes}` });
  if (paused) return { notReady: paused, record };
  const refreshing = (requeueAfterMs: number): Waiting =>
    new Waiting('Reconciling', `Refreshing the pods' files for ${causes}`, { requeueAfterMs });
  // The status says that it is owed before any pod is touched.
  if (fingerprint !== before?.fingerprint) return { notReady: refreshing(0), record };

  const pods = await ctx.listPods({ revisions: 'ReplicaSet', metadata, selector: spec?.selector });
  const targets = pods.filter(({ terminating }) => !terminating);
  const requeueAfterMs = await ctx.nudgePods(targets, fingerprint);
  if (requeueAfterMs !== undefined) return { notReady: refreshing(requeueAfterMs), record };
  return { record: { ...record, pending: undefined }, finished: pending };
}
