// Pools of connections to one server, direct or through a proxy.
import { setMaxListeners } from 'node:events';
import { checkServerIdentity, type ConnectionOptions, createSecureContext, type SecureContextOptions } from 'node:tls';
import type { Dispatcher } from 'undici';
import Pool from 'undici/lib/dispatcher/pool.js';
import { SECOND } from './clock.ts';

export type TlsSettings = Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;

export interface Route {
  tls: TlsSettings;
  /** An http://, https:// or socks5:// proxy. `tls` verifies an https:// one. */
  proxy?: { address: URL; tls: TlsSettings } | undefined;
}

export interface Connections {
  dispatcher: Dispatcher;
  /** Ends them all, those in use or still being made included. */
  end: () => void;
}

/**
 * As in Go, a CA that is given is trusted even if it is an intermediate, as the CA of a Rancher or RKE2 cluster is. With
 * none given the option stays off, since it would make Node 20 ignore NODE_EXTRA_CA_CERTS.
 */
export function trusting(ca: TlsSettings['ca']): SecureContextOptions {
  return ca ? { ca, allowPartialTrustChain: true } : {};
}

/** Each request has a deadline of its own, and a watch may rightly be silent for minutes. */
const POOL_OPTIONS = { headersTimeout: 0, bodyTimeout: 0, keepAliveTimeout: 60 * SECOND };

/** Throws if a certificate or key cannot be read. */
export async function connectTo(server: URL, { tls, proxy }: Route): Promise<Connections> {
  const ended = new AbortController();
  setMaxListeners(0, ended.signal);
  const socketOptions = ({ ca, cert, key, ...rest }: TlsSettings): ConnectionOptions & { signal: AbortSignal } => ({
    ...rest,
    ...{ signal: ended.signal, timeout: 30 * SECOND, keepAliveInitialDelay: 15 * SECOND },
    secureContext: createSecureContext({ cert, key, ...trusting(ca) }),
  });
  const dispatcher = proxy
    ? (await import('./proxies.ts')).throughProxy(server, proxy.address, {
        ...POOL_OPTIONS,
        requestTls: { ...socketOptions(tls), ...verifyingHost(server, tls.servername) },
        proxyTls: socketOptions(proxy.tls),
      })
    : new Pool(server.origin, { ...POOL_OPTIONS, connect: socketOptions(tls) });
  return {
    dispatcher,
    end() {
      void dispatcher.destroy();
      ended.abort();
    },
  };
}

/** Through a proxy's tunnel, Node would check the certificate of a server that has only an IP address against the proxy's name. */
function verifyingHost(url: URL, servername?: string): Pick<ConnectionOptions, 'checkServerIdentity'> {
  const host = servername ?? url.hostname.replace(/^\[|\]$/g, '');
  return { checkServerIdentity: (_name, certificate) => checkServerIdentity(host, certificate) };
}
