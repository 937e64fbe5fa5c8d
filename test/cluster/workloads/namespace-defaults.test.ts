import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, test } from 'vitest';
import { parse } from 'yaml';
import { jobs, namespaces } from '../../../src/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { startOperator } from '../../support/operator.ts';
import { root } from '../../support/programs.ts';
import { joinTeam, READ_WORKLOADS, stallWatches } from '../../support/team.ts';
import { until } from '../../support/wait.ts';
import { configMap, optIn, Playground, uses, workload } from '../../support/workloads.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());

async function open(options = {}) {
  const play = await Playground.open(cluster);
  const operator = await startOperator(cluster, {
    namespaces: [play.namespace],
    args: ['--quiet-period=0s'],
    ...options,
  });
  const annotate = (annotations) =>
    cluster.client.patch(namespaces, { name: play.namespace }, { metadata: { annotations } });
  return { play, operator, annotate };
}
const plain = (name, annotations = {}, rest = {}) => workload(name, { annotations, ...uses.all('app'), ...rest });

describe.concurrent("a Namespace's annotations", () => {
  test('opt in the workloads that make no choice of their own, and restart nothing by themselves', async ({
    expect,
  }) => {
    const { play, annotate } = await open();
    const owned = plain('owned');
    owned.metadata.ownerReferences = [
      { apiVersion: 'example.com/v1', kind: 'App', name: 'a', uid: 'a', controller: true },
    ];
    const template = { spec: { ...plain('job').spec.template.spec, restartPolicy: 'Never' } };
    await play.apply(
      configMap('app', { value: 'a' }),
      plain('web'),
      plain('set', {}, { kind: 'StatefulSet' }),
      plain('never', { 'knockon.dev/on-change': 'never' }),
      plain('off', { 'reloader.stakater.com/auto': 'false' }),
      owned,
      {
        apiVersion: 'batch/v1',
        kind: 'CronJob',
        metadata: { name: 'cron' },
        spec: { schedule: '0 0 * * *', jobTemplate: { spec: { template } } },
      },
    );
    const restarts = () => ['web', 'set', 'never', 'off', 'owned'].map((name) => play.restarts(name));
    await annotate(optIn);
    await until(() => play.hasRecorded('web', 'configmap/app') && play.hasRecorded('set', 'configmap/app'));
    expect(restarts()).toEqual([0, 0, 0, 0, 0]);
    await play.setKeys('app', { value: 'b' });
    await play.settle();
    expect([restarts(), await cluster.client.list(jobs, { namespace: play.namespace })]).toEqual([[1, 1, 0, 0, 0], []]);

    await annotate({ 'knockon.dev/on-change': null });
    await until(() => !play.record('web'));
    await play.setKeys('app', { value: 'c' });
    await annotate(optIn);
    await until(() => play.record('web'));
    await play.settle();
    expect(play.restarts('web')).toBe(1);
  });

  test('of the example in the docs pace a workload, and "why" says where each setting came from', async ({
    expect,
  }) => {
    const { play, operator, annotate } = await open();
    const [, example] = /```yaml\n([^]*?)```/.exec(readFileSync(join(root, 'docs/namespace-defaults.md'), 'utf8'));
    await annotate(parse(example).metadata.annotations);
    await play.adopt(configMap('app', { value: 'a' }), plain('web', { 'knockon.dev/soak': '5m' }));
    await play.setKeys('app', { value: 'b' });
    await until(() => play.condition('web')?.message.includes('quiet period is 30s'));
    const { stdout } = await knockonCommand(cluster, [
      'why',
      'deploy/web',
      '-n',
      play.namespace,
      '--operator-namespace',
      operator.namespace,
    ]);
    expect(stdout.match(/(?<=Setting: +)\S.*/g)).toEqual([
      'knockon.dev/on-change: restart (from the namespace)',
      'knockon.dev/quiet-period: 30s (from the namespace)',
      'knockon.dev/soak: 5m (from the workload)',
    ]);
  });

  test('have no effect without the right to read Namespaces, and all else works', async ({ expect }) => {
    const { play, operator, annotate } = await open({
      rules: (rules) => rules.filter(({ resources }) => resources[0] !== 'namespaces'),
    });
    await annotate(optIn);
    await play.apply(configMap('app'), plain('web'));
    await play.settle();
    expect([play.record('web'), await operator.metric('knockon_failing_watches')]).toEqual([undefined, 0]);
    expect(operator.proxy.requests.filter(({ status }) => status === 403)).toHaveLength(1);
    expect(operator.log).toContain('annotations on a Namespace have no effect');

    await play.adopt(configMap('own'), workload('own', uses.all('own')));
    await play.setRollout('sentinel-1', 'done');
    const { code, stdout, stderr } = await (await joinTeam(play, operator)).run('status', '--wait');
    expect([code, stdout.includes('deployment/own'), stdout.includes('deployment/web')]).toEqual([0, true, false]);
    expect(stderr).toContain('have no effect, since knockon may not list Namespaces');
  });

  test('that knockon has yet to see hold back a team with no key', async ({ expect }) => {
    const { play, operator, annotate } = await open();
    const { run, states, renewed } = await joinTeam(play, operator);
    await annotate(optIn);
    await play.adopt(configMap('app'), plain('web'));
    expect(await run('status', 'deploy/web', '--wait')).toMatchObject({ code: 0, stderr: '' });
    const release = stallWatches(operator);
    await annotate({ 'knockon.dev/soak': 'nonsense' });
    await renewed();
    expect(await states('status', 'deploy/web')).toEqual({ web: 'Unknown NotSeenYet' });
    release();
    await until(() => play.condition('web')?.message.includes(`soak on Namespace ${play.namespace}`));
  });

  test('are missed by a user who may not get the Namespace only where they opt a workload in', async ({ expect }) => {
    const { play, operator, annotate } = await open();
    const { run, json, states } = await joinTeam(play, operator, [READ_WORKLOADS]);
    await play.apply(plain('web'));
    await play.adopt(configMap('app'), plain('own', optIn));
    expect(await json('status', '--wait')).toMatchObject({ dependents: [{ name: 'own' }], notes: [], partial: false });

    const release = stallWatches(operator);
    await annotate(optIn);
    await play.apply(plain('new'));
    const early = await run('status', '--wait', '--timeout=0s');
    expect([early.code, early.stdout]).toEqual([1, expect.stringMatching(/deployment\/new +Unknown +NotSeenYet/)]);
    release();
    await until(() => play.record('web') && play.record('new'));
    expect(await states('status')).toEqual({ own: 'Current', web: 'Unknown Unchecked', new: 'Unknown Unchecked' });
  });

  test('count in a plan against the cluster, from the manifests or from the cluster', async ({ expect }) => {
    const { play, operator, annotate } = await open();
    await annotate(optIn);
    await play.adopt(configMap('app', { value: 'a' }), plain('web'));
    const plan = async (...manifests) => {
      const flags = ['-n', play.namespace, '--operator-namespace', operator.namespace, '-o', 'json'];
      const input = JSON.stringify({
        apiVersion: 'v1',
        kind: 'List',
        items: [configMap('app', { value: 'b' }), ...manifests],
      });
      return JSON.parse((await knockonCommand(cluster, ['plan', '-f', '-', ...flags], { input })).stdout);
    };
    const annotations = { 'knockon.dev/on-change': 'evict' };
    expect(await plan()).toMatchObject({ deliveries: [{ name: 'web', action: 'restart' }] });
    expect(
      await plan({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: play.namespace, annotations } }),
    ).toMatchObject({
      deliveries: [{ name: 'web', action: 'evict' }],
      notes: [],
    });
  });
});
