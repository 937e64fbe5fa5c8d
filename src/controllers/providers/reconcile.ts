import { checkHealth } from '../../bundles/health.ts';
import { OrphanMarkers } from '../../bundles/orphaning.ts';
import type { Target } from '../../bundles/target.ts';
import { Stalled } from '../../engine/not-ready.ts';
import { labelsWatchOf } from '../../engine/view.ts';
import { SECOND } from '../../kube/clock.ts';
import { Discovery } from '../../kube/discovery.ts';
import { keyOf } from '../../kube/objects.ts';
import { deployments } from '../../kube/resources.ts';
import type { Runtime } from '../controller.ts';
import type { DependentLoop } from '../dependent-loop.ts';
import { inputsOf } from './inputs.ts';
import { Installer, type Run } from './installer.ts';
import { counts, labelOf, PROVIDER_LABEL, type ProviderContext, providerOf } from './provider.ts';
import { FINALIZER, type ProviderFacts, type ProviderKind, type ProviderSpec } from './schema.ts';
import { failedStatus, installedStatus, providerStatus } from './status.ts';
import { uninstall } from './uninstall.ts';

/** For workloads other than Deployments, which are not watched. */
const HEALTH_POLL = 15 * SECOND;

/** Only wakes a provider: its health is read live. */
export const providerDeployments = labelsWatchOf(deployments, {
  labels: { matchExpressions: [{ key: PROVIDER_LABEL, operator: 'Exists' }] },
  index: ({ metadata }) => [metadata.labels?.[PROVIDER_LABEL] ?? ''],
});

/** Serves any of the seven kinds. */
export function providerLoop(kind: ProviderKind, runtime: Runtime): DependentLoop<ProviderSpec, ProviderFacts> {
  const { clock, sources } = runtime;
  const { providerNamespaces, resyncPeriod } = runtime.settings;
  const installer = new Installer(runtime);
  const markers = new OrphanMarkers(kind.resource, runtime.settings.operatorNamespace);
  /** When each provider's objects were last compared with the cluster. */
  const checkedAt = new Map<string, number>();
  const nextCheckIn = (key: string): number => (checkedAt.get(key) ?? -Infinity) + resyncPeriod - clock.elapsed();
  const targetOf = ({ client }: ProviderContext): Target => ({ client, discovery: new Discovery(client), clock });
  const isAllowed = ({ object }: ProviderContext): boolean => counts(object, providerNamespaces);

  /** Gives an inventory only if it compared the objects with the cluster. */
  const converge = async (run: Run): Promise<ProviderFacts> => {
    if (run.inputs.fingerprint !== run.provider.object.status?.fingerprint) return installer.install(run);
    return nextCheckIn(keyOf(run.provider)) > 0 ? {} : installer.repair(run);
  };

  return {
    kind,
    status: providerStatus(kind),
    finalizer: FINALIZER,
    needsFinalizer: isAllowed,
    async reconcile(ctx) {
      if (!isAllowed(ctx)) {
        const message = "metadata.namespace is not among knockon's --provider-namespaces; use one that is, or add it";
        throw new Stalled('NamespaceNotAllowed', message);
      }
      const { view } = ctx;
      await markers.ensure(ctx.client, ctx.object);
      const provider = providerOf(kind, ctx.object, ctx.spec());
      view.list(providerDeployments, { namespace: provider.namespace, term: labelOf(provider) });
      const inputs = inputsOf(
        provider,
        { view, key: sources.key, fetched: await ctx.fetchSources() },
        providerNamespaces,
      );
      const target = targetOf(ctx);
      const facts = await converge({ ctx, target, provider, inputs });

      const health = await checkHealth(target, facts.inventory ?? ctx.object.status?.inventory);
      await ctx.writeStatus(installedStatus(ctx.object, { ...ctx.learned, ...facts }, health));
      if (facts.inventory) checkedAt.set(keyOf(provider), clock.elapsed());
      return { requeueAfterMs: Math.min(nextCheckIn(keyOf(provider)), health.message ? HEALTH_POLL : Infinity) };
    },
    async finalize(ctx) {
      // Elsewhere anyone may have written the inventory, so nothing is deleted on its word.
      if (!isAllowed(ctx)) return undefined;
      const { client, object } = ctx;
      await uninstall(ctx, targetOf(ctx), { kind, object }, await markers.isOrphaning(client, object));
      await markers.drop(client, object);
      return undefined;
    },
    notReady: (ctx, why) => ({ status: failedStatus(ctx.object, ctx.learned, why), requeueAfterMs: resyncPeriod }),
    forget(key) {
      checkedAt.delete(key);
      installer.forget(key);
      markers.forget(key);
    },
  };
}
