import { hasFinalizer } from '../../engine/finalizers.ts';
import { Stalled } from '../../engine/not-ready.ts';
import type { View } from '../../engine/view.ts';
import { controllerOf } from '../../kube/objects.ts';
import type { Runtime } from '../controller.ts';
import type { DependentLoop, Reconciled } from '../dependent-loop.ts';
import { type ClassSpec, proxyClasses } from './class-schema.ts';
import { parseCredentials } from './control/credentials.ts';
import { ControlSessions } from './control/sessions.ts';
import { DeviceChecks } from './device-checks.ts';
import { keepRoutes } from './egress-routes.ts';
import { essentialsSchema, type GroupSpec, type ProxyGroup, proxyGroups } from './group-schema.ts';
import { FINALIZER } from './names.ts';
import { observe } from './observe.ts';
import { provision } from './provision.ts';
import { credentialsReference } from './references.ts';
import { refreshPods } from './refresh.ts';
import { type Findings, groupStatus, report } from './report.ts';
import { retire, stopAllPods } from './retire.ts';
import { owned } from './watches.ts';
import { type GroupContext, Work } from './work.ts';

type Status = NonNullable<ProxyGroup['status']>;
type Progress = Pick<Findings, 'refreshing' | 'retired' | 'faults'>;

export function groupLoop({ clock, settings }: Runtime): DependentLoop<GroupSpec, Status> {
  const sessions = new ControlSessions(clock, settings.proxyEnv);
  const devices = new DeviceChecks();
  // A group whose spec is otherwise invalid can still be taken down.
  const begin = async (ctx: GroupContext): Promise<Work> => {
    const { controlServer } = essentialsSchema.safeParse(ctx.object.spec).data ?? ctx.spec('ProxyGroupInvalid');
    const { source } = credentialsReference(controlServer, settings.operatorNamespace);
    const credentials = parseCredentials(controlServer, (await ctx.fetchSources())(source)?.data);
    return new Work(ctx, sessions.open(ctx.object, controlServer, credentials));
  };
  return {
    kind: proxyGroups,
    status: groupStatus,
    finalizer: FINALIZER,
    needsFinalizer: ({ object }) => essentialsSchema.safeParse(object.spec).success,
    async reconcile(ctx) {
      // Neither a pause nor a bad spec may hold this up: a pod that was replaced meanwhile would get no traffic.
      await keepRoutes(ctx.client, observe(ctx.view, ctx.object), devices.faults(ctx.object));
      const work = await begin(ctx);
      return conclude(ctx, work, await keepUp(work, ctx.spec('ProxyGroupInvalid'), devices));
    },
    async finalize(ctx) {
      const work = await begin(ctx);
      const unfinished = await takeDown(work);
      return unfinished && conclude(ctx, work, unfinished);
    },
    notReady(ctx, why) {
      const obstacle = why.reason === 'NotOurs' ? new Stalled('NameTaken', why.message) : why;
      return report(ctx, { wanted: wantedReplicas(ctx.object), obstacle, faults: devices.faults(ctx.object) });
    },
    forget(name) {
      sessions.forget(name);
      devices.forget(name);
    },
  };
}

function wantedReplicas({ metadata, spec }: ProxyGroup): number {
  return metadata.deletionTimestamp ? 0 : (essentialsSchema.safeParse(spec).data?.replicas ?? 0);
}

function conclude(ctx: GroupContext, work: Work, progress: Progress): Reconciled<Status> {
  const { obstacle, retryIn = Infinity } = work.control.close() ?? {};
  // After a write the cache is behind, and the reconcile that follows will judge better.
  const mayReport = !work.wrote || obstacle || progress.retired?.length;
  const findings = {
    ...progress,
    refreshing: work.wrote || progress.refreshing,
    wanted: wantedReplicas(ctx.object),
    obstacle,
  };
  const { status, requeueAfterMs = Infinity } = mayReport ? report(ctx, findings) : {};
  return { status, requeueAfterMs: Math.min(requeueAfterMs, retryIn, work.requeueAfterMs) };
}

async function keepUp(work: Work, spec: GroupSpec, devices: DeviceChecks): Promise<Progress> {
  const { view } = work.ctx;
  const proxyClass = classOf(view, spec);
  const observed = observe(view, work.group);
  await provision(work, { spec, proxyClass }, observed);
  const refreshing = await refreshPods(work, observed);
  const retired = await retire(work, observed, spec.replicas);
  await devices.run(work, observed, spec);
  return { refreshing, retired, faults: devices.faults(work.group) };
}

/** Gives undefined once the devices are gone. What is left then goes with its owner. */
async function takeDown(work: Work): Promise<Progress | undefined> {
  if (isOrphaning(work)) return undefined;
  const observed = observe(work.ctx.view, work.group);
  await stopAllPods(work, observed);
  const retired = await retire(work, observed, 0);
  return retired.length < observed.replicas.length ? { retired } : undefined;
}

/** `kubectl delete --cascade=orphan` asks that the proxies run on, so their devices must stay. */
function isOrphaning({ group, ctx, namespace, name }: Work): boolean {
  const statefulSet = ctx.view.get(owned.statefulSets, { namespace, name });
  return hasFinalizer(group, 'orphan') || (statefulSet !== undefined && !controllerOf(statefulSet.metadata));
}

function classOf(view: View, { proxyClass: name }: GroupSpec): ClassSpec {
  if (name === undefined) return {};
  const found = view.get(proxyClasses.watch, { name });
  if (!found) throw new Stalled('ProxyClassMissing', `spec.proxyClass: ProxyClass ${name} does not exist; create it`);
  const { spec, problem } = proxyClasses.parseSpec(found);
  if (!spec) throw new Stalled('ProxyClassInvalid', `spec.proxyClass: in ProxyClass ${name}, ${problem}`);
  return spec;
}
