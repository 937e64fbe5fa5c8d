import { quote } from 'shlex';
import { describeCauses } from '../delivery/record.ts';
import { type ConfigMapHistory, readHistory } from '../inspect/history.ts';
import { connect } from './connect.ts';
import type { ClusterFlags, OutputFlags } from './inspect-flags.ts';
import { dependentNamed } from './names.ts';
import { plain, print, printedAsData, printNotes, table } from './output.ts';

export async function history(name: string, flags: ClusterFlags & OutputFlags): Promise<void> {
  const connection = await connect(flags);
  const data = await readHistory(connection, await dependentNamed(connection, name));
  if (printedAsData(flags.output, data)) return;
  const rows = data.deliveries.map(({ startedAt, causes, by = [], action, outcome, requests }) => [
    startedAt,
    describeCauses(causes),
    by.join(', '),
    action,
    requests ? `${outcome} (${requests.join(' and ')} requested)` : outcome,
  ]);
  print(
    ...(rows.length > 0
      ? table([['WHEN', 'CHANGED', 'WRITTEN BY', 'ACTION', 'OUTCOME'], ...rows])
      : ['Nothing has been delivered yet.']),
  );
  for (const configMap of data.configMaps) print(...describeConfigMap(configMap, data.namespace ?? ''));
  printNotes(data.notes);
}

function describeConfigMap({ name, changes, undo }: ConfigMapHistory, namespace: string): string[] {
  const diffs = changes.flatMap(({ at, keys }) =>
    keys.flatMap(({ key, diff }) => [
      '',
      `configmap/${name}, key ${key}${at ? `, at ${at}` : ''}:`,
      ...diff.split('\n').map((line) => `  ${line}`),
    ]),
  );
  // JSON leaves a few control characters as they are, and a terminal would act on them.
  const patch =
    undo && JSON.stringify(undo).replace(/\p{Cc}/gu, (character) => `\\u00${character.charCodeAt(0).toString(16)}`);
  const command = patch
    ? [
        '',
        `To undo the last change to configmap/${name}:`,
        `  kubectl patch configmap ${name} -n ${namespace} --type merge -p ${quote(patch)}`,
      ]
    : [];
  return [...diffs.map(plain), ...command];
}
