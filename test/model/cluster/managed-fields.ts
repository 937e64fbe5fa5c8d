// Who last wrote each field, as the API server records it for writes other than server-side apply.

/** The values of a source's data, and of a workload's annotations and spec, by their paths as JSON. */
function leavesOf(object): Map<string, string> {
  const leaves = new Map<string, string>();
  const visit = (value, path: string[]) => {
    if (Array.isArray(value) && value.every((item) => item.name))
      for (const item of value) visit(item, [...path, `k:{"name":"${item.name}"}`]);
    else if (typeof value === 'object' && !Array.isArray(value))
      for (const [name, below] of Object.entries(value)) visit(below, [...path, `f:${name}`]);
    else if (value !== undefined) leaves.set(path.join('\n'), JSON.stringify(value));
  };
  visit({ data: object?.data, spec: object?.spec, metadata: { annotations: object?.metadata.annotations } }, []);
  return leaves;
}

function pathsIn(fields, prefix = ''): string[] {
  return Object.entries(fields).flatMap(([name, below]) =>
    Object.keys(below).length > 0 ? pathsIn(below, `${prefix}${name}\n`) : prefix + name,
  );
}

function fieldsOf(paths: string[]): object {
  const fields = {};
  for (const path of paths) path.split('\n').reduce((parent, name) => (parent[name] ??= {}), fields);
  return fields;
}

/** The writer takes the fields that it changed. A write that only removes fields leaves no trace of its writer. */
export function managedFieldsAfter(before, after, writer: { manager: string; subresource?: string }, time: string) {
  const [was, is] = [leavesOf(before), leavesOf(after)];
  const changed = [...is.keys()].filter((path) => was.get(path) !== is.get(path));
  const isWriter = ({ manager, subresource }) => manager === writer.manager && subresource === writer.subresource;
  const entries = [...(before?.metadata.managedFields ?? [])];
  if (!entries.some(isWriter))
    entries.push({
      ...writer,
      operation: 'Update',
      apiVersion: after.apiVersion,
      fieldsType: 'FieldsV1',
      fieldsV1: {},
    });
  return entries.flatMap((entry) => {
    const kept = pathsIn(entry.fieldsV1).filter((path) => is.has(path) && !changed.includes(path));
    const gained = isWriter(entry) ? changed : [];
    if (kept.length + gained.length === 0) return [];
    return { ...entry, time: gained.length > 0 ? time : entry.time, fieldsV1: fieldsOf([...kept, ...gained]) };
  });
}
