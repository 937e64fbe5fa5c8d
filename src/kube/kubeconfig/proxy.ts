import type { Agent } from 'node:http';
import { SECOND } from '../clock.ts';
import type { Identity } from '../credentials.ts';
import { ExplainedError } from '../errors.ts';
import { TRUST_ANY_GIVEN_CA } from '../http.ts';
import { type ProxyEnv, proxySettingFor } from '../proxy-env.ts';
import type { Context } from './load.ts';

export interface Proxy {
  /** Where it was set. Messages name only this, since the address may hold a password. */
  setting: string;
  address: URL;
}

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

/** kubectl verifies an https:// proxy as it does the cluster, so this takes the cluster's `tls`. */
export async function agentFor({ address }: Proxy, server: URL, tls: Identity['tls']): Promise<Agent> {
  const options = { keepAlive: true, keepAliveMsecs: 15 * SECOND, maxFreeSockets: 32 };
  if (address.protocol.startsWith('socks')) {
    const { SocksProxyAgent } = await import('./socks-agent.ts');
    // kubectl leaves it to the proxy to resolve the server's name, which this library calls socks5h.
    return new SocksProxyAgent(address.href.replace(/^socks5:/, 'socks5h:'), options);
  }
  const { HttpProxyAgent, HttpsProxyAgent } = await import('../proxy-agent.ts');
  const ProxyAgent = server.protocol === 'https:' ? HttpsProxyAgent : HttpProxyAgent;
  return new ProxyAgent(address, {
    ...options,
    ...TRUST_ANY_GIVEN_CA,
    ca: tls.ca,
    rejectUnauthorized: tls.rejectUnauthorized,
  });
}
