import { ExplainedError, unlessStatus } from '../kube/errors.ts';
import { namespaces, resourceName } from '../kube/resources.ts';
import { type Dependent, dependentsIn, displayName, idOf, parseDependentName } from './dependents.ts';
import { explainHiddenLease } from './operator.ts';
import { reportOf, StatusChecker, type StatusReport } from './status-checker.ts';
import { type Connection, type Reach, type Survey, survey } from './survey.ts';

export interface Status {
  operator: Survey['operator']['presence'];
  dependents: StatusReport[];
  notes: string[];
  /** Whether something could not be read, so that dependents may be missing. */
  partial: boolean;
}

export interface StatusOptions extends Pick<Reach, 'operator' | 'kinds'> {
  names?: readonly string[];
  /** Refuses where the answer could never be that all are current. */
  mustSeeAll?: boolean | undefined;
}

export async function readStatus(
  connection: Connection,
  checker: StatusChecker,
  { names = [], kinds = [], mustSeeAll = false, operator }: StatusOptions = {},
): Promise<Status> {
  const namespace = connection.flags.allNamespaces ? undefined : connection.namespace;
  const surveyed = await survey(
    connection,
    names.length > 0 ? { only: names, operator } : { namespace, kinds, operator },
  );
  const dependents =
    names.length > 0
      ? names.map((name) => findDependent(name, surveyed, connection.namespace))
      : dependentsIn(surveyed.view, surveyed.kinds)
          .filter(surveyed.isSelected)
          .filter(({ object }) => !namespace || (object.metadata.namespace ?? namespace) === namespace);
  const [blindSpot] = surveyed.blindSpots;
  if (mustSeeAll) refuseIfBlind(surveyed, connection, names.length === 0 ? blindSpot : undefined);
  const statuses = await checker.check(surveyed, dependents);
  const reports = dependents.flatMap((dependent, index) => {
    const dependentStatus = statuses[index];
    if (!dependentStatus && names.length > 0)
      throw new ExplainedError(
        `knockon does not look after ${names[index]}; ${blindSpot ?? '"knockon why" says more'}`,
      );
    if (dependentStatus) return reportOf(dependent, dependentStatus);
    for (const warning of dependent.kind.warnings?.(dependent.object, surveyed.view) ?? []) {
      const { namespace: where } = dependent.object.metadata;
      surveyed.notes.add(`${displayName(idOf(dependent))}${namespace ? '' : ` in namespace ${where}`}: ${warning}`);
    }
    return [];
  });
  const { selector } = connection.flags;
  if (reports.length === 0 && (selector || kinds.length > 0)) {
    const what = `${kinds.length > 0 ? `no ${kinds.join(' or ')}` : 'nothing'}${selector ? ' with these labels' : ''}`;
    reportNoMatch(`knockon looks after ${what}${namespace ? ` in namespace ${namespace}` : ''}`, surveyed, mustSeeAll);
  }
  if (reports.length === 0 && mustSeeAll && namespace && (await isMissing(connection, namespace)))
    reportNoMatch(`namespace ${namespace} does not exist`, surveyed, true);
  return {
    operator: surveyed.operator.presence,
    dependents: reports,
    notes: [...surveyed.notes],
    partial: surveyed.partial,
  };
}

/** False also for a user who may not look. */
async function isMissing({ client }: Connection, name: string): Promise<boolean> {
  const found = client.get(namespaces, { name }, { metadataOnly: true });
  return (
    (await unlessStatus(
      found.then((namespace) => !namespace),
      403,
    )) ?? false
  );
}

/** As `kubectl wait` does, a wait for a selection that is empty fails, so that a mistyped label cannot pass a pipeline. */
export function reportNoMatch(problem: string, { notes }: Survey, isWaiting: boolean | undefined): void {
  if (isWaiting) throw new ExplainedError(`there is nothing to wait for: ${problem}`);
  notes.add(problem);
}

/** Throws where waiting could never show that all are current. */
export function refuseIfBlind({ operator }: Survey, { flags }: Connection, blindSpot: string | undefined): void {
  if (blindSpot) throw new ExplainedError(`cannot tell whether all are current, since ${blindSpot}`);
  if (operator.presence === 'hidden')
    throw new ExplainedError(`cannot tell whether knockon runs, since ${explainHiddenLease(flags.operatorNamespace)}`);
}

export function findDependent(text: string, { view, kinds, isConclusive }: Survey, namespace: string): Dependent {
  const { kind, name } = parseDependentName(text, kinds);
  const { resource } = kind.watch;
  const object = view.get(kind.watch, { namespace, name });
  if (object) return { kind, object };
  const shown = displayName({ kind: resource.kind, name });
  const where = resource.namespaced ? ` in namespace ${namespace}` : '';
  if (!isConclusive(resource, { namespace: resource.namespaced ? namespace : undefined, name }))
    throw new ExplainedError(`cannot look for ${shown}, since you may not list ${resourceName(resource)}${where}`);
  throw new ExplainedError(`found no ${shown}${where}; check its name${where && ', or pass -n if it is elsewhere'}`);
}
