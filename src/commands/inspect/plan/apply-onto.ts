import { managersOf } from '../../../engine/managed-fields.ts';
import { isJsonObject, type JsonObject, parseJson, valueAt } from '../../../kube/json.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import type { Planned } from './stored-form.ts';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const QUANTITY_UNITS: Record<string, number> = {
  '': 1,
  m: 1e-3,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  Ki: 2 ** 10,
  Mi: 2 ** 20,
  Gi: 2 ** 30,
  Ti: 2 ** 40,
};

/**
 * What a live object would be once a manifest is applied to it. It is worked out here, since the server's own dry
 * run takes the right to write. A spec that would come out the same is the live one itself, defaults and all.
 */
export function applyOnto(live: KubeObject, manifest: Planned['object']): Planned['object'] {
  const lastApplied = parseJson(live.metadata.annotations?.[LAST_APPLIED] ?? '');
  /** Applying removes what an earlier apply put there, and leaves what others did. */
  const wasApplied = (path: readonly string[]): boolean => {
    if (lastApplied) return valueAt(lastApplied, path) !== undefined;
    return managersOf(live.metadata.managedFields, ...path).some(
      ({ manager, operation }) => operation === 'Apply' || manager === 'helm',
    );
  };
  const merged = (...path: string[]): JsonObject => {
    const kept = Object.entries(valueAt(live, path) ?? {}).filter(([key]) => !wasApplied([...path, key]));
    return { ...Object.fromEntries(kept), ...(valueAt(manifest, path) as JsonObject | undefined) };
  };

  const isSame = (path: readonly string[]): boolean => {
    const [wanted, found] = [valueAt(manifest, path), valueAt(live, path)];
    const losesSomething = ['annotations', 'labels'].some((map) =>
      Object.keys(valueAt(found, ['metadata', map]) ?? {}).some(
        (key) => valueAt(wanted, ['metadata', map, key]) === undefined && wasApplied([...path, 'metadata', map, key]),
      ),
    );
    return isWithin(wanted, found) && !losesSomething && isWithin(valueAt(lastApplied, path), wanted);
  };
  const spec =
    isSame(['spec', 'template']) && valueAt(manifest, ['spec', 'template'])
      ? { ...(manifest.spec as JsonObject), template: valueAt(live, ['spec', 'template']) }
      : manifest.spec;
  const keptMetadata = {
    labels: merged('metadata', 'labels'),
    annotations: merged('metadata', 'annotations'),
  } as Record<string, Record<string, string>>;
  return {
    ...live,
    ...manifest,
    metadata: { ...live.metadata, ...keptMetadata, resourceVersion: manifest.metadata.resourceVersion },
    data: merged('data'),
    binaryData: merged('binaryData'),
    spec: isSame(['spec']) && isSame(['spec', 'template']) ? valueAt(live, ['spec']) : spec,
    status: valueAt(live, ['status']),
  };
}

/** Whether `found` is `wanted` with the server's defaults filled in, its zero values left out and its quantities respelled. */
function isWithin(wanted: unknown, found: unknown): boolean {
  if (Array.isArray(wanted)) {
    // Reloader's variables are in no manifest, and an apply leaves them.
    const items = (Array.isArray(found) ? (found as unknown[]) : []).filter(
      (item) => !String(valueAt(item, ['name'])).startsWith('STAKATER_'),
    );
    return wanted.length === items.length && wanted.every((item, index) => isWithin(item, items[index]));
  }
  if (isJsonObject(wanted)) {
    const lists = ['env', 'envFrom', 'volumeMounts', 'volumes', 'initContainers', 'args', 'command', 'items'];
    const hasAmounts = (name: string): boolean => name === 'limits' || name === 'requests';
    return (
      lists.every((name) => name in wanted || isWithin([], valueAt(found, [name]))) &&
      Object.entries(wanted).every(([name, value]) =>
        hasAmounts(name)
          ? isWithin(amounts(value), amounts(valueAt(found, [name])))
          : isWithin(value, valueAt(found, [name])),
      )
    );
  }
  return wanted === undefined || wanted === null || wanted === found || (found === undefined && !wanted);
}

function amounts(quantities: unknown): JsonObject {
  return Object.fromEntries(
    Object.entries(quantities ?? {}).map(([name, quantity]) => {
      const [, number, unit = ''] = /^([\d.]+)([a-zA-Z]*)$/.exec(String(quantity)) ?? [];
      return [name, Math.round(Number(number) * (QUANTITY_UNITS[unit] ?? NaN) * 1000) || String(quantity)];
    }),
  );
}
