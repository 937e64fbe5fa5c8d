import { ALLOWED, PAUSE_CONFIG_MAP, pauseKey, resumeCommandFor } from '../delivery/pause.ts';
import { findOperators, type Operator, watches } from '../inspect/operator.ts';
import { StatusChecker } from '../inspect/status-checker.ts';
import { readStatus } from '../inspect/status.ts';
import type { Connection } from '../inspect/survey.ts';
import { systemClock } from '../kube/clock.ts';
import { ExplainedError, unlessStatus } from '../kube/errors.ts';
import { formatTime, type ObjectName } from '../kube/objects.ts';
import { configMaps } from '../kube/resources.ts';
import { lastWriteOf, RESUME } from '../sources/content.ts';
import { parseSourceName, sourceName, sourceResources } from '../sources/reference.ts';
import { connect } from './connect.ts';
import type { ClusterFlags, ResumeFlags } from './inspect-flags.ts';
import { print, printNotes } from './output.ts';
import { statusTable } from './status.ts';

export async function pause(flags: ClusterFlags): Promise<void> {
  const connection = await connect(flags);
  const { client } = connection;
  const data = { [pauseKey(flags.namespace)]: formatTime(systemClock.now()) };
  for (const operator of await operatorsFor(connection)) {
    const metadata = pauseConfigMapOf(operator);
    const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata, data };
    if (!(await unlessStatus(client.create(configMaps, manifest), 409)))
      await client.patch(configMaps, metadata, { metadata: { annotations: { [ALLOWED]: null } }, data });
    if (operator.presence === 'absent')
      printNotes([
        `no knockon has run in namespace ${metadata.namespace}, so this pause affects only a knockon that starts there`,
      ]);
  }
  const [where, flag] = flags.namespace
    ? [`in namespace ${flags.namespace}`, ` -n ${flags.namespace}`]
    : ['everywhere', ''];
  print(`Deliveries are paused ${where}. Rollouts that have begun go on. End the pause with "knockon resume${flag}".`);
}

export async function resume(flags: ResumeFlags): Promise<void> {
  const connection = await connect({ ...flags, allNamespaces: flags.namespace === undefined });
  const { client } = connection;
  const endings: { name: ObjectName; keys: string[] }[] = [];
  for (const name of (await operatorsFor(connection)).map(pauseConfigMapOf)) {
    const pauses = Object.keys((await client.get(configMaps, name))?.data ?? {});
    if (flags.namespace && pauses.includes(pauseKey(undefined)))
      throw new ExplainedError('everything is paused; run "knockon resume" without -n to end that');
    const keys = pauses.filter((key) => flags.namespace === undefined || key === pauseKey(flags.namespace));
    if (keys.length > 0) endings.push({ name, keys });
  }
  if (endings.length === 0) return print('Nothing is paused.');

  const { dependents, notes } = await readStatus(connection, new StatusChecker(client));
  const held = dependents.filter(({ reason }) => reason === 'Paused' || reason === 'QuietPeriod');
  print(...(held.length > 0 ? ['Resuming releases:', ...statusTable(held, true)] : ['No delivery is being held.']));
  printNotes(notes);
  if (flags.dryRun) return;
  for (const { name, keys } of endings)
    await client.patch(configMaps, name, { data: Object.fromEntries(keys.map((key) => [key, null])) });
  print('Resumed.');
}

/** Releases the workloads that `OtherRolloutFailed` holds, for the content that the source has now. */
export async function resumeSource(text: string, flags: ResumeFlags): Promise<void> {
  const connection = await connect(flags);
  const { client } = connection;
  const source = parseSourceName(text.trim(), connection.namespace);
  if (!source) throw new ExplainedError(`"${text}" is not a source; write it like secret/db or configmap/app`);
  const name = sourceName(source, source.namespace);
  const object = await client.get(sourceResources[source.kind], source, { metadataOnly: true });
  if (!object)
    throw new ExplainedError(`found no ${name} in namespace ${source.namespace}; pass -n if it is elsewhere`);

  const { dependents, notes } = await readStatus(
    { ...connection, namespace: source.namespace },
    new StatusChecker(client),
  );
  const held = dependents.filter(({ message }) => message?.includes(`"${resumeCommandFor(source)}"`));
  printNotes(notes);
  print(
    ...(held.length > 0
      ? ['Resuming releases:', ...statusTable(held, true)]
      : [`Nothing in namespace ${source.namespace} is held by a rollout that failed on ${name}.`]),
  );
  if (flags.dryRun) return;
  const annotations = { [RESUME]: formatTime(lastWriteOf(object).writtenAt ?? systemClock.now()) };
  const metadata = { resourceVersion: object.metadata.resourceVersion, annotations };
  await client.patch(sourceResources[source.kind], source, { metadata }, { metadataOnly: true });
  print(`Other workloads now get ${name}, although a rollout failed with it. This lasts until it changes again.`);
}

/** A cluster may have several, and an emergency stop must reach all that could deliver. */
async function operatorsFor({ client, flags }: Connection): Promise<Operator[]> {
  const operators = await findOperators(client, flags.operatorNamespace, flags.namespace);
  if (flags.operatorNamespace) return operators;
  const [{ presence }] = operators;
  if (presence === 'absent' || presence === 'hidden')
    throw new ExplainedError('cannot find where knockon runs; pass --operator-namespace');
  const watching = operators.filter((operator) => watches(operator, flags.namespace));
  if (watching.length === 0)
    throw new ExplainedError(`no knockon watches namespace ${flags.namespace}; check its name`);
  return watching;
}

function pauseConfigMapOf({ settings }: Operator): ObjectName {
  return { namespace: settings.operatorNamespace, name: PAUSE_CONFIG_MAP };
}
