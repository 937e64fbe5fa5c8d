import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { configMaps, pods, secrets } from '../../../src/kube/resources.ts';
import { podReferences } from '../../../src/sources/pod-references.ts';
import { Kubelet } from '../../stand-ins/kubelet.ts';
import { startCluster } from '../../support/cluster.ts';
import { installOperator } from '../../support/operator.ts';
import { addWebhook, copyReadBy, pinningOptions } from '../../support/pinning.ts';
import { findProgram } from '../../support/programs.ts';
import { holding, podsOf, standInApp } from '../../support/stand-in-app.ts';
import { until } from '../../support/wait.ts';
import { configMap, Playground, resources } from '../../support/workloads.ts';
import { PINNED, PINNED_CASES, setValue } from './pinned-cases.ts';
import { statesIn, untilShown } from './shown.ts';
import { dumpObjects, parseObjects, RELEASES, restoreObjects } from './stored-objects.ts';

const canRun = await findProgram('kube-controller-manager');
const releases = readdirSync(RELEASES).filter((release) => existsSync(join(RELEASES, release, 'pinned.jsonl')));
const { namespace, operatorNamespace } = PINNED;
const eachCase = (valueOf) => Object.fromEntries(PINNED_CASES.map((each) => [each.name, valueOf(each)]));

describe.skipIf(!canRun).for(releases)("today's build takes over the pinned workloads of release %s", (release) => {
  const read = (file) => readFileSync(join(RELEASES, release, file), 'utf8');
  const outside = JSON.parse(read('outside.json'));
  const stored = parseObjects(read('pinned.jsonl'));
  let cluster, kubelet, operator, play;

  const states = () => statesIn(cluster, namespace, operatorNamespace);
  const rollouts = () => eachCase(({ name }) => play.rollouts(name));
  const evictions = (name) =>
    operator.writes.filter(
      ({ path, status }) => new RegExp(`/pods/${name}-(\\d|\\w{8,10}-\\w{5})/eviction`).test(path) && status < 300,
    );

  beforeAll(async () => {
    cluster = await startCluster();
    await restoreObjects(cluster, stored, outside.recordedAt);
    const { address, args } = await pinningOptions();
    operator = await installOperator(cluster, {
      namespace: operatorNamespace,
      namespaces: [namespace],
      args: [...PINNED.args, ...args],
    });
    await addWebhook(cluster, operatorNamespace, address, namespace);
    play = new Playground(cluster, namespace);
    for (const { manifest } of PINNED_CASES) await play.count(resources[manifest.kind]);
    cluster.plane.startControllerManager();
    kubelet = new Kubelet(cluster);
    await operator.start();
  });
  afterAll(() => cluster?.stop());

  test('nothing is restarted, evicted or reloaded, and each shows the state and reason that it had', async () => {
    await play.settle();
    await expect.poll(states, { interval: 1000 }).toMatchObject(outside.pinnedStates);
    expect(rollouts()).toEqual(eachCase(() => 0));
    expect(kubelet.calls).toEqual([]);
    const podsIn = (all) =>
      all
        .filter(({ object: { kind, metadata } }) => kind === 'Pod' && !metadata.name.startsWith('sentinel'))
        .map(({ object: { metadata } }) => [metadata.name, metadata.uid, metadata.deletionTimestamp]);
    expect(podsIn(await dumpObjects(cluster))).toEqual(podsIn(stored));
  });

  test('each running pod still has its copies, with the content that they had', async () => {
    const storedPods = stored.filter(({ object }) => object.kind === 'Pod').map(({ object }) => object);
    expect(storedPods.filter(copyReadBy)).toHaveLength(2 * PINNED_CASES.length);
    for (const { source } of storedPods.flatMap(({ spec }) => podReferences(spec, namespace))) {
      const before = stored.find(({ object }) => object.kind === source.kind && object.metadata.name === source.name);
      const now = await cluster.client.get(source.kind === 'Secret' ? secrets : configMaps, source);
      expect([source.name, now?.metadata.uid, now?.data]).toEqual([
        source.name,
        before.object.metadata.uid,
        before.object.data,
      ]);
    }
  });

  test('a replacement pod gets what the others have, not a change that waits or was rolled back', async () => {
    // The API server takes a moment to trust the webhook.
    const canary = standInApp('canary', 'restart', { settings: { pin: 'configmaps' } });
    await play.adopt(configMap('canary', { value: 'old' }), canary);
    await until(async () => {
      const [pod] = await podsOf(play, 'canary');
      await cluster.client.delete(pods, pod.metadata);
      return copyReadBy(pod);
    });

    for (const { name } of PINNED_CASES) await cluster.client.delete(pods, (await podsOf(play, name))[0].metadata);
    for (const { name, holds } of PINNED_CASES)
      expect((await holding(play, name, holds)).filter(copyReadBy), name).toHaveLength(2);
    await expect.poll(states, { interval: 1000 }).toMatchObject(outside.pinnedStates);
    expect(rollouts()).toEqual(eachCase(() => 0));
    expect(operator.writes.filter(({ path }) => path.includes('/eviction'))).toEqual([]);
  });

  test('a later change is delivered once', async () => {
    const callsBefore = kubelet.calls.length;
    for (const each of PINNED_CASES) await setValue(play, each, 'later');
    await play.settle();
    await play.patch('waiting', { metadata: { annotations: { 'knockon.dev/window': null } } });
    for (const { name } of PINNED_CASES) await holding(play, name, 'later');
    await untilShown(
      states,
      eachCase(() => 'Current'),
    );
    expect(rollouts()).toEqual(eachCase(({ mode }) => Number(mode === 'restart')));
    expect(eachCase(({ name }) => evictions(name).length)).toEqual(eachCase(({ mode }) => (mode === 'evict' ? 2 : 0)));
    // A pod is called again once the kubelet must have refreshed its files, so it is the pods that are counted.
    expect(new Set(kubelet.calls.slice(callsBefore)).size).toBe(4);
  });
});
