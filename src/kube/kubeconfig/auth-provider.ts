// `auth-provider` came before exec plugins. kubectl has dropped all but `oidc`, but older files still name the others.
import { exec } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { SECOND } from '../clock.ts';
import { ExplainedError } from '../errors.ts';
import { parseJson, valueAt } from '../json.ts';
import type { PluginCredential } from './exec-plugin.ts';
import type { AuthProvider } from './load.ts';
import { allowedPlugin } from './plugin-policy.ts';

type Config = Partial<NonNullable<AuthProvider['config']>>;

export async function askAuthProvider(
  provider: AuthProvider,
  now: number,
  env: NodeJS.ProcessEnv,
): Promise<PluginCredential> {
  const config: Config = provider.config ?? {};
  if (provider.name === 'gcp' || provider.name === 'azure') return accessToken(config, now, env);
  // The file may be rotated, so what it holds counts as expired at once.
  if (config.tokenFile) return { token: readFileSync(config.tokenFile, 'utf8'), expiresAt: now };
  if (provider.name === 'oidc') return idToken(config, now);
  throw new ExplainedError(`the kubeconfig's auth-provider "${provider.name}" is not supported; use an exec plugin`);
}

/** A refresh token often works only once. knockon never writes a kubeconfig, so it leaves refreshing to kubectl. */
function idToken({ 'id-token': token }: Config, now: number): PluginCredential {
  const claims = parseJson(Buffer.from(token?.split('.')[1] ?? '', 'base64url').toString());
  const expiresAt = Number(valueAt(claims, ['exp']) ?? Infinity) * SECOND;
  if (token && expiresAt > now) return { token, expiresAt };
  throw new ExplainedError(
    `the kubeconfig's oidc id-token is missing or has expired; run "kubectl version" to renew it`,
  );
}

async function accessToken(config: Config, now: number, env: NodeJS.ProcessEnv): Promise<PluginCredential> {
  const { 'access-token': token, 'cmd-path': command, 'cmd-args': args = '' } = config;
  const expiresAt = config.expiry ? Date.parse(config.expiry) : Number(config['expires-on']) * SECOND;
  // An expiry that is absent or unreadable is NaN, which never passes.
  if (token && !(expiresAt < now)) return { token, expiresAt };
  if (!command) throw new ExplainedError("the kubeconfig's access-token is missing or has expired; log in again");

  const program = allowedPlugin(command, env, { inShell: true });
  const { stdout } = await promisify(exec)(`"${program}" ${args}`, { env }).catch(() => {
    throw new ExplainedError(`the kubeconfig's cmd-path ${command} failed; run it by hand to see why`);
  });
  const output = parseJson(stdout);
  const fresh = pick(output, config['token-key'] ?? '{.access_token}');
  if (!fresh) throw new ExplainedError(`the kubeconfig's cmd-path ${command} printed no token at its token-key`);
  return { token: fresh, expiresAt: Date.parse(pick(output, config['expiry-key'] ?? '{.token_expiry}') ?? '') };
}

/** `path` is a plain JSONPath, such as `{.credential.access_token}` or `{.tokens[0].value}`. */
function pick(output: unknown, path: string): string | undefined {
  const steps: string[] = path.match(/[^{}.[\]'"]+/g) ?? [];
  const found = steps.reduce((value, step) => (value as Record<string, unknown> | undefined)?.[step], output);
  return typeof found === 'string' ? found : undefined;
}
