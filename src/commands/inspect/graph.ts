import { keyOf } from '../../kube/objects.ts';
import { consumptionOf } from '../../sources/consumption.ts';
import { sourceMetadata } from '../../sources/metadata.ts';
import { type SourceId, sourceName } from '../../sources/reference.ts';
import { dependentsIn, displayName, idOf, isIgnored } from './dependents.ts';
import type { ClusterFlags, OutputFlags } from './flags.ts';
import { asDot, asHtml, asMermaid, type Graph } from './graph-formats.ts';
import { print, printedAsData, printNotes } from './output.ts';
import { Examiner, reportOf } from './standings.ts';
import { connect, survey } from './survey.ts';

export async function graph(flags: ClusterFlags & OutputFlags): Promise<void> {
  const connection = await connect(flags);
  const namespace = flags.allNamespaces ? undefined : connection.namespace;
  const surveyed = await survey(connection, { namespace });
  const { view, kinds, notes, partial } = surveyed;
  const dependents = dependentsIn(view, kinds, namespace);
  const standings = await new Examiner(connection.client).examine(surveyed, dependents);

  const sources = new Map<string, SourceId>();
  const drawn: Graph = { sources: [], dependents: [], edges: [], notes: [...notes] };
  for (const [index, dependent] of dependents.entries()) {
    const standing = standings[index];
    const references = dependent.kind
      .references(dependent.object, view)
      .map(surveyed.lessIgnoredKeys)
      .filter((reference) => !isIgnored(reference));
    if (!standing && references.length === 0) continue;
    const { kind, namespace, name } = idOf(dependent);
    const id = displayName({ kind, name: keyOf({ namespace, name }) });
    drawn.dependents.push({
      id,
      ...(standing ? reportOf(dependent, standing) : { kind, namespace, name, state: 'Unmanaged' }),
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

  if (printedAsData(flags.output, drawn)) return;
  print((flags.output === 'html' ? asHtml : flags.output === 'dot' ? asDot : asMermaid)(drawn));
  printNotes(notes);
}
