import { afterAll, describe, test } from 'vitest';
import { knockonCommand } from '../../support/command.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { until } from '../../support/wait.ts';
import { configMap, optIn, Playground, secret, uses, workload } from '../../support/workloads.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());

async function open(...args: string[]) {
  const play = await Playground.open(cluster);
  return {
    play,
    operator: await startOperator(cluster, { namespaces: [play.namespace], args: ['--quiet-period=100ms', ...args] }),
  };
}
const paced = (name, pacing, source = 'app') =>
  workload(name, {
    ...uses.all(source),
    annotations: {
      ...optIn,
      ...Object.fromEntries(Object.entries(pacing).map(([key, value]) => [`knockon.dev/${key}`, value])),
    },
  });
const CLOSED = '0 0 29 2 * 1m Europe/Berlin';

describe.concurrent('pacing', () => {
  test('every wait has a reason in the record, an Event and a metric, and survives a restart', async ({ expect }) => {
    const { play, operator } = await open();
    const waits = {
      QuietPeriod: { 'quiet-period': '1h' },
      Window: { window: CLOSED },
      After: { after: 'deployment/window' },
    };
    await play.adopt(
      configMap('app', { a: '1' }),
      ...Object.entries(waits).map(([reason, pacing]) => paced(reason.toLowerCase(), pacing)),
      paced('open', { window: '* * * * * 2m' }),
    );
    await play.setKeys('app', { a: '2' });
    for (const reason of Object.keys(waits)) await play.event(reason.toLowerCase(), reason);
    await operator.idle();
    const writes = operator.writes.length;
    await operator.restart();
    for (const reason of Object.keys(waits)) {
      await expect.poll(() => operator.metric('knockon_dependents', { state: 'Waiting', reason })).toBe(1);
      expect([play.condition(reason.toLowerCase()).reason, play.rollouts(reason.toLowerCase())]).toEqual([reason, 0]);
    }
    expect(operator.writes.slice(writes)).toEqual([]);
    expect(play.rollouts('open')).toBe(1);
  });

  test('an urgent source passes a window', async ({ expect }) => {
    const { play } = await open();
    await play.adopt(
      configMap('app', { a: '1' }, { annotations: { 'knockon.dev/urgent': 'true' } }),
      paced('web', { window: CLOSED }),
    );
    await play.setKeys('app', { a: '2' });
    await expect.poll(() => play.rollouts('web')).toBe(1);
  });

  test('after waits for the other rollout to finish, and a cycle or an unknown name is only a Warning', async ({
    expect,
  }) => {
    const { play } = await open();
    await play.adopt(
      configMap('app', { a: '1' }),
      paced('db', {}),
      paced('web', { after: 'deploy/db' }),
      paced('lost', { after: 'statefulset/nowhere' }),
    );
    await play.adopt(paced('hen', { after: 'deployment/egg' }), paced('egg', { after: 'deployment/hen' }));
    await play.setKeys('app', { a: '2' });
    await play.settle();
    expect(['db', 'web', 'lost', 'hen', 'egg'].map((name) => play.rollouts(name))).toEqual([1, 0, 1, 1, 1]);
    expect((await play.event('lost', 'AnnotationSkipped')).note).toContain('statefulset/nowhere');
    await expect.poll(async () => (await play.events('hen')).map(({ note }) => note).join()).toContain('cycle');
    await play.setRollout('db', 'done');
    await expect.poll(() => play.rollouts('web')).toBe(1);
  });

  test('50 workloads on one Secret with a cap of 5 never have more than 5 unfinished, across kill -9', async ({
    expect,
  }) => {
    const { play, operator } = await open('--max-concurrent-rollouts=5');
    const names = Array.from({ length: 50 }, (_, index) => `app-${index}`);
    await play.adopt(secret('shared', { token: '1' }), ...names.map((name) => workload(name, uses.secret('shared'))));
    const finished = new Set();
    const rolling = () => names.filter((name) => play.rollouts(name) > 0 && !finished.has(name));
    let deliveries = 0;
    const dieAfter = (count) =>
      operator
        .killAfterWrite(({ body }) => body.includes('"template":{"metadata"') && ++deliveries === count)
        .then(() => operator.start());
    const crashes = dieAfter(3).then(() => dieAfter(22));
    await play.setSecret('shared', { token: '2' });
    while (finished.size < names.length) {
      await until(() => rolling().length >= Math.min(5, names.length - finished.size), { interval: 20 });
      if (finished.size % 10 === 0) await until(() => operator.idle().then(() => true));
      expect(rolling().length).toBeLessThanOrEqual(5);
      const [next] = rolling();
      finished.add(next);
      await play.setRollout(next, 'done');
    }
    await crashes;
    await until(() => names.every((name) => play.record(name).delivery.finishedAt));
    expect(names.map((name) => play.rollouts(name))).toEqual(names.map(() => 1));
  });

  test('the line is first come, first served, and an urgent source does not join it', async ({ expect }) => {
    const { play, operator } = await open('--max-concurrent-rollouts=1');
    const arrivals = ['running', 'z-first', 'a-second', 'urgent'];
    const source = (name) =>
      configMap(name, { a: '1' }, { annotations: { 'knockon.dev/urgent': String(name === 'urgent') } });
    await play.adopt(...arrivals.flatMap((name) => [source(name), paced(name, {}, name)]));
    for (const name of arrivals) {
      await play.setKeys(name, { a: '2' });
      await until(() => play.record(name).delivery ?? play.condition(name));
    }
    await operator.restart();
    await operator.idle();
    expect(arrivals.map((name) => play.rollouts(name))).toEqual([1, 0, 0, 1]);
    await expect.poll(() => play.condition('z-first').message).toContain('deployment/running');
    const served = [];
    await play.setRollout(arrivals.pop(), 'done');
    while (served.length < arrivals.length) {
      served.push(await until(() => arrivals.find((name) => play.rollouts(name) > 0 && !served.includes(name))));
      await play.setRollout(served.at(-1), 'done');
    }
    expect(served).toEqual(['running', 'z-first', 'a-second']);
  });

  test.for(['the source changes again', 'the rollout recovers'])(
    'a failed rollout frees its place, and holds the others on its source until %s',
    async (fix, { expect }) => {
      const { play } = await open('--max-concurrent-rollouts=1');
      const names = ['a', 'b', 'c'];
      await play.adopt(
        configMap('app', { a: '1' }),
        configMap('other', { a: '1' }),
        ...names.map((name) => paced(name, {})),
        paced('unrelated', {}, 'other'),
      );
      await play.setKeys('app', { a: 'bad' });
      const broken = await until(() => names.find((name) => play.rollouts(name) > 0));
      const held = names.filter((name) => name !== broken);
      await play.setRollout(broken, 'failed');
      await play.setKeys('other', { a: '2' });
      await until(() => play.rollouts('unrelated') === 1);
      await play.setRollout('unrelated', 'done');
      for (const name of held) await play.event(name, 'OtherRolloutFailed');
      expect(held.map((name) => play.rollouts(name))).toEqual([0, 0]);

      if (fix === 'the source changes again') {
        await play.setKeys('app', { a: 'good' });
        await until(() => play.rollouts(broken) === 2);
        expect(held.map((name) => play.rollouts(name))).toEqual([0, 0]);
      }
      await play.setRollout(broken, 'done');
      await expect.poll(() => held.map((name) => play.rollouts(name)).sort()).toEqual([0, 1]);
    },
  );

  test('undoing a failed rollout does not let the others at the same source', async ({ expect }) => {
    const { play, operator } = await open('--max-concurrent-rollouts=1');
    await play.adopt(configMap('app', { a: '1' }), paced('a', {}), paced('b', {}));
    await play.setKeys('app', { a: 'bad' });
    const broken = await until(() => ['a', 'b'].find((name) => play.rollouts(name) > 0));
    const held = broken === 'a' ? 'b' : 'a';
    await play.setRollout(broken, 'failed');
    await play.event(held, 'OtherRolloutFailed');

    await play.patch(broken, { spec: { template: { metadata: { annotations: null } } } });
    await until(() => play.record(broken).delivery.phase === 'Undone');
    await operator.restart();
    await operator.idle();
    expect([play.rollouts(held), play.condition(held)?.reason]).toEqual([0, 'OtherRolloutFailed']);
  });

  test('a workload whose writes keep failing gives its place to the next', async ({ expect }) => {
    const { play, operator } = await open('--max-concurrent-rollouts=1');
    await play.adopt(
      configMap('first', { a: '1' }),
      configMap('next', { a: '1' }),
      paced('first', {}, 'first'),
      paced('next', {}, 'next'),
    );
    operator.proxy.intercept = ({ isWrite, path }) =>
      isWrite && path.includes('/deployments/first') ? { respond: { status: 500 } } : undefined;
    await play.setKeys('first', { a: '2' });
    await until(() => operator.writes.some(({ status }) => status === 500));
    await play.setKeys('next', { a: '2' });
    await expect.poll(() => play.rollouts('next')).toBe(1);
  });

  test('an eviction that gets nowhere gives its place to the next', async ({ expect }) => {
    const { play } = await open('--max-concurrent-rollouts=1', '--rollout-timeout=2s');
    await play.adopt(
      configMap('first', { a: '1' }),
      configMap('next', { a: '1' }),
      paced('first', { 'on-change': 'evict' }, 'first'),
      paced('next', {}, 'next'),
    );
    await play.setKeys('first', { a: '2' });
    await until(() => play.record('first').delivery);
    await play.setKeys('next', { a: '2' });
    await until(() => play.rollouts('next') === 1);
    expect(play.condition('first').reason).toBe('RolloutFailed');
  });

  test('--rollout-timeout fails a kind that has no deadline of its own', async ({ expect }) => {
    const { play } = await open('--rollout-timeout=1s');
    await play.adopt(configMap('app', { a: '1' }), workload('db', { kind: 'StatefulSet', ...uses.all('app') }));
    await play.setKeys('app', { a: '2' });
    expect((await play.event('db', 'RolloutFailed')).type).toBe('Warning');
  });

  test('pause holds deliveries everywhere or in one namespace, and resume lists what it releases', async ({
    expect,
  }) => {
    const [here, there] = [await Playground.open(cluster), await Playground.open(cluster)];
    const operator = await startOperator(cluster, {
      namespaces: [here.namespace, there.namespace],
      args: ['--quiet-period=100ms'],
    });
    const knockon = (...args) => knockonCommand(cluster, [...args, '--operator-namespace', operator.namespace]);
    for (const play of [here, there]) await play.adopt(configMap('app', { a: '1' }), paced('web', {}));

    await knockon('pause', '-n', here.namespace);
    await expect.poll(() => operator.metric('knockon_pauses')).toBe(1);
    for (const play of [here, there]) await play.setKeys('app', { a: '2' });
    await here.event('web', 'Paused');
    await until(() => there.rollouts('web') === 1);

    await knockon('pause');
    await expect.poll(() => operator.metric('knockon_pauses')).toBe(2);
    await there.setKeys('app', { a: '3' });
    await there.event('web', 'Paused');
    expect(await knockon('resume', '-n', here.namespace)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('everything is paused'),
    });
    expect([here.rollouts('web'), there.rollouts('web')]).toEqual([0, 1]);

    const { stdout } = await knockon('resume');
    for (const { namespace } of [here, there])
      expect(stdout).toMatch(new RegExp(`${namespace} +deployment/web +Waiting +Paused`));
    await expect.poll(() => [here.rollouts('web'), there.rollouts('web')]).toEqual([1, 2]);
  });
});
