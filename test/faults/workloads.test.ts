import { afterAll } from 'vitest';
import { configMaps, secrets } from '../../src/kube/resources.ts';
import { startCluster } from '../support/cluster.ts';
import { configMap, optIn, Playground, secret, uses, workload } from '../support/workloads.ts';
import { testUnderFaults } from './under-faults.ts';

const cluster = await startCluster();
afterAll(() => cluster.stop());

const names = ['web', 'api', 'cache', 'agent', 'bystander'];

testUnderFaults('workloads', cluster, {
  isolated: true,
  expected: { rollouts: { web: 2, api: 2, cache: 1, agent: 1, bystander: 0 } },
  async prepare(marker) {
    const play = await Playground.open(cluster);
    const { namespace } = play;
    const rolled = (counts) => async () => {
      // There is no controller manager, so we finish the Deployments' rollouts.
      for (const name of ['web', 'api'])
        if (play.record(name).delivery && !play.record(name).delivery.finishedAt) await play.setRollout(name, 'done');
      const finished = ['web', 'api'].every((name) => play.record(name).delivery?.finishedAt);
      return finished && Object.entries(counts).every(([name, count]) => play.rollouts(name) >= count);
    };
    return {
      operator: { namespaces: [namespace], args: ['--quiet-period=200ms'] },
      recreatable: [
        { resource: configMaps, namespace, name: 'shared' },
        { resource: secrets, namespace, name: 'shared' },
      ],
      steps: [
        {
          act: () =>
            play.apply(
              configMap('shared', { level: 'info', size: '1', unread: 'x' }),
              secret('shared', { password: marker() }),
              workload('web', {
                ...uses.both('shared'),
                annotations: { ...optIn, 'knockon.dev/after': 'deployment/api' },
              }),
              workload('api', {
                ...uses.key('shared', 'level'),
                annotations: { ...optIn, 'knockon.dev/also': 'secret/shared' },
              }),
              workload('cache', { kind: 'StatefulSet', ...uses.key('shared', 'level') }),
              workload('agent', { kind: 'DaemonSet', ...uses.secret('shared') }),
              workload('bystander', uses.key('shared', 'size')),
            ),
          settled: async () =>
            ['web', 'api', 'cache', 'bystander'].every((name) => play.hasRecorded(name, 'configmap/shared')) &&
            ['web', 'api', 'agent'].every((name) => play.hasRecorded(name, 'secret/shared')) &&
            !play.record('web').warned,
        },
        {
          act: () => play.setKeys('shared', { level: 'debug', unread: 'y' }),
          settled: rolled({ web: 1, api: 1, cache: 1 }),
        },
        { act: () => play.setSecret('shared', { password: marker() }), settled: rolled({ web: 2, api: 2, agent: 1 }) },
      ],
      observe: async () => ({
        rollouts: Object.fromEntries(names.map((name) => [name, play.rollouts(name)])),
        records: names.map((name) => ({
          causes: play.record(name).delivery?.causes,
          hold: play.condition(name),
          pending: play.record(name).pending,
        })),
      }),
      cleanUp: async () => play.close(),
    };
  },
});
