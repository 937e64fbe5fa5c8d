// Argo Rollouts and LeaderWorkerSet, against their real CRDs. Stand-ins do what their real controllers were seen to do.
import { readFileSync } from 'node:fs';
import { afterAll, describe, test } from 'vitest';
import { isPodReady } from '../../../src/delivery/pods.ts';
import { FINGERPRINT, RECORD } from '../../../src/delivery/record.ts';
import { workloadStatusOf } from '../../../src/delivery/workload-state/index.ts';
import { MINUTE, systemClock } from '../../../src/kube/clock.ts';
import { formatTime } from '../../../src/kube/objects.ts';
import { deployments, pods } from '../../../src/kube/resources.ts';
import { listAndWatch } from '../../../src/kube/watch.ts';
import { argoCommands, playArgoRollouts, rollouts, WORKLOAD_GENERATION } from '../../stand-ins/argo-rollouts.ts';
import { heldBy, Kubelet } from '../../stand-ins/kubelet.ts';
import { leaderWorkerSets, playPresetControllers } from '../../stand-ins/preset-controllers.ts';
import { startCluster } from '../../support/cluster.ts';
import { startOperator } from '../../support/operator.ts';
import { addWebhook, copyReadBy, pinningOptions } from '../../support/pinning.ts';
import { sharedData } from '../../support/programs.ts';
import { nextSecond, podsOf, standInApp } from '../../support/stand-in-app.ts';
import { until } from '../../support/wait.ts';
import { configMap, Playground } from '../../support/workloads.ts';

const crds = ['argo/rollout-crd.yaml', 'kinds/lws/leaderworkerset.x-k8s.io_leaderworkersets.yaml'].map(sharedData);

const PIN = { pin: 'configmaps' };
const ROLLBACK = { 'on-failure': 'rollback' };
const CANARY = { canary: { steps: [{ setWeight: 25 }, { pause: {} }] } };
const BLUE_GREEN = { blueGreen: { activeService: 'web', autoPromotionEnabled: false } };
const STRATEGIES = [
  ['canary', CANARY],
  ['blue-green', BLUE_GREEN],
];

function rollout(onChange, settings, spec = {}) {
  const app = standInApp('web', onChange, {
    kind: 'Rollout',
    settings,
    spec: { replicas: 3, strategy: CANARY, ...spec },
  });
  return { ...app, apiVersion: rollouts.apiVersion };
}

/** Returns once knockon has delivered two later changes to another workload. What has not happened by then is not going to. */
async function outwaitKnockon(play: Playground) {
  await play.adopt(configMap('sentinel'), standInApp('sentinel', 'restart', { spec: { replicas: 0 } }));
  for (const count of [1, 2]) {
    await play.setKeys('sentinel', { count: String(count) });
    await until(() => play.rollouts('sentinel') === count);
  }
}

describe.skipIf(crds.includes(undefined)).concurrent('beside other controllers', async () => {
  if (crds.includes(undefined)) return;
  const cluster = await startCluster({ controllerManager: true });
  afterAll(() => cluster.stop());
  const { client } = cluster;
  const kubelet = new Kubelet(cluster);
  for (const file of crds) await cluster.apply(readFileSync(file, 'utf8'));
  await playArgoRollouts(cluster);
  playPresetControllers(cluster);

  const namespaces = await Promise.all(Array.from({ length: 12 }, () => cluster.namespace('play')));
  const { address, args } = await pinningOptions('configmaps');
  const operator = await startOperator(cluster, {
    args: ['--quiet-period=1s', '--workload-kinds=leaderworkersets', ...args],
  });
  await addWebhook(cluster, operator.namespace, address, ...namespaces);
  // A restart fills in the CA bundle at once, where the next check would take 5 s.
  await operator.restart();

  /** Calls `see` with each object of this kind in the namespace as it changes, and with whether it is gone. */
  function follow(resource, namespace, see) {
    const stopping = new AbortController();
    cluster.onStop(() => stopping.abort());
    const options = { namespace, clock: systemClock, signal: stopping.signal, connectionLife: 10 * MINUTE };
    void (async () => {
      for await (const event of listAndWatch(client, resource, options))
        for (const object of event.objects ?? (event.object ? [event.object] : []))
          see(object, event.type === 'deleted');
    })();
  }

  /** Starts the last of the manifests on the value `old`, and returns when it is Current. */
  async function start(...manifests) {
    const play = new Playground(cluster, namespaces.pop());
    const { kind, metadata, spec } = manifests.at(-1);
    const resource = kind === rollouts.kind ? rollouts : leaderWorkerSets;
    const name = { namespace: play.namespace, name: 'web' };
    const verdicts = [];
    const pinsPods = ['knockon.dev/pin', 'knockon.dev/on-failure'].some((each) => each in metadata.annotations);
    const web = {
      play,
      /** Each of knockon's verdicts, such as `Stale RolledBack`, in order. */
      verdicts,
      get: () => client.get(resource, name),
      patch: (patch, options) => client.patch(resource, name, patch, options),
      command: (word) => web.patch(argoCommands[word], { subresource: 'status' }),
      setValue: (value) => play.setKeys('web', { value }),
      setImage: (image) => web.patch([{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: image }]),
      uids: async () => (await podsOf(play, 'web')).map((pod) => pod.metadata.uid).sort(),
      phase: (phase) => until(async () => (await web.get()).status.phase === phase),
      /** Waits until knockon says this, and the ready pods are all the pods and hold these values. */
      reaches: (verdict, ...values) =>
        until(
          async () => {
            const held = (await podsOf(play, 'web')).map((pod) => (isPodReady(pod) ? heldBy(pod) : 'unready')).sort();
            if (verdicts.at(-1)?.startsWith(verdict) && held.join() === values.join()) return true;
            throw new Error(
              `it should be ${verdict} on ${values}, and has been ${verdicts.join(', ')}, now on ${held}`,
            );
          },
          { timeout: 60_000 },
        ),
    };
    follow(resource, play.namespace, (object) => {
      const { state, reason } = workloadStatusOf(object.metadata.annotations?.[RECORD]) ?? {};
      const verdict = [state, reason].join(' ').trim();
      if (verdict !== verdicts.at(-1)) verdicts.push(verdict);
    });
    await play.apply(configMap('web', { value: 'old' }), ...manifests);
    const values = Array(kind === rollouts.kind ? spec.replicas : 2).fill('old');
    // The first pods may come before the API server has heard of the webhook.
    await until(async () => {
      await web.reaches('Current', ...values);
      const unpinned = (await podsOf(play, 'web')).filter((pod) => pinsPods && !copyReadBy(pod));
      for (const pod of unpinned) await client.delete(pods, pod.metadata);
      return unpinned.length === 0;
    });
    if (kind === rollouts.kind) await web.phase('Healthy');
    await nextSecond();
    return web;
  }

  test('an undo is respected, though Argo is the last to write the template', async ({ expect }) => {
    const manifest = rollout('restart', PIN);
    const web = await start(manifest);
    await web.setValue('bad');
    await web.setImage('app:2');
    await web.reaches('Stale', 'old', 'old', 'old', 'unready');
    const fingerprint = (await web.get()).spec.template.metadata.annotations?.[FINGERPRINT];

    await web.patch([{ op: 'replace', path: '/spec/template', value: manifest.spec.template }]);
    await web.reaches('Stale TakenBack', 'old', 'old', 'old');
    await outwaitKnockon(web.play);
    expect([fingerprint, (await web.get()).spec.template.metadata.annotations?.[FINGERPRINT]]).toEqual([
      undefined,
      undefined,
    ]);
    await web.reaches('Stale TakenBack', 'old', 'old', 'old');
  });

  test("with workloadRef, Argo's annotation between knockon's two writes loses no way back", async ({ expect }) => {
    const borrowed = standInApp('web', 'restart', { spec: { replicas: 0 } });
    const workloadRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
    const web = await start(
      { ...borrowed, metadata: { name: 'web' } },
      rollout('restart', ROLLBACK, { template: undefined, workloadRef }),
    );
    const name = { namespace: web.play.namespace, name: 'web' };
    const argoHasSeenIt = async () =>
      (await web.get()).metadata.annotations[WORKLOAD_GENERATION] ===
      String((await client.get(deployments, name)).metadata.generation);
    let races = 0;
    operator.proxy.intercept = ({ isWrite, path }) =>
      isWrite && path.includes(`/${name.namespace}/deployments/web`)
        ? { beforeReply: () => until(argoHasSeenIt).then(() => races++) }
        : undefined;

    await web.setValue('bad');
    await web.reaches('Stale RolledBack', 'old', 'old', 'old');
    expect(races).toBeGreaterThan(0);
    expect(web.play.fingerprint('web')).toBeUndefined();
  });

  test.for(STRATEGIES)('a %s that waits to be promoted is Stale until it is', async ([name, strategy]) => {
    const web = await start(rollout('restart', PIN, { strategy }));
    await web.setValue('new');
    const waiting = name === 'canary' ? ['new', 'old', 'old'] : ['new', 'new', 'new', 'old', 'old', 'old'];
    await web.reaches('Stale AwaitingPromotion', ...waiting);
    await web.command('promote');
    await web.reaches('Current', 'new', 'new', 'new');
  });

  const crashing = new Set();
  kubelet.holdsBack = ({ metadata }) => crashing.has(metadata.uid);

  /** The pod's app, which has been ready, exits for the third time, and stays down. */
  function crash({ metadata, status }) {
    crashing.add(metadata.uid);
    const now = formatTime(Date.now());
    const [state, lastState] = [
      { waiting: { reason: 'CrashLoopBackOff' } },
      { terminated: { exitCode: 1, startedAt: now, finishedAt: now } },
    ];
    const containerStatuses = [
      { ...status.containerStatuses[0], ready: false, restartCount: 3, state: { ...state, running: null }, lastState },
    ];
    const conditions = [{ type: 'Ready', status: 'False', lastTransitionTime: now }];
    return client.patch(pods, metadata, { status: { containerStatuses, conditions } }, { subresource: 'status' });
  }

  test.for(STRATEGIES)(
    'a %s that fails after promotion gets the good version on its present revision',
    async ([, strategy], { expect }) => {
      const web = await start(rollout('restart', { ...ROLLBACK, soak: '10m' }, { strategy }));
      await web.setValue('late');
      await web.phase('Paused');
      await web.command('promote');
      await web.reaches('Delivering Soaking', 'late', 'late', 'late');
      const promoted = await web.get();

      await Promise.all((await podsOf(web.play, 'web')).map(crash));
      await web.reaches('Stale RolledBack', 'old', 'old', 'old');
      const { spec, status } = await web.get();
      expect([spec.template, spec.restartAt, status.stableRS]).toEqual([
        promoted.spec.template,
        undefined,
        promoted.status.currentPodHash,
      ]);
    },
  );

  test('evict replaces one pod at a time, whatever maxUnavailable is', async ({ expect }) => {
    const web = await start(rollout('evict', PIN, { strategy: { canary: { maxUnavailable: 2 } } }));
    const ready = new Set(await web.uids());
    let fewest = ready.size;
    follow(pods, web.play.namespace, (pod, isGone) => {
      if (isGone || pod.metadata.deletionTimestamp) ready.delete(pod.metadata.uid);
      else if (isPodReady(pod)) ready.add(pod.metadata.uid);
      fewest = Math.min(fewest, ready.size);
    });
    await web.setValue('new');
    await web.reaches('Current', 'new', 'new', 'new');
    expect([fewest, (await web.get()).spec.restartAt]).toEqual([2, undefined]);
  });

  test('evict leaves the stable pods of an aborted Rollout, which would only get their old copy again', async ({
    expect,
  }) => {
    const web = await start(rollout('evict', PIN));
    await web.setImage('app:2');
    await web.phase('Paused');
    await web.command('abort');
    await web.phase('Degraded');
    await until(async () => (await podsOf(web.play, 'web')).every(({ spec }) => spec.containers[0].image === 'app:1'));
    await web.reaches('', 'old', 'old', 'old');
    const stable = await web.uids();

    await web.setValue('new');
    await outwaitKnockon(web.play);
    expect([await web.uids(), (await web.get()).spec.restartAt]).toEqual([stable, undefined]);
    expect(web.verdicts.at(-1)).toMatch(/^(Stale|Waiting|Blocked) /);
  });

  test("an Experiment's baseline has the content of the stable revision", async ({ expect }) => {
    const templates = [
      { name: 'baseline', specRef: 'stable' },
      { name: 'canary', specRef: 'canary' },
    ];
    const web = await start(
      rollout('restart', PIN, { strategy: { canary: { steps: [{ experiment: { templates } }] } } }),
    );
    await web.setValue('new');
    const valueOf = (role) =>
      until(async () =>
        heldBy((await podsOf(web.play, 'web')).find(({ metadata }) => metadata.name.includes(`-${role}-`))),
      );
    expect([await valueOf('baseline'), await valueOf('canary')]).toEqual(['old', 'new']);
  });

  test('a LeaderWorkerSet whose group is made again at each crash stays Stale until the fix', async ({ expect }) => {
    const { metadata, spec } = standInApp('web', 'restart');
    const leaderWorkerTemplate = { size: 2, leaderTemplate: spec.template, workerTemplate: spec.template };
    const { apiVersion, kind } = leaderWorkerSets;
    const web = await start({ apiVersion, kind, metadata, spec: { replicas: 1, leaderWorkerTemplate } });
    let deleted = 0;
    follow(pods, web.play.namespace, (_pod, isGone) => (deleted += Number(isGone)));
    const firstStale = () => web.verdicts.findIndex((verdict) => verdict.startsWith('Stale'));

    await web.setValue('bad');
    await until(() => firstStale() >= 0);
    const soFar = deleted;
    await until(() => deleted >= soFar + 10);
    expect(web.verdicts.slice(firstStale()).filter((verdict) => !verdict.startsWith('Stale'))).toEqual([]);
    await web.setValue('new');
    await web.reaches('Current', 'new', 'new');
  });
});
