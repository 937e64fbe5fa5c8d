import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import { claimPort } from '../../src/local-cluster/ports.ts';
import { spawnTied, stopProcess } from '../../src/local-cluster/processes.ts';
import { startCluster } from '../support/cluster.ts';
import { startOperator } from '../support/operator.ts';
import { findProgram, root } from '../support/programs.ts';
import { until } from '../support/wait.ts';
import { configMap, Playground, uses, workload } from '../support/workloads.ts';

const promtool = await findProgram('promtool');
const prometheus = await findProgram('prometheus');
const cluster = await startCluster();
afterAll(() => cluster.stop());

/** Has Prometheus evaluate the chart's rules on these metrics, held for 40 minutes. It fails unless just `alerts` fire. */
function expectFiring(metrics: string, alerts: (string | object)[], { by = 'alertname', growth = 0 } = {}) {
  const input_series = [...metrics.matchAll(/^(knockon_\S+) (\S+)$/gm)].map(([, series, value]) => ({
    series,
    values: `${value}+${growth}x40`,
  }));
  const exp_samples = alerts.map((alert) => {
    const labels = Object.entries(typeof alert === 'string' ? { alertname: alert } : alert);
    return { labels: `{${labels.map(([name, value]) => `${name}="${value}"`)}}`, value: 1 };
  });
  const expr = `count by (${by}) (ALERTS{alertstate="firing"})`;
  const [rules, tests] = ['rules.yaml', 'tests.json'].map((name) => join(cluster.access.folder, name));
  writeFileSync(rules, readFileSync(join(root, 'charts/knockon/alerts.yaml')));
  writeFileSync(
    tests,
    JSON.stringify({
      rule_files: [rules],
      tests: [{ interval: '1m', input_series, promql_expr_test: [{ expr, eval_time: '39m', exp_samples }] }],
    }),
  );
  return expect(promisify(execFile)(promtool, ['test', 'rules', tests])).resolves.toMatchObject({
    stdout: expect.stringContaining('SUCCESS'),
  });
}

test.skipIf(!promtool)("the chart's alerts fire on the operator's own metrics", async () => {
  await expectFiring('', ['KnockonHasNoLeader']);
  const operator = await startOperator(cluster, { args: ['--quiet-period=0s'] });
  await expectFiring(await operator.metrics(), []);

  const play = await Playground.open(cluster);
  await play.adopt(workload('web', uses.all('absent')));
  const pause = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'knockon-pause' }, data: { all: 'now' } };
  await cluster.apply(pause, operator.namespace);
  await until(
    async () =>
      (await operator.metric('knockon_pauses')) && operator.metric('knockon_dependents', { state: 'Blocked' }),
  );
  operator.proxy.intercept = ({ isWatch }) => (isWatch ? { respond: { status: 403 } } : undefined);
  operator.proxy.breakWatches();
  await until(() => operator.metric('knockon_failing_watches'));
  await expectFiring(await operator.metrics(), [
    'KnockonDependentsStale',
    'KnockonDependentNeedsAttention',
    'KnockonPaused',
    'KnockonWatchFailing',
  ]);
  await operator.stop();
});

test.skipIf(!promtool || !prometheus)(
  "alerts name a team's workload, and a real Prometheus answers each query of the dashboard",
  async () => {
    const play = await Playground.open(cluster);
    const { namespace } = play;
    const env = { KNOCKON_RECEIVERS: '[{"name":"ops","type":"json"}]' };
    const operator = await startOperator(cluster, { namespaces: [namespace], args: ['--quiet-period=0s'], env });
    const [config, port] = [join(cluster.access.folder, 'prometheus.json'), await claimPort()];
    const static_configs = [{ targets: [`127.0.0.1:${operator.port}`], labels: { namespace: 'knockon' } }];
    writeFileSync(
      config,
      JSON.stringify({
        scrape_configs: [{ job_name: 'knockon', scrape_interval: '1s', honor_labels: true, static_configs }],
      }),
    );
    const server = spawnTied(
      prometheus,
      [`--config.file=${config}`, `--storage.tsdb.path=${config}.data`, `--web.listen-address=127.0.0.1:${port}`],
      { env: {} },
    );
    cluster.onStop(() => stopProcess(server));

    const slow = { 'knockon.dev/on-change': 'restart', 'knockon.dev/quiet-period': '2h' };
    await play.adopt(
      configMap('app'),
      workload('stuck', uses.all('app')),
      workload('done', uses.all('app')),
      workload('patient', { ...uses.all('app'), annotations: slow }),
    );
    await play.setKeys('app', { a: '1' });
    await until(() => play.rollouts('done') === 1 && play.rollouts('stuck') === 1 && play.condition('patient'));
    await play.setRollout('done', 'done');
    await until(() => operator.metric('knockon_dependents', { state: 'Current' }));
    const metrics = await operator.metrics();
    const stuck = [{ alertname: 'KnockonDependentStuck', namespace, name: 'stuck' }];
    const by = 'alertname, namespace, name';
    await expectFiring(metrics, stuck, { by });
    await expectFiring(metrics.replaceAll('namespace=', 'namespace="knockon",exported_namespace='), stuck, { by });
    await expectFiring(
      metrics.match(/^knockon_(leader|notifications_total.*failed).*/gm).join('\n'),
      ['KnockonNotificationsLost'],
      { growth: 1 },
    );

    const ask = async (query) =>
      (await (await fetch(`http://127.0.0.1:${port}/api/v1/query?${new URLSearchParams({ query })}`)).json()).data
        .result;
    const { panels, templating } = JSON.parse(readFileSync(join(root, 'charts/knockon/dashboard.json'), 'utf8'));
    const queries = [
      ...panels.flatMap(({ targets }) => targets.map(({ expr }) => expr)),
      ...templating.list
        .filter(({ type }) => type === 'query')
        .map(({ query }) => query.replace(/label_values\((\w+), (\w+)\)/, '$1{$2!=""}')),
    ];
    expect(queries.length).toBeGreaterThan(12);
    for (const query of queries) {
      const filledIn = query
        .replaceAll('$job', 'knockon')
        .replaceAll('$namespace', namespace)
        .replaceAll('$__rate_interval', '1m');
      await expect.poll(() => ask(filledIn), { message: query }).not.toEqual([]);
    }
  },
);
