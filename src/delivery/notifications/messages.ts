// What a receiver is sent. Names and messages come from the cluster, so chat formats carry them only as plain text.
import { labelOf } from '../../engine/view.ts';
import { nameSome, shorten } from '../../kube/wording.ts';
import { type Cause, describeCauses } from '../record.ts';
import { mostUrgentFirst, type Outcome, type OutcomeName, OUTCOMES } from './outcome.ts';
import type { Receiver } from './receivers.ts';

/** A summary as plain JSON, from which the chat formats are made. Programs read it, so its fields are for good. */
export interface Notification {
  /** The most urgent among its dependents. */
  outcome: OutcomeName;
  title: string;
  counts: Record<OutcomeName | 'under-way', number>;
  /** The most urgent come first. */
  dependents: {
    kind: string;
    namespace: string | undefined;
    name: string;
    outcome: OutcomeName;
    reason: string | undefined;
    message: string | undefined;
    causes: readonly Cause[];
    command: string;
  }[];
  /** How many earlier notifications about the same namespace the receiver never got. Absent if none. */
  lost?: number | undefined;
}

const MOST_DEPENDENTS = 500;
const MOST_PROBLEMS_IN_CHAT = 5;
/** Slack refuses a section of more than 3,000 characters. */
const LONGEST_PARAGRAPH = 1500;

const WORDS: Record<OutcomeName, string> = {
  failed: 'failed',
  'rolled-back': 'rolled back',
  blocked: 'blocked',
  delivered: 'delivered',
};
const COLOURS: Record<OutcomeName, { slack: string; teams: string }> = {
  failed: { slack: '#d1242f', teams: 'attention' },
  'rolled-back': { slack: '#d1242f', teams: 'attention' },
  blocked: { slack: '#d4a72c', teams: 'warning' },
  delivered: { slack: '#1a7f37', teams: 'good' },
};

export function notificationOf(outcomes: readonly Outcome[], underWay: number): Notification {
  const having = (name: OutcomeName): Outcome[] => outcomes.filter(({ outcome }) => outcome === name);
  const counts = {
    delivered: having('delivered').length,
    failed: having('failed').length,
    'rolled-back': having('rolled-back').length,
    blocked: having('blocked').length,
    'under-way': underWay,
  };
  const present = OUTCOMES.filter((name) => counts[name] > 0);
  const tally = [
    ...present.map((name) => `${counts[name]} ${WORDS[name]}`),
    ...(underWay > 0 ? [`${underWay} still under way`] : []),
  ];
  const sources = [...new Set(outcomes.flatMap(({ causes }) => causes.map(({ source }) => source)))].sort();
  const namespaces = [...new Set(outcomes.flatMap(({ subject }) => subject.metadata.namespace ?? []))].sort();
  const change = sources.length > 0 ? `Change to ${nameSome(sources, 3)}` : 'knockon';
  const where =
    namespaces.length > 0 ? ` in ${namespaces.length > 1 ? 'namespaces' : 'namespace'} ${nameSome(namespaces, 3)}` : '';
  return {
    outcome: present[0] ?? 'delivered',
    title: `${change}${where}: ${tally.join(', ')}`,
    counts,
    dependents: mostUrgentFirst(outcomes).slice(0, MOST_DEPENDENTS).map(describe),
  };
}

function describe({ subject, outcome, reason, message, causes }: Outcome): Notification['dependents'][number] {
  const { namespace, name } = subject.metadata;
  const kind = labelOf(subject);
  const verb = outcome === 'delivered' ? 'status' : outcome === 'rolled-back' ? 'history' : 'why';
  const command = `knockon ${verb} ${kind.toLowerCase()}/${name}${namespace ? ` -n ${namespace}` : ''}`;
  return { kind, namespace, name, outcome, reason, message, causes, command };
}

export function formatFor(type: Receiver['type'], notification: Notification): object {
  if (type === 'json') return notification;
  const title = shorten(notification.title, LONGEST_PARAGRAPH);
  const paragraphs = [...paragraphsOf(notification), ...lossesOf(notification)];
  const colours = COLOURS[notification.outcome];
  if (type === 'slack') {
    const section = (text: string): object => ({ type: 'section', text: { type: 'plain_text', text, emoji: false } });
    return {
      text: title.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;'),
      mrkdwn: false,
      attachments: [{ color: colours.slack, blocks: paragraphs.map((lines) => section(lines.join('\n'))) }],
    };
  }
  // Unlike a TextBlock, a TextRun is not read as Markdown.
  const run = (text: string, style = {}): object => ({
    type: 'RichTextBlock',
    inlines: [{ type: 'TextRun', text, ...style }],
  });
  const body = [
    run(title, { weight: 'bolder', color: colours.teams }),
    ...paragraphs.map((lines) => ({ type: 'Container', separator: true, items: lines.map((line) => run(line)) })),
  ];
  const content = { type: 'AdaptiveCard', version: '1.2', body };
  return { type: 'message', attachments: [{ contentType: 'application/vnd.microsoft.card.adaptive', content }] };
}

/** One for each of the first problems, and one for all the other dependents. Each ends in the command to run next. */
function paragraphsOf({ dependents, counts }: Notification): string[][] {
  const nameOf = ({ kind, name }: Notification['dependents'][number]): string => `${kind.toLowerCase()}/${name}`;
  const shown = dependents
    .filter(({ outcome }) => outcome !== 'delivered' || dependents.length === 1)
    .slice(0, MOST_PROBLEMS_IN_CHAT);
  const paragraphs = shown.map((each) => {
    const { outcome, reason, message, causes, command } = each;
    const cause = message ?? `Its pods have the change to ${describeCauses(causes)}.`;
    return [
      `${nameOf(each)}: ${WORDS[outcome]}${reason ? ` (${reason})` : ''}`,
      shorten(cause, LONGEST_PARAGRAPH),
      `Next: ${command}`,
    ];
  });

  const rest = dependents.slice(shown.length);
  if (rest.length === 0) return paragraphs;
  const lines = OUTCOMES.flatMap((outcome) => {
    const names = rest
      .filter((each) => each.outcome === outcome)
      .slice(0, 5)
      .map(nameOf);
    const more = counts[outcome] - shown.filter((each) => each.outcome === outcome).length - names.length;
    if (names.length === 0) return [];
    return `${WORDS[outcome]}: ${shorten(names.join(', '), 500)}${more > 0 ? ` and ${more} more` : ''}`;
  });
  return [...paragraphs, [...lines, `Next: ${statusCommand(dependents)}`]];
}

function lossesOf({ lost, dependents }: Notification): string[][] {
  if (!lost) return [];
  const sentence = `${lost} ${lost === 1 ? 'other notification was' : 'other notifications were'} lost.`;
  return [[sentence, `Next: ${statusCommand(dependents)}`]];
}

function statusCommand(dependents: Notification['dependents']): string {
  const [namespace, ...others] = new Set(dependents.map((each) => each.namespace));
  return `knockon status ${namespace && others.length === 0 ? `-n ${namespace}` : '-A'}`;
}
