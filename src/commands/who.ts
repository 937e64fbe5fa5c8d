import type { Effect } from '../controllers/controller.ts';
import { describeKeys, displayName } from '../inspect/dependents.ts';
import { findUsers } from '../inspect/who.ts';
import { ExplainedError } from '../kube/errors.ts';
import { parseSourceName, sourceName } from '../sources/reference.ts';
import { connect } from './connect.ts';
import type { WhoFlags } from './inspect-flags.ts';
import { plain, print, printedAsData, printNotes, table } from './output.ts';

const CHECK_KEY = 'Check its spelling, since this command does not read the source. ';
const NOT_SEEN = 'It may still be in use: by a bare pod, an Ingress, another operator, or a program that asks the API.';

export async function who(name: string, flags: WhoFlags): Promise<void> {
  const connection = await connect(flags);
  const named = parseSourceName(name.trim(), connection.namespace);
  if (!named)
    throw new ExplainedError(
      `"${name}" is not a source; write secret/NAME or configmap/NAME, or secretproviderclass/NAME`,
    );
  const key = flags.key?.trim();
  const users = await findUsers(connection, named, key);
  if (printedAsData(flags.output, users)) return;

  const { source, dependents, partial, notes } = users;
  const rows = dependents.flatMap((each) =>
    each.routes.map((route, index) =>
      index === 0
        ? [
            each.namespace ?? '',
            displayName(each),
            each.state ?? '-',
            describeKeys(route),
            route.route,
            describeEffect(each),
          ]
        : ['', '', '', describeKeys(route), route.route, ''],
    ),
  );
  const subject = `${key === undefined ? '' : `key ${key} of `}${sourceName(source, source.namespace)} in namespace ${source.namespace}`;
  print(
    ...(rows.length > 0
      ? table([['NAMESPACE', 'DEPENDENT', 'STATE', 'KEYS', 'ROUTE', 'ON A CHANGE'], ...rows])
      : [
          `No dependent ${flags.selector ? 'with these labels ' : ''}that ${partial ? 'you may see' : 'knockon knows'} uses ${subject}. ${key === undefined ? '' : CHECK_KEY}${NOT_SEEN}`,
        ]),
  );
  if (users.producer) print('', plain(`${sourceName(source, source.namespace)} is made by ${users.producer}.`));
  printNotes(notes);
}

export function describeEffect({ action, why }: Effect): string {
  return `${action === 'none' ? 'nothing' : action}${why ? `: ${why}` : ''}`;
}
