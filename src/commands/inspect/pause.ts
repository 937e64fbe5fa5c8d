import { PAUSE_CONFIG_MAP, pauseKey } from '../../delivery/pause.ts';
import { systemClock } from '../../kube/clock.ts';
import { ExplainedError, hasStatus } from '../../kube/errors.ts';
import { formatTime, type ObjectName } from '../../kube/objects.ts';
import { configMaps } from '../../kube/resources.ts';
import type { ClusterFlags, ResumeFlags } from './flags.ts';
import { findOperator } from './operator.ts';
import { print, printNotes } from './output.ts';
import { Examiner } from './standings.ts';
import { readStatus, statusTable } from './status.ts';
import { connect, type Connection } from './survey.ts';

export async function pause(flags: ClusterFlags): Promise<void> {
  const connection = await connect(flags);
  const name = await pauseConfigMap(connection);
  const data = { [pauseKey(flags.namespace)]: formatTime(systemClock.now()) };
  try {
    await connection.client.create(configMaps, { apiVersion: 'v1', kind: 'ConfigMap', metadata: name, data });
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
    await connection.client.patch(configMaps, name, { data });
  }
  const [where, flag] = flags.namespace
    ? [`in namespace ${flags.namespace}`, ` -n ${flags.namespace}`]
    : ['everywhere', ''];
  print(`Deliveries are paused ${where}. Rollouts that have begun go on. End the pause with "knockon resume${flag}".`);
}

export async function resume(flags: ResumeFlags): Promise<void> {
  const connection = await connect({ ...flags, allNamespaces: flags.namespace === undefined });
  const name = await pauseConfigMap(connection);
  const pauses = Object.keys((await connection.client.get(configMaps, name))?.data ?? {});
  if (flags.namespace && pauses.includes(pauseKey(undefined))) {
    throw new ExplainedError('everything is paused, which only "knockon resume" with no -n ends');
  }
  const ending = pauses.filter((key) => flags.namespace === undefined || key === pauseKey(flags.namespace));
  if (ending.length === 0) return print('Nothing is paused.');

  const { dependents, notes } = await readStatus(connection, new Examiner(connection.client));
  const held = dependents.filter(({ reason }) => reason === 'Paused' || reason === 'QuietPeriod');
  print(...(held.length > 0 ? ['Resuming releases:', ...statusTable(held, true)] : ['No delivery is being held.']));
  printNotes(notes);
  if (flags.dryRun) return;
  await connection.client.patch(configMaps, name, { data: Object.fromEntries(ending.map((key) => [key, null])) });
  print('Resumed.');
}

async function pauseConfigMap({ client, flags }: Connection): Promise<ObjectName> {
  const { presence, settings } = await findOperator(client, flags.operatorNamespace, flags.namespace);
  if (!flags.operatorNamespace && (presence === 'absent' || presence === 'hidden')) {
    throw new ExplainedError('cannot find where knockon runs; pass --operator-namespace');
  }
  return { namespace: settings.operatorNamespace, name: PAUSE_CONFIG_MAP };
}
