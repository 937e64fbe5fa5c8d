// The proxy checks a password only at login, and then trusts its cookie for a week. So when a user leaves the htpasswd
// file, every cookie secret that may have signed a cookie of theirs must go out of use, which logs everyone out.
import { createHash } from 'node:crypto';
import * as z from 'zod';
import { entriesOf, isHtpasswdEntry } from './hot-files.ts';

export const knownUsersSchema = z.object({
  /** How often a removal has logged everyone out. */
  logouts: z.int().min(0),
  /** Digests of the cookie secrets that the user has given since the last removal, and before it. */
  current: z.array(z.string()),
  retired: z.array(z.string()),
});

export type KnownUsers = z.infer<typeof knownUsersSchema> & { htpasswd: string };

export interface UsersInput {
  /** Empty if the spec has no such field. Undefined if its source is missing, which removes nobody. */
  htpasswd: string | undefined;
  /** From `cookieDigest`. Undefined while the spec is too broken to tell. */
  cookie: string | undefined;
  /** What the pod template says. */
  deployedLogouts: number;
}

/** The proxy refuses a file with no user. No password has this digest, which is not base64. */
const PLACEHOLDER = 'no user:{SHA}!!!!';
const MOST_DIGESTS = 50;

export function cookieDigest(given: Buffer | undefined): string {
  return given ? createHash('sha256').update(given).digest('base64') : 'generated';
}

export function nextKnownUsers(
  before: KnownUsers | undefined,
  { htpasswd, cookie, deployedLogouts }: UsersInput,
): { known: KnownUsers; logsOut: boolean } {
  const had = linesByUser(before?.htpasswd ?? '');
  const given = htpasswd === undefined ? had : linesByUser(htpasswd);
  // A user whose line is garbled has not been removed, and keeps their password, as in the running proxy.
  const lines = [...given].flatMap(([user, line]) => (isHtpasswdEntry(line) ? line : (had.get(user) ?? [])));
  // If our Secret was lost, so is the knowledge of which cookie secrets are unsafe.
  const logsOut = before ? [...had.keys()].some((user) => !given.has(user)) : deployedLogouts > 0;
  const logouts = (before?.logouts ?? deployedLogouts) + Number(logsOut);

  let { current = [], retired = [] } = before ?? {};
  if (logsOut) [current, retired] = [[], [...retired, ...current]];
  if (cookie !== undefined && ![...current, ...retired].includes(cookie)) {
    // After a removal at which no cookie secret was known, the first that we see may be the one that was in use.
    if (logouts > 0 && retired.length === 0) retired = [cookie];
    else current = [...current, cookie];
  }
  const known = {
    htpasswd: `${[PLACEHOLDER, ...lines].join('\n')}\n`,
    logouts,
    current: current.slice(-MOST_DIGESTS),
    retired: retired.slice(-MOST_DIGESTS),
  };
  return { known, logsOut };
}

function linesByUser(htpasswd: string): Map<string, string> {
  const lines = entriesOf(htpasswd.replace(/^\uFEFF/, '')).filter(({ line }) => line !== PLACEHOLDER);
  return new Map(lines.map(({ line }) => [line.replace(/:.*/s, '').trimStart(), line]));
}
