import { applyPlan } from '../../bundles/apply.ts';
import { checkNotEmptied, emptyBundleError, renderedFrom } from '../../bundles/emptiness.ts';
import { BundleError } from '../../bundles/errors.ts';
import type { Inventory } from '../../bundles/inventory.ts';
import { type Plan, planBundle } from '../../bundles/plan.ts';
import { RenderError } from '../../bundles/render.ts';
import { locate, type Located, type Target } from '../../bundles/target.ts';
import { isNotReady, Stalled, Waiting } from '../../engine/not-ready.ts';
import { DryRunStop } from '../../engine/write-guard.ts';
import { ExplainedError, hasStatus } from '../../kube/errors.ts';
import { sameJson } from '../../kube/json.ts';
import { keyOf, type Manifest } from '../../kube/objects.ts';
import { listSome } from '../../kube/wording.ts';
import type { Runtime } from '../controller.ts';
import { checkComplete, countKinds, type KindCounts } from './completeness.ts';
import { customise, strategicFrom } from './components.ts';
import { checkStoredVersions } from './downgrade.ts';
import { Downloads, dropDownloads } from './download/downloads.ts';
import { CONDITION_OF } from './failure.ts';
import { type Inputs, withoutVariableValues } from './inputs.ts';
import { type Loaded, loadRelease } from './load.ts';
import { parseComponents, type Parsed } from './parse.ts';
import { checkRelease, coreOf, preflight } from './preflight.ts';
import { ownerOf, type Provider, type ProviderContext } from './provider.ts';
import type { ProviderFacts } from './schema.ts';
import { installingStatus } from './status.ts';
import { deploymentsToStop, stopOldVersion } from './upgrade.ts';
import { sameVersion } from './versions.ts';

export interface Run {
  ctx: ProviderContext;
  target: Target;
  provider: Provider;
  inputs: Inputs;
}

const EVENT_OF = { install: 'Installed', upgrade: 'Upgraded', 're-install': 'Reinstalled', repair: 'Repaired' };
type Action = keyof typeof EVENT_OF;

/** Runs the phases for the providers of one kind. */
export class Installer {
  readonly #runtime: Runtime;
  readonly #downloads: Downloads;
  /** Parsing is slow, so its outcome, good or bad, is kept for as long as its input holds. */
  readonly #parsed = new Map<string, { input: string; result: Promise<Parsed> }>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#downloads = new Downloads(runtime);
  }

  /** All phases but the report, for which it returns the facts. The first to fail throws `Stalled` or `Waiting`. */
  async install(run: Run): Promise<ProviderFacts> {
    const { ctx, provider, inputs } = run;
    const { providerNamespaces } = this.#runtime.settings;
    let action: Action = 'install';
    preflight(provider, ctx.view, providerNamespaces);
    try {
      const release = await loadRelease(this.#downloads, ctx, provider, inputs);
      const { version, contract, isResolved } = release;
      checkRelease(provider, release, coreOf(ctx.view, providerNamespaces));
      if (isResolved) ctx.learned.resolvedVersion = version;
      const installed = provider.object.status?.installedVersion;
      if (installed) action = sameVersion(installed, version) ? 're-install' : 'upgrade';

      const installedNow = await this.#deliver(run, release, action);
      await dropDownloads(ctx, provider.object, release.kept);
      const resolvedVersion = isResolved ? version : undefined;
      return { installedVersion: version, resolvedVersion, contract, fingerprint: inputs.fingerprint, ...installedNow };
    } catch (error) {
      throw failureOf(error, action === 'upgrade' ? 'ComponentsUpgradeError' : 'InstallFailed', inputs);
    }
  }

  /** Puts back what was edited or deleted. An API server that is only busy is no failure of the provider. */
  async repair(run: Run): Promise<ProviderFacts> {
    try {
      const release = await loadRelease(this.#downloads, run.ctx, run.provider, run.inputs);
      // Saving the inventory on the way clears the fingerprint.
      return { ...(await this.#deliver(run, release, 'repair')), fingerprint: run.inputs.fingerprint };
    } catch (error) {
      const isOfBundle = error instanceof BundleError || error instanceof RenderError || isNotReady(error);
      throw isOfBundle ? failureOf(error, 'InstallFailed', run.inputs) : error;
    }
  }

  forget(key: string): void {
    this.#parsed.delete(key);
    this.#downloads.forget(key);
  }

  async #deliver(run: Run, release: Loaded, action: Action): Promise<Pick<ProviderFacts, 'inventory' | 'shipped'>> {
    const { ctx, target, provider, inputs } = run;
    const { plan, shipped } = await this.#plan(run, release);
    const save = (inventory: Inventory | undefined): Promise<void> =>
      ctx.writeStatus(installingStatus(ctx.object, { ...ctx.learned, inventory }, release.version));
    if (plan.changes.length === 0) return { shipped, inventory: (await applyPlan(target, plan, save)).inventory };

    ctx.checkNotPaused();
    const changes = withoutVariableValues(listSome(plan.changes), inputs.variables);
    try {
      // A retry finds its failure on record, with the fingerprint cleared, and leaves it there.
      const { fingerprint, inventory } = ctx.object.status ?? {};
      if (fingerprint && action !== 'repair') await save(inventory);
      const running = action === 'upgrade' ? deploymentsToStop(plan) : [];
      if (running.length > 0) await stopOldVersion(ctx.client, running);
      const applied = await applyPlan(target, plan, save);
      ctx.delivered(action, EVENT_OF[action], `the ${action} of ${release.version} changed ${changes}`);
      return { shipped, inventory: applied.inventory };
    } catch (error) {
      this.#runtime.deliveries.countError(provider.kind.kind, action, error);
      if (error instanceof DryRunStop) throw new DryRunStop(`dry run: would ${action}, and change ${changes}`);
      throw error;
    }
  }

  /** The render phase, and the dry run. */
  async #plan(
    { ctx, target, provider, inputs }: Run,
    { components, version }: Loaded,
  ): Promise<{ plan: Plan; shipped: KindCounts }> {
    const input = this.#runtime.sources.key.digest(
      components,
      inputs.additionalManifests,
      JSON.stringify([...inputs.variables]),
    );
    let parsed = this.#parsed.get(keyOf(provider));
    if (parsed?.input !== input) parsed = { input, result: parseComponents(components, inputs) };
    this.#parsed.set(keyOf(provider), parsed);

    const { objects: shipped, release, additional } = await parsed.result;
    const { namespace, spec, object } = provider;
    if (release.isEmpty && !spec.allowEmpty) throw emptyBundleError([release.name]);
    const located = await locate(target, shipped);
    await checkStoredVersions(ctx.client, object, version, located);
    const replacesLists = (object.metadata.generation ?? 0) < strategicFrom(object);
    const objects = customise(provider, located, replacesLists);
    if (replacesLists && object.status?.strategicFrom === undefined && !patchesAgree(provider, located, objects))
      ctx.event(
        'Warning',
        'CorrectionPending',
        'Its patches replace whole lists, as an earlier knockon applied them. From the next edit of the spec they merge those, as kubectl does',
      );
    const { inventory, installedVersion, shipped: had, renderedFrom: gave } = object.status ?? {};
    const plan = await planBundle(target, { owner: ownerOf(provider), objects, namespace, inventory });
    const given = spec.additionalManifests ? [release, additional] : [release];
    if (!spec.allowEmpty) {
      checkNotEmptied(plan, given, gave);
      const before = had ?? countKinds(inventory ?? [], additional.kinds);
      checkComplete(plan, { before, now: release.kinds, isSameVersion: sameVersion(installedVersion, version) });
    }
    ctx.learned.renderedFrom = renderedFrom(given);
    return { plan, shipped: release.kinds };
  }
}

function patchesAgree(provider: Provider, shipped: readonly Located[], withListsReplaced: Manifest[]): boolean {
  try {
    return sameJson(customise(provider, shipped), withListsReplaced);
  } catch (error) {
    if (isNotReady(error)) return false;
    throw error;
  }
}

/** A 409 only means that our cache was a step behind, and is left to the loop, like a dry run's stop and a bug. */
function failureOf(error: unknown, fallbackReason: string, { variables }: Inputs): unknown {
  if (!(error instanceof ExplainedError) || error instanceof DryRunStop || hasStatus(error, 409)) return error;
  const message = withoutVariableValues(error.message, variables);
  if (isNotReady(error) && error.reason in CONDITION_OF)
    return new (error instanceof Stalled ? Stalled : Waiting)(error.reason, message, {
      requeueAfterMs: error.requeueAfterMs,
    });
  if (error instanceof RenderError) {
    const fix = message.startsWith('no value') ? '; add them to the Secret that spec.configSecret names' : '';
    return new Stalled('ComponentsFetchError', `cannot render the components: ${message}${fix}`);
  }
  const problem = error instanceof BundleError ? error.reason : undefined;
  if (problem === 'UnknownKind' && error.message.includes(' cert-manager.io/')) {
    const advice =
      'this provider needs cert-manager, which the cluster lacks; install it, and knockon continues by itself';
    return new Waiting('CertManagerMissing', advice, { requeueAfterMs: 'backoff' });
  }
  if (problem === 'EmptyBundle') return new Stalled(problem, message);
  const reason = problem === 'Conflict' ? problem : fallbackReason;
  return problem === 'InvalidBundle'
    ? new Stalled(reason, message)
    : new Waiting(reason, message, { requeueAfterMs: 'backoff' });
}
