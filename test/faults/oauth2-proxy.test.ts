import { afterAll } from 'vitest';
import { findCondition } from '../../src/engine/conditions.ts';
import { deployments, secrets, services } from '../../src/kube/resources.ts';
import { loginIn, proxy, standInForKubelet } from '../cluster/oauth2-proxy/support.ts';
import { startCluster } from '../support/cluster.ts';
import { Playground, secret } from '../support/workloads.ts';
import { isRolledOut } from '../../src/controllers/oauth2-proxy/health.ts';
import { PROGRESS } from '../../src/delivery/pod-progress.ts';
import { findProgram } from '../support/programs.ts';
import { testUnderFaults } from './under-faults.ts';

const controllerManager = (await findProgram('kube-controller-manager')) !== undefined;
const cluster = await startCluster({ controllerManager });
afterAll(() => cluster.stop());
standInForKubelet(cluster);

testUnderFaults('oauth2-proxy', cluster, {
  skip: !controllerManager,
  isolated: true,
  expected: { rollouts: 3, configs: ['a = 2'], cookieSecretKept: [true, false], reason: 'RolledOut' },
  async prepare(marker) {
    const play = await Playground.open(cluster);
    await play.count(deployments);
    const { namespace } = play;
    const login = loginIn(cluster, namespace);
    await login.apply(
      secret('env', { OAUTH2_PROXY_CLIENT_ID: marker() }),
      secret('client', { value: marker() }),
      secret('users', { list: 'ann:{SHA}xxxx\nbob:{SHA}xxxx' }),
    );

    const reason = async () => findCondition(await login.get(), 'Ready').reason;
    const generated = async () =>
      atob((await cluster.client.get(secrets, { namespace, name: 'login-cookie' })).data['cookie-secret']);
    const rolled = (count) => async () =>
      play.rollouts('login') >= count && isRolledOut(play.get('login')) && (await reason()) === 'RolledOut';
    const nudgedTwice = async () =>
      (await login.pods()).every(({ metadata }) => metadata.annotations?.[PROGRESS]?.includes('"done":2'));
    const spec = {
      config: 'a = 1',
      envFromExistingSecret: { secretRef: { name: 'env' } },
      clientSecret: { secretKeyRef: { name: 'client', key: 'value' } },
      htpasswd: { secretKeyRef: { name: 'users', key: 'list' } },
    };
    const cookieSecrets = [];
    let keptUntilRemoval;

    return {
      operator: { controllers: ['oauth2-proxy'], namespaces: [namespace], args: ['--quiet-period=0s'] },
      recreatable: ['env', 'client'].map((name) => ({ resource: secrets, namespace, name })),
      secrets: cookieSecrets,
      steps: [
        {
          act: () => login.apply(proxy(spec)),
          settled: async () => (await rolled(0)()) && cookieSecrets.push(await generated()),
        },
        { act: () => login.edit({ config: 'a = 2' }), settled: rolled(1) },
        {
          act: () => play.setSecret('client', { value: marker() }),
          settled: async () => (await nudgedTwice()) && rolled(1)(),
        },
        {
          act: () => login.edit({ config: `client_secret = ${marker()}` }),
          settled: async () => (await reason()) === 'InvalidConfig',
        },
        {
          async act() {
            await play.setSecret('env', { OAUTH2_PROXY_CLIENT_ID: marker() });
            await login.edit({ config: 'a = 2' });
          },
          settled: rolled(2),
        },
        {
          act: async () => cluster.client.delete(secrets, (await login.configSecret()).metadata),
          settled: async () => (await login.configs()).join() === 'a = 2' && rolled(2)(),
        },
        {
          async act() {
            keptUntilRemoval = (await generated()) === cookieSecrets[0];
            await play.setSecret('users', { list: 'ann:{SHA}xxxx' });
          },
          settled: rolled(3),
        },
      ],
      observe: async () => ({
        rollouts: play.rollouts('login'),
        configs: await login.configs(),
        ports: (await login.get(services)).spec.ports,
        cookieSecretKept: [keptUntilRemoval, (await generated()) === cookieSecrets[0]],
        reason: await reason(),
      }),
      cleanUp: async () => play.close(),
    };
  },
});
