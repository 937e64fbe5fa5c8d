import { afterAll } from 'vitest';
import { findCondition } from '../../src/engine/conditions.ts';
import { configMaps, deployments, secrets, services } from '../../src/kube/resources.ts';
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
  expected: { rollouts: 2, config: { 'config.cfg': 'a = 2' }, cookieSecretKept: true, reason: 'RolledOut' },
  async prepare(marker) {
    const play = await Playground.open(cluster);
    await play.count(deployments);
    const { namespace } = play;
    const login = loginIn(cluster, namespace);
    await login.apply(secret('env', { OAUTH2_PROXY_CLIENT_ID: marker() }), secret('client', { value: marker() }));

    const reason = async () => findCondition(await login.get(), 'Ready').reason;
    const config = async () => (await login.get(configMaps)).data;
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
    };
    const cookieSecrets = [];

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
          act: () => cluster.client.patch(configMaps, login.name, { data: { 'config.cfg': 'a = 3', extra: '' } }),
          settled: async () => Object.values(await config()).join() === 'a = 2' && rolled(2)(),
        },
      ],
      observe: async () => ({
        rollouts: play.rollouts('login'),
        config: await config(),
        ports: (await login.get(services)).spec.ports,
        cookieSecretKept: (await generated()) === cookieSecrets[0],
        reason: await reason(),
      }),
      cleanUp: async () => play.close(),
    };
  },
});
