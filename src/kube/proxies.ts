// Import this module only when a proxy is in use, since it loads the whole of undici.
import { SocksClient } from 'socks';
import { buildConnector, type Dispatcher, Pool, ProxyAgent } from 'undici';
import { basicAuthorizationOf } from './exchange.ts';

interface Options {
  pool: Pool.Options;
  connectToProxy: buildConnector.connector;
  /** For the server, inside the tunnel. */
  requestTls: buildConnector.BuildOptions;
}

export function throughProxy(server: URL, proxy: URL, { pool, connectToProxy, requestTls }: Options): Dispatcher {
  if (proxy.protocol.startsWith('socks'))
    return new Pool(server.origin, { ...pool, connect: socksConnector(proxy, requestTls) });
  const token = basicAuthorizationOf(proxy);
  const toProxy = new Pool(proxy.origin, { ...pool, connect: connectToProxy });
  if (server.protocol === 'https:')
    return new ProxyAgent({ ...pool, uri: proxy.origin, token, requestTls, clientFactory: () => toProxy });
  // Plain HTTP is forwarded, since many proxies allow a tunnel only to port 443.
  return toProxy.compose((dispatch) => (request, handler) => {
    const headers = { ...request.headers, host: server.host, 'proxy-authorization': token };
    return dispatch({ ...request, origin: proxy.origin, path: server.origin + request.path, headers }, handler);
  });
}

/** undici's own SOCKS agent is experimental, says so on standard error, and cannot reach a server by its IP address. */
function socksConnector(address: URL, requestTls: Options['requestTls']): buildConnector.connector {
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
