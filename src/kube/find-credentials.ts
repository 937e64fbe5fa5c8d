import { existsSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import type { Clock } from './clock.ts';
import { type Credentials, kubeFolder, podCredentials, SERVICE_ACCOUNT_FOLDER } from './credentials.ts';
import { type ProxyEnv, proxyEnvFrom } from './proxy-env.ts';

export interface ConnectionFlags {
  kubeconfig?: string | undefined;
  context?: string | undefined;
}

/** As kubectl: `--kubeconfig`, else `KUBECONFIG`, else `~/.kube/config`, else the pod's service account. */
export function findCredentials(flags: ConnectionFlags, env: NodeJS.ProcessEnv, clock: Clock): Promise<Credentials> {
  const file = join(kubeFolder(env), 'config');
  // A CI job that has written this file means that cluster, and not the one that its runner is in.
  const hasOwnFile = existsSync(file) && statSync(file).size > 0;
  return find(flags, env, clock, { prefersPod: !hasOwnFile, proxyEnv: proxyEnvFrom(env) });
}

/**
 * For an operator, whose pod's service account comes before `~/.kube/config`. In a pod its proxy variables are meant
 * for calls that leave the cluster, so they do not apply to the API server, even if a kubeconfig names it.
 */
export function findOperatorCredentials(
  flags: ConnectionFlags,
  env: NodeJS.ProcessEnv,
  clock: Clock,
): Promise<Credentials> {
  return find(flags, env, clock, { prefersPod: true, proxyEnv: env.KUBERNETES_SERVICE_HOST ? {} : proxyEnvFrom(env) });
}

async function find(
  { kubeconfig, context }: ConnectionFlags,
  env: NodeJS.ProcessEnv,
  clock: Clock,
  { prefersPod, proxyEnv }: { prefersPod: boolean; proxyEnv: ProxyEnv },
): Promise<Credentials> {
  const {
    KUBECONFIG,
    KUBERNETES_SERVICE_HOST: host,
    KUBERNETES_SERVICE_PORT: port,
    KNOCKON_SERVICE_ACCOUNT_DIR: folder,
  } = env;
  const paths = kubeconfig ? [kubeconfig] : (KUBECONFIG?.split(delimiter).filter(Boolean) ?? []);
  if (prefersPod && paths.length === 0 && !context && host && port)
    return podCredentials(host, port, folder ?? SERVICE_ACCOUNT_FOLDER, clock);
  if (paths.length === 0) paths.push(join(kubeFolder(env), 'config'));
  // Loaded late, so that a pod does not pay for a YAML parser.
  const { KubeconfigCredentials } = await import('./kubeconfig/credentials.ts');
  return new KubeconfigCredentials({ paths, context, env, proxyEnv, clock });
}
