// What `knockon status secret/db` prints, and when its `--wait` ends.
import { PROGRESS } from '../inspect/change-progress.ts';
import { type DependentId, displayName } from '../inspect/dependents.ts';
import type { SourceStatus, UnmanagedUser } from '../inspect/source-status.ts';
import { listSome, nameSome } from '../kube/wording.ts';
import type { StatusFlags } from './inspect-flags.ts';
import { plain, print, printedAsData, printNotes, table } from './output.ts';
import { changedSince, STATE_COLUMNS, stateCells, warningsOf } from './status-rows.ts';

/** After the first time, a table has only the rows that have changed. */
export function showSource(now: SourceStatus, before: SourceStatus | undefined, { output }: StatusFlags): void {
  if (JSON.stringify(now) === JSON.stringify(before)) return;
  const notes = [...now.notes, ...notesOnUnmanaged(now)];
  if (printedAsData(output, { ...now, notes })) return;

  const dependents = changedSince(before?.dependents, now.dependents);
  const rows = [
    ...dependents.map((each) => [each.namespace ?? '', displayName(each), each.change, ...stateCells(each)]),
    ...changedSince(before?.unmanaged, now.unmanaged).map((each) => {
      const change = mayLack(each) ? 'unknown' : 'delivered';
      return [each.namespace ?? '', displayName(each), change, '-', 'Unmanaged', '', describeUnmanaged(each)];
    }),
  ];
  const header = ['NAMESPACE', 'DEPENDENT', 'CHANGE', ...STATE_COLUMNS];
  const lines = table([header, ...rows].map((row) => row.slice(spansNamespaces(now) ? 0 : 1)));
  if (rows.length > 0) print(...lines.slice(before ? 1 : 0), ...(before ? [] : ['']));
  print(plain(summarize(now)));
  const earlier = before && [...before.notes, ...notesOnUnmanaged(before)];
  printNotes([...warningsOf(dependents), ...changedSince(earlier, notes)]);
}

/** `secret/db in namespace shop: 1 delivered, 4 delivering, 1 waiting. Stage 2 is running.` */
export function summarize({ sources, dependents, unmanaged, partial }: SourceStatus): string {
  const lacking = unmanaged.filter(mayLack).length;
  const counts = [
    ...PROGRESS.map((word) => [dependents.filter(({ change }) => change === word).length, word] as const),
    [unmanaged.length, lacking > 0 ? `unmanaged (${lacking} may lack it)` : 'unmanaged'] as const,
  ];
  const tally = counts.flatMap(([count, word]) => (count > 0 ? `${count} ${word}` : [])).join(', ');
  const stages = sources.flatMap(({ stage, namespace }) =>
    stage ? `Stage ${stage} is running${sources.length > 1 ? ` in ${namespace}` : ''}.` : [],
  );
  const [name] = sources.map(displayName);
  const where = `${sources.length > 1 ? 'namespaces' : 'namespace'} ${nameSome(
    sources.map((each) => each.namespace),
    3,
  )}`;
  const nothing = `no dependent that ${partial ? 'you may see' : 'knockon knows'} uses it`;
  return [`${name} in ${where}: ${tally || nothing}.`, ...stages].join(' ');
}

/** Why waiting longer is of no use. */
export function whyStuck(status: SourceStatus): string | undefined {
  const causes = status.dependents
    .filter(({ change }) => change === 'stuck')
    .map((each) => `${nameOf(each, status)} (${each.reason}): ${each.message?.replace(/\.$/, '')}`);
  return causes.length > 0 ? plain(`the change is stuck at ${listSome(causes, 3)}`) : undefined;
}

/** A workload that has not opted in is waited for too, since its owner may be restarting it. */
export function whoIsAwaited(status: SourceStatus): string | undefined {
  const names = [
    ...status.dependents.filter(({ change }) => change !== 'delivered').map((each) => nameOf(each, status)),
    ...status.unmanaged
      .filter((each) => mayLack(each) && !each.onPurpose)
      .map((each) => `${nameOf(each, status)} (${each.why})`),
  ];
  return names.length > 0 ? `still waiting for ${nameSome(names)}` : undefined;
}

function notesOnUnmanaged(status: SourceStatus): string[] {
  const lacking = status.unmanaged.filter(mayLack);
  const note = (onPurpose: boolean, advice: string): string[] => {
    const names = lacking.filter((each) => each.onPurpose === onPurpose).map((each) => nameOf(each, status));
    return names.length > 0 ? [`${nameSome(names)} may lack the change, ${advice}`] : [];
  };
  return [
    ...note(false, 'and knockon will not deliver it: restart the pods, and opt in with knockon.dev/on-change=restart'),
    ...note(true, 'but --wait passes over what has opted out, ignores the source, or belongs to another controller'),
  ];
}

function mayLack({ olderPods }: UnmanagedUser): boolean {
  return olderPods !== 0;
}

function describeUnmanaged({ why, onPurpose, pods, olderPods }: UnmanagedUser): string {
  const reason = onPurpose ? 'It is left alone on purpose' : why.replace(/^./, (first) => first.toUpperCase());
  if (pods === undefined) return `${reason}. Whether its pods are older than the change could not be checked.`;
  return `${reason}. ${olderPods === 0 ? 'No pod is' : `${olderPods} of ${pods} pods are`} older than the change.`;
}

function spansNamespaces({ sources, dependents, unmanaged }: SourceStatus): boolean {
  return new Set([...sources, ...dependents, ...unmanaged].map(({ namespace }) => namespace)).size > 1;
}

function nameOf(id: DependentId, status: SourceStatus): string {
  return `${displayName(id)}${id.namespace && spansNamespaces(status) ? ` in ${id.namespace}` : ''}`;
}
