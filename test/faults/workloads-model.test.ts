import fc from 'fast-check';
import { afterAll, describe, test } from 'vitest';
import { configMaps, secrets } from '../../src/kube/resources.ts';
import { startCluster } from '../support/cluster.ts';
import { allThatIsSaidBy, leaksIn, newMarker } from '../support/leaks.ts';
import { startOperator } from '../support/operator.ts';
import { until } from '../support/wait.ts';
import { configMap, Playground, secret, uses, workload } from '../support/workloads.ts';
import { seed } from './under-faults.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());

const KEYS = ['a', 'b'];
/** How a workload can use the sources, and, written out by itself, what it then reads. */
const ROUTES = [
  { parts: uses.all('app'), reads: ['config a', 'config b'] },
  { parts: uses.key('app', 'a'), reads: ['config a'] },
  { parts: uses.secret('app'), reads: ['secret a', 'secret b'] },
  { parts: uses.volume({ secret: { secretName: 'app', items: [{ key: 'b', path: 'b' }] } }), reads: ['secret b'] },
  { parts: uses.volume({ configMap: { name: 'app' } }, { subPath: 'b' }), reads: ['config b'] },
];
const WORKLOADS = ROUTES.map((_, index) => `w${index}`);

const edit = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({ set: fc.constantFrom('config a', 'config b', 'secret a', 'secret b'), to: fc.nat(2) }),
  },
  { weight: 1, arbitrary: fc.record({ recreate: fc.constantFrom('config', 'secret') }) },
  { weight: 1, arbitrary: fc.record({ newImage: fc.nat(WORKLOADS.length - 1) }) },
  { weight: 1, arbitrary: fc.record({ reroute: fc.nat(WORKLOADS.length - 1), to: fc.nat(ROUTES.length - 1) }) },
);
/** One edit while knockon runs, and may die at a write; or several while it is down. Five rounds stay under the limit on flapping. */
const round = fc.oneof(
  fc.record({ down: fc.constant(false), edits: fc.array(edit, { minLength: 1, maxLength: 1 }), dieAtWrite: fc.nat(2) }),
  fc.record({ down: fc.constant(true), edits: fc.array(edit, { minLength: 1, maxLength: 5 }), dieAtWrite: fc.nat(3) }),
);
const histories = fc.sample(fc.array(round, { minLength: 5, maxLength: 5 }), {
  seed,
  numRuns: process.env.KNOCKON_FAULTS === 'all' ? 24 : 4,
});

describe.concurrent('against a model of which restarts are due', () => {
  test.for(histories.map((rounds, index) => [index, rounds]))(
    'history %i',
    { timeout: 600_000 },
    async ([, rounds], { expect }) => {
      const play = await Playground.open(cluster);
      const markers = [newMarker(), newMarker(), newMarker()];
      const values = { 'config a': 0, 'config b': 0, 'secret a': 0, 'secret b': 0 };
      const model = WORKLOADS.map((name, route) => ({ name, route, image: 0, restarts: 0 }));
      const source = (kind) =>
        (kind === 'config' ? configMap : secret)(
          'app',
          Object.fromEntries(
            KEYS.map((key) => [
              key,
              kind === 'config' ? `v${values[`${kind} ${key}`]}` : markers[values[`${kind} ${key}`]],
            ]),
          ),
        );
      const manifest = ({ name, route, image }) =>
        workload(name, {
          ...ROUTES[route].parts,
          container: { ...ROUTES[route].parts.container, image: `app:${image}` },
        });
      const operator = await startOperator(cluster, { namespaces: [play.namespace], args: ['--quiet-period=50ms'] });
      await play.adopt(source('config'), source('secret'), ...model.map(manifest));

      for (const { down, edits, dieAtWrite } of rounds) {
        const [valuesBefore, modelBefore] = [{ ...values }, structuredClone(model)];
        if (down) await operator.kill();
        let writes = 0;
        let death;
        operator.proxy.intercept = ({ isWrite, path }) =>
          isWrite && /deployments\/w/.test(path) && ++writes === dieAtWrite
            ? { beforeReply: () => (death = operator.kill().then(() => operator.launch())) }
            : undefined;
        for (const each of edits) {
          if (each.set) values[each.set] = each.to;
          if (each.recreate)
            await cluster.client.delete(each.recreate === 'config' ? configMaps : secrets, {
              namespace: play.namespace,
              name: 'app',
            });
          if ('newImage' in each) model[each.newImage].image++;
          if ('reroute' in each) model[each.reroute].route = each.to;
          const edited = model[each.newImage ?? each.reroute];
          await play.apply(edited ? manifest(edited) : source(each.recreate ?? each.set.split(' ')[0]));
        }
        if (down) await operator.launch();
        await play.settle();
        await until(() => operator.idle().then(() => true));
        operator.proxy.intercept = () => undefined;
        await death;

        // A restart is due where something read has a new value, unless the user's own rollout brings it. No pod exists here that such a rollout would leave behind.
        for (const [index, now] of model.entries()) {
          const rolledByUser = now.route !== modelBefore[index].route || now.image !== modelBefore[index].image;
          if (!rolledByUser && ROUTES[now.route].reads.some((read) => values[read] !== valuesBefore[read]))
            now.restarts++;
        }
        expect(
          model.map(({ name }) => play.restarts(name)),
          JSON.stringify(edits),
        ).toEqual(model.map(({ restarts }) => restarts));
      }
      expect(leaksIn(await allThatIsSaidBy(operator), markers)).toEqual([]);
      await operator.kill();
    },
  );
});
