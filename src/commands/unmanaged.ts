import { displayName } from '../inspect/dependents.ts';
import type { Connection, Reach } from '../inspect/survey.ts';
import { readUnmanaged } from '../inspect/unmanaged.ts';
import { systemClock } from '../kube/clock.ts';
import { formatDuration } from '../kube/durations.ts';
import { nameSome } from '../kube/wording.ts';
import type { StatusFlags } from './inspect-flags.ts';
import { print, printedAsData, printNotes, table } from './output.ts';

/** `knockon status --unmanaged` */
export async function showUnmanaged(
  connection: Connection,
  { output, allNamespaces, selector }: StatusFlags,
  operator: Reach['operator'],
): Promise<void> {
  const unmanaged = await readUnmanaged(connection, operator);
  if (printedAsData(output, unmanaged)) return;

  const { workloads, notes, partial } = unmanaged;
  const rows = workloads.map((workload) => {
    const { namespace = '', sources, pods, olderPods } = workload;
    const changedAt = sources[0]?.changedAt;
    return [
      namespace,
      displayName(workload),
      pods === undefined ? '?' : `${olderPods} of ${pods}`,
      changedAt ? `${formatDuration(Math.max(0, systemClock.now() - Date.parse(changedAt)))} ago` : '?',
      nameSome(sources.map(({ source }) => source)),
    ];
  });
  const header = ['NAMESPACE', 'WORKLOAD', 'PODS OLDER THAN CONFIG', 'CONFIG CHANGED', 'SOURCES'];
  if (rows.length > 0) {
    print(...table([header, ...rows].map((row) => row.slice(allNamespaces ? 0 : 1))));
    notes.push(
      'opt a workload in with knockon.dev/on-change=restart; that restarts nothing, so restart older pods yourself',
    );
  } else {
    const where = allNamespaces ? '' : ` in namespace ${connection.namespace}`;
    print(
      `Found no workload${selector ? ' with these labels' : ''}${where} that uses a ConfigMap or Secret and has not opted in${partial ? ', of those that you may see' : ''}${allNamespaces ? '' : ' (try -A)'}.`,
    );
  }
  printNotes(notes);
}
