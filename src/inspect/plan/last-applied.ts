import { isJsonObject, parseJson, valueAt } from '../../kube/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { OPERATOR_NAME } from '../../names.ts';

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

export interface LastApplied {
  /** What it set. Helm without server-side apply also counts as having set the server's defaults. */
  fields: unknown;
  serverSide: boolean;
}

/** The earlier apply that this manifest follows. Of several who apply to one object, it is the one most like it. */
export function lastAppliedTo(live: KubeObject, manifest: object): LastApplied {
  const { annotations, managedFields = [] } = live.metadata;
  const noted = parseJson(annotations?.[LAST_APPLIED] ?? '');
  if (noted) return { fields: noted, serverSide: false };
  const everyones = managedFields.map(({ fieldsV1 }) => fieldsV1);
  const [closest] = managedFields
    .filter(({ manager, operation }) => manager === 'helm' || (operation === 'Apply' && manager !== OPERATOR_NAME))
    .map(({ fieldsV1, operation }) => ({
      fields: ownedPart(live, fieldsV1, everyones),
      serverSide: operation === 'Apply',
    }))
    .sort((a, b) => fieldsInCommon(b.fields, manifest) - fieldsInCommon(a.fields, manifest));
  return closest ?? { fields: undefined, serverSide: false };
}

/** `owned` and `everyones` are in the notation of `managedFields`. What nobody owns a part of is owned whole. */
function ownedPart(value: unknown, owned: unknown, everyones: readonly unknown[]): unknown {
  if (!everyones.some((fields) => namesIn(fields).length > 0)) return value;
  const below = (name: string, part: unknown): unknown =>
    ownedPart(
      part,
      valueAt(owned, [name]),
      everyones.map((fields) => valueAt(fields, [name])),
    );
  if (Array.isArray(value)) {
    const keys = namesIn(owned).map((name) => ({ name, key: Object.entries(parseJson(name.slice(2)) ?? {}) }));
    return value.flatMap((item) => {
      const match = keys.find(({ key }) => key.every(([field, wanted]) => valueAt(item, [field]) === wanted));
      return match ? [below(match.name, item)] : [];
    });
  }
  const fields = namesIn(owned).map((name) => [name.slice(2), below(name, valueAt(value, [name.slice(2)]))]);
  return Object.fromEntries(fields);
}

function namesIn(fields: unknown): string[] {
  return Object.keys(fields ?? {}).filter((name) => name !== '.');
}

function fieldsInCommon(a: unknown, b: unknown): number {
  if (a === undefined || b === undefined) return 0;
  return isJsonObject(a)
    ? Object.keys(a).reduce((sum, name) => sum + fieldsInCommon(a[name], valueAt(b, [name])), 0)
    : 1;
}
