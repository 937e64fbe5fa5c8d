// The client's side of https://kubernetes.io/docs/reference/access-authn-authz/authentication/#client-go-credential-plugins
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { basename, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import * as z from 'zod';
import { ExplainedError, messageOf } from '../errors.ts';
import { parseJson } from '../json.ts';
import type { Context, ExecConfig } from './load.ts';
import { allowedPlugin } from './plugin-policy.ts';

/** What a plugin hands out. With no `expiresAt` it is good until the server rejects it. */
export interface PluginCredential {
  token?: string | undefined;
  cert?: string | undefined;
  key?: string | undefined;
  expiresAt?: number | undefined;
}

const outputSchema = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  }),
});

/** The plugin writes to our standard error, and reads our standard input if that is a terminal, so it can prompt. */
export async function runExecPlugin(
  exec: ExecConfig,
  context: Context,
  ca: Buffer | undefined,
  env: NodeJS.ProcessEnv,
): Promise<PluginCredential> {
  const fail = (problem: string): ExplainedError =>
    new ExplainedError(`the kubeconfig's credential plugin ${exec.command} ${problem}`);
  const interactive = exec.interactiveMode !== 'Never' && isatty(0);
  if (exec.interactiveMode === 'Always' && !interactive)
    throw fail('needs a terminal (interactiveMode: Always), and standard input is not one');

  const info = {
    kind: 'ExecCredential',
    apiVersion: exec.apiVersion ?? 'client.authentication.k8s.io/v1beta1',
    spec: { cluster: exec.provideClusterInfo ? clusterInfo(context, ca) : undefined, interactive },
  };
  const added = Object.fromEntries(exec.env.map(({ name, value }) => [name, value ?? '']));
  // A bare name is looked up on the PATH.
  const command = basename(exec.command) === exec.command ? exec.command : resolve(context.user.folder, exec.command);
  const program = allowedPlugin(command, env);
  let output: string;
  let ending: unknown[];
  try {
    const child = spawn(program, exec.args, {
      env: { ...env, ...added, KUBERNETES_EXEC_INFO: JSON.stringify(info) },
      stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    });
    [output, ending] = await Promise.all([text(child.stdout), once(child, 'close')]);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw fail(`cannot be run: ${messageOf(error)}`);
    const missing = command === exec.command ? 'was not found' : `was not found at ${command}`;
    throw fail(exec.installHint ? `${missing}\n\n${exec.installHint.trim()}` : `${missing}; install it`);
  }
  const [exitCode, signal] = ending;
  if (exitCode !== 0) throw fail(signal ? 'was killed' : `failed with exit code ${String(exitCode)}`);

  // The output is never quoted, since it may hold a token.
  const status = outputSchema.safeParse(parseJson(output)).data?.status;
  if (!status?.token && !status?.clientCertificateData)
    throw fail('printed no ExecCredential with a token or a certificate; run it by hand to see why');
  return {
    token: status.token || undefined,
    cert: status.clientCertificateData || undefined,
    key: status.clientKeyData || undefined,
    expiresAt: status.expirationTimestamp ? Date.parse(status.expirationTimestamp) : undefined,
  };
}

function clusterInfo({ cluster }: Context, ca: Buffer | undefined): object {
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'] || undefined,
    'certificate-authority-data': ca?.toString('base64'),
    'proxy-url': cluster['proxy-url'],
    'disable-compression': cluster['disable-compression'] || undefined,
    config: cluster.extensions.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension ?? null,
  };
}
