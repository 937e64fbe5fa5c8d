import { describeCauses } from '../delivery/record.ts';
import { describeKeys, displayName } from '../inspect/dependents.ts';
import { explain, type Explanation } from '../inspect/why.ts';
import { formatTime } from '../kube/objects.ts';
import { connect } from './connect.ts';
import type { ClusterFlags, OutputFlags } from './inspect-flags.ts';
import { dependentNamed } from './names.ts';
import { describePinned, plain, print, printedAsData, printNotes, table } from './output.ts';

const FILE_UPDATES =
  'FILE UPDATES says only that a running pod can get the new content. Whether the app reads it again is up to the app.';

export async function why(name: string, flags: ClusterFlags & OutputFlags): Promise<void> {
  const connection = await connect(flags);
  const { data, whyUnmanaged } = await explain(connection, await dependentNamed(connection, name));
  if (printedAsData(flags.output, data)) return;

  const { consumes, lastEvent } = data;
  const facts = [
    ['State:', data.state ?? `not looked after: ${whyUnmanaged}`],
    data.reason && ['Reason:', `${data.reason}${data.since ? `, since ${data.since}` : ''}. ${data.message ?? ''}`],
    !data.reason && data.message && ['Note:', data.message],
    data.pinnedPods && ['Pinning:', describePinned(data.pinnedPods)],
    data.basis && ['Rests on:', data.basis],
    data.onChange && data.reason !== 'InvalidAnnotation' && ['On change:', data.onChange],
    ...(data.settings ?? []).map(({ annotation, value, from }) => [
      'Setting:',
      `${annotation}: ${value} (from the ${from})`,
    ]),
    data.onChange && ['Last delivery:', describeDelivery(data.lastDelivery)],
    lastEvent && [
      'Last delivery:',
      `${lastEvent.reason} at ${formatTime(Date.parse(lastEvent.eventTime))}: ${lastEvent.note}`,
    ],
    ...(data.warnings ?? []).map((warning) => ['Warning:', warning]),
  ].filter((row) => Array.isArray(row));
  const routes = consumes.map((each) => [
    `${each.source}${each.optional ? ' (optional)' : ''}${each.producer ? `, made by ${each.producer}` : ''}`,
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
      ? table([['SOURCE', 'KEYS', 'ROUTE', 'FILE UPDATES', 'ON CHANGE'], ...routes], '  ')
      : ['  It uses no ConfigMap or Secret.']),
  );
  if (consumes.some(({ canHotReload }) => canHotReload)) print('', `  ${FILE_UPDATES}`);
  printNotes(data.notes);
}

function describeDelivery(delivery: Explanation['lastDelivery']): string {
  if (!delivery) return 'none yet';
  const { action, startedAt, causes } = delivery;
  const what = { rollout: 'none needed', none: 'missed' }[action] ?? action;
  const how = action === 'rollout' ? '; a rollout of your own brought the change, or the pods had it already' : '';
  return `${what} at ${startedAt}, ${action === 'rollout' ? 'when' : 'because'} ${describeCauses(causes)} changed${how}`;
}
