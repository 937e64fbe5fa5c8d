// A few random histories like the model's, played against a real API server, Kubernetes' own controllers and the built operator.
import fc from 'fast-check';
import { afterAll, describe, test } from 'vitest';
import { pods } from '../../src/kube/resources.ts';
import { heldBy, Kubelet } from '../stand-ins/kubelet.ts';
import { startCluster } from '../support/cluster.ts';
import {
  BY_HTTP,
  holding,
  nextSecond,
  openPlayground,
  podsOf,
  reaches,
  reasonOf,
  standInApp,
} from '../support/stand-in-app.ts';
import { until } from '../support/wait.ts';
import { configMap, uses } from '../support/workloads.ts';
import { seed } from './under-faults.ts';

const cluster = await startCluster({ controllerManager: true });
const kubelet = new Kubelet(cluster);
afterAll(() => cluster.stop());

/** The first two are mounted, and the third is in the env. */
const SOURCES = ['files', 'more', 'env'];

const weighted = (weight: number, name: string, details = {}) => ({
  weight,
  arbitrary: fc.record({ do: fc.constant(name), ...details }),
});
const anyAction = fc.oneof(
  // With few values, reverts are common. The app crashes on `bad`.
  weighted(12, 'edit', { source: fc.constantFrom(...SOURCES), value: fc.constantFrom('a', 'a', 'b', 'b', 'c', 'bad') }),
  weighted(4, 'deletePod'),
  weighted(2, 'newImage'),
  weighted(3, 'undo'),
  weighted(3, 'pause', { on: fc.boolean() }),
  weighted(2, 'crash'),
);
const histories = fc.sample(
  fc.record({
    mode: fc.constantFrom('restart', 'http', 'evict'),
    actions: fc
      .array(anyAction, { minLength: 5, maxLength: 7 })
      .filter((actions) => actions.filter((action) => action.do === 'edit').length <= 4),
  }),
  { seed, numRuns: process.env.KNOCKON_FAULTS === 'all' ? 24 : 6 },
);

function app(mode: string) {
  const sources = ['files', 'more'].map((name) => ({ configMap: { name, items: [{ key: 'value', path: name }] } }));
  const mounted = uses.volume({ projected: { sources } });
  const container = { ...mounted.container, ...uses.all('env').container };
  return standInApp('web', mode === 'http' ? BY_HTTP : mode, { container, pod: mounted.pod, spec: { replicas: 2 } });
}

describe.concurrent('on a real API server', () => {
  test.for(histories.map((history, index) => [index, history]))(
    'history %i never ends Current with a stale pod, and a fix gets through',
    { timeout: 400_000 },
    async ([, { mode, actions }], { expect }) => {
      const { play, operator, start, knockon, kubectl } = await openPlayground(cluster, kubelet);
      await start(...SOURCES.map((name) => configMap(name, { value: `${name}-a` })), app(mode));
      const values = Object.fromEntries(SOURCES.map((name) => [name, `${name}-a`]));
      const set = (source, value) =>
        play.setKeys(source, { value: (values[source] = value === 'bad' ? value : `${source}-${value}`) });
      const sorted = (text = '') => text.split(' ').sort().join(' ');

      for (const [index, action] of actions.entries()) {
        if (action.do === 'edit') await set(action.source, action.value);
        if (action.do === 'newImage') await play.setImage('web', `app:${index + 2}`);
        if (action.do === 'pause') await knockon(action.on ? 'pause' : 'resume');
        // With only one revision there is nothing to undo.
        if (action.do === 'undo') await kubectl('rollout', 'undo', 'deploy/web').catch(() => undefined);
        if (action.do === 'crash') await operator.kill().then(() => operator.start());
        const [pod] = action.do === 'deletePod' ? await podsOf(play, 'web') : [];
        if (pod) await cluster.client.delete(pods, pod.metadata);
        await nextSecond();
        await operator.idle();
      }

      await knockon('resume');
      await play.settle();
      await until(() => !['UnderWay', 'Confirming'].includes(reasonOf(play, 'web')));
      const held = (await podsOf(play, 'web')).flatMap((pod) => heldBy(pod) ?? []).map(sorted);
      if (reasonOf(play, 'web') === 'Current')
        expect(held, JSON.stringify(actions)).toEqual(held.map(() => sorted(Object.values(values).join(' '))));

      await knockon('pause');
      for (const source of SOURCES) await set(source, 'fixed');
      await knockon('resume');
      await holding(play, 'web', 'env-fixed files-fixed more-fixed');
      await reaches(play, 'web', 'Current');
    },
  );
});
