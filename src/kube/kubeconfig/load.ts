// Reads the user's own kubeconfig files. Where kubectl refuses a file whose meaning is plain, this takes it.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import * as z from 'zod';
import { ExplainedError } from '../errors.ts';
import { parseDocuments } from '../manifests.ts';

/** YAML reads a namespace such as 2024, or an argument such as 8000, as a number. */
const word = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const text = word.nullish().transform((value) => value || undefined);
const flag = text.transform((value) => /^(true|yes|y|on)$/i.test(value ?? ''));
const listOf = <T extends z.ZodType>(item: T): z.ZodType<z.output<T>[]> =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);

const clusterSchema = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': flag,
  'tls-server-name': text,
  'proxy-url': text,
  'disable-compression': flag,
  extensions: listOf(z.object({ name: text, extension: z.unknown().optional() })).catch([]),
});

const execSchema = z.object({
  apiVersion: text,
  command: word,
  args: listOf(word),
  env: listOf(z.object({ name: word, value: text })),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: text,
});

const authProviderSchema = z.object({
  name: text,
  config: z
    .object({
      'id-token': text,
      'access-token': text,
      expiry: text,
      'expires-on': text,
      'cmd-path': text,
      'cmd-args': text,
      'token-key': text,
      'expiry-key': text,
      tokenFile: text,
      exec: execSchema.nullish(),
    })
    .nullish(),
});

const userSchema = z.object({
  token: text,
  tokenFile: text,
  /** The spelling of Kubernetes' JavaScript client, which looks for the file in the working directory. */
  'token-file': text,
  username: text,
  password: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  exec: execSchema.nullish(),
  'auth-provider': authProviderSchema.nullish(),
  as: text,
  'as-uid': text,
  'as-groups': listOf(word),
  'as-user-extra': z.record(z.string(), listOf(word)).nullish(),
});

const contextSchema = z.object({ cluster: text, user: text, namespace: text });

const entries = listOf(z.looseObject({ name: text }));
const fileSchema = z.object({ 'current-context': text, clusters: entries, users: entries, contexts: entries });

/** The paths in an entry are relative to the folder of the file that defines it. */
type Located<T> = T & { folder: string };
export type Cluster = Located<z.infer<typeof clusterSchema>>;
export type User = Located<z.infer<typeof userSchema>>;
export type ExecConfig = z.infer<typeof execSchema>;
export type AuthProvider = z.infer<typeof authProviderSchema>;

export interface Context {
  server: URL;
  namespace: string;
  cluster: Cluster;
  user: User;
}

type KubeconfigFile = z.infer<typeof fileSchema> & { path: string };

/**
 * Merges the files as kubectl does: the first to define a name wins. Only the chosen context, its cluster and its
 * user are checked, so a broken entry that is not in use does no harm.
 */
export function loadContext(paths: readonly string[], wanted: string | undefined): Context {
  const files = paths.filter((path) => existsSync(path)).map(readKubeconfig);
  if (files.length === 0) {
    throw new ExplainedError(`no kubeconfig at ${paths.join(', ')}; pass --kubeconfig or set KUBECONFIG`);
  }
  const name = wanted || files.map((file) => file['current-context']).find(Boolean);
  const context = findEntry(files, 'context', name, contextSchema);
  if (!context) {
    const problem = name ? `no context "${name}"` : 'no current context';
    const known = new Set(files.flatMap(({ contexts }) => contexts.flatMap((entry) => entry.name ?? [])));
    throw new ExplainedError(
      `${paths.join(', ')} has ${problem}; pass --context with one of: ${[...known].join(', ') || '(none)'}`,
    );
  }
  const cluster = findEntry(files, 'cluster', context.cluster, clusterSchema);
  const server = serverUrl(cluster?.server?.trim() ?? '');
  if (!cluster || !server) {
    throw new ExplainedError(`context "${name}" names no cluster with a valid server URL; fix the kubeconfig`);
  }
  const user = findEntry(files, 'user', context.user, userSchema) ?? { ...userSchema.parse({}), folder: '' };
  return { server, namespace: context.namespace ?? 'default', cluster, user };
}

/** kubectl reads the first document and no other, in UTF-8, or in UTF-16 as PowerShell writes it. */
export function readKubectlFile(path: string): unknown {
  return [...parseDocuments(legacyHookDecode(readFileSync(path)))].find(({ value }) => value)?.value ?? {};
}

function readKubeconfig(path: string): KubeconfigFile {
  try {
    return { ...fileSchema.parse(readKubectlFile(path)), path };
  } catch {
    // The parser's messages quote the file, and so its tokens.
    throw new ExplainedError(`${path} is not a readable kubeconfig; check it with "kubectl config view"`);
  }
}

function findEntry<T>(
  files: readonly KubeconfigFile[],
  kind: 'context' | 'cluster' | 'user',
  name: string | undefined,
  schema: z.ZodType<T>,
): Located<T> | undefined {
  if (!name) return undefined;
  for (const file of files) {
    const entry = file[`${kind}s`].find((each) => each.name === name);
    if (!entry) continue;
    const parsed = schema.safeParse(entry[kind] ?? {});
    if (parsed.success) return { ...parsed.data, folder: dirname(resolve(file.path)) };
    const field = [kind, ...(parsed.error.issues[0]?.path ?? [])].join('.');
    throw new ExplainedError(`${file.path}: in the ${kind} "${name}", ${field} is missing or of the wrong type`);
  }
  return undefined;
}

/** As for kubectl, a bare host and port means plain HTTP. */
function serverUrl(server: string): URL | undefined {
  const address = server.includes('://') ? server : `http://${server}`;
  return /^https?:/i.test(address) && URL.canParse(address) ? new URL(address) : undefined;
}
