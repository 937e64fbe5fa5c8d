// Going back a minor version is safe while the older release can still read all that is stored.
import { isCrd } from '../../bundles/inventory.ts';
import { objectsAt } from '../../bundles/relocate.ts';
import type { Located } from '../../bundles/target.ts';
import { findCondition } from '../../engine/conditions.ts';
import { Stalled } from '../../engine/not-ready.ts';
import type { Client } from '../../kube/client.ts';
import { valueAt } from '../../kube/json.ts';
import { listSome } from '../../kube/wording.ts';
import type { ProviderObject } from './schema.ts';
import { compareSeries, seriesOf } from './versions.ts';

export function isDowngrade(from: string | undefined, to: string): boolean {
  return from !== undefined && compareSeries(seriesOf(to), seriesOf(from)) < 0;
}

/** The last two minor versions that have been available here, oldest first, with `version` as the later one. */
export function withAvailable(known: readonly string[] | undefined, version: string): string[] {
  return [...(known ?? []).filter((each) => isDowngrade(version, each)), version].slice(-2);
}

/** Where none is stored yet, a provider that is Ready has shown its version to work. */
export function availableVersionsOf(object: ProviderObject): string[] | undefined {
  const { availableVersions, installedVersion } = object.status ?? {};
  const isReady = findCondition(object, 'Ready')?.status === 'True';
  return availableVersions ?? (isReady && installedVersion ? [installedVersion] : undefined);
}

/** A version older than any that has run here is more likely a typo than a way back. */
export function checkNotTooOld(object: ProviderObject, version: string): void {
  const [oldest] = availableVersionsOf(object) ?? [];
  if (isDowngrade(oldest, version)) refuse(object, version, `the way back leads no further than ${oldest}`);
}

export async function checkStoredVersions(
  client: Client,
  object: ProviderObject,
  version: string,
  shipped: readonly Located[],
): Promise<void> {
  if (!isDowngrade(object.status?.installedVersion, version)) return;
  const moved: string[] = [];
  for (const { manifest, resource } of shipped.filter((each) => isCrd(each.manifest))) {
    const { name } = manifest.metadata;
    const stored = valueAt(await client.get(resource, { name }), ['status', 'storedVersions']);
    const known = objectsAt(manifest, 'spec', 'versions').map((each) => each.name);
    const unknown = Array.isArray(stored) ? stored.filter((each) => !known.includes(each)) : [];
    if (unknown.length > 0) moved.push(`${name} at ${unknown.join(', ')}`);
  }
  if (moved.length > 0) refuse(object, version, `it does not know what may be stored: ${listSome(moved, 3)}`);
}

function refuse({ status }: ProviderObject, version: string, why: string): never {
  throw new Stalled(
    'UnsupportedProviderDowngradeReason',
    `spec.version: ${status?.installedVersion} is installed, and cannot go back to ${version}, since ${why}; set a later version`,
  );
}
