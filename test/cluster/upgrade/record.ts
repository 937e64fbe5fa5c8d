// Runs a released build through the scenario, and saves what it stored and what it offered under releases/.
//   npx tsx test/cluster/upgrade/record.ts PATH-TO-A-BUILT-CHECKOUT
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { configMaps, cronJobs, jobs } from '../../../src/kube/resources.ts';
import { Kubelet } from '../../stand-ins/kubelet.ts';
import { TailscaleApi } from '../../stand-ins/tailscale-api.ts';
import { startCluster } from '../../support/cluster.ts';
import { knockonCommand } from '../../support/command.ts';
import { haproxySpec, ingressManifest, targetManifest, tlsSecretManifest } from '../../support/gateways.ts';
import { startHaproxy } from '../../support/haproxy.ts';
import { installOperator, startOperator } from '../../support/operator.ts';
import { addWebhook, copyReadBy, pinningOptions } from '../../support/pinning.ts';
import { holding, nextSecond, reaches } from '../../support/stand-in-app.ts';
import { until } from '../../support/wait.ts';
import { configMap, Playground, secret, uses } from '../../support/workloads.ts';
import { DAY, issue } from '../../support/x509.ts';
import * as fleet from '../fleet/hub.ts';
import { loginIn, proxy } from '../oauth2-proxy/support.ts';
import { conditionOf, provider, releaseConfigMap, resourceOf } from '../providers/small-provider.ts';
import { TestGroup } from '../proxy-groups/test-group.ts';
import { CASES, CRON_JOB, INSTALLATIONS } from './cases.ts';
import { PINNED, PINNED_CASES, setValue } from './pinned-cases.ts';
import { statesIn, untilShown } from './shown.ts';
import { dumpObjects, formatObjects, RELEASES } from './stored-objects.ts';
import { documentedPart, libraryExamplesIn, surfaceOf } from './surface.ts';

const checkout = resolve(process.argv[2]);
const binary = join(checkout, 'dist/cli.js');
const cluster = await startCluster({ controllerManager: true });
const { client } = cluster;
const tailnet = await new TailscaleApi().start();
try {
  await record();
} finally {
  tailnet.stop();
  await cluster.stop();
}

async function record() {
  const existedBefore = new Set((await dumpObjects(cluster)).map(({ key }) => key));
  const kubelet = new Kubelet(cluster);
  kubelet.holdsBack = ({ metadata }) => metadata.namespace === 'proxies';
  await cluster.apply(
    ['shop', 'paused', 'capped', 'login', 'staff', 'member', 'site', PINNED.namespace].map(fleet.namespaceOf),
  );
  const operators = [];
  for (const [namespace, { args = [], ...options }] of Object.entries(INSTALLATIONS)) {
    const flags = ['--quiet-period=100ms', '--kubelet-refresh-period=1h', ...args];
    operators.push(await startOperator(cluster, { ...options, namespace, args: flags, binary }));
  }
  const haproxy = await runOwnKinds(operators[2]);
  const pinnedStates = await runPinnedWorkloads();
  const shop = await runWorkloads(operators[0], kubelet);

  const surface = documentedPart(await surfaceOf(checkout, cluster, operators), checkout);
  for (const operator of operators) await operator.kill();
  await shop.setKeys('missed', { value: 'new' });
  const objects = await dumpObjects(cluster, existedBefore);

  const commit = execFileSync('git', ['rev-parse', '--short=7', 'HEAD'], { cwd: checkout, encoding: 'utf8' }).trim();
  const folder = join(RELEASES, commit);
  mkdirSync(folder, { recursive: true });
  const outside = {
    recordedAt: Date.now(),
    loadedCertificates: await haproxy.loaded(),
    tailnet: { credentials: tailnet.credentials, devices: [...tailnet.devices.values()] },
    pinnedStates,
  };
  writeFileSync(join(folder, 'outside.json'), `${JSON.stringify(outside, null, 2)}\n`);
  writeFileSync(join(folder, 'surface.json'), `${JSON.stringify(surface, null, 1)}\n`);
  writeFileSync(join(folder, 'library.ts'), libraryExamplesIn(checkout));
  const isPinned = ({ object: { kind, metadata } }) =>
    [PINNED.namespace, PINNED.operatorNamespace].includes(kind === 'Namespace' ? metadata.name : metadata.namespace);
  writeFileSync(join(folder, 'pinned.jsonl'), formatObjects(objects.filter(isPinned)));
  const lines = formatObjects(objects.filter((each) => !isPinned(each)))
    .replaceAll(tailnet.url, 'TAILNET_URL')
    .replaceAll(haproxy.address, 'HAPROXY_ADDRESS')
    .replaceAll(haproxy.crtList, 'HAPROXY_CRT_LIST');
  writeFileSync(join(folder, 'objects.jsonl'), lines);
}

async function runWorkloads(operator, kubelet): Promise<Playground> {
  const plays = Object.fromEntries(['shop', 'paused', 'capped'].map((name) => [name, new Playground(cluster, name)]));
  const { shop } = plays;
  operator.proxy.exec = kubelet.exec;
  // A refresh is over in a second, so it is held after its first nudge.
  operator.proxy.intercept = ({ path, body }) =>
    path.includes('/pods/refreshing') && body.includes('\\"done\\":2') ? { respond: { status: 409 } } : undefined;
  await shop.apply(...CRON_JOB);
  for (const { name, namespace, manifest, also } of CASES)
    await plays[namespace].apply(configMap(name, { value: 'old' }), manifest, ...also);
  for (const { name, namespace } of CASES) await holding(plays[namespace], name, 'old');
  for (const { name, namespace } of CASES) if (name !== 'inherited') await until(() => plays[namespace].record(name));

  const slow = CASES.filter((each) => each.slow).map(({ name }) => name);
  kubelet.holdsBack = ({ metadata }) => metadata.namespace === 'proxies' || slow.includes(metadata.labels.app);
  await knockonCommand(cluster, ['pause', '-n', 'paused', '--operator-namespace', operator.namespace], { binary });
  await shop.patch('suspended', { spec: { paused: true } });
  for (let count = 1; count <= 5; count++) {
    await shop.setKeys('flapping', { value: `change ${count}` });
    await holding(shop, 'flapping', `change ${count}`);
  }
  await nextSecond();

  const afterChange = {
    helm: () => reaches(shop, 'helm', 'QuietPeriod').then(() => shop.setImage('helm', 'app:2')),
    undone: () =>
      reaches(shop, 'undone', 'UnderWay').then(() => cluster.kubectl('rollout', 'undo', '-n', 'shop', 'deploy/undone')),
    inherited: () => shop.patch('inherited', { metadata: { annotations: { 'knockon.dev/on-change': 'restart' } } }),
    missing: () => client.delete(configMaps, { namespace: 'shop', name: 'missing' }),
  };
  for (const { name, namespace, value, was } of CASES) {
    await plays[namespace].setKeys(name, { value });
    await afterChange[name]?.();
    if (value !== 'old')
      await until(() => plays[namespace].record(name)?.delivery ?? plays[namespace].record(name).pending);
    await reaches(plays[namespace], name, was);
  }
  await until(async () => (await client.list(cronJobs))[0].metadata.annotations['knockon.dev/record']);
  await shop.setKeys('report', { value: 'new' });
  await until(async () => (await client.list(jobs)).length === 1);
  for (const { name, namespace, was } of CASES) await reaches(plays[namespace], name, was);
  return shop;
}

/** Returns what the release says of each. */
async function runPinnedWorkloads() {
  const { namespace, operatorNamespace } = PINNED;
  const { address, args } = await pinningOptions();
  const options = { namespace: operatorNamespace, namespaces: [namespace], args: [...PINNED.args, ...args], binary };
  const operator = await installOperator(cluster, options);
  await addWebhook(cluster, operatorNamespace, address, namespace);
  await operator.start();
  const play = new Playground(cluster, namespace);
  for (const { name, manifest, readsSecret } of PINNED_CASES)
    await play.apply((readsSecret ? secret : configMap)(name, { value: 'old' }), manifest);
  // The first pods may come before the API server trusts the webhook.
  for (const { name } of PINNED_CASES) {
    while (!(await holding(play, name, 'old')).every(copyReadBy))
      await cluster.kubectl('delete', 'pods', '-n', namespace, '-l', `app=${name}`);
  }

  const states = () => statesIn(cluster, namespace, operatorNamespace, binary);
  const allShow = (wordOf) =>
    untilShown(states, Object.fromEntries(PINNED_CASES.map((each) => [each.name, wordOf(each)])));
  await allShow(() => 'Current');
  for (const round of [0, 1]) {
    await nextSecond();
    for (const each of PINNED_CASES) if (each.values[round]) await setValue(play, each, each.values[round]);
    for (const { name, holds } of PINNED_CASES) await holding(play, name, holds);
    await allShow(({ values, shows }) => (round < values.length - 1 ? 'Current' : shows));
  }
  for (const { name, holds } of PINNED_CASES) await holding(play, name, holds);
  // A rollback is shown from its start, so only silence tells that its reloads are over.
  await until(() => delay(5000, operator.writes.length).then((before) => before === operator.writes.length));
  const shown = await allShow(({ shows }) => shows);
  await operator.kill();
  return shown;
}

/** Leaves one object of each controller ready, and returns the gateway. */
async function runOwnKinds(operator) {
  const login = loginIn(cluster, 'login');
  const spec = { config: 'a = 1', envFromExistingSecret: { secretRef: { name: 'env' } } };
  await login.apply(secret('env', { OAUTH2_PROXY_CLIENT_ID: 'first' }), proxy(spec));
  await login.ready();
  await login.apply(secret('env', { OAUTH2_PROXY_CLIENT_ID: 'second' }));
  await until(async () => (await login.rollouts()) === 1);
  await login.ready();

  const staff = loginIn(cluster, 'staff');
  await staff.apply(
    secret('users', { htpasswd: 'ann:{SHA}qUqP5cyxm6YcTAhz05Hph5gvu9M=\nbob:{SHA}qUqP5cyxm6YcTAhz05Hph5gvu9M=\n' }),
    configMap('emails', { emails: 'ann@example.com\n' }),
    proxy({
      config: 'client_id = "staff"\nclient_secret = "in-the-config"\n',
      htpasswd: { secretKeyRef: { name: 'users', key: 'htpasswd' } },
      authenticatedEmails: { configMapKeyRef: { name: 'emails', key: 'emails' } },
    }),
  );
  await staff.ready();

  const group = new TestGroup(operator, 'main', tailnet);
  await group.storeClass({});
  await group.run({ replicas: 1, proxyClass: 'main' });

  const variables = secret('variables', { PASSWORD: 'first' });
  const core = provider('CoreProvider', 'cluster-api', { configSecret: { name: 'variables' } });
  await cluster.apply([variables, releaseConfigMap('cluster-api', 'v1.11.0'), core], 'capi');
  await until(async () => conditionOf((await client.list(resourceOf('CoreProvider')))[0]).status === 'True');

  const hub = fleet.hubOn(cluster, operator.namespace);
  await hub.apply(
    fleet.secret('kubeconfig', { value: fleet.kubeconfigOf(cluster, operator.proxy.url) }, {}),
    fleet.secret('db', { password: 'first' }),
    fleet.manifests('bundle', fleet.deployment('web', 'member', uses.secret('db').container)),
    fleet.fleetCluster('member', { kubeconfigSecret: { name: 'kubeconfig' } }),
    fleet.registration('web', {
      manifests: [{ configMap: 'bundle' }],
      copy: [{ kind: 'Secret', name: 'db', toNamespace: 'member' }],
    }),
  );
  await until(async () => (await hub.counts('web')).current === 1);

  const haproxy = await startHaproxy(cluster);
  const pair = issue({ hosts: ['shop.test'], notAfter: Date.now() + 20 * 365 * DAY });
  const site = [tlsSecretManifest('tls', pair), ingressManifest('web', 'site', { tls: ['shop.test'] })];
  await cluster.apply([...site, targetManifest('site', haproxySpec(haproxy))], 'site');
  await until(async () => (await haproxy.served('shop.test')) === pair.fingerprint);
  await operator.idle();
  return haproxy;
}
