import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { configMaps, jobs, pods, secrets } from '../../../src/kube/resources.ts';
import { Kubelet } from '../../stand-ins/kubelet.ts';
import { TailscaleApi } from '../../stand-ins/tailscale-api.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { haproxyProgram, startHaproxy } from '../../support/haproxy.ts';
import { installOperator } from '../../support/operator.ts';
import { findProgram, root } from '../../support/programs.ts';
import { holding, podsOf } from '../../support/stand-in-app.ts';
import { until } from '../../support/wait.ts';
import { configMap, Playground, resources, secret } from '../../support/workloads.ts';
import { kubeconfigOf } from '../fleet/hub.ts';
import { loginIn } from '../oauth2-proxy/support.ts';
import { CASES, INSTALLATIONS } from './cases.ts';
import { statesIn, untilShown } from './shown.ts';
import { dumpObjects, parseObjects, RELEASES, restoreObjects } from './stored-objects.ts';
import { surfaceOf } from './surface.ts';

const canRun = haproxyProgram && (await findProgram('kube-controller-manager'));

describe.skipIf(!canRun).for(readdirSync(RELEASES))("today's build takes over from release %s", (release) => {
  const read = (file) => readFileSync(join(RELEASES, release, file), 'utf8');
  const outside = JSON.parse(read('outside.json'));
  const operators = [];
  const plays = {};
  const restartsBefore = {};
  let cluster, kubelet, haproxy, tailnet, stored;

  const newRestarts = () =>
    CASES.map(({ name, namespace }) => [name, plays[namespace].restarts(name) - restartsBefore[name]]);
  const knockon = (...args) => knockonCommand(cluster, args);
  async function allShow(cases, wordOf) {
    for (const [operatorNamespace, { namespaces = [] }] of Object.entries(INSTALLATIONS)) {
      for (const namespace of namespaces) {
        const wanted = cases.filter((each) => each.namespace === namespace).map((each) => [each.name, wordOf(each)]);
        await untilShown(() => statesIn(cluster, namespace, operatorNamespace), Object.fromEntries(wanted));
      }
    }
  }

  beforeAll(async () => {
    cluster = await startCluster();
    [haproxy, tailnet] = await Promise.all([startHaproxy(cluster), new TailscaleApi().start()]);
    stored = parseObjects(
      read('objects.jsonl')
        .replaceAll('TAILNET_URL', tailnet.url)
        .replaceAll('HAPROXY_ADDRESS', haproxy.address)
        .replaceAll('HAPROXY_CRT_LIST', haproxy.crtList),
    );
    if (outside.tailnet) {
      tailnet.credentials = outside.tailnet.credentials;
      for (const device of outside.tailnet.devices) tailnet.devices.set(device.id, device);
    }
    await restoreObjects(cluster, stored, outside.recordedAt);
    for (const [namespace, { args = [], ...options }] of Object.entries(INSTALLATIONS)) {
      const flags = ['--quiet-period=100ms', '--kubelet-refresh-period=1s', ...args];
      operators.push(await installOperator(cluster, { ...options, namespace, args: flags }));
    }
    // The fleet's one member is this cluster, whose address and token are new.
    const { data } = secret('kubeconfig', { value: kubeconfigOf(cluster, operators[2].proxy.url) });
    await cluster.client.patch(secrets, { namespace: 'knockon-kinds', name: 'kubeconfig' }, { data });

    for (const { name, namespace, manifest } of CASES) {
      const play = (plays[namespace] ??= new Playground(cluster, namespace));
      await play.count(resources[manifest.kind]);
      restartsBefore[name] = play.restarts(name);
    }
    cluster.plane.startControllerManager();
    kubelet = new Kubelet(cluster);
    operators[0].proxy.exec = kubelet.exec;
    for (const operator of operators) await operator.start();
  });
  afterAll(() => (tailnet?.stop(), cluster?.stop()));

  test('each workload goes on from where it was, and only what was owed and due is restarted', async () => {
    await holding(plays.shop, 'missed', 'new');
    await allShow(CASES, ({ becomes }) => becomes);
    await plays.shop.settle();
    expect(newRestarts()).toEqual(CASES.map(({ name, restarts }) => [name, restarts]));
    for (const { name, namespace, becomes } of CASES)
      if (becomes === 'Current') await holding(plays[namespace], name, name === 'untouched' ? 'old' : 'new');
    expect(await cluster.client.list(jobs)).toHaveLength(1);
  });

  test('a reload in flight keeps its pods, and each gets the one call that it was still due', async () => {
    const storedPods = stored.filter(({ object }) => object.kind === 'Pod').map(({ object }) => object.metadata.uid);
    for (const name of ['refreshing', 'calling', 'signalling']) {
      for (const { metadata } of await podsOf(plays.shop, name)) {
        expect(storedPods).toContain(metadata.uid);
        const calls = kubelet.calls.filter((pod) => pod === `shop/${metadata.name}`);
        expect(calls).toHaveLength(name === 'refreshing' ? 0 : 1);
      }
    }
  });

  test('our own kinds are ready, with the pods, Secrets, inventories and certificates that they had', async () => {
    await until(async () => (await haproxy.loaded()).length > 0);
    await operators[2].idle();
    const { stdout } = await knockon('status', '-A', '-o', 'json', '--operator-namespace', 'knockon-kinds');
    const own = JSON.parse(stdout).dependents.filter(({ kind }) => !resources[kind] && kind !== 'CronJob');
    expect(Object.fromEntries(own.map(({ kind, state }) => [kind, state]))).toMatchObject({
      OAuth2Proxy: 'Current',
      ProxyGroup: 'Current',
      CoreProvider: 'Current',
      FleetRegistration: 'Current',
      CertificateTarget: 'Current',
    });
    const essence = (all) =>
      all
        .filter(({ object: { kind, metadata } }) =>
          metadata.namespace
            ? /^(login|staff|proxies|capi|member)$/.test(metadata.namespace)
            : kind === 'FleetInstallation',
        )
        .map(({ key, object: { metadata, spec, data, status } }) => ({
          key,
          uid: metadata.uid,
          template: spec?.template,
          data,
          inventory: status?.inventory,
        }))
        .sort((a, b) => a.key.localeCompare(b.key));
    const isNew = ({ key }) => key.endsWith('/login-known-users');
    expect(essence(await dumpObjects(cluster)).filter((each) => !isNew(each))).toEqual(essence(stored));
    expect([await haproxy.loaded(), tailnet.calls]).toEqual([outside.loadedCertificates, []]);

    const login = loginIn(cluster, 'login');
    await login.apply(secret('env', { OAUTH2_PROXY_CLIENT_ID: 'third' }));
    await expect.poll(() => login.rollouts()).toBe(2);
    await expect.poll(() => login.get(configMaps)).toBeUndefined();
    expect([await login.configs(), await login.rollouts()]).toEqual([['a = 1'], 2]);
  });

  test.runIf(release === '19ca37a')("a proxy's config moves to a Secret with a rollout, and no sooner", async () => {
    const staff = loginIn(cluster, 'staff');
    await staff.edit({ size: 2 });
    await staff.ready();
    expect([await staff.configs(), await staff.rollouts()]).toEqual([[], 0]);
    expect(await staff.notes('SecretInConfigMap')).toEqual([expect.stringContaining('client_secret')]);
    await staff.edit({ resources: { requests: { cpu: 0.5 } } });
    await expect.poll(() => staff.get(configMaps)).toBeUndefined();
    expect([await staff.configs(), await staff.rollouts()]).toEqual([[(await staff.get()).spec.config], 1]);
  });

  test('the flags, fields, metrics, alerts, reasons, chart values and exports that its docs show are still there', async () => {
    const today = await surfaceOf(root, cluster, operators);
    for (const [part, names] of Object.entries(JSON.parse(read('surface.json')))) {
      expect(names.length, part).toBeGreaterThan(0);
      expect(
        names.filter((name) => !today[part].includes(name)),
        part,
      ).toEqual([]);
    }
  });

  test('what was waiting is delivered once, when the wait ends', async () => {
    const { shop, capped } = plays;
    const annotate = (name, setting, value) =>
      shop.patch(name, { metadata: { annotations: { [`knockon.dev/${setting}`]: value } } });
    await annotate('quiet', 'quiet-period', null);
    await annotate('window', 'window', null);
    await annotate('invalid', 'on-change', 'restart');
    await annotate('refused', 'on-change', 'restart');
    await shop.apply(configMap('missing', { value: 'new' }));
    await knockon('resume', '--operator-namespace', 'knockon-plain');
    await capped.setKeys('first', { value: 'new' });
    const released = ['quiet', 'window', 'after', 'held', 'invalid', 'refused', 'missing', 'first', 'second'];
    const cases = CASES.filter(({ name }) => released.includes(name));
    for (const { name, namespace } of cases) await holding(plays[namespace], name, 'new');
    await allShow(cases, () => 'Current');
    expect(newRestarts()).toEqual(CASES.map(({ name, restarts }) => [name, released.includes(name) ? 1 : restarts]));
    expect((await cluster.client.list(pods, { namespace: 'proxies' })).length).toBe(1);
  });
});
