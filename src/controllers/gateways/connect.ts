import type { KeyedMutex } from '../../engine/keyed-mutex.ts';
import type { Clock } from '../../kube/clock.ts';
import type { Credentials } from './credentials.ts';
import { RequestLimit } from './haproxy/request-limit.ts';
import { socketAt } from './haproxy/socket.ts';
import { haproxyAt } from './haproxy/sync.ts';
import { AdminApi } from './kong/admin-api.ts';
import { kongAt } from './kong/sync.ts';
import { kongOrigin } from './plaintext.ts';
import type { Proxy } from './proxy.ts';
import type { TargetSpec } from './schema.ts';

export interface Connection {
  target: string;
  spec: TargetSpec;
  credentials: Credentials;
  plaintextAllowed: boolean;
  clock: Clock;
  turns: KeyedMutex;
  /** By address. It outlasts the reconcile, and `connect` fills it. */
  limits: Map<string, RequestLimit>;
}

export function connect(address: string, connection: Connection): Proxy {
  const { target, spec, credentials, plaintextAllowed, clock, turns, limits } = connection;
  const { haproxy, service, caNamespaces = [] } = spec;
  const serverName = service && `${service.name}.${service.namespace}.svc`;
  if (haproxy) {
    const caFile = haproxy.caFile === undefined ? undefined : { name: haproxy.caFile, namespaces: caNamespaces };
    const limit = limits.get(address) ?? new RequestLimit(haproxy.bufsize);
    limits.set(address, limit);
    const tls = credentials.haproxyTls && { secureContext: credentials.haproxyTls, serverName };
    const dial = (): ReturnType<typeof socketAt> => socketAt(address, clock, limit, tls);
    return haproxyAt({ dial, limit, target, crtList: haproxy.crtList, caFile, turns, clock });
  }
  const origin = kongOrigin(address, spec, plaintextAllowed);
  const access = { origin, serverName, token: credentials.kongToken, ca: credentials.kongCa };
  return kongAt(new AdminApi(access, clock), target, clock);
}
