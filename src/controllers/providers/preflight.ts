import { conditionHolds } from '../../engine/conditions.ts';
import { Stalled, Waiting } from '../../engine/not-ready.ts';
import type { View } from '../../engine/view.ts';
import { keyOf } from '../../kube/objects.ts';
import { checkNotTooOld } from './downgrade.ts';
import { originOf } from './origin.ts';
import { counts, hasInstalled, type Provider } from './provider.ts';
import { coreKind, type ProviderKind, type ProviderObject } from './schema.ts';
import { compareSeries, CURRENT_CONTRACT, isVersion, seriesOf } from './versions.ts';

const CORE_NAME = 'cluster-api';
const LONGEST_UPGRADE = 3;

/** The checks that need no release, in upstream's order. */
export function preflight(provider: Provider, view: View, providerNamespaces: readonly string[]): void {
  const { kind, name, spec, object } = provider;
  if (spec.version && !isVersion(spec.version)) {
    throw new Stalled('IncorrectVersionFormat', 'spec.version: write it like v1.11.0, or leave it out for the latest');
  }
  if (spec.version) checkNotTooOld(object, spec.version);
  if (kind.type === 'core' && name !== CORE_NAME) {
    throw new Stalled('IncorrectCoreProviderNameReason', `metadata.name: a CoreProvider must be named ${CORE_NAME}`);
  }
  originOf(kind.type, name, spec);

  const holder = holderOf(view, kind, name, providerNamespaces);
  if (holder && holder.metadata.uid !== object.metadata.uid) {
    const message = `${kind.resource.kind} ${keyOf(holder.metadata)} exists already; delete one of the two`;
    throw new Waiting('MoreThanOneExists', message);
  }
  if (kind.type === 'core') return;
  const core = coreOf(view, providerNamespaces);
  if (!core || core.metadata.deletionTimestamp || !conditionHolds(core, 'Ready')) {
    const awaited = core ? `CoreProvider ${keyOf(core.metadata)} to be Ready` : `a CoreProvider named ${CORE_NAME}`;
    throw new Waiting('WaitingForCoreProviderReady', `waiting for ${awaited}`);
  }
}

export function coreOf(view: View, providerNamespaces: readonly string[]): ProviderObject | undefined {
  return holderOf(view, coreKind, CORE_NAME, providerNamespaces);
}

/** The checks of the release that was found, against what is installed. */
export function checkRelease(
  provider: Provider,
  { version, contract }: { version: string; contract: string },
  core: ProviderObject | undefined,
): void {
  const { kind, name, object } = provider;
  checkNotTooOld(object, version);
  const coreContract = core?.status?.contract;
  if (kind.type !== 'core' && contract === CURRENT_CONTRACT && coreContract !== CURRENT_CONTRACT) {
    const message = `${version} follows contract ${contract}, and the CoreProvider ${coreContract}; upgrade that first`;
    throw new Waiting('CAPIVersionIncompatibility', message);
  }

  // Cluster API's own providers drop the code that migrates from older versions.
  const { major, minor } = seriesOf(object.status?.installedVersion ?? version);
  const isLimited = (kind.type === 'core' || name === 'kubeadm') && major === 1 && minor >= 10;
  if (isLimited && compareSeries(seriesOf(version), { major, minor: minor + LONGEST_UPGRADE }) > 0) {
    throw new Stalled(
      'ComponentsUpgradeError',
      `spec.version: an upgrade may advance ${LONGEST_UPGRADE} minor versions at most; go to v${major}.${minor + LONGEST_UPGRADE} first`,
    );
  }
}

/** Of namesakes, the one that has installed something counts, or else the oldest, so a mistake harms only itself. */
function holderOf(
  view: View,
  kind: ProviderKind,
  name: string,
  providerNamespaces: readonly string[],
): ProviderObject | undefined {
  const rank = (object: ProviderObject): string =>
    `${hasInstalled(object) ? 0 : 1} ${object.metadata.creationTimestamp} ${object.metadata.namespace}`;
  return view
    .list(kind.watch, { where: (object) => object.metadata.name === name && counts(object, providerNamespaces) })
    .sort((a, b) => (rank(a) < rank(b) ? -1 : 1))[0];
}
