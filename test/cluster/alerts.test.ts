import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import { startCluster } from '../support/cluster.ts';
import { startOperator } from '../support/operator.ts';
import { findProgram, root } from '../support/programs.ts';
import { until } from '../support/wait.ts';
import { Playground, uses, workload } from '../support/workloads.ts';

const promtool = await findProgram('promtool');
const cluster = await startCluster();
afterAll(() => cluster.stop());

/** Has Prometheus evaluate the chart's rules on these metrics, held for 20 minutes. It fails unless just `alerts` fire. */
function expectFiring(metrics: string, alerts: string[]) {
  const input_series = [...metrics.matchAll(/^(knockon_\S+) (\S+)$/gm)].map(([, series, value]) => ({
    series,
    values: `${value}+0x20`,
  }));
  const exp_samples = alerts.map((name) => ({ labels: `{alertname="${name}"}`, value: 1 }));
  const expr = 'count by (alertname) (ALERTS{alertstate="firing"})';
  const [rules, tests] = ['rules.yaml', 'tests.json'].map((name) => join(cluster.access.folder, name));
  writeFileSync(rules, readFileSync(join(root, 'charts/knockon/alerts.yaml')));
  writeFileSync(
    tests,
    JSON.stringify({
      rule_files: [rules],
      tests: [{ interval: '1m', input_series, promql_expr_test: [{ expr, eval_time: '19m', exp_samples }] }],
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
  await expectFiring(await operator.metrics(), ['KnockonDependentsStale', 'KnockonPaused', 'KnockonWatchFailing']);
});
