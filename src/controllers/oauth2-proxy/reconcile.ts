import { describeCauses, formatRecord, parseRecord } from '../../delivery/record.ts';
import { deployments, services, Stalled } from '../../engine/index.ts';
import { formatSelector } from '../../kube/selectors.ts';
import type { Reconciled } from '../dependent-loop.ts';
import { deploy } from './deploy.ts';
import { checkInputs, emptyList, type Inputs } from './inputs.ts';
import { labelsOf } from './layout.ts';
import { logOutInPlace, trackUsers, withOldLogins, withSafeCookie } from './logouts.ts';
import { type Refresh, refreshFiles } from './refresh.ts';
import type { ProxyContext, ProxyStatus } from './schema.ts';
import { conditionsOf, moreSevere, type NotReady } from './status.ts';

export async function reconcile(ctx: ProxyContext): Promise<Reconciled<ProxyStatus>> {
  const proxy = ctx.object;
  const { deployed, inputs } = await keepPods(ctx).catch((error: unknown): Kept => ({
    deployed: ctx.asNotReady(error),
  }));

  const [deployment] = ctx.listOwned(deployments);
  const before = parseRecord(proxy.status?.filesRecord);
  const refresh = await refreshFiles(ctx, deployment, before).catch((error: unknown): Refresh => ({
    notReady: ctx.asNotReady(error),
    record: before,
  }));
  const notReady = moreSevere(moreSevere(deployed, refresh.notReady), inputs && emptyList(inputs));
  const delays = [deployed, refresh.notReady]
    .map((why) => why?.requeueAfterMs)
    .filter((delay) => typeof delay === 'number');
  const reconciled = await ctx.publish({
    notReady,
    conditions: conditionsOf(notReady),
    requeueAfterMs: Math.min(...delays),
    status: {
      replicas: deployment?.status?.replicas ?? 0,
      selector: formatSelector({ matchLabels: labelsOf(proxy.metadata) }),
      readyReplicas: deployment?.status?.readyReplicas ?? 0,
      generatedCookieSecret: inputs ? inputs.origins.generatedCookie?.source.name : proxy.status?.generatedCookieSecret,
      filesRecord: refresh.record && formatRecord(refresh.record),
    },
  });
  announceRefresh(ctx, refresh);
  return reconciled;
}

interface Kept {
  deployed: NotReady;
  /** Absent if they are not valid. */
  inputs?: Inputs | undefined;
}

async function keepPods(ctx: ProxyContext): Promise<Kept> {
  const proxy = ctx.object.metadata;
  const contentOf = await ctx.fetchSources();
  // Both are looked up first, so that nothing is made if either is a stranger's.
  await ctx.getOwned(services, proxy);
  const live = await ctx.getOwned(deployments, proxy);

  let [given, deployed]: [Inputs | undefined, NotReady] = [undefined, undefined];
  try {
    given = checkInputs(proxy, ctx.spec(), contentOf);
  } catch (error) {
    deployed = ctx.asNotReady(error);
  }
  const known = await trackUsers(ctx, contentOf, given, live);
  const logouts = known?.logouts ?? 0;
  const inputs = given && withSafeCookie(ctx, given, known);
  if (inputs) deployed = await deploy(ctx, inputs, live, logouts).catch((error: unknown) => ctx.asNotReady(error));
  if (live && deployed instanceof Stalled && deployed.reason !== 'RolloutFailed')
    await logOutInPlace(ctx, live, logouts);
  return { deployed: withOldLogins(ctx, deployed, logouts), inputs };
}

/** Follows the status write that ends the refresh, so a restart of knockon does not repeat it. */
function announceRefresh(ctx: ProxyContext, { finished }: Refresh): void {
  if (!finished) return;
  const note = `Refreshed the pods' files for a change to ${describeCauses(finished.causes)}`;
  ctx.delivered('refresh', 'ConfigUpdated', note, finished.seenAt);
}
