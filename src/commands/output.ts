import { stripVTControlCharacters } from 'node:util';
import textTable from 'text-table';
import type { PinnedPods } from '../controllers/controller.ts';
import { formatYaml } from '../kube/manifests.ts';

const COLOURS: Record<string, number> = {
  Current: 32,
  Waiting: 33,
  Delivering: 36,
  Stale: 31,
  Blocked: 31,
  Unknown: 35,
};

/** Names and messages come from the cluster, and must not be able to move the cursor or forge a line. */
export function plain(text: string): string {
  return text.replace(/\p{Cc}+/gu, ' ');
}

export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${line}\n`).join(''));
}

/** On standard error, so that the answer itself can be piped. */
export function printNotes(notes: Iterable<string>): void {
  for (const note of notes) process.stderr.write(`Note: ${plain(note)}\n`);
}

/** Prints `data` if the format is one for programs, and says whether it was. */
export function printedAsData(format: string | undefined, data: object): boolean {
  if (format === 'json') print(JSON.stringify(data, null, 2));
  if (format === 'yaml') process.stdout.write(`---\n${formatYaml(JSON.parse(JSON.stringify(data)))}`);
  return format === 'json' || format === 'yaml';
}

/** Lines up columns as kubectl does. A cell that is a state is coloured, on a terminal. */
export function table(rows: readonly (readonly string[])[], indent = ''): string[] {
  const cells = rows.map((row) => row.map((cell) => coloured(plain(cell))));
  const text = textTable(cells, { hsep: '   ', stringLength: (cell) => stripVTControlCharacters(cell).length });
  return text.split('\n').map((line) => indent + line);
}

function coloured(cell: string): string {
  const wanted = process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  return wanted && Object.hasOwn(COLOURS, cell) ? `\x1b[${COLOURS[cell]}m${cell}\x1b[0m` : cell;
}

export function describePinned({ pinned, total }: PinnedPods): string {
  const others =
    pinned < total
      ? ' A pod is pinned when it is replaced, unless the Warning WebhookMissed says that the webhook is out of reach.'
      : '';
  return `${pinned} of ${total} pods are pinned.${others}`;
}
