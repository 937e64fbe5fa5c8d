// Histories in which knockon could do harm, each with its right outcome. The model's checks watch them too.
import { config, edit, example, expectOutcome, PIN, ROLLBACK } from './example.ts';
import { describe, expect, test } from 'vitest';
import { RELOAD_URL, sourceManifest, SOURCES, workloadManifest } from './app.ts';
import { isCopy } from './checks/past.ts';
import { CLOSED_WINDOW } from './histories.ts';
import { Simulation } from './simulation.ts';

const copiesIn = ({ cluster }: Simulation) => cluster.store.list('configmaps').filter(isCopy);

describe('a bad change is taken back', () => {
  for (const kind of ['Deployment', 'Recreate', 'StatefulSet'] as const)
    for (const mode of ['restart', 'evict', RELOAD_URL])
      example(`on a ${kind} with ${mode}`, { kind, policy: { ...ROLLBACK, 'on-change': mode } }, async (sim) => {
        await sim.play(config('b'), config('bad'));
        expectOutcome(sim, 'Stale RolledBack', ['b', 'b']);
        await sim.play({ do: 'deletePod' });
        expectOutcome(sim, 'Stale RolledBack', ['b', 'b']);
        await sim.play(config('c'));
        expectOutcome(sim, 'Current', ['c', 'c']);
      });

  test.for([1, 2, 3, 4, 5, 6, 7, 8])('though knockon is killed after write %i', async (writes) => {
    const sim = await Simulation.start({ policy: ROLLBACK });
    await sim.play({ do: 'killAfterWrites', writes, then: 0 }, config('bad'));
    sim.assertNoBreach();
    expect([sim.web.verdict, ...sim.web.holding('files.one')], sim.describe()).toEqual(['Stale RolledBack', 'a', 'a']);
    expect(sim.web.count('restart')).toBe(2);
  });

  example(
    'on each workload that shares it',
    { policy: ROLLBACK, others: [{ name: 'api', policy: ROLLBACK }] },
    async (sim) => {
      await sim.play(config('bad'));
      expect(sim.workloads.flatMap((each) => each.holding('files.one'))).toEqual(['a', 'a', 'a', 'a']);
      await sim.play(config('b'));
      expect(sim.workloads.map((each) => [each.verdict, ...each.holding('files.one')].join())).toEqual([
        'Current,b,b',
        'Current,b,b',
      ]);
    },
  );
});

describe('a rollback lasts', () => {
  example('and is not claimed while pods fail on what it went back to', { policy: ROLLBACK }, async (sim) => {
    await sim.play(config('bad', 30_000), { do: 'outage' });
    expect(sim.web.verdict).toBe('Stale RollbackFailed');
  });

  example('through one release after another', { kind: 'Recreate', policy: ROLLBACK }, async (sim) => {
    await sim.play(config('bad'), { do: 'newImage' }, { do: 'newImage' });
    expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
  });

  for (const kind of ['Deployment', 'StatefulSet'] as const)
    example(`when a container restarts in a ${kind}'s pod from before pinning`, { kind }, async (sim) => {
      await sim.play({ do: 'policy', set: ROLLBACK }, config('bad'), { do: 'restartContainer' });
      expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
    });
});

describe('a pod is replaced once', () => {
  const evicting = { ...PIN, 'on-change': 'evict' };
  example(
    'evict and pin, on a StatefulSet with a canary at a partition',
    { kind: 'StatefulSet', replicas: 3, policy: evicting },
    async (sim) => {
      await sim.play({ do: 'holdRollout', on: true, then: 0 }, { do: 'newImage' }, config('b', 150_000));
      const evicted = sim.web.disturbances.map(({ pod }) => pod?.name);
      expect(evicted).toEqual([...new Set(evicted)]);
      expect(evicted).toContain('web-2');
      expect(sim.web.status.state).toBe(sim.web.holding('files.one').includes('a') ? 'Stale' : 'Current');
    },
  );

  example(
    'a replacement that misses the webhook is not replaced again',
    { kind: 'StatefulSet', replicas: 1, policy: { ...ROLLBACK, 'on-change': 'evict' } },
    async (sim) => {
      await sim.play({ do: 'missWebhook', on: true, then: 0 }, config('bad'));
      expect(sim.web.count('evict')).toBeLessThanOrEqual(2);
      expect(sim.web.status.state).toBe('Stale');
      expect(['RolledBack', 'RollingBack']).not.toContain(sim.web.status.reason);
    },
  );
});

describe('an eviction costs no more than the update strategy would', () => {
  const evicting = { 'on-change': 'evict' };
  example('the last good pod stays when the failing one is scaled away', { policy: evicting }, async (sim) => {
    await sim.play(config('bad'), { do: 'scale', replicas: 1 });
    expectOutcome(sim, 'Stale RolloutFailed', ['a']);
  });

  example('it waits for minReadySeconds', { policy: evicting, replicas: 3, minReadySeconds: 60 }, async (sim) => {
    await sim.play(config('b'));
    const [first, second, third] = sim.web.disturbances.map(({ at }) => at);
    expect(Math.min(second - first, third - second)).toBeGreaterThan(60_000);
    expectOutcome(sim, 'Current', ['b', 'b', 'b']);
  });

  example('it goes on when no copy can be made', { policy: { ...PIN, ...evicting } }, async (sim) => {
    await sim.play({ do: 'quota', room: 0, then: 0 }, config('b'));
    expectOutcome(sim, 'Current', ['b', 'b']);
  });
});

describe('an edit to the policy', () => {
  for (const set of [{ soak: 'soon' }, { 'on-failure': 'rollbak' }])
    example(`with the typo ${JSON.stringify(set)} leaves a rollback in force`, { policy: ROLLBACK }, async (sim) => {
      await sim.play(config('bad'), { do: 'policy', set }, { do: 'deletePod' });
      expectOutcome(sim, 'Blocked InvalidAnnotation', ['a', 'a']);
    });

  const policy = { ...PIN, ignore: 'configmap/files:two' };
  example('that ends pinning does not freeze the ignored keys of running pods', { policy }, async (sim) => {
    await sim.play({ do: 'policy', set: { pin: undefined } }, edit('files.two', 'renewed'));
    const ofFiles = copiesIn(sim).filter(({ metadata }) => metadata.name.startsWith('files'));
    expect(ofFiles.map(({ data }) => data.two)).toEqual(['renewed']);
  });
});

describe('content in use is never lost', () => {
  example('a rollback after an undo leaves the copy of the pods as it is', { policy: ROLLBACK }, async (sim) => {
    await sim.play(config('b'), { do: 'undo' });
    expectOutcome(sim, 'Stale TakenBack', ['a', 'a']);
    await sim.play(config('bad'), { do: 'restartContainer' }, { do: 'deletePod', pod: 1 });
    expect(sim.web.holding('files.one')).toEqual(['a', 'a']);
  });

  const evicting = { ...ROLLBACK, 'on-change': 'evict' };
  example(
    'failed edits with evict keep the copy of a pod that was never evicted',
    { policy: evicting },
    async (sim) => {
      // Each edit makes another version, and the app crashes on all of them.
      await sim.play(config('bad'), ...[...'bcdef'].map((value) => edit('files.two', value)));
      await sim.play(config('a', 0), edit('files.two', 'a'));
      await sim.play({ do: 'restartContainer', pod: 0, then: 0 }, { do: 'restartContainer', pod: 1 });
      expectOutcome(sim, 'Current', ['a', 'a']);
    },
  );

  example('opting out deletes no copy that a pod reads', { policy: PIN }, async (sim) => {
    await sim.play(
      config('b'),
      { do: 'policy', set: { 'on-change': undefined, pin: undefined } },
      { do: 'restartContainer' },
    );
    expect(sim.web.holding('files.one')).toEqual(['b', 'b']);
  });
});

describe('each source has its own target', () => {
  example('a rotation goes out without the ConfigMap that was rolled back', { policy: ROLLBACK }, async (sim) => {
    await sim.play(config('bad'), { do: 'urgent', source: 'secret', then: 0 }, edit('secret.one', 'rotated'));
    expect(sim.web.holding('secret.one')).toEqual(['rotated', 'rotated']);
    expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
  });

  example(
    'a rotation leaves a change waiting for its window',
    { policy: { ...PIN, window: CLOSED_WINDOW } },
    async (sim) => {
      await sim.play({ do: 'urgent', source: 'secret' }, config('b'), edit('secret.one', 'rotated'));
      expect(sim.web.holding('secret.one')).toEqual(['rotated', 'rotated']);
      expectOutcome(sim, 'Waiting Window', ['a', 'a']);
    },
  );

  example('a later change to another ConfigMap is a trial of its own', { policy: ROLLBACK }, async (sim) => {
    await sim.play(config('bad'), edit('env.one', 'b'));
    expect(sim.web.holding('env.one')).toEqual(['b', 'b']);
    expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
  });
});

describe('a verdict belongs to a pod spec', () => {
  example('release 2 gets the config that crashed release 1', { policy: ROLLBACK }, async (sim) => {
    await sim.play(config('next'));
    expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
    await sim.play({ do: 'newImage', next: true });
    expectOutcome(sim, 'Current', ['next', 'next']);
  });

  example('ready pods on the content of the source end a rollback', { policy: ROLLBACK }, async (sim) => {
    await sim.play(config('next'), { do: 'missWebhook', on: true, then: 0 }, { do: 'newImage', next: true });
    expectOutcome(sim, 'Current', ['next', 'next']);
  });

  example('a new image that fails on the same config falls back to the good one', { policy: ROLLBACK }, async (sim) => {
    await sim.play(config('bad'), { do: 'newImage' });
    expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
    expect(sim.web.pods.every((pod) => sim.web.isOfPresentTemplate(pod))).toBe(true);
  });

  for (const how of ['checksum', 'rename'] as const)
    example(
      `a ${how} that comes with bad config is rolled back, and its template is kept`,
      { policy: ROLLBACK },
      async (sim) => {
        await sim.play({ do: how, key: 'files.one', value: 'bad' });
        expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
        expect([sim.web.count('restart'), sim.web.count('evict')]).toEqual([0, 1]);
        expect(sim.web.pods.every((pod) => sim.web.isOfPresentTemplate(pod))).toBe(true);
      },
    );
});

describe('blame needs evidence', () => {
  example(
    'an outage long after a reload rolls nothing back',
    { policy: { ...ROLLBACK, 'on-change': 'signal:SIGHUP' } },
    async (sim) => {
      await sim.play(config('b'), { do: 'outage' });
      expectOutcome(sim, 'Current', ['b (unready)', 'b (unready)']);
    },
  );

  const FLAKY = {
    exitsOnce: 'an app that exits once at every start',
    sidecarExitsOnce: 'one exit of a sidecar that reads nothing',
    sidecarCrashes: 'a minute of crashes of a sidecar that reads nothing',
    slowPull: '5 s of ErrImagePull',
  };
  for (const [how, what] of Object.entries(FLAKY))
    example(`${what} blames no config`, { policy: ROLLBACK }, async (sim) => {
      await sim.play({ do: 'flaky', how, then: 0 }, config('b'));
      expectOutcome(sim, 'Current', ['b', 'b']);
      expect(sim.web.count('restart')).toBe(1);
    });

  example('a container that reads the source is blamed at its third exit', { policy: ROLLBACK }, async (sim) => {
    await sim.play(config('bad', 10_000));
    expect([sim.web.pods.at(-1).exits, sim.web.count('restart')]).toEqual([2, 1]);
    await sim.play({ do: 'wait', then: 15_000 });
    expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
  });

  example(
    'pods that run and never turn ready are blamed after a minute',
    { kind: 'Recreate', policy: ROLLBACK },
    async (sim) => {
      await sim.play(config('unready', 55_000));
      expect(sim.web.holding('files.one')).toEqual(['unready (unready)', 'unready (unready)']);
      await sim.play({ do: 'wait', then: 35_000 });
      expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
    },
  );

  example('pods in phase Failed are seen', {}, async (sim) => {
    await sim.play(config('leaky', 90_000));
    expect(sim.web.status.state).toBe('Stale');
  });
});

describe('good is earned', () => {
  example('also by pods that turned ready while knockon was down', { policy: ROLLBACK, replicas: 0 }, async (sim) => {
    await sim.play({ do: 'scale', replicas: 2, then: 500 }, { do: 'down', on: true });
    await sim.play(config('bad', 30_000), { do: 'down', on: false });
    expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
  });

  example('an edit at 0 replicas is not rolled back to', { policy: ROLLBACK }, async (sim) => {
    await sim.play({ do: 'scale', replicas: 0 }, config('unready'), config('bad', 0), { do: 'scale', replicas: 2 });
    expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
  });

  example('a soak begins again when its pod is deleted', { replicas: 1, policy: { soak: '90s' } }, async (sim) => {
    await sim.play(config('b', 45_000), { do: 'deletePod', then: 85_000 });
    expectOutcome(sim, 'Delivering Soaking', ['b']);
    await sim.play({ do: 'wait', then: 20_000 });
    expectOutcome(sim, 'Current', ['b']);
  });

  for (const mode of ['signal:SIGHUP', 'refresh'])
    example(
      `with ${mode}, content is good only once a pod has started on it`,
      { policy: { ...ROLLBACK, 'on-change': mode } },
      async (sim) => {
        // The app refuses the first in silence. It is found out when a pod starts on the second.
        await sim.play(config('unready'), config('bad', 20_000), { do: 'deletePod' });
        expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
      },
    );
});

describe('"rolled back" is a claim about pods', () => {
  example(
    'it is said only when the pods have the good version',
    { kind: 'Recreate', policy: ROLLBACK },
    async (sim) => {
      await sim.play(config('bad'));
      expect(sim.web.said.slice(-2)).toEqual(['RollingBack', 'RolledBack']);
    },
  );

  example(
    'copies for dead ReplicaSets give way to a quota',
    { kind: 'Recreate', replicas: 1, policy: ROLLBACK },
    async (sim) => {
      await sim.play(config('b'), config('c'), config('d'), { do: 'quota', room: 0, then: 0 }, config('e'));
      expect(sim.web.pods.map(({ spec }) => spec.volumes[0].configMap.name)).not.toContain('files');
      await sim.play(config('bad'));
      expectOutcome(sim, 'Stale RolledBack', ['e']);
    },
  );

  example(
    'a rollback that cannot finish says why',
    { kind: 'Recreate', replicas: 1, optsInLate: true, policy: ROLLBACK },
    async (sim) => {
      await sim.play({ do: 'missWebhook', on: true, then: 0 }, config('bad'));
      expect([sim.web.status.state, ...sim.web.holding('files.one')]).toEqual(['Stale', 'bad (unready)']);
      expect(['RolledBack', 'RollingBack']).not.toContain(sim.web.status.reason);
    },
  );

  example('a pod that missed the webhook and crashes is replaced', { policy: ROLLBACK }, async (sim) => {
    await sim.play(
      config('bad'),
      { do: 'missWebhook', on: true, then: 0 },
      { do: 'deletePod', then: 1000 },
      { do: 'missWebhook', on: false },
    );
    expectOutcome(sim, 'Stale RolledBack', ['a', 'a']);
    expect(sim.web.count('evict')).toBe(1);
  });
});

describe('an undo is respected', () => {
  example('after a deploy of bad config and one new env var', { policy: PIN }, async (sim) => {
    await sim.play({ do: 'newEnvVar', key: 'env.one', value: 'bad', then: 60_000 }, { do: 'undo' });
    expect([sim.web.verdict, ...sim.web.holding('env.one')]).toEqual(['Stale TakenBack', 'a', 'a']);
    expect(sim.web.disturbances).toEqual([]);
  });

  example('after a restart by knockon, without pinning', {}, async (sim) => {
    await sim.play(config('bad', 60_000), { do: 'undo' }, { do: 'kill' });
    expectOutcome(sim, 'Stale TakenBack', ['a', 'a']);
    expect(sim.web.count('restart')).toBe(1);
  });
});

describe('pods always start', () => {
  example(
    'with an injected reference to a key that is newer than the copy',
    { policy: { ...PIN, window: CLOSED_WINDOW } },
    async (sim) => {
      await sim.play(edit('files.three', 'b'));
      const injected = { name: 'INJECTED', valueFrom: { configMapKeyRef: { name: 'files', key: 'three' } } };
      sim.cluster.admission.inject = ({ spec }) => spec.containers[0].env.push(injected);
      await sim.play({ do: 'deletePod', then: 30_000 });
      expect(sim.web.holding('files.one')).toEqual(['a', 'a']);
    },
  );

  example(
    'with enforce-mountable-secrets',
    { optsInLate: true, policy: { pin: 'configmaps,secrets' } },
    async (sim) => {
      const { store } = sim.cluster;
      store.update(store.get('serviceaccounts', 'default'), (account) => {
        account.metadata.annotations = { 'kubernetes.io/enforce-mountable-secrets': 'true' };
        account.secrets = [{ name: 'secret' }];
      });
      await sim.play({ do: 'deletePod' }, edit('secret.one', 'b'));
      expect(sim.web.holding('secret.one')).toEqual(['b', 'b']);
    },
  );
});

describe('copies are small', () => {
  example('they have only the keys that pods can read', { policy: PIN }, async (sim) => {
    await sim.play(edit('env.two', 'unread', 0), edit('env.one', 'b'));
    expect(JSON.stringify(copiesIn(sim).map(({ data }) => data))).not.toContain('unread');
  });

  example('a version is stored once', { policy: ROLLBACK }, async (sim) => {
    await sim.play({ do: 'newImage' }, { do: 'newImage' });
    expect(copiesIn(sim)).toHaveLength(2);
  });
});

describe('Current is judged by what the pods read', () => {
  example('not while pods crash on a renamed ConfigMap', { kind: 'Recreate' }, async (sim) => {
    await sim.play({ do: 'rename', value: 'bad' });
    expect(sim.web.status.state).toBe('Stale');
  });

  example('not while all pods are still on the old name', {}, async (sim) => {
    await sim.play({ do: 'holdRollout', on: true, then: 0 }, { do: 'rename', value: 'b' });
    expect([sim.web.status.state, ...sim.web.holding('files.one')]).toEqual(['Stale', 'a', 'a']);
    await sim.play({ do: 'holdRollout', on: false });
    expectOutcome(sim, 'Current', ['b', 'b']);
    expect(sim.web.disturbances).toEqual([]);
  });

  example(
    'not on frozen copies after --cascade=orphan',
    { kind: 'StatefulSet', policy: { ...PIN, 'on-change': RELOAD_URL } },
    async (sim) => {
      await sim.play({ do: 'orphan' }, config('b'));
      expectOutcome(sim, 'Current', ['b', 'b']);
    },
  );

  example(
    'not on copies that were already old at --cascade=orphan',
    { kind: 'StatefulSet', policy: PIN },
    async (sim) => {
      await sim.play({ do: 'orphan', meanwhile: { key: 'files.one', value: 'b' } });
      expect(sim.web.verdict === 'Current').toBe(!sim.web.holding('files.one').includes('a'));
    },
  );

  example('the rotation of a Secret that a webhook mounts arrives', {}, async (sim) => {
    sim.cluster.store.create({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'token' },
      data: { one: btoa('a') },
    });
    sim.cluster.admission.inject = ({ spec }) => {
      spec.volumes.push({ name: 'token', secret: { secretName: 'token' } });
      spec.containers[0].volumeMounts.push({ name: 'token', mountPath: '/etc/token' });
    };
    await sim.play({ do: 'newImage' }, edit('token.one', 'b'));
    expect([sim.web.verdict, ...sim.web.holding('token.one')]).toEqual(['Current', 'b', 'b']);
  });
});

describe('opting in rolls nothing', () => {
  example('its record does not raise the generation', { optsInLate: true }, async ({ web }) => {
    expect([web.verdict, web.object.metadata.generation]).toEqual(['Current', 1]);
  });

  example('nor does a copy from another namespace, whose identical ConfigMap is made after it', {}, async (sim) => {
    const { store } = sim.cluster;
    const sources = SOURCES.map((source) => sourceManifest(source, { one: 'a', two: 'a' }));
    for (const manifest of [...sources, workloadManifest({ name: 'original', replicas: 0 })])
      store.create({ ...manifest, metadata: { ...manifest.metadata, namespace: 'staging' } }, 'helm');
    await sim.play({ do: 'wait' }, { do: 'down', on: true, then: 0 }, { do: 'deleteSource', source: 'files', then: 0 });
    const record = store.get('deployments', 'original', 'staging').metadata.annotations['knockon.dev/record'];
    await sim.play({ do: 'policy', set: { record }, then: 0 }, { do: 'restore', then: 0 });

    await sim.play({ do: 'down', on: false, then: 30_000 }, config('a'));
    expectOutcome(sim, 'Current', ['a', 'a']);
    expect(sim.web.disturbances).toEqual([]);
  });
});
