// Pools of connections to one server, direct or through a proxy.
import type { Socket } from 'node:net';
import { checkServerIdentity, type ConnectionOptions, createSecureContext, type SecureContextOptions } from 'node:tls';
import type { Dispatcher } from 'undici';
import buildConnector from 'undici/lib/core/connect.js';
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
  // A pool that is destroyed leaves open the connections that are still being made, which would keep a command running.
  const sockets = new Set<Socket>();
  const connectorFor = (settings: TlsSettings): buildConnector.connector => {
    const connect = buildConnector(socketOptions(settings));
    return (target, done) => {
      // undici would give a proxy's IP address as the TLS server name, which Node refuses. Its types omit the result.
      const socket = connect({ ...target, servername: undefined }, done) as unknown as Socket;
      sockets.add(socket.once('close', () => sockets.delete(socket)));
    };
  };
  const dispatcher = proxy
    ? (await import('./proxies.ts')).throughProxy(server, proxy.address, {
        pool: POOL_OPTIONS,
        connectToProxy: connectorFor(proxy.tls),
        requestTls: { ...socketOptions(tls), ...verifyingHost(server, tls.servername) },
      })
    : new Pool(server.origin, { ...POOL_OPTIONS, connect: connectorFor(tls) });
  return {
    dispatcher,
    end() {
      void dispatcher.destroy();
      for (const socket of sockets) socket.destroy();
    },
  };
}

function socketOptions({ ca, cert, key, ...rest }: TlsSettings): buildConnector.BuildOptions {
  const secureContext = createSecureContext({ cert, key, ...trusting(ca) });
  return { ...rest, secureContext, timeout: 30 * SECOND, keepAliveInitialDelay: 15 * SECOND };
}

/** Through a proxy's tunnel, Node would check the certificate of a server that has only an IP address against the proxy's name. */
function verifyingHost(url: URL, servername?: string): Pick<ConnectionOptions, 'checkServerIdentity'> {
  const host = servername ?? url.hostname.replace(/^\[|\]$/g, '');
  return { checkServerIdentity: (_name, certificate) => checkServerIdentity(host, certificate) };
}
