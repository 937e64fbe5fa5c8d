// Import this module only when a proxy is in use, since it loads the whole of undici.
import { SocksClient } from 'socks';
import { buildConnector, type Dispatcher, Pool, ProxyAgent } from 'undici';
import { basicAuthorizationOf } from './exchange.ts';

type Options = Omit<ProxyAgent.Options, 'uri'>;

export function throughProxy(server: URL, proxy: URL, options: Options): Dispatcher {
  if (proxy.protocol.startsWith('socks'))
    return new Pool(server.origin, { ...options, connect: socksConnector(proxy, options) });
  return new ProxyAgent({
    ...options,
    uri: proxy.origin,
    token: basicAuthorizationOf(proxy),
    // Many proxies allow a tunnel only to port 443.
    proxyTunnel: false,
    // The agent would give a proxy's IP address as the TLS server name, which Node refuses.
    clientFactory: (origin) => {
      const connect = buildConnector(options.proxyTls);
      return new Pool(origin, { connect: (target, done) => connect({ ...target, servername: undefined }, done) });
    },
  });
}

/** undici's own SOCKS agent is experimental, says so on standard error, and cannot reach a server by its IP address. */
function socksConnector(address: URL, { requestTls }: Options): buildConnector.connector {
  const startTls = buildConnector(requestTls);
  const proxy = {
    type: address.protocol.startsWith('socks4') ? (4 as const) : (5 as const),
    host: address.hostname.replace(/^\[|\]$/g, ''),
    port: Number(address.port || 1080),
    userId: decodeURIComponent(address.username),
    password: decodeURIComponent(address.password),
  };
  return (target, done) => {
    const isHttps = target.protocol === 'https:';
    // As with kubectl, it is the proxy that resolves the server's name.
    const destination = { host: target.hostname, port: Number(target.port || (isHttps ? 443 : 80)) };
    SocksClient.createConnection({ command: 'connect', proxy, destination })
      .then(({ socket }) => (isHttps ? startTls({ ...target, httpSocket: socket }, done) : done(null, socket)))
      .catch((error: Error) => done(error, null));
  };
}
