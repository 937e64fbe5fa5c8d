// What was delivered to a workload, and how its pinned ConfigMaps differed from one delivery to the next.
import { createTwoFilesPatch, OMIT_HEADERS } from 'diff';
import type { PastDelivery } from '../delivery/workload-state/state.ts';
import { SECOND } from '../kube/clock.ts';
import { ExplainedError, unlessStatus } from '../kube/errors.ts';
import { formatTime, isObjectName } from '../kube/objects.ts';
import { configMaps } from '../kube/resources.ts';
import { lastWriteOf } from '../sources/content.ts';
import { COPY_FOR, COPY_KEYS } from '../sources/copy-marks.ts';
import type { SourceObject } from '../sources/reference.ts';
import { type Dependent, type DependentId, idOf } from './dependents.ts';
import { findDependent } from './status.ts';
import { type Connection, survey } from './survey.ts';

export interface History extends DependentId {
  /** Oldest first. */
  deliveries: (Omit<PastDelivery, 'startedAt' | 'copies' | 'action'> & { startedAt: string; action: string })[];
  /** Only ConfigMaps. A Secret's values are never read. */
  configMaps: ConfigMapHistory[];
  notes: string[];
}

export interface ConfigMapHistory {
  name: string;
  /** The changes of which both versions are still stored, oldest first. */
  changes: { at: string | undefined; keys: { key: string; diff: string }[] }[];
  /** A merge patch that undoes the last change. Absent if pods failed on what it would bring back, or a tool would revert it. */
  undo: object | undefined;
}

const FAILURES = ['RolledBack', 'RollingBack', 'RollbackFailed', 'RolloutFailed', 'PodFailing', 'ConfigRejected'];

/** The labels and annotations by which a tool knows the objects that it keeps as they are in Git. */
const DEPLOY_TOOLS = {
  'kustomize.toolkit.fluxcd.io/name': 'Flux',
  'helm.toolkit.fluxcd.io/name': 'Flux',
  'argocd.argoproj.io/tracking-id': 'Argo CD',
  'argocd.argoproj.io/instance': 'Argo CD',
  'meta.helm.sh/release-name': 'Helm',
};

type Content = Pick<SourceObject, 'data' | 'binaryData'>;

export async function readHistory(connection: Connection, name: string): Promise<History> {
  const surveyed = await survey(connection, { only: [name] });
  const dependent = findDependent(name, surveyed, connection.namespace);
  const rollouts = dependent.kind.rollouts?.(dependent.object);
  if (rollouts) return { ...idOf(dependent), deliveries: rollouts, configMaps: [], notes: [...surveyed.notes] };
  const { deliveries, state, reason } = dependent.kind.dependentStatus?.(dependent.object, surveyed.view) ?? {};
  if (!deliveries)
    throw new ExplainedError(
      `knockon keeps a history only for workloads that have opted in, and for FleetRegistrations; "knockon why ${name}" says more`,
    );
  // A change that waits, or has failed its check, is no delivery, and so has no row.
  if (reason && reason !== deliveries.at(-1)?.outcome)
    surveyed.notes.add(`it is now ${state} (${reason}), which these rows do not show; "knockon why ${name}" says more`);
  return {
    ...idOf(dependent),
    deliveries: deliveries.map(({ copies, ...delivery }) => ({
      ...delivery,
      startedAt: formatTime(delivery.startedAt),
    })),
    configMaps: await readConfigMaps(connection, dependent, deliveries, surveyed.notes),
    notes: [...surveyed.notes],
  };
}

async function readConfigMaps(
  { client }: Connection,
  { object }: Dependent,
  deliveries: readonly PastDelivery[],
  notes: Set<string>,
): Promise<ConfigMapHistory[]> {
  const { namespace, uid } = object.metadata;
  const query = { namespace, labels: { matchLabels: { [COPY_FOR]: uid } } };
  const copies = (await unlessStatus(client.list(configMaps, query), 403)) ?? [];
  if (copies.length === 0) notes.add('to see how ConfigMaps changed, pin them with knockon.dev/pin=configmaps');
  const names = deliveries
    .flatMap((delivery) => Object.keys(delivery.copies ?? {}))
    .map((name) => name.split('/')[1] ?? '');
  const histories: ConfigMapHistory[] = [];
  for (const name of new Set(names.filter(isObjectName).sort())) {
    const source = await client.get(configMaps, { namespace, name });
    const versions = versionsOf(`configmap/${name}`, source, deliveries, copies);
    const changes = versions.flatMap(({ content, at }, index) => {
      const before = versions[index - 1]?.content;
      return before && content ? { at, keys: describeChange(...comparable(before, content)) } : [];
    });
    const { content: previous, hasFailed } = versions.at(-2) ?? {};
    const marks = { ...source?.metadata.labels, ...source?.metadata.annotations };
    const [, tool] = Object.entries(DEPLOY_TOOLS).find(([mark]) => mark in marks) ?? [];
    if (previous && hasFailed)
      notes.add(`no undo is shown for configmap/${name}, since pods failed on its earlier content`);
    else if (previous && tool)
      notes.add(`to undo the last change to configmap/${name}, revert it where ${tool} takes it from`);
    const undo = previous && source && !hasFailed && !tool ? patchTo(...comparable(previous, source)) : undefined;
    histories.push({ name, changes, undo });
  }
  return histories;
}

interface Version {
  /** Absent if no copy has it any more. */
  content: SourceObject | undefined;
  at?: string | undefined;
  hasFailed?: boolean;
}

/** The version before the first delivery, that of each delivery, and the source's own if it has changed since. */
function versionsOf(
  name: string,
  source: SourceObject | undefined,
  deliveries: readonly PastDelivery[],
  copies: readonly SourceObject[],
): Version[] {
  const read = (copy: string | undefined): SourceObject | undefined =>
    copies.find(({ metadata }) => metadata.name === copy);
  const own = deliveries.filter((delivery) => delivery.copies?.[name]);
  const versions: Version[] = [
    { content: read(own[0]?.copies?.[name]?.from) },
    ...own.map(({ copies, startedAt, outcome }) => {
      return { content: read(copies?.[name]?.to), at: formatTime(startedAt), hasFailed: FAILURES.includes(outcome) };
    }),
  ];
  const [last, { writtenAt = 0 }] = [versions.at(-1), source ? lastWriteOf(source) : {}];
  if (!last || !source) return versions;
  const isLast = last.content
    ? changedKeys(...comparable(last.content, source)).length === 0
    : writtenAt <= (own.at(-1)?.startedAt ?? 0);
  return isLast
    ? [...versions.slice(0, -1), { ...last, content: source }]
    : [...versions, { content: source, at: formatTime(writtenAt) }];
}

/** A copy has only the keys that its pods can read, so both are cut to the keys that each was made with. */
function comparable(a: SourceObject, b: SourceObject): [Content, Content] {
  const limits = [a, b]
    .flatMap(({ metadata }) => metadata.annotations?.[COPY_KEYS] ?? [])
    .map((keys) => keys.split(','));
  const pick = (values: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(values).filter(([key]) => limits.every((keys) => keys.includes(key))));
  const cut = ({ data, binaryData }: Content): Content => ({ data: pick(data), binaryData: pick(binaryData) });
  return [cut(a), cut(b)];
}

function changedKeys(before: Content, after: Content, field?: keyof Content): string[] {
  if (!field)
    return [...new Set([...changedKeys(before, after, 'data'), ...changedKeys(before, after, 'binaryData')])].sort();
  return Object.keys({ ...before[field], ...after[field] }).filter(
    (key) => before[field]?.[key] !== after[field]?.[key],
  );
}

function describeChange(before: Content, after: Content): { key: string; diff: string }[] {
  const lines = (text: string | undefined): string =>
    text === undefined || text.endsWith('\n') ? (text ?? '') : `${text}\n`;
  return changedKeys(before, after).map((key) => {
    if (changedKeys(before, after, 'binaryData').includes(key)) return { key, diff: 'The binary data differs.' };
    const options = { context: 2, headerOptions: OMIT_HEADERS, timeout: 2 * SECOND };
    const diff = createTwoFilesPatch(
      key,
      key,
      lines(before.data?.[key]),
      lines(after.data?.[key]),
      undefined,
      undefined,
      options,
    );
    return { key, diff: diff?.trimEnd() ?? 'The difference is too large to show.' };
  });
}

function patchTo(wanted: Content, present: Content): object {
  const part = (field: keyof Content): object | undefined => {
    const keys = changedKeys(present, wanted, field);
    return keys.length > 0 ? Object.fromEntries(keys.map((key) => [key, wanted[field]?.[key] ?? null])) : undefined;
  };
  return { data: part('data'), binaryData: part('binaryData') };
}
