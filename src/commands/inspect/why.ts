import type { Standing } from '../../controllers/controller.ts';
import { describeCauses } from '../../delivery/record.ts';
import { formatTime } from '../../kube/objects.ts';
import { sourceName } from '../../sources/reference.ts';
import { byRoute, describeKeys, displayName, idOf, isIgnored } from './dependents.ts';
import type { ClusterFlags, OutputFlags } from './flags.ts';
import { plain, print, printedAsData, printNotes, table } from './output.ts';
import { Examiner, reportOf } from './standings.ts';
import { findDependent } from './status.ts';
import { connect, survey } from './survey.ts';

export async function why(name: string, flags: ClusterFlags & OutputFlags): Promise<void> {
  const connection = await connect(flags);
  const surveyed = await survey(connection);
  const dependent = findDependent(name, surveyed, connection.namespace);
  const { kind, object } = dependent;
  const [standing] = await new Examiner(connection.client).examine(surveyed, [dependent]);
  const report = standing && reportOf(dependent, standing);
  const consumes = byRoute(kind.references(object, surveyed.view)).map((reference) => {
    const { source, keys, except, route, optional, live } = reference;
    const { action } = isIgnored(reference) ? { action: 'none' } : kind.effect(object, [reference], surveyed.view);
    return {
      source: sourceName(source, object.metadata.namespace),
      keys,
      except,
      route,
      optional,
      canHotReload: live,
      action,
    };
  });
  const last = standing?.lastDelivery;
  const lastDelivery = last && {
    action: last.action,
    causes: last.causes,
    startedAt: formatTime(last.startedAt),
    finishedAt: last.finishedAt && formatTime(last.finishedAt),
  };
  const data = {
    ...idOf(dependent),
    managed: standing !== undefined,
    ...report,
    consumes,
    lastDelivery,
    notes: [...surveyed.notes],
  };
  if (printedAsData(flags.output, data)) return;

  const facts = [
    report ? ['State:', report.state] : ['State:', `not looked after: ${kind.effect(object, [], surveyed.view).why}`],
    report?.reason && [
      'Reason:',
      `${report.reason}${report.since ? `, since ${report.since}` : ''}. ${report.message ?? ''}`,
    ],
    report?.onChange && ['On change:', report.onChange],
    standing?.onChange && ['Last delivery:', describeDelivery(last)],
    ...(report?.warnings ?? []).map((warning) => ['Warning:', warning]),
  ].filter((row) => Array.isArray(row));
  const routes = consumes.map((each) => [
    `${each.source}${each.optional ? ' (optional)' : ''}`,
    describeKeys(each),
    each.route,
    each.canHotReload ? 'yes' : 'no',
    each.action,
  ]);
  print(
    plain(`${displayName(data)}${data.namespace ? ` in namespace ${data.namespace}` : ''}`),
    ...table(facts, '  '),
    '',
  );
  print(
    ...(routes.length > 0
      ? table([['SOURCE', 'KEYS', 'ROUTE', 'CAN HOT RELOAD', 'ON CHANGE'], ...routes], '  ')
      : ['  It uses no ConfigMap or Secret.']),
  );
  printNotes(surveyed.notes);
}

function describeDelivery(delivery: Standing['lastDelivery']): string {
  if (!delivery) return 'none yet';
  const what =
    { rollout: "left to the workload's own rollout", none: 'missed' }[delivery.action as string] ?? delivery.action;
  return `${what} at ${formatTime(delivery.startedAt)}, because ${describeCauses(delivery.causes)} changed`;
}
