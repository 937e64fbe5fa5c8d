import { keyOf } from '../kube/objects.ts';
import { consumptionOf, type Selection } from '../sources/consumption.ts';
import { sourceMetadata } from '../sources/metadata.ts';
import { type SourceId, sourceName } from '../sources/reference.ts';
import { dependentsIn, displayName, idOf, isIgnored } from './dependents.ts';
import { reportOf, StatusChecker, type StatusReport } from './status-checker.ts';
import { type Connection, survey } from './survey.ts';

export interface Graph {
  sources: (SourceId & { id: string; missing: boolean })[];
  dependents: (Omit<StatusReport, 'state'> & { id: string; state: StatusReport['state'] | 'Unmanaged' })[];
  /** From a source to a dependent. */
  edges: (Selection & { from: string; to: string })[];
  notes: string[];
}

export async function readGraph(connection: Connection): Promise<Graph> {
  const namespace = connection.flags.allNamespaces ? undefined : connection.namespace;
  const surveyed = await survey(connection, { namespace });
  const { view, kinds, notes, partial } = surveyed;
  const dependents = dependentsIn(view, kinds, namespace).filter(surveyed.isSelected);
  const statuses = await new StatusChecker(connection.client).check(surveyed, dependents);

  const sources = new Map<string, SourceId>();
  const drawn: Graph = { sources: [], dependents: [], edges: [], notes: [...notes] };
  for (const [index, dependent] of dependents.entries()) {
    const dependentStatus = statuses[index];
    const references = dependent.kind
      .references(dependent.object, view)
      .map(surveyed.lessIgnoredKeys)
      .filter((reference) => !isIgnored(reference));
    if (!dependentStatus && references.length === 0) continue;
    const { kind, namespace, name } = idOf(dependent);
    const id = displayName({ kind, name: keyOf({ namespace, name }) });
    drawn.dependents.push({
      id,
      ...(dependentStatus ? reportOf(dependent, dependentStatus) : { kind, namespace, name, state: 'Unmanaged' }),
    });
    for (const { name: from, selection } of consumptionOf(references, () => undefined, undefined)) {
      drawn.edges.push({ from, to: id, ...selection });
    }
    for (const { source } of references) sources.set(sourceName(source), source);
  }
  const isListed = (source: SourceId): boolean => !partial && (namespace ?? source.namespace) === source.namespace;
  drawn.sources = [...sources].map(([id, source]) => ({
    id,
    ...source,
    missing: isListed(source) && !view.get(sourceMetadata[source.kind], source),
  }));

  return drawn;
}
