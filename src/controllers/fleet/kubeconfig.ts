import { X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import * as z from 'zod';
import type { Identity } from '../../kube/credentials.ts';
import { ExplainedError } from '../../kube/errors.ts';
import { isJsonObject, type JsonObject } from '../../kube/json.ts';
import { parseDocument } from '../../kube/manifests.ts';

/** Its message names fields, and never quotes a value. */
export class KubeconfigError extends ExplainedError {}

export interface Access {
  server: URL;
  identity: Identity;
}

const ALLOWED = {
  cluster: ['server', 'certificate-authority-data', 'tls-server-name'],
  user: ['token', 'client-certificate-data', 'client-key-data'],
};
const WITHOUT_EFFECT = ['extensions', 'disable-compression'];

const MENDS = new Map([
  ['exec', 'it would run a program; use a token or a client certificate'],
  ['auth-provider', 'it can run a program; use a token or a client certificate'],
  ['certificate-authority', 'it would read a file; use certificate-authority-data'],
  ['client-certificate', 'it would read a file; use client-certificate-data'],
  ['client-key', 'it would read a file; use client-key-data'],
  ['tokenFile', 'it would read a file; use token'],
  ['proxy-url', 'proxies are not used; name a server that knockon can reach'],
  ['insecure-skip-tls-verify', 'the server must be verified; use certificate-authority-data'],
]);

const entries = z.array(z.looseObject({ name: z.unknown() })).nullish();
const fileSchema = z.object({
  'current-context': z.unknown().optional(),
  contexts: entries,
  clusters: entries,
  users: entries,
});

/**
 * Reads a kubeconfig that someone put in a Secret. Such a file can run programs and read files as whoever loads it,
 * so only the fields on a list are taken, and any other in the chosen cluster or user is refused.
 */
export function parseKubeconfig(text: string): Access {
  const file = parseFile(text);
  const contexts = file.contexts ?? [];
  const chosen = file['current-context'] || (contexts.length === 1 ? contexts[0]?.name : undefined);
  const context = findEntry(contexts, chosen, 'context', 'current-context');
  const cluster = allowedFields('cluster', findEntry(file.clusters, context.cluster, 'cluster', 'context.cluster'));
  const user = allowedFields('user', findEntry(file.users, context.user, 'user', 'context.user'));
  return {
    server: serverOf(cluster.get('server') ?? ''),
    identity: { headers: headersOf(user), tls: tlsOf(cluster, user) },
  };
}

function parseFile(text: string): z.infer<typeof fileSchema> {
  try {
    return fileSchema.parse(parseDocument(text));
  } catch {
    throw new KubeconfigError('it is not a kubeconfig in YAML or JSON; was it encoded in base64 twice?');
  }
}

function findEntry(list: JsonObject[] | null | undefined, name: unknown, kind: string, field: string): JsonObject {
  const found = list?.find((entry) => entry.name === name)?.[kind];
  if (!isJsonObject(found)) throw new KubeconfigError(`${field} must name one of the ${kind}s`);
  return found;
}

function allowedFields(section: keyof typeof ALLOWED, fields: JsonObject): Map<string, string> {
  const allowed = new Map<string, string>();
  for (const [name, value] of Object.entries(fields)) {
    if (value === null || value === '' || value === false || WITHOUT_EFFECT.includes(name)) continue;
    if (!ALLOWED[section].includes(name)) {
      // A slip in the YAML can turn a token into a field's name.
      const shown = /^[a-zA-Z-]{1,24}$/.test(name) ? `${section}.${name}` : `a field of the ${section}`;
      throw new KubeconfigError(`${shown} is refused: ${MENDS.get(name) ?? `use only ${ALLOWED[section].join(', ')}`}`);
    }
    if (typeof value !== 'string') throw new KubeconfigError(`${section}.${name} must be text`);
    allowed.set(name, value.trim());
  }
  return allowed;
}

function serverOf(text: string): URL {
  const server = URL.canParse(text) ? new URL(text) : undefined;
  if (server?.protocol !== 'https:' || server.username || server.password)
    throw new KubeconfigError('cluster.server must be an https:// URL, with no user or password in it');
  return server;
}

function headersOf(user: ReadonlyMap<string, string>): Identity['headers'] {
  const token = user.get('token');
  if (token === undefined) return {};
  if (!/^[!-~]+$/.test(token)) throw new KubeconfigError('user.token must be one word of printable ASCII');
  return { authorization: `Bearer ${token}` };
}

function tlsOf(cluster: ReadonlyMap<string, string>, user: ReadonlyMap<string, string>): Identity['tls'] {
  const decode = (text: string | undefined): string | undefined => text && Buffer.from(text, 'base64').toString();
  const ca = decode(cluster.get('certificate-authority-data'));
  const cert = decode(user.get('client-certificate-data'));
  const key = decode(user.get('client-key-data'));
  if (!user.has('token') && !cert)
    throw new KubeconfigError('the user needs a token, or client-certificate-data and client-key-data');
  if (ca !== undefined && throws(() => new X509Certificate(ca)))
    throw new KubeconfigError('cluster.certificate-authority-data must be a PEM certificate in base64');
  if (!cert !== !key || (cert && throws(() => createSecureContext({ cert, key }))))
    throw new KubeconfigError('user.client-certificate-data and client-key-data must be a matching PEM pair in base64');
  return { ca, cert, key, servername: cluster.get('tls-server-name'), rejectUnauthorized: true };
}

function throws(attempt: () => unknown): boolean {
  try {
    attempt();
    return false;
  } catch {
    return true;
  }
}
