import { readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { afterAll, describe, test } from 'vitest';
import { parseManifests } from '../../../src/kube/manifests.ts';
import { versionReached } from '../../../src/kube/objects.ts';
import { configMaps, secrets } from '../../../src/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { sharedData } from '../../support/programs.ts';
import { until } from '../../support/wait.ts';
import { configMap, optIn, Playground, resources, secret, uses, workload } from '../../support/workloads.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());

/** A namespace with an operator of its own, at the default quiet period unless told otherwise. */
async function open(...args: string[]) {
  const play = await Playground.open(cluster);
  return { play, operator: await startOperator(cluster, { namespaces: [play.namespace], args }) };
}
const QUICK = '--quiet-period=100ms';

/** A quiet period that lasts until the test ends it, so that edits fall inside it however slowly they are made. */
const PATIENT = { ...optIn, 'knockon.dev/quiet-period': '1h' };
const endQuietPeriod = (play, name) =>
  play.patch(name, { metadata: { annotations: { 'knockon.dev/quiet-period': null } } });
const waitsFor = (play, name, source) => until(() => play.condition(name)?.message.includes(source));

describe.concurrent('a workload is rolled', () => {
  test('once for a key that it consumes, by any route, and never for another key or a label', async ({ expect }) => {
    const { play } = await open(QUICK);
    const items = [{ key: 'used', path: 'file' }];
    const exact = {
      env: uses.key('app', 'used'),
      items: uses.volume({ configMap: { name: 'app', items } }),
      'sub-path': uses.volume({ configMap: { name: 'app' } }, { subPath: 'used' }),
      projected: uses.volume({ projected: { sources: [{ configMap: { name: 'app', items } }] } }),
      init: { pod: { initContainers: [{ name: 'init', image: 'init', ...uses.key('app', 'used').container }] } },
      stateful: { kind: 'StatefulSet', ...uses.key('app', 'used') },
      daemon: { kind: 'DaemonSet', ...uses.key('app', 'used') },
      'by-template': { annotations: {}, podAnnotations: optIn, ...uses.key('app', 'used') },
    };
    const whole = { 'env-from': uses.all('app'), volume: uses.volume({ configMap: { name: 'app' } }) };
    const all = { ...exact, ...whole };
    const counts = (group) => Object.keys(group).map((name) => play.rollouts(name));
    const each = (group, count) => Object.keys(group).map(() => count);
    await play.adopt(
      configMap('app', { used: '1', other: '1' }),
      ...Object.entries(all).map(([name, parts]) => workload(name, parts)),
    );
    await play.apply(
      workload('never', {
        annotations: { 'knockon.dev/on-change': 'never' },
        podAnnotations: optIn,
        ...uses.all('app'),
      }),
    );

    await play.apply(configMap('app', { used: '1', other: '1' }, { labels: { new: 'label' } }));
    await play.settle();
    expect(counts(all)).toEqual(each(all, 0));

    await play.setKeys('app', { used: '2' });
    await expect.poll(() => counts(all)).toEqual(each(all, 1));
    await play.setKeys('app', { other: '2' });
    await expect.poll(() => counts(whole)).toEqual(each(whole, 2));
    await cluster.client.patch(
      configMaps,
      { namespace: play.namespace, name: 'app' },
      { binaryData: { blob: 'AAEC' } },
    );
    await expect.poll(() => counts(whole)).toEqual(each(whole, 3));
    await play.settle();
    expect(counts(exact)).toEqual(each(exact, 1));
    expect(play.rollouts('never')).toBe(0);
    expect(await play.events('env')).toEqual([
      { type: 'Normal', reason: 'Restarted', note: 'configmap/app (key used) changed: restarting' },
    ]);
  });

  test('not for opting in, a new choice of keys, a restart of knockon or a lost key', async ({ expect }) => {
    const { play, operator } = await open(QUICK);
    const annotate = async (annotations) => {
      const before = JSON.stringify(play.record('web'));
      await play.patch('web', { metadata: { annotations } });
      await until(() => JSON.stringify(play.record('web')) !== before);
    };
    await play.apply(
      configMap('app', { a: '1', b: '1' }),
      secret('extra', { a: '1' }),
      workload('web', { annotations: {}, ...uses.all('app') }),
    );
    await until(() => play.get('web'));
    await annotate(optIn);
    await annotate({ 'knockon.dev/also': 'secret/extra' });
    await annotate({ 'knockon.dev/ignore': 'configmap/app:a' });
    await play.apply(configMap('app', { a: '2', b: '2' }, { annotations: { 'knockon.dev/ignore-keys': 'b' } }));
    await play.settle();
    await annotate({ 'knockon.dev/ignore': null });
    await annotate({ 'knockon.dev/on-change': 'never' });
    await play.setKeys('app', { a: '3' });
    await play.settle();
    await annotate(optIn);
    for (const name of ['sentinel-1', 'sentinel-2']) {
      await play.setRollout(name, 'done');
      await until(() => play.record(name).delivery.finishedAt);
    }

    await operator.idle();
    const writes = operator.writes.length;
    await operator.restart();
    await operator.idle({ timers: true });
    expect(operator.writes.slice(writes)).toEqual([]);

    const { key } = play.record('web');
    await operator.stop();
    await cluster.client.delete(secrets, { namespace: operator.namespace, name: 'knockon-key' });
    await operator.start();
    await until(() => play.record('web').key !== key);
    await play.settle();
    expect(play.rollouts('web')).toBe(0);

    await play.setSecret('extra', { a: '2' });
    await expect.poll(() => play.rollouts('web')).toBe(1);
  });

  test('once for a change made while knockon was down', async ({ expect }) => {
    const { play, operator } = await open(QUICK);
    await play.adopt(secret('db', { password: 'old', user: 'u' }), workload('web', uses.secret('db')));
    await operator.kill();
    await play.setSecret('db', { password: 'new' });
    await operator.start();
    expect((await play.event('web', 'Restarted')).note).toContain('secret/db (key password)');
    await play.settle();
    expect(play.rollouts('web')).toBe(1);
  });

  test('once for a ConfigMap and a Secret that change within one quiet period, which by default is 2 s', async ({
    expect,
  }) => {
    const { play } = await open();
    await play.adopt(
      configMap('app', { a: '1' }),
      secret('app', { b: '1' }),
      workload('web', { ...uses.both('app'), annotations: PATIENT }),
      workload('by-default', uses.all('app')),
    );
    await play.setKeys('app', { a: '2' });
    await waitsFor(play, 'web', 'configmap/app');
    await play.setSecret('app', { b: '2' });
    await waitsFor(play, 'web', 'secret/app');
    await endQuietPeriod(play, 'web');
    expect((await play.event('web', 'Restarted')).note).toContain('configmap/app (key a), secret/app (key b)');
    await play.settle();
    expect(play.rollouts('web')).toBe(1);
    const { seenAt, startedAt } = play.record('by-default').delivery;
    expect(startedAt - seenAt).toBeGreaterThanOrEqual(2000);
  });

  test('only by its user, if the template changes with the config or is pointed at another source', async ({
    expect,
  }) => {
    // The operator's own quiet period, inside which nothing is written, is the one that a Helm upgrade meets.
    const { play, operator } = await open('--quiet-period=1h');
    await play.adopt(
      configMap('app', { a: '1' }),
      configMap('other', { a: '9' }),
      workload('helm', uses.all('app')),
      workload('moved', uses.all('other')),
    );
    await play.setKeys('app', { a: '2' });
    await until(() => operator.metric('knockon_dependents', { state: 'Waiting', reason: 'QuietPeriod' }));
    await play.setImage('helm', 'app:2');
    await play.apply(workload('moved', uses.all('app')));
    await until(() => play.record('helm').delivery?.action === 'rollout' && play.hasRecorded('moved', 'configmap/app'));
    await operator.restart([QUICK]);
    await play.settle();
    expect([play.rollouts('helm'), play.rollouts('moved')]).toEqual([1, 1]);
    expect([play.fingerprint('helm'), play.fingerprint('moved')]).toEqual([undefined, undefined]);
  });

  test('when the config alone goes back to what an earlier delivery brought', async ({ expect }) => {
    const { play } = await open(QUICK);
    await play.adopt(configMap('app', { a: '1' }), workload('web', uses.all('app')));
    await play.setKeys('app', { a: '2' });
    await until(() => play.rollouts('web') === 1);
    await play.patch('web', { metadata: { annotations: PATIENT } });
    await play.setKeys('app', { a: '3' });
    await waitsFor(play, 'web', 'configmap/app');
    await play.setImage('web', 'app:2');
    await until(() => play.record('web').delivery.action === 'rollout');
    await endQuietPeriod(play, 'web');
    expect(play.rollouts('web')).toBe(2);
    await play.setKeys('app', { a: '2' });
    await expect.poll(() => play.rollouts('web')).toBe(3);
  });

  test('for a source that is re-created, only if its data is new', async ({ expect }) => {
    const { play } = await open(QUICK);
    await play.adopt(configMap('app', { a: '1' }), workload('web', uses.all('app')));
    for (const [value, rollouts] of [
      ['1', 0],
      ['2', 1],
    ]) {
      await cluster.client.delete(configMaps, { namespace: play.namespace, name: 'app' });
      await until(() => play.condition('web')?.reason === 'MissingSource');
      await play.apply(configMap('app', { a: value }));
      await play.settle();
      expect([play.rollouts('web'), play.condition('web')]).toEqual([rollouts, undefined]);
    }
    expect(await play.event('web', 'MissingSource')).toMatchObject({
      type: 'Warning',
      note: expect.stringContaining('configmap/app does not exist'),
    });
  });

  test('for an optional source that appears, but not for a required one', async ({ expect }) => {
    const { play } = await open(QUICK);
    await play.adopt(
      workload('optional', uses.all('late', { optional: true })),
      workload('required', uses.all('late')),
    );
    await play.apply(configMap('late', { a: '1' }));
    await play.settle();
    expect([play.rollouts('optional'), play.rollouts('required')]).toEqual([1, 0]);
  });

  test('not for a source that was there first, but for its next change, though the watch tells of it late', async ({
    expect,
  }) => {
    const { play, operator } = await open(QUICK);
    let [lagging, reconnected] = [true, false];
    operator.proxy.intercept = ({ isWatch, path }) => {
      if (!isWatch || !path.endsWith(`${play.namespace}/configmaps`)) return undefined;
      reconnected = true;
      return { editLine: (line) => until(() => !lagging).then(() => [line]) };
    };
    operator.proxy.breakWatches();
    await until(() => reconnected);
    await play.adopt(
      configMap('optional', { a: '1' }),
      configMap('required', { a: '1' }),
      workload('optional', uses.all('optional', { optional: true })),
      workload('required', uses.all('required')),
    );
    await play.setKeys('required', { a: '2' });
    lagging = false;
    await play.settle();
    expect([play.rollouts('optional'), play.rollouts('required')]).toEqual([0, 1]);
    expect(play.record('optional').sources['configmap/optional'].values).toHaveLength(1);
  });

  test('not while a key that it needs is missing', async ({ expect }) => {
    const { play } = await open(QUICK);
    await play.adopt(configMap('app', { a: '1' }), workload('web', uses.key('app', 'a')));
    await play.setKeys('app', { a: null });
    expect((await play.event('web', 'MissingSource')).note).toContain('configmap/app has no key a');
    expect(play.rollouts('web')).toBe(0);
    await play.setKeys('app', { a: '2' });
    await expect.poll(() => play.rollouts('web')).toBe(1);
  });

  test('one to three times, ending on the last value, when a source changes 5 times a second for 5 s', async ({
    expect,
  }) => {
    const { play } = await open();
    await play.adopt(configMap('app', { a: '0' }), workload('web', uses.all('app')));
    for (let value = 1; value <= 25; value++)
      await Promise.all([play.setKeys('app', { a: String(value) }), delay(200)]);
    await play.adopt(workload('late', uses.all('app')));
    await play.settle();
    expect(play.rollouts('web')).toBeGreaterThanOrEqual(1);
    expect(play.rollouts('web')).toBeLessThanOrEqual(3);
    expect(play.record('web').sources).toEqual(play.record('late').sources);
  });

  test('even if its source never stops changing', async ({ expect }) => {
    const { play } = await open();
    await play.adopt(configMap('app', { a: '0' }), workload('web', uses.all('app')));
    await until(async () => (await play.setKeys('app', { a: String(Math.random()) }), play.rollouts('web') > 0), {
      interval: 300,
    });
    const { seenAt, startedAt } = play.record('web').delivery;
    expect(startedAt - seenAt).toBeLessThan(30_000);
  });

  test('five times in five minutes, and then later, with a Warning that names the source', async ({ expect }) => {
    const { play, operator } = await open('--quiet-period=0s');
    await play.adopt(configMap('app', { a: '0' }), workload('web', uses.all('app')));
    for (let value = 1; value <= 5; value++) {
      await play.setKeys('app', { a: String(value) });
      await until(() => play.rollouts('web') === value);
    }
    await play.setKeys('app', { a: '6' });
    expect(await play.event('web', 'Flapping')).toMatchObject({
      type: 'Warning',
      note: expect.stringContaining('configmap/app'),
    });
    await operator.restart();
    await play.setKeys('app', { a: '7' });
    await play.settle();
    expect(play.rollouts('web')).toBe(5);
  });

  test('not under an unknown on-change, which gets a Warning and harms no other', async ({ expect }) => {
    const { play } = await open(QUICK);
    await play.adopt(
      configMap('app', { a: '1' }),
      workload('typo', { annotations: { 'knockon.dev/on-change': 'reboot' }, ...uses.all('app') }),
      workload('web', uses.all('app')),
    );
    await play.setKeys('app', { a: '2' });
    await play.settle();
    expect([play.rollouts('typo'), play.rollouts('web')]).toEqual([0, 1]);
    expect(await play.events('typo')).toEqual([
      {
        type: 'Warning',
        reason: 'InvalidAnnotation',
        note: expect.stringMatching(/"reboot".*restart, refresh.*never/),
      },
    ]);
  });

  test('and its record is not fought over with an owner that keeps wiping it', async ({ expect }) => {
    const { play } = await open(QUICK);
    await play.adopt(configMap('app', { a: '1' }), workload('web', uses.all('app')));
    const wipe = () => play.patch('web', { metadata: { annotations: { 'knockon.dev/record': null } } });
    for (let round = 0; round < 3; round++) {
      const { metadata } = await wipe();
      await until(
        () => versionReached(play.get('web').metadata.resourceVersion, metadata.resourceVersion) && play.record('web'),
      );
    }
    await wipe();
    expect((await play.event('web', 'RecordWiped')).type).toBe('Warning');
    expect(play.record('web')).toBeUndefined();
    await play.setKeys('app', { a: '2' });
    await expect.poll(() => play.rollouts('web')).toBe(1);
  });

  const argo = sharedData('argo/argo-cd-namespace-install.yaml');
  test.skipIf(!argo)("exactly where Argo CD's manifest reads the key", async ({ expect }) => {
    const { play } = await open(QUICK);
    const manifests = parseManifests(readFileSync(argo, 'utf8'));
    const workloads = manifests.filter(({ kind }) => resources[kind]);
    for (const { metadata } of workloads) metadata.annotations = optIn;
    const rolled = () =>
      Object.fromEntries(
        workloads.map(({ metadata: { name } }) => [name, play.rollouts(name)]).filter(([, count]) => count),
      );
    await play.adopt(secret('argocd-redis', { auth: 'password' }), ...manifests);
    expect(workloads).toHaveLength(7);

    await play.setKeys('argocd-cmd-params-cm', { 'reposerver.log.level': 'debug' });
    await play.settle();
    expect(rolled()).toEqual({ 'argocd-repo-server': 1 });
    await play.setKeys('argocd-cmd-params-cm', { 'redis.server': 'redis:6379' });
    await play.settle();
    expect(rolled()).toEqual({ 'argocd-repo-server': 2, 'argocd-server': 1, 'argocd-application-controller': 1 });
  });
});
