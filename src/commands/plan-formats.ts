// A plan as text for a terminal, and as Markdown for a pull request.
import { markdownTable } from 'markdown-table';
import { describeCauses } from '../delivery/record.ts';
import { displayName } from '../inspect/dependents.ts';
import type { Forecast } from '../inspect/plan/forecast.ts';
import type { Finding } from '../inspect/plan/objects.ts';
import type { PlannedCause, Prediction } from '../inspect/plan/prediction.ts';
import { nameSome } from '../kube/wording.ts';
import { plain, table } from './output.ts';

interface Section {
  title: string;
  columns: string[];
  rows: string[][];
}

export function planAsText(forecast: Forecast): string {
  const sections = sectionsOf(forecast).map(({ title, columns, rows }) =>
    [`${title}:`, ...table([columns.map((column) => column.toUpperCase()), ...rows], '  ')].join('\n'),
  );
  return [summaryOf(forecast), ...sections].join('\n\n');
}

export function planAsMarkdown(forecast: Forecast): string {
  const sections = sectionsOf(forecast).map(
    ({ title, columns, rows }) =>
      `**${title}**\n\n${markdownTable([columns, ...rows.map((row) => row.map(escapeMarkdown))], { alignDelimiters: false })}`,
  );
  return [summaryOf(forecast), ...sections, ...forecast.notes.map((note) => `> ${escapeMarkdown(note)}`)].join('\n\n');
}

function summaryOf({ breaks, invalid, unknown, deliveries, rollouts, undelivered, unread }: Forecast): string {
  const count = ({ length }: readonly unknown[], one: string, many = `${one}s`): string[] =>
    length > 0 ? [`${length} ${length === 1 ? one : many}`] : [];
  const [possible, certain] = [
    deliveries.filter((each) => each.uncertain),
    deliveries.filter((each) => !each.uncertain),
  ];
  const found = [
    ...count(breaks, 'break'),
    ...count(invalid, 'invalid annotation'),
    ...count(unknown, 'change that it cannot judge', 'changes that it cannot judge'),
    ...count(certain, 'delivery', 'deliveries'),
    ...count(possible, 'possible delivery', 'possible deliveries'),
    ...count(rollouts, 'rollout'),
    ...count(undelivered, 'workload left with old content', 'workloads left with old content'),
  ];
  const [notRead] = count(unread, 'changed file was', 'changed files were');
  if (found.length === 0 && notRead) return `These manifests would restart or reload nothing. ${notRead} not read.`;
  if (found.length === 0) return 'Nothing would be restarted or reloaded, and knockon found no problem.';
  return `knockon found ${new Intl.ListFormat('en-GB').format(found)}.`;
}

function sectionsOf({ breaks, invalid, unknown, deliveries, rollouts, undelivered }: Forecast): Section[] {
  const findings = (title: string, subject: string, list: Finding[]): Section => ({
    title,
    columns: ['Namespace', subject, 'Because'],
    rows: list.map((each) => [
      each.namespace ?? '',
      each.kind === 'File' ? each.name : displayName(each),
      each.message,
    ]),
  });
  const row = (each: Prediction): string[] => [
    each.namespace ?? '',
    displayName(each),
    each.causes.map(describeCause).join(', '),
  ];
  const columns = ['Namespace', 'Dependent', 'Changed'];
  const sections = [
    findings('Would break', 'Dependent', breaks),
    findings('Invalid annotations', 'Object', invalid),
    findings('Cannot be judged', 'Object', unknown),
    {
      title: 'knockon would deliver',
      columns: [...columns, 'Action'],
      rows: deliveries.map((each) => [
        ...row(each),
        `${each.uncertain ? 'may ' : ''}${each.action}${each.stage ? ` in stage ${each.stage}` : ''}${each.check ? `, if "${each.check}" passes` : ''}${each.why ? `: ${each.why}` : ''}`,
      ]),
    },
    {
      title: 'Changed by the manifests themselves',
      columns: [...columns, 'Because'],
      rows: rollouts.map((each) => [...row(each), describeRollout(each)]),
    },
    {
      title: 'Would keep the old content',
      columns: [...columns, 'Because'],
      rows: undelivered.map((each) => [
        ...row(each),
        `${each.action === 'notify' ? 'on-change is notify' : (each.why ?? 'it is ignored')}${each.uncertain ? ', if a value changes' : ''}`,
      ]),
    },
  ];
  return sections.filter(({ rows }) => rows.length > 0);
}

function describeRollout({ why = '', uncertain, fields = [] }: Prediction): string {
  return `${why}${uncertain ? ', if a value changes' : ''}${fields.length > 0 ? ` (${nameSome(fields, 3)})` : ''}`;
}

function describeCause(cause: PlannedCause): string {
  return `${describeCauses([cause])}${cause.producer ? ` from ${cause.producer}` : ''}`;
}

/**
 * A pull request's author chooses these names, and must not be able to write a link, a mention or a row. GitHub and
 * GitLab look for mentions, references and emoji after Markdown's escapes are gone, so a zero-width space splits those.
 */
function escapeMarkdown(text: string): string {
  return plain(text)
    .replace(/@|[#!](?=\d)|\bGH-(?=\d)|:(?=[-+\w]+:)/gi, '$&\u200b')
    .replace(/[\\`*_[\]<>|~&#!$]|:(?=\/\/)|(?<=www)\./gi, '\\$&');
}
