import type { ChildProcess } from 'node:child_process';
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { closeSync, existsSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client } from '../kube/client.ts';
import { MINUTE, SECOND, sleep, systemClock as clock } from '../kube/clock.ts';
import type { Identity } from '../kube/credentials.ts';
import { ExplainedError } from '../kube/errors.ts';
import { Transport } from '../kube/transport.ts';
import { claimPort } from './ports.ts';
import { hasEnded, spawnTied, stopProcess } from './processes.ts';

export interface ControlPlaneOptions {
  /** The folder from `findControlPlanePrograms`. */
  programs: string;
  /** Adds ReplicaSets, pods that never run, garbage collection and the deletion of namespaces. */
  controllerManager?: boolean;
  apiServerFlags?: readonly string[];
  signal?: AbortSignal;
}

/** A real etcd and API server on loopback, with all their state in one temporary folder. */
export class ControlPlane {
  readonly folder = mkdtempSync(join(tmpdir(), 'knockon-'));
  /** An administrator's. */
  readonly kubeconfig = join(this.folder, 'kubeconfig');
  readonly certificateFile = join(this.folder, 'apiserver.crt');
  readonly token = randomBytes(16).toString('hex');
  readonly server: URL;
  readonly etcdUrl: string;
  readonly client: Client;
  readonly #options: ControlPlaneOptions;
  readonly #etcdPeerUrl: string;
  readonly #running = new Map<string, ChildProcess>();

  static async start(options: ControlPlaneOptions): Promise<ControlPlane> {
    const plane = new ControlPlane(options, await claimPort(), await claimPort(), await claimPort());
    try {
      await plane.#start();
      return plane;
    } catch (error) {
      await plane.stop();
      throw error;
    }
  }

  private constructor(options: ControlPlaneOptions, port: number, etcdPort: number, etcdPeerPort: number) {
    this.#options = options;
    this.etcdUrl = `http://127.0.0.1:${etcdPort}`;
    this.#etcdPeerUrl = `http://127.0.0.1:${etcdPeerPort}`;
    this.server = new URL(`https://127.0.0.1:${port}`);
    let ca: string | undefined;
    const identity = (): Identity => ({
      headers: { authorization: `Bearer ${this.token}` },
      tls: { ca: (ca ??= readFileSync(this.certificateFile, 'utf8')) },
    });
    this.client = new Client(new Transport({ server: this.server, namespace: 'default', identity }, { clock }));
  }

  async startApiServer(): Promise<void> {
    const serviceAccountKey = join(this.folder, 'service-account.key');
    this.#launch('kube-apiserver', [
      `--etcd-servers=${this.etcdUrl}`,
      `--cert-dir=${this.folder}`,
      `--secure-port=${this.server.port}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      '--endpoint-reconciler-type=none',
      '--service-cluster-ip-range=10.96.0.0/16',
      `--token-auth-file=${join(this.folder, 'tokens.csv')}`,
      '--authorization-mode=RBAC',
      '--allow-privileged',
      `--service-account-key-file=${serviceAccountKey}`,
      `--service-account-signing-key-file=${serviceAccountKey}`,
      '--service-account-issuer=https://kubernetes.default.svc',
      // Without the controller manager nothing makes the ServiceAccount that this plugin asks of every pod.
      '--disable-admission-plugins=ServiceAccount',
      ...(this.#options.apiServerFlags ?? []),
    ]);
    await this.#waitUntilReady();
  }

  startControllerManager(): void {
    const flags = ['--leader-elect=false', '--secure-port=0', '--kube-api-qps=200', '--kube-api-burst=400'];
    this.#launch('kube-controller-manager', [`--kubeconfig=${this.kubeconfig}`, ...flags]);
  }

  async stopApiServer(): Promise<void> {
    const child = this.#running.get('kube-apiserver');
    if (child) await stopProcess(child);
  }

  /** Stops etcd and the API server, and starts them again once `work` has had its way with etcd's data folder. */
  async whileStopped(work: (etcdData: string) => void): Promise<void> {
    await this.stopApiServer();
    const etcd = this.#running.get('etcd');
    if (etcd) await stopProcess(etcd, 'SIGTERM');
    work(join(this.folder, 'etcd'));
    this.#startEtcd();
    await this.startApiServer();
  }

  async stop(): Promise<void> {
    this.client.transport.close();
    await Promise.all([...this.#running.values()].map((child) => stopProcess(child)));
    rmSync(this.folder, { recursive: true, force: true });
  }

  async #start(): Promise<void> {
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    writeFileSync(join(this.folder, 'service-account.key'), privateKey.export({ type: 'sec1', format: 'pem' }));
    writeFileSync(join(this.folder, 'tokens.csv'), `${this.token},admin,admin,system:masters\n`);
    this.#startEtcd();
    await this.startApiServer();
    writeFileSync(this.kubeconfig, kubeconfigFor(this.server, readFileSync(this.certificateFile, 'utf8'), this.token), {
      mode: 0o600,
    });
    if (this.#options.controllerManager) this.startControllerManager();
  }

  #startEtcd(): void {
    const peerUrl = this.#etcdPeerUrl;
    this.#launch('etcd', [
      `--data-dir=${join(this.folder, 'etcd')}`,
      `--listen-client-urls=${this.etcdUrl}`,
      `--advertise-client-urls=${this.etcdUrl}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      '--unsafe-no-fsync',
    ]);
  }

  #launch(program: string, args: string[]): void {
    const log = openSync(join(this.folder, `${program}.log`), 'a');
    // etcd reads its settings from the environment too, and Go would send loopback traffic to a proxy.
    // With GOGC it collects garbage less often, which saves a quarter of its CPU.
    const env = { ETCD_UNSUPPORTED_ARCH: process.arch === 'arm64' ? 'arm64' : undefined, GOGC: '400' };
    const child = spawnTied(join(this.#options.programs, program), args, { stdio: ['ignore', log, log], env });
    child.once('error', () => undefined);
    this.#running.set(program, child);
    closeSync(log);
  }

  async #waitUntilReady(): Promise<void> {
    const giveUpAt = clock.elapsed() + 3 * MINUTE;
    while (!(await this.#isReady())) {
      this.#options.signal?.throwIfAborted();
      const [ended] = [...this.#running].find(([, child]) => hasEnded(child)) ?? [];
      if (ended || clock.elapsed() > giveUpAt) {
        const program = ended ?? 'kube-apiserver';
        const lastWords = readFileSync(join(this.folder, `${program}.log`), 'utf8')
          .trim()
          .split('\n')
          .at(-1);
        throw new ExplainedError(`${program} did not start: ${lastWords || 'it cannot be run on this machine'}`);
      }
      await sleep(clock, 100);
    }
  }

  async #isReady(): Promise<boolean> {
    // The key is written after the certificate, so by then the certificate is whole.
    if (!existsSync(join(this.folder, 'apiserver.key'))) return false;
    const ask = async (path: string): Promise<unknown> =>
      (await this.client.transport.stream({ method: 'GET', path, deadline: 5 * SECOND, neverRetry: true })).resume();
    return Promise.all([ask('/readyz'), ask('/api/v1/namespaces/default')]).then(
      () => true,
      () => false,
    );
  }
}

export function kubeconfigFor(server: URL, ca: string, token: string, namespace = 'default'): string {
  const cluster = { server: server.origin, 'certificate-authority-data': Buffer.from(ca).toString('base64') };
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'knockon-local', cluster }],
    users: [{ name: 'knockon-local', user: { token } }],
    contexts: [{ name: 'knockon-local', context: { cluster: 'knockon-local', user: 'knockon-local', namespace } }],
    'current-context': 'knockon-local',
  };
  return `${JSON.stringify(config, null, 2)}\n`;
}
