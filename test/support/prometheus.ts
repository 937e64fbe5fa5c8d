import { mkdtempSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { spawnTied, stopProcess } from '../../src/local-cluster/processes.ts';
import type { TestCluster } from './cluster.ts';
import { findProgram } from './programs.ts';

/**
 * Runs real Prometheus with these alerting rules, with TLS on port 9090 of `ip`, until the cluster stops. Debian's build
 * cannot discover pods, so `scrape` tells it where they are.
 */
export async function startPrometheus(cluster: TestCluster, ip: string, rules: object[]) {
  const folder = mkdtempSync(join(cluster.access.folder, 'prometheus-'));
  const write = (name: string, content: object) => {
    writeFileSync(join(folder, 'next'), stringify(content));
    renameSync(join(folder, 'next'), join(folder, name));
  };
  const certificate = `req -x509 -newkey rsa:2048 -nodes -subj /CN=prometheus -addext subjectAltName=IP:${ip}`;
  const [cert, key] = [join(folder, 'tls.crt'), join(folder, 'tls.key')];
  await cluster.run('openssl', [...certificate.split(' '), '-out', cert, '-keyout', key]);
  write('web.yml', { tls_server_config: { cert_file: cert, key_file: key } });
  write('rules.yml', { groups: [{ name: 'test', rules }] });
  write('prometheus.yml', {
    global: { scrape_interval: '2s', evaluation_interval: '2s' },
    rule_files: ['rules.yml'],
    scrape_configs: [{ job_name: 'pods', file_sd_configs: [{ files: ['targets.yml'] }] }],
  });
  const prometheus = spawnTied(
    await findProgram('prometheus'),
    [
      '--config.file=prometheus.yml',
      '--storage.tsdb.path=data',
      `--web.listen-address=${ip}:9090`,
      '--web.config.file=web.yml',
      '--log.level=error',
    ],
    { cwd: folder, stdio: ['ignore', 'ignore', 'inherit'] },
  );
  cluster.onStop(() => stopProcess(prometheus));
  return {
    ca: readFileSync(cert, 'utf8'),
    scrape: (namespace: string, targets: string[]) => write('targets.yml', [{ targets, labels: { namespace } }]),
  };
}
