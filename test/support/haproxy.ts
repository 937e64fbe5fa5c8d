import type { ChildProcess } from 'node:child_process';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import tls from 'node:tls';
import { claimPort } from '../../src/local-cluster/ports.ts';
import { spawnTied, stopProcess } from '../../src/local-cluster/processes.ts';
import type { TestCluster } from './cluster.ts';
import { findProgram, root } from './programs.ts';
import { until } from './wait.ts';
import { issue, type Issued } from './x509.ts';

export const haproxyProgram = await findProgram('haproxy');

export interface HaproxyOptions {
  host?: string;
  /** An empty crt-list and `strict-sni`, in place of a default certificate. */
  strictSni?: boolean;
  /** Requires a client certificate from a CA in `caFile`. */
  verifyClients?: boolean;
  /** Puts TLS with a client certificate before the admin socket, on `tlsPort`. */
  adminTls?: { server: { cert: string; key: string }; ca: string };
  level?: 'admin' | 'operator';
  /** Edits the configuration, or gives another. */
  config?: (standard: string, haproxy: TestHaproxy) => string;
}

/** A real HAProxy that answers every HTTPS request with `ok`. */
export class TestHaproxy {
  readonly fallback = issue({ subject: 'default' });
  readonly host: string;
  readonly folder: string;
  readonly crtList: string;
  readonly caFile: string;
  adminPort = 0;
  tlsPort = 0;
  port = 0;
  process!: ChildProcess;

  constructor(folder: string, host: string) {
    this.folder = folder;
    this.host = host;
    this.crtList = join(folder, 'crt-list.txt');
    this.caFile = join(folder, 'clients.pem');
  }

  get address(): string {
    return `${this.host}:${this.adminPort}`;
  }

  async start(): Promise<void> {
    this.process = spawnTied(haproxyProgram, ['-W', '-db', '-f', join(this.folder, 'haproxy.cfg')]);
    let output = '';
    for (const stream of [this.process.stdout, this.process.stderr]) stream.on('data', (text) => (output += text));
    await until(() => this.process.exitCode !== null || this.#worker(), { interval: 20 });
    if (this.process.exitCode !== null) throw new Error(`HAProxy ended at once:\n${output}`);
  }

  stop(): Promise<void> {
    return stopProcess(this.process);
  }

  async restart(): Promise<void> {
    await this.stop();
    await until(async () => !(await this.#worker().catch(() => undefined)), { interval: 20 });
    await this.start();
  }

  async reload(): Promise<void> {
    const before = await this.#worker();
    this.process.kill('SIGUSR2');
    await until(async () => ((await this.#worker()) ?? before) !== before, { interval: 20 });
  }

  async command(text: string): Promise<string> {
    const socket = net.connect(this.adminPort, this.host);
    socket.write(`${text}\n`);
    return String(Buffer.concat(await socket.toArray()));
  }

  /** The names of the certificates that knockon has loaded. */
  async loaded(): Promise<string[]> {
    return (await this.command('show ssl cert')).split('\n').filter((line) => line.startsWith('/knockon/'));
  }

  /** Makes one request on a new connection, and gives the certificate that was presented. Rejects if it fails. */
  async handshake(servername: string, client?: Issued): Promise<tls.DetailedPeerCertificate> {
    const { host, port } = this;
    const identity = { cert: client?.cert, key: client?.key };
    const socket = tls.connect({ host, port, servername, rejectUnauthorized: false, ...identity });
    let presented;
    socket.once('secureConnect', () => {
      presented = socket.getPeerCertificate(true);
      socket.write('GET / HTTP/1.0\r\n\r\n');
    });
    const reply = String(Buffer.concat(await socket.toArray()));
    if (!reply.endsWith('ok')) throw new Error(`no answer for ${servername}`);
    return presented;
  }

  /** The fingerprint of the certificate that this host gets. */
  async served(servername: string, client?: Issued): Promise<string> {
    return (await this.handshake(servername, client)).fingerprint256;
  }

  async #worker(): Promise<string | undefined> {
    return /^Pid: (\d+)/m.exec(await this.command('show info'))?.[1];
  }
}

/** The lines that the manual gives, with this proxy's paths and port. */
async function adminListener(haproxy: TestHaproxy, { server, ca }: HaproxyOptions['adminTls']): Promise<string> {
  const { folder, host } = haproxy;
  haproxy.tlsPort = await claimPort();
  for (const [name, text] of Object.entries({ 'tls.crt': server.cert, 'tls.crt.key': server.key, 'ca.crt': ca }))
    writeFileSync(join(folder, name), text);
  return /```text\n(global\n[^`]+)```/
    .exec(readFileSync(join(root, 'docs/controllers/gateways.md'), 'utf8'))[1]
    .replace(/\/run\/haproxy|\/etc\/haproxy-admin/g, folder)
    .replace(':9999', `${host}:${haproxy.tlsPort}`);
}

/** It ends with the cluster. */
export async function startHaproxy(
  cluster: Pick<TestCluster, 'access' | 'onStop'>,
  {
    host = '127.0.0.1',
    strictSni,
    verifyClients,
    adminTls,
    level = 'admin',
    config = (text) => text,
  }: HaproxyOptions = {},
): Promise<TestHaproxy> {
  const haproxy = new TestHaproxy(mkdtempSync(join(cluster.access.folder, 'haproxy-')), host);
  const { folder, fallback, crtList, caFile } = haproxy;
  haproxy.adminPort = await claimPort();
  haproxy.port = await claimPort();
  writeFileSync(join(folder, 'default.pem'), fallback.cert + fallback.key);
  writeFileSync(crtList, strictSni ? '' : `${join(folder, 'default.pem')}\n`);
  writeFileSync(caFile, fallback.cert);
  const options = `${strictSni ? 'strict-sni' : ''} ${verifyClients ? `ca-file ${caFile} verify required` : ''}`;
  const standard = `
global
  maxconn 200
  crt-base ${folder}
  stats socket ipv4@${haproxy.address} level ${level}
defaults
  mode http
  timeout client 60s
  timeout server 60s
  timeout connect 60s
frontend https
  bind ${host}:${haproxy.port} ssl crt-list ${crtList} ${options}
  http-request return status 200 content-type text/plain string ok
`;
  const tlsSection = adminTls ? await adminListener(haproxy, adminTls) : '';
  writeFileSync(join(folder, 'haproxy.cfg'), config(standard + tlsSection, haproxy));
  cluster.onStop(() => haproxy.stop());
  await haproxy.start();
  return haproxy;
}
