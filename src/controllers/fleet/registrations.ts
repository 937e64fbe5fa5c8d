import { RECEIVER_ANNOTATION } from '../../delivery/notifications/receivers.ts';
import { readiness, statusFieldsOf } from '../../engine/conditions.ts';
import type { ConditionUpdate } from '../../engine/types.ts';
import { hasFinalizer } from '../../engine/finalizers.ts';
import { SECOND } from '../../kube/clock.ts';
import { ApiError } from '../../kube/errors.ts';
import { parseSourceName, sourceName } from '../../sources/reference.ts';
import type { DependentContext, DependentLoop, Reconciled } from '../dependent-loop.ts';
import type { RemoteChart } from './charts/chart.ts';
import { packageName } from './charts/charts.ts';
import { cycleHold, dependencyHold } from './depends-on.ts';
import { ensureInstallation } from './ensure-installation.ts';
import { type Fleet, installationsLeft } from './fleet.ts';
import { advanceHistory } from './history.ts';
import { EMPTY_SELECTION, holdOn, removalHold } from './holds.ts';
import { childrenOf, leaversOf, membersOf } from './members.ts';
import { FINALIZER, type Hold, installations } from './pairs.ts';
import type { LoadResult } from './release-loader.ts';
import { isRollbackRequested, ROLLBACK_REQUESTED } from './requests.ts';
import { fleetClusters, fleetRegistrations, type Registration, type RegistrationSpec, type Rollout } from './schema.ts';
import { registrationStatus } from './statuses.ts';
import { countStates, removing, summarise } from './summary.ts';
import {
  isBeginningTurn,
  type Leaver,
  maxUnavailableOf,
  type Member,
  planRemovals,
  planWave,
  removalsUnderWay,
  type WaveRevisions,
  waveSize,
} from './waves.ts';

type Status = NonNullable<Registration['status']>;
type RegistrationContext = DependentContext<RegistrationSpec, Status>;

/**
 * A reconcile looks at all of a registration's clusters, and each of them can wake it. So that the work does not grow
 * with the square of their number, it rests between reconciles for this many milliseconds for each.
 */
const REST_PER_CLUSTER = 10;
const LONGEST_REST = 5 * SECOND;

/** What is kept in memory for one registration. Times are `clock.elapsed()`. If it is lost, the waits begin again. */
interface Waits {
  restsUntil: number;
  /** By uid, when each unwanted installation was first seen to be so. */
  unwantedSince: Map<string | undefined, number>;
}

/** Keeps one installation for each cluster that a registration selects, and gives out the turns to change and to leave. */
export function registrationLoop(fleet: Fleet): DependentLoop<RegistrationSpec, Status> {
  const { clock, releases, markers, store } = fleet;
  const waitsByName = new Map<string, Waits>();
  const resting = async <T>(
    { view, object }: RegistrationContext,
    work: (waits: Waits) => Promise<T>,
  ): Promise<T | Reconciled<Status>> => {
    const waits: Waits = waitsByName.get(object.metadata.name) ?? { restsUntil: 0, unwantedSince: new Map() };
    waitsByName.set(object.metadata.name, waits);
    const rest = waits.restsUntil - clock.elapsed();
    if (rest > 0) return { requeueAfterMs: rest };
    const rests = Math.min(LONGEST_REST, childrenOf(view, object).length * REST_PER_CLUSTER);
    return work(waits).finally(() => (waits.restsUntil = clock.elapsed() + rests));
  };
  return {
    kind: fleetRegistrations,
    status: registrationStatus,
    finalizer: FINALIZER,
    async reconcile(ctx) {
      await markers.registration.ensure(ctx.client, ctx.object);
      // Read before resting, since a source that no reconcile has read is forgotten.
      const loaded = await releases.load(ctx.view, ctx.object);
      return resting(ctx, async (waits) => {
        const reconciled = await rollOut(ctx, loaded, waits);
        // Without a release nobody knows which downloads are needed. A turn stores its content before its status names it.
        if (loaded.release && !fleet.settings.dryRun && !membersOf(ctx.view, ctx.object, loaded).some(isBeginningTurn))
          await store.collect(ctx, ctx.object, secretsNeeded(ctx, loaded.downloads));
        return reconciled;
      });
    },
    finalize: (ctx) =>
      resting(ctx, async (waits) => {
        const left = await installationsLeft(ctx, 'registration', ctx.object.metadata.name);
        if (left.length === 0) {
          await store.collect(ctx, ctx.object, new Set());
          await markers.registration.drop(ctx.client, ctx.object);
          return undefined;
        }
        const { untilDue } = await removeSome(ctx, [], leaversOf(ctx.view, ctx.object), waits);
        // One that came and went while the watch was broken would wake nobody.
        return { status: { conditions: removing(left) }, requeueAfterMs: Math.min(untilDue, 30 * SECOND) };
      }),
    forget(name) {
      waitsByName.delete(name);
      releases.forget(name);
      markers.registration.forget(name);
    },
  };
}

async function rollOut(ctx: RegistrationContext, loaded: LoadResult, waits: Waits): Promise<Reconciled<Status>> {
  const { settings, deliveries } = ctx.runtime;
  const { spec, release } = loaded;
  const problem = loaded.problem ?? cycleHold(ctx.view, ctx.object);
  const members = membersOf(ctx.view, ctx.object, loaded).map((member) => {
    const cluster = ctx.view.get(fleetClusters.watch, { name: member.cluster });
    return { ...member, isBlocked: cluster && dependencyHold(ctx.view, ctx.object, cluster) !== undefined };
  });
  const leavers = leaversOf(ctx.view, ctx.object);
  const isTakenBack = release && isRollbackRequested(ctx.object, release.revision);
  const hold = holdOn(ctx.view, spec) ?? (isTakenBack ? ROLLBACK_REQUESTED : undefined);
  const untilQuiet = release ? ctx.quietPeriodLeft(String(loaded.changedAt), loaded.changedAt) : 0;
  const turns = !problem && !hold && untilQuiet <= 0 ? planWave(members, placesFor(ctx, members, leavers)) : undefined;
  if (settings.dryRun && turns?.size) deliveries.count(fleetRegistrations.kind, 're-install', 'dry-run');

  const retry = await ensureAll(ctx, members, turns);
  const removal = await removeSome(ctx, members, leavers, waits);
  const leaving = leavers.map(({ installation }) => installation);
  const conditions = problem
    ? readiness('stalled', problem.reason, problem.message)
    : summarise(members, leaving, removal.hold ?? hold);
  const requeueAfterMs = Math.min(untilQuiet || Infinity, removal.untilDue);
  const { past, ended } = historyAfter(ctx, loaded, members, conditions[0]);
  await ctx.writeStatus({ ...past, clusters: countStates(members), conditions });
  if (ended) tell(ctx, ended, conditions[0]);
  return { retry, requeueAfterMs };
}

function historyAfter(
  { object, runtime }: RegistrationContext,
  loaded: LoadResult,
  members: Member[],
  ready: ConditionUpdate | undefined,
): ReturnType<typeof advanceHistory> {
  const { clusters, ...before } = statusFieldsOf(object);
  if (!loaded.release) return { past: before, ended: undefined };
  const { key, registrationHash: revision } = loaded.release.revision;
  const hasBegun = members.some(({ installation }) => installation?.spec.revision?.registrationHash === revision);
  return advanceHistory(before, { revision, key, inputs: loaded.inputs, hasBegun, ready, now: runtime.clock.now() });
}

function tell(
  { object: { metadata }, runtime }: RegistrationContext,
  { outcome, changed }: Rollout,
  ready: ConditionUpdate | undefined,
): void {
  const causes = changed.flatMap((name) => {
    const source = parseSourceName(name, runtime.settings.operatorNamespace);
    return source ? { source: sourceName(source) } : [];
  });
  const subject = { resource: fleetRegistrations.resource, metadata };
  const told = { subject, causes, receiver: metadata.annotations?.[RECEIVER_ANNOTATION] };
  if (outcome === 'Delivered') runtime.notifier.tell({ ...told, outcome: 'delivered' });
  else
    runtime.notifier.tell({
      ...told,
      outcome: outcome === 'Failed' ? 'failed' : 'rolled-back',
      reason: ready?.reason,
      message: ready?.message,
    });
}

function secretsNeeded({ view, object }: RegistrationContext, downloads: RemoteChart[]): Set<string | undefined> {
  const given = childrenOf(view, object).flatMap(({ status }) => [
    status?.content,
    status?.lastGood,
    status?.rolledBack?.from,
  ]);
  return new Set([...given, ...downloads.map((chart) => packageName(object, chart))]);
}

function placesFor({ object }: RegistrationContext, members: Member[], leavers: Leaver[]): number {
  const maxUnavailable = maxUnavailableOf(fleetRegistrations.parseSpec(object).spec);
  return waveSize(maxUnavailable, members.length + leavers.length) - removalsUnderWay(leavers);
}

/** Deletes the unwanted installations whose turn it is. Each first waits out the quiet period, as a change does. */
async function removeSome(
  ctx: RegistrationContext,
  members: Member[],
  leavers: Leaver[],
  waits: Waits,
): Promise<{ hold: Hold | undefined; untilDue: number }> {
  const { view, client, object, runtime } = ctx;
  const now = runtime.clock.elapsed();
  const sinceOf = ({ installation }: Leaver): number => waits.unwantedSince.get(installation.metadata.uid) ?? now;
  waits.unwantedSince = new Map(leavers.map((leaver) => [leaver.installation.metadata.uid, sinceOf(leaver)]));
  const due: Leaver[] = [];
  let [untilDue, isSelectionEmpty] = [Infinity, false];
  for (const leaver of leavers) {
    const cluster = view.get(fleetClusters.watch, { name: leaver.cluster });
    const hold = cluster && removalHold(view, object, cluster);
    const left = sinceOf(leaver) + runtime.settings.quietPeriod - now;
    isSelectionEmpty ||= hold === EMPTY_SELECTION;
    if (left > 0) untilDue = Math.min(untilDue, left);
    else if (!hold) due.push(leaver);
  }
  for (const { installation } of planRemovals(members, due, placesFor(ctx, members, leavers)))
    await client.delete(installations, installation.metadata);
  return { hold: isSelectionEmpty ? EMPTY_SELECTION : undefined, untilDue };
}

/** Brings the members up to date. One that the API server refuses does not stop the others. */
async function ensureAll(
  { runtime, client, object }: RegistrationContext,
  members: Member[],
  turns: WaveRevisions | undefined,
): Promise<ApiError | undefined> {
  let refusal: ApiError | undefined;
  for (const member of members) {
    // Nothing goes on a cluster before the finalizer that keeps it until it has been cleaned.
    const cluster = runtime.cache.get(fleetClusters.watch, { name: member.cluster });
    if (!cluster || cluster.metadata.deletionTimestamp || !hasFinalizer(cluster, FINALIZER)) continue;
    const revision = turns?.has(member.cluster) ? turns.get(member.cluster) : member.installation?.spec.revision;
    try {
      member.installation = await ensureInstallation(client, object.metadata.name, member, revision);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      refusal ??= error;
    }
  }
  return refusal;
}
