// One change at a glance: everything that uses a source, and whether it has the present content.
import { parseState } from '../delivery/workload-state/index.ts';
import type { Client } from '../kube/client.ts';
import { ExplainedError } from '../kube/errors.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Resource } from '../kube/resources.ts';
import { lastWriteOf } from '../sources/content.ts';
import { sourceMetadata } from '../sources/metadata.ts';
import { isClass, type SourceId, type SourceKind, sourceName, sourceResources } from '../sources/reference.ts';
import { type Progress, progressOf, runningStage, type Standing } from './change-progress.ts';
import { type Dependent, type DependentId, dependentsIn, idOf, isIgnored } from './dependents.ts';
import { reportOf, type StatusChecker, type StatusReport } from './status-checker.ts';
import { refuseIfBlind, reportNoMatch, type Status, type StatusOptions } from './status.ts';
import { type Connection, type Survey, survey } from './survey.ts';
import { podTimesByWorkload } from './unmanaged.ts';
import { originalOf } from './who.ts';

/** With no namespace, it stands for the sources of that name in every namespace. */
export interface SourceQuery {
  kind: SourceKind;
  namespace: string | undefined;
  name: string;
}

export interface SourceStatus extends Status {
  /** `stage` is the one that is running, while others wait for it. */
  sources: (SourceId & { stage: number | undefined })[];
  dependents: (StatusReport & { source: string; change: Progress })[];
  unmanaged: UnmanagedUser[];
}

/** It uses the source, and knockon does not deliver that to it. */
export interface UnmanagedUser extends DependentId {
  source: string;
  why: string;
  /** It has opted out, ignores the source, or belongs to another controller. */
  onPurpose: boolean;
  /** Both are absent if that cannot be told. */
  pods: number | undefined;
  /** How many were not created after the last write to the source. */
  olderPods: number | undefined;
}

interface Use {
  dependent: Dependent;
  source: SourceId;
  isIgnored: boolean;
}

/** Gives a function that takes one look. Looks cover the whole cluster only if the source is used beyond its namespace. */
export async function followSource(
  connection: Connection,
  checker: StatusChecker,
  query: SourceQuery,
  options: Omit<StatusOptions, 'names'>,
): Promise<() => Promise<SourceStatus>> {
  const at = { ...connection, namespace: query.namespace ?? connection.namespace };
  const isUsedElsewhere =
    connection.flags.allNamespaces ||
    usesOf(query, await survey(at, { operator: options.operator })).some(
      ({ dependent }) => dependent.object.metadata.namespace !== query.namespace,
    );
  return () => readSourceStatus(at, checker, query, isUsedElsewhere ? undefined : query.namespace, options);
}

async function readSourceStatus(
  connection: Connection,
  checker: StatusChecker,
  query: SourceQuery,
  namespace: string | undefined,
  { mustSeeAll, operator }: Omit<StatusOptions, 'names'>,
): Promise<SourceStatus> {
  const writtenAt = new Map<string | undefined, number>();
  const onObject = (resource: Resource, { metadata }: KubeObject): void => {
    // The content of a SecretProviderClass changes with no write to it.
    if (resource.kind !== query.kind || metadata.name !== query.name || isClass(query)) return;
    const time = lastWriteOf({ metadata }).writtenAt ?? Date.parse(metadata.creationTimestamp ?? '');
    writtenAt.set(metadata.namespace, time);
  };
  const surveyed = await survey(connection, { namespace, operator, onObject });
  if (mustSeeAll) refuseIfBlind(surveyed, connection, surveyed.blindSpots[0]);
  const allUses = usesOf(query, surveyed);
  const sources = findSources(query, allUses, surveyed, mustSeeAll);
  if (connection.flags.selector && allUses.length === 0)
    reportNoMatch('nothing with these labels uses it', surveyed, mustSeeAll);
  const uses = allUses.filter(({ source }) => sources.some((each) => each.namespace === source.namespace));

  const counting = uses.filter((use) => !use.isIgnored);
  const statuses = await checker.check(
    surveyed,
    counting.map(({ dependent }) => dependent),
  );
  const managed = counting.flatMap((use, index) => {
    const { dependent } = use;
    const status = statuses[index];
    if (!status) return [];
    const standing: Standing = {
      source: nameIn(use),
      status,
      record: parseState(dependent.kind.storedRecord?.(dependent.object)),
      isActedOn: checker.hasActedOn(dependent, surveyed),
    };
    return { use, standing };
  });
  const managedUses = new Set(managed.map(({ use }) => use));
  const others = uses.filter((use) => !managedUses.has(use) && !use.dependent.object.metadata.deletionTimestamp);
  return {
    operator: surveyed.operator.presence,
    sources: sources.map((source) => {
      const own = managed.filter(({ use }) => use.source.namespace === source.namespace);
      return { ...source, stage: runningStage(own.map(({ standing }) => standing)) };
    }),
    dependents: managed.map(({ use, standing }) => ({
      ...reportOf(use.dependent, standing.status),
      source: standing.source,
      change: progressOf(standing),
    })),
    unmanaged: await describeUnmanaged(connection.client, others, surveyed, writtenAt),
    notes: [...surveyed.notes],
    partial: surveyed.partial,
  };
}

function usesOf({ kind, namespace, name }: SourceQuery, { view, kinds, lessIgnoredKeys, isSelected }: Survey): Use[] {
  return dependentsIn(view, kinds)
    .filter(isSelected)
    .flatMap((dependent) => {
      const uses = new Map<string, Use>();
      for (const reference of dependent.kind.references(dependent.object, view)) {
        const { source } = reference;
        if (source.kind !== kind || source.name !== name || source.namespace !== (namespace ?? source.namespace))
          continue;
        const isIgnoredSoFar = uses.get(source.namespace)?.isIgnored ?? true;
        uses.set(source.namespace, {
          dependent,
          source,
          isIgnored: isIgnoredSoFar && isIgnored(lessIgnoredKeys(reference)),
        });
      }
      return [...uses.values()];
    });
}

/** Those that exist, and those that the user may not see. */
function findSources(
  query: SourceQuery,
  uses: readonly Use[],
  { view, isConclusive, operator }: Survey,
  mustSeeAll: boolean | undefined,
): SourceId[] {
  const { kind, namespace, name } = query;
  const shortName = `${kind.toLowerCase()}/${name}`;
  if (isClass(query) && !operator.settings.workloads.csi)
    throw new ExplainedError('knockon runs without --enable-csi-integration, so it follows no SecretProviderClass');
  const original = namespace && originalOf({ kind, namespace, name }, view);
  if (original)
    throw new ExplainedError(`${shortName} is a pinned copy; ask about its source, ${sourceName(original, namespace)}`);
  const existing = view
    .list(sourceMetadata[kind], { namespace })
    .flatMap(({ metadata }) => (metadata.name === name ? (metadata.namespace ?? []) : []));
  const hidden = (namespace ? [namespace] : uses.map(({ source }) => source.namespace)).filter(
    (each) => !isConclusive(sourceResources[kind], { namespace: each, name }),
  );
  if (mustSeeAll && hidden.length > 0)
    throw new ExplainedError(
      `cannot tell who has ${shortName}, since you may not list ${kind}s in namespace ${hidden[0]}`,
    );
  const found = [...new Set([...existing, ...hidden])].sort();
  if (found.length > 0) return found.map((each) => ({ kind, namespace: each, name }));
  const where = namespace ? `namespace ${namespace}` : 'any namespace that you may see';
  const advice = uses.length > 0 ? '"knockon who" lists what refers to it' : 'check its name and namespace';
  throw new ExplainedError(`found no ${shortName} in ${where}; ${advice}`);
}

/** No record says what these have, so they are judged by the age of their pods. */
async function describeUnmanaged(
  client: Client,
  uses: readonly Use[],
  { view }: Survey,
  writtenAt: ReadonlyMap<string | undefined, number>,
): Promise<UnmanagedUser[]> {
  const workloads = uses.filter(({ dependent }) => dependent.kind.controller === 'workloads');
  const [namespace, ...others] = new Set(workloads.map(({ dependent }) => dependent.object.metadata.namespace));
  const podTimes = namespace ? await podTimesByWorkload(client, others.length > 0 ? undefined : namespace) : undefined;
  return uses.flatMap((use) => {
    const { kind, object } = use.dependent;
    const onPurpose = use.isIgnored || (kind.isLeftAlone?.(object, view) ?? false);
    const changedAt = writtenAt.get(use.source.namespace);
    const isKnown = podTimes && changedAt && kind.controller === 'workloads';
    const created = isKnown ? (podTimes.get(object.metadata.uid) ?? []) : undefined;
    // Such as the finished Jobs of a CronJob.
    if (onPurpose && created?.length === 0) return [];
    return {
      ...idOf(use.dependent),
      source: nameIn(use),
      why: use.isIgnored ? 'it ignores this source' : (kind.effect(object, [], view).why ?? 'it has not opted in'),
      onPurpose,
      pods: created?.length,
      olderPods: created?.filter((time) => time <= (changedAt ?? 0)).length,
    };
  });
}

function nameIn({ dependent, source }: Use): string {
  return sourceName(source, dependent.object.metadata.namespace);
}
