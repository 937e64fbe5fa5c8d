import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Client } from '../../src/kube/client.ts';
import { systemClock } from '../../src/kube/clock.ts';
import { Discovery } from '../../src/kube/discovery.ts';
import { parseManifests } from '../../src/kube/manifests.ts';
import { events, namespaces } from '../../src/kube/resources.ts';
import { Transport } from '../../src/kube/transport.ts';
import { ControlPlane, type ControlPlaneOptions } from '../../src/local-cluster/control-plane.ts';
import { controlPlanePrograms } from './programs.ts';
import { until } from './wait.ts';

export interface ClusterAccess {
  server: URL;
  token: string;
  kubeconfig: string;
  /** The API server's certificate and its key, which the fault proxy presents as its own. */
  certificateFile: string;
  keyFile: string;
  folder: string;
}

/** A real cluster, as its administrator sees it. Writes are made under field manager `test`, never knockon's. */
export class TestCluster {
  readonly access: ClusterAccess;
  readonly ca: string;
  readonly client: Client;
  /** Absent for the cluster with real pods. */
  readonly plane?: ControlPlane;
  readonly #discovery: Discovery;
  readonly #cleanUps: (() => unknown)[] = [];

  constructor(access: ClusterAccess, plane?: ControlPlane) {
    this.access = access;
    this.plane = plane;
    this.ca = readFileSync(access.certificateFile, 'utf8');
    const identity = { headers: { authorization: `Bearer ${access.token}` }, tls: { ca: this.ca } };
    const credentials = { server: access.server, namespace: 'default', identity: () => identity };
    this.client = new Client(new Transport(credentials, { clock: systemClock, deadline: 90_000 }), {
      fieldManager: 'test',
    });
    this.#discovery = new Discovery(this.client);
  }

  /** Makes a namespace with a fresh name. */
  async namespace(prefix = 'test', labels?: Record<string, string>): Promise<string> {
    const name = `${prefix}-${randomBytes(3).toString('hex')}`;
    await this.client.create(namespaces, { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });
    return name;
  }

  /** Server-side apply of YAML text or objects, in order. It waits for a kind whose CRD has only just been applied. */
  async apply(manifests: string | object | object[], namespace = 'default') {
    const stored = [];
    for (const manifest of typeof manifests === 'string' ? parseManifests(manifests) : [manifests].flat()) {
      const resource = await until(() => this.#discovery.find(manifest));
      const metadata = resource.namespaced ? { namespace, ...manifest.metadata } : manifest.metadata;
      stored.push(await this.client.apply(resource, { ...manifest, metadata }));
      if (manifest.kind === 'CustomResourceDefinition') {
        const { group, names, versions } = manifest.spec;
        const version = versions.find(({ served }) => served).name;
        await until(() => this.#discovery.find({ apiVersion: `${group}/${version}`, kind: names.kind }));
      }
    }
    return stored;
  }

  /** The Events about objects of this name, oldest first. Those of cluster-scoped objects are in `default`. */
  async events(namespace: string, name: string): Promise<{ type: string; reason: string; note: string }[]> {
    const all = await this.client.list(events, { namespace });
    return all
      .filter((event) => event.regarding.name === name && event.reportingController === 'knockon.dev/knockon')
      .sort((a, b) => a.eventTime.localeCompare(b.eventTime))
      .map(({ type, reason, note }) => ({ type, reason, note }));
  }

  /** Runs a program with this cluster as its KUBECONFIG, and returns what it printed. */
  async run(program: string, args: string[], input?: string): Promise<string> {
    const env = {
      ...process.env,
      KUBECONFIG: this.access.kubeconfig,
      KUBECACHEDIR: join(this.access.folder, 'kubectl-cache'),
    };
    const running = promisify(execFile)(program, args, { env, maxBuffer: 2 ** 28 });
    running.child.stdin?.on('error', () => undefined).end(input);
    return (await running).stdout;
  }

  kubectl(...args: string[]): Promise<string> {
    return this.run(join(controlPlanePrograms, 'kubectl'), args);
  }

  onStop(cleanUp: () => unknown): void {
    this.#cleanUps.push(cleanUp);
  }

  /** Also ends every operator that was started against it. */
  async stop(): Promise<void> {
    for (const cleanUp of this.#cleanUps.splice(0).reverse()) await cleanUp();
    this.client.transport.close();
    await this.plane?.stop();
  }
}

/** Starts an API server of its own, which takes some seconds: share it within a file, and `stop` it in `afterAll`. */
export async function startCluster(options: Omit<ControlPlaneOptions, 'programs'> = {}): Promise<TestCluster> {
  const plane = await ControlPlane.start({ programs: controlPlanePrograms, ...options });
  const { server, token, kubeconfig, certificateFile, folder } = plane;
  return new TestCluster(
    { server, token, kubeconfig, certificateFile, keyFile: join(folder, 'apiserver.key'), folder },
    plane,
  );
}
