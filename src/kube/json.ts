export type JsonObject = Record<string, unknown>;

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** What lies at a path of fields, or undefined if the path leads nowhere. */
export function valueAt(value: unknown, path: readonly string[]): unknown {
  return path.reduce(
    (parent, name) => (isJsonObject(parent) && Object.hasOwn(parent, name) ? parent[name] : undefined),
    value,
  );
}

/** The limit on what users write, in files and in the cluster. Real objects stay under 30. */
export const DEEPEST_NESTING = 200;

export function isDeeperThan(value: unknown, depth: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return depth === 0 || Object.values(value).some((below) => isDeeperThan(below, depth - 1));
}

/** A copy in which the lists and objects below this depth are null. */
export function cutAtDepth(value: unknown, depth: number): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (depth === 0) return null;
  if (Array.isArray(value)) return value.map((item) => cutAtDepth(item, depth - 1));
  return Object.fromEntries(Object.entries(value).map(([name, below]) => [name, cutAtDepth(below, depth - 1)]));
}

/** JSON with sorted keys, so that equal values give equal text. */
export function canonicalJson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join(',')}]`;
  if (!isJsonObject(value)) return JSON.stringify(value ?? null);
  // Every pod template passes through here, so this makes as little garbage as it can.
  let fields = '';
  for (const name of Object.keys(value).sort())
    if (value[name] !== undefined) fields += `${fields && ','}${JSON.stringify(name)}:${canonicalJson(value[name])}`;
  return `{${fields}}`;
}

/** Whether both would give the same `canonicalJson`. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((item, index) => sameJson(item, b[index]));
  if (!isJsonObject(a) || !isJsonObject(b)) return canonicalJson(a) === canonicalJson(b);
  const names = definedNames(a);
  return (
    names.length === definedNames(b).length &&
    names.every((name) => Object.hasOwn(b, name) && b[name] !== undefined && sameJson(a[name], b[name]))
  );
}

function definedNames(object: JsonObject): string[] {
  return Object.keys(object).filter((name) => object[name] !== undefined);
}

/** Gives undefined for text that is not JSON: the parser's own error quotes the text, which may be secret. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
