// The controls as an app team runs them: with the right to edit its own namespace, and none to write in knockon's.
import { afterAll, describe, test } from 'vitest';
import { Kubelet } from '../../stand-ins/kubelet.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { addWebhook, pinningOptions } from '../../support/pinning.ts';
import { holding, openPlayground, reaches, standInApp } from '../../support/stand-in-app.ts';
import { joinTeam, READ_ALL } from '../../support/team.ts';
import { until } from '../../support/wait.ts';
import { configMap, Playground } from '../../support/workloads.ts';

const cluster = await startCluster({ controllerManager: true });
const kubelet = new Kubelet(cluster);
afterAll(() => cluster.stop());

const EDIT = { apiGroups: ['', 'apps'], resources: ['configmaps', 'deployments'], verbs: ['patch'] };
const CLOSED = '0 0 29 2 * 1m';
const old = configMap('web', { value: 'old' });

async function open({ onTestFinished }, { pins = false } = {}) {
  const { address, args } = await pinningOptions();
  const opened = await openPlayground(cluster, kubelet, { args: pins ? args : [] });
  const { play, operator } = opened;
  onTestFinished(() => operator.stop());
  if (pins) await addWebhook(cluster, operator.namespace, address, play.namespace).then(() => operator.restart());
  return { ...opened, ...(await joinTeam(play, operator, [READ_ALL, EDIT])) };
}

describe.concurrent('a team', () => {
  test('delivers past a window, and an undo does not bring the request back', async (context) => {
    const { expect } = context;
    const { play, start, run, kubectl } = await open(context);
    await start(old, standInApp('web', 'restart', { settings: { window: CLOSED } }));
    expect(await run('deliver', 'deploy/web')).toMatchObject({
      code: 0,
      stdout: 'Nothing waits for deployment/web.\n',
    });
    await play.setKeys('web', { value: 'new' });
    await reaches(play, 'web', 'Window');
    expect((await run('history', 'deploy/web')).stderr).toContain('it is now Waiting (Window)');
    expect(await run('deliver', 'deploy', 'web')).toMatchObject({ code: 0, stderr: '' });
    await holding(play, 'web', 'new');
    await reaches(play, 'web', 'Current');
    expect((await run('history', 'deploy/web')).stdout).toContain('Delivered (deliver requested)');
    expect(await run('rollback', 'deploy/web')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('not pinned'),
    });

    await play.setImage('web', 'app:2');
    await until(() => play.get('web').status.updatedReplicas === 1 && play.get('web').status.replicas === 1);
    await kubectl('rollout', 'undo', 'deploy/web');
    await until(() => play.get('web').spec.template.spec.containers[0].image !== 'app:2');
    await play.setKeys('web', { value: 'newer' });
    await play.event('web', 'Window');
    await until(() => play.record('web').pending?.wait?.reason === 'Window');
    expect(play.record('web').pending.requested).toBeUndefined();
  });

  test('cannot deliver through a pause, and an administrator can, for that change alone', async (context) => {
    const { expect } = context;
    const { play, start, run, asAdmin } = await open(context);
    await start(old, standInApp('web', 'evict'));
    await asAdmin('pause');
    await play.setKeys('web', { value: 'new' });
    await reaches(play, 'web', 'Paused');
    expect(await run('deliver', 'deploy/web')).toMatchObject({ code: 1, stderr: expect.stringContaining('paused') });
    await holding(play, 'web', 'old');
    expect(await asAdmin('deliver', 'deploy/web')).toMatchObject({ code: 0 });
    await holding(play, 'web', 'new');
    await reaches(play, 'web', 'Current');
    await play.setKeys('web', { value: 'newer' });
    await reaches(play, 'web', 'Paused');
  });

  test('rolls back a change that fails nothing, and then tries it again', async (context) => {
    const { expect } = context;
    const { play, start, run, kubectl, statusOf } = await open(context, { pins: true });
    await start(old, standInApp('web', 'restart', { settings: { pin: 'configmaps' } }));
    await until(async () => {
      await kubectl('delete', 'pods', '-l', 'app=web');
      await holding(play, 'web', 'old');
      return (await statusOf('deploy/web')).pinnedPods.pinned === 1;
    });
    await until(() => play.record('web').verdicts && play.get('web').status.readyReplicas === 1);
    await play.setKeys('web', { value: 'wrong' });
    await holding(play, 'web', 'wrong');
    await reaches(play, 'web', 'Current');
    expect(await run('rollback', 'deploy/web')).toMatchObject({ code: 0, stderr: '' });
    await reaches(play, 'web', 'RolledBack');
    await holding(play, 'web', 'old');
    expect((await run('history', 'deploy/web')).stdout).toContain('RolledBack (rollback requested)');
    expect(await run('deliver', 'deploy/web')).toMatchObject({ code: 0, stderr: '' });
    await holding(play, 'web', 'wrong');
  });

  test('sees a failure hold the next stage through a restart, and resumes the source', async (context) => {
    const { expect } = context;
    const { play, start, run, operator } = await open(context);
    await start(old, standInApp('api', 'restart', { source: 'web' }), standInApp('web', 'restart'));
    await play.setKeys('web', { value: 'bad' });
    expect(await reaches(play, 'web', 'OtherRolloutFailed')).toContain('deployment/api');
    await operator.restart();
    await operator.idle();
    expect(play.rollouts('web')).toBe(0);
    expect(await run('resume', '--source', 'configmap/web')).toMatchObject({ code: 0, stderr: '' });
    await until(() => play.rollouts('web') === 1);
  });

  test("is not held up by another team's soak under the cap", async (context) => {
    const { expect } = context;
    const plays = [await Playground.open(cluster), await Playground.open(cluster)];
    const [slow, other] = plays;
    const args = ['--quiet-period=100ms', '--max-concurrent-rollouts=1'];
    const operator = await startOperator(cluster, { namespaces: plays.map(({ namespace }) => namespace), args });
    context.onTestFinished(() => operator.stop());
    await slow.adopt(old, standInApp('web', 'restart', { settings: { soak: '24h' } }));
    await slow.adopt(configMap('api', { value: 'old' }), standInApp('api', 'restart'));
    await other.adopt(old, standInApp('web', 'restart'));
    await Promise.all([holding(slow, 'web', 'old'), holding(slow, 'api', 'old'), holding(other, 'web', 'old')]);
    await slow.setKeys('web', { value: 'new' });
    await reaches(slow, 'web', 'Soaking');
    await slow.setKeys('api', { value: 'new' });
    expect(await reaches(slow, 'api', 'RolloutCap')).toContain('deployment/web has the place');
    await other.setKeys('web', { value: 'new' });
    await holding(other, 'web', 'new');
    expect(slow.rollouts('api')).toBe(0);
  });

  test('is told what is wrong with a request that it made with kubectl', async (context) => {
    const { play, start, kubectl } = await open(context);
    await start(old, standInApp('web', 'restart'));
    await kubectl('annotate', 'deploy/web', 'knockon.dev/deliver=now');
    context.expect((await play.event('web', 'NotDone')).note).toContain('a version and the time at which it expires');
  });
});
