import type { Target } from '../../bundles/target.ts';
import type { View } from '../../engine/view.ts';
import { Client } from '../../kube/client.ts';
import { Discovery } from '../../kube/discovery.ts';
import { ConnectionError, hasStatus } from '../../kube/errors.ts';
import { Transport } from '../../kube/transport.ts';
import type { Runtime } from '../controller.ts';
import { type Access, KubeconfigError, parseKubeconfig } from './kubeconfig.ts';
import { kubeconfigReference } from './references.ts';
import type { Cluster } from './schema.ts';

interface Connection {
  kubeconfig: Buffer;
  access: Access;
  target: Target;
}

/** One connection to each FleetCluster, shared by its installations. */
export class Connections {
  readonly #runtime: Runtime;
  readonly #open = new Map<string, Connection>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Uses the kubeconfig as it now is. Throws a `KubeconfigError` if that is missing or refused. */
  async to(view: View, cluster: Cluster): Promise<Target> {
    const { sources, settings } = this.#runtime;
    const reference = kubeconfigReference(cluster, settings.operatorNamespace);
    if (!reference) throw new KubeconfigError('spec.kubeconfigSecret needs a name');
    const { source, keys = [], route } = reference;
    try {
      const data = (await sources.content(view, source))?.data;
      if (!data) throw new KubeconfigError('it does not exist; create it');
      const kubeconfig = keys.map((key) => data.get(key)).find(Boolean);
      if (!kubeconfig) throw new KubeconfigError(`it has no key ${keys.join(' or ')}; name one in ${route}.key`);
      return this.#connect(cluster.metadata.name, kubeconfig);
    } catch (error) {
      if (!(error instanceof KubeconfigError)) throw error;
      throw new KubeconfigError(`${route}: Secret ${source.namespace}/${source.name}: ${error.message}`);
    }
  }

  serverOf(name: string): string {
    return this.#open.get(name)?.access.server.href ?? name;
  }

  /** Also ends the requests that hang on it. */
  close(name: string): void {
    this.#open.get(name)?.target.client.transport.close();
    this.#open.delete(name);
  }

  #connect(name: string, kubeconfig: Buffer): Target {
    const known = this.#open.get(name);
    if (known?.kubeconfig.equals(kubeconfig)) return known.target;
    const access = parseKubeconfig(kubeconfig.toString());
    // New credentials for the same server must not break the requests in flight.
    if (known?.access.server.href === access.server.href) return Object.assign(known, { kubeconfig, access }).target;

    this.close(name);
    const { clock, guardWrite } = this.#runtime;
    const credentials = { server: access.server, namespace: 'default', identity: () => connection.access.identity };
    const client = new Client(new Transport(credentials, { clock }), {
      beforeWrite: (description) => guardWrite(`${description} on cluster ${name}`),
    });
    const connection: Connection = { kubeconfig, access, target: { client, discovery: new Discovery(client), clock } };
    this.#open.set(name, connection);
    return connection.target;
  }
}

const CAUSES: [RegExp, string][] = [
  [/ECONNREFUSED/, 'it refuses connections'],
  [/ENOTFOUND|EAI_AGAIN/, 'its host name does not resolve'],
  [/certificate|altnames/i, 'TLS verification failed; check certificate-authority-data and tls-server-name'],
];

/** Says why a cluster is out of reach, if that is what the error means. The address is part of a Secret, so it is left out. */
export function whyUnreachable(error: unknown): string | undefined {
  if (error instanceof KubeconfigError) return error.message;
  if (hasStatus(error, 401)) return 'the cluster rejects the credentials in its kubeconfig; renew them';
  if (!(error instanceof ConnectionError)) return undefined;
  const cause = CAUSES.find(([pattern]) => pattern.test(error.message))?.[1] ?? 'it does not answer';
  return `the cluster cannot be reached: ${cause}`;
}
