import { readGraph } from '../inspect/graph.ts';
import type { Connection } from '../inspect/survey.ts';
import { systemClock } from '../kube/clock.ts';
import { formatTime } from '../kube/objects.ts';
import { formatSelector } from '../kube/selectors.ts';
import { connect } from './connect.ts';
import { readContextNames } from './contexts.ts';
import { asDot, asHtml, asMermaid, type Origin } from './graph-formats.ts';
import type { ClusterFlags, OutputFlags } from './inspect-flags.ts';
import { print, printedAsData, printNotes } from './output.ts';

export async function graph(flags: ClusterFlags & OutputFlags): Promise<void> {
  const connection = await connect(flags);
  const drawn = await readGraph(connection);
  if (printedAsData(flags.output, drawn)) return;
  if (flags.output === 'html') print(asHtml(drawn, originOf(connection, flags)));
  else print((flags.output === 'dot' ? asDot : asMermaid)(drawn));
  printNotes(drawn.notes);
}

function originOf({ server, namespace }: Connection, flags: ClusterFlags): Origin {
  const { inUse } = readContextNames(flags);
  const labels = flags.selector ? `, labels ${formatSelector(flags.selector)}` : '';
  return {
    cluster: inUse ? `${inUse} (${server.host})` : server.host,
    scope: `${flags.allNamespaces ? 'all namespaces' : `namespace ${namespace}`}${labels}`,
    readAt: formatTime(systemClock.now()),
  };
}
