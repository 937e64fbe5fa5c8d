import * as z from 'zod';
import { newCondition, readiness } from '../../engine/conditions.ts';
import type { ConditionUpdate } from '../../engine/types.ts';
import type { Client } from '../../kube/client.ts';
import { backOff, SECOND } from '../../kube/clock.ts';
import { ApiError, hasStatus, unlessStatus } from '../../kube/errors.ts';
import { namespaces, pathOf } from '../../kube/resources.ts';
import type { DependentContext, DependentLoop, Reconciled } from '../dependent-loop.ts';
import { whyUnreachable } from './connections.ts';
import { type Fleet, installationsLeft } from './fleet.ts';
import { KubeconfigError } from './kubeconfig.ts';
import { FINALIZER } from './pairs.ts';
import { type Cluster, fleetClusters, type Installation } from './schema.ts';
import { clusterStatus } from './statuses.ts';
import { removing } from './summary.ts';

type Status = NonNullable<Cluster['status']>;
type ClusterContext = DependentContext<unknown, Status>;

const PROBE_PERIOD = 30 * SECOND;
const PROBE_DEADLINE = 10 * SECOND;

const uidSchema = z.object({ metadata: z.object({ uid: z.string().max(100) }) });
const versionSchema = z.object({ gitVersion: z.string().max(100) });

/** Probes each FleetCluster, and holds a deleted one until its installations are gone. */
export function clusterLoop(fleet: Fleet): DependentLoop<unknown, Status> {
  const { connections, settings, markers } = fleet;
  const failuresByName = new Map<string, number>();
  const check = async (ctx: ClusterContext, left?: Installation[]): Promise<Reconciled<Status>> => {
    const { metadata, status: before } = ctx.object;
    const { reachable, version = before?.version, id = before?.id } = await probe(fleet, ctx);
    const { status, reason, message } = reachable;
    const ready = left ? removing(left) : readiness(status === 'True' ? 'ready' : 'stalled', reason, message);
    const failures = status === 'True' ? 0 : (failuresByName.get(metadata.name) ?? 0) + 1;
    failuresByName.set(metadata.name, failures);
    const period = Math.min(PROBE_PERIOD, settings.resyncPeriod);
    return {
      status: { version, id, conditions: [...ready, reachable] },
      requeueAfterMs: failures > 0 ? backOff(failures, SECOND / 4, period) : period,
    };
  };
  return {
    kind: fleetClusters,
    status: clusterStatus,
    finalizer: FINALIZER,
    // A probe costs next to nothing, and no number of hanging ones may hold up the rest.
    workers: Infinity,
    async reconcile(ctx) {
      await markers.cluster.ensure(ctx.client, ctx.object);
      return check(ctx);
    },
    async finalize(ctx) {
      const left = await installationsLeft(ctx, 'cluster', ctx.object.metadata.name);
      if (left.length > 0) return check(ctx, left);
      await markers.cluster.drop(ctx.client, ctx.object);
      return undefined;
    },
    forget(name) {
      failuresByName.delete(name);
      connections.close(name);
      markers.cluster.forget(name);
    },
  };
}

async function probe(
  { connections, sources }: Fleet,
  { view, object: cluster }: ClusterContext,
): Promise<{ reachable: ConditionUpdate; version?: string | undefined; id?: string }> {
  const target = await connections.to(view, cluster).catch((error: unknown) => {
    if (error instanceof KubeconfigError) return error;
    throw error;
  });
  if (target instanceof KubeconfigError) {
    connections.close(cluster.metadata.name);
    return { reachable: newCondition('Reachable', false, 'InvalidKubeconfig', target.message) };
  }
  try {
    const { version, uid } = await ask(target.client);
    // The address is part of a Secret.
    const id = uid ?? sources.key.digest('fleet server', connections.serverOf(cluster.metadata.name));
    return { reachable: newCondition('Reachable', true, 'Reachable', 'the cluster answers'), version, id };
  } catch (error) {
    const why = whyUnreachable(error) ?? (error instanceof ApiError && `the cluster answers ${error.status}`);
    if (!why) throw error;
    connections.close(cluster.metadata.name);
    return { reachable: newCondition('Reachable', false, hasStatus(error, 401) ? 'Unauthorized' : 'Unreachable', why) };
  }
}

/** An API server tells its version even when its storage hangs, so an object is asked for too. Its uid names the cluster. */
async function ask({ transport }: Client): Promise<Record<'version' | 'uid', string | undefined>> {
  const get = (path: string): Promise<unknown> => transport.json({ method: 'GET', path, deadline: PROBE_DEADLINE });
  const version = versionSchema.safeParse(await get('/version')).data?.gitVersion;
  const namespace = await unlessStatus(get(pathOf(namespaces, { name: 'default' })), 403, 404);
  return { version, uid: uidSchema.safeParse(namespace).data?.metadata.uid };
}
