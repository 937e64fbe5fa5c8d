import type { ClusterScope, Connection } from '../inspect/survey.ts';
import { Client } from '../kube/client.ts';
import { systemClock as clock } from '../kube/clock.ts';
import { type ConnectionFlags, findCredentials } from '../kube/find-credentials.ts';
import { Transport } from '../kube/transport.ts';

export async function connect(flags: ConnectionFlags & ClusterScope): Promise<Connection> {
  const credentials = await findCredentials(flags, process.env, clock);
  return {
    client: new Client(new Transport(credentials, { clock })),
    server: credentials.server,
    flags,
    namespace: flags.namespace ?? credentials.namespace,
  };
}
