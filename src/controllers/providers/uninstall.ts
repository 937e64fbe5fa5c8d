import { describeEntry } from '../../bundles/inventory.ts';
import { describeRemoved, removeBundle } from '../../bundles/remove.ts';
import type { Target } from '../../bundles/target.ts';
import { Waiting } from '../../engine/not-ready.ts';
import type { View } from '../../engine/view.ts';
import { DryRunStop } from '../../engine/write-guard.ts';
import { ExplainedError } from '../../kube/errors.ts';
import { keyOf } from '../../kube/objects.ts';
import { listSome } from '../../kube/wording.ts';
import { dropDownloads } from './download/downloads.ts';
import { counts, hasInstalled, ownerOf, type Provider, type ProviderContext } from './provider.ts';
import { providerKinds } from './schema.ts';

/** Removes what the inventory lists or, to `orphan` it, releases it. Otherwise it throws `Waiting`. It needs neither the spec nor any source. */
export async function uninstall(
  ctx: ProviderContext,
  target: Target,
  provider: Pick<Provider, 'kind' | 'object'>,
  orphan: boolean,
): Promise<void> {
  const { kind, object } = provider;
  if (hasInstalled(object)) {
    if (kind.type === 'core' && !orphan) checkUnneeded(ctx.view, ctx.runtime.settings.providerNamespaces);
    ctx.checkNotPaused();
  }
  try {
    const removed = await removeBundle(target, ownerOf(provider), object.status?.inventory, () => orphan);
    const done = describeRemoved(removed);
    if (done) ctx.event('Normal', 'Removed', `knockon ${done}`);
    const held = removed.held.map(describeEntry);
    if (held.length > 0) throw new ExplainedError(`waiting for the finalizers of ${listSome(held)}`);
    await dropDownloads(ctx, object);
  } catch (error) {
    if (!(error instanceof ExplainedError) || error instanceof DryRunStop) throw error;
    throw new Waiting('OldComponentsDeletionError', error.message, { requeueAfterMs: 'backoff' });
  }
}

function checkUnneeded(view: View, providerNamespaces: readonly string[]): void {
  const dependents = providerKinds
    .filter(({ type }) => type !== 'core')
    .flatMap(({ watch, resource }) =>
      view
        .list(watch, { where: (other) => counts(other, providerNamespaces) && hasInstalled(other) })
        .map(({ metadata }) => `${resource.kind} ${keyOf(metadata)}`),
    );
  if (dependents.length > 0) {
    const message = `other providers need the core provider; delete them first: ${listSome(dependents.sort())}`;
    throw new Waiting('CoreProviderInUse', message);
  }
}
