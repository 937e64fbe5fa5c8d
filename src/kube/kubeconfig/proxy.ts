import type { Proxy } from '../credentials.ts';
import { ExplainedError } from '../errors.ts';
import { type ProxyEnv, proxySettingFor } from '../proxy-env.ts';
import type { Context } from './load.ts';

/** As for kubectl, `proxy-url` wins over the variables, and `NO_PROXY` does not apply to it. */
export function proxyFor({ server, cluster }: Context, env: ProxyEnv): Proxy | undefined {
  const chosen = cluster['proxy-url']
    ? { variable: "the kubeconfig's proxy-url", address: cluster['proxy-url'].trim() }
    : proxySettingFor(server, env);
  if (!chosen) return undefined;
  const { variable, address } = chosen;
  if (!/^(https?|socks(4a?|5h?)?):\/\//i.test(address) || !URL.canParse(address))
    throw new ExplainedError(`${variable} must be an http://, https:// or socks5:// URL`);
  return { setting: variable, address: new URL(address) };
}
