import { ExplainedError } from '../kube/errors.ts';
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

export interface StatusOptions extends Pick<Reach, 'operator'> {
  names?: readonly string[];
  /** Refuses where the answer could never be that all are current. */
  mustSeeAll?: boolean | undefined;
}

export async function readStatus(
  connection: Connection,
  checker: StatusChecker,
  { names = [], mustSeeAll = false, operator }: StatusOptions = {},
): Promise<Status> {
  const namespace = connection.flags.allNamespaces ? undefined : connection.namespace;
  const surveyed = await survey(connection, names.length > 0 ? { only: names, operator } : { namespace, operator });
  const dependents =
    names.length > 0
      ? names.map((name) => findDependent(name, surveyed, connection.namespace))
      : dependentsIn(surveyed.view, surveyed.kinds, namespace);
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
  return {
    operator: surveyed.operator.presence,
    dependents: reports,
    notes: [...surveyed.notes],
    partial: surveyed.partial,
  };
}

/** Throws where waiting could never show that all are current. */
export function refuseIfBlind({ operator }: Survey, { flags }: Connection, blindSpot: string | undefined): void {
  if (blindSpot) throw new ExplainedError(`cannot tell whether all are current, since ${blindSpot}`);
  if (operator.presence === 'hidden')
    throw new ExplainedError(`cannot tell whether knockon runs, since ${explainHiddenLease(flags.operatorNamespace)}`);
}

export function findDependent(text: string, { view, kinds, notes, partial }: Survey, namespace: string): Dependent {
  const { kind, name } = parseDependentName(text, kinds);
  const { resource } = kind.watch;
  const object = view.get(kind.watch, { namespace, name });
  if (object) return { kind, object };
  const where = resource.namespaced ? ` in namespace ${namespace}; pass -n if it is elsewhere` : '';
  throw new ExplainedError(
    `found no ${displayName({ kind: resource.kind, name })}${where}${partial ? ` (${[...notes].join('; ')})` : ''}`,
  );
}
