import { isJsonObject, sameJson, valueAt } from '../../kube/json.ts';

/** The paths at which two values differ, like `spec.containers[web].image`. They hold names, and never a value. */
export function changedFields(was: unknown, is: unknown, path = ''): string[] {
  if (sameJson(was, is)) return [];
  const [had, has] = [byName(was), byName(is)];
  if (had && has) {
    const names = [...new Set([...has.keys(), ...had.keys()])];
    const found = names.flatMap((name) => changedFields(had.get(name), has.get(name), `${path}[${name}]`));
    // Only their order differs.
    return found.length > 0 ? found : [path];
  }
  if (!isJsonObject(was) || !isJsonObject(is)) return [path];
  return Object.keys({ ...is, ...was }).flatMap((name) =>
    changedFields(valueAt(was, [name]), valueAt(is, [name]), path ? `${path}.${name}` : name),
  );
}

/** Undefined for anything but a list whose items all have a name. */
function byName(list: unknown): Map<string, unknown> | undefined {
  if (!Array.isArray(list)) return undefined;
  const items = new Map<string, unknown>();
  for (const item of list as unknown[]) {
    const name = valueAt(item, ['name']);
    if (typeof name !== 'string') return undefined;
    items.set(name, item);
  }
  return items;
}

/** What makes an object roll: the changes to its pod template, or if it has none, to its spec. */
export function fieldsThatRoll(was: unknown, is: unknown): string[] {
  const fields = changedFields(valueAt(was, ['spec']), valueAt(is, ['spec']), 'spec');
  const inTemplate = fields.filter((field) => /^spec\.[\w.]*template\b/i.test(field));
  return inTemplate.length > 0 ? inTemplate : fields;
}
