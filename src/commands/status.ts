import { displayName } from '../inspect/dependents.ts';
import { followSource, type SourceQuery } from '../inspect/source-status.ts';
import { StatusChecker, type StatusReport } from '../inspect/status-checker.ts';
import { readStatus, type Status } from '../inspect/status.ts';
import { SECOND, sleep, systemClock as clock } from '../kube/clock.ts';
import { formatDuration } from '../kube/durations.ts';
import { ExplainedError, hasStatus, isTransient } from '../kube/errors.ts';
import { parseSourceKind, parseSourceName } from '../sources/reference.ts';
import { connect } from './connect.ts';
import type { StatusFlags } from './inspect-flags.ts';
import { dependentNamed, namesOrKinds } from './names.ts';
import { operatorFrom } from './operator-flags.ts';
import { plain, print, printedAsData, printNotes, table } from './output.ts';
import { collectSooner } from './v8-flags.ts';
import { showSource, summarize, whoIsAwaited, whyStuck } from './source-status.ts';
import { changedSince, STATE_COLUMNS, stateCells, warningsOf } from './status-rows.ts';
import { showUnmanaged } from './unmanaged.ts';

/** Each look lists the cluster again, so a large one is left in peace for this many times as long as a look takes. */
const REST_PER_LOOK = 3;

/** What the command is asked about: dependents, or a source. */
interface Subject<T extends Status> {
  look(): Promise<T>;
  show(now: T, before: T | undefined, flags: StatusFlags): void;
  /** One line, for a terminal to show while `--wait` waits. */
  progress(now: T): string;
  /** What `--wait` is still waiting for, and what makes it give up before the timeout. */
  awaited(now: T): string | undefined;
  failure?(now: T): string | undefined;
}

export async function status(words: string[], flags: StatusFlags): Promise<void> {
  const { names, kinds } = namesOrKinds(words);
  if (flags.unmanaged && (words.length > 0 || flags.wait || flags.watch))
    throw new ExplainedError('--unmanaged lists whole namespaces, once; drop the names, --wait and --watch');
  collectSooner();
  const operator = operatorFrom(flags);
  const connection = await connect(flags);
  if (flags.unmanaged) return showUnmanaged(connection, flags, operator);
  const checker = new StatusChecker(connection.client, { waiting: flags.wait });
  const options = { mustSeeAll: flags.wait, operator };
  const source = sourceAmong([...names, ...kinds], connection.namespace, flags);
  if (source) {
    const look = await followSource(connection, checker, source, options);
    return follow({ look, show: showSource, progress: summarize, awaited: whoIsAwaited, failure: whyStuck }, flags);
  }
  if (flags.selector && names.length > 0) throw new ExplainedError('give names or -l, not both');
  const dependents = [...new Set(await Promise.all(names.map((name) => dependentNamed(connection, name))))];
  const look = (): Promise<Status> => readStatus(connection, checker, { names: dependents, kinds, ...options });
  const isFiltered = kinds.length > 0 || flags.selector !== undefined;
  return follow(
    {
      look,
      show: (now, before) => show(now, before, flags, isFiltered),
      progress: (now) => notCurrent(now) ?? '',
      awaited: notCurrent,
    },
    flags,
  );
}

/** Undefined if all the names are those of dependents. */
function sourceAmong(names: string[], namespace: string, { allNamespaces }: StatusFlags): SourceQuery | undefined {
  const partsOf = (name: string): string[] => name.trim().split(/\s*\/\s*/);
  const parse = (parts: string[]): SourceQuery | undefined => parseSourceName(parts.join('/'), namespace);
  const parts = names.map(partsOf).find((each) => parse(each) ?? parseSourceKind(each[0] ?? ''));
  if (!parts) return undefined;
  const source = parse(parts);
  if (!source) throw new ExplainedError(`"${parts.join('/')}" is not a source; write secret/NAME or configmap/NAME`);
  if (names.length > 1)
    throw new ExplainedError(`${parts.join('/')} is a source; name one source by itself, or else only dependents`);
  return allNamespaces && parts.length === 2 ? { ...source, namespace: undefined } : source;
}

/** Looks once, or until `--wait` ends, or for ever with `--watch`. */
async function follow<T extends Status>(subject: Subject<T>, flags: StatusFlags): Promise<void> {
  const giveUpAt = clock.elapsed() + flags.timeout;
  let shown: T | undefined;
  let lookedAt = clock.elapsed();
  let now = await subject.look();
  for (;;) {
    const awaited = subject.awaited(now) ?? (now.operator === 'running' ? undefined : 'no running operator was found');
    const failure = subject.failure?.(now);
    const isLast = flags.wait ? !awaited || failure !== undefined || clock.elapsed() >= giveUpAt : !flags.watch;
    if (flags.watch || isLast) {
      subject.show(now, shown, flags);
      shown = now;
    }
    if (isLast && flags.wait && awaited)
      throw new ExplainedError(failure ?? `gave up after ${formatDuration(flags.timeout)}: ${awaited}`);
    if (isLast) return;

    const clearProgress = flags.watch ? undefined : showProgress(subject.progress(now));
    const rest = Math.max(SECOND, REST_PER_LOOK * (clock.elapsed() - lookedAt));
    await sleep(clock, flags.wait ? Math.min(rest, giveUpAt - clock.elapsed()) : rest);
    lookedAt = clock.elapsed();
    now = await subject
      .look()
      .catch((error: unknown) => {
        if (!isTransient(error) && !hasStatus(error, 410)) throw error;
        return { ...now, notes: [`${error.message}; retrying`] };
      })
      .finally(clearProgress);
  }
}

/** Only on a terminal, and on standard error, so that logs and pipes get just the answer. Returns how to remove it. */
function showProgress(line: string): (() => void) | undefined {
  const { stderr } = process;
  if (!stderr.isTTY || process.env.TERM === 'dumb') return undefined;
  // A line that wraps could not be cleared.
  stderr.write(plain(line).slice(0, (stderr.columns || 80) - 1));
  return () => {
    stderr.cursorTo(0);
    stderr.clearLine(0);
  };
}

function notCurrent({ dependents }: Status): string | undefined {
  const count = dependents.filter(({ state }) => state !== 'Current').length;
  return count > 0 ? `${count} not current` : undefined;
}

export function statusTable(reports: readonly StatusReport[], withNamespace: boolean): string[] {
  const rows = reports.map((report) => [report.namespace ?? '', displayName(report), ...stateCells(report)]);
  return table([['NAMESPACE', 'DEPENDENT', ...STATE_COLUMNS], ...rows].map((row) => row.slice(withNamespace ? 0 : 1)));
}

/** After the first time, only what has changed. */
function show(now: Status, before: Status | undefined, flags: StatusFlags, isFiltered: boolean): void {
  const { output, allNamespaces = false } = flags;
  const changed = changedSince(before?.dependents, now.dependents);
  const notes = changedSince(before?.notes, now.notes);
  if ((before && changed.length + notes.length === 0) || printedAsData(output, { ...now, dependents: changed })) return;
  if (changed.length > 0) print(...statusTable(changed, allNamespaces).slice(before ? 1 : 0));
  else if (!before && !isFiltered)
    notes.push(
      `knockon looks after nothing ${allNamespaces ? 'here' : 'in this namespace (try -A)'}; --unmanaged lists what could opt in with knockon.dev/on-change=restart`,
    );
  printNotes([...warningsOf(changed), ...notes]);
}
