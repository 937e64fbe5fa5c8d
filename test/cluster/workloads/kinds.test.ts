// Kinds that are described by data, against their real CRDs. Their controllers are played.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, test } from 'vitest';
import { RECORD } from '../../../src/delivery/record.ts';
import { parseState } from '../../../src/delivery/workload-state/index.ts';
import { statusOf } from '../../../src/delivery/workload-state/status.ts';
import { allow, READ } from '../../../src/engine/rbac.ts';
import { deployments, statefulSets } from '../../../src/kube/resources.ts';
import { runWorkerPools, standInCrd, workerPools } from '../../stand-ins/controllers.ts';
import { heldBy, Kubelet } from '../../stand-ins/kubelet.ts';
import { serveOnLoopback } from '../../stand-ins/loopback-server.ts';
import * as presets from '../../stand-ins/preset-controllers.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { startOperator } from '../../support/operator.ts';
import { root, sharedData } from '../../support/programs.ts';
import { nextSecond, podsOf } from '../../support/stand-in-app.ts';
import { joinTeam, stallWatches } from '../../support/team.ts';
import { until } from '../../support/wait.ts';
import { configMap, optIn, Playground, secret, uses, workload } from '../../support/workloads.ts';

const crds = sharedData('kinds');

describe.skipIf(!crds).concurrent('described kinds', async () => {
  if (!crds) return;
  const cluster = await startCluster({ controllerManager: true });
  afterAll(() => cluster.stop());
  new Kubelet(cluster);
  for (const file of [
    'openkruise/apps.kruise.io_clonesets.yaml',
    'openkruise/apps.kruise.io_statefulsets.yaml',
    'knative/serving.knative.dev_services.yaml',
    'lws/leaderworkerset.x-k8s.io_leaderworkersets.yaml',
  ])
    await cluster.apply(readFileSync(join(crds, file), 'utf8'));
  await cluster.apply([presets.deploymentConfigs, presets.cnpgClusters].map(standInCrd));
  await runWorkerPools(cluster);
  presets.playPresetControllers(cluster);
  const operator = await startOperator(cluster, {
    args: [
      '--quiet-period=100ms',
      '--namespace-selector=operator!=own',
      '--is-openshift=true',
      '--workload-kinds=kruise,knative-services, leaderworkersets,cnpg-clusters',
      ...['--workload-kinds', join(root, 'examples/kinds/worker-pool.yaml')],
    ],
    rules: (rules) => [...rules, allow('watched', [...READ, 'patch'], workerPools)],
  });

  const { template, selector } = workload('web', uses.all('web')).spec;
  const annotated = (metadata) => ({ ...template, metadata });
  const kruise = { replicas: 2, selector, template };
  const inPlace = { ...kruise, updateStrategy: { rollingUpdate: { podUpdatePolicy: 'InPlaceIfPossible' } } };
  const config = { replicas: 2, selector: selector.matchLabels, template };
  const bare = { spec: { containers: [{ name: 'app', image: 'app:1' }] } };

  /** Starts one object named web, and waits until it has a record and `count` pods on the old value. */
  async function start({ apiVersion, kind, ...rest }, spec, count, annotations = optIn) {
    const play = await Playground.open(cluster);
    const resource = { apiVersion, kind, ...rest };
    const name = { namespace: play.namespace, name: 'web' };
    await cluster.apply(
      [configMap('web', { value: 'old' }), { apiVersion, kind, metadata: { ...name, annotations }, spec }],
      play.namespace,
    );
    const record = async () => parseState((await cluster.client.get(resource, name)).metadata.annotations?.[RECORD]);
    const holding = (value) =>
      until(async () => {
        const held = (await podsOf(play, 'web')).map(heldBy);
        return held.length === count && held.includes(value) && held.every((each) => each === value || each === '');
      });
    await holding('old');
    await until(async () => (await record()).sources['configmap/web']);
    await nextSecond();
    const knockon = (...words) => knockonCommand(cluster, [...words, '-n', play.namespace]);
    const held = (reason) => until(async () => [statusOf(await record())].find((status) => status.reason === reason));
    const patch = (change) => cluster.client.patch(resource, name, change);
    return { play, record, holding, knockon, held, patch };
  }

  test.for([
    ['dc', presets.deploymentConfigs, config, 2, 'Restarted'],
    ['deploymentconfig', presets.deploymentConfigs, { ...config, triggers: [] }, 2, 'Evicted'],
    ['cloneset', presets.cloneSets, kruise, 2, 'Restarted'],
    ['clone', presets.cloneSets, inPlace, 2, 'Evicted'],
    ['statefulset.apps.kruise.io', presets.kruiseSets, kruise, 2, 'Restarted'],
    ['asts', presets.kruiseSets, inPlace, 2, 'Evicted'],
    ['ksvc', presets.knativeServices, { template: annotated({ annotations: optIn }) }, 1, 'Restarted'],
    [
      'lws',
      presets.leaderWorkerSets,
      { replicas: 1, leaderWorkerTemplate: { size: 2, leaderTemplate: template, workerTemplate: bare } },
      2,
      'Restarted',
    ],
    ['cluster', presets.cnpgClusters, { instances: 2, ...uses.all('web').container }, 2, 'Restarted'],
    ['workerpool', workerPools, { size: 2, template }, 2, 'Restarted'],
  ])('%s gets a change once, and the commands follow it', async ([word, resource, spec, count, reason], { expect }) => {
    const { play, record, knockon } = await start(resource, spec, count);
    await play.setKeys('web', { value: 'new' });
    await until(async () => (await record()).delivery?.finishedAt);
    const held = (await podsOf(play, 'web')).map(heldBy);
    expect([held.length, new Set(held.filter(Boolean))]).toEqual([count, new Set(['new'])]);
    const { stdout } = await knockon('why', `${word}/web`, '-o', 'json');
    expect(JSON.parse(stdout)).toMatchObject({ state: 'Current', consumes: [{ source: 'configmap/web' }] });
    expect((await play.events('web')).map((event) => event.reason)).toEqual([reason]);
    const isChild = ({ path }) => path.startsWith(`/apis/apps/v1/namespaces/${play.namespace}/`);
    expect(operator.writes.filter(isChild)).toEqual([]);
  });

  test('a kind that shares its name with a built-in one is told apart, and paced with it', async ({ expect }) => {
    const { play, holding, held, knockon } = await start(presets.kruiseSets, kruise, 2, {
      ...optIn,
      'knockon.dev/after': 'sts/web',
    });
    const namesake = workload('web', {
      kind: 'StatefulSet',
      ...uses.all('web'),
      annotations: { ...optIn, 'knockon.dev/quiet-period': '1h' },
      spec: { replicas: 0 },
    });
    await play.adopt(namesake);
    const who = await knockon('who', 'configmap/web');
    expect(who.stdout).toMatch(/statefulset\.apps\.kruise\.io\/web .* restart\n.*statefulset\/web .* restart/);
    const changed = {
      apiVersion: 'apps.kruise.io/v1beta1',
      kind: 'StatefulSet',
      metadata: { name: 'web', annotations: optIn },
      spec: { ...kruise, template: annotated({ labels: { app: 'web', a: 'b' } }) },
    };
    const plan = await knockonCommand(cluster, ['plan', '-f', '-', '-n', play.namespace], {
      input: JSON.stringify(changed),
    });
    expect(plan.stdout).toContain('statefulset.apps.kruise.io/web');

    await play.setKeys('web', { value: 'new' });
    expect((await held('After')).message).toContain('statefulset/web has not finished');
    await expect
      .poll(() => operator.metric('knockon_dependents', { kind: 'StatefulSet.apps.kruise.io', reason: 'After' }))
      .toBe(1);
    await cluster.client.delete(statefulSets, { namespace: play.namespace, name: 'web' });
    await holding('new');
  });

  test('a pod that crashes is named, and the fix gets through', async ({ expect }) => {
    const { play, holding, held, record } = await start(presets.cloneSets, kruise, 2);
    await play.setKeys('web', { value: 'bad' });
    expect((await held('RolloutFailed')).message).toContain('exited with code 1');
    await play.setKeys('web', { value: 'new' });
    await holding('new');
    await until(async () => (await record()).delivery.finishedAt);
  });

  test('an object that is nested too deep is refused alone, by the operator and the commands', async ({ expect }) => {
    const spec = { instances: 1, ...uses.all('web').container };
    const { play, held, patch, holding, knockon } = await start(presets.cnpgClusters, spec, 1);
    const deep = `{"spec":{"deep":${'['.repeat(5000)}${']'.repeat(5000)}}}`;
    await cluster.kubectl('patch', 'clusters/web', '-n', play.namespace, '--type=merge', '-p', deep, '-o=name');
    expect((await held('InvalidTemplate')).message).toContain('nested more than 200 deep');
    expect((await play.event('web', 'InvalidTemplate')).type).toBe('Warning');
    expect((await knockon('status')).stdout).toMatch(/cluster\/web +Blocked +InvalidTemplate/);
    expect(await knockon('who', 'configmap/web')).toMatchObject({ code: 0 });
    await play.setKeys('web', { value: 'new' });
    await patch({ spec: { deep: null } });
    await holding('new');
  });

  test('a mode that the kind cannot have is refused by name', async ({ expect }) => {
    const spec = { instances: 1, ...uses.all('web').container };
    const { held } = await start(presets.cnpgClusters, spec, 1, { 'knockon.dev/on-change': 'evict' });
    expect((await held('InvalidAnnotation')).message).toContain(
      'cannot be evict on a Cluster, which takes restart, refresh, notify',
    );
  });

  test('a Knative Service that names its Revision is Blocked, and the advice works', async ({ expect }) => {
    const { play, held, patch, holding } = await start(
      presets.knativeServices,
      { template: annotated({ name: 'web-one' }) },
      1,
    );
    await play.setKeys('web', { value: 'new' });
    expect((await held('RestartRefused')).message).toContain('Remove spec.template.metadata.name');
    await patch({ spec: { template: { metadata: { name: null } } } });
    await holding('new');
  });

  test('what Flagger tracks is left to it, and the primary is restarted for the rest', async ({ expect }) => {
    const play = await Playground.open(cluster);
    const reading = (...names) => ({ container: { envFrom: names.map((name) => ({ configMapRef: { name } })) } });
    const primary = workload('web-primary', {
      annotations: {},
      ...reading('tracked-primary', 'untracked', 'db-primary'),
    });
    primary.metadata.ownerReferences = [
      { apiVersion: 'flagger.app/v1beta1', kind: 'Canary', name: 'web', uid: 'canary', controller: true },
    ];
    const sources = ['tracked', 'tracked-primary', 'untracked', 'db-primary'].map((name) =>
      configMap(name, { [name]: 'old' }),
    );
    await play.adopt(...sources, workload('unrelated'));
    await play.apply(
      primary,
      workload('web', { ...reading('tracked', 'untracked', 'db-primary'), spec: { replicas: 0 } }),
    );
    await until(() => play.hasRecorded('web-primary', 'configmap/untracked'));
    for (const name of ['tracked', 'tracked-primary']) await play.setKeys(name, { [name]: 'new' });
    await play.settle();
    expect([play.restarts('web'), play.restarts('web-primary')]).toEqual([0, 0]);
    await play.setKeys('untracked', { untracked: 'new' });
    await until(() => play.restarts('web-primary') === 1);
    // Its name only looks like that of one of Flagger's copies.
    await play.setKeys('db-primary', { 'db-primary': 'new' });
    await until(() => play.restarts('web-primary') === 2);
    expect((await knockonCommand(cluster, ['why', 'deploy/web', '-n', play.namespace])).stdout).toContain(
      'Flagger looks after it',
    );
    expect(
      (await cluster.client.get(deployments, { namespace: play.namespace, name: 'web' })).metadata.generation,
    ).toBe(1);
  });

  test('a kind or CSI that is switched off costs no request', async ({ expect }) => {
    const plain = await startOperator(cluster, { namespaces: [await cluster.namespace()] });
    await plain.idle();
    expect(
      plain.proxy.requests.filter(({ path }) => /kruise|knative|openshift|leaderworker|cnpg|secrets-store/.test(path)),
    ).toEqual([]);
  });

  test('a team with no key waits for a described kind, and is notified under its full name', async ({ expect }) => {
    const play = await Playground.open(cluster, { operator: 'own' });
    const receiver = await serveOnLoopback(() => ({}));
    cluster.onStop(receiver.stop);
    const own = await startOperator(cluster, {
      namespaces: [play.namespace],
      args: ['--quiet-period=100ms', '--workload-kinds=kruise'],
      env: { KNOCKON_RECEIVERS: JSON.stringify([{ name: 'ops', type: 'json', default: true }]) },
    });
    await cluster.apply(secret('knockon-receivers', { ops: receiver.url }), own.namespace);
    const { run, states, renewed } = await joinTeam(play, own);
    const { apiVersion, kind } = presets.kruiseSets;
    const set = { apiVersion, kind, metadata: { name: 'web', annotations: optIn }, spec: kruise };
    await cluster.apply([configMap('web', { value: 'old' }), set], play.namespace);
    await until(async () => (await podsOf(play, 'web')).map(heldBy).join() === 'old,old');
    expect((await run('status', '--wait')).code).toBe(0);

    const release = stallWatches(own);
    await play.setKeys('web', { value: 'new' });
    await renewed();
    expect(await states('status')).toEqual({ web: 'Unknown NotSeenYet' });
    release();
    expect((await run('status', 'asts/web', '--wait')).code).toBe(0);
    expect((await podsOf(play, 'web')).map(heldBy)).toEqual(['new', 'new']);
    const [told] = JSON.parse((await until(() => receiver.requests[0])).body).dependents;
    expect(told).toMatchObject({ kind: 'StatefulSet.apps.kruise.io', outcome: 'delivered' });
    expect((await run(...told.command.split(' ').slice(1))).stdout).toContain('Current');
  });
});
